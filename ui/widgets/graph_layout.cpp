#include "widgets/graph_layout.h"

#include <QFontMetricsF>
#include <QProcess>
#include <algorithm>
#include <map>

#include "base/cancel.h"
#include "base/error.h"
#include "theme/theme.h"
#include "theme/units.h"

namespace tilesmith::ui {
namespace {

constexpr int mostUnfolded = 400;  // nodes
constexpr int groupsWanted = 60;
constexpr int leastGroup = 16;
constexpr int mostReaders = 8;  // of a node, before its further readers get stubs
constexpr double pointsPerInch = 72;
constexpr double widestName = 230, widestTitle = 380, widestFormula = 270, timeRoom = 58;

bool isOperation(const Diagram::Node& node) { return node.kind == Diagram::Node::Kind::Operation; }

class Folder {
 public:
  Folder(const Diagram& diagram, const std::set<NodeRange>& opened) : diagram_(diagram), opened_(opened) {
    layout_.boxOf.resize(diagram.nodes.size());
    countCrossings();
    fold({0, static_cast<int>(diagram.nodes.size())});
    addWires();
  }
  GraphLayout take() { return std::move(layout_); }

 private:
  const Diagram::Node& node(int i) const { return diagram_.nodes[static_cast<size_t>(i)]; }

  // How many tensors are alive just before each node.
  void countCrossings() {
    std::vector<int> lastReader(diagram_.nodes.size(), -1);
    for (const Diagram::Edge& edge : diagram_.edges) {
      int& last = lastReader[static_cast<size_t>(edge.from)];
      last = std::max(last, edge.to);
    }
    crossings_.assign(diagram_.nodes.size() + 1, 0);
    for (size_t i = 0; i < lastReader.size(); ++i) {
      if (lastReader[i] < 0) continue;
      ++crossings_[i + 1];
      --crossings_[static_cast<size_t>(lastReader[i]) + 1];
    }
    for (size_t i = 1; i < crossings_.size(); ++i) crossings_[i] += crossings_[i - 1];
    // So that no cut goes through a body, if it can be helped.
    for (const Diagram::Body& body : diagram_.bodies) {
      for (int i = body.first + 1; i < body.end; ++i) crossings_[static_cast<size_t>(i)] += mostUnfolded;
    }
  }

  // The outermost that starts with this node, and ends within the range.
  const Diagram::Body* closedBody(int first, int end) const {
    const auto found = std::find_if(diagram_.bodies.rbegin(), diagram_.bodies.rend(), [&](const Diagram::Body& body) {
      return body.first == first && body.end <= end && !opened_.contains({body.first, body.end});
    });
    return found != diagram_.bodies.rend() ? &*found : nullptr;
  }

  void fold(NodeRange range) {
    const auto [begin, end] = range;
    if (end - begin <= mostUnfolded) {
      for (int i = begin; i < end;) {
        const Diagram::Body* body = closedBody(i, end);
        body != nullptr ? addGroup({i, body->end}, qt(body->title)) : addNode(i);
        i = body != nullptr ? body->end : i + 1;
      }
      return;
    }
    const int size = std::max(leastGroup, (end - begin) / groupsWanted);
    for (int first = begin; first < end;) {
      const auto cuts = crossings_.begin() + first;
      const int last = end - first <= 3 * size
                           ? end
                           : static_cast<int>(std::min_element(cuts + size, cuts + 3 * size) - crossings_.begin());
      opened_.contains({first, last}) ? fold({first, last}) : addGroup({first, last});
      first = last;
    }
  }

  void addNode(int i) {
    layout_.boxOf[static_cast<size_t>(i)] = static_cast<int>(layout_.boxes.size());
    GraphBox box{.nodes = {i, i + 1}, .title = qt(node(i).title).simplified()};
    if (!node(i).detail.empty()) box.lines << qt(node(i).detail).simplified();
    if (!node(i).fallback.empty()) box.lines << "In float32: " + qt(node(i).fallback).simplified();
    layout_.boxes.push_back(std::move(box));
  }

