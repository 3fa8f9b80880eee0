#include "widgets/timeline_view.h"

#include <QHelpEvent>
#include <QPainter>
#include <QToolTip>
#include <algorithm>
#include <array>
#include <cmath>

#include "theme/units.h"

namespace tilesmith::ui {
namespace {

constexpr double margin = 10, memoryShare = 0.3, fadedOpacity = 0.25;
constexpr double shortestViewMs = 1e-3;
constexpr double tickSpacing = 110, narrowestLabel = 44;  // pixels
constexpr int dragDistance = 4;

// 1, 2 or 5 times a power of ten, and at least `least`.
double roundStep(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

}  // namespace

Tone operatorTone(size_t rank) {
  constexpr std::array tones{Tone::Accent, Tone::Warning, Tone::Good, Tone::Violet, Tone::Teal, Tone::Bad, Tone::Muted};
  return tones.at(std::min(rank, tones.size() - 1));
}

TimelineView::TimelineView() {
  setObjectName("timeline");
  setMinimumHeight(8 * fontMetrics().height());
}

void TimelineView::setTimeline(std::shared_ptr<const Timeline> timeline) {
  timeline_ = timeline && timeline->traced.known() ? std::move(timeline) : nullptr;
  marked_.clear();
  update();
  if (!timeline_) return;
  lanes_.assign(timeline_->thread_use.size(), {});
  for (const ThreadSpan& span : timeline_->trace.spans) lanes_[static_cast<size_t>(span.thread)].push_back(span);
  tones_.resize(timeline_->calls.size());
  for (size_t rank = 0; rank < timeline_->by_operator.size(); ++rank) {
    for (const int call : timeline_->by_operator[rank].calls) tones_[static_cast<size_t>(call)] = operatorTone(rank);
  }
  setRange(0, timeline_->traced.ms);
}

void TimelineView::setMarked(const std::vector<int>& calls) {
  marked_.assign(calls.empty() || !timeline_ ? 0 : tones_.size(), false);
  for (const int call : marked_.empty() ? std::vector<int>() : calls) marked_[static_cast<size_t>(call)] = true;
  update();
}

QPoint TimelineView::positionOf(int call) const {
  const TimelineCall& own = timeline_->calls.at(static_cast<size_t>(call));
  return QPointF(xOf((own.begin_ms + own.end_ms) / 2), laneArea(0).center().y()).toPoint();
}

QRectF TimelineView::plotArea() const {
  const double left = fontMetrics().horizontalAdvance("Workspace") + 2 * margin;
  return QRectF(rect()).adjusted(left, margin, -margin, -fontMetrics().height() - margin);
}

QRectF TimelineView::laneArea(size_t thread) const {
  const QRectF all = plotArea();
  const double pitch = all.height() * (1 - memoryShare) / static_cast<double>(lanes_.size());
  return {all.left(), all.top() + pitch * static_cast<double>(thread), all.width(), pitch - std::min(4.0, pitch / 5)};
}

QRectF TimelineView::memoryArea() const {
  const QRectF all = plotArea();
  return all.adjusted(0, all.height() * (1 - memoryShare) + margin / 2, 0, 0);
}

double TimelineView::xOf(double ms) const {
  return plotArea().left() + (ms - beginMs_) / lengthMs_ * plotArea().width();
}
double TimelineView::msAt(double x) const {
  return beginMs_ + (x - plotArea().left()) / plotArea().width() * lengthMs_;
}

std::optional<int> TimelineView::callAt(const QPointF& position) const {
  if (!timeline_ || !plotArea().contains(position)) return std::nullopt;
  const std::vector<TimelineCall>& calls = timeline_->calls;
  const auto found = std::ranges::lower_bound(calls, msAt(position.x()), {}, &TimelineCall::end_ms);
  return found == calls.end() ? std::nullopt : std::optional(static_cast<int>(found - calls.begin()));
}

QColor TimelineView::colorOf(int call) const {
  const auto place = static_cast<size_t>(call);
  const double opacity = marked_.empty() || marked_[place] ? 1 : fadedOpacity;
  return blend(theme().surface, theme().color(tones_[place]), opacity * (call % 2 == 0 ? 1 : 0.8));
}

void TimelineView::setRange(double beginMs, double lengthMs) {
  const double whole = timeline_->traced.ms;
  lengthMs_ = std::clamp(lengthMs, std::min(shortestViewMs, whole), whole);
  beginMs_ = std::clamp(beginMs, 0.0, whole - lengthMs_);
  update();
}

void TimelineView::paintEvent(QPaintEvent*) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().surface);
  if (!timeline_) return;
  paintAxis(painter);
  for (size_t thread = 0; thread < lanes_.size(); ++thread) paintLane(painter, thread);
  paintMemory(painter);
}

void TimelineView::paintAxis(QPainter& painter) const {
  const QRectF all = plotArea();
  const double step = roundStep(lengthMs_ * tickSpacing / std::max(all.width(), tickSpacing));
  // Once zoomed in, three digits of the time since the start would all read the same.
  const bool relative = beginMs_ > 50 * step;
  const auto first = static_cast<qint64>(std::ceil(beginMs_ / step));
  for (qint64 tick = first; static_cast<double>(tick) * step <= beginMs_ + lengthMs_; ++tick) {
    const double x = xOf(static_cast<double>(tick) * step);
    painter.setPen(theme().border);
    painter.drawLine(QPointF(x, all.top()), QPointF(x, all.bottom() + 3));
    const QString text = tick == 0                  ? "0"
                         : relative && tick > first ? '+' + timeText(static_cast<double>(tick - first) * step)
                                                    : timeText(static_cast<double>(tick) * step);
    const double half = fontMetrics().horizontalAdvance(text) / 2.0;
    painter.setPen(theme().muted);
    painter.drawText(QPointF(std::min(x, width() - half - 2) - half, all.bottom() + 4 + fontMetrics().ascent()), text);
  }
}

