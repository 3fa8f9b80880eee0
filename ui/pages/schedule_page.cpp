// One schedule as steps, loops, IR and assembly, with its facts, and an editor whose result can be measured.

#include <QApplication>
#include <QKeyEvent>
#include <QShortcut>

#include "bridge/drafts.h"
#include "pages/page.h"
#include "pages/pages.h"
#include "session/trials.h"
#include "theme/units.h"
#include "widgets/code_view.h"
#include "widgets/loop_editor.h"
#include "widgets/plot.h"
#include "widgets/schedule_code.h"
#include "widgets/table_view.h"

namespace tilesmith::ui {
namespace {

// A task that has no trial yet shows its default schedule.
TrialDetails loadSchedule(const Session& session, const std::vector<ModelPtr>& models, const std::string& key,
                          TrialId id) {
  if (id.valid()) return open_trial(session, id);
  TrialDetails details{.task = findTask(session, models, key)};
  if (!details.task) fail("This task has neither a good trial nor a DAG.");
  details.steps = default_steps(session, *details.task);
  Result<ScheduleReport> report = describe_schedule(details.task->dag, details.steps, session.target());
  if (!report) fail("{}", report.reason());
  details.report = std::move(*report);
  return details;
}

// The facts of the whole kernel, then each stage's under its name, and then the trial's.
std::vector<Detail> grouped(const std::vector<Fact>& facts, const std::vector<Fact>& summary) {
  std::vector<Detail> whole, stages;
  QString lastStage;
  for (const Detail& fact : detailsOf(facts)) {
    const QString stage = fact.name.section(": ", 0, -2);
    if (!fact.name.contains(": ")) {
      whole.push_back(fact);
      continue;
    }
    if (std::exchange(lastStage, stage) != stage) stages.push_back({"Stage", stage, Tone::Accent});
    stages.push_back({"    " + fact.name.section(": ", -1), fact.value});
  }
  whole.insert(whole.end(), stages.begin(), stages.end());
  for (const Detail& fact : detailsOf(summary)) whole.push_back(fact);
  return whole;
}

class SchedulePage : public Page {
 public:
  explicit SchedulePage(Context& shared) : Page(shared, "Schedule") {
    views_->setCurrentIndex(static_cast<int>(ScheduleView::Loops));
    title_->setObjectName("scheduleTitle");
    verdict_->setObjectName("editVerdict");
    verdict_->setContentsMargins(10, 6, 10, 6);
    setRole(verdictBox_, "sheet");
    pin_->setIcon(icon("pin"));
    pin_->setToolTip("Make export use this trial, whatever else is found");
    measure_->setToolTip("Build, check and time this schedule, and record it as a trial. Pause or stop tuning first.");
    search_->setMaximumWidth(130);
    auto* facts = new TableView(facts_, "facts");
    facts->setPlain();
    facts->setWrapping();
    for (QWidget* side : std::initializer_list<QWidget*>{facts, editor_, samples_}) sides_->addWidget(side);
    QWidget* body = makeSplit(Qt::Horizontal, {{makeColumn({makeStrip({views_, nullptr, search_}), code_}), 11},
                                               {makeColumn({makeStrip({sideTabs_, nullptr}), sides_}), 9}});
    QWidget* column = makeColumn({makeStrip({title_, undo_, redo_, measure_, pin_}), body});
    column->layout()->addWidget(verdictBox_);  // below, so that no row moves under the pointer when it appears
    placeholder_ = new Placeholder(column);
    makeColumn({placeholder_}, this);
    // A button's own shortcut acts late, and merges presses that come quickly.
    new QShortcut(undoKeys_, undo_, [this] { undo_->click(); });
    new QShortcut(redoKeys_, redo_, [this] { redo_->click(); });
    connect(search_, &QLineEdit::returnPressed, this, [this] { code_->findNext(search_->text()); });
    connect(qApp, &QApplication::focusChanged, this, [this](const QWidget*, QWidget* field) {
      if (isAncestorOf(field)) field->installEventFilter(this);
    });
    refreshOn(focus, &Focus::trialChanged, &Focus::trialsChanged);
    refreshOn(context, &Context::stateChanged);
  }

