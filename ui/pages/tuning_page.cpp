// The live curves: the model's estimate, the selected task's trials, and the cost model's predictions.
#include <QMenu>
#include <algorithm>
#include <cmath>
#include <map>

#include "inspect/units.h"
#include "pages/page.h"
#include "pages/pages.h"
#include "theme/units.h"
#include "widgets/controls.h"
#include "widgets/plot.h"

namespace tilesmith::ui {
namespace {

using Style = Series::Style;

// Of pairs of points spread evenly over the series, the share that the prediction puts in the right order.
double pairwiseAccuracy(const Series& points) {
  const qsizetype stride = points.x.size() / 200 + 1;
  int pairs = 0, right = 0;
  for (qsizetype i = 0; i < points.x.size(); i += stride) {
    for (qsizetype j = 0; j < i; j += stride) {
      ++pairs;
      right += (points.x[i] < points.x[j]) == (points.y[i] < points.y[j]) ? 1 : 0;
    }
  }
  return pairs >= 100 ? static_cast<double>(right) / pairs : unknown;
}

// A few very slow trials would flatten the rest. Those above this time are marked at the top edge instead.
double plotCeiling(const std::vector<TrialRow>& rows, double defaultMs) {
  std::vector<double> times;
  const size_t stride = rows.size() / 1000 + 1;
  for (size_t i = 0; i < rows.size(); i += stride) {
    if (rows[i].ms > 0) times.push_back(rows[i].ms);
  }
  if (times.empty()) return HUGE_VAL;
  std::ranges::sort(times);
  return 2 * std::max(defaultMs, times[times.size() * 4 / 5]);
}

class TuningPage : public Page {
 public:
  explicit TuningPage(Context& shared) : Page(shared, "Tuning") {
    QToolButton* save = makeToolButton("save", "Save a plot as PNG or PDF", [] {});
    save->setMenu(new QMenu(save));
    save->setPopupMode(QToolButton::InstantPopup);
    save->menu()->addAction("The model's estimate…", [this] { estimate_->askToSaveImage(); });
    save->menu()->addAction("The task's trials…", [this] { trials_->askToSaveImage(); });
    save->menu()->addAction("Predicted against timed…", [this] { prediction_->askToSaveImage(); });
    QWidget* plots =
        makeSplit(Qt::Vertical, {{estimate_, 9}, {makeSplit(Qt::Horizontal, {{trials_, 5}, {prediction_, 3}}), 11}});
    placeholder_ = new Placeholder(makeColumn(
        {makeStrip({axis_, nullptr, logarithmic_, earlier_,
                    makeToolButton("fit", "Show everything (or double-click a plot)", [this] { resetZoom(); }), save}),
         outlookBox_, plots}));
    makeColumn({placeholder_}, this);
    verdict_->setObjectName("outlook");
    reason_->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Preferred);
    for (Plot* plot : {trials_, prediction_}) {
      plot->onClick([this](qint64 id) { focus.selectTrials(TrialId(id)); });
      plot->onDoubleClick([this](qint64) { Q_EMIT context.pageRequested("Schedule"); });
    }
    connect(&workspace, &Workspace::contentChanged, estimate_, &Plot::resetZoom);
    connect(&workspace, &Workspace::snapshotChanged, this, [this] { estimateStale_ = true; });
    connect(&focus, &Focus::trialsChanged, this, [this] { trialsStale_ = true; });
    refreshOn(workspace, &Workspace::snapshotChanged);
    refreshOn(focus, &Focus::trialsChanged, &Focus::trialChanged);
    refreshOn(context, &Context::stateChanged);
  }

 private:
  void refresh() override {
    if (workspace.snapshot().overview.trials == 0 && focus.trials()->empty() &&
        context.tuning.state() == Tuning::State::Idle) {
      return placeholder_->showMessage(
          "Nothing has been tuned yet",
          "Tuning times the default schedules, then searches where the model spends most.\n"
          "Every trial is stored, so you can stop at any moment and continue later.",
          context.canTune() ? "Tune (F5)" : "", [this] { context.tune(); });
    }
    placeholder_->showContent();
    showOutlook();
    if (std::exchange(edition_, focus.edition()) != focus.edition()) {
      for (Plot* plot : {trials_, prediction_}) plot->resetZoom();
    }
    if (std::exchange(estimateStale_, false)) estimate_->setContent(estimateContent());
    if (std::exchange(trialsStale_, false)) {
      trials_->setContent(trialContent());
      prediction_->setContent(predictionContent());
    }
    for (Plot* plot : {trials_, prediction_}) plot->setMarked(focus.trial().value);
  }

