// The latency of a model whose sizes vary, against those sizes: ours, by regime, and the other runtimes'.
#include <algorithm>
#include <array>
#include <map>

#include "pages/page.h"
#include "pages/pages.h"
#include "theme/units.h"
#include "widgets/controls.h"
#include "widgets/plot.h"
#include "widgets/table_view.h"

namespace tilesmith::ui {
namespace {

using Style = Series::Style;

struct Point : BenchmarkResult {
  int regime = 0;
};

// A logarithmic axis has no 0, so that stands where a half would.
constexpr double placeOfZero = 0.5;

// With no `axis`, it is the product of all sizes.
double placeOf(const NamedSizes& sizes, const std::string& axis) {
  double place = 1;
  for (const auto& [name, value] : sizes) {
    if (name == axis) return std::max(static_cast<double>(value), placeOfZero);
    place *= std::max(static_cast<double>(value), 1.0);
  }
  return place;
}

// A line joins the points that differ only along the axis.
void addLines(PlotContent& content, const std::vector<Point>& points, const std::string& axis, Series look,
              const std::function<double(const Point&)>& ms) {
  std::map<NamedSizes, Series> lines;
  for (const Point& point : points) {
    NamedSizes others = axis.empty() ? NamedSizes() : point.record.sizes;
    others.erase(axis);
    const auto [line, isNew] = lines.try_emplace(others, look);
    if (isNew) look.name.clear();
    line->second.add(placeOf(point.record.sizes, axis), ms(point));
  }
  for (const auto& line : lines) content.series.push_back(line.second);
}

PlotContent latencyOf(const std::vector<Point>& points, const std::string& axis, const QString& label) {
  constexpr std::array regimeTones{Tone::Accent, Tone::Teal, Tone::Violet, Tone::Good};
  constexpr std::array peerTones{Tone::Warning, Tone::Bad};
  const auto sizeText = [](double place) { return place < 1 ? (place == placeOfZero ? "0" : "") : countText(place); };
  PlotContent content{"Latency", {label, true, sizeText}, {{}, true, tickText}};
  addLines(content, points, axis, {"Tilesmith", Style::Line}, [](const Point& point) { return point.time.ms; });
  for (size_t peer = 0; peer < points.front().peers.size(); ++peer) {
    const Tone tone = peerTones.at(peer % peerTones.size());
    const auto ms = [peer](const Point& point) { return point.peers.at(peer).time.ms; };
    addLines(content, points, axis, {qt(peer_title(points.front().peers[peer].record.name)), Style::Dashes, tone}, ms);
    addLines(content, points, axis, {{}, Style::Rings, tone}, ms);
  }
  std::map<int, Series> regimes;
  for (qint64 id = 0; const Point& point : points) {
    const Series look{point.regime > 0 ? "Regime " + QString::number(point.regime) : "", Style::Discs,
                      regimeTones.at(static_cast<size_t>(point.regime) % regimeTones.size())};
    regimes.try_emplace(point.regime, look).first->second.add(placeOf(point.record.sizes, axis), point.time.ms, id++);
  }
  for (const auto& regime : regimes) content.series.push_back(regime.second);
  content.tip = [points](qint64 id) {
    const Point& point = points.at(static_cast<size_t>(id));
    QString tip = qt(to_text(point.record.sizes)) + '\n' + fullText(point.time);
    for (const PeerResult& peer : point.peers) tip += '\n' + qt(peer.title) + ": " + fullText(peer.time);
    return tip;
  };
  return content;
}

class SizesPage : public Page {
 public:
  explicit SizesPage(Context& shared) : Page(shared, "Sizes") {
    setColumns();
    table_ = new TableView(points_, "latencies");
    summary_->setObjectName("sizesSummary");
    axis_->setToolTip("The size along the horizontal axis");
    take_->setToolTip(
        "The figures of the other pages, and the next benchmark's kernels, are then at the selected sizes");
    placeholder_ = new Placeholder(makeColumn(
        {makeStrip({summary_, axis_, take_, again_,
                    makeToolButton("save", "Save the plot as PNG or PDF", [this] { plot_->askToSaveImage(); })}),
         makeSplit(Qt::Vertical, {{plot_, 3}, {table_, 2}})}));
    makeColumn({placeholder_}, this);
    table_->onSelection([this] { showSelection(); });
    plot_->onClick([this](qint64 id) {
      table_->selectItems({static_cast<int>(id)});
      showSelection();
    });
    refreshOn(workspace, &Workspace::benchmarkChanged, &Workspace::snapshotChanged);
    refreshOn(context, &Context::stateChanged);
  }

