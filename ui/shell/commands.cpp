#include "shell/commands.h"

#include <QApplication>
#include <QFileInfo>
#include <QMenuBar>
#include <QMessageBox>
#include <QSettings>
#include <QToolBar>
#include <utility>

#include "base/duration.h"
#include "base/files.h"
#include "session/report.h"
#include "shell/dialogs.h"
#include "shell/main_window.h"
#include "tasks/task_file.h"
#include "theme/units.h"

namespace tilesmith::ui {
namespace {

const char* const modelFilters = "Models and workloads (*.onnx *.workload *.json);;All files (*)";

}  // namespace

std::optional<double> parseBudget(const QString& text) {
  if (text.trimmed().toLower() == "no limit") return 0;
  const std::optional<double> seconds = parse_seconds(text.simplified().toStdString());
  return seconds >= 1.0 ? seconds : std::nullopt;
}

Commands::Commands(MainWindow& window)
    : QObject(&window),
      window_(window),
      context_(window.context()),
      budget_(makeComboBox({"30 s", "1 min", "2 min", "5 min", "15 min", "1 h", "No limit"}, "budget",
                           [this] { takeBudget(); })),
      threads_(makeSpinBox("threads", 0, 1024, "all")) {
  addFileMenu();
  addTuneMenu();
  addViewMenu();
  addHelpMenu();
  addToolBar();
  connect(&context_, &Context::stateChanged, this, &Commands::showState);
  connect(&context_.focus, &Focus::tasksChanged, this, &Commands::showState);
  connect(&context_, &Context::preferencesChanged, this, &Commands::showPreferences);
  showPreferences();
  showState();
}

QAction* Commands::add(QMenu* menu, const char* name, const QString& text, const QString& keys, const Action& action,
                       std::function<bool()> enabled) {
  auto* result = new QAction(text, this);
  result->setObjectName(name);
  result->setShortcut(QKeySequence(keys));
  if (!keys.isEmpty()) result->setToolTip(result->iconText().remove("…") + " (" + keys + ')');
  connect(result, &QAction::triggered, this, action);
  menu->addAction(result);
  if (enabled) conditions_.emplace_back(result, std::move(enabled));
  return result;
}

QAction* Commands::named(const char* name) const { return findChild<QAction*>(name); }

void Commands::addFileMenu() {
  Workspace& workspace = context_.workspace;
  const auto hasModel = [&workspace] { return workspace.model() != nullptr; };
  const auto chooser = [this](const QString& title, Workspace::Placement placement) {
    return [=, this] {
      askToOpen(&window_, title, modelFilters, [=, this](const QString& path) { window_.open({path}, placement); });
    };
  };
  QMenu* menu = window_.menuBar()->addMenu("&File");
  add(menu, "open", "&Open…", "Ctrl+O", chooser("Open a model", Workspace::Placement::Alone));
  QMenu* recent = menu->addMenu("Open &recent");
  connect(recent, &QMenu::aboutToShow, this, [this, recent] { fillRecentMenu(recent); });
  add(menu, "sample", "Open the &sample", {}, [this] { window_.openSample(); });
  add(menu, "workload", "&Workload…", "Ctrl+N", [this] { showWorkloadDialog(window_); });
  add(menu, "addModel", "&Add a model to tune together…", {}, chooser("Add a model", Workspace::Placement::Beside),
      hasModel);
  add(menu, "sizes", "&Input sizes and values…", "Ctrl+I", [this] { showSizesDialog(window_); }, hasModel);
  menu->addSeparator();
  add(menu, "openStore", "Open s&tore…", "Ctrl+Shift+O", [this] {
    askToOpen(&window_, "Open a store", "Stores (*.db);;All files (*)",
              [this](const QString& path) { window_.openStore(path); });
  });
  add(menu, "browse", "&Browse all stored tasks", {},
      [this] { window_.whenIdle([this] { context_.workspace.browseStore(); }); });
  menu->addSeparator();
  add(menu, "export", "&Export…", "Ctrl+E", [this] { window_.showPage("Export"); }, hasModel);
  add(menu, "saveTasks", "Save tasks as &JSON…", {}, [this] { saveTasks(); }, hasModel);
  add(menu, "report", "Save a re&port…", {}, [this] { saveReport(); }, [this] { return context_.canBenchmark(); });
  menu->addSeparator();
  add(
      menu, "close", "&Close", "Ctrl+W", [this] { window_.whenIdle([this] { context_.workspace.close(); }); },
      [&workspace] { return workspace.isOpen() || workspace.isOpening(); });
  add(menu, "quit", "&Quit", "Ctrl+Q", [this] { window_.close(); });
}

void Commands::addTuneMenu() {
  using State = Tuning::State;
  Tuning& tuning = context_.tuning;
  const auto idle = [this] { return context_.isIdle(); };
  QMenu* menu = window_.menuBar()->addMenu("&Tune");
  add(
      menu, "tune", "&Tune", "F5",
      [this, &tuning] { tuning.state() == State::Paused ? tuning.setPaused(false) : tune(false); },
      [this, &tuning] {
        return context_.canTune() || (tuning.state() == State::Paused && !context_.activity.running());
      });
  add(
      menu, "tuneSelected", "Tune only the s&elected tasks", "Ctrl+F5", [this] { tune(true); },
      [this] { return context_.canTune() && !context_.focus.tasks().empty(); });
  add(
      menu, "pause", "&Pause", "F7", [&tuning] { tuning.setPaused(true); },
      [&tuning] { return tuning.state() == State::Running; });
  add(menu, "stop", "&Stop", "Shift+F5", [this] { context_.stop(); }, [this] { return !context_.isIdle(); });
  menu->addSeparator();
  add(
      menu, "benchmark", "&Benchmark", "F6",
      [this] {
        window_.showPage("Profile");
        context_.benchmark();
      },
      [this] { return context_.canBenchmark(); });
  add(menu, "peers", "Compare with your r&untime…", "Shift+F6", [this] { showPeersDialog(window_); }, idle);
  menu->addSeparator();
  add(menu, "options", "&Options…", "Ctrl+,", [this] { showOptionsDialog(window_); }, idle);
  add(menu, "runners", "&Runners…", {}, [this] { showRunnersDialog(window_); }, idle);
}

void Commands::addViewMenu() {
  QMenu* menu = window_.menuBar()->addMenu("&View");
  const auto isOpen = [this] { return context_.workspace.isOpen(); };
  int number = 0;
  for (const QString& title : window_.pageTitles()) {
    const QString key = ++number <= 10 ? QString("Ctrl+%1").arg(number % 10) : QString();
    add(menu, "page", title, key, [this, title] { window_.showPage(title); }, isOpen);
  }
  menu->addSeparator();
  for (const QDockWidget* dock : window_.findChildren<QDockWidget*>()) menu->addAction(dock->toggleViewAction());
  add(menu, "resetLayout", "&Reset the layout", {}, [this] { window_.resetLayout(); }, isOpen);
  menu->addSeparator();
  QAction* dark = add(menu, "darkTheme", "&Dark theme", "Ctrl+D", [] {
    applyTheme(appearance() == Appearance::Dark ? Appearance::Light : Appearance::Dark);
    QSettings().setValue("dark", appearance() == Appearance::Dark);
  });
  dark->setCheckable(true);
  dark->setChecked(appearance() == Appearance::Dark);
}

void Commands::addHelpMenu() {
  QMenu* menu = window_.menuBar()->addMenu("&Help");
  add(menu, "manual", "&Manual", "F1", [this] { showManual(&window_, "workbench.md"); });
  add(menu, "tutorial", "&Tutorial", {}, [this] { showManual(&window_, "tutorial.md"); });
  add(menu, "about", "&About Tilesmith", {}, [this] {
    QMessageBox::about(
        &window_, "About Tilesmith",
        "<h3>Tilesmith " + QApplication::applicationVersion() +
            "</h3><p>Searches for the fastest schedules of an ONNX model, and exports it as a library.</p>"
            "<p>The workbench uses Qt and QCustomPlot, which is under the GNU GPL.</p>");
  });
}

void Commands::addToolBar() {
  QToolBar* bar = window_.addToolBar("Commands");
  bar->setMovable(false);
  bar->setIconSize({22, 16});  // wider than the icons, to part them from their text
  bar->setToolButtonStyle(Qt::ToolButtonTextBesideIcon);
  bar->toggleViewAction()->setVisible(false);
  const auto offer = [&](const char* name) {
    QAction* action = named(name);
    action->setIcon(icon(name, name == QLatin1String("tune") ? QColor(Qt::white) : QColor()));
    action->setIconVisibleInMenu(false);
    action->setIconText(action->iconText().remove("…"));
    bar->addAction(action);
  };
  offer("open");
  bar->addSeparator();
  for (const char* name : {"tune", "pause", "stop"}) offer(name);
  setRole(bar->widgetForAction(named("tune")), "primary");
  bar->addSeparator();
  bar->addWidget(makeRow({makeLabel("Budget", Tone::Muted), budget_, makeLabel("  Threads", Tone::Muted), threads_}));
  offer("options");
  bar->addSeparator();
  for (const char* name : {"benchmark", "export"}) offer(name);

  budget_->setEditable(true);
  budget_->setInsertPolicy(QComboBox::NoInsert);
  budget_->setCompleter(nullptr);
  budget_->setFixedWidth(budget_->fontMetrics().horizontalAdvance("10 min 30 s") + 38);
  budget_->setToolTip("How long each press of Tune searches, such as 90 s or 10 min");
  connect(budget_->lineEdit(), &QLineEdit::editingFinished, this, &Commands::takeBudget);
  threads_->setFixedWidth(62);
  threads_->setToolTip("The threads that the model will run on. Each number has its own records.");
  connect(threads_, &QSpinBox::valueChanged, this, [this](int threads) {
    Preferences preferences = context_.preferences();
    preferences.machine.threads = threads;
    context_.setPreferences(preferences);
  });
}

void Commands::fillRecentMenu(QMenu* menu) {
  menu->clear();
  for (const QString& source : recentModels()) {
    menu->addAction(QString(source).replace('&', "&&"), [this, source] { window_.open({source}); });
  }
  if (menu->isEmpty()) menu->addAction("None")->setEnabled(false);
}

void Commands::saveTasks() {
  askToSave(&window_, "Save the tasks", "JSON (*.json)", [this](const QString& path) {
    return saveText(path, qt(task_file_text(merged_tasks(context_.workspace.models()))));
  });
}

void Commands::saveReport() {
  askToSave(&window_, "Save a report", "HTML (*.html)", [this](const QString& path) {
    if (!context_.canBenchmark()) return false;
    context_.activity.start(
        "Writing the report",
        [session = context_.workspace.session(), model = context_.workspace.model(), peers = context_.timedPeers(),
         path](const std::stop_token& stop, const ProgressFunction& progress) {
          write_file(toPath(path),
                     report_html(gather_report(*session, model, peers, Context::benchmarkSeconds, stop, progress)));
          return path;
        },
        [this](const QString& written) { Q_EMIT context_.workspace.logged("Wrote " + written + '.', Tone::Good); },
        context_.reporter("Cannot write the report"));
    return true;
  });
}

// A value that was typed but not yet entered counts.
void Commands::tune(bool onlySelected) {
  takeBudget();
  threads_->interpretText();
  context_.tune(onlySelected);
}

void Commands::takeBudget() {
  Preferences preferences = context_.preferences();
  const std::optional<double> seconds = parseBudget(budget_->currentText());
  if (!seconds) Q_EMIT context_.workspace.logged("A budget is a time, such as 90 s, 5 min or 1 h.");
  if (seconds) preferences.tuning.seconds = *seconds > 0 ? seconds : std::nullopt;
  preferences.tuning.seconds == context_.preferences().tuning.seconds ? showPreferences()
                                                                      : void(context_.setPreferences(preferences));
}

void Commands::showPreferences() {
  const Preferences& preferences = context_.preferences();
  const QSignalBlocker blocker(threads_);
  threads_->setValue(preferences.machine.threads);
  budget_->setEditText(preferences.tuning.seconds ? clockText(*preferences.tuning.seconds) : "No limit");
}

void Commands::showState() {
  for (const auto& [action, enabled] : conditions_) action->setEnabled(enabled());
  budget_->setEnabled(context_.isIdle());
  threads_->setEnabled(context_.isIdle());
  const qsizetype selected = std::ssize(context_.focus.tasks());
  const QString text = context_.tuning.state() == Tuning::State::Paused ? "Resume"
                       : selected > 1                                   ? "Tune " + plural(selected, "task")
                                                                        : "Tune";
  named("tune")->setText(text);
  named("tune")->setIconText(text);
}

}  // namespace tilesmith::ui
