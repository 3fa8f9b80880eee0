#include "ops/resampling.h"

#include <algorithm>
#include <cmath>

#include "ops/operator.h"

namespace tilesmith {
namespace {

using Coordinates = ResampleRule::Coordinates;
using Filter = ResampleRule::Filter;
using Rounding = ResampleRule::Rounding;

constexpr int64_t kMaxEntries = int64_t{1} << 24;

// In float32 like the scale, so that a scale such as 1/3 still lands on the pixel that it was meant to.
float source_coordinate(Coordinates mode, const ResizedAxis& axis, int64_t position) {
  const auto x = static_cast<float>(position);
  const auto input = static_cast<float>(axis.input);
  const auto output = static_cast<float>(axis.output);
  const float half_pixel = (x + 0.5F) / axis.scale - 0.5F;
  switch (mode) {
    case Coordinates::HalfPixel: return half_pixel;
    case Coordinates::HalfPixelSymmetric:
      return static_cast<float>(input / 2 * (1 - output / (axis.scale * input)) + (x + 0.5) / axis.scale - 0.5);
    case Coordinates::PytorchHalfPixel: return axis.output > 1 ? half_pixel : 0;
    case Coordinates::AlignCorners: return axis.output > 1 ? x * (input - 1) / (output - 1) : 0;
    case Coordinates::Asymmetric: return x / axis.scale;
    case Coordinates::TfHalfPixelForNn: return (x + 0.5F) / axis.scale;
    case Coordinates::TfCropAndResize: break;
  }
  if (axis.output == 1) return 0.5F * (axis.start + axis.end) * (input - 1);
  return axis.start * (input - 1) + x * (axis.end - axis.start) * (input - 1) / (output - 1);
}

double rounded(Rounding mode, double x, float scale) {
  constexpr double kTie = 1e-6;  // 6 / 2.4 is a tie, though in float32 it falls just short
  switch (mode) {
    case Rounding::PreferFloor: return std::ceil(x - 0.5 - kTie);
    case Rounding::PreferCeil: return std::floor(x + 0.5 + kTie);
    case Rounding::Floor: return std::floor(x);
    case Rounding::Ceil: return std::ceil(x);
    case Rounding::Inward: break;
  }
  return scale < 1 ? std::ceil(x) : std::floor(x);
}

double filter_weight(const ResampleRule& rule, double distance) {
  const double x = std::abs(distance);
  if (rule.filter == Filter::Linear) return std::max(1 - x, 0.0);
  const double a = rule.cubic_a;
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

// Taps beyond an edge repeat the edge's pixel, or count for nothing under exclude_outside.
void add_taps(Resampling& result, const ResampleRule& rule, const ResizedAxis& axis, double centre, double stretch) {
  const int64_t first = static_cast<int64_t>(std::floor(centre)) - result.taps / 2 + 1;
  std::vector<double> weights;
  double total = 0;
  for (int64_t source = first; source < first + result.taps; ++source) {
    const bool counts = !rule.exclude_outside || (source >= 0 && source < axis.input);
    total += weights.emplace_back(counts ? filter_weight(rule, (static_cast<double>(source) - centre) / stretch) : 0);
    result.sources.push_back(std::clamp<int64_t>(source, 0, axis.input - 1));
  }
  for (const double weight : weights) result.weights.push_back(total == 0 ? 0 : weight / total);
}

}  // namespace

Resampling resample(const ResampleRule& rule, const ResizedAxis& axis) {
  const double stretch = rule.antialias && axis.scale < 1 ? 1.0 / axis.scale : 1;
  const double radius = (rule.filter == Filter::Cubic ? 2 : 1) * stretch;
  Resampling result;
  if (rule.filter != Filter::Nearest) result.taps = 2 * static_cast<int64_t>(std::ceil(radius));
  if (axis.output > kMaxEntries / result.taps) unsupported("resizing an axis to {} elements", axis.output);
  const auto last = static_cast<double>(axis.input - 1);
  for (int64_t position = 0; position < axis.output; ++position) {
    double centre = source_coordinate(rule.coordinates, axis, position);
    const bool outside = rule.coordinates == Coordinates::TfCropAndResize && !(centre >= 0 && centre <= last);
    result.outside.push_back(outside);
    if (outside) centre = 0;
    if (rule.filter == Filter::Nearest) {
      result.sources.push_back(static_cast<int64_t>(std::clamp(rounded(rule.rounding, centre, axis.scale), 0.0, last)));
    } else {
      add_taps(result, rule, axis, centre, stretch);
    }
  }
  return result;
}

}  // namespace tilesmith
