// The table of tasks.
#include <QDockWidget>
#include <algorithm>
#include <map>

#include "inspect/units.h"
#include "pages/page.h"
#include "pages/pages.h"
#include "theme/units.h"
#include "widgets/controls.h"
#include "widgets/table_view.h"

namespace tilesmith::ui {
namespace {

constexpr int peerColumns[] = {5, 7};
constexpr int sizesColumn = 4, typeColumn = 6;

struct TaskItem : TaskRow {
  QString state;
  Tone stateTone = Tone::Muted;
  Time peer;
  double behindMs = unknown;  // over all calls
};

QString valuesText(const NamedSizes& sizes) {
  QStringList values;
  for (const auto& size : sizes) values << QString::number(size.second);
  return values.join(", ");
}

class TaskModel : public ListModel<TaskItem> {
 public:
  explicit TaskModel(QObject* parent) : ListModel(parent) {
    const auto count = [](int64_t value) { return static_cast<double>(value); };
    setColumns({
        {.title = "Name",
         .text = [this](int i) { return qt(item(i).name); },
         .tone = [this](int i) { return item(i).state == "tuning" ? Tone::Accent : Tone::Plain; },
         .names = true},
        {.title = "Weight",
         .number = [=, this](int i) { return count(item(i).weight); },
         .help = "How many times the model calls the task",
         .width = 4},
        {.title = "Share",
         .number = [this](int i) { return item(i).share; },
         .unit = Unit::Share,
         .tone = [this](int i) { return item(i).timed() ? Tone::Plain : Tone::Muted; },
         .help = "Of the model's latency, on average over any typical sizes. It is predicted until the task has been "
                 "timed.",
         .width = 10},
        {.title = "Best",
         .time = [this](int i) { return item(i).time; },
         .tone = [this](int i) { return item(i).timed() ? Tone::Plain : Tone::Muted; },
         .help = "One call with the schedule that export would use",
         .width = 8},
        {.title = "Tuned at",
         .text = [this](int i) { return valuesText(item(i).sizes); },
         .tone = [](int) { return Tone::Muted; },
         .help = "The varying sizes at which the task is timed, in the order of their names. Details names them.",
         .width = 9},
        {.title = "Behind",
         .number = [this](int i) { return item(i).behindMs; },
         .unit = Unit::Time,
         .tone = [this](int i) { return item(i).behindMs > 0 ? Tone::Warning : Tone::Muted; },
         .help = "What all its calls lose to the other runtime, or gain if negative. Sort by it to see where we lose.",
         .width = 8},
        {.title = "Type",
         .text = [this](int i) { return item(i).arithmetic ? qt(to_string(*item(i).arithmetic)) : QString(); },
         .tone = [this](int i) { return item(i).float_nodes.empty() ? Tone::Muted : Tone::Warning; },
         .help =
             "What its arithmetic is done in. Amber marks quantised nodes that multiply in float32; Details says why.",
         .width = 7},
        {.title = "Peer",
         .time = [this](int i) { return item(i).peer; },
         .help = "The other runtime's time for the same nodes, from its profile",
         .width = 8},
        {.title = "Speed-up",
         .ratio = [this](int i) { return item(i).speedup; },
         .help = "Over the default schedule, from when the two were last timed in turns",
         .width = 11},
        {.title = "GFLOP/s",
         .number = [this](int i) { return known(gflops_per_second(item(i).flops, item(i).standing.chosen_ms())); },
         .unit = Unit::Decimal,
         .width = 7},
        {.title = "Default", .time = [this](int i) { return item(i).default_time; }, .width = 8},
        {.title = "Trials", .number = [=, this](int i) { return count(item(i).standing.trials); }, .width = 5},
        {.title = "Failures",
         .number = [=, this](int i) { return count(item(i).standing.failures); },
         .tone = [this](int i) { return item(i).standing.failures > 0 ? Tone::Bad : Tone::Muted; },
         .width = 7},
        {.title = "State",
         .text = [this](int i) { return item(i).state; },
         .tone = [this](int i) { return item(i).stateTone; },
         .width = 12},
        {.title = "Shapes",
         .text = [this](int i) { return qt(item(i).shapes); },
         .tone = [](int) { return Tone::Muted; },
         .width = 48},
    });
  }
};

std::pair<QString, Tone> stateOf(const TaskRow& row, TaskState state, bool tuning) {
  if (state == TaskState::Failed) return {"failed", Tone::Bad};
  if (state == TaskState::Tuning && tuning) return {"tuning", Tone::Accent};
  if (row.status == ScheduleStatus::Pinned) return {"pinned", Tone::Violet};
  if (state == TaskState::Converged || state == TaskState::Exhausted) return {qt(to_string(state)), Tone::Good};
  if (row.tuned()) return {"tuned", Tone::Good};
  if (tuning) return {state == TaskState::Skipped ? "skipped" : "waiting", Tone::Muted};
  return {qt(to_string(row.status)), Tone::Muted};
}

// Says how many quantised nodes multiply in float32, if any do. Its tooltip names them.
class FallbackLine : public ElidedLabel {
 public:
  FallbackLine() {
    setObjectName("floatFallbacks");
    setContentsMargins(6, 3, 6, 3);
    setTone(this, Tone::Warning);
    hide();
  }

