// The Model page, with the whole graph, and the DAG page, with one task's stages.
#include "compute/printer.h"
#include "pages/page.h"
#include "pages/pages.h"
#include "theme/units.h"
#include "widgets/code_view.h"
#include "widgets/graph_panel.h"
#include "widgets/table_view.h"

namespace tilesmith::ui {
namespace {

std::vector<Detail> problemsOf(const Model& model) {
  if (!model.imported) return {};
  std::vector<Detail> problems;
  for (const std::string& line : model.imported->unsupported) problems.push_back({"Unsupported", qt(line), Tone::Bad});
  std::string lastInput;
  for (const UnboundSize& size : model.imported->unbound) {
    if (std::exchange(lastInput, size.input) == size.input) continue;
    problems.push_back({"Unknown size", qt(size.input + ": " + size.declared), Tone::Warning});
  }
  for (const std::string& line : model.imported->notices) problems.push_back({"Notice", qt(line)});
  return problems;
}

class ModelPage : public Page {
 public:
  explicit ModelPage(Context& shared) : Page(shared, "Model") {
    problemTable_->setPlain();
    problemBox_ = makeColumn({makeStrip({makeHeading("Problems"), advice_, next_, sizes_}), problemTable_});
    setTone(advice_, Tone::Muted);
    placeholder_ = new Placeholder(makeSplit(Qt::Vertical, {{graph_, 3}, {problemBox_, 1}}));
    makeColumn({placeholder_}, this);
    graph_->nodeSelected = [this](const Diagram::Node& node) {
      if (!node.tasks.empty()) focus.selectTasks({node.tasks.front()});
      focus.selectNode(nodeFacts(node));
    };
    graph_->nodeOpened = [this](const Diagram::Node& node) {
      if (!node.tasks.empty()) Q_EMIT context.pageRequested("DAG");
    };
    connect(&context, &Context::nodeRequested, this, [this](int position) {
      if (workspace.model() != shown_) show(workspace.model());
      forms_->setCurrentIndex(0);
      draw();
      graph_->findWhenDrawn([position](const Diagram::Node& node) { return node.origin == position; });
    });
    refreshOn(workspace, &Workspace::contentChanged, &Workspace::snapshotChanged, &Workspace::benchmarkChanged);
    refreshOn(focus, &Focus::tasksChanged);
  }

 private:
  void refresh() override {
    const ModelPtr model = workspace.model();
    if (!model) {
      shown_.reset();
      return placeholder_->showMessage("No model is open",
                                       "The store holds tasks and trials, but not the graphs that they came from.");
    }
    placeholder_->showContent();
    if (model != shown_) show(model);
    graph_->view().setCallTimes(callTimes(model->program),
                                workspace.benchmarkIsCurrent() ? Time::Basis::Measured : Time::Basis::Corrected);
    graph_->view().setLitTasks(focus.tasks());
  }

  void show(const ModelPtr& model) {
    shown_ = model;
    forms_->setTabVisible(0, model->imported.has_value());
    forms_->setCurrentIndex(!model->imported || model->is_complete() ? forms_->currentIndex() : 0);
    problems_->replace(problemsOf(*model));
    problemBox_->setVisible(problems_->rowCount() > 0);
    next_->setVisible(model->imported && !model->imported->unsupported.empty());
    sizes_->setVisible(!model->is_complete());
    advice_->setText(model->is_complete() ? "" : "The listed tasks can be tuned, but the model cannot be exported.");
    draw();
  }

  void draw() {
    if (!shown_) return;
    graph_->setSource([model = shown_, imported = forms_->currentIndex() == 0] {
      return imported && model->imported ? imported_diagram(*model->imported, model->program)
                                         : fused_diagram(model->program);
    });
  }

  // Inside the model if it has been benchmarked as it stands, or else each task's best trial.
  std::vector<double> callTimes(const Program& program) const {
    if (workspace.benchmarkIsCurrent()) return workspace.benchmark()->profile.call_ms;
    std::vector<double> taskMs, callMs;
    for (const Task& task : program.tasks) {
      const TaskRow* row = workspace.snapshot().task(task.key);
      taskMs.push_back(row != nullptr ? row->standing.chosen_ms() : 0);
    }
    for (const Call& call : program.calls) callMs.push_back(taskMs[call.task.index()]);
    return callMs;
  }

  ModelPtr shown_;
  QTabBar* forms_ = makeTabBar({"As imported", "As fused"}, "graphForm", [this] { draw(); });
  GraphPanel* graph_ = new GraphPanel(forms_, false);
  DetailModel* problems_ = new DetailModel(this, 13);
  TableView* problemTable_ = new TableView(problems_, "problems");
  ElidedLabel* advice_ = new ElidedLabel;
  QPushButton* next_ = makeButton("Find the next node", "nextUnsupported", [this] {
    graph_->findNext([](const Diagram::Node& node) { return !node.unsupported.empty(); });
  });
  QPushButton* sizes_ = makeButton("Inputs…", "setSizes", [this] { Q_EMIT context.sizesRequested(); });
  QWidget* problemBox_ = nullptr;
  Placeholder* placeholder_ = nullptr;
};

class DagPage : public Page {
 public:
  explicit DagPage(Context& shared) : Page(shared, "DAG") {
    text_->setObjectName("formulas");
    text_->setLineWrapMode(QPlainTextEdit::WidgetWidth);
    placeholder_ = new Placeholder(makeSplit(
        Qt::Horizontal, {{graph_, 5}, {makeColumn({makeStrip({makeHeading("Formulas"), nullptr}), text_}), 3}}));
    makeColumn({placeholder_}, this);
    graph_->nodeSelected = [this](const Diagram::Node& node) { focus.selectNode(nodeFacts(node)); };
    refreshOn(focus, &Focus::tasksChanged);
  }

 private:
  void refresh() override {
    const std::string key = focus.task().key;
    if (std::exchange(shown_, key) == key && !key.empty()) return;
    job_.cancel();
    if (key.empty()) return placeholder_->showMessage("No task is selected", "Select a task to see what it computes.");
    job_.start([session = workspace.session(), models = workspace.models(),
                key](const std::stop_token&) { return findTask(*session, models, key); },
               [this](const std::optional<Task>& task) {
                 if (!task) {
                   return placeholder_->showMessage(
                       "This task has no DAG", "It was imported from a log that holds only its key and its trials.");
                 }
                 placeholder_->showContent();
                 name_->setText(qt(task->name));
                 text_->setCode(qt(to_text(task->dag)));
                 graph_->setSource([task] { return task_diagram(*task); });
               },
               [this](const QString& cause) { placeholder_->showMessage("The task cannot be read", cause); });
  }

  std::string shown_;
  ElidedLabel* name_ = new ElidedLabel(QFont::Medium);
  GraphPanel* graph_ = new GraphPanel(name_, true);
  CodeView* text_ = new CodeView(Language::Formula);
  Placeholder* placeholder_ = nullptr;
  Job job_;
};

}  // namespace

QWidget* makeModelPage(Context& context) { return new ModelPage(context); }

QWidget* makeDagPage(Context& context) { return new DagPage(context); }

}  // namespace tilesmith::ui
