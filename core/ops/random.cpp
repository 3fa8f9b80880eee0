// Random values. Each element is a hash of its position and of a key, which the runtime draws anew for each node in
// each run. So the values depend on the seed alone, and not on schedules or threads.
#include <bit>
#include <numbers>

#include "graph/control_builder.h"
#include "ops/casts.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"
#include "ops/size_needs.h"

namespace tilesmith {
namespace {

using namespace formula;

Expr word(uint64_t value) { return literal(DType::UInt64, Scalar{.integer = static_cast<int64_t>(value)}); }
Expr shifted(const Expr& x, uint64_t count) { return compute(Op::ShiftRight, {x, word(count)}); }

// The source of a node's random bits.
class Bits {
 public:
  explicit Bits(OpContext& op) {
    ControlBuilder control(op);
    const int64_t seed = op.has("seed") ? int64_t{1} + std::bit_cast<uint32_t>(op.real("seed")) : 0;
    key_ = control.held({control.call_routine(TS_DRAW, {}, {seed}, {{DType::UInt64, 1}}).front()}, {});
  }

  // SplitMix64, at a point of a tensor.
  Expr at(const Indices& point, const Dims& shape) const {
    Expr position = size_value(0);
    for (size_t d = 0; d < shape.size(); ++d) {
      position = d == 0 ? axis_value(point[d]) : position * size_value(shape[d]) + axis_value(point[d]);
    }
    Expr x = key_.at({}) + cast(DType::UInt64, position) * word(0x9e3779b97f4a7c15);
    x = compute(Op::Xor, {x, shifted(x, 30)}) * word(0xbf58476d1ce4e5b9);
    x = compute(Op::Xor, {x, shifted(x, 27)}) * word(0x94d049bb133111eb);
    return compute(Op::Xor, {x, shifted(x, 31)});
  }

 private:
  Array key_;
};

// From 0 up to but not including 1, by as many of the high bits as the type holds.
Expr fraction(const Expr& bits, DType dtype) {
  if (dtype == DType::Float64) return cast(dtype, cast(DType::Int64, shifted(bits, 11))) * 0x1p-53;
  return cast(dtype, cast(DType::Int32, shifted(bits, 40))) * 0x1p-24;
}

Expr uniform(const OpContext& op, const Expr& bits, DType dtype) {
  const double low = op.real("low", 0), high = op.real("high", 1);
  return fraction(bits, dtype) * (high - low) + low;
}

// By Box and Muller.
Expr normal(const OpContext& op, const Expr& bits, DType dtype) {
  const Expr radius = square_root(logarithm(1 - fraction(bits, dtype)) * -2);
  const Expr angle = fraction(bits * word(0xd1342543de82ef95), dtype) * (2 * std::numbers::pi);
  return radius * compute(Op::Cos, {angle}) * op.real("scale", 1) + op.real("mean", 0);
}

using Distribution = Expr (*)(const OpContext&, const Expr& bits, DType);

void generate(OpContext& op, const Dims& shape, DType fallback, Distribution distribution) {
  const DType dtype = op.has("dtype") ? op.dtype_of(op.integer("dtype")) : fallback;
  if (!is_float(dtype)) fail("it gives floats, not {}", to_string(dtype));
  const Bits bits(op);
  const Array values = op.compute("random", shape, [&](Stage&, const Indices& at) {
    return distribution(op, bits.at(at, shape), float_type_for(dtype));
  });
  op.set_output(cast_array(op, values, dtype));
}

template <Distribution kDistribution>
void of_shape(OpContext& op) {
  generate(op, dims_of(op.integers("shape")), DType::Float32, kDistribution);
}

template <Distribution kDistribution>
void like_input(OpContext& op) {
  generate(op, op.input(0).shape, op.input(0).dtype, kDistribution);
}

void bernoulli(OpContext& op) {
  const Array& chances = op.float_input(0);
  const Bits bits(op);
  const Array hits = op.compute("bernoulli", chances.shape, [&](Stage&, const Indices& at) {
    return less(fraction(bits.at(at, chances.shape), chances.dtype), chances.at(at));
  });
  op.set_output(cast_array(op, hits, op.has("dtype") ? op.dtype_of(op.integer("dtype")) : chances.dtype));
}

// A sample is the number of classes whose cumulative chance a random fraction has reached.
void multinomial(OpContext& op) {
  const Array& logits = op.float_input(0);
  require_rank(logits, 2, 2, "the input");
  const Size& classes = logits.shape[1];
  require_at_most(op, 1, classes, "there must be a class to choose");
  const DType dtype = op.dtype_of(op.integer("dtype", 6));
  if (dtype != DType::Int32 && dtype != DType::Int64) fail("it gives int32 or int64, not {}", to_string(dtype));
  const Array chances = cast_array(op, op.call("Softmax", {logits}), DType::Float64);
  const Array sums = op.call("CumSum", {chances, op.scalar(DType::Int64, 1)});
  const Array totals = op.slice(sums, 1, classes - 1, 1);
  const Dims shape = {logits.shape[0], op.integer("sample_size", 1)};
  const Bits bits(op);
  const Array marks = op.compute("random", shape, [&](Stage&, const Indices& at) {
    return fraction(bits.at(at, shape), DType::Float64) * totals.broadcast(at);
  });
  op.set_output(op.compute("multinomial", shape, [&](Stage& stage, const Indices& at) {
    stage.reducer = Op::Add;
    return cast(dtype, at_most(sums.at({at[0], stage.add_reduction("class", classes)}), marks.at(at)));
  }));
}

constexpr Operator kOperators[] = {
    {"RandomUniform", 1, of_shape<uniform>, "dtype high low seed shape"},
    {"RandomUniformLike", 1, like_input<uniform>, "dtype high low seed"},
    {"RandomNormal", 1, of_shape<normal>, "dtype mean scale seed shape"},
    {"RandomNormalLike", 1, like_input<normal>, "dtype mean scale seed"},
    {"Bernoulli", 15, bernoulli, "dtype seed"},
    {"Multinomial", 7, multinomial, "dtype sample_size seed"},
};

}  // namespace

std::span<const Operator> random_operators() { return kOperators; }

}  // namespace tilesmith
