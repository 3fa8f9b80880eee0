// Takes a Rewrite step to the algorithm that it names.
#include "schedule/algorithms.h"

#include <algorithm>
#include <string_view>

#include "schedule/apply.h"
#include "schedule/operand_rewrites.h"
#include "schedule/winograd.h"

namespace tilesmith {
namespace {

struct Naming {
  Algorithm algorithm;
  std::string_view name;  // stores hold it
  Fault (*apply)(State&, StageId);
};

constexpr std::array<Naming, 6> kNamings = {
    {{Algorithm::Strassen, "strassen", apply_strassen},
     {Algorithm::Pairs, "winograd_pairs", apply_pairs},
     {Algorithm::AcrossGroups, "across_groups", apply_across_groups},
     {Algorithm::Planar, "planar", apply_planar},
     {Algorithm::WeightsInEachRun, "weights_in_each_run", apply_weights_in_each_run},
     {Algorithm::NormaliseLast, "normalise_last", apply_normalise_last}}};

}  // namespace

step::Rewrite algorithm_step(StageId stage, Algorithm algorithm) {
  return {stage, std::string(std::ranges::find(kNamings, algorithm, &Naming::algorithm)->name)};
}

Fault apply(State& state, const step::Rewrite& step) {
  if (const std::optional<OperandRewrite> kind = operand_rewrite_named(step.algorithm)) {
    return rewrite_operand(state, step.stage, *kind);
  }
  const auto* named = std::ranges::find(kNamings, step.algorithm, &Naming::name);
  return named != kNamings.end() ? named->apply(state, step.stage) : apply_winograd(state, step);
}

}  // namespace tilesmith