 private:
  // A text field claims the keys of undo and redo. It keeps them only while it holds typing that is not yet entered.
  bool eventFilter(QObject* field, QEvent* event) override {
    if (event->type() != QEvent::ShortcutOverride) return false;
    const QKeySequence keys(static_cast<QKeyEvent*>(event)->keyCombination());
    if (keys != undoKeys_ && keys != redoKeys_) return false;
    const auto* number = qobject_cast<QSpinBox*>(field);
    if (number != nullptr && number->cleanText() != QString::number(number->value())) return false;
    return field != search_ || !search_->isUndoAvailable();
  }

  void refresh() override {
    // A task comes back as it was left, unless one of its trials has been picked since.
    const TrialId edited = drafts_.leftOpen(focus.task().key);
    if (edited.valid() && requested_.first != focus.edition() && focus.trial() == focus.task().standing.chosen())
      focus.selectTrials(edited);
    const std::pair wanted(focus.edition(), focus.trial());
    if (std::exchange(requested_, wanted) != wanted) load();
    showState();
  }

  void load() {
    loader_.cancel();
    if (focus.task().key.empty())
      return placeholder_->showMessage("No task is selected", "Select a task or a trial to see its schedule.");
    loader_.start(
        [session = workspace.session(), models = workspace.models(), key = focus.task().key,
         id = focus.trial()](const std::stop_token& stop) {
          return std::pair(loadSchedule(*session, models, key, id), session->target(stop));
        },
        [this, key = focus.task().key](std::pair<TrialDetails, Target> result) {
          auto& [loaded, target] = result;
          // The trial that Measure has just recorded keeps the edits that led to it.
          const bool same =
              loaded.task && details_.task && loaded.task->key == details_.task->key && loaded.steps == steps();
          drafts_.open(key, loaded.trial.id, loaded.steps, same);
          editor_->setRules(target, workspace.session()->settings().winograd);
          details_ = std::move(loaded);
          placeholder_->showContent();
          offerViews(views_, details_.task.has_value());
          showSamples();
          showSteps();
        },
        [this](const QString& cause) { placeholder_->showMessage("The schedule cannot be shown", cause); });
  }

  const Steps& steps() const { return drafts_.steps(); }
  bool isEdited() const { return steps() != details_.steps; }

  void edit(const Result<Steps>& result) {
    if (!result) {
      editor_->setSchedule(details_.task->dag, steps());
      return say("That edit is refused: " + qt(result.reason()), Tone::Bad);
    }
    if (*result == steps()) return;
    focus.selectTrials(details_.trial.id);  // so that a new best does not take its place
    drafts_.add(*result);
    showSteps();
  }

  void travel(void (Drafts::*step)()) {
    (drafts_.*step)();
    showSteps();
  }

  void showSteps() {
    describer_.cancel();
    sideTabs_->setTabEnabled(1, details_.task.has_value());
    if (details_.task) editor_->setSchedule(details_.task->dag, steps());
    legal_ = !isEdited();
    if (legal_) {
      say(details_.trial.status == TrialStatus::Ok ? QString()
                                                   : "This trial failed with " + failureText(details_.trial),
          Tone::Bad);
      showReport(details_.report);
    } else {
      describer_.start(
          [session = workspace.session(), dag = details_.task->dag, edited = steps()](const std::stop_token& stop) {
            return describe_schedule(dag, edited, session->target(stop));
          },
          [this](const Result<ScheduleReport>& report) {
            legal_ = report.ok();
            if (legal_) showReport(*report);
            legal_ ? say("This schedule is legal. Measure records it as a trial.", Tone::Muted)
                   : say("This schedule is illegal: " + qt(report.reason()), Tone::Bad);
            showState();
          },
          [this](const QString& cause) { say(cause, Tone::Bad); });
    }
    showState();
  }

  void showReport(const ScheduleReport& report) {
    report_ = report;
    facts_->replace(grouped(report.facts, isEdited() ? std::vector<Fact>() : details_.summary));
    showCode();
  }

  void showCode() { code_->setReport(report_, static_cast<ScheduleView>(views_->currentIndex())); }

  void showSamples() {
    PlotContent content{"As measured", {.label = "Round", .wholeNumbers = true}, {.tick = tickText}};
    content.series = {numbered("This trial", Tone::Accent, details_.trial.samples_ms),
                      numbered("The best before it", Tone::Muted, details_.trial.reference_ms)};
    content.emptyText = "It has not been timed.";
    samples_->setContent(std::move(content));
  }

