// Turns a diagram into placed boxes and wires. Graphviz is given only numbers, never a name from a model.
#pragma once

#include <QFont>
#include <QPainterPath>
#include <QStringList>
#include <set>
#include <stop_token>
#include <utility>
#include <vector>

#include "inspect/diagram.h"

namespace tilesmith::ui {

using NodeRange = std::pair<int, int>;  // from the first to just past the last

struct GraphBox {
  enum class Kind {
    Node,
    Group,  // stands for the operations of a range
    Stub,   // repeats a node that many read, beside one of its readers
  };

  Kind kind = Kind::Node;
  NodeRange nodes;
  QString title;
  QStringList lines;
  QRectF area;
};

struct GraphWire {
  int from = 0, to = 0;  // boxes
  QString label;         // on only one of the wires that carry a tensor
  QPainterPath path;
  QRectF labelArea;
};

struct GraphLayout {
  std::vector<GraphBox> boxes;
  std::vector<GraphWire> wires;
  std::vector<int> boxOf;  // by node
  QRectF bounds;
};

// In pixels, without hinting, so that text keeps its proportions at any zoom.
struct GraphFonts {
  explicit GraphFonts(bool formulas);

  QFont title, detail, label;
  bool wraps;  // details are shown whole, on several lines
};

constexpr double boxPadding = 10, boxLineHeight = 16;

// A large graph is cut into groups where few wires cross, and each body is one. Those in `opened` show what they hold.
GraphLayout foldGraph(const Diagram& diagram, const std::set<NodeRange>& opened);

// Runs dot, and blocks. Throws Cancelled if stopped, and UserError if dot fails.
void placeGraph(GraphLayout& layout, const GraphFonts& fonts, const std::stop_token& stop);

}  // namespace tilesmith::ui
