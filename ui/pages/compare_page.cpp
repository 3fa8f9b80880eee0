// Two trials side by side: the verdict, the decisions that differ, their code, and their samples.
#include <QInputDialog>
#include <array>
#include <limits>

#include "pages/attribution_panel.h"
#include "pages/page.h"
#include "pages/pages.h"
#include "session/trials.h"
#include "theme/units.h"
#include "widgets/code_view.h"
#include "widgets/controls.h"
#include "widgets/plot.h"
#include "widgets/table_view.h"

namespace tilesmith::ui {
namespace {

// What a side shows. Automatic follows the selection.
enum class Pick { Automatic, Default, Baseline, Best, Pinned, Numbered };

struct Side {
  Pick pick = Pick::Automatic;
  TrialId numbered;
  QComboBox* box = nullptr;
};

struct Compared {
  TrialComparison comparison;
  std::array<std::vector<DiffLine>, kScheduleViews.size()> diffs;
};

Compared compare(const Session& session, TrialId first, TrialId second, const std::stop_token& stop) {
  Compared result{compare_trials(session, first, second)};
  for (const ScheduleView view : kScheduleViews) {
    if (stop.stop_requested()) break;
    for (const DiffRow& row : result.comparison.diff(view)) {
      using Kind = DiffRow::Kind;
      result.diffs[static_cast<size_t>(view)].push_back({row.kind == Kind::OnlySecond ? QString() : qt(row.first),
                                                         row.kind == Kind::OnlyFirst ? QString() : qt(row.second),
                                                         row.kind == Kind::Same});
    }
  }
  return result;
}

QString trialName(TrialId id) { return QString("Trial %1").arg(id.value); }

class ComparePage : public Page {
 public:
  explicit ComparePage(Context& shared) : Page(shared, "Compare") {
    for (size_t i = 0; i < sides_.size(); ++i) {
      sides_[i].box = makeComboBox({}, i == 0 ? "firstTrial" : "secondTrial", [this, i] { choose(sides_[i]); });
      sides_[i].box->setFixedWidth(fontMetrics().horizontalAdvance('0') * 27);
    }
    differences_->setColumns({
        {
            .title = "What differs",
            .text = [this](int i) { return qt(differences_->item(i).name); },
            .tone = [](int) { return Tone::Muted; },
        },
        {.title = "A", .text = [this](int i) { return quantityText(differences_->item(i).first); }},
        {.title = "B", .text = [this](int i) { return quantityText(differences_->item(i).second); }},
    });
    auto* table = new TableView(differences_, "differences");
    table->setEmptyText("The two schedules make the same decisions.");
    table->setWrapping();
    verdict_->setObjectName("verdict");
    basis_->setObjectName("basis");
    retime_->setToolTip("Time both now, in turns. Pause or stop tuning first.");
    views_->setCurrentIndex(static_cast<int>(ScheduleView::Loops));
    QWidget* code = makeColumn({makeStrip({views_, nullptr, count_,
                                           makeToolButton("up", "The previous difference", [this] { diff_->jump(-1); }),
                                           makeToolButton("down", "The next difference", [this] { diff_->jump(1); })}),
                                diff_});
    placeholder_ = new Placeholder(makeSplit(
        Qt::Vertical, {{makeSplit(Qt::Horizontal, {{table, 2}, {samples_, 1}}), 2}, {attribution_, 3}, {code, 3}}));
    setTone(basis_, Tone::Muted);
    verdictBox_->hide();
    makeColumn(
        {makeStrip({makeHeading("A"), sides_[0].box, makeToolButton("swap", "Swap the sides", [this] { swapSides(); }),
                    makeHeading("B"), sides_[1].box, nullptr, attribution_->button(), retime_}),
         verdictBox_, placeholder_},
        this);
    connect(&focus, &Focus::trialChanged, this, [this] {
      if (focus.otherTrial().valid() || std::exchange(edition_, focus.edition()) != focus.edition()) {
        for (Side& side : sides_) side.pick = Pick::Automatic;
      }
    });
    refreshOn(focus, &Focus::trialChanged, &Focus::trialsChanged);
    refreshOn(context, &Context::stateChanged);
  }

