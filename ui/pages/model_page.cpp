// The Model page: the whole graph beside its properties, with its problems and the means to cut it.
#include <QApplication>
#include <QClipboard>
#include <QMenu>
#include <algorithm>
#include <array>

#include "inspect/model_facts.h"
#include "pages/page.h"
#include "pages/pages.h"
#include "session/cut_offers.h"
#include "theme/units.h"
#include "widgets/graph_panel.h"
#include "widgets/node_panel.h"

namespace tilesmith::ui {
namespace {

using Names = std::vector<std::string>;

std::vector<Detail> problemsOf(const Model& model) {
  if (!model.imported) return {};
  const Graph& graph = model.imported->graph;
  std::vector<Detail> problems;
  for (const std::string& line : model.imported->unsupported) problems.push_back({"Unsupported", qt(line), Tone::Bad});
  std::string lastInput;
  for (const UnboundSize& size : model.imported->unbound) {
    if (std::exchange(lastInput, size.input) == size.input) continue;
    problems.push_back({"Unknown size", qt(size.input + ": " + size.declared), Tone::Warning});
  }
  for (const Fallback& fallback : model.program.fallbacks) {
    const std::string label = node_label(graph, graph.nodes.at(static_cast<size_t>(fallback.node)));
    problems.push_back({"In float32", qt(label + ": " + fallback.reason), Tone::Warning});
  }
  for (const std::string& line : model.imported->warnings) problems.push_back({"Warning", qt(line), Tone::Warning});
  for (const std::string& line : model.imported->notices) problems.push_back({"Notice", qt(line)});
  return problems;
}

std::vector<Detail> detailsOf(const Diagram::Node& node) {
  std::vector<Detail> details;
  const bool isTensor = node.kind != Diagram::Node::Kind::Operation;
  if (!node.detail.empty())
    details.push_back({isTensor ? "Type" : node.origin >= 0 ? "Name" : "Nodes", qt(node.detail)});
  if (!node.unsupported.empty()) details.push_back({"Unsupported", qt(node.unsupported), Tone::Bad});
  if (!node.fallback.empty()) details.push_back({"In float32", qt(node.fallback), Tone::Warning});
  for (const Fact& fact : node.attributes) details.push_back({qt(fact.name), qt(fact.value)});
  return details;
}

QString listText(const Names& names) {
  QStringList texts;
  for (const std::string& name : names) texts << qt(name);
  return texts.join(", ");
}

Names joined(Names names, const Names& more) {
  for (const std::string& name : more) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

// Those that are computed when the model runs, and that something reads.
Names liveNames(const ImportedModel& model, const std::vector<ValueId>& values) {
  Names names;
  for (const ValueId value : values) {
    if (!value.valid() || model.is_constant(value)) continue;
    const auto reads = [&](const GraphNode& node) { return std::ranges::count(node.inputs, value) > 0; };
    if (std::ranges::count(model.graph.outputs, value) > 0 || std::ranges::any_of(model.graph.nodes, reads))
      names = joined(names, {model.graph[value].name});
  }
  return names;
}

class ModelPage : public Page {
 public:
  explicit ModelPage(Context& shared) : Page(shared, "Model") {
    problemTable_->setPlain();
    cutText_->setObjectName("cut");
    problemBox_ =
        makeColumn({makeStrip({makeHeading("Problems"), advice_, next_, sizes_}), offerStrip_, problemTable_});
    setTone(advice_, Tone::Muted);
    QWidget* top = makeColumn({cutStrip_, graph_});
    placeholder_ = new Placeholder(makeSplit(Qt::Vertical, {{top, 3}, {problemBox_, 1}}));
    makeColumn({placeholder_}, this);
    graph_->nodeSelected = [this](const Diagram::Node& node) {
      if (!node.tasks.empty()) focus.selectTasks({node.tasks.front()});
      panel_->showNode(qt(node.title), detailsOf(node), node.origin);
    };
    graph_->nodeOpened = [this](const Diagram::Node& node) {
      if (!node.tasks.empty()) Q_EMIT context.pageRequested("DAG");
    };
    graph_->fillMenu = [this](const Diagram::Node& node, QMenu& menu) { fillMenu(node, menu); };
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
    graph_->view().setCallTimes(callTimes(*workspace.document()), workspace.benchmarkIsCurrent() ? Time::Basis::Measured
                                                                  : model->varies() ? Time::Basis::Estimated
                                                                                    : Time::Basis::Corrected);
    graph_->view().setLitTasks(focus.tasks());
  }

  void show(const ModelPtr& model) {
    shown_ = model;
    sized_ = workspace.document()->sized;
    forms_->setTabVisible(0, model->imported.has_value());
    forms_->setCurrentIndex(!model->imported || model->is_complete() ? forms_->currentIndex() : 0);
    problems_->replace(problemsOf(*model));
    problemBox_->setVisible(problems_->rowCount() > 0);
    next_->setVisible(model->imported && (!model->imported->unsupported.empty() || !model->program.fallbacks.empty()));
    sizes_->setVisible(!model->is_complete());
    advice_->setText(model->is_complete() ? "" : "The listed tasks can be tuned, but the model cannot be exported.");
    panel_->showModel(model);
    showCut();
    draw();
  }

  void draw() {
    if (!shown_) return;
    graph_->setSource([model = shown_, sized = sized_, imported = forms_->currentIndex() == 0] {
      return imported && model->imported ? imported_diagram(*model->imported, *sized, model->sizes)
                                         : fused_diagram(*sized);
    });
  }

  void showCut() {
    const Cut cut = Cut::of(shown_->options.bindings);
    cutStrip_->setVisible(!cut.empty());
    cutText_->setText("Cut" + (cut.start_at.empty() ? "" : " from " + listText(cut.start_at)) +
                      (cut.stop_at.empty() ? "" : " to " + listText(cut.stop_at)));
    offerStrip_->hide();
    offerer_.start([model = shown_](const std::stop_token&) { return offer_cuts(*model); },
                   [this](std::vector<CutOffer> offers) {
                     offers_ = std::move(offers);
                     offerStrip_->setVisible(!offers_.empty());
                     for (size_t i = 0; i < offerButtons_.size(); ++i) {
                       offerButtons_[i]->setVisible(i < offers_.size());
                       if (i >= offers_.size()) continue;
                       offerButtons_[i]->setText("Open only " + qt(offers_[i].summary));
                       offerButtons_[i]->setToolTip(plainTip(listText(offers_[i].cut.words()).replace(", ", " ")));
                     }
                   },
                   workspace.reporter("Cannot look for a cut"));
  }

  void fillMenu(const Diagram::Node& drawn, QMenu& menu) {
    const QString name = qt(drawn.origin >= 0 && !drawn.detail.empty() ? drawn.detail : drawn.title);
    menu.addAction("Copy its name", [name] { QApplication::clipboard()->setText(name); });
    if (drawn.origin < 0) return;
    const ImportedModel& model = *shown_->imported;
    const GraphNode& node = model.graph.nodes.at(static_cast<size_t>(drawn.origin));
    const Names inputs = liveNames(model, node.inputs), results = liveNames(model, node.outputs);
    const Cut now = Cut::of(shown_->options.bindings);
    Names outputs;
    for (const ValueId output : model.graph.outputs) outputs.push_back(model.graph[output].name);
    const auto offer = [&](const QString& text, const char* id, const Names& tensors, const Cut& wanted) {
      QAction* action = menu.addAction(text, [this, cut = without_idle_starts(model.graph, wanted)] { openCut(cut); });
      action->setObjectName(id);
      action->setEnabled(!tensors.empty());
    };
    menu.addSeparator();
    offer("Start at this node", "startAt", inputs, {joined(now.start_at, inputs), now.stop_at});
    offer("Start after it", "startAfter", results, {joined(now.start_at, results), now.stop_at});
    menu.addSeparator();
    offer("Stop before this node", "stopBefore", inputs, {now.start_at, inputs});
    offer("Stop after it", "stopAfter", results, {now.start_at, results});
    offer("Add its result to the outputs", "addOutput", results, {now.start_at, joined(outputs, results)});
  }

  void openCut(const Cut& cut) {
    if (workspace.model() == shown_) Q_EMIT context.reopeningRequested(workspace.document()->request.withCut(cut));
  }

  // Inside the model if it has been benchmarked as it stands, or else each task's best trial.
  std::vector<double> callTimes(const Document& document) const {
    if (workspace.benchmarkIsCurrent()) return workspace.benchmark()->profile.call_ms;
    std::vector<double> taskMs, callMs;
    const Program& program = *document.sized;
    std::vector<double> calls(program.tasks.size());  // fewer than a task's weight, if that counts trips
    for (const Call& call : program.calls) ++calls[call.task.index()];
    for (const Task& task : program.tasks) {
      const TaskRow* row = workspace.snapshot().task(task.key);
      const double runsOfACall = document.runs.at(taskMs.size()) / std::max(calls[taskMs.size()], 1.0);
      taskMs.push_back(row != nullptr ? runsOfACall * row->standing.chosen_ms() : 0);
    }
    for (const Call& call : program.calls) callMs.push_back(taskMs[call.task.index()]);
    return callMs;
  }

  ModelPtr shown_;
  std::shared_ptr<const Program> sized_;  // its run at the sizes of the figures
  std::vector<CutOffer> offers_;
  QTabBar* forms_ = makeTabBar({"As imported", "As fused"}, "graphForm", [this] { draw(); });
  NodePanel* panel_ = new NodePanel;
  GraphPanel* graph_ = new GraphPanel(forms_, false, panel_);
  ElidedLabel* cutText_ = new ElidedLabel;
  QWidget* cutStrip_ = makeStrip({cutText_, makeButton("Open the whole model", "uncut", [this] { openCut({}); })});
  DetailModel* problems_ = new DetailModel(this, 13);
  TableView* problemTable_ = new TableView(problems_, "problems");
  ElidedLabel* advice_ = new ElidedLabel;
  QPushButton* next_ = makeButton("Find the next node", "nextUnsupported", [this] {
    graph_->findNext([](const Diagram::Node& node) { return !node.unsupported.empty() || !node.fallback.empty(); });
  });
  QPushButton* sizes_ = makeButton("Inputs…", "setSizes", [this] { Q_EMIT context.sizesRequested(); });
  std::array<QPushButton*, 2> offerButtons_{makeButton({}, "offeredCut", [this] { openCut(offers_.at(0).cut); }),
                                            makeButton({}, "offeredCut", [this] { openCut(offers_.at(1).cut); })};
  QWidget* offerStrip_ = makeStrip(
      {makeLabel("To leave out unsupported nodes", Tone::Muted), offerButtons_[0], offerButtons_[1], nullptr});
  QWidget* problemBox_ = nullptr;
  Placeholder* placeholder_ = nullptr;
  Job offerer_;
};

}  // namespace

QWidget* makeModelPage(Context& context) { return new ModelPage(context); }

}  // namespace tilesmith::ui
