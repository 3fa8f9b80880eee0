// Each formula here serves numbers, for the tables of an axis of fixed sizes, and expressions, for one that varies.
#include "ops/resampling.h"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <vector>

#include "base/conversion.h"
#include "ops/formulas.h"

namespace tilesmith {
namespace {

using namespace formula;
using formula::at_most, formula::both, formula::less, formula::like, formula::magnitude, formula::maximum;
using Coordinates = ResampleRule::Coordinates;
using Filter = ResampleRule::Filter;
using Rounding = ResampleRule::Rounding;

constexpr int64_t kMaxEntries = int64_t{1} << 24;

// What expressions have, for numbers.
template <std::floating_point Real>
Real like(Real, double value) {
  return static_cast<Real>(value);
}
template <std::floating_point Real>
Real select(bool condition, Real a, Real b) {
  return condition ? a : b;
}
bool less(double a, double b) { return a < b; }
bool at_most(double a, double b) { return a <= b; }
bool both(bool a, bool b) { return a && b; }
double magnitude(double x) { return std::abs(x); }
double maximum(double a, double b) { return std::max(a, b); }

double widened(float x) { return x; }
Expr widened(const Expr& x) { return cast(DType::Float64, x); }
float narrowed(double x) { return static_cast<float>(x); }
Expr narrowed(const Expr& x) { return cast(DType::Float32, x); }
double rounded_down(double x) { return std::floor(x); }
Expr rounded_down(const Expr& x) { return compute(Op::Floor, {x}); }
double rounded_up(double x) { return std::ceil(x); }
Expr rounded_up(const Expr& x) { return compute(Op::Ceil, {x}); }

// An axis's sizes in float32.
template <typename Real>
struct Line {
  Real input, output, scale;
};

// In float32 like the scale, so that a scale such as 1/3 still lands on the pixel that it was meant to.
template <typename Real>
Real source_coordinate(Coordinates mode, const ResizedAxis& axis, const Line<Real>& line, const Real& x) {
  const auto& [input, output, scale] = line;
  const Real half_pixel = (x + 0.5F) / scale - 0.5F;
  const auto has_several = less(like(x, 1), output);
  switch (mode) {
    case Coordinates::HalfPixel: return half_pixel;
    case Coordinates::HalfPixelSymmetric:
      return narrowed(widened(input / 2 * (1 - output / (scale * input))) + (widened(x) + 0.5) / widened(scale) - 0.5);
    case Coordinates::PytorchHalfPixel: return select(has_several, half_pixel, like(x, 0));
    case Coordinates::AlignCorners: return select(has_several, x * (input - 1) / (output - 1), like(x, 0));
    case Coordinates::Asymmetric: return x / scale;
    case Coordinates::TfHalfPixelForNn: return (x + 0.5F) / scale;
    case Coordinates::TfCropAndResize: break;
  }
  return select(has_several, (input - 1) * axis.start + x * (axis.end - axis.start) * (input - 1) / (output - 1),
                (input - 1) * (0.5F * (axis.start + axis.end)));
}

template <typename Real>
Real rounded(Rounding mode, const Real& x, const Real& scale) {
  constexpr double kTie = 1e-6;  // 6 / 2.4 is a tie, though in float32 it falls just short
  switch (mode) {
    case Rounding::PreferFloor: return rounded_up(x - 0.5 - kTie);
    case Rounding::PreferCeil: return rounded_down(x + 0.5 + kTie);
    case Rounding::Floor: return rounded_down(x);
    case Rounding::Ceil: return rounded_up(x);
    case Rounding::Inward: break;
  }
  return select(less(scale, like(x, 1)), rounded_up(x), rounded_down(x));
}

template <typename Real>
auto is_inside(const Real& place, const Real& input) {
  return both(at_most(like(place, 0), place), at_most(place, input - 1));
}

// Taps beyond an edge repeat the edge's pixel, or count for nothing under exclude_outside.
template <typename Real>
Real tap_weight(const ResampleRule& rule, const Real& source, const Real& centre, const Real& input,
                const Real& scale) {
  const Real stretch = rule.antialias ? maximum(1.0 / scale, like(scale, 1)) : like(scale, 1);
  const Real x = magnitude((source - centre) / stretch);
  const Real zero = like(x, 0);
  const double a = rule.cubic_a;
  const Real weight = rule.filter == Filter::Linear
                          ? maximum(1 - x, zero)
                          : select(at_most(x, like(x, 1)), (x * (a + 2) - (a + 3)) * x * x + 1,
                                   select(less(x, like(x, 2)), (((x - 5) * x + 8) * x - 4) * a, zero));
  return rule.exclude_outside ? select(is_inside(source, input), weight, zero) : weight;
}

// On each side of a place.
Size taps_beside(const ResampleRule& rule, const ResizedAxis& axis) {
  const int64_t radius = rule.filter == Filter::Cubic ? 2 : 1;
  if (!rule.antialias || axis.scale >= 1) return radius;
  if (!axis.scale) return max(ceil_div(axis.input * radius, axis.output), radius);
  return static_cast<int64_t>(std::ceil(static_cast<double>(radius) * (1.0 / *axis.scale)));
}

Size tap_count(const ResampleRule& rule, const ResizedAxis& axis) {
  return rule.filter == Filter::Nearest ? 1 : 2 * taps_beside(rule, axis);
}

struct Tables {
  std::vector<int64_t> sources;
  std::vector<double> weights;
  std::vector<uint8_t> outside;
};

Tables tables_of(const ResampleRule& rule, const ResizedAxis& axis) {
  const int64_t input = axis.input.fixed();
  const int64_t output = axis.output.fixed();
  const int64_t taps = tap_count(rule, axis).fixed();
  const Line<float> line{static_cast<float>(input), static_cast<float>(output), axis.scale.value()};
  const auto length = static_cast<double>(input);
  Tables tables;
  for (int64_t position = 0; position < output; ++position) {
    double centre = source_coordinate(rule.coordinates, axis, line, static_cast<float>(position));
    const bool outside = rule.coordinates == Coordinates::TfCropAndResize && !is_inside(centre, length);
    tables.outside.push_back(outside);
    if (outside) centre = 0;
    if (rule.filter == Filter::Nearest) {
      const double source = rounded(rule.rounding, centre, widened(line.scale));
      tables.sources.push_back(static_cast<int64_t>(std::clamp(source, 0.0, length - 1)));
      continue;
    }
    const int64_t first = static_cast<int64_t>(std::floor(centre)) - taps / 2 + 1;
    std::vector<double> weights;
    double total = 0;
    for (int64_t source = first; source < first + taps; ++source) {
      total += weights.emplace_back(tap_weight(rule, static_cast<double>(source), centre, length, widened(line.scale)));
      tables.sources.push_back(std::clamp<int64_t>(source, 0, input - 1));
    }
    for (const double weight : weights) tables.weights.push_back(total == 0 ? 0 : weight / total);
  }
  return tables;
}

Resampling tabulated(OpContext& op, const ResampleRule& rule, const ResizedAxis& axis, DType dtype, const Dims& along) {
  const Tables tables = tables_of(rule, axis);
  const Shape entries = fixed_shape({axis.output, tap_count(rule, axis)});
  Resampling result{op.table(TensorData::of(DType::Int64, entries, tables.sources))};
  if (rule.filter != Filter::Nearest) {
    result.weights = op.table(converted_floats(TensorData::of(DType::Float64, entries, tables.weights), dtype));
  }
  if (std::ranges::count(tables.outside, 1) > 0) {
    result.outside = op.table(TensorData::of(DType::Bool, fixed_shape(along), tables.outside));
  }
  return result;
}

// Loaded indices are clamped, so these sources may leave the input.
Resampling computed(OpContext& op, const ResampleRule& rule, const ResizedAxis& axis, DType dtype, const Dims& along) {
  Line<Expr> line{size_as(DType::Float32, axis.input), size_as(DType::Float32, axis.output)};
  line.scale = axis.scale ? like(line.input, *axis.scale) : line.output / line.input;
  const Expr length = widened(line.input);
  const Expr scale = widened(line.scale);
  const auto centre = [&](const Affine& position) {
    const Expr x = cast(DType::Float32, axis_value(position));
    const Expr place = source_coordinate(rule.coordinates, axis, line, x);
    // In a run that leaves the axis at its size, no rule shifts it.
    return widened(!axis.scale && axis.is_whole() ? select(equal(line.input, line.output), x, place) : place);
  };
  const auto source = [&](const Indices& at) {
    if (rule.filter == Filter::Nearest) return rounded(rule.rounding, centre(at[0]), scale);
    return rounded_down(centre(at[0])) + cast(DType::Float64, offset_value(at[1] + 1, -taps_beside(rule, axis)));
  };
  const Dims entries = {axis.output, tap_count(rule, axis)};
  Resampling result{
      op.compute("source", entries, [&](Stage&, const Indices& at) { return cast(DType::Int64, source(at)); })};
  if (rule.filter != Filter::Nearest) {
    const Array weights = op.compute("weight", entries, [&](Stage&, const Indices& at) {
      return tap_weight(rule, source(at), centre(at[0]), length, scale);
    });
    result.weights = op.map("share", {weights, op.reduce("total", weights, {1}, Op::Add)},
                            [&](const Elements& e) { return cast(dtype, select(is_zero(e[1]), e[1], e[0] / e[1])); });
  }
  if (rule.coordinates == Coordinates::TfCropAndResize) {
    result.outside = op.compute("outside", along,
                                [&](Stage&, const Indices& at) { return opposite(is_inside(centre(at[0]), length)); });
  }
  return result;
}

}  // namespace

Resampling resample(OpContext& op, const ResampleRule& rule, const ResizedAxis& axis, DType dtype, int rank) {
  const bool is_fixed = axis.input.is_fixed() && axis.output.is_fixed();
  if (axis.output.high() > kMaxEntries / (is_fixed ? tap_count(rule, axis).fixed() : 1)) {
    unsupported("resizing an axis to {} elements", axis.output.high());
  }
  Dims along(rank, 1);
  along[0] = axis.output;
  return is_fixed ? tabulated(op, rule, axis, dtype, along) : computed(op, rule, axis, dtype, along);
}

bool only_repeats(const ResampleRule& rule, const ResizedAxis& axis) {
  // Under the other rules, a position's source depends on the axis's size.
  constexpr Coordinates kLocal[] = {Coordinates::HalfPixel, Coordinates::PytorchHalfPixel, Coordinates::Asymmetric,
                                    Coordinates::TfHalfPixelForNn};
  if (rule.filter != Filter::Nearest || !axis.scale || std::ranges::count(kLocal, rule.coordinates) == 0) return false;
  const auto times = static_cast<int64_t>(*axis.scale);
  if (times < 2 || static_cast<float>(times) != *axis.scale || axis.output != axis.input * times) return false;
  if (axis.output.high() > kMaxEntries) return false;
  // One more element, so that no edge hides a source.
  const std::vector<int64_t> sources = tables_of(rule, {axis.input.high() + 1, axis.output.high(), axis.scale}).sources;
  for (int64_t position = 0; position < std::ssize(sources); ++position) {
    if (sources[position] != position / times) return false;
  }
  return true;
}

}  // namespace tilesmith
