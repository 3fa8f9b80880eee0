// One run of the model by thread, with its memory, and its time by operator type and by name scope.
#include <algorithm>
#include <memory>
#include <utility>

#include "base/files.h"
#include "pages/page.h"
#include "pages/pages.h"
#include "session/tracing.h"
#include "theme/units.h"
#include "widgets/controls.h"
#include "widgets/table_view.h"
#include "widgets/timeline_view.h"

namespace tilesmith::ui {
namespace {

constexpr double tracingSeconds = 1;

class TotalModel : public ListModel<Total> {
 public:
  TotalModel(QObject* parent, const QString& title, int width, const std::function<Tone(int)>& tone)
      : ListModel(parent) {
    setColumns({
        {.title = title,
         .text = [this](int i) { return QString(4 * qsizetype{item(i).depth}, ' ') + qt(item(i).short_name()); },
         .tone = tone,
         .help = "A call that computes several nodes counts for the one with the most work",
         .width = width},
        {.title = "Calls", .number = [this](int i) { return static_cast<double>(item(i).calls.size()); }, .width = 4},
        {.title = "Share", .number = [this](int i) { return item(i).share; }, .unit = Unit::Share, .width = 10},
        {.title = "Time", .time = [this](int i) { return item(i).time; }, .width = 7},
    });
  }
};

class TimelinePage : public Page {
 public:
  explicit TimelinePage(Context& shared) : Page(shared, "Timeline") {
    summary_->setObjectName("timelineSummary");
    memory_->setObjectName("memorySummary");
    memory_->setContentsMargins(10, 4, 10, 6);
    setRole(memory_, "sheet");
    scopeTable_->setSortingEnabled(false);  // its rows are a tree
    scopeTable_->setEmptyText("The nodes' names have no scopes.");
    operatorTable_->sortByColumn(2, Qt::DescendingOrder);
    QWidget* run = makeColumn({view_, memory_});
    auto* column = static_cast<QBoxLayout*>(run->layout());
    column->setStretchFactor(view_, 1);
    column->setStretchFactor(memory_, 0);
    QWidget* totals = makeSplit(Qt::Horizontal, {{operatorTable_, 4}, {scopeTable_, 5}});
    placeholder_ = new Placeholder(makeColumn(
        {makeStrip({summary_, again_,
                    makeToolButton("save", "Save the run as trace events, for Perfetto", [this] { save(); })}),
         makeSplit(Qt::Vertical, {{run, 1}, {totals, 1}})}));
    makeColumn({placeholder_}, this);
    operatorTable_->onSelection([this] { markTotals(*operatorTable_, *operators_, *scopeTable_); });
    scopeTable_->onSelection([this] { markTotals(*scopeTable_, *scopes_, *operatorTable_); });
    view_->onClick([this](int call) {
      if (call < 0) return markTasks({});
      focus.selectTasks({timeline_->calls.at(static_cast<size_t>(call)).key});
      markTasks(focus.tasks());
    });
    connect(&focus, &Focus::tasksChanged, this, [this] { markTasks(focus.tasks()); });
    connect(&workspace, &Workspace::contentChanged, this, [this] { adopt(nullptr); });
    refreshOn(workspace, &Workspace::snapshotChanged);
    refreshOn(context, &Context::stateChanged);
  }

 private:
  void trace() {
    if (!context.canBenchmark()) return;
    context.activity.start(
        "Tracing a run",
        [session = workspace.session(), model = workspace.model()](const std::stop_token& stop,
                                                                   const ProgressFunction& progress) {
          return std::make_shared<const Timeline>(trace_model(*session, *model, tracingSeconds, stop, progress));
        },
        [this, model = workspace.model()](std::shared_ptr<const Timeline> timeline) {
          if (model == workspace.model()) adopt(std::move(timeline));
        },
        context.reporter("Cannot trace the model"));
  }

  void adopt(std::shared_ptr<const Timeline> timeline) {
    timeline_ = std::move(timeline);
    view_->setTimeline(timeline_);
    operators_->replace(timeline_ ? timeline_->by_operator : std::vector<Total>());
    scopes_->replace(timeline_ ? timeline_->by_scope : std::vector<Total>());
    invalidate();
  }

  void markTotals(const TableView& table, const TotalModel& totals, TableView& other) {
    std::vector<int> calls;
    for (const int item : table.selectedItems()) std::ranges::copy(totals.item(item).calls, std::back_inserter(calls));
    other.selectItems({});
    view_->setMarked(calls);
  }

  void markTasks(const std::vector<std::string>& keys) {
    if (!timeline_) return;
    std::vector<int> calls;
    for (int call = 0; const TimelineCall& own : timeline_->calls) {
      if (std::ranges::count(keys, own.key) > 0) calls.push_back(call);
      ++call;
    }
    for (TableView* table : {operatorTable_, scopeTable_}) table->selectItems({});
    view_->setMarked(calls);
  }

  void save() {
    askToSave(this, "Save the run", "Trace events (*.json)", [this, timeline = timeline_](const QString& path) {
      writer_.enqueue(
          [timeline, file = toPath(path)](const std::stop_token&) {
            write_file(file, trace_events(*timeline));
            return true;
          },
          [this, path](bool) { Q_EMIT workspace.logged("Saved " + path); }, workspace.reporter("Cannot save the run"));
      return true;
    });
  }

  void refresh() override {
    if (!timeline_) return invite();
    placeholder_->showContent();
    const bool outdated = timeline_->schedules != workspace.schedules();
    summary_->setText(outdated
                          ? "Outdated: the schedules have changed since this run."
                          : (timeline_->busy ? "The machine was busy. " : "") + quantityText(summary_text(*timeline_)));
    setTone(summary_, outdated || timeline_->busy ? Tone::Warning : Tone::Plain);
    memory_->setText(qt(summary_text(timeline_->memory)));
    again_->setEnabled(context.canBenchmark());
  }

  void invite() {
    const ModelPtr model = workspace.model();
    if (!model || !model->is_complete()) {
      return placeholder_->showMessage("There is no whole model to run",
                                       model ? "The Model page lists what is missing." : "Open a model first.");
    }
    placeholder_->showMessage(
        context.activity.running() ? context.activity.text() + "…" : "No run has been traced",
        "A trace shows what each thread does during one run, and the memory that the run needs.\n"
        "It also adds up the time by operator type and by name scope. Pause or stop tuning first.",
        context.canBenchmark() ? "Trace a run" : "", [this] { trace(); });
  }

  std::shared_ptr<const Timeline> timeline_;
  ElidedLabel* summary_ = new ElidedLabel;
  QPushButton* again_ = makeButton("Trace again", "traceAgain", [this] { trace(); });
  TimelineView* view_ = new TimelineView;
  QLabel* memory_ = makeParagraph();
  TotalModel* operators_ =
      new TotalModel(this, "Operator", 22, [](int i) { return operatorTone(static_cast<size_t>(i)); });
  TotalModel* scopes_ = new TotalModel(this, "Scope", 0, {});
  TableView* operatorTable_ = new TableView(operators_, "operatorTotals");
  TableView* scopeTable_ = new TableView(scopes_, "scopeTotals");
  Placeholder* placeholder_ = nullptr;
  Job writer_;
};

}  // namespace

QWidget* makeTimelinePage(Context& context) { return new TimelinePage(context); }

}  // namespace tilesmith::ui
