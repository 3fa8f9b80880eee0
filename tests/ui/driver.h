// Works the real window as a user would, with clicks and keys. What cannot be found or waited for throws.
#pragma once

#include <QString>
#include <functional>
#include <memory>
#include <stdexcept>

#include "base/files.h"
#include "shell/main_window.h"
#include "widgets/table_view.h"

namespace tilesmith::ui {

// Makes the application once, without a display unless QT_QPA_PLATFORM names one, and away from the user's settings.
void startApplication();

// Runs the event loop until `done`.
void waitUntil(const QString& what, const std::function<bool()>& done, double seconds = 60);
void spin(int milliseconds);

class Driver {
 public:
  // The window starts with no settings, and with a new store unless one is given.
  explicit Driver(const QString& store = {}, QSize size = {1366, 768});

  MainWindow& window() { return *window_; }
  Context& context() { return window_->context(); }
  const Overview& overview() { return context().workspace.snapshot().overview; }
  QString path(const QString& name) const;  // in a temporary folder
  const QString& store() const { return store_; }
  void restart();  // closes the window and opens another, which has the settings that it left

  // The first visible widget of this name, once there is one.
  template <typename Widget = QWidget>
  Widget* get(const QString& name) {
    auto* widget = dynamic_cast<Widget*>(waitFor(name));
    if (widget == nullptr) throw std::runtime_error(name.toStdString() + " is another kind of widget");
    return widget;
  }
  QList<QWidget*> all(const QString& name);  // those that are visible now
  QString text(const QString& name);         // of a label, a button or an editor

  void press(const QString& keys);
  void trigger(const QString& action);
  void click(const QString& button);  // once it is enabled
  void type(const QString& editor, const QString& text);
  void chooseTab(const QString& bar, int index);
  void choose(QComboBox* box, int index);
  void clickRow(const QString& table, int row, Qt::KeyboardModifiers modifiers = {});
  void answerFileDialog(const QString& path);

  int rows(const QString& table) { return get<TableView>(table)->model()->rowCount(); }
  QString cell(const QString& table, int row, const QString& column);
  QString cells(const QString& table);  // all of it, as CSV

  void open(const QString& source);  // and waits for its tasks
  // Sets the limit in the options, presses F5, and waits for the run and the benchmark that follows it.
  void tune(int trials);
  void waitUntilIdle();

 private:
  void show();
  QWidget* waitFor(const QString& name);

  TemporaryFolder folder_;
  QString store_;
  QSize size_;
  std::unique_ptr<MainWindow> window_;
};

}  // namespace tilesmith::ui
