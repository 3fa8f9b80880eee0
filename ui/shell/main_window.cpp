#include "shell/main_window.h"

#include <QApplication>
#include <QCloseEvent>
#include <QDir>
#include <QFileInfo>
#include <QMessageBox>
#include <QMimeData>
#include <QScreen>
#include <QSettings>
#include <QStatusBar>
#include <QTableView>
#include <utility>

#include "base/files.h"
#include "pages/pages.h"
#include "records/file_system.h"
#include "session/precision.h"
#include "shell/commands.h"
#include "shell/dialogs.h"
#include "shell/headline.h"
#include "shell/start_page.h"
#include "theme/units.h"

// Q_INIT_RESOURCE works only outside a namespace.
static void linkResources() { Q_INIT_RESOURCE(workbench); }

namespace tilesmith::ui {
namespace {

bool isSqliteFile(const QString& path) {
  QFile file(path);
  return QFileInfo(path).isFile() && file.open(QIODevice::ReadOnly) && file.read(15) == "SQLite format 3";
}

QString droppedFile(const QDropEvent* event) { return event->mimeData()->urls().value(0).toLocalFile(); }

QString machineText(const Settings& settings) {
  QStringList parts;
  if (settings.runners.size() == 1) parts << qt(settings.runners.front()).left(40);
  if (settings.runners.size() > 1) parts << plural(std::ssize(settings.runners), "runner");
  if (settings.slurm_tasks > 0) parts << plural(settings.slurm_tasks, "Slurm task");
  return "Timing on " + (parts.isEmpty() ? "this machine" : parts.join(" and "));
}

}  // namespace

void prepareApplication() {
  linkResources();
  QApplication::setOrganizationName("tilesmith");
  QApplication::setApplicationName("workbench");
  QApplication::setDesktopFileName("tilesmith");
  QApplication::setWindowIcon(applicationIcon());
  applyTheme(QSettings().value("dark", appearance() == Appearance::Dark).toBool() ? Appearance::Dark
                                                                                  : Appearance::Light);
}

MainWindow::MainWindow(const QString& store) {
  QWidget* desk = makeDesk();
  new Commands(*this);
  stack_ = new QStackedWidget;
  stack_->addWidget(makeStartPage(*this));
  stack_->addWidget(desk);
  setCentralWidget(makeColumn({makeNotice(), stack_}));
  setAcceptDrops(true);
  addStatusBar();

  Workspace& workspace = context_.workspace;
  connect(&workspace, &Workspace::contentChanged, this, &MainWindow::showContent);
  connect(&workspace, &Workspace::opened, this, &MainWindow::welcome);
  connect(&workspace, &Workspace::failed, this, &MainWindow::showFailure);
  connect(&context_, &Context::pageRequested, this, &MainWindow::showPage);
  connect(&context_, &Context::sizesRequested, this, [this] { showSizesDialog(*this); });
  connect(&context_, &Context::reopeningRequested, this,
          [this](const OpenRequest& request) { open(request, Workspace::Placement::InPlace); });
  connect(&context_, &Context::peersRequested, this, [this] { showPeersDialog(*this); });
  connect(&context_, &Context::stateChanged, this, [this] {
    if (context_.isIdle() && afterStop_)
      QMetaObject::invokeMethod(this, std::exchange(afterStop_, {}), Qt::QueuedConnection);
    if (!context_.isIdle()) notice_->hide();
  });

  const QSettings settings;
  if (!restoreGeometry(settings.value("geometry").toByteArray())) {
    resize(screen()->availableSize().boundedTo({1600, 960}));
  }
  arranged_ = desk_->restoreState(settings.value("docks").toByteArray());
  Preferences preferences = loadPreferences();
  preferences.machine.store = toPath(store);
  context_.setPreferences(preferences);
  showContent();
}

// The pages' background work uses the context, which as a member would otherwise be destroyed before them.
MainWindow::~MainWindow() {
  hide();  // a field that loses the focus stores its value in the context
  qDeleteAll(findChildren<QDialog*>(Qt::FindDirectChildrenOnly));
  delete takeCentralWidget();
}

QWidget* MainWindow::makeDesk() {
  pages_ = new QTabWidget;
  pages_->setObjectName("pages");
  for (const auto make :
       {makeModelPage, makeDagPage, makeTuningPage, makeSchedulePage, makeComparePage, makeProfilePage, makeCheckPage,
        makeExportPage, makeRecordsPage, makeExplainPage, makeTimelinePage, makeSizesPage}) {
    QWidget* page = make(context_);
    pages_->addTab(page, page->objectName());
  }
  desk_ = new QMainWindow(this);
  desk_->setWindowFlags(Qt::Widget);
  desk_->setCentralWidget(pages_);
  desk_->setCorner(Qt::BottomLeftCorner, Qt::LeftDockWidgetArea);
  desk_->setDockOptions(AllowNestedDocks | AllowTabbedDocks);
  desk_->addDockWidget(Qt::LeftDockWidgetArea, tasks_ = makeTaskDock(context_));
  desk_->addDockWidget(Qt::LeftDockWidgetArea, trials_ = makeTrialDock(context_));
  desk_->addDockWidget(Qt::BottomDockWidgetArea, details_ = makeDetailDock(context_));
  return makeColumn({new Headline(context_), desk_}, new QWidget(this));
}

QWidget* MainWindow::makeNotice() {
  noticeTitle_ = new ElidedLabel(QFont::Medium);
  setTone(noticeTitle_, Tone::Bad);
  noticeCause_ = makeParagraph();
  noticeCause_->setObjectName("noticeCause");
  notice_ = makeColumn(
      {makeRow({noticeTitle_, makeToolButton("close", "Dismiss", [this] { notice_->hide(); })}), noticeCause_});
  notice_->setObjectName("notice");
  notice_->layout()->setContentsMargins(12, 3, 8, 9);
  setRole(notice_, "notice");
  notice_->hide();
  return notice_;
}

void MainWindow::addStatusBar() {
  auto* message = new ElidedLabel;
  message->setIndent(0);
  message->setContentsMargins(10, 0, 0, 0);
  setTone(message, Tone::Muted);
  QLabel* place = makeLabel({}, Tone::Muted);
  place->setContentsMargins(0, 0, 10, 0);
  statusBar()->setSizeGripEnabled(false);
  statusBar()->addWidget(message, 1);
  statusBar()->addPermanentWidget(place);
  connect(&context_.workspace, &Workspace::logged, message, &QLabel::setText);
  connect(&context_.workspace, &Workspace::contentChanged, place, [this, place] {
    const SessionPtr& session = context_.workspace.session();
    if (!session) return;
    const QString store = pathText(session->store().path());
    place->setText(machineText(session->settings()) + "  ·  " + QFileInfo(store).fileName());
    place->setToolTip(plainTip("Trials are stored in " + store));
  });
}

void MainWindow::showContent() {
  const Workspace& workspace = context_.workspace;
  setWindowTitle(workspace.isOpen() ? workspace.title().replace("[*]", "[*][*]") + " - Tilesmith" : "Tilesmith");
  stack_->setCurrentIndex(workspace.isOpen() ? 1 : 0);
  if (workspace.isOpen() && !std::exchange(arranged_, true)) resetLayout();
}

void MainWindow::welcome() {
  Workspace& workspace = context_.workspace;
  const Document* document = workspace.document();
  notice_->hide();
  if (document == nullptr) return showPage("Records");
  const Model& model = *document->model;
  if (document->request.text.isEmpty()) addRecentModel(document->request.source);
  if (model.imported) {
    for (const std::string& line : model.imported->notices) Q_EMIT workspace.logged(qt(line));
  }
  if (const auto line = precision_notice(model, workspace.session()->settings())) Q_EMIT workspace.logged(qt(*line));
  if (const auto type = network_file_system(workspace.session()->settings().store)) {
    Q_EMIT workspace.logged("The store is on " + qt(*type) +
                            ", so it uses a slower journal, and relies on that file system's locks.");
  }
  Q_EMIT workspace.logged("Opened " + workspace.title() + ": " + plural(std::ssize(model.program.tasks), "task") +
                          " in " + plural(std::ssize(document->sized->calls), "call") + atText(workspace.sizes()) +
                          '.');
  tasks_->findChild<QTableView*>()->setFocus();
  if (context_.isIdle()) showPage(model.imported ? "Model" : "DAG");
  if (model.imported && !model.imported->unbound.empty()) showSizesDialog(*this);
}

void MainWindow::showFailure(const QString& title, const QString& cause) {
  constexpr qsizetype mostLines = 5, mostCharacters = 700;
  const QString start = cause.section('\n', 0, mostLines - 1).left(mostCharacters);
  noticeTitle_->setText(title);
  noticeCause_->setText(start == cause ? cause : start + "… The log has the rest.");
  notice_->show();
}

void MainWindow::open(const OpenRequest& request, Workspace::Placement placement) {
  if (request.text.isEmpty() && isSqliteFile(request.source)) return openStore(request.source);
  whenIdle([this, request, placement] { context_.workspace.open(request, placement); });
}

// As a file, so that the command line and the list of recent models can name it.
void MainWindow::openSample() {
  const QFileInfo sample = QDir(":/sample").entryInfoList().value(0);
  const QDir folder(pathText(cache_folder()));
  const QString path = folder.filePath(sample.fileName());
  QFile::remove(path);
  if (folder.mkpath(".") && QFile::copy(sample.filePath(), path)) return open({path});
  showFailure("Cannot open the sample", path + " cannot be written.");
}

void MainWindow::openStore(const QString& path) {
  whenIdle([this, path] {
    Preferences preferences = context_.preferences();
    preferences.machine.store = toPath(path);
    if (context_.setPreferences(preferences)) context_.workspace.browseStore();
  });
}

void MainWindow::whenIdle(Action action) {
  if (context_.isIdle()) return action();
  const bool tuning = context_.tuning.state() != Tuning::State::Idle;
  auto* box = new QMessageBox(QMessageBox::NoIcon, "Tilesmith", {}, QMessageBox::Cancel, this);
  box->setAttribute(Qt::WA_DeleteOnClose);
  box->setTextFormat(Qt::PlainText);
  box->setText(tuning ? "Stop tuning?" : "Stop " + context_.activity.text().section(':', 0, 0).toLower() + '?');
  box->setInformativeText("Every trial so far is in the store, and tuning continues from there next time.");
  QPushButton* stop = box->addButton("Stop", QMessageBox::AcceptRole);
  stop->setObjectName("confirmStop");
  setRole(stop, "primary");
  connect(stop, &QPushButton::clicked, this, [this, action = std::move(action)] {
    afterStop_ = action;
    context_.activity.stop();
    context_.tuning.stop();
    Q_EMIT context_.stateChanged();  // it may have ended while the question was open
  });
  box->open();
}

QStringList MainWindow::pageTitles() const {
  QStringList titles;
  for (int i = 0; i < pages_->count(); ++i) titles << pages_->tabText(i);
  return titles;
}

void MainWindow::showPage(const QString& title) {
  pages_->setCurrentIndex(static_cast<int>(pageTitles().indexOf(title)));
}

void MainWindow::resetLayout() {
  for (QDockWidget* dock : {tasks_, trials_, details_}) {
    dock->setFloating(false);
    desk_->addDockWidget(dock == details_ ? Qt::BottomDockWidgetArea : Qt::LeftDockWidgetArea, dock);
    dock->show();
  }
  const int room = stack_->height();
  desk_->resizeDocks({tasks_}, {width() * 11 / 25 - 30}, Qt::Horizontal);
  desk_->resizeDocks({tasks_, trials_, details_}, {room * 11 / 20, room * 7 / 20, room * 9 / 50}, Qt::Vertical);
}

void MainWindow::closeEvent(QCloseEvent* event) {
  if (!context_.isIdle()) {
    event->ignore();
    return whenIdle([this] { close(); });
  }
  QSettings settings;
  settings.setValue("geometry", saveGeometry());
  if (arranged_) settings.setValue("docks", desk_->saveState());
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
  if (!droppedFile(event).isEmpty()) event->acceptProposedAction();
}

void MainWindow::dropEvent(QDropEvent* event) { open({droppedFile(event)}); }

}  // namespace tilesmith::ui
