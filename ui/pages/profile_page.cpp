// Where the whole model's time goes, and each kernel under the machine's roofline.
#include <algorithm>
#include <cmath>

#include "inspect/units.h"
#include "pages/history_table.h"
#include "pages/page.h"
#include "pages/pages.h"
#include "theme/units.h"
#include "widgets/controls.h"
#include "widgets/plot.h"
#include "widgets/table_view.h"

namespace tilesmith::ui {
namespace {

using Style = Series::Style;

double speed(const KernelProfile& kernel, double ms) { return known(gflops_per_second(kernel.flops, ms)); }

class KernelModel : public ListModel<KernelProfile> {
 public:
  explicit KernelModel(QObject* parent) : ListModel(parent) {
    const auto time = [this](const QString& title, Time KernelProfile::* field, const QString& help) {
      return Column{.title = title, .time = [this, field](int i) { return item(i).*field; }, .help = help, .width = 8};
    };
    setColumns({
        {.title = "Kernel", .text = [this](int i) { return qt(item(i).name); }},
        {.title = "Calls", .number = [this](int i) { return static_cast<double>(item(i).weight); }, .width = 5},
        {.title = "Share",
         .number = [this](int i) { return totalOf(item(i)) / total_; },
         .unit = Unit::Share,
         .width = 11},
        time("In model", &KernelProfile::time, "One call inside the real model"),
        time("Alone", &KernelProfile::alone_time, "The same schedule by itself, timed as a trial is"),
        time("Default", &KernelProfile::default_time, "One call inside the model with default schedules"),
        {.title = "Speed-up", .ratio = [this](int i) { return item(i).speedup(); }, .width = 11},
        {.title = "GFLOP/s",
         .number = [this](int i) { return speed(item(i), item(i).time.ms); },
         .unit = Unit::Decimal,
         .width = 8},
        {.title = "Of roofline",
         .number =
             [this](int i) {
               return speed(item(i), item(i).time.ms) / roofline_gflops(ceilings_, item(i).intensity());
             },
         .unit = Unit::Percent,
         .help = "It passes 100% where the data is in a cache, or a rewrite such as Winograd saves arithmetic",
         .width = 9},
        {.title = "Schedule",
         .text = [this](int i) { return qt(to_string(item(i).status)); },
         .tone = [](int) { return Tone::Muted; },
         .width = 12},
    });
  }

  void show(const Benchmark& benchmark) {
    ceilings_ = benchmark.ceilings;
    total_ = 0;
    for (const KernelProfile& kernel : benchmark.profile.kernels) total_ += totalOf(kernel);
    replace(benchmark.profile.kernels);
  }

 private:
  static double totalOf(const KernelProfile& kernel) { return static_cast<double>(kernel.weight) * kernel.time.ms; }

