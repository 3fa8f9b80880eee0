// algorithm_choices(): the decisions that change the DAG.
#include <algorithm>
#include <iterator>
#include <memory>
#include <set>

#include "cost/machine_model.h"
#include "inspect/rearrangement.h"
#include "inspect/schedule_choices.h"
#include "schedule/algorithms.h"
#include "schedule/operand_rewrites.h"
#include "schedule/winograd.h"
#include "search/dag_rules.h"

namespace tilesmith {
namespace {

using Maybe = std::optional<Step>;
using Alternatives = std::vector<std::pair<std::string, Maybe>>;

constexpr int64_t kMostPartsPerThread = 64;
constexpr int64_t kShortestSplit = 256;  // terms: a shorter reduction is not offered parts

// The order in which the rules take them. A Copy step inlines a stage that a rewrite of operands has added.
enum class Phase { Inline, Algorithm, Weights, Pairs, Operands, Copy, Parts };

struct DagSteps {
  Dag dag;
  Target target;
  Steps steps;  // those that change the DAG

  bool is_added(StageId id) const { return id.index() >= dag.stages.size(); }
  Phase phase_of(const Step& step) const {
    if (const auto* rewrite = std::get_if<step::Rewrite>(&step)) {
      if (operand_rewrite_named(rewrite->algorithm)) return Phase::Operands;
      if (*rewrite == algorithm_step(rewrite->stage, Algorithm::WeightsInEachRun)) return Phase::Weights;
      return *rewrite == algorithm_step(rewrite->stage, Algorithm::Pairs) ? Phase::Pairs : Phase::Algorithm;
    }
    if (std::holds_alternative<step::Inline>(step)) return is_added(stage_of(step)) ? Phase::Copy : Phase::Inline;
    return Phase::Parts;
  }
  size_t end_of(Phase phase) const {
    return std::ranges::find_if(steps, [&](const Step& step) { return phase_of(step) > phase; }) - steps.begin();
  }
  Result<State> state_before(size_t position) const {
    return unchecked_state(dag, {steps.begin(), steps.begin() + static_cast<ptrdiff_t>(position)});
  }

  // A later step is left out if it no longer applies, or if its stage's number is now another's.
  Result<Steps> replaced(size_t position, bool has_old, const Maybe& fresh) const {
    Steps kept(steps.begin(), steps.begin() + static_cast<ptrdiff_t>(position));
    State state = *state_before(position);
    const State before = *state_before(steps.size());
    const auto is_same = [&](StageId id) {
      return id.index() < state.nests.size() && state.stage(id).name == before.stage(id).name;
    };
    if (fresh) {
      if (const std::optional<Refusal> refusal = apply_step(state, *fresh)) return *refusal;
      kept.push_back(*fresh);
    }
    for (size_t later = position + (has_old ? 1 : 0); later < steps.size(); ++later) {
      if (is_same(stage_of(steps[later])) && !apply_step(state, steps[later])) kept.push_back(steps[later]);
    }
    const Result<Sketch> sketch = rearranged(dag, target, kept, std::nullopt);
    if (!sketch) return sketch.refusal();
    return steps_of(*sketch);
  }
};

class AlgorithmChoices {
 public:
  AlgorithmChoices(const Dag& dag, const Target& target, const Steps& steps)
      : whole_(std::make_shared<const Steps>(steps)) {
    DagSteps algorithm{dag, target, steps};
    std::erase_if(algorithm.steps, [](const Step& step) { return !changes_dag(step); });
    algorithm_ = std::make_shared<const DagSteps>(std::move(algorithm));
  }

  std::vector<EditableChoice> run(bool winograd) && {
    Sketch merged(algorithm_->dag, algorithm_->target);
    merge_elementwise(merged);
    offer(Phase::Inline, "stage", "An inlined stage is computed wherever it is read.",
          [&](const State& state, StageId id, const Maybe& old) {
            // What the rules always merge is no decision.
            const bool is_settled = old && std::ranges::count(merged.steps(), *old) > 0;
            return is_settled ? Alternatives() : inlinings(state, id);
          });
    offer(Phase::Algorithm, "algorithm of",
          "Winograd's and Strassen's take fewer products, and lose digits: the more, the larger the tile.",
          [&](const State& state, StageId id, const Maybe& old) {
            return algorithm_->is_added(id) ? Alternatives() : algorithms(state, id, winograd || old);
          });
    offer(Phase::Weights, "weights of", "Transformed in each run, they cost time, and the export keeps fewer bytes.",
          [](const State& state, StageId id, const Maybe&) {
            const step::Rewrite late = algorithm_step(id, Algorithm::WeightsInEachRun);
            return accepts(state, late) ? Alternatives{{"ahead of time", std::nullopt}, {"in each run", late}}
                                        : Alternatives();
          });
    offer(Phase::Pairs, "terms of", "In pairs, additions take the place of a third of the multiplications.",
          [&](const State& state, StageId id, const Maybe& old) {
            const step::Rewrite pairs = algorithm_step(id, Algorithm::Pairs);
            if (!old && !(winograd && accepts(state, pairs))) return Alternatives();
            return Alternatives{{"one by one", std::nullopt}, {"in pairs", pairs}};
          });
    offer(Phase::Operands, "operands of", "A copy of the activations in the form that a dot instruction takes.",
          [](const State& state, StageId id, const Maybe&) { return operand_forms(state, id); });
    offer(Phase::Copy, "stage", "An inlined stage is computed wherever it is read.",
          [&](const State& state, StageId id, const Maybe&) {
            return algorithm_->is_added(id) ? inlinings(state, id) : Alternatives();
          });
    offer(Phase::Parts, "reduce", "The parts of a reduction can be shared among threads and vectors.",
          [&](const State& state, StageId id, const Maybe& old) { return parts(state, id, old); });
    return std::move(choices_);
  }

