// The window's actions, with the menus and the tool bar that offer them.
#pragma once

#include <QAction>
#include <QComboBox>
#include <QMenu>
#include <QSpinBox>
#include <optional>
#include <vector>

#include "bridge/context.h"
#include "widgets/controls.h"

namespace tilesmith::ui {

class MainWindow;

// Each action is found by its name: window.findChild<QAction*>("tune").
class Commands : public QObject {
 public:
  explicit Commands(MainWindow& window);

 private:
  QAction* add(QMenu* menu, const char* name, const QString& text, const QString& keys, const Action& action,
               std::function<bool()> enabled = {});
  QAction* named(const char* name) const;
  void addFileMenu();
  void addTuneMenu();
  void addViewMenu();
  void addHelpMenu();
  void addToolBar();
  void fillRecentMenu(QMenu* menu);
  void saveTasks();
  void saveReport();
  void tune(bool onlySelected);
  void takeBudget();
  void showPreferences();
  void showState();

  MainWindow& window_;
  Context& context_;
  std::vector<std::pair<QAction*, std::function<bool()>>> conditions_;
  QComboBox* budget_;
  QSpinBox* threads_;
};

// Reads "90", "90 s", "2min", "1.5 h" or "1 min 30 s" as seconds, and "no limit" as 0.
std::optional<double> parseBudget(const QString& text);

}  // namespace tilesmith::ui
