// The workbench's window: a start page until something is open, and then the pages among their docks.
#pragma once

#include <QLabel>
#include <QMainWindow>
#include <QStackedWidget>
#include <QTabWidget>

#include "bridge/context.h"
#include "widgets/controls.h"

namespace tilesmith::ui {

class MainWindow : public QMainWindow {
 public:
  // An empty `store` is the default one.
  explicit MainWindow(const QString& store = {});
  ~MainWindow() override;

  Context& context() { return context_; }

  // A file that is a store is opened as one.
  void open(const OpenRequest& request, Workspace::Placement placement = Workspace::Placement::Alone);
  void openSample();
  void openStore(const QString& path);
  // Runs `action` now, or else asks whether to stop what is running, and runs it once that has stopped.
  void whenIdle(Action action);

  QStringList pageTitles() const;
  void showPage(const QString& title);
  void resetLayout();

 protected:
  void closeEvent(QCloseEvent* event) override;
  void dragEnterEvent(QDragEnterEvent* event) override;
  void dropEvent(QDropEvent* event) override;

 private:
  QWidget* makeDesk();
  QWidget* makeNotice();
  void addStatusBar();
  void showContent();
  void welcome();
  void showFailure(const QString& title, const QString& cause);

  Context context_;
  QMainWindow* desk_ = nullptr;
  QTabWidget* pages_ = nullptr;
  QDockWidget *tasks_ = nullptr, *trials_ = nullptr, *details_ = nullptr;
  QStackedWidget* stack_ = nullptr;
  QWidget* notice_ = nullptr;
  QLabel *noticeTitle_ = nullptr, *noticeCause_ = nullptr;
  Action afterStop_;
  bool arranged_ = false;  // the docks have their sizes
};

// Gives the application its name, icon and theme. It comes before any window.
void prepareApplication();

}  // namespace tilesmith::ui