 private:
  void setColumns() {
    const auto point = [this](int i) -> const Point& { return points_->item(i); };
    const auto peer = [point](int i) { return point(i).peers.empty() ? PeerResult() : point(i).peers.front(); };
    points_->setColumns({
        {.title = "Sizes",
         .text = [point](int i) { return qt(to_text(point(i).record.sizes)); },
         .tone = [=, this](int i) { return point(i).record.sizes == workspace.sizes() ? Tone::Accent : Tone::Plain; }},
        {.title = "Regime",
         .number = [point](int i) { return known(point(i).regime); },
         .help = "Which of its schedules the heaviest task uses at these sizes",
         .width = 6},
        {.title = "Latency", .time = [point](int i) { return point(i).time; }, .width = 8},
        {.title = "Speed-up",
         .ratio = [point](int i) { return point(i).speedup; },
         .help = "Over the default schedules",
         .width = 11},
        {.title = "Peer",
         .time = [peer](int i) { return peer(i).time; },
         .tone = [peer](int i) { return peer(i).time.known() && !peer(i).record.matches ? Tone::Bad : Tone::Plain; },
         .help = "The first other runtime's time. It is red where its outputs differ from ours.",
         .width = 8},
        {.title = "Over it", .ratio = [peer](int i) { return peer(i).speedup; }, .width = 11},
    });
  }

  void refresh() override {
    const ModelPtr model = workspace.model();
    const std::vector<BenchmarkResult> history = workspace.benchmarkHistory();
    if (!model || !model->varies() || history.empty() || history.back().by_size.empty()) return invite();
    placeholder_->showContent();
    const BenchmarkResult& last = history.back();
    const bool current = last.record.schedules == workspace.schedules();
    summary_->setText(current ? "Measured " + qt(moment_text(last.time.when))
                              : "Outdated: the schedules have changed since.");
    setTone(summary_, current ? Tone::Plain : Tone::Warning);
    again_->setEnabled(context.canBenchmark());
    if (std::exchange(drawn_, {model, last.time.when}) != std::pair(model, last.time.when)) adopt(*model, last);
    showSelection();
  }

  void adopt(const Model& model, const BenchmarkResult& result) {
    std::vector<Point> points;
    for (const BenchmarkResult& point : result.by_size) {
      points.push_back({point, workspace.snapshot().overview.regime_at(model.program, point.record.sizes)});
    }
    points_->replace(std::move(points));
    std::vector<SizeVariable> variables = model.program.variables;
    std::ranges::stable_sort(variables, std::greater(),
                             [](const SizeVariable& size) { return size.high / std::max<int64_t>(size.low, 1); });
    axes_.clear();
    QStringList labels;
    for (const SizeVariable& size : variables) labels << qt(axes_.emplace_back(size.name)).simplified().left(30);
    if (axes_.size() > 1) {
      axes_.emplace_back();
      labels << "All sizes multiplied";
    }
    axis_->clear();
    axis_->addItems(labels);
    axis_->setVisible(labels.size() > 1);
    draw();
  }

  void draw() {
    plot_->setContent(
        latencyOf(points_->items(), axes_.at(static_cast<size_t>(axis_->currentIndex())), axis_->currentText()));
  }

  void showSelection() {
    const std::vector<int> items = table_->selectedItems();
    plot_->setMarked(items.size() == 1 ? std::optional<qint64>(items.front()) : std::nullopt);
    take_->setEnabled(items.size() == 1 && context.isIdle());
  }

  void takeSelected() {
    const std::vector<int> items = table_->selectedItems();
    if (items.size() == 1) workspace.takeFiguresAt(points_->item(items.front()).record.sizes);
  }

  void invite() {
    const ModelPtr model = workspace.model();
    if (!model || !model->imported)
      return placeholder_->showMessage("Sizes are fixed", "Only an ONNX model's can vary.");
    if (!model->varies()) {
      return placeholder_->showMessage("Sizes are fixed",
                                       "Give a size a range, and one library serves every value in it.",
                                       "Input sizes and values…", [this] { Q_EMIT context.sizesRequested(); });
    }
    placeholder_->showMessage(
        context.activity.running() ? context.activity.text() + "…" : "The model has not been timed at its sizes",
        "A benchmark times it at each typical size, in turns with your runtime if you have chosen one.",
        context.canBenchmark() ? "Benchmark" : "", [this] { context.benchmark(); });
  }

  std::pair<ModelPtr, double> drawn_;  // the model, and when its benchmark was taken
  std::vector<std::string> axes_;      // follows the items of `axis_`
  ElidedLabel* summary_ = new ElidedLabel;
  QComboBox* axis_ = makeComboBox({}, "sizeAxis", [this] { draw(); });
  QPushButton* take_ = makeButton("Take figures here", "takeFigures", [this] { takeSelected(); });
  QPushButton* again_ = makeButton("Benchmark again", "benchmarkSizes", [this] { context.benchmark(); });
  Plot* plot_ = new Plot("latencyBySize");
  ListModel<Point>* points_ = new ListModel<Point>(this);
  TableView* table_ = nullptr;
  Placeholder* placeholder_ = nullptr;
};

}  // namespace

QWidget* makeSizesPage(Context& context) { return new SizesPage(context); }

}  // namespace tilesmith::ui
