#include "search/dag_rules.h"

#include <algorithm>
#include <ranges>

#include "cost/machine_model.h"
#include "search/decisions.h"
#include "search/stage_profile.h"

namespace tilesmith {
namespace {

// The instructions that inlining adds for each element.
constexpr double kMostRepeatedInstructions = 64;
constexpr double kFreeRepeatedInstructions = 2;  // no more than the store and the load that it saves

constexpr int64_t kShortestSplitReduction = 4096;
constexpr int64_t kWantedSumsPerThread = 8;
// As multiples of the sums that are wanted.
constexpr int64_t kAmpleResults = 4;
constexpr int64_t kMostParts = 8;

bool is_elementwise(const Stage& stage) { return !stage.reducer && !stage.ordered; }

// How many times each element of the stage's result is read.
double times_read(const State& state, StageId id) {
  const TensorId tensor = state.stage(id).store.tensor;
  double reads = 0;
  for (const StageId reader : state.readers(tensor)) {
    const Stage& stage = state.stage(reader);
    std::vector<Affine> places;
    for (const Load* load : stage.loads()) {
      if (load->access.tensor != tensor) continue;
      const Affine place = flat_offset(state.dag.tensor(tensor), load->access);
      if (std::ranges::count(places, place) == 0) places.push_back(place);
    }
    reads += static_cast<double>(places.size() * stage.spatial_size()) * static_cast<double>(stage.reduction_size());
  }
  return reads / static_cast<double>(state.stage(id).spatial_size());
}

}  // namespace

void merge_elementwise(Sketch& sketch) {
  const State& state = sketch.state();
  // Last first, so that a value with several uses in one chain has one reader by its turn.
  for (const std::vector<StageId> order = state.order; const StageId id : order | std::views::reverse) {
    const TensorId tensor = state.stage(id).store.tensor;
    const std::vector<StageId> readers = state.readers(tensor);
    if (is_elementwise(state.stage(id)) && readers.size() == 1 && is_elementwise(state.stage(readers[0])) &&
        times_read(state, id) <= 1 && !state.is_constant(tensor)) {
      sketch.apply(step::Inline{id});
    }
  }
  for (const std::vector<StageId> order = state.order; const StageId id : order) {
    if (!is_elementwise(state.stage(id))) continue;
    std::vector<TensorId> sources;
    for (const Load* load : state.stage(id).loads()) sources.push_back(load->access.tensor);
    std::ranges::sort(sources, std::greater());
    for (const TensorId source : sources) {
      if (!state.is_constant(source) && sketch.apply(step::Inline{id, source})) break;
    }
  }
}

void inline_cheap_stages(Sketch& sketch) {
  const MachineModel machine(sketch.target());
  const State& state = sketch.state();
  for (const std::vector<StageId> order = state.order; const StageId id : order | std::views::reverse) {
    const Stage& stage = state.stage(id);
    const TensorId tensor = stage.store.tensor;
    if (!is_elementwise(stage) || state.dag.tensor(tensor).role != Role::Temporary || state.writers(tensor).size() > 1)
      continue;
    const std::vector<const Load*> loads = stage.loads();
    const auto looks_up = [](const Load* load) { return !load->access.is_affine(); };
    const double instructions =
        instruction_count(stage.body) +
        machine.loaded_index_instructions * static_cast<double>(std::ranges::count_if(loads, looks_up));
    const double repeated = instructions * (times_read(state, id) - 1);
    if (repeated > kMostRepeatedInstructions || (instructions > 0 && state.is_constant(tensor))) continue;
    if (sketch.decide({id, DecisionKind::Inline}, repeated <= kFreeRepeatedInstructions))
      sketch.apply(step::Inline{id});
  }
}

void split_reductions(Sketch& sketch) {
  const int64_t wanted = kWantedSumsPerThread * sketch.target().threads;
  for (const std::vector<StageId> order = sketch.state().order; const StageId id : order) {
    const Stage& stage = sketch.state().stage(id);
    if (stage.reduction_size() < kShortestSplitReduction || stage.spatial_size() >= kAmpleResults * wanted) continue;
    const StageProfile profile(sketch.state(), id);
    const auto divisible = [&](int axis) {
      return !profile.varies(axis) && (profile.extents[axis] % 2 == 0 || profile.extents[axis] <= kMostParts * wanted);
    };
    const auto axis = std::ranges::find_if(profile.reductions, divisible);
    if (axis == profile.reductions.end()) continue;
    std::vector<int64_t> options;
    for (int64_t parts = 1; parts <= kMostParts * wanted; ++parts) {
      if (profile.extents[*axis] % parts == 0) options.push_back(parts);
    }
    const auto enough = std::ranges::lower_bound(options, ceil_div(wanted, stage.spatial_size()));
    const int64_t parts =
        sketch.decide({id, DecisionKind::Parts}, options, enough != options.end() ? *enough : options.back());
    if (parts > 1) sketch.apply(step::SplitReduction{id, *axis, parts});
  }
}

}  // namespace tilesmith
