// A graph with its controls: search, zoom and saving. It makes and lays out diagrams in the background.
#pragma once

#include <QMenu>
#include <QWidget>
#include <functional>

#include "bridge/job.h"
#include "widgets/controls.h"
#include "widgets/graph_view.h"

namespace tilesmith::ui {

class GraphPanel : public QWidget {
 public:
  // `heading` starts the row of controls. With `formulas`, a node's detail is shown whole. `side` goes beside the
  // graph.
  GraphPanel(QWidget* heading, bool formulas, QWidget* side = nullptr);

  void setSource(std::function<Diagram()> make);  // called on another thread
  // Selects the next node for which `wanted` holds, going round at the end.
  void findNext(const std::function<bool(const Diagram::Node&)>& wanted);
  // The same, now or once the graph has been laid out.
  void findWhenDrawn(std::function<bool(const Diagram::Node&)> wanted);
  GraphView& view() { return *view_; }

  std::function<void(const Diagram::Node&)> nodeSelected, nodeOpened;
  std::function<void(const Diagram::Node&, QMenu&)> fillMenu;

 private:
  void layOut(int thenShow);
  void showNode(int node);
  void search();

  GraphView* view_;
  Placeholder* placeholder_;
  QLineEdit* search_;
  QLabel* matches_;
  QPushButton* collapse_;
  std::function<Diagram()> make_;
  std::function<bool(const Diagram::Node&)> awaited_;
  std::shared_ptr<const Diagram> diagram_;  // null until it has been laid out
  std::set<NodeRange> opened_;
  int found_ = -1;
  Job job_;
};

// The node's attributes, under what its box shows.
std::vector<Fact> nodeFacts(const Diagram::Node& node);

}  // namespace tilesmith::ui