  void addGroup(NodeRange range, const QString& title = {}) {
    std::map<std::string, int> counts;
    int total = 0;
    for (int i = range.first; i < range.second; ++i) {
      if (!isOperation(node(i))) addNode(i);
    }
    for (int i = range.first; i < range.second; ++i) {
      if (!isOperation(node(i))) continue;
      layout_.boxOf[static_cast<size_t>(i)] = static_cast<int>(layout_.boxes.size());
      ++counts[node(i).title.substr(0, node(i).title.find(' '))];
      ++total;
    }
    if (total == 0) return;
    std::multimap<int, std::string, std::greater<>> commonest;
    for (const auto& [kind, count] : counts) commonest.emplace(count, kind);
    QStringList parts;
    for (const auto& [count, kind] : commonest) parts << QString::number(count) + ' ' + qt(kind);
    layout_.boxes.push_back({GraphBox::Kind::Group,
                             range,
                             title.isEmpty() ? plural(total, "node") : title,
                             {parts.join(", ").simplified()}});
  }

  void addWires() {
    std::map<int, std::map<int, const Diagram::Edge*>> readers;
    for (const Diagram::Edge& edge : diagram_.edges) {
      const int from = layout_.boxOf[static_cast<size_t>(edge.from)], to = layout_.boxOf[static_cast<size_t>(edge.to)];
      if (from != to) readers[from].emplace(to, &edge);
    }
    for (const auto& [from, edges] : readers) {
      std::set<std::string> shown{"?"};
      for (const auto& [to, edge] : edges) {
        int source = from;
        if (edges.size() > mostReaders && to != edges.begin()->first) {
          source = static_cast<int>(layout_.boxes.size());
          layout_.boxes.push_back(
              {GraphBox::Kind::Stub, {edge->from, edge->from + 1}, qt(node(edge->from).title).simplified()});
        }
        layout_.wires.push_back({source, to, shown.insert(edge->label).second ? qt(edge->label) : QString()});
      }
    }
  }

