#include "widgets/plot.h"

#include <qcustomplot.h>

#include <QMenu>
#include <QToolTip>
#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "theme/units.h"
#include "widgets/controls.h"

namespace tilesmith::ui {
namespace {

using Style = Series::Style;

constexpr double pickRadius = 9;
constexpr double failureInset = 7;  // from the top edge, in pixels
constexpr qsizetype crowd = 3000;   // with more points than this, dots are thinned and drawn plainly

// Takes what room the legend leaves.
class Title : public QCPTextElement {
 public:
  using QCPTextElement::QCPTextElement;

 protected:
  void draw(QCPPainter* painter) override {
    painter->setFont(font());
    painter->setPen(textColor());
    painter->drawText(rect(), textFlags(), painter->fontMetrics().elidedText(text(), Qt::ElideRight, rect().width()));
  }
};

class Ticker : public QCPAxisTicker {
 public:
  Ticker(PlotAxis axis, const QCPAxis& owner) : axis_(std::move(axis)), owner_(owner) {}

 protected:
  double getTickStep(const QCPRange& range) override {
    const double rough = range.size() / room();
    const double decade = std::pow(10, std::floor(std::log10(rough)));
    const double step = decade * (rough < 1.3 * decade ? 1 : rough < 2.6 * decade ? 2 : rough < 6.5 * decade ? 5 : 10);
    return axis_.wholeNumbers ? std::max(1.0, step) : step;
  }
  int getSubTickCount(double) override { return 0; }
  QString getTickLabel(double tick, const QLocale&, QChar, int) override {
    if (axis_.tick) return axis_.tick(tick);
    return tick == std::round(tick) ? countText(tick) : QString::number(tick, 'g', 5);
  }
  // Latencies often span less than a decade, where powers of ten alone would leave the axis bare.
  QVector<double> createTickVector(double step, const QCPRange& range) override {
    const double decades = axis_.logarithmic ? std::log10(range.upper / range.lower) : 0;
    if (decades < 0.45) return QCPAxisTicker::createTickVector(step, range);
    const double each = room() / decades;
    const QVector<double> multiples = each >= 6.5   ? QVector<double>{1, 1.5, 2, 3, 5, 7}
                                      : each >= 2.6 ? QVector<double>{1, 2, 5}
                                      : each >= 1.7 ? QVector<double>{1, 3}
                                                    : QVector<double>{1};
    QVector<double> ticks;
    for (int power = qFloor(std::log10(range.lower)); power <= qCeil(std::log10(range.upper)); ++power) {
      for (double multiple : multiples) ticks << multiple * std::pow(10, power);
    }
    return ticks;
  }

 private:
  // How many labels fit. The axis itself has no length until its labels are known.
  double room() const {
    const QRect whole = owner_.parentPlot()->viewport();
    return std::clamp(
        owner_.orientation() == Qt::Horizontal ? (whole.width() - 80) / 75.0 : (whole.height() - 70) / 28.0, 2.0, 9.0);
  }

  PlotAxis axis_;
  const QCPAxis& owner_;
};

void styleAxis(QCPAxis* axis, const PlotAxis& wanted) {
  const Theme& colors = theme();
  axis->setScaleType(wanted.logarithmic ? QCPAxis::stLogarithmic : QCPAxis::stLinear);
  axis->setTicker(QSharedPointer<Ticker>::create(wanted, *axis));
  axis->setNumberFormat("g");
  axis->setLabel(wanted.label);
  axis->setLabelColor(colors.muted);
  axis->setLabelFont(scaledFont(0.92));
  axis->setLabelPadding(2);
  axis->setTickLabelColor(colors.muted);
  axis->setTickLabelFont(scaledFont(0.92));
  axis->setBasePen(axis->orientation() == Qt::Horizontal ? QPen(colors.border) : QPen(Qt::NoPen));
  axis->setTickPen(Qt::NoPen);
  axis->grid()->setPen(QPen(blend(colors.surface, colors.border, 0.5)));
  axis->grid()->setZeroLinePen(Qt::NoPen);
}

struct Extent {
  double low = HUGE_VAL, high = -HUGE_VAL;

