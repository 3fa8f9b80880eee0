// Operators that pad, repeat or move elements in fixed patterns.
#include <algorithm>

#include "ops/borders.h"
#include "ops/data_operands.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"
#include "ops/size_needs.h"

namespace tilesmith {
namespace {

using namespace formula;

// Refuses a size whose products could overflow before the builder sees them.
int64_t bounded(int64_t value, int64_t lowest, std::string_view what) {
  if (value < lowest || value > std::numeric_limits<int32_t>::max()) fail("{} cannot be {}", what, value);
  return value;
}

Size bounded(OpContext& op, const Size& value, int64_t lowest, std::string_view what) {
  require_at_most(op, lowest, value, "{} cannot be {}", what, value);
  require_at_most(op, value, std::numeric_limits<int32_t>::max(), "{} cannot be {}", what, value);
  return value;
}

std::vector<int> listed_axes(const std::optional<std::vector<int64_t>>& axes, int rank) {
  return axes ? resolve_axes(*axes, rank) : axis_range(0, rank);
}

// `x` starts at `before` in a tensor of `shape`.
Array pad_with_value(OpContext& op, const Array& x, const Dims& shape, const Shape& before, const Array& value) {
  if (x.size() == 0) return op.expand(value, shape);
  const std::optional<float> fill = known_real(op, value);
  return op.compute("pad", shape, [&](Stage& stage, Indices at) {
    for (int d = 0; d < x.rank(); ++d) at[d] += -before[d];
    Expr element = x.padded(stage, at, fill.value_or(0));
    for (int d = 0; !fill && d < x.rank(); ++d) {
      if (shape[d] != x.shape[d]) element = select(within(axis_value(at[d]), x.shape[d]), element, value.at({}));
    }
    return element;
  });
}

// The element that stands at `position`, at most `reach` from 0, of an axis of `size` that continues both ways.
Expr continued(std::string_view mode, const Expr& position, const Size& reach, const Size& size) {
  if (mode == "edge" || size == 1) return position;  // loaded indices are clamped
  if (mode == "wrap") return modulo(position, extent_value(size));
  const Expr last = extent_value(size - 1);
  Expr distance = magnitude(position);
  if (!always(at_most(reach, 2 * (size - 1)))) distance = compute(Op::Rem, {distance, last * 2});
  return last - magnitude(last - distance);
}

Array pad_with_elements(OpContext& op, const Array& x, const Dims& shape, const Dims& before, std::string_view mode) {
  if (x.size() == 0 && op.decide(less(0, count_of(shape)))) fail("an empty tensor cannot be padded in {} mode", mode);
  return op.compute("pad", shape, [&](Stage&, const Indices& at) {
    std::vector<Index> source(at.begin(), at.end());
    for (int d = 0; d < x.rank(); ++d) {
      if (shape[d] == x.shape[d]) continue;
      const Size reach = max(before[d], shape[d] - 1 - before[d]);
      source[d] = Index(0, continued(mode, offset_value(at[d], -before[d]), reach, x.shape[d]));
    }
    return x.gather(source);
  });
}

// Negative amounts are cut off first.
Array padded(OpContext& op, Array x, const std::vector<int>& axes, const Dims& pads, std::string_view mode,
             const Array& value) {
  if (pads.size() != 2 * axes.size()) fail("there are {} pads for {} axes", pads.size(), axes.size());
  Dims shape = x.shape;
  Dims before(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int d = axes[i];
    const Size low = bounded(op, pads[i], std::numeric_limits<int32_t>::min(), "a pad");
    const Size high = bounded(op, pads[i + axes.size()], std::numeric_limits<int32_t>::min(), "a pad");
    shape[d] += low + high;
    require_at_most(op, 0, shape[d], "the pads remove more than the {} elements of axis {}", x.shape[d], d);
    before[d] = op.greatest(low, 0);
    const Size kept = op.greatest(x.shape[d] + op.least(low, 0) + op.least(high, 0), 0);
    if (kept != x.shape[d])
      x = op.slice(x, d, !op.is_from_data(kept) && op.decide(at_most(kept, 0)) ? 0 : before[d] - low, kept);
  }
  if (shape == x.shape) return x;
  if (mode != "constant") return pad_with_elements(op, x, shape, before, mode);
  return shifted_by(op, shape, before,
                    [&](const Dims& larger, const Shape& most) { return pad_with_value(op, x, larger, most, value); });
}

// The element that stands at `position` of an axis that continues both ways, where a run decides its `size`.
Expr continued_in_run(std::string_view mode, const Expr& position, const Expr& size) {
  const Expr last = size - 1;
  if (mode == "edge") return maximum(minimum(position, last), like(last, 0));
  if (mode == "wrap") return modulo(position, size);
  return last - magnitude(last - compute(Op::Rem, {magnitude(position), maximum(last * 2, like(last, 1))}));
}

// One axis, by amounts that data gives. Negative ones are cut off first.
Array padded_in_run(OpContext& op, const Array& x, int axis, const SizeOperand& first, const SizeOperand& second,
                    std::string_view mode, const Array& value) {
  const Expr before = clamped(first.element(), -0x1p40, 0x1p40), after = clamped(second.element(), -0x1p40, 0x1p40);
  const Expr zero = size_value(0), size = size_value(x.shape[axis]);
  const Expr cut = -minimum(before, zero), kept = size - cut + minimum(after, zero), length = size + before + after;
  const Expr lacks_elements = both(at_most(kept, zero), less(zero, length));
  Dims shape = x.shape;
  shape[axis] = size_from(op, mode == "constant" ? length : select(lacks_elements, size_value(-1), length),
                          {.beyond = x.shape[axis].high()});
  return op.compute("pad", shape, [&](Stage&, const Indices& at) {
    std::vector<Index> source(at.begin(), at.end());
    const Expr position = axis_value(at[axis]) - before;
    source[axis] = Index(0, mode == "constant" ? position : cut + continued_in_run(mode, position - cut, kept));
    if (mode != "constant") return x.gather(source);
    return select(within(position, x.shape[axis]), x.gather(source), value.at({}));
  });
}

void pad(OpContext& op) {
  Array x = op.input(0);
  if (!op.has("pads") && !op.has_input(1)) fail("the pads are missing");
  const bool has_value = op.has_input(2) && op.input(2).size() != 0;
  const Array value = has_value ? scalar_input(op, 2) : op.scalar(x.dtype, op.real("value", 0));
  require_same_type({x, value});
  const std::vector<int> axes = listed_axes(op.attribute_or_input("axes", 3), x.rank());
  const std::string mode = op.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (op.has("pads")) return op.set_output(padded(op, x, axes, dims_of(op.integers("pads")), mode, value));
  const std::vector<SizeOperand> amounts = size_operands(op, 1);
  if (amounts.size() != 2 * axes.size()) fail("there are {} pads for {} axes", amounts.size(), axes.size());
  Dims known(amounts.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const SizeOperand &before = amounts[i], &after = amounts[i + axes.size()];
    if (before.known && after.known) {
      known[i] = *before.known;
      known[i + axes.size()] = *after.known;
    } else {
      x = padded_in_run(op, x, axes[i], before, after, mode, value);
    }
  }
  op.set_output(padded(op, x, axes, known, mode, value));
}

// An odd difference puts the extra element at the end.
void center_crop_pad(OpContext& op) {
  const Array& x = op.input(0);
  const std::vector<int> axes = listed_axes(op.attribute_or_input("axes", 2), x.rank());
  const Dims sizes = op.input_sizes(1);
  if (sizes.size() != axes.size()) fail("there are {} sizes for {} axes", sizes.size(), axes.size());
  Dims pads(2 * axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Size growth = bounded(op, sizes[i], 0, "a size") - x.shape[axes[i]];
    pads[i] = floor_div(max(growth, 0), 2) - floor_div(max(-growth, 0), 2);
    pads[i + axes.size()] = growth - pads[i];
  }
  op.set_output(padded(op, x, axes, pads, "constant", op.scalar(x.dtype, 0)));
}

void tile(OpContext& op) {
  const Array& x = op.input(0);
  const Dims repeats = sizes_from(op, 1);
  if (std::ssize(repeats) != x.rank()) fail("there are {} repeats for {} axes", repeats.size(), x.rank());
  Dims once;
  Dims repeated;
  Dims shape;
  for (int d = 0; d < x.rank(); ++d) {
    shape.push_back(count_of({repeats[d], x.shape[d]}));
    if (repeats[d] != 1 && x.shape[d] != 1) {
      once.push_back(1);
      repeated.push_back(repeats[d]);
    }
    once.push_back(x.shape[d]);
    repeated.push_back(x.shape[d] == 1 ? repeats[d] : x.shape[d]);
  }
  op.set_output(op.reshape(op.expand(op.reshape(x, once), repeated), shape));
}

void depth_to_space(OpContext& op) {
  const Array& x = op.input(0);
  require_rank(x, 4, 4, "the input");
  const int64_t b = bounded(op.integer("blocksize"), 1, "blocksize");
  const Size c = require_multiple(op, x.shape[1], b * b, "{} channels do not make blocks of {}x{}", x.shape[1], b, b);
  const auto [n, h, w] = std::tuple(x.shape[0], x.shape[2], x.shape[3]);
  const Array blocks = op.choice("mode", {"DCR", "CRD"}) == "DCR"
                           ? op.transpose(op.reshape(x, {n, b, b, c, h, w}), {0, 3, 4, 1, 5, 2})
                           : op.transpose(op.reshape(x, {n, c, b, b, h, w}), {0, 1, 4, 2, 5, 3});
  op.set_output(op.reshape(blocks, {n, c, h * b, w * b}));
}

void space_to_depth(OpContext& op) {
  const Array& x = op.input(0);
  require_rank(x, 4, 4, "the input");
  const int64_t b = bounded(op.integer("blocksize"), 1, "blocksize");
  const auto in_blocks = [&](const Size& side) {
    return require_multiple(op, side, b, "blocks of {}x{} do not fill {}", b, b, dims_text(x.shape));
  };
  const auto [n, c, h, w] = std::tuple{x.shape[0], x.shape[1], in_blocks(x.shape[2]), in_blocks(x.shape[3])};
  const Array blocks = op.reshape(x, {n, c, h, b, w, b});
  const Array moved = op.choice("mode", {"DCR", "CRD"}) == "DCR" ? op.transpose(blocks, {0, 3, 5, 1, 2, 4})
                                                                 : op.transpose(blocks, {0, 1, 3, 5, 2, 4});
  op.set_output(op.reshape(moved, {n, c * b * b, h, w}));
}

// Each pixel sums, over the offsets in a block, the block that has it at that offset, if there is one.
void col2im(OpContext& op) {
  const Array& columns = number_input(op, 0);
  require_rank(columns, 3, 3, "the input");
  const Dims image = op.input_sizes(1);
  const Shape block = op.input_integers(2);
  const size_t rank = image.size();
  const Shape dilations = op.integers("dilations", Shape(rank, 1));
  const Shape strides = op.integers("strides", Shape(rank, 1));
  const Shape pads = op.integers("pads", Shape(2 * rank, 0));
  if (block.size() != rank || dilations.size() != rank || strides.size() != rank || pads.size() != 2 * rank) {
    fail("the block, dilations, strides and pads must all be for {} axes", rank);
  }
  Dims counts;
  for (size_t d = 0; d < rank; ++d) {
    const int64_t span = bounded(dilations[d], 1, "a dilation") * (bounded(block[d], 1, "a block's size") - 1) + 1;
    const Size size =
        bounded(op, image[d], 1, "a size") + bounded(pads[d], 0, "a pad") + bounded(pads[d + rank], 0, "a pad");
    counts.push_back(
        bounded(op, floor_div(size - span, bounded(strides[d], 1, "a stride")) + 1, 1, "the number of blocks"));
  }
  Dims shape = {columns.shape[0], floor_div(columns.shape[1], element_count(block))};
  require_shape(op, columns, {shape[0], shape[1] * element_count(block), count_of(counts)}, "the input");
  Dims unfolded = shape;
  unfolded.insert(unfolded.end(), block.begin(), block.end());
  unfolded.insert(unfolded.end(), counts.begin(), counts.end());
  const Array x = op.reshape(columns, unfolded);
  shape.insert(shape.end(), image.begin(), image.end());
  op.set_output(op.compute("col2im", shape, [&](Stage& stage, const Indices& at) {
    std::vector<Index> source(x.rank());
    std::copy_n(at.begin(), 2, source.begin());
    Expr exists = literal(DType::Bool, 1.0);
    for (size_t d = 0; d < rank; ++d) {
      const Affine offset = stage.add_reduction(fmt::format("k{}", d), block[d]);
      const Expr start = axis_value(at[2 + d] + pads[d] - offset * dilations[d]);
      const Expr number = start / axis_value(strides[d]);
      exists = both(exists, both(equal(number * axis_value(strides[d]), start), within(number, counts[d])));
      source[2 + d] = offset;
      source[2 + rank + d] = Index(0, number);
    }
    stage.reducer = Op::Add;
    return select(exists, x.gather(source), literal(x.dtype, 0.0));
  }));
}

constexpr Operator kOperators[] = {
    {"Pad", 2, pad, "mode pads value", "`axes` is constant"},
    {"CenterCropPad", 18, center_crop_pad, "axes", "`shape` is constant or follows from shapes"},
    {"Tile", 6, tile},
    {"DepthToSpace", 1, depth_to_space, "blocksize mode"},
    {"SpaceToDepth", 1, space_to_depth, "blocksize mode"},
    {"Col2Im", 18, col2im, "dilations pads strides",
     "`block_shape` is constant; `image_shape` is constant or follows from shapes"},
};

}  // namespace

std::span<const Operator> rearrange_operators() { return kOperators; }

}  // namespace tilesmith
