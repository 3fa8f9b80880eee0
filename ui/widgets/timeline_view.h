// One run of a model: a lane for each thread, and below them the workspace that is in use, on one axis of time.
#pragma once

#include <QWidget>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "inspect/timeline.h"
#include "theme/theme.h"

namespace tilesmith::ui {

// The colour of an operator, by its place in Timeline::by_operator.
Tone operatorTone(size_t rank);

// The wheel zooms, a drag pans, and a double click shows the whole run.
class TimelineView : public QWidget {
 public:
  TimelineView();

  void setTimeline(std::shared_ptr<const Timeline> timeline);  // may be null
  // The other calls fade, unless there is none.
  void setMarked(const std::vector<int>& calls);
  void onClick(std::function<void(int call)> action) { clicked_ = std::move(action); }  // -1 beside them

  QPoint positionOf(int call) const;  // of its middle, in the first lane

 protected:
  bool event(QEvent* event) override;
  void paintEvent(QPaintEvent* event) override;
  void wheelEvent(QWheelEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseReleaseEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;

 private:
  QRectF plotArea() const;
  QRectF laneArea(size_t thread) const;
  QRectF memoryArea() const;
  double xOf(double ms) const;
  double msAt(double x) const;
  std::optional<int> callAt(const QPointF& position) const;
  QColor colorOf(int call) const;
  void setRange(double beginMs, double lengthMs);

  void paintAxis(QPainter& painter) const;
  void paintLane(QPainter& painter, size_t thread) const;
  void paintMemory(QPainter& painter) const;

  std::shared_ptr<const Timeline> timeline_;
  std::vector<std::vector<ThreadSpan>> lanes_;
  std::vector<Tone> tones_;   // by call
  std::vector<bool> marked_;  // by call, or empty
  std::function<void(int)> clicked_;
  double beginMs_ = 0, lengthMs_ = 1;  // what is on screen
  double pressedX_ = 0, pressedMs_ = 0;
  bool dragged_ = false;
};

}  // namespace tilesmith::ui
