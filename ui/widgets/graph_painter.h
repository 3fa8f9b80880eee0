// Draws a placed graph, on the screen or into a file.
#pragma once

#include <QPainter>
#include <memory>
#include <string>
#include <vector>

#include "inspect/timing.h"
#include "widgets/graph_layout.h"

namespace tilesmith::ui {

struct PlacedGraph {
  std::shared_ptr<const Diagram> diagram;
  GraphLayout layout;
};

// What is known of a box beyond its place.
struct BoxLook {
  double ms = 0;  // of the calls that begin in it
  Time::Basis basis = Time::Basis::Measured;
  double heat = 0;  // from 0 to 1, by all the calls that it has a part in
  bool lit = false;
  bool unsupported = false;
  bool fallback = false;
};

// `callMs` follows Program::calls, or is empty. A box is lit if one of the tasks computes it.
std::vector<BoxLook> looksOf(const PlacedGraph& graph, const std::vector<double>& callMs, Time::Basis basis,
                             const std::vector<std::string>& litTasks);

QColor heatColor(double heat);

// Draws what meets `visible`, in the graph's coordinates.
void paintGraph(QPainter& painter, const PlacedGraph& graph, const std::vector<BoxLook>& looks, const GraphFonts& fonts,
                const QRectF& visible);

// SVG if the name ends in .svg, else PNG.
bool saveGraph(const QString& path, const PlacedGraph& graph, const std::vector<BoxLook>& looks,
               const GraphFonts& fonts);

}  // namespace tilesmith::ui