  void showOutlook() {
    const std::optional<Outlook>& outlook = context.tuning.outlook();
    outlookBox_->setVisible(outlook.has_value());
    if (!outlook) return;
    verdict_->setText(qt(verdict_text(*outlook)));
    setTone(verdict_, outlook->worth_it ? Tone::Accent : Tone::Good);
    reason_->setText(qt(outlook->reason));
  }

  void redraw() {
    estimateStale_ = trialsStale_ = true;
    invalidate();
  }

  void resetZoom() {
    for (Plot* plot : {estimate_, trials_, prediction_}) plot->resetZoom();
  }

  bool byTime() const { return axis_->currentIndex() == 1; }
  PlotAxis progressAxis() const {
    return byTime() ? PlotAxis{"Seconds of tuning"} : PlotAxis{.label = "Trials", .wholeNumbers = true};
  }
  PlotAxis timeAxis() const { return {.logarithmic = logarithmic_->isChecked(), .tick = tickText}; }

  PlotContent estimateContent() const {
    const Snapshot& snapshot = workspace.snapshot();
    const std::vector<Curve>& curves = snapshot.curves;
    const bool named = !workspace.model() && !curves.empty();
    PlotContent content{"Estimated latency of " + (named ? qt(curves.back().run.label) : "the model") +
                            (workspace.sizes().empty() ? "" : ", on average over its typical sizes"),
                        progressAxis(), timeAxis()};
    content.emptyText = context.tuning.state() == Tuning::State::Idle ? "No run has tuned exactly this model here."
                                                                      : "Timing the default schedules…";
    auto tips = std::make_shared<std::vector<std::pair<RunId, EstimatePoint>>>();
    for (size_t i = 0; i < curves.size(); ++i) {
      const bool latest = i + 1 == curves.size();
      if (!latest && !earlier_->isChecked()) continue;
      Series series{latest                   ? "Latest run"
                    : i + 2 == curves.size() ? "Earlier runs"
                                             : "",
                    latest ? Style::Area : Style::Steps, latest ? Tone::Accent : Tone::Violet};
      for (const EstimatePoint& point : curves[i].points) {
        series.add(byTime() ? point.seconds : static_cast<double>(point.trials), point.ms, std::ssize(*tips));
        tips->emplace_back(curves[i].run.id, point);
      }
      content.series.push_back(std::move(series));
    }
    if (!tips->empty() && !named)
      content.series.push_back({"Default", Style::Level, Tone::Muted, {0}, {snapshot.overview.default_time.ms}});
    // The curve has the scale of its own trials, and the default is what both it and the benchmark have timed.
    if (const auto peer = workspace.lastPeer(); peer && peer->default_speedup && !tips->empty() &&
                                                workspace.models().size() == 1 && workspace.sizes().empty()) {
      const double ms = snapshot.overview.default_time.ms * peer->default_speedup->value;
      content.series.push_back({qt(peer_title(peer->record.name)), Style::Level, Tone::Warning, {0}, {ms}});
    }
    content.tip = [tips](qint64 id) {
      const auto& [run, point] = tips->at(static_cast<size_t>(id));
      return QString("%1 after %2 and %3 of run %4")
          .arg(timeText(corrected_time(point.ms)), plural(point.trials, "trial"), clockText(point.seconds))
          .arg(run.value);
    };
    return content;
  }

