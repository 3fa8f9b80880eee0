// Operators that only rearrange elements, and so usually cost nothing at run time.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "ops/families.h"

namespace tilesmith {
namespace {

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

void reshape(OpContext& op) {
  const Array& x = op.input(0);
  const std::vector<int64_t> asked = op.has("shape") ? op.integers("shape") : op.input_integers(1);
  const auto refuse_shape = [&] { fail("{} cannot be reshaped to [{}]", shape_text(x.shape), fmt::join(asked, ", ")); };
  Shape shape = asked;
  for (int d = 0; d < std::ssize(shape); ++d) {
    if (shape[d] != 0 || op.flag("allowzero")) continue;
    if (d >= x.rank()) refuse_shape();
    shape[d] = x.shape[d];
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    if (std::ranges::min(shape) < 1 || x.size() % element_count(shape) != 0) refuse_shape();
    *open = x.size() / element_count(shape);
  }
  op.set_output(op.reshape(x, shape));
}

void flatten(OpContext& op) {
  const Array& x = op.input(0);
  const int64_t axis = op.integer("axis", 1);
  const auto middle = x.shape.begin() + (axis == x.rank() ? axis : resolve_axis(axis, x.rank()));
  op.set_output(op.reshape(x, {element_count({x.shape.begin(), middle}), element_count({middle, x.shape.end()})}));
}

void squeeze(OpContext& op) {
  const Array& x = op.input(0);
  const std::vector<int> axes = resolve_axes(op.attribute_or_input("axes", 1).value_or(Shape{}), x.rank());
  Shape shape;
  for (int d = 0; d < x.rank(); ++d) {
    const bool removed = axes.empty() ? x.shape[d] == 1 : std::ranges::find(axes, d) != axes.end();
    if (removed && x.shape[d] != 1) fail("axis {} of {} does not have a size of 1", d, shape_text(x.shape));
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
  Shape shape = x.shape;
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  op.set_output(op.reshape(x, shape));
}

void transpose(OpContext& op) {
  const Array& x = op.input(0);
  std::vector<int64_t> reversed(x.rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  op.set_output(op.transpose(x, resolve_axes(op.integers("perm", reversed), x.rank())));
}

void expand(OpContext& op) { op.set_output(op.expand(op.input(0), op.input_integers(1))); }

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
  std::vector<int64_t> sizes = op.attribute_or_input("split", 1).value_or(Shape{});
  if (count == 0 || op.integer("num_outputs", count) != count) fail("num_outputs differs from its number of outputs");
  if (sizes.empty()) {
    const int64_t each = ceil_div(x.shape[axis], count);
    if (op.opset() < 18 && each * count != x.shape[axis]) fail("{} does not split into {} parts", x.shape[axis], count);
    for (int64_t i = 0; i < count; ++i) sizes.push_back(std::clamp<int64_t>(x.shape[axis] - i * each, 0, each));
  }
  if (std::ssize(sizes) != count || std::ranges::min(sizes) < 0 || std::ranges::max(sizes) > x.shape[axis] ||
      std::reduce(sizes.begin(), sizes.end()) != x.shape[axis]) {
    fail("[{}] does not split {} into {} parts", fmt::join(sizes, ", "), x.shape[axis], count);
  }
  int64_t start = 0;
  for (int i = 0; i < count; start += sizes[i++]) op.set_output(i, op.slice(x, axis, start, sizes[i]));
}

void slice(OpContext& op) {
  Array x = op.input(0);
  const std::vector<int64_t> starts = op.has("starts") ? op.integers("starts") : op.input_integers(1);
  const std::vector<int64_t> ends = op.has("ends") ? op.integers("ends") : op.input_integers(2);
  std::vector<int64_t> first_axes(starts.size());
  std::iota(first_axes.begin(), first_axes.end(), 0);
  const std::vector<int> axes = resolve_axes(op.attribute_or_input("axes", 3).value_or(first_axes), x.rank());
  const std::vector<int64_t> steps = op.has_input(4) ? op.input_integers(4) : std::vector<int64_t>(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    fail("its starts, ends, axes and steps differ in length");
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) fail("a step is 0");
    const int64_t size = x.shape[axes[i]];
    if (size == 0) continue;
    const int64_t step = std::clamp(steps[i], -size, size);
    const int64_t last = step > 0 ? size : size - 1;
    const int64_t start = std::clamp<int64_t>(starts[i] + (starts[i] < 0 ? size : 0), 0, last);
    const int64_t end = std::clamp<int64_t>(ends[i] + (ends[i] < 0 ? size : 0), step > 0 ? 0 : -1, last);
    const int64_t count = step > 0 ? ceil_div(end - start, step) : ceil_div(start - end, -step);
    x = op.slice(x, axes[i], start, std::max<int64_t>(count, 0), step);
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
    {"Slice", 1, slice, "axes ends starts"},
    {"Split", 2, split, "axis num_outputs split"},
    {"Squeeze", 1, squeeze, "axes"},
    {"Transpose", 1, transpose, "perm"},
    {"Unsqueeze", 1, unsqueeze, "axes"},
};

}  // namespace

std::span<const Operator> view_operators() { return kOperators; }

}  // namespace tilesmith
