// Why each task takes the time that it does: its limit, its findings, and a button for what each finding offers.
#include <QHeaderView>
#include <QScrollArea>
#include <algorithm>
#include <map>
#include <optional>

#include "pages/page.h"
#include "pages/pages.h"
#include "session/explanation.h"
#include "theme/units.h"
#include "widgets/controls.h"
#include "widgets/table_view.h"

namespace tilesmith::ui {
namespace {

// What a task's explanation rests on: its schedule, and whether it has been tuned.
using Basis = std::pair<std::string, bool>;

Basis basisOf(const TaskRow& row) { return {row.schedule, row.tuned()}; }

struct Explained {
  Explanation explanation;
  std::map<std::string, Basis> bases;  // by task
};

class ExplanationModel : public ListModel<TaskExplanation> {
 public:
  explicit ExplanationModel(QObject* parent) : ListModel(parent) {
    setColumns({
        {.title = "Task", .text = [this](int i) { return qt(item(i).name); }, .names = true},
        {.title = "Calls", .number = [this](int i) { return static_cast<double>(item(i).weight); }, .width = 5},
        {.title = "Alone",
         .time = [this](int i) { return item(i).roofline.time; },
         .help = "One call, with the caches as the model leaves them",
         .width = 8},
        {.title = "Limit", .text = [this](int i) { return qt(limit_text(item(i).roofline)); }, .width = 11},
        {.title = "Of limit",
         .number = [this](int i) { return item(i).roofline.known() ? item(i).roofline.share() : unknown; },
         .unit = Unit::Percent,
         .help = "The time of a bare loop that does only the binding work, over the task's time in the same turns",
         .width = 8},
        {.title = "To gain",
         .time = [this](int i) { return estimated_time(item(i).most_to_gain_ms()); },
         .help = "The most that the model can gain, if every call ran at the limit",
         .width = 9},
        {.title = "Arithmetic",
         .text = [this](int i) { return qt(to_string(item(i).roofline.arithmetic)); },
         .width = 7},
        {.title = "Findings", .text = [this](int i) { return titlesOf(item(i)); }},
    });
  }

 private:
  static QString titlesOf(const TaskExplanation& task) {
    QStringList titles;
    for (const Finding& finding : task.findings) titles << qt(title_of(finding.kind));
    return titles.join(", ");
  }
};

class BreakdownModel : public ListModel<BreakdownRow> {
 public:
  explicit BreakdownModel(QObject* parent) : ListModel(parent) {
    setColumns({
        {.title = "Inside the kernel",
         .text = [this](int i) { return qt(item(i).name).replace("  ", "      "); },
         .help = "Its phases are timed. Each one's time is shared among its stages by sampling where the threads are."},
        {.title = "Share", .number = [this](int i) { return item(i).share; }, .unit = Unit::Share, .width = 16},
        {.title = "Time", .time = [this](int i) { return item(i).time; }, .width = 9},
        {.title = "Notes", .text = [this](int i) { return qt(item(i).note); }, .tone = [](int) { return Tone::Muted; }},
    });
  }
};

// As high as its rows, since the sheet around it scrolls.
QWidget* makeBreakdown(const std::vector<KernelPhase>& phases) {
  auto* model = new BreakdownModel(nullptr);
  model->replace(breakdown_rows(phases));
  auto* table = new TableView(model, "breakdown");
  model->setParent(table);
  table->setSortingEnabled(false);
  table->setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  table->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  table->setFixedHeight(table->horizontalHeader()->sizeHint().height() + table->verticalHeader()->length() + 4);
  return table;
}

class ExplainPage : public Page {
 public:
  explicit ExplainPage(Context& shared) : Page(shared, "Explain") {
    summary_->setObjectName("explanationSummary");
    name_->setObjectName("explainedTask");
    findings_->setWidgetResizable(true);
    findings_->setFrameShape(QFrame::NoFrame);
    QWidget* details = makeColumn({makeStrip({name_, tune_}), findings_});
    placeholder_ = new Placeholder(
        makeColumn({makeStrip({summary_, again_}), makeSplit(Qt::Vertical, {{table_, 2}, {details, 3}})}));
    makeColumn({placeholder_}, this);
    table_->sortByColumn(5, Qt::DescendingOrder);
    table_->onSelection([this] {
      if (const std::vector<int> items = table_->selectedItems(); items.size() == 1) {
        focus.selectTasks({tasks_->item(items.front()).key});
      }
    });
    connect(&workspace, &Workspace::contentChanged, this, [this] { adopt(std::nullopt); });
    refreshOn(workspace, &Workspace::snapshotChanged);
    refreshOn(focus, &Focus::tasksChanged);
    refreshOn(context, &Context::stateChanged);
  }

