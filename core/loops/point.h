// Lowers expressions at one point of a stage's axes: a scalar, or a run of lanes along one axis.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "compute/narrow_product.h"
#include "loops/phase_builder.h"
#include "loops/storage.h"

namespace tilesmith {

// What all the stages of a phase share while it is lowered.
struct PhaseContext {
  const State& state;
  Storage& storage;
  PhaseBuilder builder;
  std::vector<Affine> counters;  // the value of each of the state's counters, in the phase's
};

struct Lanes {
  int count = 1;
  int axis = -1;
  int counter = -1;
  // At the edge of an axis that varies: the lanes that exist. A lane's position on the axis is added to each value.
  std::vector<Guard> mask = {};
  bool is_summed = false;  // the axis is a reduction
};

class Point {
 public:
  using Packs = std::map<TensorId, const PackedView*>;

  Point(PhaseContext& context, const std::vector<Affine>& axes, Lanes lanes, const Packs& packs)
      : context_(context), builder_(context.builder), axes_(axes), lanes_(std::move(lanes)), packs_(packs) {}

  int lanes() const { return lanes_.count; }
  ir::Register value(const Expr& expr, ir::Register reduced = {});
  // A value that was computed earlier, and is the same here.
  void assume(const Expr& expr, ir::Register known) { values_[expr.node()] = known; }
  ir::Address address(const Access& access);
  ir::Address address(const PackedView& copy);

  // Combines the body into an accumulator, which may have more lanes than this point.
  void accumulate(ir::Register accumulator, Op reducer, const Expr& body, bool may_drop_nan = false);
  // Adds the terms of all of `steps` at once. False, with nothing added, if the operands do not lie so that it can.
  bool add_dot(ir::Register accumulator, const NarrowOperands& operands, Lanes steps);

 private:
  ir::Register index(const Affine& value, const Size& added = {});
  ir::Register size(const Size& formula) { return index({}, formula); }
  void add_index(ir::Address& place, const Affine& position, const Size& stride);
  void add_loaded(ir::Address& place, ir::Register position, const Size& stride);
  ir::Register masked(ir::Register term, Scalar fill);
  ir::Address source(const Load& load);
  ir::Register whole_steps(const Expr& quantized, ir::Register reduced);
  ir::Register integer(int64_t value) { return builder_.literal(DType::Int64, {.integer = value}); }
  bool add_product(ir::Register accumulator, const Expr& body);

  PhaseContext& context_;
  PhaseBuilder& builder_;
  const std::vector<Affine>& axes_;
  Lanes lanes_;
  const Packs& packs_;
  std::unordered_map<const ExprNode*, ir::Register> values_;
};

// The two factors of a float product, or none.
std::span<const Expr> factors_of(const Expr& expr);

}  // namespace tilesmith
