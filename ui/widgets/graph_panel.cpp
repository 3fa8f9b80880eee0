#include "widgets/graph_panel.h"

#include <algorithm>
#include <utility>

#include "theme/units.h"

namespace tilesmith::ui {

GraphPanel::GraphPanel(QWidget* heading, bool formulas, QWidget* side)
    : view_(new GraphView(formulas)),
      placeholder_(new Placeholder(view_)),
      search_(makeSearchBox("Find by name")),
      matches_(makeLabel({}, Tone::Muted)),
      collapse_(makeButton("Collapse", "collapse", [this] {
        opened_.clear();
        layOut(-1);
      })) {
  const auto save = [this] {
    askToSave(this, "Save the graph", "SVG (*.svg);;PNG (*.png)",
              [this](const QString& path) { return view_->save(path); });
  };
  makeColumn({makeStrip({heading, nullptr, collapse_, matches_, search_,
                         makeToolButton("zoom-out", "Zoom out (Ctrl+wheel)", [this] { view_->zoomBy(0.8); }),
                         makeToolButton("zoom-in", "Zoom in (Ctrl+wheel)", [this] { view_->zoomBy(1.25); }),
                         makeToolButton("fit", "Fit the whole graph", [this] { view_->fit(); }),
                         makeToolButton("save", "Save as SVG or PNG", save)}),
              side != nullptr ? makeSplit(Qt::Horizontal, {{placeholder_, 9}, {side, 5}}) : placeholder_},
             this);
  collapse_->hide();
  search_->setVisible(!formulas);
  connect(search_, &QLineEdit::returnPressed, this, &GraphPanel::search);
  connect(search_, &QLineEdit::textChanged, this, [this] {
    found_ = -1;
    search();
  });
  view_->clicked = [this](const GraphBox& box) {
    if (box.kind != GraphBox::Kind::Group) nodeSelected(diagram_->nodes[static_cast<size_t>(box.nodes.first)]);
  };
  view_->menuRequested = [this](const GraphBox& box, const QPoint& position) {
    if (!fillMenu || !diagram_ || box.kind == GraphBox::Kind::Group) return;
    auto* menu = new QMenu(this);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    fillMenu(diagram_->nodes[static_cast<size_t>(box.nodes.first)], *menu);
    menu->popup(position);
  };
  view_->doubleClicked = [this](const GraphBox& box) {
    if (box.kind == GraphBox::Kind::Group) {
      opened_.insert(box.nodes);
      layOut(box.nodes.first);
    } else if (nodeOpened) {
      nodeOpened(diagram_->nodes[static_cast<size_t>(box.nodes.first)]);
    }
  };
}

void GraphPanel::setSource(std::function<Diagram()> make) {
  make_ = std::move(make);
  diagram_.reset();
  opened_.clear();
  found_ = -1;
  awaited_ = {};
  matches_->clear();
  layOut(-1);
}

void GraphPanel::layOut(int thenShow) {
  collapse_->setVisible(!opened_.empty());
  placeholder_->showMessage("Laying out the graph…", {}, "Cancel", [this] {
    job_.cancel();
    placeholder_->showMessage("The layout was cancelled", {}, "Lay out again", [this] { layOut(-1); });
  });
  job_.start(
      [make = make_, diagram = diagram_, opened = opened_, fonts = view_->fonts()](const std::stop_token& stop) {
        PlacedGraph graph{diagram ? diagram : std::make_shared<const Diagram>(make())};
        graph.layout = foldGraph(*graph.diagram, opened);
        placeGraph(graph.layout, fonts, stop);
        return graph;
      },
      [this, thenShow](PlacedGraph graph) {
        if (graph.layout.boxes.empty()) return placeholder_->showMessage("There is nothing to draw");
        diagram_ = graph.diagram;
        placeholder_->showContent();
        view_->setGraph(std::move(graph));
        if (thenShow >= 0) showNode(thenShow);
        if (awaited_) findNext(std::exchange(awaited_, {}));
      },
      [this](const QString& cause) { placeholder_->showMessage("The graph cannot be drawn", cause); });
}

// Opens the groups that hide it.
void GraphPanel::showNode(int node) {
  const GraphLayout& layout = view_->graph().layout;
  const GraphBox& box = layout.boxes[static_cast<size_t>(layout.boxOf[static_cast<size_t>(node)])];
  if (box.kind != GraphBox::Kind::Group) return view_->showNode(node);
  opened_.insert(box.nodes);
  layOut(node);
}

void GraphPanel::findNext(const std::function<bool(const Diagram::Node&)>& wanted) {
  if (!diagram_) return;
  std::vector<int> all;
  for (size_t i = 0; i < diagram_->nodes.size(); ++i) {
    if (wanted(diagram_->nodes[i])) all.push_back(static_cast<int>(i));
  }
  matches_->setText("No match");
  if (all.empty()) return;
  auto next = std::ranges::upper_bound(all, found_);
  if (next == all.end()) next = all.begin();
  found_ = *next;
  matches_->setText(QString("%1 of %2").arg(next - all.begin() + 1).arg(all.size()));
  showNode(found_);
  nodeSelected(diagram_->nodes[static_cast<size_t>(found_)]);
}

void GraphPanel::findWhenDrawn(std::function<bool(const Diagram::Node&)> wanted) {
  if (diagram_) return findNext(wanted);
  awaited_ = std::move(wanted);
}

void GraphPanel::search() {
  const QString text = search_->text().trimmed();
  if (text.isEmpty()) return matches_->clear();
  findNext([&](const Diagram::Node& node) {
    return qt(node.title + '\n' + node.detail + '\n' + node.names).contains(text, Qt::CaseInsensitive);
  });
}

std::vector<Fact> nodeFacts(const Diagram::Node& node) {
  std::vector<Fact> facts{{"Node", node.title + (node.detail.empty() ? "" : "   " + node.detail)}};
  if (!node.unsupported.empty()) facts.push_back({"Unsupported", node.unsupported});
  facts.insert(facts.end(), node.attributes.begin(), node.attributes.end());
  return facts;
}

}  // namespace tilesmith::ui
