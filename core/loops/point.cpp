#include "loops/point.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/overloaded.h"
#include "compute/product.h"
#include "loops/sigmoid.h"

namespace tilesmith {

using ir::Register;

namespace {

bool is_gathered(const Expr& expr) { return expr.as<Load>() != nullptr && !expr.as<Load>()->access.is_affine(); }
bool is_quantized(const Expr& expr) { return expr.as<Apply>() != nullptr && expr.as<Apply>()->op == Op::Quantize; }

bool is_guarded_by_lane(const ir::Address& address) {
  return std::ranges::any_of(address.guards, [](const ir::LaneGuard& guard) { return guard.lane_step != 0; });
}

}  // namespace

std::span<const Expr> factors_of(const Expr& expr) {
  const std::optional<Product> product = match_product(Op::Add, expr);
  if (!product || product->dtype != DType::Float32) return {};
  return expr.as<Apply>()->operands;
}

Register Point::index(const Affine& value, const Size& added) {
  return builder_.index(value.substitute(axes_) + builder_.size(added), value.coefficient(lanes_.axis), lanes_.count);
}

Register Point::value(const Expr& expr, Register reduced) {
  if (const auto found = values_.find(expr.node()); found != values_.end()) return found->second;
  const Register result = match(
      expr.node()->content, [&](const Literal& constant) { return builder_.literal(expr.dtype(), constant.value); },
      [&](const AxisValue& axis) { return index(axis.value, axis.varying); }, [&](const Reduced&) { return reduced; },
      [&](const Load& load) { return builder_.read(source(load), lanes(), load.fill); },
      [&](const Apply& apply) {
        if (apply.op == Op::Cast && expr.dtype() == DType::Float32 && is_quantized(apply.operands[0])) {
          return whole_steps(apply.operands[0], reduced);
        }
        if (const Expr exponent = sigmoid_exponent(expr)) return lower_sigmoid(builder_, value(exponent, reduced));
        std::vector<Register> operands;
        for (const Expr& operand : apply.operands) operands.push_back(value(operand, reduced));
        return builder_.compute(apply.op, expr.dtype(), std::move(operands));
      });
  return values_[expr.node()] = result;
}

// float32(quantize(x, zero point)), without leaving the floats. Adding kShift rounds to a whole number.
Register Point::whole_steps(const Expr& quantized, Register reduced) {
  constexpr double kShift = 0x1.8p23;
  const auto real = [&](Op op, Register a, Register b) { return builder_.compute(op, DType::Float32, {a, b}); };
  const auto constant = [&](double x) { return builder_.literal(DType::Float32, make_scalar(DType::Float32, x)); };
  const std::vector<Expr>& operands = quantized.as<Apply>()->operands;
  const auto less_zero_point = [&](double number) {
    const auto* known = operands[1].as<Literal>();
    return known != nullptr ? constant(number - known->value.real)
                            : real(Op::Sub, constant(number), value(operands[1], reduced));
  };
  const auto end = [&](double side) { return to_double(quantized.dtype(), make_scalar(quantized.dtype(), side)); };
  Register x = real(Op::Max, less_zero_point(end(-HUGE_VAL)), value(operands[0], reduced));
  x = real(Op::Min, x, less_zero_point(end(HUGE_VAL)));
  x = real(Op::Add, x, constant(kShift));
  return real(Op::Sub, x, less_zero_point(kShift));
}

ir::Address Point::source(const Load& load) {
  const auto copy = packs_.find(load.access.tensor);
  return copy != packs_.end() ? address(*copy->second) : address(load.access);
}

void Point::add_loaded(ir::Address& place, Register position, const Size& stride) {
  const Register part = builder_.compute(Op::Mul, DType::Int64, {position, size(stride)});
  place.loaded = place.loaded.valid() ? builder_.compute(Op::Add, DType::Int64, {place.loaded, part}) : part;
}

void Point::add_index(ir::Address& place, const Affine& position, const Size& stride) {
  const int64_t lane_step = position.coefficient(lanes_.axis);
  if (!stride.is_fixed() && lane_step != 0 && lanes() > 1) return add_loaded(place, index(position), stride);
  const Affine value = position.substitute(axes_);
  const Affine step = builder_.size(stride);
  place.offset.add(value, step.constant());
  place.lane_step += lane_step * step.constant();
  for (const auto [counter, factor] : step.terms()) {
    const auto same = std::ranges::find(place.scaled, counter, &ir::Scaled::size);
    (same != place.scaled.end() ? *same : place.scaled.emplace_back(ir::Scaled{counter})).index.add(value, factor);
  }
}

ir::Address Point::address(const Access& access) {
  const View& view = context_.storage.view(access.tensor);
  ir::Address place{builder_.memory(view.memory)};
  for (size_t d = 0; d < access.indices.size(); ++d) {
    const Index& position = access.indices[d];
    if (view.origin[d] != 0) place.offset.add(view.origin[d].substitute(context_.counters), -view.strides[d].fixed());
    if (!position.loaded) {
      add_index(place, position.affine, view.strides[d]);
      continue;
    }
    const auto combine = [&](Op op, Register a, Register b) { return builder_.compute(op, DType::Int64, {a, b}); };
    Register part = combine(Op::Add, value(position.loaded), index(position.affine));
    part = combine(Op::Max, part, integer(0));
    part = combine(Op::Min, part, size(context_.state.dag.tensor(access.tensor).dims()[d] - 1));
    add_loaded(place, part, view.strides[d]);
  }
  for (const Guard& guard : access.guards) {
    for (Guard& condition : builder_.conditions({guard.value.substitute(axes_), guard.extent, guard.varying})) {
      place.guards.push_back({std::move(condition), guard.value.coefficient(lanes_.axis)});
    }
  }
  if (lanes_.mask.empty() || !depends_on(access, lanes_.axis)) return place;
  for (const Guard& guard : lanes_.mask) place.guards.push_back({{guard.value + axes_[lanes_.axis], guard.extent}, 1});
  return place;
}

// A copy has room for whole tiles, so it needs no mask.
ir::Address Point::address(const PackedView& copy) {
  return {builder_.memory(copy.memory), copy.offset.substitute(context_.counters),
          copy.offset.coefficient(lanes_.counter)};
}

// A factor that is known to be zero, from a table or from padding, drops the term even if the other is not finite.
// Not beside a gathered element: a resize's weights are known only in some schedules.
bool Point::add_product(Register accumulator, const Expr& body) {
  const std::span<const Expr> factors = factors_of(body);
  if (factors.empty()) return false;
  const bool drops_zeros = std::ranges::none_of(factors, is_gathered);
  Register a = value(factors[0]);
  if (drops_zeros && builder_.known_value(a) == Scalar{}) return true;
  Register b = value(factors[1]);
  if (builder_.known_value(b)) std::swap(a, b);
  const std::optional<Scalar> known = builder_.known_value(a);
  if (drops_zeros && known == Scalar{}) return true;
  if (lanes() != builder_.type(accumulator).lanes) return false;
  if (known && std::abs(known->real) == 1) {
    builder_.update(accumulator, known->real > 0 ? Op::Add : Op::Sub, {accumulator, b});
  } else {
    builder_.update(accumulator, Op::MulAdd, {a, b, accumulator});
  }
  return true;
}

// An operand is either the same in every lane, or has each lane's steps side by side, as a pack lays them.
bool Point::add_dot(Register accumulator, const NarrowOperands& operands, Lanes steps) {
  Point along_steps(context_, axes_, steps, packs_);
  std::vector<std::pair<ir::Address, int>> reads;
  for (const Expr& operand : operands) {
    const ir::Address by_lane = source(*operand.as<Load>());
    ir::Address by_step = along_steps.source(*operand.as<Load>());
    const bool is_scattered = by_lane.loaded.valid() && builder_.type(by_lane.loaded).lanes > 1;
    if (is_scattered) return false;
    const bool is_shared = lanes() == 1 || (by_lane.lane_step == 0 && !is_guarded_by_lane(by_lane));
    if (!is_shared && (by_lane.lane_step != steps.count || by_step.lane_step != 1 || is_guarded_by_lane(by_lane) ||
                       is_guarded_by_lane(by_step))) {
      return false;
    }
    reads.emplace_back(std::move(by_step), steps.count * (is_shared ? 1 : lanes()));
  }
  std::vector<Register> values;
  for (size_t i = 0; i < reads.size(); ++i) {
    const Register read = builder_.read(reads[i].first, reads[i].second, operands[i].as<Load>()->fill);
    if (builder_.known_value(read) == Scalar{}) return true;
    values.push_back(builder_.type(read).lanes == 1 ? builder_.resize(read, steps.count) : read);
  }
  builder_.dot(accumulator, values[0], values[1], steps.count);
  return true;
}

Register Point::masked(Register term, Scalar fill) {
  const DType dtype = builder_.type(term).dtype;
  for (const Guard& guard : lanes_.mask) {
    // Only a spatial axis can start before its first element.
    const Register position = builder_.index(guard.value + axes_[lanes_.axis] - guard.extent, 1, lanes());
    const Register exists = builder_.compute(Op::Less, DType::Bool, {position, integer(0)});
    term = builder_.compute(Op::Select, dtype, {exists, term, builder_.literal(dtype, fill)});
  }
  return term;
}

void Point::accumulate(Register accumulator, Op reducer, const Expr& body, bool may_drop_nan) {
  const bool lacks_terms = lanes_.is_summed && !lanes_.mask.empty();
  if (reducer == Op::Add && !lacks_terms && add_product(accumulator, body)) return;
  const Scalar identity = identity_of(reducer, body.dtype());
  const Register term = lacks_terms ? masked(value(body), identity) : value(body);
  if (builder_.known_value(term) == identity) return;
  const Register widened = builder_.resize(builder_.resize(term, lanes()), builder_.type(accumulator).lanes, identity);
  if (may_drop_nan)
    return builder_.assign(accumulator, builder_.compute(reducer, body.dtype(), {accumulator, widened}));
  builder_.update(accumulator, reducer, {accumulator, widened});
}

}  // namespace tilesmith