 private:
  TrialId resolve(const Side& side, Pick pick) const {
    const Standing& standing = focus.task().standing;
    switch (pick) {
      case Pick::Default: return standing.default_trial;
      case Pick::Baseline: return standing.baseline;
      case Pick::Best: return standing.best;
      case Pick::Pinned: return standing.pinned;
      case Pick::Numbered: return side.numbered;
      case Pick::Automatic: break;
    }
    if (&side == &sides_[1]) return focus.trial();
    for (const TrialId id : {focus.otherTrial(), standing.baseline, standing.default_trial, standing.best}) {
      if (id.valid() && id != focus.trial()) return id;
    }
    const TrialRow* runnerUp = nullptr;
    for (const TrialRow& row : *focus.trials()) {
      if (row.ms > 0 && row.id != focus.trial() && (runnerUp == nullptr || row.ms < runnerUp->ms)) runnerUp = &row;
    }
    return runnerUp != nullptr ? runnerUp->id : TrialId();
  }

  void fill(const Side& side) {
    if (side.box->view()->isVisible()) return;
    side.box->clear();
    const auto add = [&](Pick pick, const QString& name) {
      const TrialId id = resolve(side, pick);
      const QString roles =
          pick == Pick::Automatic || pick == Pick::Numbered ? rolesText(focus.task().standing, id) : name;
      if (id.valid())
        side.box->addItem(trialName(id) + " (" + (roles.isEmpty() ? name : roles) + ')', static_cast<int>(pick));
    };
    add(Pick::Automatic, &side == &sides_[1] || focus.otherTrial().valid() ? "selected" : "runner-up");
    const std::pair<Pick, const char*> named[] = {{Pick::Default, "default"},
                                                  {Pick::Baseline, "baseline"},
                                                  {Pick::Best, "best"},
                                                  {Pick::Pinned, "pinned"},
                                                  {Pick::Numbered, "by number"}};
    for (const auto& [pick, name] : named) {
      if (pick == side.pick || resolve(side, pick) != resolve(side, Pick::Automatic)) add(pick, name);
    }
    side.box->addItem("Another trial, by number…", -1);
    side.box->setCurrentIndex(side.box->findData(static_cast<int>(side.pick)));
  }

  void choose(Side& side) {
    invalidate();
    if (const int pick = side.box->currentData().toInt(); pick >= 0) {
      side.pick = static_cast<Pick>(pick);
      return;
    }
    auto* dialog = new QInputDialog(this);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setWindowTitle("Compare");
    dialog->setLabelText("The trial's number:");
    dialog->setIntRange(1, std::numeric_limits<int>::max());
    dialog->setIntValue(focus.trial().value);
    connect(dialog, &QInputDialog::intValueSelected, this, [this, &side](int number) {
      side = {Pick::Numbered, TrialId(number), side.box};
      invalidate();
    });
    dialog->open();
  }

  void swapSides() {
    sides_[0] = {Pick::Numbered, pair_.second, sides_[0].box};
    sides_[1] = {Pick::Numbered, pair_.first, sides_[1].box};
    invalidate();
  }

  void refresh() override {
    for (const Side& side : sides_) fill(side);
    const std::pair wanted(resolve(sides_[0], sides_[0].pick), resolve(sides_[1], sides_[1].pick));
    if (std::exchange(pair_, wanted) != wanted || !placeholder_->showsContent()) load();
    const TrialComparison& shown = compared_.comparison;
    retime_->setEnabled(context.isMachineFree() && placeholder_->showsContent() && !job_.running() &&
                        shown.first.task && shown.first.trial.task == shown.second.trial.task);
    attribution_->setPair(pair_, retime_->isEnabled());
  }

  void showMessage(const QString& title, const QString& advice) {
    verdictBox_->hide();
    placeholder_->showMessage(title, advice);
  }

