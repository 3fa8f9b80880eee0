// Shows a placed graph. The wheel scrolls, and zooms with Ctrl; a drag pans; a minimap appears when not all is in view.
#pragma once

#include <QWidget>
#include <functional>

#include "widgets/graph_painter.h"

namespace tilesmith::ui {

class GraphView : public QWidget {
 public:
  explicit GraphView(bool formulas);

  // The view keeps its zoom if the diagram is the same one.
  void setGraph(PlacedGraph graph);
  void setCallTimes(std::vector<double> callMs, Time::Basis basis);
  void setLitTasks(std::vector<std::string> keys);  // and brings one of their nodes into view
  void showNode(int node);                          // marks it, and brings it into view

  void zoomBy(double factor);
  void fit();
  bool save(const QString& path) const { return saveGraph(path, graph_, looks_, fonts_); }

  const PlacedGraph& graph() const { return graph_; }
  const GraphFonts& fonts() const { return fonts_; }
  const std::vector<BoxLook>& looks() const { return looks_; }
  double zoom() const { return zoom_; }
  QPointF positionOf(const QPointF& inGraph) const;

  std::function<void(const GraphBox&)> clicked, doubleClicked;
  std::function<void(const GraphBox&, const QPoint& onScreen)> menuRequested;

 protected:
  bool event(QEvent* event) override;
  void paintEvent(QPaintEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void wheelEvent(QWheelEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseReleaseEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;
  void contextMenuEvent(QContextMenuEvent* event) override;

 private:
  QPointF toGraph(const QPointF& position) const;
  QRectF visibleArea() const;
  double fittingZoom() const;
  const GraphBox* boxAt(const QPointF& position) const;
  void showBeginning();
  void zoomAbout(const QPointF& position, double zoom);
  void centreOn(const QPointF& centre);
  void reveal(const QRectF& area);
  QRectF minimapArea() const;  // empty if there is none
  QTransform minimapTransform() const;
  void paintMinimap(QPainter& painter) const;
  void paintLegend(QPainter& painter) const;

  GraphFonts fonts_;
  PlacedGraph graph_;
  std::vector<BoxLook> looks_;
  std::vector<double> callMs_;
  Time::Basis basis_ = Time::Basis::Measured;
  std::vector<std::string> litTasks_;
  int markedNode_ = -1;
  QPointF centre_;
  double zoom_ = 1;
  bool untouched_ = true;  // the view follows the widget's size until the user moves it
  QPointF pressedAt_, grabbed_;
  bool onMinimap_ = false;
};

}  // namespace tilesmith::ui
