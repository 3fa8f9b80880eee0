// ONNX Runtime's operators on weights of 2, 4 or 8 bits that have a scale for each block.
#include <algorithm>
#include <optional>
#include <utility>

#include "graph/quantization.h"
#include "ops/block_product.h"
#include "ops/casts.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/index_range.h"
#include "ops/operands.h"
#include "ops/products.h"
#include "ops/quantized_operands.h"

namespace tilesmith {
namespace {

using namespace formula;

int64_t bits_attribute(const OpContext& op) {
  const int64_t bits = op.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) unsupported("bits = {}", bits);
  return bits;
}

int64_t checked_block(int64_t block) {
  if (block < 16 || block > kMaxTensorBytes || (block & (block - 1)) != 0) {
    fail("the block size is {}, not a power of two from 16 up", block);
  }
  return block;
}

TensorData unpacked_value(const TensorData& packed, int64_t bits, const Shape& shape) {
  Bytes bytes(element_count(shape));
  auto next = bytes.begin();
  for (const std::byte byte : packed.bytes()) {
    for (int64_t shift = 0; shift < 8; shift += bits) *next++ = byte >> shift & static_cast<std::byte>((1 << bits) - 1);
  }
  return {DType::UInt4, shape, std::move(bytes)};
}

// The values in each byte along the last axis, lowest bits first: as UInt4, unless they fill their bytes.
Array unpacked(OpContext& op, const Array& packed, int64_t bits) {
  if (bits == 8) return packed;
  Dims shape = packed.shape;
  shape.back() *= 8 / bits;
  if (const auto* fixed = op.definition(packed).as<flow::Fixed>()) {
    const auto value = [=, read = fixed->value] { return unpacked_value(read(), bits, fixed_shape(shape)); };
    return op.add({"constant", DType::UInt4, shape, flow::Fixed{value, fixed->deferred_steps}});
  }
  const Array flat = op.reshape(packed, {packed.size()});
  const Array fields = op.compute("unpack", {packed.size(), 8 / bits}, [&](Stage&, const Indices& at) {
    const Expr moved = compute(Op::ShiftRight, {flat.at({at[0]}), cast(DType::UInt8, axis_value(at[1] * bits))});
    return cast(DType::UInt4, compute(Op::And, {moved, like(moved, (1 << bits) - 1)}));
  });
  return op.reshape(fields, shape);
}

Array middle_value(OpContext& op, const Array& values, int64_t bits) {
  return op.scalar(values.dtype, 1 << (bits - 1));
}

// As N x `width`. Older files flatten these.
Array by_column(OpContext& op, const Array& x, int64_t columns, int64_t width, std::string_view what) {
  const bool fits = x.rank() == 1 ? x.size() == count_of({columns, width}) : x.shape == Dims{columns, width};
  if (!fits) fail("the shape of {} is {}, not {}", what, dims_text(x.shape), dims_text({columns, width}));
  return op.reshape(x, {columns, width});
}

// N x blocks.
Array zero_points(OpContext& op, int64_t columns, int64_t blocks, int64_t bits) {
  const Array& given = op.input(3);
  if (given.dtype == DType::Float32) return by_column(op, given, columns, blocks, "the zero points");
  if (given.dtype != DType::UInt8) fail("the zero points cannot hold {}", to_string(given.dtype));
  const Array packed = by_column(op, given, columns, ceil_div(blocks * bits, 8), "the zero points");
  return op.slice(unpacked(op, packed, bits), 1, 0, blocks);
}

// With g_idx, each row of the weights names its block.
Array dequantized_by_rows(OpContext& op, const Array& values, const Array& scales, const Array& zero, int64_t rows) {
  const Array& groups = index_input(op, 4);
  if (groups.shape != Dims{rows}) require_shape(op, groups, {values.shape[0]}, "g_idx");
  const Array used = op.slice(groups, 0, 0, rows);
  require_positions(op, used, scales.shape[0]);
  const auto by_row = [&](const Array& x) { return x.rank() == 0 ? x : op.call("Gather", {x, used}); };
  const Array row_scales = by_row(scales);
  return dequantized(op, op.slice(values, 0, 0, rows), row_scales, by_row(zero));
}

// The weights take the form that a DequantizeLinear with blocks along the rows gives them.
Array real_weights(OpContext& op, int64_t bits, const Array& scales, const std::optional<Array>& zero_point) {
  const int64_t rows = op.integer("K");
  const Array values = op.transpose(unpacked(op, op.input(1), bits), {1, 2, 0});
  const Array zero = zero_point ? *zero_point : middle_value(op, values, bits);
  const Dims matrix = {values.shape[0] * values.shape[1], values.shape[2]};
  if (op.has_input(4)) return dequantized_by_rows(op, op.reshape(values, matrix), scales, zero, rows);
  const auto by_block = [&](const Array& x) { return x.rank() == 0 ? x : op.reshape(x, {x.shape[0], 1, x.shape[1]}); };
  const Array block_scales = by_block(scales);
  return op.slice(op.reshape(dequantized(op, values, block_scales, by_block(zero)), matrix), 0, 0, rows);
}

// Level 4 allows activations of 8 bits. A model of fixed sizes keeps the float32 tasks that its records name.
bool sums_integers(const OpContext& op, int64_t bits) {
  return op.integer("accuracy_level", 0) == 4 && op.flow().sizes.model_varies && bits == 4 && !op.has_input(4) &&
         op.is_constant(op.input(1)) && op.input(0).dtype == DType::Float32 && op.input(2).dtype == DType::Float32;
}

void matmul_n_bits(OpContext& op) {
  const Array& a = op.float_input(0);
  const int64_t rows = op.integer("K");
  const int64_t columns = op.integer("N");
  const int64_t bits = bits_attribute(op);
  const int64_t block = checked_block(op.integer("block_size"));
  if (op.flag("weight_prepacked")) unsupported("weights that are packed for a GPU");
  if (a.rank() == 0 || !op.unify(a.shape.back(), rows)) {
    fail("K is {}, but A has the shape {}", rows, dims_text(a.shape));
  }
  const Array& b = op.input(1);
  if (b.dtype != DType::UInt8) fail("B must hold uint8, not {}", to_string(b.dtype));
  if (b.size() == 0) unsupported("empty weights");
  const int64_t blocks = ceil_div(rows, block);
  require_shape(op, b, {columns, blocks, block * bits / 8}, "B");

  const Array scales = op.transpose(by_column(op, op.float_input(2), columns, blocks, "the scales"), {1, 0});
  std::optional<Array> zero;
  if (op.has_input(3)) zero = op.transpose(zero_points(op, columns, blocks, bits), {1, 0});
  const bool in_integers = sums_integers(op, bits);
  if (in_integers && zero) zero = cast_array(op, *zero, DType::Float32);
  const Array product = in_integers ? block_product(op, a, {b, scales, zero})
                                    : matmul_product(op, a, real_weights(op, bits, scales, zero));
  if (!op.has_input(5)) return op.set_output(product);
  require_shape(op, op.float_input(5), {columns}, "the bias");
  op.set_output(op.map("bias", {product, op.input(5)}, [](const Elements& e) { return e[0] + e[1]; }));
}

// The scales and zero points have the shape of the values, but for an entry for each block along `axis`.
struct BlockTable {
  Array values;
  Array scales;
  std::optional<Array> zero_points;
  int axis = 0;
  int64_t block = 0;
};

BlockTable read_table(OpContext& op) {
  const Array& data = op.input(0);
  const bool is_packed = data.dtype == DType::UInt8;
  if (!is_packed && !is_storage(data.dtype)) fail("the data cannot hold {}", to_string(data.dtype));
  const int axis = resolve_axis(op.integer("quantize_axis", 1), data.rank());
  const int64_t bits = is_packed ? bits_attribute(op) : 8;
  BlockTable table{unpacked(op, data, bits), op.input(2), {}, axis, op.integer("block_size", 128)};
  const int64_t length = table.values.shape[axis].fixed();
  table.block = table.block == 0 && is_float(data.dtype) ? std::max<int64_t>(length, 1) : checked_block(table.block);
  Dims shape = table.values.shape;
  shape[axis] = ceil_div(length, table.block);
  if (table.scales.dtype != DType::Float32) fail("the scales cannot hold {}", to_string(table.scales.dtype));
  if (is_float(data.dtype) && table.scales.rank() == data.rank() && table.scales.shape[axis] == shape[axis]) {
    table.scales = op.expand(table.scales, shape);
  }
  require_shape(op, table.scales, shape, "the scales");
  if (!op.has_input(3)) {
    if (is_packed) table.zero_points = middle_value(op, table.values, bits);
    return table;
  }
  if (is_float(data.dtype)) fail("{} takes no zero points", to_string(data.dtype));
  require_same_type({data, op.input(3)});
  Dims packed = shape;
  packed.back() = ceil_div(shape.back() * bits, 8);
  require_shape(op, op.input(3), packed, "the zero points");
  table.zero_points = op.slice(unpacked(op, op.input(3), bits), data.rank() - 1, 0, shape.back());
  return table;
}

// Only what is picked is dequantised. An index out of range gives zeros.
void gather_block_quantized(OpContext& op) {
  const BlockTable table = read_table(op);
  const int axis = resolve_axis(op.integer("gather_axis", 0), table.values.rank());
  const Size& extent = table.values.shape[axis];
  const Array& indices = index_input(op, 1);
  const auto picked = [&](const Array& x, int64_t step) {
    if (x.rank() == 0) return x;
    if (extent == 0) fail("an empty axis cannot be indexed");
    Dims shape = x.shape;
    shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
    const Array y = op.compute("gather", shape, [&](Stage&, const Indices& at) {
      const auto rest = at.begin() + axis + indices.rank();
      const Expr index = from_end(indices.at(Indices(at.begin() + axis, rest)), extent);
      std::vector<Index> source(at.begin(), at.begin() + axis);
      source.emplace_back(0, step == 1 ? index : index / axis_value(step));
      source.insert(source.end(), rest, at.end());
      return x.gather(source);
    });
    return op.titled(y, {"gather", dims_text(x.shape) + ">" + dims_text(shape)});
  };
  const int64_t step = axis == table.axis ? table.block : 1;
  const Array values = picked(table.values, 1);
  const Array scales = picked(table.scales, step);
  const std::optional<Array> zero = table.zero_points ? std::optional(picked(*table.zero_points, step)) : std::nullopt;
  const Conversion convert = [&](const Array& x, const Array& scale, const std::optional<Array>& zero_point) {
    return dequantized(op, x, scale, zero_point);
  };
  const int moved_axis = table.axis + (table.axis > axis ? indices.rank() - 1 : 0);
  const Array real = axis == table.axis ? convert(values, scales, zero)
                                        : block_by_block(op, {values, scales, zero}, moved_axis, table.block, convert);
  Dims beside = indices.shape;
  beside.resize(real.rank() - axis, 1);
  op.set_output(op.map("in_range", {real, op.reshape(indices, beside)}, [&](const Elements& e) {
    return select(within(from_end(e[1], extent), extent), e[0], like(e[0], 0));
  }));
}

constexpr Operator kOperators[] = {
    {"com.microsoft.MatMulNBits", 1, matmul_n_bits, "K N accuracy_level bits block_size weight_prepacked",
     "no empty or prepacked weights"},
    {"com.microsoft.GatherBlockQuantized", 1, gather_block_quantized, "bits block_size gather_axis quantize_axis",
     "no float4"},
};

}  // namespace

std::span<const Operator> block_weight_operators() { return kOperators; }

}  // namespace tilesmith
