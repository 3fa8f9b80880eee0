// The dock under the pages: the details of what is selected, the log, and the workers.
#include <QDockWidget>
#include <QPlainTextEdit>
#include <QTime>
#include <algorithm>

#include "inspect/roofline.h"
#include "inspect/units.h"
#include "pages/page.h"
#include "pages/pages.h"
#include "session/trials.h"
#include "theme/units.h"
#include "widgets/controls.h"
#include "widgets/table_view.h"

namespace tilesmith::ui {
namespace {

class DetailPanel : public Page {
 public:
  explicit DetailPanel(Context& shared) : Page(shared, "detailPanel") {
    auto* left = new TableView(task_, "taskDetails");
    auto* right = new TableView(item_, "itemDetails");
    left->setEmptyText("Select a task.");
    right->setEmptyText("Select a trial or a node.");
    for (TableView* table : {left, right}) table->setPlain();
    makeColumn({makeSplit(Qt::Horizontal, {{left, 1}, {right, 1}})}, this);
    connect(&workspace, &Workspace::contentChanged, this, [this] { requested_ = loaded_.id = {}; });
    refreshOn(workspace, &Workspace::snapshotChanged);
    refreshOn(focus, &Focus::tasksChanged, &Focus::trialsChanged, &Focus::trialChanged, &Focus::nodeChanged);
    refreshOn(context.tuning, &Tuning::progressed, &Tuning::stateChanged);
  }

 private:
  void refresh() override {
    task_->update(taskDetails());
    if (std::exchange(requested_, focus.trial()) != focus.trial()) loadTrial();
    item_->update(focus.node().empty() ? trialDetails() : detailsOf(focus.node()));
  }

  void loadTrial() {
    if (!requested_.valid()) return;
    job_.start(
        [session = workspace.session(), id = requested_](const std::stop_token&) { return session->store().trial(id); },
        [this](const std::optional<Trial>& trial) {
          loaded_ = trial.value_or(Trial());
          invalidate();
        },
        workspace.reporter("Cannot read the trial"));
  }

  std::vector<Detail> taskDetails() const {
    const FocusedTask& task = focus.task();
    if (task.key.empty()) return {};
    std::vector<Detail> details{{"Task", task.name}};
    QString work = flopText(task.flops);
    if (const TaskRow* row = workspace.snapshot().task(task.key)) {
      QStringList operators;
      for (const std::string& op : row->ops) operators << qt(op);
      for (const FloatFallback& fallback : row->float_nodes) {
        details.push_back(
            {"In float32", qt(fallback.op + " '" + fallback.node + "': " + fallback.reason), Tone::Warning});
      }
      if (!row->shapes.empty()) details.push_back({"Shapes", qt(row->shapes).replace("->", "→")});
      if (!row->sizes.empty()) {
        details.push_back(
            {"Tuned at", qt(to_text(row->sizes) + (row->regimes > 1 ? "; regime " + regime_text(*row) : ""))});
      }
      if (!operators.isEmpty()) details.push_back({"Operators", operators.join(", ")});
      if (!row->inheritance.empty()) details.push_back({"Schedule", capitalized(qt(row->inheritance))});
      if (row->arithmetic)
        work = qt(fmt::format("{} in {}", work_text(task.flops, *row->arithmetic), to_string(*row->arithmetic)));
      work += ", " + plural(row->weight, "call");
    }
    details.push_back({"Work", work});
    if (const TaskRow* row = workspace.snapshot().task(task.key); row != nullptr && row->platform == task.platform) {
      details.push_back({"Default", fullText(row->default_time)});
      if (row->speedup) details.push_back({"Speed-up", fullText(row->speedup), toneOf(row->speedup)});
    }
    details.push_back({"Trials", countText(static_cast<double>(task.standing.trials)) + ", of which " +
                                     countText(static_cast<double>(task.standing.failures)) + " failed"});
    details.push_back({"Key", qt(task.key)});
    addRefusals(task.key, details);
    return details;
  }

  // The counts are those of the window's latest run.
  void addRefusals(const std::string& key, std::vector<Detail>& details) const {
    const std::vector<TaskProgress>& tasks = context.tuning.progress().tasks;
    const auto tuned = std::ranges::find(tasks, key, &TaskProgress::key);
    const TaskRow* row = workspace.snapshot().task(key);
    const std::string fallback = tuned != tasks.end() ? tuned->fallback : row != nullptr ? row->fallback : "";
    if (!fallback.empty()) details.push_back({"Fallback", "The default is plain loops: " + qt(fallback), Tone::Bad});
    if (tuned == tasks.end()) return;
    for (const auto& [what, reason, count] : tuned->refusals.by_reason()) {
      details.push_back({"Refused", countText(static_cast<double>(count)) + " × " + qt(what) + ": " + qt(reason)});
    }
  }