  // A task's runs follow one another on the axis of time.
  PlotContent trialContent() const {
    const FocusedTask& task = focus.task();
    Series timed{"Trials", Style::Dots}, best{"Best", Style::Steps, Tone::Good},
        failed{"Failed", Style::Failures, Tone::Bad};
    Series slow{"Off scale", Style::Failures, Tone::Muted};
    const double ceiling = plotCeiling(*focus.trials(), task.standing.default_ms);
    std::map<RunId, double> lengths;
    for (const StoredRun& run : workspace.snapshot().runs) lengths[run.id] = run.seconds;
    double x = 0, start = 0;
    RunId run;
    for (const TrialRow& row : *focus.trials()) {
      if (row.run.value != run.value) start += lengths[std::exchange(run, row.run)];
      x = byTime() ? start + row.seconds : x + 1;
      if (row.status != TrialStatus::Ok) {
        failed.add(x, 0, row.id.value);
        continue;
      }
      (row.ms > ceiling ? slow : timed).add(x, row.ms, row.id.value);
      if (row.improved || best.x.isEmpty()) best.add(x, row.ms);
    }
    if (!best.x.isEmpty()) best.add(x, task.standing.best_ms);
    PlotContent content{
        task.name, progressAxis(), timeAxis(), {timed, best, failed, slow}, "This task has no trials yet.", trialTip()};
    if (task.standing.default_ms > 0)
      content.series.push_back({"Default", Style::Level, Tone::Muted, {0}, {task.standing.default_ms}});
    return content;
  }

  PlotContent predictionContent() const {
    Series all, points{{}, Style::Dots, Tone::Teal};
    const double ceiling = plotCeiling(*focus.trials(), focus.task().standing.default_ms);
    double low = HUGE_VAL, high = 0;
    for (const TrialRow& row : *focus.trials()) {
      if (row.status != TrialStatus::Ok || !(row.predicted_ms > 0)) continue;
      all.add(*row.predicted_ms, row.ms);
      if (row.ms > ceiling) continue;
      points.add(*row.predicted_ms, row.ms, row.id.value);
      low = std::fmin(low, std::fmin(row.ms, *row.predicted_ms));
      high = std::fmax(high, std::fmax(row.ms, *row.predicted_ms));
    }
    const double accuracy = pairwiseAccuracy(all);
    PlotContent content{
        "Cost model" +
            (std::isnan(accuracy) ? QString() : QString(": %1% of pairs in order").arg(qRound(accuracy * 100))),
        {"Predicted", true, tickText},
        {"Corrected", true, tickText},
        {points},
        "No predictions yet.",
        trialTip()};
    if (low < high) content.series.push_back({{}, Style::Dashes, Tone::Muted, {low, high}, {low, high}});
    return content;
  }

  std::function<QString(qint64)> trialTip() const {
    return [this](qint64 id) {
      const TrialRow* row = focus.find(TrialId(id));
      if (row == nullptr) return QString();
      const QString head = QString("Trial %1, %2\n").arg(id).arg(qt(to_string(row->origin)));
      if (row->status != TrialStatus::Ok) return head + failureText(*row);
      return head + timeText(corrected_time(row->ms)) + ", " +
             decimalText(gflops_per_second(focus.task().flops, row->ms)) + " GFLOP/s" +
             (row->predicted_ms ? "\npredicted " + timeText(estimated_time(*row->predicted_ms)) : "") +
             "\nDouble-click for its schedule";
    };
  }

  QTabBar* axis_ = makeTabBar({"By trials", "By time"}, "progressAxis", [this] { redraw(); });
  QCheckBox* logarithmic_ = makeCheckBox("Log scale", "logScale", true, [this] { redraw(); });
  QCheckBox* earlier_ = makeCheckBox("Earlier runs", "earlierRuns", true, [this] { redraw(); });
  QLabel* verdict_ = makeHeading({});
  QLabel* reason_ = makeParagraph({}, Tone::Muted);
  QWidget* outlookBox_ = makeStrip({verdict_, reason_});
  Plot* estimate_ = new Plot("estimatePlot");
  Plot* trials_ = new Plot("trialPlot");
  Plot* prediction_ = new Plot("predictionPlot");
  Placeholder* placeholder_ = nullptr;
  bool estimateStale_ = true, trialsStale_ = true;
  int edition_ = -1;
};

}  // namespace

QWidget* makeTuningPage(Context& context) { return new TuningPage(context); }

}  // namespace tilesmith::ui
