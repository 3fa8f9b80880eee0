#include "pages/history_table.h"

#include "pages/page.h"
#include "theme/units.h"
#include "widgets/controls.h"
#include "widgets/table_view.h"

namespace tilesmith::ui {
namespace {

class HistoryTable : public Page {
 public:
  explicit HistoryTable(Context& shared) : Page(shared, "historyPanel") {
    const auto row = [this](int i) -> const BenchmarkResult& { return rows_->item(i); };
    rows_->setColumns({
        {.title = "No.", .number = [](int i) { return i + 1; }, .unit = Unit::Id, .width = 3},
        {.title = "When", .text = [row](int i) { return qt(moment_text(row(i).time.when)); }, .width = 15},
        {.title = "Default", .time = [row](int i) { return row(i).default_time; }, .width = 8},
        {.title = "p50", .time = [row](int i) { return row(i).time; }, .width = 8},
        {.title = "p99",
         .time = [row](int i) { return measured_time({row(i).record.p99_ms}, row(i).time.when); },
         .width = 8},
        {.title = "Speed-up", .ratio = [row](int i) { return row(i).speedup; }, .width = 11},
        {.title = "Over other runtimes",
         .text =
             [row](int i) {
               QStringList parts;
               for (const PeerResult& peer : row(i).peers) parts << qt(peer.title) + ": " + ratioText(peer.speedup);
               return parts.join(", ");
             },
         .width = 24},
        {.title = "Note",
         .text = [this, row](int i) { return qt(caveat_of(row(i), schedules_)); },
         .tone = [](int) { return Tone::Muted; },
         .width = 26},
    });
    auto* table = new TableView(rows_, "benchmarks");
    table->setEmptyText("The store keeps each benchmark of this model.");
    table->sortByColumn(0, Qt::DescendingOrder);
    makeColumn({table}, this);
    refreshOn(workspace, &Workspace::snapshotChanged, &Workspace::benchmarkChanged, &Workspace::contentChanged);
  }

 private:
  void refresh() override {
    schedules_ = workspace.schedules();
    rows_->update(workspace.benchmarkHistory());
  }

  std::string schedules_;
  ListModel<BenchmarkResult>* rows_ = new ListModel<BenchmarkResult>(this);
};

}  // namespace

QWidget* makeHistoryTable(Context& context) { return new HistoryTable(context); }

}  // namespace tilesmith::ui
