// What the rewrites of a float product with constant weights share: the roles of its axes, and the stages that they put
// before it.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "schedule/state.h"

namespace tilesmith {

using AxisList = std::vector<int>;

struct WeightedProduct {
  Expr input, weights;                  // two loads
  AxisList batch, rows, columns, sums;  // those longer than 1, outermost in memory first; only `batch` may be empty
};

std::optional<WeightedProduct> weighted_product(const State& state, StageId stage);

AxisList joined(std::initializer_list<AxisList> lists);
// The product of their extents.
double count_of(const Stage& stage, const AxisList& axes);

// Each axis as itself, to change some of before a substitution.
std::vector<Affine> own_axes(const Stage& stage);

// Adds stages before one. Each has that stage's axes in their places, so that one expression serves in all of them.
class StageAdder {
 public:
  StageAdder(State& state, StageId before) : state_(state), id_(before), old_(state.stage(before)) {}

  const Stage& old() const { return old_; }
  // Axes that are in neither list have an extent of 1.
  Stage over(const std::string& suffix, const AxisList& spatial, const AxisList& summed = {}) const;
  // Gives the stage a tensor with a dimension for each of `stored`, and returns the load of the element that it stores.
  Expr add(Stage stage, const AxisList& stored);
  TensorId add_table(const std::string& suffix, const Shape& shape, std::span<const float> entries);
  void replace_old(Stage stage);

 private:
  State& state_;
  StageId id_;
  Stage old_;
};

// An algorithm that adds up unrelated operands loses the digits of the smaller. Powers of two, which round nothing,
// bring each column and then each row of the weights to about 1, and the input takes over what the rows gave up.
// So no error is larger than those of the largest terms, whatever the scales of the channels.
struct Balanced {
  Expr input, weights;
  Expr column_scale;  // that their product must be multiplied by
};

// `sign`, if any, is 1 or -1 at each step of the sum, and multiplies both operands.
Balanced balanced(StageAdder& adder, const WeightedProduct& product, const Expr& sign = {});

// Makes the stage find the power of two at or below the largest magnitude of `value`, or `most` if that is less. It is
// 0 if all are subnormal.
void find_power(Stage& stage, const Expr& value, float most = 0x1p126F);
// Of a power of two. It takes 0 to 2^127, and back.
Expr inverse_power(const Expr& power);

}  // namespace tilesmith
