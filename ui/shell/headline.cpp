#include "shell/headline.h"

#include <QAbstractItemView>
#include <QDateTime>
#include <algorithm>
#include <cmath>
#include <optional>

#include "measure/disturbance.h"
#include "shell/cpus_text.h"
#include "theme/units.h"

namespace tilesmith::ui {
namespace {

constexpr int barSteps = 1000;

QVBoxLayout* stacked(QWidget* top, QWidget* bottom, int gap = 0) {
  auto* layout = new QVBoxLayout;
  layout->setSpacing(gap);
  layout->addStretch();
  layout->addWidget(top);
  layout->addWidget(bottom);
  layout->addStretch();
  return layout;
}

// A run that was killed never ends, so one counts as live only while it keeps committing.
const StoredRun* runOfAnotherProcess(const Snapshot& snapshot, RunId ours) {
  constexpr double patienceSeconds = 15;
  const auto now = static_cast<double>(QDateTime::currentSecsSinceEpoch());
  const auto live = std::ranges::find_if(snapshot.runs, [&](const StoredRun& run) {
    return run.kind == "tune" && run.id != ours && run.ended.empty() && now - run.updated < patienceSeconds;
  });
  return live == snapshot.runs.end() ? nullptr : &*live;
}

// Models that are tuned together share the task table, but every figure here is of the chosen one, at its sizes.
Overview shownPart(const Workspace& workspace) {
  const Snapshot& snapshot = workspace.snapshot();
  if (workspace.models().size() < 2 && workspace.sizes().empty()) return snapshot.overview;
  Overview part{snapshot.overview.platform};
  for (size_t i = 0; const Task& task : workspace.model()->program.tasks) {
    const double runs = workspace.document()->runs.at(i++);
    if (snapshot.task(task.key) == nullptr) continue;
    TaskRow& row = part.tasks.emplace_back(*snapshot.task(task.key));
    row.runs = runs;
    if (runs > 0) add_to(part.default_time, row.default_time, runs);
    if (runs > 0) add_to(part.estimate, row.time, runs);
    part.trials += row.standing.trials;
  }
  if (workspace.sizes().empty()) return part;
  part.default_time = estimated_time(part.default_time.ms);  // the trials were timed at other sizes
  part.estimate = estimated_time(part.estimate.ms);
  return part;
}

QString tuningText(const Tuning& tuning) {
  const TuneProgress& progress = tuning.progress();
  const QString left = progress.seconds_left ? ", " + clockText(*progress.seconds_left) + " left"
                                             : " for " + clockText(progress.seconds);
  if (tuning.state() == Tuning::State::Stopping) return "Stopping…";
  if (tuning.state() == Tuning::State::Paused) return progress.seconds_left ? "Paused" + left : "Paused";
  if (progress.tasks.empty()) return "Starting the workers…";
  if (progress.phase == TunePhase::Defaults) return "Timing the default schedules";
  if (progress.phase == TunePhase::Confirming) return "Confirming the winners in the model";
  return "Tuning" + left +
         (progress.seconds > 1
              ? ", " + decimalText(static_cast<double>(progress.trials) / progress.seconds) + " trials/s"
              : "");
}

}  // namespace

Headline::Headline(Context& shared)
    : Page(shared, "headline"),
      layout_(new QHBoxLayout(this)),
      name_(new ElidedLabel),
      facts_(new ElidedLabel),
      activity_(new ElidedLabel),
      sizes_(new ElidedLabel),
      models_(makeComboBox({}, "models", [this] { workspace.setCurrent(models_->currentIndex()); })),
      bar_(new QProgressBar) {
  setRole(this, "strip");
  layout_->setContentsMargins(12, 5, 14, 7);
  layout_->setSpacing(12);
  name_->setFont(scaledFont(1.3, QFont::Medium));
  facts_->setFont(scaledFont(0.9));
  setTone(facts_, Tone::Muted);
  models_->setToolTip(
      "These models are tuned together. Choose the one to draw, time and export, whose figures these are.");
  layout_->addWidget(models_);
  sizes_->setObjectName("figureSizes");
  sizes_->setFont(scaledFont(0.9));
  setTone(sizes_, Tone::Accent);
  QVBoxLayout* title = stacked(name_, facts_);
  title->insertWidget(title->indexOf(facts_) + 1, sizes_);
  layout_->addLayout(title, 1);
  const auto addArrow = [this] { layout_->addWidget(makeLabel("→", Tone::Muted)); };
  default_ = addFigure("defaultTime",
                       "The model with default schedules: measured, or else the sum of weight × time over its tasks");
  addArrow();
  estimated_ = addFigure("estimatedTime", "The sum of weight × time, with the schedules that export would use");
  addArrow();
  measured_ = addFigure("measuredTime", "The whole model as it would be exported. Benchmark (F6) measures it.");
  layout_->addSpacing(14);
  speedUp_ = addFigure("speedUp", "Over the default schedules, timed in turns with them. Benchmark (F6) measures it.");
  speedUp_.value->setFixedWidth(speedUp_.value->fontMetrics().horizontalAdvance("no difference") + 4);
  speedUp_.caption->setFixedWidth(speedUp_.value->width());
  overPeer_ = addFigure("overPeer", "Its time over ours, from the turns that they took in the benchmark");
  for (QLabel* label : {overPeer_.value, overPeer_.caption}) {
    label->setFixedWidth(overPeer_.caption->fontMetrics().horizontalAdvance("0.00 to 0.00× ONNX Runtime") + 4);
  }
  exactness_ = makeLabel({}, Tone::Muted);
  exactness_->setObjectName("exactness");
  exactness_->setFont(scaledFont(0.9));
  layout_->addWidget(exactness_);
  compare_ = makeButton("Your runtime…", "compareWithPeer", [this] { Q_EMIT context.peersRequested(); });
  compare_->setToolTip("Time ONNX Runtime or OpenVINO in turns with this model");
  layout_->addWidget(compare_);
  trials_ = addFigure("trialCount", "In the store, for these tasks on this platform");
  tuned_ = addFigure("tunedCount", "The tasks that have been searched beyond their default schedules");
  layout_->addSpacing(14);
  activity_->setObjectName("activity");
  bar_->setTextVisible(false);
  bar_->setRange(0, barSteps);
  layout_->addLayout(stacked(activity_, bar_, 5), 1);
  refreshOn(workspace, &Workspace::snapshotChanged, &Workspace::benchmarkChanged);
  refreshOn(context, &Context::stateChanged);
  refreshOn(context.tuning, &Tuning::progressed);
  refreshOn(context.activity, &Activity::progressed);
  auto* clock = new QTimer(this);  // to notice that another process's run has gone quiet
  connect(clock, &QTimer::timeout, this, &Headline::invalidate);
  clock->start(5000);
}

Headline::Figure Headline::addFigure(const char* name, const QString& help) {
  const Figure figure{makeLabel(), makeLabel({}, Tone::Muted), help};
  figure.value->setObjectName(name);
  figure.value->setFont(scaledFont(1.3, QFont::Medium));
  figure.caption->setFont(scaledFont(0.9));
  for (QLabel* label : {figure.value, figure.caption}) {
    label->setFixedWidth(QFontMetrics(figure.value->font()).horizontalAdvance("~0.00 ms") +
                         4);  // or live figures would jostle
    label->setAlignment(Qt::AlignCenter);
  }
  layout_->addLayout(stacked(figure.value, figure.caption));
  return figure;
}

void Headline::refresh() {
  showTitle();
  showFigures();
  showActivity();
}

void Headline::showTitle() {
  const Overview overview = shownPart(workspace);
  double flops = 0;
  for (const TaskRow& row : overview.tasks) flops += row.flops * row.runs;
  name_->setText(workspace.title());
  sizes_->setVisible(!workspace.sizes().empty());
  sizes_->setText("Figures are" + atText(workspace.sizes()));
  const QString cpu = qt(overview.platform.target).section(':', -1);
  const std::optional<CpuCounts> counts = workspace.session() ? workspace.session()->cpu_counts() : std::nullopt;
  QString threads = plural(overview.platform.threads, "thread");
  if (counts && overview.platform.threads > counts->recommended_threads()) {
    threads += QString(" (%1 recommended)").arg(counts->recommended_threads());
  }
  facts_->setText(overview.tasks.empty()
                      ? " "
                      : (workspace.model() ? flopText(flops) : "All stored tasks") + "  ·  " + cpu + ", " + threads);
  facts_->setToolTip(counts ? cpusText(*counts) : QString());
  QStringList names;
  for (const ModelPtr& model : workspace.models()) names << qt(model->name()).left(30);
  models_->setVisible(names.size() > 1);
  models_->setEnabled(context.isIdle());
  if (models_->view()->isVisible() || names.size() < 2) return;
  models_->clear();
  models_->addItems(names);
  models_->setCurrentIndex(workspace.current());
}

void Headline::Figure::show(const QString& name, const QString& text, Tone tone, const QString& detail) const {
  caption->setText(name);
  value->setText(text);
  setTone(value, tone);
  for (QLabel* label : {value, caption}) label->setToolTip(plainTip(detail.isEmpty() ? help : detail + '\n' + help));
}

void Headline::showFigures() {
  constexpr double tolerableMiss = 0.15;
  const Overview overview = shownPart(workspace);
  const std::vector<BenchmarkResult> history = workspace.benchmarksAtSizes();
  const BenchmarkResult last = history.empty() ? BenchmarkResult() : history.back();
  const bool current = !history.empty() && last.record.schedules == workspace.schedules();

  const Time standard = current ? last.default_time : overview.default_time;
  default_.show("default", timeText(standard), standard.basis == Time::Basis::Estimated ? Tone::Muted : Tone::Plain,
                fullText(standard));
  const Time estimate = overview.trials > 0 ? overview.estimate : Time();
  const bool stale = current && estimate.known() && workspace.sizes().empty() &&
                     std::abs(estimate.ms / last.time.ms - 1) > tolerableMiss;
  estimated_.show(
      stale ? "outdated" : "estimated", timeText(estimate), estimate.known() && !stale ? Tone::Accent : Tone::Muted,
      fullText(estimate) + (stale ? "\nThe benchmark disagrees: the trials were timed at another speed." : ""));

  const bool busy = current && last.record.busy;
  QString detail = history.empty() ? QString() : fullText(last.time) + "; p99 " + timeText(last.record.p99_ms);
  if (!history.empty() && !current) detail += "\nThe schedules have changed since.";
  if (busy) detail += '\n' + qt(kBusyNotice);
  measured_.show(busy                         ? "busy"
                 : current || history.empty() ? "measured"
                                              : "outdated",
                 timeText(last.time),
                 busy      ? Tone::Warning
                 : current ? Tone::Plain
                           : Tone::Muted,
                 detail);
  const std::optional<Ratio> speedUp = current ? last.speedup : std::nullopt;
  speedUp_.show(speedUp ? QString::asprintf("%.2f to %.2f×", speedUp->low, speedUp->high) : "speed-up",
                ratioText(speedUp), toneOf(speedUp), fullText(speedUp));
  showPeer();
  trials_.show("trials", countText(static_cast<double>(overview.trials)));
  tuned_.show(
      "tasks tuned",
      QString("%1 of %2").arg(std::ranges::count_if(overview.tasks, &TaskRow::tuned)).arg(overview.tasks.size()));
}

void Headline::showPeer() {
  const std::optional<PeerResult> peer = workspace.lastPeer();
  for (QLabel* label : {overPeer_.value, overPeer_.caption}) label->setVisible(peer.has_value());
  compare_->setVisible(!peer && workspace.model() && workspace.model()->imported);
  compare_->setEnabled(context.isIdle());
  static const Target host = host_target();
  const auto isInt8 = [](const TaskRow& row) { return row.arithmetic == ArithmeticKind::Int8; };
  const bool quantised = peer && std::ranges::any_of(shownPart(workspace).tasks, isInt8);
  const bool saturates = peers_may_saturate(host);
  exactness_->setVisible(quantised && (saturates || !peer->record.matches));
  exactness_->setText(saturates ? "our sums are exact;\nthe peer's may saturate"
                                : "outputs differ, maybe\nby ties: see Check");
  exactness_->setToolTip(plainTip(qt(saturates ? kExactSums : kTiesSpread)));
  if (!peer) return;
  const QString name = qt(peer_title(peer->record.name));
  const bool fresh = peer->schedules == workspace.schedules();
  QString detail = qt(peer->title) + " takes " + fullText(peer->time) + "\nOver it: " + fullText(peer->speedup);
  QString caption =
      peer->speedup ? QString::asprintf("%.2f to %.2f× ", peer->speedup->low, peer->speedup->high) + name : name;
  if (!fresh) {
    caption = "outdated, " + name;
    detail += "\nThe schedules have changed since.";
  }
  const bool suspect = !peer->record.matches && !quantised;
  if (suspect) caption = "its outputs differ";
  overPeer_.show(caption, ratioText(peer->speedup),
                 suspect ? Tone::Bad
                 : fresh ? toneOf(peer->speedup)
                         : Tone::Muted,
                 detail);
}

void Headline::showActivity() {
  const TuneProgress& progress = context.tuning.progress();
  QString text = progress.end ? "Tuned for " + clockText(progress.seconds) + ": " + endText(*progress.end) : "";
  double fraction = -1;
  if (workspace.isOpening()) {
    text = workspace.foldedShare() ? "Folding constants…" : "Opening…";
    fraction = workspace.foldedShare().value_or(-1);
  } else if (context.activity.running()) {
    text = context.activity.text() + "…";
    fraction = context.activity.fraction();
  } else if (context.tuning.state() != Tuning::State::Idle) {
    text = tuningText(context.tuning);
    fraction = progress.fraction;
  } else if (const StoredRun* run = runOfAnotherProcess(workspace.snapshot(), progress.run)) {
    text = "Another process is tuning " + qt(run->label);
  }
  if (progress.busy && !context.activity.running() && !workspace.isOpening()) text += " (the machine is busy)";
  activity_->setText(text);
  activity_->setAlignment(Qt::AlignVCenter | (fraction < 0 ? Qt::AlignRight : Qt::AlignLeft));
  setTone(activity_, fraction < 0 ? Tone::Muted : Tone::Plain);
  bar_->setVisible(fraction >= 0);
  bar_->setValue(qRound(std::clamp(fraction, 0.0, 1.0) * barSteps));
}

}  // namespace tilesmith::ui