// Of the spans that start in one column of pixels only the first is drawn, so the work is bounded by the width.
void TimelineView::paintLane(QPainter& painter, size_t thread) const {
  const QRectF area = laneArea(thread);
  const double line = fontMetrics().height();
  if (area.height() >= line) {
    QString name = QString("Thread %1").arg(thread + 1);
    if (area.height() >= 2 * line) name += '\n' + percentText(timeline_->thread_use[thread]);
    painter.setPen(theme().muted);
    painter.drawText(QRectF(0, area.top(), area.left() - margin, area.height()), Qt::AlignRight | Qt::AlignVCenter,
                     name);
  }
  const std::vector<ThreadSpan>& spans = lanes_[thread];
  const double left = area.left(), scale = 1e3 * area.width() / lengthMs_, start = beginMs_ / 1e3;
  for (auto span = std::ranges::lower_bound(spans, start, {}, &ThreadSpan::end); span != spans.end();) {
    const double from = std::max(left, left + (span->begin - start) * scale);
    const double to = std::min(area.right(), left + (span->end - start) * scale);
    if (from >= area.right()) break;
    const QRectF box(from, area.top(), std::max(1.0, to - from - (to - from > 3 ? 1 : 0)), area.height());
    const auto call = static_cast<int>(span->call);
    painter.fillRect(box, colorOf(call));
    if (box.width() >= narrowestLabel && box.height() >= line) {
      const bool faded = !marked_.empty() && !marked_[static_cast<size_t>(call)];
      painter.setPen(faded ? theme().muted : theme().surface);
      painter.drawText(box.adjusted(4, 0, -2, 0), Qt::AlignVCenter,
                       fontMetrics().elidedText(qt(timeline_->calls[static_cast<size_t>(call)].name), Qt::ElideRight,
                                                static_cast<int>(box.width()) - 6));
    }
    span = std::ranges::lower_bound(span + 1, spans.end(), start + (from + 1 - left) / scale, {}, &ThreadSpan::end);
  }
}

void TimelineView::paintMemory(QPainter& painter) const {
  const QRectF area = memoryArea();
  const auto whole = static_cast<double>(std::max<int64_t>(timeline_->memory.workspace, 1));
  const double left = area.left(), scale = area.width() / lengthMs_;
  // The most that is in use within each column of pixels.
  std::vector<int64_t> columns(static_cast<size_t>(std::max(0.0, area.width())));
  const auto column = [&](double ms) {
    return static_cast<size_t>(std::clamp((ms - beginMs_) * scale, 0.0, static_cast<double>(columns.size())));
  };
  for (const TimelineCall& call : timeline_->calls) {
    if (call.end_ms < beginMs_) continue;
    const size_t first = column(call.begin_ms),
                 end = std::min(std::max(column(call.end_ms), first + 1), columns.size());
    for (size_t at = first; at < end; ++at) columns[at] = std::max(columns[at], call.live_bytes);
  }
  const QColor color = translucent(theme().muted, 0.45);
  for (size_t at = 0; at < columns.size(); ++at) {
    const double height = area.height() * static_cast<double>(columns[at]) / whole;
    painter.fillRect(QRectF(left + static_cast<double>(at), area.bottom() - height, 1, height), color);
  }
  painter.setPen(QPen(theme().muted, 1, Qt::DashLine));
  painter.drawLine(area.topLeft(), area.topRight());
  painter.drawText(QRectF(0, area.top() - 2, left - margin, 2 * fontMetrics().height()), Qt::AlignRight,
                   "Workspace\n" + bytesText(static_cast<double>(timeline_->memory.workspace)));
}

bool TimelineView::event(QEvent* event) {
  if (event->type() != QEvent::ToolTip) return QWidget::event(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  QStringList lines;
  if (const std::optional<int> position = callAt(help->pos())) {
    const TimelineCall& call = timeline_->calls[static_cast<size_t>(*position)];
    lines << qt(call.name);
    if (!call.node.empty()) lines << qt(call.op + ' ' + call.node);
    lines << timeText(call.end_ms - call.begin_ms) + " in this run" << "Over all runs: " + fullText(call.time)
          << bytesText(static_cast<double>(call.live_bytes)) + " of the workspace in use";
  }
  QToolTip::showText(help->globalPos(), plainTip(lines.join('\n')), this);
  return true;
}

void TimelineView::wheelEvent(QWheelEvent* event) {
  if (!timeline_) return;
  const double anchor = msAt(event->position().x()), before = lengthMs_;
  const double share = (anchor - beginMs_) / before;
  setRange(beginMs_, before * std::pow(0.998, event->angleDelta().y()));
  setRange(anchor - share * lengthMs_, lengthMs_);
}

void TimelineView::mousePressEvent(QMouseEvent* event) {
  pressedX_ = event->position().x();
  pressedMs_ = beginMs_;
  dragged_ = false;
}

void TimelineView::mouseMoveEvent(QMouseEvent* event) {
  const double moved = event->position().x() - pressedX_;
  dragged_ = dragged_ || std::abs(moved) >= dragDistance;
  if (timeline_ && dragged_) setRange(pressedMs_ - moved / plotArea().width() * lengthMs_, lengthMs_);
}

void TimelineView::mouseReleaseEvent(QMouseEvent* event) {
  if (dragged_ || !clicked_) return;
  clicked_(callAt(event->position()).value_or(-1));
}

void TimelineView::mouseDoubleClickEvent(QMouseEvent*) {
  dragged_ = true;  // so that the release selects nothing in the new view
  if (timeline_) setRange(0, timeline_->traced.ms);
}

}  // namespace tilesmith::ui