  const Diagram& diagram_;
  const std::set<NodeRange>& opened_;
  std::vector<int> crossings_;
  GraphLayout layout_;
};

QStringList wrapped(const QString& text, const QFontMetricsF& metrics) {
  constexpr int mostLines = 12;
  QStringList lines;
  for (const QString& word : text.split(' ')) {
    const bool fits = !lines.isEmpty() && metrics.horizontalAdvance(lines.back() + ' ' + word) <= widestFormula;
    if (fits || lines.size() == mostLines) {
      lines.back() += ' ' + word;
    } else {
      lines << (lines.isEmpty() ? word : "  " + word);
    }
  }
  return lines;
}

void measure(GraphBox& box, const GraphFonts& fonts) {
  const QFontMetricsF title(fonts.title), detail(fonts.detail);
  box.title = title.elidedText(box.title, Qt::ElideMiddle, widestTitle);
  const bool stub = box.kind == GraphBox::Kind::Stub;
  double width = title.horizontalAdvance(box.title) + (stub || fonts.wraps ? 0 : timeRoom);
  if (fonts.wraps && !box.lines.isEmpty()) box.lines = wrapped(box.lines.front(), detail);
  for (QString& line : box.lines) {
    line = fonts.wraps ? detail.elidedText(line, Qt::ElideRight, widestFormula + 1)
                       : detail.elidedText(line, box.kind == GraphBox::Kind::Group ? Qt::ElideRight : Qt::ElideMiddle,
                                           std::max(width, widestName));
    width = std::max(width, detail.horizontalAdvance(line));
  }
  box.area.setSize(
      {width + 2 * boxPadding, boxLineHeight * static_cast<double>(1 + box.lines.size()) + (stub ? 4 : 11)});
}

QByteArray dotSource(const GraphLayout& layout) {
  std::string source = "digraph {\nnodesep=0.35; ranksep=0.5;\n";
  if (layout.boxes.size() > 150) source += "nslimit=4; mclimit=0.3;\n";
  if (layout.wires.size() > 1200) source += "nslimit=1; splines=line;\n";
  source += "node [shape=box, fixedsize=true, label=\"\"];\nedge [arrowhead=none];\n";
  for (size_t i = 0; i < layout.boxes.size(); ++i) {
    const QSizeF size = layout.boxes[i].area.size() / pointsPerInch;
    source += fmt::format("{} [width={:.3f}, height={:.3f}];\n", i, size.width(), size.height());
  }
  // Wires from inputs and stubs give way, so that the main path runs straight.
  std::vector<bool> fed(layout.boxes.size());
  for (const GraphWire& wire : layout.wires) fed[static_cast<size_t>(wire.to)] = true;
  for (const GraphWire& wire : layout.wires) {
    source += fmt::format("{} -> {} [weight={}];\n", wire.from, wire.to, fed[static_cast<size_t>(wire.from)] ? 4 : 1);
  }
  return QByteArray::fromStdString(source + "}\n");
}

QByteArray runDot(const QByteArray& source, const std::stop_token& stop) {
  QProcess dot;
  dot.start("dot", {"-Tplain"});
  if (!dot.waitForStarted()) fail("Graphviz's dot cannot be started. Install the graphviz package.");
  dot.write(source);
  dot.closeWriteChannel();
  while (dot.state() != QProcess::NotRunning && !dot.waitForFinished(20)) {
    if (stop.stop_requested()) dot.kill();
  }
  throw_if_stopped(stop);
  if (dot.exitStatus() != QProcess::NormalExit || dot.exitCode() != 0) {
    fail("Graphviz's dot failed: {}", dot.readAllStandardError().left(300).toStdString());
  }
  return dot.readAllStandardOutput();
}

// The lines are "node NAME X Y ..." and "edge FROM TO COUNT X Y X Y ...", in inches, with y upwards.
void readPositions(GraphLayout& layout, const QByteArray& plain) {
  std::map<std::pair<int, int>, GraphWire*> wires;
  for (GraphWire& wire : layout.wires) wires[{wire.from, wire.to}] = &wire;
  for (const QByteArray& line : plain.split('\n')) {
    const QByteArrayList words = line.split(' ');
    const auto point = [&](int i) {
      return QPointF(words.value(i).toDouble(), -words.value(i + 1).toDouble()) * pointsPerInch;
    };
    if (words.front() == "node") layout.boxes.at(words.value(1).toUInt()).area.moveCenter(point(2));
    if (words.front() != "edge") continue;
    QPainterPath& path = wires.at({words.value(1).toInt(), words.value(2).toInt()})->path;
    path.moveTo(point(4));
    for (int i = 6; i + 4 < 4 + 2 * words.value(3).toInt(); i += 6) path.cubicTo(point(i), point(i + 2), point(i + 4));
  }
}

// Each label takes the first place on or beside its wire where it covers no box and no other label. Short wires have
// the fewest places, so they choose first. A label that finds none is left out.
void placeLabels(GraphLayout& layout, const QFontMetricsF& metrics) {
  constexpr double height = 13, first = 24, step = height + 2, farthest = 400;
  std::vector<QRectF> taken;
  for (const GraphBox& box : layout.boxes) taken.push_back(box.area.adjusted(-2, -4, 4, 1));
  std::multimap<double, GraphWire*> byLength;
  for (GraphWire& wire : layout.wires) {
    if (!wire.label.isEmpty() && !wire.path.isEmpty()) byLength.emplace(wire.path.length(), &wire);
  }
  const auto freePlace = [&](const GraphWire& wire, double length) {
    QRectF area(0, 0, metrics.horizontalAdvance(wire.label) + 6, height);
    for (const double side : {0.0, 0.5, -0.5}) {
      for (int i = 0; i == 0 || first + i * step < std::min(length - 8, farthest); ++i) {
        const double along = std::min(first, 0.42 * length) + i * step;
        area.moveCenter(wire.path.pointAtPercent(wire.path.percentAtLength(along)) + QPointF(side * area.width(), 0));
        if (std::ranges::none_of(taken, [&](const QRectF& other) { return other.intersects(area); })) return area;
      }
    }
    return QRectF();
  };
  for (const auto& [length, wire] : byLength) taken.push_back(wire->labelArea = freePlace(*wire, length));
}

QFont pixelFont(QFont font, int size) {
  font.setPixelSize(size);
  font.setHintingPreference(QFont::PreferNoHinting);
  return font;
}

}  // namespace

GraphFonts::GraphFonts(bool formulas)
    : title(pixelFont(scaledFont(1, QFont::Medium), 13)),
      detail(pixelFont(formulas ? codeFont() : scaledFont(1), 11)),
      label(pixelFont(scaledFont(1), 11)),
      wraps(formulas) {}

GraphLayout foldGraph(const Diagram& diagram, const std::set<NodeRange>& opened) {
  return Folder(diagram, opened).take();
}

void placeGraph(GraphLayout& layout, const GraphFonts& fonts, const std::stop_token& stop) {
  for (GraphBox& box : layout.boxes) measure(box, fonts);
  readPositions(layout, runDot(dotSource(layout), stop));
  placeLabels(layout, QFontMetricsF(fonts.label));
  for (const GraphBox& box : layout.boxes) layout.bounds |= box.area;
  for (const GraphWire& wire : layout.wires) layout.bounds |= wire.path.controlPointRect() | wire.labelArea;
  layout.bounds.adjust(-20, -20, 20, 20);
}

}  // namespace tilesmith::ui
