// The table of the selected task's trials.
#include <QDockWidget>
#include <algorithm>

#include "inspect/units.h"
#include "pages/page.h"
#include "pages/pages.h"
#include "theme/units.h"
#include "widgets/controls.h"
#include "widgets/table_view.h"

namespace tilesmith::ui {
namespace {

class TrialModel : public TableModel {
 public:
  TrialModel(QObject* parent, TrialRows rows) : TableModel(parent), rows_(std::move(rows)) {
    setColumns({
        {.title = "Trial", .number = [this](int i) { return row(i).id.value; }, .unit = Unit::Id, .width = 6},
        {.title = "Time",
         .time = [this](int i) { return corrected_time(row(i).ms); },
         .help = "Details has the selected trial's interval, and its time as it was measured.",
         .width = 9},
        {.title = "GFLOP/s",
         .number = [this](int i) { return known(gflops_per_second(task_.flops, row(i).ms)); },
         .unit = Unit::Decimal,
         .width = 8},
        {.title = "Found by",
         .text = [this](int i) { return qt(to_string(row(i).origin)); },
         .tone = [](int) { return Tone::Muted; },
         .width = 9},
        {.title = "Note",
         .text = [this](int i) { return note(i); },
         .tone =
             [this](int i) {
               return failed(i) ? Tone::Bad : row(i).id == task_.standing.chosen() ? Tone::Good : Tone::Muted;
             },
         .help = "The trial's roles, or why it failed"},
    });
  }

  const TrialRow& row(int item) const { return (*rows_)[static_cast<size_t>(item)]; }
  int itemOf(TrialId id) const {
    const auto found = std::ranges::lower_bound(*rows_, id, {}, &TrialRow::id);
    return found != rows_->end() && found->id == id ? static_cast<int>(found - rows_->begin()) : -1;
  }

  void follow(const Focus& focus) {
    const auto take = [&] {
      task_ = focus.task();
      rows_ = focus.trials();
      return static_cast<int>(rows_->size());
    };
    const bool grew = std::exchange(edition_, focus.edition()) == focus.edition() && !rows_->empty();
    grew ? itemsGrew(take()) : replaceItems(take);
  }

 private:
  bool failed(int item) const { return row(item).status != TrialStatus::Ok; }

  QString note(int item) const {
    if (failed(item)) return failureText(row(item));
    const QString roles = rolesText(task_.standing, row(item).id);
    return roles.isEmpty() && row(item).ms < task_.standing.best_ms ? QStringLiteral("its lead was not confirmed")
                                                                    : roles;
  }

  FocusedTask task_;
  TrialRows rows_;
  int edition_ = -1;
};

class TrialPanel : public Page {
 public:
  explicit TrialPanel(Context& shared) : Page(shared, "trialPanel") {
    const auto action = [this](const QString& text, const Action& run) {
      auto* result = new QAction(text, this);
      connect(result, &QAction::triggered, this, run);
      table_->addAction(result);
      return result;
    };
    QAction* show = action("Show the schedule", [this] { Q_EMIT context.pageRequested("Schedule"); });
    action("Compare", [this] { Q_EMIT context.pageRequested("Compare"); });
    pin_ = action({}, [this] { focus.togglePin(); });
    baseline_ = action({}, [this] { focus.toggleBaseline(); });
    baseline_->setObjectName("baseline");
    setTone(name_, Tone::Muted);
    title = makeStrip({makeHeading("Trials"), name_,
                       makeToolButton("save", "Save the table as CSV", [this] { table_->askToSaveCsv(); })});
    makeColumn({table_}, this);
    table_->sortByColumn(1, Qt::AscendingOrder);
    table_->onSelection([this] { publishSelection(); });
    connect(table_, &QTableView::activated, show, &QAction::trigger);
    connect(&focus, &Focus::trialsChanged, this, [this] { rowsStale_ = true; });
    refreshOn(focus, &Focus::trialsChanged, &Focus::trialChanged);
  }

  QWidget* title = nullptr;

 private:
  void refresh() override {
    if (std::exchange(rowsStale_, false)) model_->follow(focus);
    const FocusedTask& task = focus.task();
    const bool foreign = task.platform != workspace.snapshot().overview.platform;
    name_->setText(task.key.empty() ? ""
                                    : countText(static_cast<double>(task.standing.trials)) + "  ·  " + task.name +
                                          (foreign ? ", on " + qt(to_text(task.platform)) : ""));
    table_->setEmptyText(task.key.empty()           ? "Select a task to see its trials."
                         : task.standing.trials > 0 ? ""
                                                    : "No trials yet. Press F5 to tune.");
    pin_->setText(focus.trial() == task.standing.pinned ? "Unpin" : "Pin for export");
    baseline_->setText(focus.trial() == task.standing.baseline ? "Clear the baseline" : "Make it the baseline");
    for (QAction* action : {pin_, baseline_}) action->setEnabled(focus.canPin());

    std::vector<int> items;
    for (const TrialId id : {focus.trial(), focus.otherTrial()}) {
      if (const int item = model_->itemOf(id); item >= 0) items.push_back(item);
    }
    // A wider selection that holds them is the user's, made for copying.
    const std::vector<int> selected = table_->selectedItems();
    if (selected.size() <= 2 || items.empty() || selected.front() != items.front()) table_->selectItems(items);
  }

  void publishSelection() {
    const std::vector<int> items = table_->selectedItems();
    if (items.empty()) return;
    focus.selectTrials(model_->row(items[0]).id, items.size() == 2 ? model_->row(items[1]).id : TrialId());
  }

  TrialModel* model_ = new TrialModel(this, focus.trials());
  TableView* table_ = new TableView(model_, "trials");
  ElidedLabel* name_ = new ElidedLabel;
  bool rowsStale_ = true;
  QAction* pin_ = nullptr;
  QAction* baseline_ = nullptr;
};

}  // namespace

QDockWidget* makeTrialDock(Context& context) {
  auto* panel = new TrialPanel(context);
  return makeDock("Trials", panel->title, panel);
}

}  // namespace tilesmith::ui