 private:
  bool canExplain() const {
    return context.isMachineFree() && workspace.model() && !workspace.model()->program.tasks.empty();
  }

  bool isOutdated(const std::string& key) const {
    const TaskRow* row = workspace.snapshot().task(key);
    return row != nullptr && basisOf(*row) != explained_->bases.at(key);
  }

  void adopt(std::optional<Explained> explained) {
    explained_ = std::move(explained);
    tasks_->replace(explained_ ? explained_->explanation.tasks : std::vector<TaskExplanation>());
    outcomes_.clear();
    drawn_.reset();
    invalidate();
  }

  void explain() {
    if (!canExplain()) return;
    context.activity.start(
        "Explaining",
        [session = workspace.session(), model = workspace.model()](const std::stop_token& stop,
                                                                   const ProgressFunction& progress) {
          session->target(stop);
          Explained result;
          for (const TaskRow& row : model_overview(*session, {model}).tasks) result.bases[row.key] = basisOf(row);
          result.explanation = explain_model(*session, *model, {}, stop, progress);
          return result;
        },
        [this, model = workspace.model()](Explained result) {
          if (model == workspace.model()) adopt(std::move(result));
        },
        context.reporter("Cannot explain the model"));
  }

  void refresh() override {
    if (!explained_) return invite();
    placeholder_->showContent();
    const Explanation& explanation = explained_->explanation;
    const auto changed =
        std::ranges::count_if(explanation.tasks, [&](const auto& task) { return isOutdated(task.key); });
    summary_->setText(changed > 0 ? "Outdated: " + plural(changed, "task") + (changed == 1 ? " has" : " have") +
                                        " been tuned or changed since this was made."
                                  : quantityText(explanation.busy ? kBusyExplanation : summary_text(explanation)));
    setTone(summary_, changed > 0 || explanation.busy ? Tone::Warning : Tone::Plain);
    again_->setEnabled(canExplain());

    if (tasks_->items().empty()) return;
    const auto found = std::ranges::find(tasks_->items(), focus.task().key, &TaskExplanation::key);
    const int item = found == tasks_->items().end() ? 0 : static_cast<int>(found - tasks_->items().begin());
    table_->selectItems({item});
    const std::pair wanted(item, isOutdated(tasks_->item(item).key));
    if (std::exchange(drawn_, wanted) != wanted) draw(tasks_->item(item), wanted.second);
    tune_->setEnabled(context.canTune());
    for (const auto& [button, action] : buttons_) {
      button->setEnabled(action == Finding::Action::Tune      ? context.canTune()
                         : action == Finding::Action::TryEdit ? context.isMachineFree()
                                                              : true);
    }
  }

  void invite() {
    if (!workspace.model()) return placeholder_->showMessage("There is no model to explain", "Open a model first.");
    placeholder_->showMessage(
        context.activity.running() ? context.activity.text() + "…" : "The model has not been explained",
        "Explain times each task beside the machine's limits, and reads its schedule and code for what holds it back.\n"
        "It takes a few seconds. Pause or stop tuning first.",
        canExplain() ? "Explain" : "", [this] { explain(); });
  }

  void draw(const TaskExplanation& task, bool outdated) {
    name_->setText(qt(task.name));
    buttons_.clear();
    auto* sheet = new QWidget;
    setRole(sheet, "sheet");
    auto* column = new QVBoxLayout(sheet);
    column->setContentsMargins(12, 10, 12, 10);
    column->setSpacing(12);
    if (outdated) column->addWidget(makeParagraph("This describes the task as it was before.", Tone::Warning));
    QLabel* limit = makeParagraph(quantityText(summary_text(task)));
    limit->setObjectName("limitText");
    column->addWidget(limit);
    for (const Finding& finding : task.findings) column->addLayout(makeFinding(task, finding));
    if (task.findings.empty()) column->addWidget(makeParagraph(qt(kNoFindings), Tone::Muted));
    if (!task.phases.empty()) column->addWidget(makeBreakdown(task.phases));
    column->addStretch();
    findings_->setWidget(sheet);
  }