  Ceilings ceilings_;
  double total_ = 0;
};

Series roof(const QString& name, Style style, double peak, double bandwidth, double low, double high) {
  Series series{name, style, Tone::Muted};
  for (const double x : {low, std::clamp(peak / bandwidth, low, high), high})
    series.add(x, std::min(peak, bandwidth * x));
  return series;
}

PlotContent rooflineOf(const Benchmark& benchmark) {
  const double peak = benchmark.ceilings.flops_per_second / 1e9;
  const double memory = benchmark.ceilings.memory_bytes_per_second / 1e9;
  const double cache = benchmark.ceilings.cache_bytes_per_second / 1e9;
  Series arrows{{}, Style::Arrows, Tone::Muted}, before{"Default", Style::Rings, Tone::Muted},
      after{"Chosen", Style::Discs};
  double low = peak / memory / 4, high = peak / memory;
  const std::vector<KernelProfile>& kernels = benchmark.profile.kernels;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const KernelProfile& kernel = kernels[i];
    const double x = kernel.intensity(), from = speed(kernel, kernel.default_time.ms),
                 to = speed(kernel, kernel.time.ms);
    if (!(x > 0 && from > 0 && to > 0)) continue;
    low = std::min(low, x);
    high = std::max(high, x);
    before.add(x, from);
    after.add(x, to, static_cast<qint64>(i));
    if (std::abs(std::log(to / from)) < 0.1) continue;  // too short to draw
    arrows.add(x, from);
    arrows.add(x, to);
  }
  return {"Roofline: " + decimalText(peak) + " GFLOP/s",
          {"FLOP per byte of arguments", true},
          {"GFLOP/s", true},
          {roof("Memory, " + decimalText(memory) + " GB/s", Style::Line, peak, memory, low / 1.5, high * 1.5),
           roof("L2, " + decimalText(cache) + " GB/s", Style::Dashes, peak, cache, low / 1.5, high * 1.5), arrows,
           before, after},
          {},
          [kernels](qint64 id) {
            const KernelProfile& kernel = kernels.at(static_cast<size_t>(id));
            return qt(kernel.name) + '\n' + decimalText(speed(kernel, kernel.default_time.ms)) + " → " +
                   decimalText(speed(kernel, kernel.time.ms)) + " GFLOP/s, at " + decimalText(kernel.intensity()) +
                   " FLOP per byte";
          }};
}

class ProfilePage : public Page {
 public:
  explicit ProfilePage(Context& shared) : Page(shared, "Profile") {
    placeholder_ = new Placeholder(makeColumn(
        {makeStrip({summary_, again_,
                    makeToolButton("save", "Save the plot as PNG or PDF", [this] { roofline_->askToSaveImage(); })}),
         makeSplit(Qt::Vertical, {{table_, 2}, {roofline_, 3}})}));
    makeColumn({makeSplit(Qt::Vertical, {{placeholder_, 5}, {makeHistoryTable(context), 1}})}, this);
    table_->sortByColumn(2, Qt::DescendingOrder);
    table_->onSelection([this] {
      if (const std::vector<int> items = table_->selectedItems(); items.size() == 1) select(items.front());
    });
    roofline_->onClick([this](qint64 id) { select(static_cast<int>(id)); });
    connect(&workspace, &Workspace::benchmarkChanged, this, [this] { drawn_ = false; });
    refreshOn(workspace, &Workspace::benchmarkChanged, &Workspace::snapshotChanged);
    refreshOn(focus, &Focus::tasksChanged);
    refreshOn(context, &Context::stateChanged);
  }

 private:
  void select(int item) { focus.selectTasks({kernels_->item(item).key}); }

  void refresh() override {
    const std::optional<Benchmark>& benchmark = workspace.benchmark();
    if (!benchmark) return explain();
    placeholder_->showContent();
    if (!std::exchange(drawn_, true)) {
      kernels_->show(*benchmark);
      roofline_->setContent(rooflineOf(*benchmark));
    }
    const Profile& profile = benchmark->profile;
    const bool current = workspace.benchmarkIsCurrent();
    const StoredBenchmark& record = profile.whole.record;
    summary_->setText(
        !current ? "Outdated: the schedules have changed since this profile was taken."
                 : QString("%1p50 %2, p99 %3; %4 with default schedules; %5 as the sum of its kernels alone")
                       .arg(record.busy ? "The machine was busy: " : "", timeText(profile.whole.time),
                            timeText(record.p99_ms), timeText(profile.whole.default_time), timeText(profile.estimate)));
    setTone(summary_, current && !record.busy ? Tone::Plain : Tone::Warning);
    again_->setEnabled(context.canBenchmark());
    const auto found = std::ranges::find(kernels_->items(), focus.task().key, &KernelProfile::key);
    const int item = static_cast<int>(found - kernels_->items().begin());
    table_->selectItems({item});
    roofline_->setMarked(item);
  }

  void explain() {
    const ModelPtr model = workspace.model();
    if (!model || !model->is_complete()) {
      return placeholder_->showMessage("There is no whole model to time",
                                       model ? "The Model page lists what is missing." : "Open a model first.");
    }
    placeholder_->showMessage(
        context.activity.running() ? context.activity.text() + "…" : "The model has not been timed as a whole",
        "A benchmark builds the model with default and with tuned schedules, and times each kernel "
        "inside it.\nIt also runs by itself when tuning has used its budget.",
        context.canBenchmark() ? "Benchmark (F6)" : "", [this] { context.benchmark(); });
  }

  bool drawn_ = false;
  ElidedLabel* summary_ = new ElidedLabel;
  QPushButton* again_ = makeButton("Benchmark again", "benchmarkAgain", [this] { context.benchmark(); });
  KernelModel* kernels_ = new KernelModel(this);
  TableView* table_ = new TableView(kernels_, "kernels");
  Plot* roofline_ = new Plot("roofline");
  Placeholder* placeholder_ = nullptr;
};

}  // namespace

QWidget* makeProfilePage(Context& context) { return new ProfilePage(context); }

}  // namespace tilesmith::ui
