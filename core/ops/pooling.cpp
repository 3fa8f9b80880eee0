// Maximum, average and Lp pooling, over windows and over whole images.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/conversion.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/window.h"

namespace tilesmith {
namespace {

using namespace formula;

// Gives `stage` the window's taps, and returns their place in the padded image.
Indices add_taps(Stage& stage, Indices at, const Window& window) {
  for (size_t d = 0; d < window.size(); ++d) {
    at[d + 2] = at[d + 2] * window[d].stride;
    if (window[d].kernel == 1) continue;
    at[d + 2].add(stage.add_reduction("k" + spatial_axis_name(window, d), window[d].kernel), window[d].dilation);
  }
  return at;
}

// `term` gets the output's indices, and those of a tap.
Array pool(OpContext& op, std::string name, const Window& window, Op reducer,
           const std::function<Expr(Stage&, const Indices&, const Indices&)>& term) {
  const Dims shape = output_shape(op.input(0).shape[0], op.input(0).shape[1], window);
  const Array result = op.compute(name + "_pool", shape, [&](Stage& stage, const Indices& at) {
    stage.reducer = reducer;
    return term(stage, at, add_taps(stage, at, window));
  });
  return op.titled(op.channels_last(result),
                   {name + " pool", fmt::format("{} {}", window_text(window), shape[1]), spatial_shape(result)});
}

// The sum of (at[d] + offsets[d]) * strides[d].
Expr flat_position(const Indices& at, const Dims& offsets, const Dims& strides) {
  Affine affine;
  Size offset;
  for (size_t d = 0; d < at.size(); ++d) {
    offset += offsets[d] * strides[d];
    if (strides[d].is_fixed()) affine.add(at[d], strides[d].fixed());
  }
  Expr position = offset_value(affine, offset);
  for (size_t d = 0; d < at.size(); ++d) {
    if (!strides[d].is_fixed()) position = position + axis_value(at[d]) * size_value(strides[d]);
  }
  return position;
}

// Of equal values the first in row-major order wins, whatever the order in which positions are then counted.
Array place_of_largest(OpContext& op, const Window& window, const Array& padded, const Array& largest) {
  const Array& image = op.input(0);
  const Dims strides = row_major_steps(image.shape);
  Dims offsets(2);
  for (const WindowAxis& axis : window) offsets.push_back(-axis.before);
  const auto element = [&](const Stage& stage, Indices tap) {
    if (!is_fixed(offsets)) return padded.at(tap);
    for (size_t d = 0; d < tap.size(); ++d) tap[d] += offsets[d].fixed();
    return image.padded(stage, tap, 0);
  };
  const Array place = pool(op, "argmax", window, Op::Min, [&](Stage& stage, const Indices& at, const Indices& tap) {
    const Expr value = element(stage, tap);
    Expr wins = equal(value, largest.at(at));
    if (is_float(value.dtype())) wins = either(wins, is_not_a_number(value));
    for (size_t d = 2; d < tap.size(); ++d) {
      wins = both(wins, less(axis_value(-1), offset_value(tap[d], offsets[d])));
      wins = both(wins, less(offset_value(tap[d], offsets[d]), extent_value(image.shape[d])));
    }
    return select(wins, flat_position(tap, offsets, strides), extent_value(image.size() - 1));
  });
  if (!op.flag("storage_order")) return place;
  return op.map("column_major", {place}, [&](const std::vector<Expr>& e) {
    Expr result = e[0] - compute(Op::Rem, {e[0], extent_value(strides[1])});
    Size step = 1;
    for (int d = 2; d < image.rank(); step *= image.shape[d++]) {
      const Expr position = compute(Op::Rem, {e[0] / extent_value(strides[d]), extent_value(image.shape[d])});
      result = result + position * extent_value(step);
    }
    return result;
  });
}

void max_pool(OpContext& op) {
  const Array& image = op.input(0);
  const Window window = sliding_window(op, image, op.integers("kernel_shape"));
  const Array source = padded_for(op, image, window, -kInfinity);
  const Array largest =
      pool(op, "max", window, Op::Max, [&](Stage&, const Indices&, const Indices& tap) { return source.at(tap); });
  op.set_output(largest);
  if (op.wants_output(1)) op.set_output(1, place_of_largest(op, window, source, largest));
}

// The part of a padded dimension in which taps count. Those past the padding never do.
struct CountedPart {
  CountedPart(const OpContext& op, const WindowAxis& axis)
      : low(op.flag("count_include_pad") ? 0 : axis.before),
        end(axis.before + axis.input + (op.flag("count_include_pad") ? axis.after : 0)) {}
  Size low, end;
};

// For each output along a dimension of a fixed size, one over the number of taps that count.
std::vector<double> tap_shares(const OpContext& op, const WindowAxis& axis) {
  const CountedPart part(op, axis);
  std::vector<double> shares;
  for (int64_t start = 0; std::ssize(shares) < axis.output.fixed(); start += axis.stride) {
    const int64_t taps = std::min(axis.kernel, ceil_div(part.end.fixed() - start, axis.dilation)) -
                         std::max<int64_t>(0, ceil_div(part.low.fixed() - start, axis.dilation));
    shares.push_back(taps > 0 ? 1 / static_cast<double>(taps) : 0);
  }
  return shares;
}

// The number itself, at output `at`. It is 1 where no tap counts.
Expr counted_taps(OpContext& op, const WindowAxis& axis, const Affine& at) {
  if (axis.input.is_fixed()) {
    std::vector<int64_t> taps;
    for (const double share : tap_shares(op, axis)) taps.push_back(share > 0 ? std::llround(1 / share) : 1);
    return op.table(taps).at({at});
  }
  const CountedPart part(op, axis);
  if (part.low == 0 && always(at_most(axis.reach(), part.end))) return size_value(axis.kernel);
  const auto taps_before = [&](const Size& place) {
    const Expr distance = offset_value(at * -axis.stride, place + axis.dilation - 1);
    const Expr taps = axis.dilation == 1 ? distance : distance / size_value(axis.dilation);
    return clamped(taps, 0, static_cast<double>(axis.kernel));
  };
  return maximum(taps_before(part.end) - taps_before(part.low), size_value(1));
}

// A mean is its sum times a share, and the pass divide_averages makes it a quotient where the rounding would show. No
// pass sees constants or doubles, and no share is known for a size that varies, so those are divided here.
bool multiplies(const OpContext& op) {
  const Array& image = op.input(0);
  return image.dtype == DType::Float32 && !op.is_constant(image) && is_fixed(spatial_shape(image));
}

Expr tap_count(OpContext& op, const Window& window, const Indices& at) {
  const DType dtype = op.input(0).dtype;
  Expr count = literal(dtype, 1.0);
  for (size_t d = 0; d < window.size() && op.input(0).size() != 0; ++d) {
    count = count * cast(dtype, counted_taps(op, window[d], at[d + 2]));
  }
  return count;
}

void average_pool(OpContext& op) {
  const Window window = sliding_window(op, op.float_input(0), op.integers("kernel_shape"));
  const Array source = padded_for(op, op.input(0), window, 0);
  op.set_output(pool(op, "average", window, Op::Add, [&](Stage& stage, const Indices& at, const Indices& tap) {
    if (!multiplies(op)) {
      stage.epilogue = reduced(source.dtype) / tap_count(op, window, at);
      return source.at(tap);
    }
    double common = 1;
    stage.epilogue = reduced(source.dtype);
    for (size_t d = 0; d < window.size() && source.size() != 0; ++d) {
      const std::vector<double> shares = tap_shares(op, window[d]);
      if (std::ranges::min(shares) == std::ranges::max(shares)) {
        common *= to_double(source.dtype, make_scalar(source.dtype, shares[0]));
      } else {
        const Array table =
            op.table(converted_floats(TensorData::of(DType::Float64, {std::ssize(shares)}, shares), source.dtype));
        stage.epilogue = stage.epilogue * table.at({at[d + 2]});
      }
    }
    if (common != 1) stage.epilogue = stage.epilogue * literal(source.dtype, common);
    return source.at(tap);
  }));
}

// Taps past the padding count for nothing in PyTorch and ONNX Runtime. PyTorch has no dilated windows, and there
// ONNX's own case counts them, so no answer can be called right.
void checked_average_pool(OpContext& op) {
  for (const WindowAxis& axis : sliding_window(op, op.input(0), op.integers("kernel_shape"))) {
    if (!op.flag("count_include_pad") || axis.span() == axis.kernel) continue;
    if (op.decide(less(axis.before + axis.input + axis.after, axis.reach()))) {
      unsupported("count_include_pad with a dilated window that ceil_mode takes past the padding");
    }
  }
  average_pool(op);
}

// Opset 1 has a real p.
double norm_order(const OpContext& op) {
  const double p = op.opset() < 2 ? op.real("p", 2) : static_cast<double>(op.integer("p", 2));
  if (!(p > 0)) fail("p must be positive");
  return p;
}

Expr power(const Expr& x, double p) {
  if (p == 2) return x * x;
  if (p == 0.5) return compute(Op::Sqrt, {compute(Op::Abs, {x})});
  return p == 1 ? compute(Op::Abs, {x}) : compute(Op::Pow, {compute(Op::Abs, {x}), literal(x.dtype(), p)});
}

void lp_pool(OpContext& op) {
  const double p = norm_order(op);
  const Window window = sliding_window(op, op.float_input(0), op.integers("kernel_shape"));
  const Array source = padded_for(op, op.input(0), window, 0);
  op.set_output(pool(op, "lp", window, Op::Add, [&](Stage& stage, const Indices&, const Indices& tap) {
    stage.epilogue = power(reduced(source.dtype), 1 / p);
    return power(source.at(tap), p);
  }));
}

void global_pool(OpContext& op, std::string_view name, Op reducer, const std::function<Expr(const Expr&)>& element,
                 const std::function<Expr(const Expr&)>& epilogue) {
  const Array& image = op.float_input(0);
  const Dims sizes = spatial_shape(image);
  std::vector<int> axes(sizes.size());
  std::iota(axes.begin(), axes.end(), 2);
  op.set_output(
      op.titled(op.reduce(fmt::format("{}_pool", name), image, axes, reducer, element, epilogue),
                {fmt::format("global {} pool", name), fmt::format("{} {}", image.shape[1], dims_text(sizes))}));
}

void global_max_pool(OpContext& op) { global_pool(op, "max", Op::Max, {}, {}); }

void global_average_pool(OpContext& op) {
  const Size count = count_of(spatial_shape(op.input(0)));
  global_pool(op, "average", Op::Add, {}, [&](const Expr& sum) {
    return multiplies(op) ? sum * (1 / static_cast<double>(count.fixed())) : sum / size_as(sum.dtype(), count);
  });
}

void global_lp_pool(OpContext& op) {
  const double p = norm_order(op);
  global_pool(
      op, "lp", Op::Add, [&](const Expr& x) { return power(x, p); },
      [&](const Expr& sum) { return power(sum, 1 / p); });
}

constexpr Operator kOperators[] = {
    {"AveragePool", 1, checked_average_pool, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
     "with `count_include_pad`, `ceil_mode` takes no dilated window past the padding"},
    {"GlobalAveragePool", 1, global_average_pool},
    {"GlobalLpPool", 1, global_lp_pool, "p"},
    {"GlobalMaxPool", 1, global_max_pool},
    {"LpPool", 1, lp_pool, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"MaxPool", 1, max_pool, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
};

}  // namespace

std::span<const Operator> pooling_operators() { return kOperators; }

}  // namespace tilesmith
