// TopK as a knock-out tournament, which takes n + k log n comparisons for a row of n.
//
// A row's slots hold positions in the row. Slots n to 2n - 1 are the leaves, and slot i below n is the winner of
// slots 2i and 2i + 1, so slot 1 has the best. The k slots from 2n on collect the results. Slot 0 is never read for
// a result: it takes the writes of a path that has already passed the root.
#include <bit>

#include "ops/data_operands.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"
#include "ops/size_needs.h"

namespace tilesmith {
namespace {

using namespace formula;

class Tournament {
 public:
  Tournament(Array rows, const Size& k, bool largest)
      : rows_(std::move(rows)),
        n_(rows_.shape[1]),
        k_(k),
        largest_(largest),
        slots_{{}, DType::Int64, {rows_.shape[0], 2 * n_ + k}} {}

  // The best positions of each row, best first.
  Array run(OpContext& op) const {
    std::vector<Stage> stages = {leaves()};
    if (n_ != 1) stages.push_back(matches());
    stages.push_back(results());
    const Array slots = op.define("tournament", DType::Int64, slots_.shape, stages);
    return op.slice(op.titled(slots, {"top", fmt::format("{} of {}", k_, dims_text(rows_.shape))}), 1, 2 * n_, k_);
  }

 private:
  // A negative position has been taken already, and loses. Of equal values the earlier one wins. A NaN is larger
  // than any number, and equal to another.
  Expr winner(const Affine& row, const Expr& a, const Expr& b) const {
    const Expr of_a = rows_.gather({row, Index(0, a)});
    const Expr of_b = rows_.gather({row, Index(0, b)});
    Expr tie = equal(of_a, of_b);
    Expr beats = largest_ ? less(of_b, of_a) : less(of_a, of_b);
    if (is_float(rows_.dtype)) {
      tie = either(tie, both(is_not_a_number(of_a), is_not_a_number(of_b)));
      beats = either(beats, is_not_a_number(largest_ ? of_a : of_b));
    }
    const Expr better = select(tie, less(a, b), beats);
    return select(either(is_negative(b), both(opposite(is_negative(a)), better)), a, b);
  }

  Stage leaves() const {
    Stage stage{.name = "leaves"};
    stage.body = offset_value(cover(stage, slots_.shape)[1], -n_);
    return stage;
  }

  Stage matches() const {
    Stage stage{.name = "matches", .ordered = true};
    const Affine row = stage.add_axis("row", rows_.shape[0]);
    // A row that varies may have one element, and no axis is empty. So it plays one more match, for slot 0.
    const Affine match = stage.add_axis("match", n_.is_fixed() ? n_ - 1 : n_);
    const auto player = [&](int which) { return slots_.gather({row, offset_index(match * -2, 2 * n_ - 2 + which)}); };
    stage.store.indices = {row, offset_index(match * -1, n_ - 1)};
    stage.body = winner(row, player(0), player(1));
    return stage;
  }

  // For each result, step 0 records the best, step 1 takes it out of its leaf, and the rest replay its matches.
  Stage results() const {
    Stage stage{.name = "results", .ordered = true};
    const Affine row = stage.add_axis("row", rows_.shape[0]);
    const Affine rank = stage.add_axis("rank", k_);
    const auto levels = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(2 * n_.high() - 1)));
    const Expr step = axis_value(stage.add_axis("step", levels + 1));
    const Expr best = slots_.gather({row, offset_index(rank, 2 * n_)});
    const Expr slot = compute(Op::ShiftRight, {best + extent_value(n_), step - 1});
    const Expr replayed =
        winner(row, slots_.gather({row, Index(0, slot * 2)}), slots_.gather({row, Index(1, slot * 2)}));
    stage.store.indices = {row, Index(0, select(is_zero(step), offset_value(rank, 2 * n_), slot))};
    stage.body = select(is_zero(step), slots_.at({row, 1}), select(is_zero(step - 1), like(step, -1), replayed));
    return stage;
  }

  Array rows_;
  Size n_;
  Size k_;
  bool largest_;
  Array slots_;
};

// The results are always sorted, which sorted = 0 allows too.
void top_k(OpContext& op) {
  const Array& x = number_input(op, 0);
  const int axis = resolve_axis(op.integer("axis", -1), x.rank());
  const Size& n = x.shape[axis];
  if (!op.has("k")) scalar_input(op, 1);
  const Size k = op.has("k") ? op.integer("k") : sizes_from(op, 1, {0, n}).front();
  require_at_most(op, 0, k, "k is {}, but the axis has {} elements", k, n);
  require_at_most(op, k, n, "k is {}, but the axis has {} elements", k, n);
  std::vector<int> swap = axis_range(0, x.rank());
  std::swap(swap[axis], swap.back());
  const Array turned = op.transpose(x, swap);
  Dims shape = turned.shape;
  shape.back() = k;
  Array positions;
  if (x.size() == 0 || (op.is_from_data(k) ? op.holds(at_most(k, 0)) : op.decide(at_most(k, 0)))) {
    positions = op.expand(op.scalar(DType::Int64, 0), shape);
  } else {
    const Size rows = count_of({shape.begin(), shape.end() - 1});
    const Tournament tournament(op.reshape(turned, {rows, n}), k, op.flag("largest", true));
    positions = op.reshape(tournament.run(op), shape);
  }
  positions = op.transpose(positions, swap);
  op.set_output(op.call("GatherElements", {x, positions}, {{"axis", int64_t{axis}}}));
  op.set_output(1, positions);
}

constexpr Operator kOperators[] = {
    {"TopK", 1, top_k, "axis k largest sorted", "runs on one thread"},
};

}  // namespace

std::span<const Operator> top_k_operators() { return kOperators; }

}  // namespace tilesmith
