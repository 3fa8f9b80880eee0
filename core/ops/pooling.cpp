// Maximum, average and Lp pooling, over windows and over whole images.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/conversion.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/window.h"

namespace tilesmith {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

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
  const Shape shape = output_shape(op.input(0).shape[0], op.input(0).shape[1], window);
  const Array result = op.compute(name + "_pool", shape, [&](Stage& stage, const Indices& at) {
    stage.reducer = reducer;
    return term(stage, at, add_taps(stage, at, window));
  });
  return op.titled(op.channels_last(result),
                   {name + " pool", fmt::format("{} {}", window_text(window), shape[1]), spatial_shape(result)});
}

// Of equal values the first in row-major order wins, whatever the order in which positions are then counted.
Array place_of_largest(OpContext& op, const Window& window, const Array& largest) {
  const Array& image = op.input(0);
  const Strides strides = row_major_strides(image.shape);
  const Array place = pool(op, "argmax", window, Op::Min, [&](Stage& stage, const Indices& at, Indices tap) {
    for (size_t d = 0; d < window.size(); ++d) tap[d + 2] += -window[d].before;
    Affine position;
    for (size_t d = 0; d < tap.size(); ++d) position.add(tap[d], strides[d]);
    const Expr value = image.padded(stage, tap, 0);
    Expr wins = compute(Op::Equal, {value, largest.at(at)});
    if (is_float(value.dtype())) wins = formula::either(wins, formula::is_not_a_number(value));
    for (size_t d = 0; d < window.size(); ++d) {
      wins = compute(Op::And, {wins, compute(Op::Less, {axis_value(-1), axis_value(tap[d + 2])})});
      wins = compute(Op::And, {wins, compute(Op::Less, {axis_value(tap[d + 2]), axis_value(window[d].input)})});
    }
    return select(wins, axis_value(position), axis_value(image.size() - 1));
  });
  if (!op.flag("storage_order")) return place;
  return op.map("column_major", {place}, [&](const std::vector<Expr>& e) {
    Expr result = e[0] - compute(Op::Rem, {e[0], axis_value(strides[1])});
    int64_t step = 1;
    for (int d = 2; d < image.rank(); step *= image.shape[d++]) {
      result =
          result + compute(Op::Rem, {e[0] / axis_value(strides[d]), axis_value(image.shape[d])}) * axis_value(step);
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
  if (op.wants_output(1)) op.set_output(1, place_of_largest(op, window, largest));
}

// For each output along one dimension, one over the number of taps that count. Those past the padding never do.
std::vector<double> tap_shares(const WindowAxis& axis, bool with_padding) {
  const int64_t low = with_padding ? 0 : axis.before;
  const int64_t end = axis.before + axis.input + (with_padding ? axis.after : 0);
  std::vector<double> shares;
  for (int64_t start = 0; std::ssize(shares) < axis.output; start += axis.stride) {
    const int64_t taps = std::min(axis.kernel, ceil_div(end - start, axis.dilation)) -
                         std::max<int64_t>(0, ceil_div(low - start, axis.dilation));
    shares.push_back(taps > 0 ? 1 / static_cast<double>(taps) : 0);
  }
  return shares;
}

// A mean is its sum times a share, and the pass divide_averages makes it a quotient where the rounding would show. No
// pass sees constants or doubles, so those are divided here.
bool multiplies(const OpContext& op) { return op.input(0).dtype == DType::Float32 && !op.is_constant(op.input(0)); }

Expr tap_count(OpContext& op, const Window& window, const Indices& at) {
  const DType dtype = op.input(0).dtype;
  Expr count = literal(dtype, 1.0);
  for (size_t d = 0; d < window.size() && op.input(0).size() > 0; ++d) {
    std::vector<int64_t> taps;
    for (const double share : tap_shares(window[d], op.flag("count_include_pad")))
      taps.push_back(share > 0 ? std::llround(1 / share) : 1);
    count = count * cast(dtype, op.table(taps).at({at[d + 2]}));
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
    for (size_t d = 0; d < window.size() && source.size() > 0; ++d) {
      const std::vector<double> shares = tap_shares(window[d], op.flag("count_include_pad"));
      if (std::ranges::min(shares) == std::ranges::max(shares)) {
        common *= to_double(source.dtype, make_scalar(source.dtype, shares[0]));
      } else {
        const Array table =
            op.table(converted_floats(TensorData::of(DType::Float64, {window[d].output}, shares), source.dtype));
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
    const bool overhangs = (axis.output - 1) * axis.stride + axis.span() > axis.before + axis.input + axis.after;
    if (op.flag("count_include_pad") && axis.span() > axis.kernel && axis.output > 0 && overhangs) {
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
  const Shape sizes = spatial_shape(image);
  std::vector<int> axes(sizes.size());
  std::iota(axes.begin(), axes.end(), 2);
  op.set_output(
      op.titled(op.reduce(fmt::format("{}_pool", name), image, axes, reducer, element, epilogue),
                {fmt::format("global {} pool", name), fmt::format("{} {}", image.shape[1], shape_text(sizes))}));
}

void global_max_pool(OpContext& op) { global_pool(op, "max", Op::Max, {}, {}); }

void global_average_pool(OpContext& op) {
  const auto count = static_cast<double>(element_count(spatial_shape(op.input(0))));
  global_pool(op, "average", Op::Add, {}, [&](const Expr& sum) {
    return multiplies(op) ? sum * literal(sum.dtype(), 1 / count) : sum / literal(sum.dtype(), count);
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