 private:
  static bool accepts(State state, const Step& step) { return !apply_step(state, step); }

  static Alternatives inlinings(const State& state, StageId id) {
    if (state.stage(id).reducer) return {};
    Alternatives all{{"kept", std::nullopt}};
    if (accepts(state, step::Inline{id})) all.emplace_back("inlined", step::Inline{id});
    std::set<TensorId> sources;
    for (const Load* load : state.stage(id).loads()) sources.insert(load->access.tensor);
    for (const TensorId source : sources) {
      const step::Inline joined{id, source};
      if (!state.writers(source).empty() && accepts(state, joined))
        all.emplace_back("joined to " + state.dag.tensor(source).name, joined);
    }
    return all;
  }

  bool leaves_lanes_idle(const State& state, StageId id) const {
    const std::optional<WeightedProduct> product = weighted_product(state, id);
    return product && count_of(state.stage(id), product->columns) < MachineModel(algorithm_->target).lanes;
  }

  Alternatives algorithms(const State& state, StageId id, bool winograd) const {
    Alternatives all{{"direct", std::nullopt}};
    const auto add = [&](const step::Rewrite& rewrite) {
      const Step step = rewrite;
      if (winograd || !uses_winograd({&step, 1})) all.emplace_back(rewrite.algorithm, step);
    };
    for (const WinogradTile& tile : usual_winograd_tiles()) {
      if (const Result<step::Rewrite> rewrite = fitting_winograd_step(state, id, tile)) add(*rewrite);
    }
    for (const Algorithm named :
         {Algorithm::Strassen, Algorithm::AcrossGroups, Algorithm::Planar, Algorithm::NormaliseLast}) {
      if (named == Algorithm::Planar && !leaves_lanes_idle(state, id)) continue;
      if (accepts(state, algorithm_step(id, named))) add(algorithm_step(id, named));
    }
    return all;
  }

  static Alternatives operand_forms(const State& state, StageId id) {
    Alternatives all{{"as they are", std::nullopt}};
    for (const std::string& name : operand_rewrites(state, id)) all.emplace_back(name, step::Rewrite{id, name});
    return all;
  }

  Alternatives parts(const State& state, StageId id, const Maybe& old) const {
    const Stage& stage = state.stage(id);
    if (!old && (stage.reduction_size() < kShortestSplit || state.is_constant(stage.store.tensor))) return {};
    Alternatives all{{"whole", std::nullopt}};
    for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
      const Axis& own = stage.axes[axis];
      for (int64_t count = 2; own.reduction && count <= kMostPartsPerThread * algorithm_->target.threads; ++count) {
        if (own.extent % count == 0)
          all.emplace_back(fmt::format("{} in {} parts", own.name, count), step::SplitReduction{id, axis, count});
      }
    }
    return all;
  }

  // A choice for each stage that has a step of the phase, in that step's place, or could have one at the phase's end.
  template <typename List>
  void offer(Phase phase, std::string_view name, const std::string& help, List list) {
    const Steps& steps = algorithm_->steps;
    const size_t end = algorithm_->end_of(phase);
    const State at_end = *algorithm_->state_before(end);
    for (size_t index = 0; index < at_end.nests.size(); ++index) {
      const StageId id(index);
      const auto found = std::ranges::find_if(
          steps, [&](const Step& step) { return algorithm_->phase_of(step) == phase && stage_of(step) == id; });
      const Maybe old = found == steps.end() ? Maybe() : *found;
      if (!old && (at_end.nest(id).removed || at_end.stage(id).ordered)) continue;
      const size_t position = old ? found - steps.begin() : end;
      Alternatives all = old ? list(*algorithm_->state_before(position), id, old) : list(at_end, id, old);
      if (all.empty()) continue;
      EditableChoice choice{fmt::format("{} {}", name, at_end.stage(id).name),
                            help + " All loops are then arranged anew."};
      choice.chosen = std::ranges::find(all, old, &Alternatives::value_type::second) - all.begin();
      if (choice.chosen == all.size()) all.emplace_back("as it is", old);
      for (const auto& alternative : all) {
        choice.options.push_back(
            {alternative.first, [algorithm = algorithm_, whole = whole_, position, old, fresh = alternative.second] {
               return old == fresh ? *whole : algorithm->replaced(position, old.has_value(), fresh);
             }});
      }
      if (all.size() > 1) choices_.push_back(std::move(choice));
    }
  }

  std::shared_ptr<const Steps> whole_;
  std::shared_ptr<const DagSteps> algorithm_;
  std::vector<EditableChoice> choices_;
};

}  // namespace

std::vector<EditableChoice> algorithm_choices(const Dag& dag, const Target& target, const Steps& steps, bool winograd) {
  if (!unchecked_state(dag, steps)) return {};
  return AlgorithmChoices(dag, target, steps).run(winograd);
}

}  // namespace tilesmith
