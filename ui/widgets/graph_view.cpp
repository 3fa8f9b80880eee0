#include "widgets/graph_view.h"

#include <QMouseEvent>
#include <QToolTip>
#include <algorithm>
#include <cmath>

#include "theme/theme.h"
#include "theme/units.h"

namespace tilesmith::ui {
namespace {

constexpr double mostZoom = 3, comfortableZoom = 0.66;
constexpr double margin = 10;  // around the minimap and the legend

}  // namespace

GraphView::GraphView(bool formulas) : fonts_(formulas) {
  setObjectName("graph");
  setFocusPolicy(Qt::StrongFocus);
  setAttribute(Qt::WA_OpaquePaintEvent);
  setMinimumSize(160, 100);
}

void GraphView::setGraph(PlacedGraph graph) {
  const bool same = graph.diagram == graph_.diagram;
  graph_ = std::move(graph);
  looks_ = looksOf(graph_, callMs_, basis_, litTasks_);
  if (same) return centreOn(centre_);
  markedNode_ = -1;
  showBeginning();
}

void GraphView::setCallTimes(std::vector<double> callMs, Time::Basis basis) {
  if (callMs == callMs_) return;
  callMs_ = std::move(callMs);
  basis_ = basis;
  looks_ = looksOf(graph_, callMs_, basis_, litTasks_);
  update();
}

void GraphView::setLitTasks(std::vector<std::string> keys) {
  if (keys == litTasks_) return;
  litTasks_ = std::move(keys);
  looks_ = looksOf(graph_, callMs_, basis_, litTasks_);
  update();
  const GraphBox* first = nullptr;
  for (size_t i = 0; i < looks_.size(); ++i) {
    if (!looks_[i].lit) continue;
    if (visibleArea().intersects(graph_.layout.boxes[i].area)) return;
    if (first == nullptr) first = &graph_.layout.boxes[i];
  }
  if (first != nullptr) reveal(first->area);
}

void GraphView::showNode(int node) {
  markedNode_ = node;
  zoom_ = std::max(zoom_, comfortableZoom);
  reveal(graph_.layout.boxes[static_cast<size_t>(graph_.layout.boxOf.at(static_cast<size_t>(node)))].area);
}

void GraphView::zoomBy(double factor) { zoomAbout(QRectF(rect()).center(), zoom_ * factor); }

void GraphView::fit() {
  zoom_ = fittingZoom();
  centreOn(graph_.layout.bounds.center());
}

QPointF GraphView::positionOf(const QPointF& inGraph) const {
  return (inGraph - centre_) * zoom_ + QRectF(rect()).center();
}

QPointF GraphView::toGraph(const QPointF& position) const {
  return (position - QRectF(rect()).center()) / zoom_ + centre_;
}

QRectF GraphView::visibleArea() const { return {toGraph({0, 0}), QSizeF(size()) / zoom_}; }

double GraphView::fittingZoom() const {
  const QRectF& bounds = graph_.layout.bounds;
  return bounds.isEmpty() ? 1 : std::min({1.25, width() / bounds.width(), height() / bounds.height()});
}

const GraphBox* GraphView::boxAt(const QPointF& position) const {
  if (minimapArea().contains(position)) return nullptr;
  const QPointF point = toGraph(position);
  const auto& boxes = graph_.layout.boxes;
  const auto found = std::ranges::find_if(boxes, [&](const GraphBox& box) { return box.area.contains(point); });
  return found == boxes.end() ? nullptr : &*found;
}

// All of it if that can be read, or else its top.
void GraphView::showBeginning() {
  if (fittingZoom() >= comfortableZoom) {
    fit();
  } else {
    const QRectF& bounds = graph_.layout.bounds;
    zoom_ = std::clamp(width() / bounds.width(), 0.85, 1.0);
    centreOn({graph_.layout.boxes.front().area.center().x(), bounds.top()});
  }
  untouched_ = true;
}

void GraphView::zoomAbout(const QPointF& position, double zoom) {
  const QPointF anchor = toGraph(position);
  zoom_ = std::clamp(zoom, std::min(fittingZoom(), 0.5), mostZoom);
  centreOn(centre_ + anchor - toGraph(position));
}

void GraphView::centreOn(const QPointF& centre) {
  const QRectF& bounds = graph_.layout.bounds;
  const QSizeF spare = (bounds.size() - QSizeF(size()) / zoom_).expandedTo({0, 0}) / 2;
  const QPointF offset = centre - bounds.center();
  centre_ = bounds.center() + QPointF(std::clamp(offset.x(), -spare.width(), spare.width()),
                                      std::clamp(offset.y(), -spare.height(), spare.height()));
  untouched_ = false;
  update();
}

void GraphView::reveal(const QRectF& area) { centreOn(visibleArea().contains(area) ? centre_ : area.center()); }

QRectF GraphView::minimapArea() const {
  const QRectF& bounds = graph_.layout.bounds;
  if (bounds.isEmpty() || visibleArea().adjusted(-1, -1, 1, 1).contains(bounds)) return {};
  const QSizeF room(std::min(130.0, width() / 5.0), height() - 2 * margin);
  const QSizeF shape = bounds.size().scaled(room, Qt::KeepAspectRatio).expandedTo({44, 44});
  return {QPointF(width() - margin - shape.width(), margin), shape};
}

QTransform GraphView::minimapTransform() const {
  const QRectF& bounds = graph_.layout.bounds;
  const QRectF area = minimapArea().adjusted(3, 3, -3, -3);
  return QTransform::fromTranslate(area.left(), area.top())
      .scale(area.width() / bounds.width(), area.height() / bounds.height())
      .translate(-bounds.left(), -bounds.top());
}

void GraphView::paintMinimap(QPainter& painter) const {
  if (minimapArea().isEmpty()) return;
  const Theme& colors = theme();
  painter.setPen(colors.border);
  painter.setBrush(colors.window);
  painter.drawRoundedRect(minimapArea().toRect().toRectF().translated(0.5, 0.5), 4, 4);
  const QTransform transform = minimapTransform();
  for (size_t i = 0; i < looks_.size(); ++i) {
    QRectF dot = transform.mapRect(graph_.layout.boxes[i].area);
    dot.setSize(dot.size().expandedTo({1.5, 1.2}));
    const BoxLook& look = looks_[i];
    painter.fillRect(dot, look.unsupported ? colors.bad
                          : look.fallback  ? colors.warning
                          : look.lit       ? colors.accent
                                           : blend(colors.faint, colors.warning, look.heat));
  }
  painter.setPen(QPen(colors.accent, 1));
  painter.setBrush(translucent(colors.accent, 0.12));
  painter.drawRect(transform.mapRect(visibleArea() & graph_.layout.bounds));
}

void GraphView::paintLegend(QPainter& painter) const {
  if (std::ranges::none_of(looks_, [](const BoxLook& look) { return look.heat > 0; })) return;
  painter.setFont(fonts_.label);
  const QRectF area(margin, height() - margin - 22, 168, 22);
  painter.setPen(Qt::NoPen);
  painter.setBrush(translucent(theme().surface, 0.9));
  painter.drawRoundedRect(area, 4, 4);
  const QRectF bar = area.adjusted(54, 7, -62, -7);
  QLinearGradient shades(bar.topLeft(), bar.topRight());
  shades.setStops({{0, heatColor(0)}, {1, heatColor(1)}});
  painter.setBrush(shades);
  painter.drawRoundedRect(bar, 3, 3);
  painter.setPen(theme().muted);
  painter.drawText(area.adjusted(4, 0, 0, 0), Qt::AlignVCenter | Qt::AlignLeft, "Less time");
  painter.drawText(area.adjusted(0, 0, -4, 0), Qt::AlignVCenter | Qt::AlignRight, "More time");
}

void GraphView::paintEvent(QPaintEvent*) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().surface);
  if (!graph_.diagram) return;
  painter.translate(positionOf({0, 0}));
  painter.scale(zoom_, zoom_);
  paintGraph(painter, graph_, looks_, fonts_, visibleArea());
  if (markedNode_ >= 0) {
    const auto box = static_cast<size_t>(graph_.layout.boxOf[static_cast<size_t>(markedNode_)]);
    painter.setPen(QPen(translucent(theme().accent, 0.35), 4));
    painter.setBrush(Qt::NoBrush);
    painter.drawRoundedRect(graph_.layout.boxes[box].area.adjusted(-3, -3, 3, 3), 9, 9);
  }
  painter.resetTransform();
  paintMinimap(painter);
  paintLegend(painter);
}

