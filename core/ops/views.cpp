// Operators that only rearrange elements, and so usually cost nothing at run time.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "ops/data_operands.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"

namespace tilesmith {
namespace {

using namespace formula;

void identity(OpContext& op) { op.set_output(op.input(0)); }

void dropout(OpContext& op) {
  const auto scalar = [&](int position, float fallback) {
    if (!op.has_input(position)) return fallback;
    if (op.input(position).size() != 1) fail("input {} must be a scalar", position + 1);
    return op.input_reals(position)[0];
  };
  if (scalar(2, 0) != 0 && scalar(1, 0.5F) != 0) unsupported("training_mode with a ratio above 0");
  if (!op.flag("is_test", true) && op.real("ratio", 0.5F) != 0) unsupported("is_test = 0 with a ratio above 0");
  const Array& x = op.input(0);
  op.set_output(x);
  if (op.wants_output(1)) op.set_output(1, op.expand(op.scalar(op.opset() < 10 ? x.dtype : DType::Bool, 1), x.shape));
}

// Of their element counts. Sizes that both have cancel first, whatever their formulas' bounds allow.
Size quotient_of(Dims dividend, Dims divisor) {
  std::erase_if(divisor, [&](const Size& size) {
    const auto same = std::ranges::find(dividend, size);
    if (same == dividend.end()) return false;
    dividend.erase(same);
    return true;
  });
  const Size whole = count_of(dividend), part = count_of(divisor);
  // A divisor that data may make 0 does not cancel by itself.
  const int64_t usual = part.typical() > 0 ? whole.typical() / part.typical() : 0;
  return part.low() < 1 && whole == part * usual ? usual : floor_div(whole, part);
}

// Where data gives a size, a run resolves its 0 or its -1.
Dims asked_shape(OpContext& op) {
  if (op.has("shape")) return dims_of(op.integers("shape"));
  const Array& x = op.input(0);
  const std::vector<SizeOperand> operands = size_operands(op, 1);
  const auto entry = [&](int64_t d) {
    const Expr given = operands[d].element();
    return op.flag("allowzero") || d >= x.rank() ? given : select(is_zero(given), size_value(x.shape[d]), given);
  };
  const auto is_data = [](const SizeOperand& operand) { return !operand.known; };
  Size most = 1;
  for (const Size& size : x.shape) most *= max(size, 1);
  const DataRange range{0, most, std::ranges::count_if(operands, is_data) > 1};
  Dims asked;
  for (int64_t d = 0; d < std::ssize(operands); ++d) {
    if (operands[d].known) {
      asked.push_back(*operands[d].known);
      continue;
    }
    Expr others = size_value(1);
    for (int64_t other = 0; other < std::ssize(operands); ++other) others = other == d ? others : others * entry(other);
    asked.push_back(size_from(op, select(is_zero(entry(d) + 1), size_value(x.size()) / others, entry(d)), range));
  }
  return asked;
}

void reshape(OpContext& op) {
  const Array& x = op.input(0);
  const Dims asked = asked_shape(op);
  const auto refusal = [&] {
    return fmt::format("{} cannot be reshaped to [{}]", dims_text(x.shape), fmt::join(asked, ", "));
  };
  Dims shape = asked;
  for (int d = 0; d < std::ssize(shape); ++d) {
    if (op.decide(equal(shape[d], -1))) shape[d] = -1;
    const bool is_kept_anyway = d < x.rank() && shape[d] == x.shape[d];
    if (op.flag("allowzero") || is_kept_anyway) continue;
    if (op.is_from_data(shape[d])) {
      const auto need = [&] { return fmt::format("cannot keep a size of {} in the place of a 0", dims_text(x.shape)); };
      op.require(max(less(0, shape[d]), d < x.rank() ? less(x.shape[d], 1) : 1), need, refusal);
      continue;
    }
    if (!op.decide(equal(shape[d], 0))) continue;
    if (d >= x.rank()) fail("{}", refusal());
    shape[d] = x.shape[d];
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    const auto need = [&] {
      return fmt::format("needs {} to fit the shape [{}]", dims_text(x.shape), fmt::join(asked, ", "));
    };
    for (const Size& size : shape) {
      if (!op.is_from_data(size)) op.require(less(0, size), need, refusal);
    }
    const Size rest = quotient_of(x.shape, shape);
    op.require(equal(rest * count_of(shape), x.size()), need, refusal);
    *open = rest;
  }
  op.set_output(op.reshape(x, shape));
}

void flatten(OpContext& op) {
  const Array& x = op.input(0);
  const int64_t axis = op.integer("axis", 1);
  const auto middle = x.shape.begin() + (axis == x.rank() ? axis : resolve_axis(axis, x.rank()));
  op.set_output(op.reshape(x, {count_of(Dims(x.shape.begin(), middle)), count_of(Dims(middle, x.shape.end()))}));
}

void squeeze(OpContext& op) {
  const Array& x = op.input(0);
  const std::vector<int> axes = resolve_axes(op.attribute_or_input("axes", 1).value_or(Shape{}), x.rank());
  Dims shape;
  for (int d = 0; d < x.rank(); ++d) {
    const bool removed = axes.empty() ? op.decide(equal(x.shape[d], 1)) : std::ranges::find(axes, d) != axes.end();
    if (removed && !op.unify(x.shape[d], 1)) fail("axis {} of {} does not have a size of 1", d, dims_text(x.shape));
    if (!removed) shape.push_back(x.shape[d]);
  }
  op.set_output(op.reshape(x, shape));
}

void unsqueeze(OpContext& op) {
  const Array& x = op.input(0);
  const std::vector<int64_t> listed = op.has("axes") ? op.integers("axes") : op.input_integers(1);
  if (listed.size() > kMaxRank) fail("it adds {} dimensions, and the limit is {}", listed.size(), kMaxRank);
  std::vector<int> axes = resolve_axes(listed, x.rank() + static_cast<int>(listed.size()));
  std::ranges::sort(axes);
  Dims shape = x.shape;
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  op.set_output(op.reshape(x, shape));
}

void transpose(OpContext& op) {
  const Array& x = op.input(0);
  std::vector<int64_t> reversed(x.rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  op.set_output(op.transpose(x, resolve_axes(op.integers("perm", reversed), x.rank())));
}

void expand(OpContext& op) {
  const Array& x = op.input(0);
  const std::vector<SizeOperand> operands = size_operands(op, 1);
  Dims shape;
  for (const SizeOperand& operand : operands) {
    const int64_t d = x.rank() - std::ssize(operands) + std::ssize(shape);
    if (operand.known || d < 0 || op.decide(equal(x.shape[d], 1))) {
      shape.push_back(operand.known ? *operand.known : size_from(op, operand.element(), {}));
      continue;
    }
    // Data can only leave this dimension as it is, so a run just checks that it does.
    const Expr fits = either(is_zero(operand.element() - 1), equal(operand.element(), size_value(x.shape[d])));
    shape.push_back(size_from(op, cast(DType::Int64, fits), {.low = 1, .most = 1, .usual = 1}));
  }
  op.set_output(op.expand(x, shape));
}

void concat(OpContext& op) {
  std::vector<Array> parts = op.inputs();
  // Exporters join a placeholder of shape [0] to tensors of any rank.
  const auto is_empty = [](const Array& part) { return part.size() == 0; };
  if (!std::ranges::all_of(parts, is_empty)) std::erase_if(parts, is_empty);
  const int64_t axis = op.opset() < 4 ? op.integer("axis", 1) : op.integer("axis");
  op.set_output(op.concat(parts, resolve_axis(axis, parts[0].rank())));
}

void split(OpContext& op) {
  const Array& x = op.input(0);
  const int axis = resolve_axis(op.integer("axis", 0), x.rank());
  const int64_t count = op.output_count();
  const Size& length = x.shape[axis];
  Dims sizes = op.has("split")   ? dims_of(op.integers("split"))
               : op.has_input(1) ? sizes_from(op, 1, {0, length})
                                 : Dims();
  if (count == 0 || op.integer("num_outputs", count) != count) fail("num_outputs differs from its number of outputs");
  if (sizes.empty() && op.opset() < 18) {
    op.require(
        equal(remainder(length, count), 0),
        [&] { return fmt::format("needs {} to be a multiple of {}", length, count); },
        [&] { return fmt::format("{} does not split into {} parts", length, count); });
    sizes.assign(count, floor_div(length, count));
  } else if (sizes.empty()) {
    const Size each = ceil_div(length, count);
    for (int64_t i = 0; i < count; ++i) sizes.push_back(op.least(op.greatest(length - each * i, 0), each));
  }
  const auto refusal = [&] {
    return fmt::format("[{}] does not split {} into {} parts", fmt::join(sizes, ", "), length, count);
  };
  if (std::ssize(sizes) != count) fail("{}", refusal());
  require_parts(op, sizes, length, refusal);
  Size start;
  for (int i = 0; i < count; start += sizes[i++]) op.set_output(i, op.slice(x, axis, start, sizes[i]));
}

// A start or an end of a slice as a position from `low` to `high`. A negative one counts back from `size`.
Size slice_position(OpContext& op, const SizeOperand& operand, const Size& size, const Size& low, const Size& high,
                    const Size& usual) {
  if (!operand.known) {
    const Expr place = maximum(minimum(from_end(operand.element(), size), size_value(high)), size_value(low));
    return size_from(op, place, {.low = low.fixed(), .most = max(high, low), .usual = usual});
  }
  // Exporters write the ends of int64 for "all", which no sum may take.
  const Size& given = *operand.known;
  const int64_t far = size.high() + 1;
  const Size near = given.is_fixed() ? std::clamp(given.fixed(), -far, far) : given;
  const Size is_back = less(near, 0);
  const bool is_open = op.is_from_data(is_back) && !op.holds(is_back) && !op.holds(1 - is_back);
  return op.least(op.greatest(near + size * (is_open ? is_back : op.decide(is_back) ? 1 : 0), low), high);
}

std::vector<SizeOperand> slice_operands(OpContext& op, std::string_view attribute, int position) {
  if (!op.has(attribute)) return size_operands(op, position);
  std::vector<SizeOperand> operands;
  for (const int64_t value : op.integers(attribute)) operands.push_back({value});
  return operands;
}

void slice(OpContext& op) {
  Array x = op.input(0);
  const std::vector<SizeOperand> starts = slice_operands(op, "starts", 1);
  const std::vector<SizeOperand> ends = slice_operands(op, "ends", 2);
  std::vector<int64_t> first_axes(starts.size());
  std::iota(first_axes.begin(), first_axes.end(), 0);
  const std::vector<int> axes = resolve_axes(op.attribute_or_input("axes", 3).value_or(first_axes), x.rank());
  const std::vector<int64_t> steps = op.has_input(4) ? op.input_integers(4) : std::vector<int64_t>(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    fail("its starts, ends, axes and steps differ in length");
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) fail("a step is 0");
    const Size size = x.shape[axes[i]];
    if (size == 0) continue;
    const int64_t step = std::clamp(steps[i], -size.high(), size.high());
    const Size last = step > 0 ? size : size - 1;
    const Size start = slice_position(op, starts[i], size, 0, last, step > 0 ? 0 : last);
    const Size end = slice_position(op, ends[i], size, step > 0 ? 0 : -1, last, step > 0 ? last : 0);
    const Size count = step > 0 ? ceil_div(end - start, step) : ceil_div(start - end, -step);
    // Backwards, an axis that data leaves empty would still seem to have an element.
    const Size most = step < 0 && op.is_from_data(size) ? op.least(count, size) : count;
    x = op.slice(x, axes[i], start, op.greatest(most, 0), step);
  }
  op.set_output(x);
}

constexpr Operator kOperators[] = {
    {"Concat", 1, concat, "axis"},
    {"Dropout", 1, dropout, "is_test ratio seed", "no training, unless the ratio is 0"},
    {"Expand", 8, expand},
    {"Flatten", 1, flatten, "axis"},
    {"Identity", 1, identity},
    {"Reshape", 1, reshape, "allowzero shape"},
    {"Slice", 1, slice, "axes ends starts", "`axes` and `steps` are constant"},
    {"Split", 2, split, "axis num_outputs split"},
    {"Squeeze", 1, squeeze, "axes"},
    {"Transpose", 1, transpose, "perm"},
    {"Unsqueeze", 1, unsqueeze, "axes"},
};

}  // namespace

std::span<const Operator> view_operators() { return kOperators; }

}  // namespace tilesmith
