// A plot that is given its whole content as plain data. Only plot.cpp knows QCustomPlot.
#pragma once

#include <QList>
#include <QWidget>
#include <functional>
#include <optional>
#include <vector>

#include "theme/theme.h"

class QCustomPlot;

namespace tilesmith::ui {

struct Series {
  enum class Style {
    Dots,
    Discs,  // larger, for a few points
    Rings,
    Crosses,
    Failures,  // marks along the top edge; y is ignored
    Steps,
    Area,  // steps, shaded below
    Line,
    Dashes,
    Level,   // a dashed line across the plot, at y[0]
    Arrows,  // from each even point to the next
  };

  QString name;  // for the legend; empty leaves it out
  Style style = Style::Dots;
  Tone tone = Tone::Accent;
  QList<double> x, y;
  QList<qint64> ids;  // empty, or for each point what a click or a tooltip refers to

  void add(double px, double py);
  void add(double px, double py, qint64 id);
};

// The values against their positions, from 1.
Series numbered(const QString& name, Tone tone, const std::vector<double>& values);

struct PlotAxis {
  QString label;
  bool logarithmic = false;
  std::function<QString(double)> tick;  // a plain number if there is none
  bool wholeNumbers = false;
};

struct PlotContent {
  QString title;
  PlotAxis x, y;
  std::vector<Series> series;
  QString emptyText;                      // shown when no series has a point
  std::function<QString(qint64 id)> tip;  // plain text
};

// The wheel zooms and a drag pans. From then on new content leaves the view alone, until resetZoom or a double click.
class Plot : public QWidget {
 public:
  explicit Plot(const char* name);

  void setContent(PlotContent content);
  const PlotContent& content() const { return content_; }
  void setMarked(std::optional<qint64> id);
  void onClick(std::function<void(qint64 id)> action) { clicked_ = std::move(action); }
  void onDoubleClick(std::function<void(qint64 id)> action) { doubleClicked_ = std::move(action); }
  void resetZoom();

  QRectF visibleRange() const;
  QPoint positionOf(double x, double y) const;  // in canvas()
  QWidget* canvas() const;

  bool save(const QString& path);  // PDF if the name ends in .pdf, else PNG
  void askToSaveImage();

 protected:
  void changeEvent(QEvent* event) override;
  void contextMenuEvent(QContextMenuEvent* event) override;
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  void rebuild();
  void addSeries(const Series& series);
  void addMark();
  void fitRanges();
  void fillGraphs();
  std::optional<qint64> idAt(const QPointF& position) const;

  QCustomPlot* plot_;
  PlotContent content_;
  std::optional<qint64> marked_;
  std::function<void(qint64)> clicked_, doubleClicked_;
  QPointF pressed_;
  bool zoomed_ = false;
};

}  // namespace tilesmith::ui
