// Operators that read an image between its pixels, at places that are data, and AffineGrid, which makes such places.
#include <algorithm>
#include <array>
#include <cmath>

#include "ops/casts.h"
#include "ops/data_operands.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/index_range.h"
#include "ops/operands.h"
#include "ops/size_needs.h"
#include "ops/window.h"

namespace tilesmith {
namespace {

using namespace formula;

// The taps of one sample are written out.
constexpr double kMostTaps = 256;

// One of the pixels that a sample reads along one dimension.
struct Tap {
  Expr pixel;   // Int64; outside the image it is clamped
  Expr weight;  // none for the nearest pixel
  Expr inside;  // optional: where it is false, the pixel counts as zero
};
using Taps = std::vector<Tap>;

// Keys' kernel, for the two nearer pixels and for the two farther ones.
constexpr double kCubicSlope = -0.75;
Expr near_cubic(const Expr& x) { return (x * (kCubicSlope + 2) - (kCubicSlope + 3)) * x * x + 1; }
Expr far_cubic(const Expr& x) { return (((x - 5) * x + 8) * x - 4) * kCubicSlope; }

// 1, 2 or 4 pixels around a place, which counts in pixels.
Taps taps_around(const Expr& any_place, int count) {
  const Expr place = clamped(any_place, -0x1p40, 0x1p40);
  if (count == 1) return {{cast(DType::Int64, compute(Op::Round, {place}))}};
  const Expr whole = compute(Op::Floor, {place});
  const Expr pixel = cast(DType::Int64, whole);
  const Expr x = place - whole;
  if (count == 2) return {{pixel, 1 - x}, {pixel + 1, x}};
  return {{pixel - 1, far_cubic(x + 1)},
          {pixel, near_cubic(x)},
          {pixel + 1, near_cubic(1 - x)},
          {pixel + 2, far_cubic(2 - x)}};
}

Taps zero_outside(Taps taps, const Size& size) {
  for (Tap& tap : taps) tap.inside = within(tap.pixel, size);
  return taps;
}

// The mirrors stand on the outermost pixels, or half a pixel beyond them.
Taps mirrored(Taps taps, const Size& size, bool on_pixels) {
  const Size period = on_pixels ? 2 * (size - 1) : 2 * size;
  for (Tap& tap : taps) {
    const Expr phase = modulo(tap.pixel, extent_value(max(period, 1)));
    tap.pixel = minimum(phase, extent_value(on_pixels ? period : period - 1) - phase);
  }
  return taps;
}

// Combines the weighted pixels. `source` has the indices before those that `axes` give.
Expr sample(const Array& image, std::vector<Index> source, std::span<const Taps> axes, Op combine = Op::Add) {
  if (axes.empty()) return image.gather(std::move(source));
  Expr total;
  source.emplace_back();
  for (const Tap& tap : axes.front()) {
    source.back() = Index(0, tap.pixel);
    Expr term = sample(image, source, axes.subspan(1), combine);
    if (tap.weight) term = cast(tap.weight.dtype(), term) * tap.weight;
    if (tap.inside) term = select(tap.inside, term, like(term, 0));
    total = total ? compute(combine, {total, term}) : term;
  }
  return total;
}

void require_sampleable(OpContext& op, const Array& image, int taps) {
  const Dims sizes = spatial_shape(image);
  for (const Size& size : sizes) {
    require_at_most(op, 1, size, "an image of shape {} has no pixel to sample", dims_text(image.shape));
  }
  if (std::pow(taps, sizes.size()) > kMostTaps) unsupported("interpolating in {} dimensions", sizes.size());
}

// The modes lost their "bi" in opset 20. A grid lists each place's coordinates from the innermost dimension out.
void grid_sample(OpContext& op) {
  const Array& image = op.input(0);
  const Array& grid = op.float_input(1);
  const std::string mode = op.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const std::string padding = op.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligned = op.flag("align_corners");
  const int count = mode == "nearest" ? 1 : mode.ends_with("linear") ? 2 : 4;
  require_sampleable(op, image, count);
  const int rank = image.rank() - 2;
  if (grid.rank() != image.rank() || !op.unify(grid.shape[0], image.shape[0]) || !op.unify(grid.shape.back(), rank)) {
    fail("a grid of shape {} does not fit an input of shape {}", dims_text(grid.shape), dims_text(image.shape));
  }
  Dims shape(grid.shape.begin(), grid.shape.end() - 1);
  shape.insert(shape.begin() + 1, image.shape[1]);
  const DType real = image.dtype == DType::Float64 ? image.dtype : grid.dtype;
  const Array y = op.compute("grid_sample", shape, [&](Stage&, const Indices& at) {
    Indices entry = at;
    entry.erase(entry.begin() + 1);
    entry.emplace_back();
    std::vector<Taps> axes;
    for (int d = 0; d < rank; ++d) {
      const Size& size = image.shape[d + 2];
      entry.back() = rank - 1 - d;
      const Expr doubled = cast(real, grid.at(entry)) + 1;
      const Expr place = aligned ? doubled * 0.5 * size_as(real, size - 1) : (doubled * size_as(real, size) - 1) * 0.5;
      const Taps taps = taps_around(place, count);
      axes.push_back(padding == "zeros"    ? zero_outside(taps, size)
                     : padding == "border" ? taps
                                           : mirrored(taps, size, aligned));
    }
    return cast(image.dtype, sample(image, {at[0], at[1]}, axes));
  });
  op.set_output(op.titled(y, {"grid sample", dims_text(image.shape) + ">" + dims_text(shape)}));
}

void affine_grid(OpContext& op) {
  const Array& theta = op.float_input(0);
  Dims shape = op.input_sizes(1);
  const int64_t rank = std::ssize(shape) - 2;
  if (rank != 2 && rank != 3) fail("the size has {} entries instead of 4 or 5", shape.size());
  require_shape(op, theta, {shape[0], rank, rank + 1}, "theta");
  shape.erase(shape.begin() + 1);
  shape.push_back(rank);
  op.set_output(op.compute("affine_grid", shape, [&](Stage&, const Indices& at) {
    Expr place = theta.at({at[0], at.back(), rank});
    for (int64_t column = 0; column < rank; ++column) {
      // From -1 to 1, at the outermost pixels' centres or edges. A lone centre stands at -1.
      const Size& size = shape[rank - column];
      const Expr span = size_as(theta.dtype, op.flag("align_corners") ? size - 1 : size);
      const Expr steps = cast(theta.dtype, offset_value(at[rank - column] * 2, 1 - size));
      Expr coordinate = steps / span;
      if (size.low() <= (op.flag("align_corners") ? 1 : 0)) {
        coordinate = size.is_fixed() ? like(steps, -1) : select(is_zero(span), like(steps, -1), coordinate);
      }
      place = place + theta.at({at[0], at.back(), column}) * coordinate;
    }
    return place;
  }));
}

// batch x offset groups x channels in the group x the kernel's taps x the output's pixels.
Array deformed_columns(OpContext& op, const Window& window, int64_t offset_groups) {
  const Array& image = op.input(0);
  const auto rank = std::ssize(window);
  Dims each = {image.shape[0], offset_groups};
  for (const WindowAxis& axis : window) each.push_back(axis.kernel);
  const Size taps = count_of(Dims(each.begin() + 1, each.end()));
  require_shape(op, op.input(2), output_shape(image.shape[0], taps * rank, window), "the offsets");
  if (op.has_input(4)) require_shape(op, op.input(4), output_shape(image.shape[0], taps, window), "the mask");
  for (const WindowAxis& axis : window) each.push_back(axis.output);
  Dims shape = each;
  shape.insert(shape.begin() + 2, image.shape[1].fixed() / offset_groups);
  return op.compute("deform", shape, [&](Stage&, const Indices& at) {
    Affine tap = at[1];
    for (int64_t d = 0; d < rank; ++d) tap = tap * window[d].kernel + at[3 + d];
    Indices entry = {at[0], {}};
    entry.insert(entry.end(), at.end() - rank, at.end());
    std::vector<Taps> axes;
    for (int64_t d = 0; d < rank; ++d) {
      const WindowAxis& axis = window[d];
      const Expr usual = offset_value(entry[2 + d] * axis.stride + at[3 + d] * axis.dilation, -axis.before);
      entry[1] = tap * rank + d;
      axes.push_back(zero_outside(taps_around(cast(image.dtype, usual) + op.input(2).at(entry), 2), axis.input));
    }
    entry[1] = tap;
    const Expr value = sample(image, {at[0], at[1] * shape[2].fixed() + at[2]}, axes);
    return op.has_input(4) ? value * op.input(4).at(entry) : value;
  });
}

// Samples what each tap meets at each output, and multiplies that by the weights.
void deformable_convolution(OpContext& op) {
  const Array& image = op.float_input(0);
  const Array& weights = op.input(1);
  for (int position = 1; position < 5; ++position) {
    if (op.has_input(position)) require_same_type({image, op.input(position)});
  }
  require_sampleable(op, image, 2);
  const Shape kernel = fixed_shape(spatial_shape(weights));
  const Window window = sliding_window(op, image, kernel);
  const int64_t groups = op.integer("group", 1);
  const int64_t offset_groups = op.integer("offset_group", 1);
  const int64_t filters = weights.shape[0].fixed();
  if (groups < 1 || offset_groups < 1 || image.shape[1].fixed() % offset_groups != 0 || filters % groups != 0 ||
      count_of({weights.shape[1], groups}) != image.shape[1] || op.integers("kernel_shape", kernel) != kernel) {
    fail("an input of shape {} does not fit weights of shape {}, their kernel_shape or their groups",
         dims_text(image.shape), dims_text(weights.shape));
  }
  const Dims shape = output_shape(image.shape[0], filters, window);
  const Size depth = weights.shape[1] * element_count(kernel);
  const Size pixels = count_of(Dims(shape.begin() + 2, shape.end()));
  const Array columns = op.reshape(deformed_columns(op, window, offset_groups), {shape[0], groups, depth, pixels});
  const Array y =
      op.reshape(op.call("MatMul", {op.reshape(weights, {groups, filters / groups, depth}), columns}), shape);
  if (!op.has_input(3)) return op.set_output(y);
  require_shape(op, op.input(3), {filters}, "the bias");
  op.set_output(
      op.compute("bias", shape, [&](Stage&, const Indices& at) { return y.at(at) + op.input(3).at({at[1]}); }));
}

// Before opset 16 a region is not shifted by half a pixel. As ONNX has it, "max" takes the largest of the weighted
// pixels, and not of their sums.
void roi_align(OpContext& op) {
  const Array& image = op.float_input(0);
  const Array& regions = op.input(1);
  const Array& images = index_input(op, 2);
  require_same_type({image, regions});
  require_rank(image, 4, 4, "the input");
  require_sampleable(op, image, 2);
  require_shape(op, images, {images.size()}, "batch_indices");
  require_shape(op, regions, {images.size(), 4}, "the regions");
  require_positions(op, images, image.shape[0]);
  const Op combine = op.choice("mode", {"avg", "max"}) == "avg" ? Op::Add : Op::Max;
  const bool shifted = op.opset() >= 16 &&
                       op.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const int64_t ratio = op.integer("sampling_ratio", 0);
  const Dims shape = {images.size(), image.shape[1], op.integer("output_height", 1), op.integer("output_width", 1)};
  const auto edge = [&](const Affine& region, int column) {
    return regions.at({region, column}) * op.real("spatial_scale", 1) - (shifted ? 0.5 : 0);
  };
  const auto bin_of = [&](const Affine& region, int d) {
    const Expr extent = edge(region, 5 - d) - edge(region, 3 - d);
    return (shifted ? extent : maximum(extent, like(extent, 1))) / size_as(image.dtype, shape[d]);
  };
  const auto samples_in = [&](const Expr& bin) {
    return ratio > 0 ? like(bin, static_cast<double>(ratio)) : maximum(compute(Op::Ceil, {bin}), like(bin, 0));
  };
  // With no ratio, each region has a sample for each pixel of a bin. All go through as many as the largest has.
  const auto most_samples = [&](int d) -> Size {
    if (ratio > 0) return ratio;
    const Array most = op.compute("samples", {}, [&](Stage& stage, const Indices&) {
      stage.reducer = Op::Max;
      return cast(DType::Int64, samples_in(bin_of(stage.add_reduction("region", images.size()), d)));
    });
    return size_from(op, maximum(most.at({}), size_value(1)), {.low = 1});
  };
  const Dims steps = {most_samples(2), most_samples(3)};
  const Array y = op.compute("roi_align", shape, [&](Stage& stage, const Indices& at) {
    std::vector<Taps> axes;
    Expr is_sample = literal(DType::Bool, 1.0);
    for (const int d : {2, 3}) {
      const Expr start = edge(at[0], 3 - d);
      const Expr bin = bin_of(at[0], d);
      const Expr step = cast(image.dtype, axis_value(stage.add_reduction(d == 2 ? "sh" : "sw", steps[d - 2]))) + 0.5;
      const Expr place = start + cast(image.dtype, axis_value(at[d])) * bin + step * bin / samples_in(bin);
      if (ratio <= 0) is_sample = both(is_sample, less(step, samples_in(bin)));
      const Expr inside = minimum(maximum(place, like(place, 0)), size_as(image.dtype, image.shape[d] - 1));
      for (Tap& tap : axes.emplace_back(taps_around(inside, 2))) {
        tap.inside = both(at_most(like(place, -1), place), at_most(place, size_as(image.dtype, image.shape[d])));
      }
    }
    stage.reducer = combine;
    const Expr count = samples_in(bin_of(at[0], 2)) * samples_in(bin_of(at[0], 3));
    const Expr whole = combine == Op::Add ? reduced(image.dtype) / count : reduced(image.dtype);
    if (combine == Op::Add || ratio <= 0) stage.epilogue = ratio > 0 ? whole : select(is_zero(count), count, whole);
    const Expr value = sample(image, {Index(0, cast(DType::Int64, images.at({at[0]}))), at[1]}, axes, combine);
    return ratio > 0 ? value : select(is_sample, value, literal(image.dtype, identity_of(combine, image.dtype)));
  });
  op.set_output(op.titled(y, {"roi align", dims_text(image.shape) + ">" + dims_text(shape)}));
}

constexpr Operator kOperators[] = {
    {"GridSample", 16, grid_sample, "align_corners mode padding_mode"},
    {"AffineGrid", 20, affine_grid, "align_corners", "`size` is constant or follows from shapes"},
    {"DeformConv", 19, deformable_convolution, "dilations group kernel_shape offset_group pads strides"},
    {"RoiAlign", 10, roi_align,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
};

}  // namespace

std::span<const Operator> sampling_operators() { return kOperators; }

}  // namespace tilesmith
