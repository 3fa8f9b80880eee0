// Each addition rounds by a share of the sum so far, so a chain of n additions can be wrong by n roundings. What
// bounds the error instead:
//  1. An accumulator takes at most longest_run() terms in a row.
//  2. A total takes at most kMostPlainFolds runs or passes, or else it carries its rounding error along.
// A product of 6144 terms, four to an iteration:
//
//   for k.0 in 0..1536:            ->    runs of 128 iterations of k.0, so 12 plain folds
//     unrolled for k.1 in 0..4:
//
// The innermost loop keeps its instructions, and a schedule with no chain beyond the limit keeps all of its code.
#include "loops/sum_plan.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "compute/paired_product.h"
#include "compute/product.h"

namespace tilesmith {
namespace {

constexpr int64_t kLongestRun = 128;
// A product that reuses an operand is bound by its arithmetic, and a fold costs about as much as two more terms.
constexpr int64_t kLongestProductRun = 1024;
constexpr double kMostPlainFolds = 32;

int64_t longest_run(const Stage& stage) {
  if (const auto paired = match_paired_product(stage)) return kLongestProductRun / std::ssize(paired->addends);
  const std::optional<Product> product = match_product(stage);
  if (!product || product->is_square()) return kLongestRun;
  const std::vector<AxisRole> roles = product->roles(stage);
  for (size_t axis = 0; axis < roles.size(); ++axis) {
    const bool reuses = roles[axis] == AxisRole::Row || roles[axis] == AxisRole::Column;
    if (reuses && stage.axes[axis].extent > 1) return kLongestProductRun;
  }
  return kLongestRun;
}

// How many terms a loop gives each lane of an accumulator.
int64_t terms_of(const NestWalk& walk, size_t position) {
  const Loop& loop = walk.nest.loops[position];
  return walk.is_reduction(loop) && loop.kind != LoopKind::Vector ? walk.iterations(loop) : 1;
}

double terms_between(const NestWalk& walk, size_t first, size_t end) {
  double terms = 1;
  for (size_t position = first; position < end; ++position) terms *= static_cast<double>(terms_of(walk, position));
  return terms;
}

// From half of `most` up to all of it. A divisor of `count` gives every run the same constant length.
int64_t iterations_in_a_run(int64_t count, int64_t most) {
  for (int64_t iterations = ceil_div(most, 2); iterations <= most; ++iterations) {
    if (count % iterations == 0) return iterations;
  }
  return ceil_div(count, ceil_div(count, most));
}

// An element for each iteration of the spatial loops from `first` inwards, and maybe for each lane of a sum.
PackedView reserve(const NestWalk& walk, const std::string& what, size_t first, bool for_each_lane) {
  Affine offset;
  int64_t elements = 1;
  for (size_t position = first; position < walk.nest.loops.size(); ++position) {
    const Loop& loop = walk.nest.loops[position];
    if (!walk.is_reduction(loop) && loop.count > 1) {
      offset = offset * walk.iterations(loop) + Affine::variable(loop.counter);
      elements *= walk.iterations(loop);
    } else if (for_each_lane && loop.kind == LoopKind::Vector) {
      offset = offset * loop.count;
      elements *= loop.count;
    }
  }
  return {walk.context.storage.local(walk.stage.name + "_" + what, walk.stage.body.dtype(), elements), offset};
}

// Cuts the innermost loop at which the chain passes the limit.
std::optional<Runs> plan_runs(const NestWalk& walk, int64_t limit) {
  int64_t inside = 1;
  for (size_t position = walk.nest.loops.size(); position-- > walk.sums;) {
    const int64_t count = terms_of(walk, position);
    if (count <= limit / inside) {
      inside *= count;
      continue;
    }
    Runs runs{position, iterations_in_a_run(count, limit / inside), reserve(walk, "totals", walk.sums, true)};
    const double folds =
        terms_between(walk, walk.sums, position) * static_cast<double>(ceil_div(count, runs.iterations));
    if (folds > kMostPlainFolds) runs.errors = reserve(walk, "errors", walk.sums, true);
    return runs;
  }
  return std::nullopt;
}

}  // namespace

SumPlan plan_sums(const NestWalk& walk) {
  // Integers are exact, and the error of a product of many factors does not depend on their order.
  if (walk.stage.reducer != Op::Add || !is_float(walk.stage.body.dtype())) return {};
  const int64_t limit = longest_run(walk.stage);
  if (terms_between(walk, 0, walk.nest.loops.size()) <= static_cast<double>(limit)) return {};

  const double passes = terms_between(walk, 0, walk.block);
  SumPlan plan{plan_runs(walk, limit), passes > 1};
  if (passes > kMostPlainFolds) {
    size_t outermost = 0;
    while (terms_of(walk, outermost) == 1) ++outermost;
    plan.pass_errors = reserve(walk, "pass_errors", outermost, false);
  }
  return plan;
}

}  // namespace tilesmith