  std::vector<Detail> trialDetails() const {
    const TrialRow* row = focus.find(focus.trial());
    if (row == nullptr) return {};
    const FocusedTask& task = focus.task();
    const QString roles = rolesText(task.standing, row->id);
    std::vector<Detail> details{
        {"Trial", QString::number(row->id.value) + (roles.isEmpty() ? "" : " (" + roles + ')')}};
    if (row->status == TrialStatus::Ok) {
      const Trial& whole = loaded_.id == row->id ? loaded_ : Trial();
      details.push_back({"Time", fullText(corrected_time(row->ms, whole.samples_ms))});
      details.push_back({"As measured", fullText(measured_time(whole))});
      details.push_back({"Speed", decimalText(gflops_per_second(task.flops, row->ms)) + " GFLOP/s"});
    } else {
      details.push_back({"Failure", failureText(*row), Tone::Bad});
    }
    details.push_back({"Predicted", timeText(estimated_time(row->predicted_ms.value_or(0)))});
    details.push_back(
        {"Found by",
         QString("%1, %2 into run %3").arg(qt(to_string(row->origin)), clockText(row->seconds)).arg(row->run.value)});
    details.push_back({"Platform", qt(to_text(task.platform))});
    return details;
  }

  TrialId requested_;
  Trial loaded_;
  Job job_;
  DetailModel* task_ = new DetailModel(this, 9);
  DetailModel* item_ = new DetailModel(this, 13);
};

class WorkerPanel : public Page {
 public:
  explicit WorkerPanel(Context& shared) : Page(shared, "workerPanel") {
    using State = WorkerStatus::Activity;
    const auto worker = [this](int i) -> const WorkerStatus& { return model_->item(i); };
    model_->setColumns({
        {.title = "Worker", .text = [worker](int i) { return qt(worker(i).name); }, .width = 24},
        {.title = "State",
         .text = [worker](int i) { return stateText(worker(i).activity); },
         .tone =
             [worker](int i) {
               return worker(i).activity == State::Lost   ? Tone::Bad
                      : worker(i).activity == State::Idle ? Tone::Muted
                                                          : Tone::Accent;
             },
         .width = 9},
        {.title = "Detail", .text = [worker](int i) { return qt(worker(i).detail); }},
        {.title = "Jobs", .number = [worker](int i) { return static_cast<double>(worker(i).jobs); }, .width = 8},
        {.title = "Restarts",
         .number = [worker](int i) { return static_cast<double>(worker(i).restarts); },
         .width = 8},
    });
    auto* table = new TableView(model_, "workers");
    table->setEmptyText("The builders and runners appear here while tuning.");
    makeColumn({table}, this);
    refreshOn(context.tuning, &Tuning::progressed, &Tuning::stateChanged);
  }

 private:
  static QString stateText(WorkerStatus::Activity activity) {
    switch (activity) {
      case WorkerStatus::Activity::Starting: return "starting";
      case WorkerStatus::Activity::Idle: return "idle";
      case WorkerStatus::Activity::Building: return "building";
      case WorkerStatus::Activity::Timing: return "timing";
      case WorkerStatus::Activity::Lost: return "lost";
    }
    return {};
  }

  void refresh() override { model_->update(workspace.session()->workers()); }

  ListModel<WorkerStatus>* model_ = new ListModel<WorkerStatus>(this);
};

QWidget* makeLog(Workspace& workspace) {
  auto* log = new QPlainTextEdit;
  log->setObjectName("log");
  log->setReadOnly(true);
  log->setMaximumBlockCount(5000);
  log->setFont(codeFont());
  log->setPlaceholderText("New bests, failures and notices appear here.");
  const auto add = [log](const QString& line) {
    log->appendPlainText(QTime::currentTime().toString("HH:mm:ss  ") + line);
  };
  QObject::connect(&workspace, &Workspace::logged, log, add);
  QObject::connect(&workspace, &Workspace::failed, log,
                   [add](const QString& title, const QString& cause) { add(title + ": " + cause); });
  return log;
}

}  // namespace

QDockWidget* makeDetailDock(Context& context) {
  auto* stack = new QStackedWidget;
  stack->addWidget(new DetailPanel(context));
  stack->addWidget(makeLog(context.workspace));
  stack->addWidget(new WorkerPanel(context));
  QTabBar* tabs = makeTabBar({"Details", "Log", "Workers"}, "detailTabs", [] {});
  QObject::connect(tabs, &QTabBar::currentChanged, stack, &QStackedWidget::setCurrentIndex);
  return makeDock("Details", makeStrip({tabs, nullptr}), stack);
}

}  // namespace tilesmith::ui