  void include(const QList<double>& values, bool logarithmic) {
    for (double value : values) {
      if (!std::isfinite(value) || (logarithmic && value <= 0)) continue;
      low = std::min(low, value);
      high = std::max(high, value);
    }
  }
  QCPRange padded(bool logarithmic, double share) const {
    if (low > high) return {1, 10};
    if (logarithmic) {
      const double factor = std::max(std::pow(high / low, share), 1.03);
      return {low / factor, high * factor};
    }
    const double margin = high > low ? (high - low) * share : low != 0 ? std::abs(low) * 0.1 : 1;
    return {low - margin, high + margin};
  }
};

bool isScatter(Style style) { return style <= Style::Failures; }

QPointF pixelOf(const QCustomPlot& plot, const Series& series, qsizetype i) {
  const double y =
      series.style == Style::Failures ? plot.axisRect()->top() + failureInset : plot.yAxis->coordToPixel(series.y[i]);
  return {plot.xAxis->coordToPixel(series.x[i]), y};
}

QCPScatterStyle scatterOf(const Series& series, const QColor& color) {
  switch (series.style) {
    case Style::Dots:
      if (series.x.size() > crowd)
        return {QCPScatterStyle::ssSquare, QPen(translucent(color, 0.6)), translucent(color, 0.6), 2};
      return {QCPScatterStyle::ssCircle, QPen(translucent(color, 0.6)), translucent(color, 0.45), 4.5};
    case Style::Discs: return {QCPScatterStyle::ssCircle, QPen(theme().surface), color, 9};
    case Style::Rings: return {QCPScatterStyle::ssCircle, QPen(color, 1.2), Qt::NoBrush, 6};
    default: return {QCPScatterStyle::ssCross, QPen(color, 1.4), Qt::NoBrush, 6};
  }
}

// The points that can be seen, and of a crowd only one for each few pixels.
void setVisiblePoints(QCPGraph* graph, const Series& series) {
  const QCustomPlot& plot = *graph->parentPlot();
  const QRect area = plot.axisRect()->rect();
  constexpr int cell = 3;
  const int columns = area.width() / cell + 1;
  const bool thin = series.x.size() > crowd && !area.isEmpty();
  std::vector<bool> taken(thin ? static_cast<size_t>(columns * (area.height() / cell + 1)) : 0);
  const double top = plot.yAxis->pixelToCoord(area.top() + failureInset);
  QList<double> x, y;
  for (qsizetype i = 0; i < series.x.size(); ++i) {
    if (thin) {
      const QPointF pixel = pixelOf(plot, series, i) - area.topLeft();
      if (!(pixel.x() >= 0 && pixel.x() < area.width() && pixel.y() >= 0 && pixel.y() < area.height())) continue;
      auto place = taken[static_cast<size_t>(int(pixel.y()) / cell * columns + int(pixel.x()) / cell)];
      if (place) continue;
      place = true;
    }
    x << series.x[i];
    y << (series.style == Style::Failures ? top : series.y[i]);
  }
  graph->setData(x, y);
}

}  // namespace

void Series::add(double px, double py) {
  x << px;
  y << py;
}

void Series::add(double px, double py, qint64 id) {
  add(px, py);
  ids << id;
}

Series numbered(const QString& name, Tone tone, const std::vector<double>& values) {
  Series series{name, Style::Discs, tone};
  for (const double value : values) series.add(static_cast<double>(series.x.size() + 1), value);
  return series;
}

Plot::Plot(const char* name) : plot_(new QCustomPlot) {
  setObjectName(name);
  makeColumn({plot_}, this);
  setMinimumSize(200, 120);
  plot_->setInteractions(QCP::iRangeDrag | QCP::iRangeZoom);
  plot_->setAutoAddPlottableToLegend(false);
  plot_->setPlottingHint(QCP::phCacheLabels, false);
  plot_->setNoAntialiasingOnDrag(false);
  plot_->axisRect()->setMinimumMargins({8, 4, 16, 6});
  plot_->installEventFilter(this);

  auto* heading = new QCPLayoutGrid;
  plot_->plotLayout()->insertRow(0);
  plot_->plotLayout()->addElement(0, 0, heading);
  plot_->plotLayout()->setRowStretchFactor(0, 0.001);
  plot_->plotLayout()->setRowSpacing(0);
  heading->setMargins({10, 5, 10, 3});
  auto* title = new Title(plot_);
  title->setTextFlags(Qt::AlignLeft | Qt::AlignVCenter);
  title->setMinimumSize(1, 0);
  heading->addElement(0, 0, title);
  heading->addElement(0, 1, plot_->legend);
  heading->setColumnStretchFactor(1, 0.001);
  plot_->legend->setVisible(true);
  plot_->legend->setFillOrder(QCPLegend::foColumnsFirst);
  plot_->legend->setBorderPen(Qt::NoPen);
  plot_->legend->setBrush(Qt::NoBrush);
  plot_->legend->setMargins({});
  plot_->legend->setIconSize(16, QFontMetrics(scaledFont(0.92)).height());
  plot_->legend->setIconTextPadding(4);
  connect(plot_, &QCustomPlot::afterLayout, this, &Plot::fillGraphs);
  rebuild();
}

void Plot::setContent(PlotContent content) {
  if (content.x.label != content_.x.label || content.y.logarithmic != content_.y.logarithmic) zoomed_ = false;
  content_ = std::move(content);
  rebuild();
}

void Plot::setMarked(std::optional<qint64> id) {
  if (std::exchange(marked_, id) != id) rebuild();
}

void Plot::resetZoom() {
  zoomed_ = false;
  rebuild();
}

QRectF Plot::visibleRange() const {
  const QCPRange x = plot_->xAxis->range(), y = plot_->yAxis->range();
  return {x.lower, y.lower, x.size(), y.size()};
}

QPoint Plot::positionOf(double x, double y) const {
  return QPointF(plot_->xAxis->coordToPixel(x), plot_->yAxis->coordToPixel(y)).toPoint();
}

QWidget* Plot::canvas() const { return plot_; }

// QCustomPlot writes in place, and does not notice a PDF that is cut short.
bool Plot::save(const QString& path) {
  const bool isPdf = path.endsWith(".pdf", Qt::CaseInsensitive);
  try {
    const TemporaryFolder folder;
    const QString draft = pathText(folder.path() / "plot");
    if (!(isPdf ? plot_->savePdf(draft, 0, 0, QCP::epNoCosmetic, "Tilesmith") : plot_->savePng(draft, 0, 0, 2)))
      return false;
    const Bytes content = read_file(toPath(draft));
    if (isPdf && as_text(content).rfind("%%EOF") == std::string_view::npos) return false;
    write_file(toPath(path), content);
    return true;
  } catch (const UserError&) {
    return false;
  }
}

void Plot::askToSaveImage() {
  askToSave(this, "Save the plot", "PNG (*.png);;PDF (*.pdf)", [this](const QString& path) { return save(path); });
}

void Plot::rebuild() {
  const Theme& colors = theme();
  plot_->clearPlottables();
  plot_->clearItems();
  plot_->legend->setFont(scaledFont(0.92));
  plot_->legend->setTextColor(colors.muted);
  plot_->setBackground(colors.surface);
  auto* heading = static_cast<QCPLayoutGrid*>(plot_->plotLayout()->element(0, 0));
  auto* title = static_cast<QCPTextElement*>(heading->element(0, 0));
  title->setText(content_.title.isEmpty() ? " " : content_.title);
  title->setFont(scaledFont(1, QFont::Medium));
  title->setTextColor(colors.text);
  styleAxis(plot_->xAxis, content_.x);
  styleAxis(plot_->yAxis, content_.y);

  const bool empty = std::all_of(content_.series.begin(), content_.series.end(),
                                 [](const Series& series) { return series.x.isEmpty(); });
  plot_->xAxis->setVisible(!empty);
  plot_->yAxis->setVisible(!empty);
  if (!zoomed_) fitRanges();
  for (const Series& series : content_.series) addSeries(series);
  addMark();
  if (empty) {
    auto* text = new QCPItemText(plot_);
    text->position->setType(QCPItemPosition::ptAxisRectRatio);
    text->position->setCoords(0.5, 0.45);
    text->setText(content_.emptyText);
    text->setFont(font());
    text->setColor(colors.muted);
  }
  plot_->replot(QCustomPlot::rpQueuedReplot);
}

// Graph number N is series number N.
void Plot::addSeries(const Series& series) {
  const QColor color = theme().color(series.tone);
  QCPGraph* graph = plot_->addGraph();
  graph->setName(series.name);
  if (!series.name.isEmpty() && !series.x.isEmpty()) graph->addToLegend();
  if (isScatter(series.style)) {
    graph->setLineStyle(QCPGraph::lsNone);
    graph->setScatterStyle(scatterOf(series, color));
    graph->setAntialiasedScatters(series.x.size() <= crowd);
    graph->setAdaptiveSampling(false);
    return;
  }
  const bool dashed = series.style == Style::Dashes || series.style == Style::Level;
  const bool stepped = series.style == Style::Steps || series.style == Style::Area;
  graph->setPen(QPen(color, dashed ? 1.2 : 1.8, dashed ? Qt::DashLine : Qt::SolidLine));
  graph->setLineStyle(stepped ? QCPGraph::lsStepLeft : QCPGraph::lsLine);
  if (series.style == Style::Area) graph->setBrush(translucent(color, 0.09));
  if (series.style == Style::Level) return;
  if (series.style != Style::Arrows) return graph->setData(series.x, series.y);
  for (qsizetype i = 0; i + 1 < series.x.size(); i += 2) {
    auto* arrow = new QCPItemLine(plot_);
    arrow->start->setCoords(series.x[i], series.y[i]);
    arrow->end->setCoords(series.x[i + 1], series.y[i + 1]);
    arrow->setPen(QPen(color, 1));
    arrow->setHead(QCPLineEnding(QCPLineEnding::esSpikeArrow, 6, 11));
    arrow->setLayer("grid");
  }
}

void Plot::addMark() {
  if (!marked_) return;
  for (const Series& series : content_.series) {
    const qsizetype i = series.ids.indexOf(*marked_);
    if (i < 0 || series.style == Style::Failures) continue;
    auto* ring = new QCPItemTracer(plot_);
    ring->position->setCoords(series.x[i], series.y[i]);
    ring->setStyle(QCPItemTracer::tsCircle);
    ring->setSize(14);
    ring->setPen(QPen(theme().text, 1.6));
    return;
  }
}

void Plot::fitRanges() {
  Extent x, y;
  for (const Series& series : content_.series) {
    if (series.style != Style::Level) x.include(series.x, content_.x.logarithmic);
    if (series.style != Style::Failures) y.include(series.y, content_.y.logarithmic);
  }
  plot_->xAxis->setRange(x.padded(content_.x.logarithmic, 0.025));
  plot_->yAxis->setRange(y.padded(content_.y.logarithmic, 0.12));
}

// These series depend on the view, so they are filled once it has been laid out.
void Plot::fillGraphs() {
  int number = 0;
  for (const Series& series : content_.series) {
    QCPGraph* graph = plot_->graph(number++);
    if (isScatter(series.style)) {
      setVisiblePoints(graph, series);
    } else if (series.style == Style::Level && !series.y.isEmpty()) {
      graph->setData({plot_->xAxis->range().lower, plot_->xAxis->range().upper}, {series.y[0], series.y[0]});
    }
  }
}

std::optional<qint64> Plot::idAt(const QPointF& position) const {
  std::optional<qint64> nearest;
  double least = pickRadius;
  for (const Series& series : content_.series) {
    for (qsizetype i = 0; i < series.ids.size(); ++i) {
      const QPointF offset = pixelOf(*plot_, series, i) - position;
      if (offset.manhattanLength() > least) continue;
      least = offset.manhattanLength();
      nearest = series.ids[i];
    }
  }
  return nearest;
}

void Plot::changeEvent(QEvent* event) {
  if (changesTheme(event)) rebuild();
  QWidget::changeEvent(event);
}

void Plot::contextMenuEvent(QContextMenuEvent* event) {
  auto* menu = new QMenu(this);
  menu->setAttribute(Qt::WA_DeleteOnClose);
  menu->addAction("Show everything", [this] { resetZoom(); });
  menu->addAction("Save as PNG or PDF…", [this] { askToSaveImage(); });
  menu->popup(event->globalPos());
}

bool Plot::eventFilter(QObject*, QEvent* event) {
  switch (event->type()) {
    case QEvent::Wheel: zoomed_ = true; break;
    case QEvent::MouseButtonDblClick: {
      const auto id = idAt(static_cast<QMouseEvent*>(event)->position());
      id&& doubleClicked_ ? doubleClicked_(*id) : resetZoom();
      return true;
    }
    case QEvent::MouseButtonPress: pressed_ = static_cast<QMouseEvent*>(event)->position(); break;
    case QEvent::MouseMove: {
      const auto* mouse = static_cast<QMouseEvent*>(event);
      if ((mouse->buttons() & Qt::LeftButton) && (mouse->position() - pressed_).manhattanLength() > 3) zoomed_ = true;
      break;
    }
    case QEvent::MouseButtonRelease: {
      const auto* mouse = static_cast<QMouseEvent*>(event);
      if (mouse->button() != Qt::LeftButton || (mouse->position() - pressed_).manhattanLength() > 3) break;
      if (const auto id = idAt(mouse->position()); id && clicked_) clicked_(*id);
      break;
    }
    case QEvent::ToolTip: {
      const auto* help = static_cast<QHelpEvent*>(event);
      const auto id = idAt(help->pos());
      QToolTip::showText(help->globalPos(), id && content_.tip ? plainTip(content_.tip(*id)) : QString(), plot_);
      return true;
    }
    default: break;
  }
  return false;
}

}  // namespace tilesmith::ui
