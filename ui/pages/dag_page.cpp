// The DAG page: one task's stages, and their formulas.
#include "compute/printer.h"
#include "pages/page.h"
#include "pages/pages.h"
#include "theme/units.h"
#include "widgets/code_view.h"
#include "widgets/graph_panel.h"

namespace tilesmith::ui {
namespace {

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

QWidget* makeDagPage(Context& context) { return new DagPage(context); }

}  // namespace tilesmith::ui
