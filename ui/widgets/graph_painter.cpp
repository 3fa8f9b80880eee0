#include "widgets/graph_painter.h"

#include <QImage>
#include <QSaveFile>
#include <QSvgGenerator>
#include <algorithm>
#include <cmath>
#include <set>

#include "theme/theme.h"
#include "theme/units.h"

namespace tilesmith::ui {
namespace {

constexpr double leastLegibleZoom = 0.3;

void paintWire(QPainter& painter, const GraphWire& wire) {
  const QColor color = theme().faint;
  painter.strokePath(wire.path, QPen(color, 1.2));
  const QPointF tip = wire.path.currentPosition();
  QLineF back(tip, wire.path.pointAtPercent(std::max(0.0, 1 - 6 / wire.path.length())));
  back.setLength(8);
  const QPointF side = QPointF(-back.dy(), back.dx()) * 0.42;
  painter.setPen(Qt::NoPen);
  painter.setBrush(color);
  painter.drawPolygon(QPolygonF({tip, back.p2() + side, back.p2() - side}));
}

void paintFrame(QPainter& painter, const GraphBox& box, const BoxLook& look, Diagram::Node::Kind kind) {
  using Kind = Diagram::Node::Kind;
  const Theme& colors = theme();
  const bool tensor = box.kind != GraphBox::Kind::Group && kind != Kind::Operation;
  const QColor hue = kind == Kind::Input ? colors.teal : kind == Kind::Output ? colors.violet : colors.faint;
  QPen pen(tensor ? blend(colors.surface, hue, 0.6) : blend(colors.border, colors.faint, 0.5), 1);
  QColor fill = tensor ? blend(colors.surface, hue, 0.12) : heatColor(look.heat);
  if (box.kind == GraphBox::Kind::Stub) pen.setStyle(Qt::DashLine);
  if (look.fallback) pen = QPen(colors.warning, 2, Qt::DashLine);
  if (look.lit) pen = QPen(colors.accent, 2);
  if (look.unsupported) {
    pen = QPen(colors.bad, 2);
    fill = colors.removed;
  }
  painter.setPen(pen);
  painter.setBrush(fill);
  const double radius = tensor ? 12 : 6;
  if (box.kind == GraphBox::Kind::Group) painter.drawRoundedRect(box.area.translated(4, -4), radius, radius);
  painter.drawRoundedRect(box.area, radius, radius);
}

void paintText(QPainter& painter, const GraphBox& box, const BoxLook& look, const GraphFonts& fonts, bool centred) {
  const Theme& colors = theme();
  const double top = box.area.center().y() - boxLineHeight * static_cast<double>(1 + box.lines.size()) / 2;
  QRectF line(box.area.left() + boxPadding, top, box.area.width() - 2 * boxPadding, boxLineHeight);
  const int flags = Qt::AlignVCenter | Qt::TextDontClip;
  const int side = centred ? Qt::AlignHCenter : Qt::AlignLeft;
  painter.setFont(fonts.title);
  painter.setPen(look.unsupported ? colors.bad : colors.text);
  painter.drawText(line, flags | side, box.title);
  painter.setFont(fonts.detail);
  painter.setPen(blend(colors.muted, colors.text, fonts.wraps ? 0.7 : look.heat));
  if (look.ms > 0) painter.drawText(line, flags | Qt::AlignRight, timeText(Time{look.ms, look.basis}));
  for (const QString& text : box.lines) {
    line.translate(0, boxLineHeight);
    if (look.fallback && box.kind == GraphBox::Kind::Node && &text == &box.lines.back()) painter.setPen(colors.warning);
    painter.drawText(line, flags | side, text);
  }
}

}  // namespace

std::vector<BoxLook> looksOf(const PlacedGraph& graph, const std::vector<double>& callMs, Time::Basis basis,
                             const std::vector<std::string>& litTasks) {
  std::vector<BoxLook> looks(graph.layout.boxes.size(), {.basis = basis});
  if (!graph.diagram) return looks;
  const std::set<std::string> lit(litTasks.begin(), litTasks.end());
  std::vector<int> lastBox(callMs.size(), -1);
  double hottest = 0;
  for (size_t i = 0; i < graph.diagram->nodes.size(); ++i) {
    const Diagram::Node& node = graph.diagram->nodes[i];
    const int box = graph.layout.boxOf[i];
    BoxLook& look = looks[static_cast<size_t>(box)];
    look.unsupported = look.unsupported || !node.unsupported.empty();
    look.fallback = look.fallback || !node.fallback.empty();
    for (const std::string& task : node.tasks) look.lit = look.lit || lit.contains(task);
    for (const int number : node.calls) {
      const auto call = static_cast<size_t>(number);
      if (call >= callMs.size() || lastBox[call] == box) continue;
      if (lastBox[call] < 0) look.ms += callMs[call];
      look.heat += callMs[call];
      lastBox[call] = box;
    }
    hottest = std::max(hottest, look.heat);
  }
  for (BoxLook& look : looks) look.heat = hottest > 0 ? look.heat / hottest : 0;
  return looks;
}

QColor heatColor(double heat) { return blend(blend(theme().surface, theme().hover, 0.45), theme().heat, 0.85 * heat); }

void paintGraph(QPainter& painter, const PlacedGraph& graph, const std::vector<BoxLook>& looks, const GraphFonts& fonts,
                const QRectF& visible) {
  const bool legible = painter.transform().m11() >= leastLegibleZoom;
  painter.setRenderHint(QPainter::Antialiasing);
  for (const GraphWire& wire : graph.layout.wires) {
    if (wire.path.isEmpty() || !visible.intersects(wire.path.controlPointRect().adjusted(-5, -5, 5, 5))) continue;
    legible ? paintWire(painter, wire) : painter.strokePath(wire.path, QPen(theme().faint, 0));
  }
  painter.setFont(fonts.label);
  painter.setPen(theme().muted);
  for (const GraphWire& wire : graph.layout.wires) {
    if (!legible || !visible.intersects(wire.labelArea)) continue;
    painter.fillRect(wire.labelArea, theme().surface);
    painter.drawText(wire.labelArea, Qt::AlignCenter | Qt::TextDontClip, wire.label);
  }
  for (size_t i = 0; i < looks.size(); ++i) {
    const GraphBox& box = graph.layout.boxes[i];
    if (!visible.intersects(box.area.adjusted(-5, -5, 5, 5))) continue;
    const auto kind = graph.diagram->nodes[static_cast<size_t>(box.nodes.first)].kind;
    paintFrame(painter, box, looks[i], kind);
    const bool centred = box.kind != GraphBox::Kind::Group && kind != Diagram::Node::Kind::Operation;
    if (legible) paintText(painter, box, looks[i], fonts, centred);
  }
}

bool saveGraph(const QString& path, const PlacedGraph& graph, const std::vector<BoxLook>& looks,
               const GraphFonts& fonts) {
  const QRectF& bounds = graph.layout.bounds;
  const auto paintOn = [&](QPaintDevice* device, double scale) {
    QPainter painter(device);
    painter.scale(scale, scale);
    painter.translate(-bounds.topLeft());
    painter.fillRect(bounds, theme().surface);
    paintGraph(painter, graph, looks, fonts, bounds);
  };
  QSaveFile file(path);
  if (bounds.isEmpty() || !file.open(QIODevice::WriteOnly)) return false;
  if (path.endsWith(".svg", Qt::CaseInsensitive)) {
    QSvgGenerator svg;
    svg.setOutputDevice(&file);
    svg.setTitle("Tilesmith");
    svg.setViewBox(QRectF({}, bounds.size()));
    paintOn(&svg, 1);
    return file.commit();
  }
  constexpr double longestSide = 32000, mostPixels = 6e7;  // what viewers still open
  const double scale = std::min({2.0, longestSide / std::max(bounds.width(), bounds.height()),
                                 std::sqrt(mostPixels / (bounds.width() * bounds.height()))});
  QImage image((bounds.size() * scale).toSize(), QImage::Format_RGB32);
  paintOn(&image, scale);
  return image.save(&file, "PNG") && file.commit();
}

}  // namespace tilesmith::ui