  void showState() {
    const Trial& trial = details_.trial;
    const Standing& standing = focus.task().standing;
    QString title = trial.id.valid() ? QString("Trial %1").arg(trial.id.value) : "The default schedule";
    const QString roles = rolesText(standing, trial.id);
    const TrialRow* row = focus.find(trial.id);
    title += isEdited() ? ", edited" : roles.isEmpty() ? "" : " (" + roles + ')';
    if (!isEdited() && row != nullptr && row->ms > 0) title += "  ·  " + timeText(corrected_time(row->ms));
    title_->setText(title + "  ·  " + focus.task().name);
    undo_->setEnabled(drafts_.canUndo());
    redo_->setEnabled(drafts_.canRedo());
    const bool fresh = isEdited() || !trial.id.valid() || trial.platform != workspace.snapshot().overview.platform;
    measure_->setEnabled(details_.task && legal_ && fresh && context.isMachineFree());
    pin_->setEnabled(!isEdited() && trial.id == focus.trial() && focus.canPin());
    pin_->setText(trial.id.valid() && trial.id == standing.pinned ? "Unpin" : "Pin");
  }

  void say(const QString& text, Tone tone) {
    verdict_->setText(text);
    setTone(verdict_, tone);
    verdictBox_->setVisible(!text.isEmpty());
  }

  void measure() {
    context.activity.start(
        "Measuring the schedule",
        [session = workspace.session(), task = *details_.task, edited = steps(), model = workspace.model()](
            const std::stop_token& stop, const ProgressFunction&) {
          return measure_steps(*session, task, edited, model, stop);
        },
        [this, task = StoredTask{details_.task->key, details_.task->name, focus.task().flops}](const Trial& trial) {
          const QString result = trial.status == TrialStatus::Ok ? fullText(corrected_time(trial)) : failureText(trial);
          Q_EMIT workspace.logged(QString("Trial %1: ").arg(trial.id.value) + result +
                                  (trial.improved ? ", a new best." : "."));
          focus.selectRecord(task, trial.platform, trial.id);
          workspace.refresh();
        },
        context.reporter("Cannot measure the schedule"));
  }

  std::pair<int, TrialId> requested_{-1, {}};
  TrialDetails details_;
  ScheduleReport report_;  // of the last legal steps
  Drafts drafts_;
  const QKeySequence undoKeys_{"Ctrl+Z"}, redoKeys_{"Ctrl+Shift+Z"};
  bool legal_ = true;

  ElidedLabel* title_ = new ElidedLabel(QFont::Medium);
  QToolButton* undo_ = makeToolButton("undo", "Undo (Ctrl+Z)", [this] { travel(&Drafts::undo); });
  QToolButton* redo_ = makeToolButton("redo", "Redo (Ctrl+Shift+Z)", [this] { travel(&Drafts::redo); });
  QPushButton* measure_ = makePrimaryButton("Measure", "measure", [this] { measure(); });
  QPushButton* pin_ = makeButton("Pin", "pin", [this] { focus.togglePin(); });
  QLabel* verdict_ = makeParagraph();
  QWidget* verdictBox_ = makeColumn({verdict_});
  QTabBar* views_ = makeTabBar(scheduleViewTitles(), "scheduleViews", [this] { showCode(); });
  QLineEdit* search_ = makeSearchBox("Find");
  ScheduleCode* code_ = new ScheduleCode;
  QStackedWidget* sides_ = new QStackedWidget;
  QTabBar* sideTabs_ = makeTabBar({"Facts", "Edit", "Samples"}, "scheduleSides",
                                  [this] { sides_->setCurrentIndex(sideTabs_->currentIndex()); });
  DetailModel* facts_ = new DetailModel(this, 22);
  LoopEditor* editor_ = new LoopEditor([this](const Result<Steps>& result) { edit(result); });
  Plot* samples_ = new Plot("samplePlot");
  Placeholder* placeholder_ = nullptr;
  Job loader_, describer_;
};

}  // namespace

QWidget* makeSchedulePage(Context& context) { return new SchedulePage(context); }

}  // namespace tilesmith::ui
