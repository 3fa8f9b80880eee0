// Which algorithms a product is offered. Strassen's and the pairs are never preferred: they round more, and whether
// they pay depends on what else runs on the core, which only a trial can tell.
#include <algorithm>
#include <cmath>

#include "cost/machine_model.h"
#include "schedule/algorithms.h"
#include "search/dag_rules.h"
#include "search/decisions.h"

namespace tilesmith {
namespace {

constexpr double kWorstOffered = 1.25;    // times the cycles of the plain product, for lanes across groups
constexpr double kFewestPairedRows = 12;  // with fewer, a product waits for its weights
constexpr double kPairedStages = 3;       // that prepare the input
constexpr double kStrassenSaves = 1.0 / 8;
constexpr double kStrassenAdds = 0.75;  // of the weights

// A product with constant weights, as the sizes that decide its algorithm.
struct Sizes {
  WeightedProduct product;
  double batch, rows, columns, terms;
  double cycles;  // of its multiplications

  double weight_bytes() const { return batch * terms * columns * sizeof(float); }
};

// Tasks for other sizes must read shared weights in the same form, so those stay as they are.
std::optional<Sizes> sizes_of(const State& state, StageId id, const MachineModel& machine) {
  const std::optional<WeightedProduct> product = weighted_product(state, id);
  if (!product || state.is_shared(product->weights.as<Load>()->access.tensor)) return std::nullopt;
  const auto size = [&](const AxisList& axes) { return count_of(state.stage(id), axes); };
  Sizes sizes{*product, size(product->batch), size(product->rows), size(product->columns), size(product->sums)};
  sizes.cycles = sizes.batch * sizes.rows * sizes.columns * sizes.terms / machine.lanes / machine.arithmetic_ports;
  return sizes;
}

bool choose_across_groups(Sketch& sketch, StageId id, const Sizes& sizes, const MachineModel& machine) {
  if (sizes.columns >= machine.lanes || !grouped_channels(sketch.state().stage(id), sizes.product)) return false;
  const double plain_use = sizes.columns / machine.lanes;
  const double use = machine.across_groups_share * sizes.batch / machine.lanes / std::ceil(sizes.batch / machine.lanes);
  return kWorstOffered * use > plain_use && sketch.decide({id, DecisionKind::AcrossGroups}, use > plain_use) &&
         sketch.apply(algorithm_step(id, Algorithm::AcrossGroups));
}

// Whether the idle lanes or the transposes cost more depends on the core, so this is left to a trial too.
bool choose_planar(Sketch& sketch, StageId id, const Sizes& sizes, const MachineModel& machine) {
  const int64_t row = sketch.state().stage(id).axes[sizes.product.rows.back()].extent;
  if (sizes.columns >= machine.lanes || row < machine.lanes || !planar_dimension(sketch.state(), sizes.product))
    return false;
  return sketch.decide({id, DecisionKind::Planar}, false) && sketch.apply(algorithm_step(id, Algorithm::Planar));
}

void choose_strassen(Sketch& sketch, StageId id, const Sizes& sizes, const MachineModel& machine) {
  const Stage& stage = sketch.state().stage(id);
  const std::optional<Halves> halves = strassen_halves(stage, sizes.product);
  if (!halves) return;
  const int64_t rows = stage.axes[halves->row].extent;
  const double padded = static_cast<double>(round_up(rows, 2)) / static_cast<double>(rows);
  const double added = kStrassenAdds * sizes.weight_bytes();
  const double vectors = sizes.batch * sizes.rows * (sizes.terms + sizes.columns) / machine.lanes;
  const double saved = sizes.cycles * (1 - padded * (1 - kStrassenSaves)) - vectors * machine.strassen_vector_cycles -
                       machine.unhidden_share * added / machine.memory_bytes_per_cycle;
  if (saved <= 0 || !sketch.affords({id, added, saved}) || !sketch.decide({id, DecisionKind::Strassen}, false)) return;
  if (sketch.apply(algorithm_step(id, Algorithm::Strassen))) sketch.spend(added);
}

void choose_pairs(Sketch& sketch, StageId id, const Sizes& sizes, const MachineModel& machine) {
  const double each_row = sizes.terms * machine.paired_input_cycles + sizes.columns * machine.paired_result_cycles;
  const double added =
      sizes.batch * sizes.rows * each_row / machine.lanes + kPairedStages * machine.threads * machine.barrier_cycles;
  if (sizes.rows >= kFewestPairedRows && (1 - machine.paired_share) * sizes.cycles > added &&
      sketch.decide({id, DecisionKind::Pairs}, false)) {
    sketch.apply(algorithm_step(id, Algorithm::Pairs));
  }
}

}  // namespace

void choose_algorithms(Sketch& sketch) {
  const State& state = sketch.state();
  const MachineModel machine(sketch.target());
  for (const std::vector<StageId> order = state.order; const StageId id : order) {
    if (softmax_of(state, id)) sketch.apply(algorithm_step(id, Algorithm::NormaliseLast));
    const std::optional<Sizes> sizes = sizes_of(state, id, machine);
    if (sizes && (choose_across_groups(sketch, id, *sizes, machine) || choose_planar(sketch, id, *sizes, machine)))
      continue;
    if (sketch.allows_winograd() && !choose_winograd(sketch, id) && sizes) choose_strassen(sketch, id, *sizes, machine);
  }
  if (!sketch.allows_winograd() || !machine.has_spare_adders) return;
  // The products that those have made can be paired too.
  for (const std::vector<StageId> order = state.order; const StageId id : order) {
    if (const std::optional<Sizes> sizes = sizes_of(state, id, machine)) choose_pairs(sketch, id, *sizes, machine);
  }
}

}  // namespace tilesmith