  QLayout* makeFinding(const TaskExplanation& task, const Finding& finding) {
    auto* words = new QVBoxLayout;
    words->setSpacing(2);
    words->addWidget(makeHeading(qt(title_of(finding.kind))));
    words->addWidget(makeParagraph(quantityText(finding.text)));
    auto* row = new QHBoxLayout;
    row->addLayout(words, 1);
    if (finding.action == Finding::Action::TryEdit) {
      words->addWidget(makeParagraph("The edit: " + qt(finding.edit_text) + '.', Tone::Muted));
      const auto tried = std::ranges::find_if(
          outcomes_, [&](const Outcome& outcome) { return outcome.key == task.key && outcome.edit == finding.edit; });
      if (tried != outcomes_.end()) {
        QLabel* outcome = makeParagraph(quantityText(summary_text(tried->result)),
                                        tried->result.trial.improved ? Tone::Good : Tone::Warning);
        outcome->setObjectName("editOutcome");
        words->addWidget(outcome);
        row->addWidget(makeButton("Show the trial", "showTrial",
                                  [this, key = task.key, id = tried->result.trial.id] {
                                    focus.selectTasks({key});
                                    focus.selectTrials(id);
                                    Q_EMIT context.pageRequested("Schedule");
                                  }),
                       0, Qt::AlignTop);
        return row;
      }
    }
    buttons_.emplace_back(buttonFor(task, finding), finding.action);
    row->addWidget(buttons_.back().first, 0, Qt::AlignTop);
    return row;
  }

  QPushButton* buttonFor(const TaskExplanation& task, const Finding& finding) {
    switch (finding.action) {
      case Finding::Action::Tune: return makeButton("Tune this task", "tuneFinding", [this] { tuneShownTask(); });
      case Finding::Action::TryEdit:
        return makeButton("Try the edit", "tryEdit", [this, task, finding] { tryEdit(task, finding); });
      case Finding::Action::ShowNodes: break;
    }
    return makeButton("Show in the model", "showNodes", [this, key = task.key] {
      focus.selectTasks({key});
      Q_EMIT context.pageRequested("Model");
    });
  }

  void tuneShownTask() {
    if (!drawn_) return;
    focus.selectTasks({tasks_->item(drawn_->first).key});
    context.tune(true);
  }

  void tryEdit(const TaskExplanation& task, const Finding& finding) {
    if (!context.isMachineFree()) return;
    context.activity.start(
        "Building, checking and timing the edit",
        [session = workspace.session(), model = workspace.model(), task, finding](const std::stop_token& stop,
                                                                                  const ProgressFunction&) {
          return try_edit(*session, *model, task, finding, stop);
        },
        [this, key = task.key, edit = finding.edit](TriedEdit result) {
          Q_EMIT workspace.logged(quantityText(summary_text(result)));
          outcomes_.push_back({key, edit, std::move(result)});
          drawn_.reset();
          invalidate();
          workspace.refresh();
        },
        context.reporter("Cannot try the edit"));
  }

  struct Outcome {
    std::string key;
    Steps edit;
    TriedEdit result;
  };

  std::optional<Explained> explained_;
  std::vector<Outcome> outcomes_;
  std::optional<std::pair<int, bool>> drawn_;  // the item under the table, and whether it is outdated
  std::vector<std::pair<QPushButton*, Finding::Action>> buttons_;

  ElidedLabel* summary_ = new ElidedLabel;
  QPushButton* again_ = makeButton("Explain again", "explainAgain", [this] { explain(); });
  ExplanationModel* tasks_ = new ExplanationModel(this);
  TableView* table_ = new TableView(tasks_, "explanation");
  ElidedLabel* name_ = new ElidedLabel(QFont::Medium);
  QPushButton* tune_ = makeButton("Tune this task", "tuneExplained", [this] { tuneShownTask(); });
  QScrollArea* findings_ = new QScrollArea;
  Placeholder* placeholder_ = nullptr;
};

}  // namespace

QWidget* makeExplainPage(Context& context) { return new ExplainPage(context); }

}  // namespace tilesmith::ui
