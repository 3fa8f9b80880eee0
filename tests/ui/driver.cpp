#include "ui/driver.h"

#include <QApplication>
#include <QDeadlineTimer>
#include <QDoubleSpinBox>
#include <QFileDialog>
#include <QPlainTextEdit>
#include <QSettings>
#include <QTest>
#include <clocale>
#include <cstdio>

#include "theme/units.h"

#ifdef __has_feature
#if __has_feature(thread_sanitizer)
// QProcess starts its child in the parent's memory, which ThreadSanitizer's own clone() takes for a fork.
extern "C" int __clone(int (*)(void*), void*, int, void*, ...);
extern "C" int clone_unseen(int (*start)(void*), void* stack, int flags, void* argument, int* id) asm("clone");
int clone_unseen(int (*start)(void*), void* stack, int flags, void* argument, int* id) {
  return __clone(start, stack, flags, argument, id);
}
#endif
#endif

namespace tilesmith::ui {

void startApplication() {
  if (qApp != nullptr) return;
  static const TemporaryFolder home;
  for (const char* name : {"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"}) {
    qputenv(name, home.path().c_str());
  }
  if (!qEnvironmentVariableIsSet("QT_QPA_PLATFORM")) qputenv("QT_QPA_PLATFORM", "offscreen");
  qInstallMessageHandler([](QtMsgType, const QMessageLogContext&, const QString& message) {
    if (!message.startsWith("This plugin does not support")) std::fprintf(stderr, "%s\n", qPrintable(message));
  });
  static char name[] = "workbench";
  static char* arguments[] = {name, nullptr};
  static int count = 1;
  QApplication::setAttribute(Qt::AA_DontUseNativeDialogs);
  static const auto* const application = new QApplication(count, arguments);  // never destroyed: Qt's statics go first
  application->setQuitOnLastWindowClosed(false);
  std::setlocale(LC_NUMERIC, "C");
  prepareApplication();
}

void spin(int milliseconds) {
  QEventLoop loop;
  QTimer::singleShot(milliseconds, &loop, &QEventLoop::quit);
  loop.exec();
  for (int depth = 0; depth < 3; ++depth) QCoreApplication::sendPostedEvents();  // a change, a redraw, a layout
  QCoreApplication::sendPostedEvents(nullptr, QEvent::DeferredDelete);
}

void waitUntil(const QString& what, const std::function<bool()>& done, double seconds) {
  const QDeadlineTimer deadline(qRound64(seconds * 1000));
  while (!done()) {
    if (deadline.hasExpired()) throw std::runtime_error("gave up waiting for " + what.toStdString());
    spin(10);
  }
}

Driver::Driver(const QString& store, QSize size) : store_(store.isEmpty() ? path("records.db") : store), size_(size) {
  startApplication();
  QSettings().clear();
  show();
}

void Driver::show() {
  window_ = std::make_unique<MainWindow>(store_);
  window_->resize(size_);
  window_->show();
  spin(0);
}

void Driver::restart() {
  window_->close();
  window_.reset();
  show();
}

QString Driver::path(const QString& name) const { return pathText(folder_.path()) + '/' + name; }

QList<QWidget*> Driver::all(const QString& name) {
  QList<QWidget*> widgets = window_->findChildren<QWidget*>(name);
  widgets.removeIf([](const QWidget* widget) { return !widget->isVisible(); });
  return widgets;
}

QWidget* Driver::waitFor(const QString& name) {
  waitUntil(name + " to appear", [&] { return !all(name).isEmpty(); });
  return all(name).front();
}

QString Driver::text(const QString& name) {
  const QWidget* widget = waitFor(name);
  return widget->property(qobject_cast<const QPlainTextEdit*>(widget) != nullptr ? "plainText" : "text").toString();
}

void Driver::press(const QString& keys) {
  window_->activateWindow();
  waitUntil("the window to be active", [this] { return QApplication::activeWindow() == window_.get(); });
  QTest::keySequence(window_.get(), QKeySequence(keys));
  spin(0);
}

void Driver::trigger(const QString& action) {
  auto* found = window_->findChild<QAction*>(action);
  if (found == nullptr) throw std::runtime_error("there is no action " + action.toStdString());
  waitUntil(action + " to be enabled", [found] { return found->isEnabled(); });
  found->trigger();
  spin(0);
}

void Driver::click(const QString& button) {
  QWidget* widget = waitFor(button);
  waitUntil(button + " to be enabled", [widget] { return widget->isEnabled(); });
  QTest::mouseClick(widget, Qt::LeftButton, {}, {8, widget->height() / 2});
  spin(0);
}

void Driver::type(const QString& editor, const QString& text) {
  QWidget* widget = waitFor(editor);
  QTest::keySequence(widget, QKeySequence::SelectAll);
  QTest::keyClick(widget, Qt::Key_Backspace);
  for (const QChar letter : text) {
    QTest::sendKeyEvent(QTest::Click, widget, letter == '\n' ? Qt::Key_Return : Qt::Key_unknown, QString(letter), {});
  }
  spin(0);
}

void Driver::chooseTab(const QString& bar, int index) {
  auto* tabs = get<QTabBar>(bar);
  QTest::mouseClick(tabs, Qt::LeftButton, {}, tabs->tabRect(index).center());
  spin(0);
}

void Driver::choose(QComboBox* box, int index) {
  box->setCurrentIndex(index);
  Q_EMIT box->activated(index);
  spin(0);
}

void Driver::clickRow(const QString& table, int row, Qt::KeyboardModifiers modifiers) {
  auto* view = get<TableView>(table);
  waitUntil("a row of " + table, [&] { return view->model()->rowCount() > row; });
  const QModelIndex index = view->model()->index(row, 0);
  view->scrollTo(index);
  QTest::mouseClick(view->viewport(), Qt::LeftButton, modifiers, view->visualRect(index).center());
  spin(0);
}

void Driver::answerFileDialog(const QString& path) {
  QLineEdit* name = get<QLineEdit>("fileNameEdit");
  name->setText(path);
  qobject_cast<QDialog*>(name->window())->accept();
  spin(0);
}

QString Driver::cell(const QString& table, int row, const QString& column) {
  const QAbstractItemModel* model = get<TableView>(table)->model();
  for (int i = 0; i < model->columnCount(); ++i) {
    if (model->headerData(i, Qt::Horizontal) == column) return model->index(row, i).data().toString();
  }
  throw std::runtime_error("there is no column " + column.toStdString());
}

QString Driver::cells(const QString& table) { return static_cast<TableModel*>(get<TableView>(table)->model())->csv(); }

void Driver::open(const QString& source) {
  window_->open({source});
  const Workspace& workspace = context().workspace;
  waitUntil(source + " to open", [&] {
    if (!all("notice").isEmpty() && !workspace.isOpening()) throw std::runtime_error(text("noticeCause").toStdString());
    return !workspace.isOpening() && workspace.snapshot().version;
  });
  spin(0);
}

void Driver::tune(int trials) {
  trigger("options");
  get<QDoubleSpinBox>("trialLimit")->setValue(trials);
  get<QCheckBox>("confirm")->setChecked(false);
  click("accept");
  press("F5");
  waitUntilIdle();
}

void Driver::waitUntilIdle() {
  waitUntil("the work to end", [this] { return context().isIdle(); }, 600);
  const Workspace& workspace = context().workspace;
  const Focus& focus = context().focus;
  waitUntil("the store to be read", [&] {
    const TaskRow* row = workspace.snapshot().task(focus.task().key);
    return workspace.snapshot().version == workspace.session()->store().version() &&
           (row == nullptr || row->platform != focus.task().platform ||
            row->standing.trials == std::ssize(*focus.trials()));
  });
  spin(0);
}

}  // namespace tilesmith::ui