  void setFallbacks(const std::vector<FloatFallback>& all) {
    constexpr size_t mostNamed = 12;
    setVisible(!all.empty());
    if (all.empty()) return;
    const bool alike = std::ranges::count(all, all.front().reason, &FloatFallback::reason) == std::ssize(all);
    setText(plural(std::ssize(all), "quantised node") + " in float32" +
            (alike ? ": " + qt(all.front().reason) : ". Details says why for each task."));
    QStringList lines;
    for (size_t i = 0; i < std::min(all.size(), mostNamed); ++i) lines << qt(to_text(all[i]));
    if (all.size() > mostNamed) lines << "…";
    tip_ = plainTip(lines.join('\n'));
  }

 protected:
  bool event(QEvent* event) override {
    if (event->type() == QEvent::ToolTip) setToolTip(tip_);
    return ElidedLabel::event(event);
  }

 private:
  QString tip_;
};

class TaskPanel : public Page {
 public:
  explicit TaskPanel(Context& shared) : Page(shared, "taskPanel") {
    auto* tune = new QAction(icon("tune"), "Tune only the selected tasks", this);
    connect(tune, &QAction::triggered, this, [this] { context.tune(true); });
    const auto enable = [this, tune] { tune->setEnabled(context.canTune() && !focus.tasks().empty()); };
    connect(&context, &Context::stateChanged, this, enable);
    connect(&focus, &Focus::tasksChanged, this, enable);
    auto* tuneButton = new QToolButton;
    tuneButton->setDefaultAction(tune);
    simple_->setToolTip("Also list the tasks with no reduction, such as copies. The totals always count them.");
    title = makeStrip({makeHeading("Tasks"), count_, nullptr, search_, simple_, tuneButton,
                       makeToolButton("save", "Save the table as CSV", [this] { table_->askToSaveCsv(); })});
    makeColumn({fallbacks_, table_}, this);
    search_->setObjectName("taskFilter");
    table_->addAction(tune);
    table_->sortByColumn(2, Qt::DescendingOrder);
    table_->onSelection([this] { publishSelection(); });
    connect(table_, &QTableView::activated, this, [this] { Q_EMIT context.pageRequested("Schedule"); });
    connect(search_, &QLineEdit::textChanged, this, &TaskPanel::filter);
    connect(&focus, &Focus::tasksChanged, this, &TaskPanel::showSelection);
    refreshOn(workspace, &Workspace::contentChanged, &Workspace::snapshotChanged, &Workspace::benchmarkChanged);
    refreshOn(context.tuning, &Tuning::stateChanged);
    filter();
  }

  QWidget* title = nullptr;

 private:
  // Our time is from the benchmark in which the peer took its turns, or else is scaled to that.
  void compareWith(const PeerResult& peer, bool isCurrent, TaskItem& item) const {
    const std::vector<Task>& tasks = workspace.document()->sized->tasks;
    const auto task = std::ranges::find(tasks, item.key, &Task::key);
    if (task == tasks.end()) return;
    item.peer = peer.time_of(item.key, task->weight);
    if (!item.peer.known() || !peer.default_speedup) return;
    double ms =
        item.time.ms * peer.time.ms / peer.default_speedup->value / workspace.snapshot().overview.default_time.ms;
    if (isCurrent && peer.record.our_ms.contains(item.key)) {
      ms = peer.record.our_ms.at(item.key);
    } else if (!item.timed() || workspace.models().size() > 1 || workspace.model()->varies()) {
      return;
    }
    item.behindMs = static_cast<double>(task->weight) * (ms - item.peer.ms);
  }

