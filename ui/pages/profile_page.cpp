// Where the whole model's time goes, and each kernel under the machine's roofline.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>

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
        {.title = "Kernel", .text = [this](int i) { return qt(item(i).name); }, .names = true},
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
        {.title = "Of limit",
         .number = [this](int i) { return item(i).roofline.known() ? item(i).roofline.share() : unknown; },
         .unit = Unit::Percent,
         .help = "Of the kernel alone, which was timed in turns with its limit. The Explain page says more.",
         .width = 8},
        {.title = "Limit", .text = [this](int i) { return qt(limit_text(item(i).roofline)); }, .width = 11},
        {.title = "Arithmetic",
         .text = [this](int i) { return qt(to_string(item(i).roofline.arithmetic)); },
         .width = 7},
        {.title = "Schedule",
         .text = [this](int i) { return qt(to_string(item(i).status)); },
         .tone = [](int) { return Tone::Muted; },
         .width = 12},
    });
  }

  void show(const Benchmark& benchmark) {
    total_ = 0;
    for (const KernelProfile& kernel : benchmark.profile.kernels) total_ += totalOf(kernel);
    replace(benchmark.profile.kernels);
  }

 private:
  static double totalOf(const KernelProfile& kernel) { return static_cast<double>(kernel.weight) * kernel.time.ms; }

  double total_ = 0;
};

// A ceiling is the highest that was timed beside any kernel, so every kernel lies under its own.
PlotContent rooflineOf(const Benchmark& benchmark) {
  Series arrows{{}, Style::Arrows, Tone::Muted}, before{"Default", Style::Rings, Tone::Muted},
      after{"Chosen", Style::Discs};
  double peak = 0, low = HUGE_VAL, high = 0;
  std::map<std::string, const Roofline*> ceilings;  // by instruction
  std::map<MemoryLevel, double> bandwidths;
  const std::vector<KernelProfile>& kernels = benchmark.profile.kernels;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Roofline& own = kernels[i].roofline;
    const double x = own.intensity(), y = gflops_per_second(own.flops, own.time.ms);
    if (!own.known() || !(x > 0)) continue;
    peak = std::max(peak, own.flops_per_second / 1e9);
    const Roofline*& highest = ceilings[own.instruction];
    if (highest == nullptr || own.flops_per_second > highest->flops_per_second) highest = &own;
    if (own.limit() == Limit::Memory) {
      bandwidths[own.level] = std::max(bandwidths[own.level], static_cast<double>(own.bytes) / own.memory_ms / 1e6);
    }
    low = std::min(low, x / 1.5);
    high = std::max(high, x * 1.5);
    after.add(x, y, static_cast<qint64>(i));
    const std::optional<Ratio> gain = kernels[i].speedup();
    if (!gain || !gain->is_gain()) continue;
    before.add(x, y / gain->value);
    if (gain->value < 1.1) continue;  // too short to draw
    arrows.add(x, y / gain->value);
    arrows.add(x, y);
  }
  PlotContent content{"Roofline of the kernels alone", {"FLOP run for each byte touched", true}, {"GFLOP/s run", true}};
  content.emptyText = "No kernel does any arithmetic.";
  for (const auto& [instruction, own] : ceilings) {
    const bool plain = instruction == Roofline().instruction;
    const double rate = own->flops_per_second;
    const QString name = plain ? qt(rate_text(rate, ArithmeticKind::Float32))
                               : qt(fmt::format("{}, {}", instruction, rate_text(rate, own->arithmetic)));
    content.series.push_back(
        {name, Style::Line, plain ? Tone::Muted : Tone::Accent, {low, high}, {rate / 1e9, rate / 1e9}});
  }
  for (const auto& [level, bandwidth] : bandwidths) {
    // A kernel that reads only a few lines waits for their latency, which says nothing of the level's rate.
    const auto isFaster = [&](const auto& further) { return further.second > bandwidth; };
    if (std::any_of(bandwidths.upper_bound(level), bandwidths.end(), isFaster)) continue;
    constexpr std::array tones{Tone::Good, Tone::Teal, Tone::Violet, Tone::Warning};
    const double end = std::clamp(peak / bandwidth, low, high);
    content.series.push_back({capitalized(qt(to_string(level))) + ", " + decimalText(bandwidth) + " GB/s",
                              Style::Dashes,
                              tones.at(static_cast<size_t>(level)),
                              {low, end},
                              {low * bandwidth, end * bandwidth}});
  }
  content.series.insert(content.series.end(), {arrows, before, after});
  content.tip = [kernels](qint64 id) {
    const KernelProfile& kernel = kernels.at(static_cast<size_t>(id));
    return qt(
        kernel.name + '\n' + share_text(kernel.roofline) + " of its limit: " + limit_text(kernel.roofline) + '\n' +
        fmt::format("{}, under a ceiling of {}", to_string(kernel.roofline.arithmetic), kernel.roofline.instruction));
  };
  return content;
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
    summary_->setText(!current
                          ? "Outdated: the schedules have changed since this profile was taken."
                          : QString("%1p50 %2%6, p99 %3; %4 with default schedules; %5 as the sum of its kernels alone")
                                .arg(record.busy ? "The machine was busy: " : "", timeText(profile.whole.time),
                                     timeText(record.p99_ms), timeText(profile.whole.default_time),
                                     timeText(profile.estimate), atText(record.sizes)));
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