  void load() {
    job_.cancel();
    if (!pair_.first.valid() || !pair_.second.valid()) {
      return showMessage("There is nothing to compare yet",
                         "Select a trial to compare it with the default, or hold Ctrl and select two.\n"
                         "If this task has fewer than two trials, press F5 to tune.");
    }
    job_.start([session = workspace.session(),
                pair = pair_](const std::stop_token& stop) { return compare(*session, pair.first, pair.second, stop); },
               [this](Compared result) {
                 compared_ = std::move(result);
                 const TrialComparison& comparison = compared_.comparison;
                 std::vector<Difference> rows = comparison.decisions;
                 rows.insert(rows.end(), comparison.facts.begin(), comparison.facts.end());
                 differences_->replace(std::move(rows));
                 placeholder_->showContent();
                 showTiming(comparison.timing, "Timed");
                 offerViews(views_, comparison.first.task && comparison.second.task);
                 showDiff();
                 invalidate();
               },
               [this](const QString& cause) { showMessage("These trials cannot be compared", cause); });
  }

  void showTiming(const std::optional<Retiming>& timing, const QString& verb) {
    const std::optional<Ratio> speedUp = timing ? speedup_of(*timing) : std::nullopt;
    verdict_->setText(quantityText(verdict_text(speedUp, "A", "B")));
    setTone(verdict_, !speedUp ? Tone::Warning : speedUp->differs() ? Tone::Good : Tone::Plain);
    const TrialComparison& comparison = compared_.comparison;
    const auto times = [](const Time& a, const Time& b) {
      return "A takes " + timeText(a) + ", and B " + timeText(b) + '.';
    };
    if (timing) {
      basis_->setText(verb + " in " + plural(std::ssize(timing->first_ms), "turn") + ", " +
                      qt(moment_text(timing->when)) + ". " +
                      times(measured_time(timing->first_ms, 0), measured_time(timing->second_ms, 0)));
    } else {
      basis_->setText(qt(comparison.caveat) + ' ' +
                      times(corrected_time(comparison.first.trial), corrected_time(comparison.second.trial)));
    }
    verdictBox_->show();
    PlotContent content{"Samples, as measured", {.wholeNumbers = true}, {.tick = tickText}};
    content.series = {numbered("A", Tone::Warning, timing ? timing->first_ms : comparison.first.trial.samples_ms),
                      numbered("B", Tone::Accent, timing ? timing->second_ms : comparison.second.trial.samples_ms)};
    content.emptyText = "Neither was timed.";
    samples_->setContent(std::move(content));
  }

  void showDiff() {
    const auto view = static_cast<ScheduleView>(views_->currentIndex());
    diff_->setLanguage(languageOf(view));
    diff_->setLines(compared_.diffs[static_cast<size_t>(view)]);
    count_->setText(diff_->differences() == 0 ? "Identical" : plural(diff_->differences(), "difference"));
  }

  void retime() {
    context.activity.start(
        "Timing both schedules",
        [session = workspace.session(), pair = pair_, model = workspace.model()](const std::stop_token& stop,
                                                                                 const ProgressFunction&) {
          return retime_trials(*session, pair.first, pair.second, model, stop);
        },
        [this, pair = pair_](const Retiming& timing) {
          if (pair == pair_) showTiming(timing, "Retimed");
          workspace.refresh();
        },
        context.reporter("Cannot retime the trials"));
  }

  std::array<Side, 2> sides_;
  std::pair<TrialId, TrialId> pair_;
  int edition_ = -1;
  Compared compared_;

  QLabel* verdict_ = makeHeading({});
  ElidedLabel* basis_ = new ElidedLabel;
  QWidget* verdictBox_ = makeStrip({verdict_, basis_});
  QPushButton* retime_ = makePrimaryButton("Retime", "retime", [this] { retime(); });
  AttributionPanel* attribution_ = new AttributionPanel(context);
  ListModel<Difference>* differences_ = new ListModel<Difference>(this);
  Plot* samples_ = new Plot("comparePlot");
  QTabBar* views_ = makeTabBar(scheduleViewTitles(), "compareViews", [this] { showDiff(); });
  QLabel* count_ = makeLabel({}, Tone::Muted);
  DiffView* diff_ = new DiffView(Language::Loops);
  Placeholder* placeholder_ = nullptr;
  Job job_;
};

}  // namespace

QWidget* makeComparePage(Context& context) { return new ComparePage(context); }

}  // namespace tilesmith::ui
