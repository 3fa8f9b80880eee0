// Operators on the bits of elements: BitCast, and the packing of small codes into words.
//
// Pack joins each group of codes into one number, as digits, and then cuts the numbers' bits into words. Unpack goes
// the other way. Both work in int64, which holds any group.
#include <bit>
#include <limits>

#include "ops/casts.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"

namespace tilesmith {
namespace {

using namespace formula;

// Any byte but 0 is true.
void reinterpret(OpContext& op) {
  const Array& x = op.input(0);
  const DType dtype = op.dtype_of(op.integer("to"));
  if (traits_of(dtype).bits != traits_of(x.dtype).bits) {
    fail("{} and {} differ in size", to_string(x.dtype), to_string(dtype));
  }
  if (is_integer(dtype) && is_integer(x.dtype) && !can_bit_cast(x.dtype, dtype)) {
    return op.set_output(cast_array(op, x, dtype));
  }
  if (dtype == x.dtype) return op.set_output(x);
  op.set_output(op.map("bit_cast", {x}, [&](const Elements& e) {
    if (dtype == DType::Bool) return cast(dtype, bit_cast(DType::UInt8, e[0]));
    return bit_cast(dtype, x.dtype == DType::Bool ? cast(DType::UInt8, e[0]) : e[0]);
  }));
}

struct Grouping {
  int64_t radix = 2;
  std::vector<int64_t> places;  // what each digit of a group is worth
  int64_t bits = 1;             // of a group
};

Grouping read_grouping(const OpContext& op) {
  if (op.has("bits") && (op.has("radix") || op.has("group_size"))) fail("bits excludes radix and group_size");
  const int64_t bits = op.integer("bits", 1);
  if (bits < 1 || bits > 8) fail("bits cannot be {}", bits);
  Grouping grouping{op.has("bits") ? int64_t{1} << bits : op.integer("radix")};
  const int64_t digits = op.has("bits") ? 1 : op.integer("group_size");
  if (grouping.radix < 2 || grouping.radix > 256 || digits < 1) fail("radix or group_size is out of range");
  int64_t count = 1;
  for (; std::ssize(grouping.places) < digits; count *= grouping.radix) {
    if (count > std::numeric_limits<int64_t>::max() / grouping.radix) fail("a group does not fit in int64");
    grouping.places.push_back(count);
  }
  grouping.bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(count - 1)));
  return grouping;
}

Dims with_size(Dims shape, int axis, const Size& size) {
  shape[axis] = size;
  return shape;
}

// Reads the numbers of `from` bits along `axis` as one stream, lowest bit first, and gives `count` of `to` bits.
Array regrouped(OpContext& op, const Array& x, int axis, int64_t from, int64_t to, const Size& count) {
  return op.compute("regroup", with_size(x.shape, axis, count), [&](Stage& stage, const Indices& at) {
    const Expr start = axis_value(at[axis] * to);
    const Expr source = start / axis_value(from) + axis_value(stage.add_reduction("part", ceil_div(to - 1, from) + 1));
    std::vector<Index> place(at.begin(), at.end());
    place[axis] = Index(0, source);
    const Expr value = cast(DType::Int64, x.gather(place));
    const Expr shift = source * axis_value(from) - start;
    const Expr moved =
        select(is_negative(shift), compute(Op::ShiftRight, {value, -shift}), compute(Op::ShiftLeft, {value, shift}));
    const Expr mask = literal(DType::Int64, Scalar{.integer = std::numeric_limits<int64_t>::max() >> (63 - to)});
    stage.reducer = Op::Add;
    return select(within(source, x.shape[axis]), compute(Op::And, {moved, mask}), like(moved, 0));
  });
}

int64_t word_bits(DType dtype) {
  if (dtype != DType::UInt8 && dtype != DType::UInt32) fail("words must be uint8 or uint32, not {}", to_string(dtype));
  return 8 * byte_size(dtype);
}

void pack(OpContext& op) {
  const Array& x = op.input(0);
  if (x.dtype != DType::UInt8) fail("the codes must be uint8, not {}", to_string(x.dtype));
  const int axis = resolve_axis(op.integer("axis", -1), x.rank());
  const DType dtype = op.has("output_type") ? op.dtype_of(op.integer("output_type")) : DType::UInt8;
  const Grouping grouping = read_grouping(op);
  const Array places = op.table(grouping.places);
  const Size groups = ceil_div(x.shape[axis], std::ssize(grouping.places));
  const Array numbers = op.compute("group", with_size(x.shape, axis, groups), [&](Stage& stage, Indices at) {
    const Affine digit = stage.add_reduction("digit", std::ssize(grouping.places));
    at[axis] = at[axis] * std::ssize(grouping.places) + digit;
    stage.reducer = Op::Add;
    return cast(DType::Int64, x.padded(stage, at, 0)) * places.at({digit});
  });
  const Size words = ceil_div(groups * grouping.bits, word_bits(dtype));
  op.set_output(cast_array(op, regrouped(op, numbers, axis, grouping.bits, word_bits(dtype), words), dtype));
}

void unpack(OpContext& op) {
  const Array& x = op.input(0);
  const int axis = resolve_axis(op.integer("axis", -1), x.rank());
  const Size count = known_size(op, 1);
  if (count.high() < 0 || count.high() > kMaxTensorBytes) fail("the count cannot be {}", count);
  const Grouping grouping = read_grouping(op);
  const Array places = op.table(grouping.places);
  const Size groups = ceil_div(count, std::ssize(grouping.places));
  require_shape(op, x, with_size(x.shape, axis, ceil_div(groups * grouping.bits, word_bits(x.dtype))), "the input");
  const Array numbers = regrouped(op, x, axis, word_bits(x.dtype), grouping.bits, groups);
  op.set_output(op.compute("unpack", with_size(x.shape, axis, count), [&](Stage&, const Indices& at) {
    const Expr code = axis_value(at[axis]);
    const Expr digits = axis_value(std::ssize(grouping.places));
    std::vector<Index> group(at.begin(), at.end());
    group[axis] = Index(0, code / digits);
    const Expr place = places.gather({Index(0, compute(Op::Rem, {code, digits}))});
    return cast(DType::UInt8, compute(Op::Rem, {numbers.gather(group) / place, axis_value(grouping.radix)}));
  }));
}

constexpr Operator kOperators[] = {
    {"BitCast", 26, reinterpret, "to"},
    {"Pack", 29, pack, "axis bits group_size output_type radix"},
    {"Unpack", 29, unpack, "axis bits group_size radix", "`count` is constant, or follows from sizes"},
};

}  // namespace

std::span<const Operator> bit_operators() { return kOperators; }

}  // namespace tilesmith