bool GraphView::event(QEvent* event) {
  if (event->type() != QEvent::ToolTip) return QWidget::event(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  QString tip;
  if (const GraphBox* box = boxAt(help->pos())) {
    const Diagram::Node& node = graph_.diagram->nodes[static_cast<size_t>(box->nodes.first)];
    tip = box->kind == GraphBox::Kind::Group
              ? "Double-click to open"
              : qt(node.title + '\n' + node.detail + '\n' + node.unsupported + node.fallback).trimmed();
  }
  QToolTip::showText(help->globalPos(), plainTip(tip), this);
  return true;
}

void GraphView::resizeEvent(QResizeEvent*) { untouched_ ? showBeginning() : centreOn(centre_); }

void GraphView::wheelEvent(QWheelEvent* event) {
  const QPointF turn = event->angleDelta();
  if (event->modifiers() & Qt::ControlModifier) return zoomAbout(event->position(), zoom_ * std::pow(1.0015, turn.y()));
  centreOn(centre_ - (event->modifiers() & Qt::ShiftModifier ? turn.transposed() : turn) / zoom_);
}

void GraphView::keyPressEvent(QKeyEvent* event) {
  const double step = 60 / zoom_, page = 0.9 * height() / zoom_;
  switch (event->key()) {
    case Qt::Key_Plus:
    case Qt::Key_Equal: return zoomBy(1.25);
    case Qt::Key_Minus: return zoomBy(0.8);
    case Qt::Key_0: return fit();
    case Qt::Key_Home: return showBeginning();
    case Qt::Key_Left: return centreOn(centre_ - QPointF(step, 0));
    case Qt::Key_Right: return centreOn(centre_ + QPointF(step, 0));
    case Qt::Key_Up: return centreOn(centre_ - QPointF(0, step));
    case Qt::Key_Down: return centreOn(centre_ + QPointF(0, step));
    case Qt::Key_PageUp: return centreOn(centre_ - QPointF(0, page));
    case Qt::Key_PageDown: return centreOn(centre_ + QPointF(0, page));
    default: QWidget::keyPressEvent(event);
  }
}

void GraphView::mousePressEvent(QMouseEvent* event) {
  pressedAt_ = event->position();
  grabbed_ = toGraph(pressedAt_);
  onMinimap_ = minimapArea().contains(pressedAt_);
  if (onMinimap_) mouseMoveEvent(event);
}

void GraphView::mouseMoveEvent(QMouseEvent* event) {
  if (onMinimap_) return centreOn(minimapTransform().inverted().map(event->position()));
  setCursor(Qt::ClosedHandCursor);
  centreOn(centre_ + grabbed_ - toGraph(event->position()));
}

void GraphView::mouseReleaseEvent(QMouseEvent* event) {
  unsetCursor();
  const GraphBox* box = boxAt(event->position());
  if (box == nullptr || (event->position() - pressedAt_).manhattanLength() > 3) return;
  markedNode_ = box->nodes.first;
  update();
  clicked(*box);
}

void GraphView::mouseDoubleClickEvent(QMouseEvent* event) {
  if (const GraphBox* box = boxAt(event->position())) doubleClicked(*box);
}

void GraphView::contextMenuEvent(QContextMenuEvent* event) {
  const GraphBox* box = boxAt(event->pos());
  if (event->reason() == QContextMenuEvent::Keyboard && markedNode_ >= 0)
    box = &graph_.layout.boxes[static_cast<size_t>(graph_.layout.boxOf[static_cast<size_t>(markedNode_)])];
  if (box == nullptr) return;
  markedNode_ = box->nodes.first;
  update();
  clicked(*box);
  menuRequested(*box, event->globalPos());
}

}  // namespace tilesmith::ui