  void refresh() override {
    std::map<std::string, TaskState> states;
    for (const TaskProgress& task : context.tuning.progress().tasks) states[task.key] = task.state;
    const std::optional<PeerResult> peer = workspace.lastPeer();
    const bool peerIsCurrent = peer && peer->schedules == workspace.schedules();
    if (std::exchange(showsPeer_, peer.has_value()) != peer.has_value()) {
      for (const int column : peerColumns) table_->showColumnIf(column, peer.has_value());
    }
    const Overview& overview = workspace.snapshot().overview;
    const bool typed = !overview.float_nodes.empty() || std::ranges::any_of(overview.tasks, [](const TaskRow& row) {
      return row.arithmetic && row.arithmetic != ArithmeticKind::Float32 && row.arithmetic != ArithmeticKind::Integer;
    });
    if (std::exchange(showsType_, typed) != typed) table_->showColumnIf(typeColumn, typed);
    const bool sized = std::ranges::any_of(overview.tasks, [](const TaskRow& row) { return !row.sizes.empty(); });
    if (std::exchange(showsSizes_, sized) != sized) table_->showColumnIf(sizesColumn, sized);
    fallbacks_->setFallbacks(overview.float_nodes);
    std::vector<TaskItem> items;
    for (const TaskRow& row : overview.tasks) {
      const auto [state, tone] = stateOf(row, states[row.key], context.tuning.state() != Tuning::State::Idle);
      TaskItem& item = items.emplace_back(TaskItem{row, state, tone});
      if (peer) compareWith(*peer, peerIsCurrent, item);
    }
    if (std::ranges::equal(items, model_->items(), {}, &TaskRow::key, &TaskRow::key)) {
      model_->update(std::move(items));
    } else {
      model_->replace(std::move(items));
      showSelection();
    }
    describe();
  }

  void filter() {
    model_->setFilter([this](int i) {
      return (simple_->isChecked() || !model_->item(i).simple) && model_->matches(i, search_->text());
    });
    describe();
    highlight();
  }

  void describe() {
    const qsizetype all = std::ssize(model_->items());
    const QString shown = QString::number(model_->rowCount());
    count_->setText(all == 0 ? "" : model_->rowCount() == all ? shown : shown + " of " + QString::number(all));
    table_->setEmptyText(all > 0                         ? "No task matches the filter."
                         : !workspace.snapshot().version ? "Listing the tasks…"
                         : workspace.model()             ? "No task has known shapes. The Model page says why."
                                                         : "This store is empty. Open a model and tune it, or import "
                                                           "records on the Records page.");
  }

  std::vector<int> focusedItems() const {
    std::vector<int> items;
    for (const std::string& key : focus.tasks()) {
      const auto found = std::ranges::find(model_->items(), key, &TaskRow::key);
      if (found != model_->items().end()) items.push_back(static_cast<int>(found - model_->items().begin()));
    }
    return items;
  }

  void showSelection() {
    const std::vector<int> items = focusedItems();
    if (!items.empty() && model_->item(items.front()).simple) simple_->setChecked(true);
    highlight();
  }

  void highlight() { table_->selectItems(focusedItems()); }

  void publishSelection() {
    std::vector<std::string> keys;
    for (int item : table_->selectedItems()) keys.push_back(model_->item(item).key);
    if (!keys.empty()) focus.selectTasks(std::move(keys));
  }

  bool showsPeer_ = true;
  bool showsType_ = true;
  bool showsSizes_ = true;
  FallbackLine* fallbacks_ = new FallbackLine;
  TaskModel* model_ = new TaskModel(this);
  TableView* table_ = new TableView(model_, "tasks");
  QLabel* count_ = makeLabel({}, Tone::Muted);
  QLineEdit* search_ = makeSearchBox("Filter");
  QCheckBox* simple_ = makeCheckBox("Simple tasks", "simpleTasks", false, [this] { filter(); });
};

}  // namespace

QDockWidget* makeTaskDock(Context& context) {
  auto* panel = new TaskPanel(context);
  return makeDock("Tasks", panel->title, panel);
}

}  // namespace tilesmith::ui
