// stage_choices(): the decisions that leave the DAG as it is.
#include <fmt/ranges.h>

#include <algorithm>
#include <memory>
#include <set>

#include "inspect/rearrangement.h"
#include "inspect/schedule_choices.h"
#include "schedule/prefetches.h"
#include "schedule/regions.h"
#include "schedule/text.h"

namespace tilesmith {
namespace {

using Maybe = std::optional<Step>;

constexpr int64_t kUsualPackedDistance = 2;
constexpr int64_t kUsualRowsDistance = 8;

struct Schedule {
  Dag dag;
  Target target;
  Steps steps;

  Steps with(const Maybe& old, const Maybe& fresh) const {
    Steps all = steps;
    auto place = old ? std::ranges::find(all, *old) : all.end();
    if (place != all.end()) place = all.erase(place);
    if (fresh) all.insert(place, *fresh);
    return all;
  }

  // A prefetch goes with the pack that it needs.
  Result<Steps> replaced(const Maybe& old, const Maybe& fresh) const {
    State state = initial_state(dag);
    Steps kept;
    for (const Step& step : with(old, fresh)) {
      const std::optional<Refusal> refusal = apply_step(state, step);
      if (refusal && (step == fresh || !std::holds_alternative<step::Prefetch>(step))) return *refusal;
      if (!refusal) kept.push_back(step);
    }
    return kept;
  }

  Result<Steps> moved(StageId stage, const Maybe& old, const Maybe& fresh) const {
    const Result<Sketch> sketch = rearranged(dag, target, with(old, fresh), stage);
    if (!sketch) return sketch.refusal();
    return steps_of(*sketch);
  }
};

// The names of the stages that run inside one.
std::string producers_text(const State& state, StageId root) {
  std::vector<std::string> names;
  for (const StageId id : state.order) {
    if (id != root && state.root_of(id) == root) names.push_back(state.stage(id).name);
  }
  return names.empty() ? "nothing else" : fmt::to_string(fmt::join(names, ", "));
}

// The loops that can hold a producer or a copy: from the last parallel one to the register block.
std::vector<LoopRef> holding_loops(const State& state, StageId id) {
  const Nest& nest = state.nest(id);
  std::vector<LoopRef> loops;
  for (size_t position = 0; position < nest.block_start(state.stage(id)); ++position) {
    if (nest.loops[position].kind == LoopKind::Parallel) loops.clear();
    loops.push_back(nest.loops[position].ref);
  }
  return loops;
}

class StageChoices {
 public:
  StageChoices(Schedule schedule, State state, StageId id)
      : schedule_(std::make_shared<const Schedule>(std::move(schedule))), state_(std::move(state)), id_(id) {}

  std::vector<EditableChoice> run() && {
    add_placement();
    add_padding();
    add_producers();
    std::set<TensorId> tensors{state_.stage(id_).store.tensor};
    for (const Load* load : state_.stage(id_).loads()) tensors.insert(load->access.tensor);
    for (const TensorId tensor : tensors) {
      add_pack(tensor);
      for (const PrefetchKind kind : {PrefetchKind::Packed, PrefetchKind::Rows, PrefetchKind::Results})
        add_prefetch(tensor, kind);
    }
    std::erase_if(choices_, [](const EditableChoice& choice) { return choice.options.size() < 2; });
    return std::move(choices_);
  }

 private:
  using Alternatives = std::vector<std::pair<std::string, Maybe>>;

  template <typename Kind, typename Test>
  std::optional<Kind> present(Test test) const {
    for (const Step& step : schedule_->steps) {
      const auto* found = std::get_if<Kind>(&step);
      if (found != nullptr && found->stage == id_ && test(*found)) return *found;
    }
    return std::nullopt;
  }
  std::optional<step::ComputeAt> placement() const {
    return present<step::ComputeAt>([](const auto&) { return true; });
  }

  // `text` is for the present step, should it be none of the alternatives.
  void add(EditableChoice choice, Alternatives alternatives, const Maybe& old, std::string text, bool moves = false) {
    choice.chosen = std::ranges::find(alternatives, old, &Alternatives::value_type::second) - alternatives.begin();
    if (choice.chosen == alternatives.size()) alternatives.emplace_back(std::move(text), old);
    for (const auto& alternative : alternatives) {
      choice.options.push_back(
          {alternative.first,
           [schedule = schedule_, id = id_, old, fresh = alternative.second, moves]() -> Result<Steps> {
             if (old == fresh) return schedule->steps;
             return moves ? schedule->moved(id, old, fresh) : schedule->replaced(old, fresh);
           }});
    }
    choices_.push_back(std::move(choice));
  }

  std::string at_text(LoopRef loop) const { return "at " + loop_name(state_, id_, loop); }
  const std::string& name_of(TensorId tensor) const { return state_.dag.tensor(tensor).name; }

  void add_placement() {
    const auto later = std::ranges::subrange(std::ranges::find(state_.order, id_) + 1, state_.order.end());
    Steps before = schedule_->steps;
    std::erase_if(
        before, [&](const Step& step) { return !changes_dag(step) && std::ranges::count(later, stage_of(step)) == 0; });
    const Result<State> unplaced = unchecked_state(schedule_->dag, before);
    if (!unplaced) return;
    const std::optional<step::ComputeAt> old = placement();
    const auto text = [&](const step::ComputeAt& at) {
      return fmt::format("at {} of {}", loop_name(state_, at.consumer, at.loop), state_.stage(at.consumer).name);
    };
    Alternatives places{{"on its own", std::nullopt}};
    for (const StageId consumer : later) {
      for (const LoopRef loop : holding_loops(state_, consumer)) {
        const step::ComputeAt at{id_, consumer, loop, old ? old->padding : RowPadding()};
        if (region_shape(*unplaced, at)) places.emplace_back(text(at), at);
      }
    }
    add({"compute",
         "The loop of a later stage that computes just the region that it reads. This stage's loops are then arranged "
         "anew."},
        std::move(places), old, old ? text(*old) : "", true);
  }

  void add_padding() {
    const std::optional<step::ComputeAt> old = placement();
    if (!old) return;
    const auto text = [](const RowPadding& padding) {
      if (padding == kDenseRows) return std::string("dense");
      return (padding.align ? "aligned" : "unaligned") +
             (padding.stagger_from > 0 ? fmt::format(", staggered from {} B", padding.stagger_from) : "");
    };
    Alternatives paddings;
    for (const RowPadding& padding : {kDenseRows, RowPadding{true, 0}, RowPadding(), RowPadding{true, 512}}) {
      paddings.emplace_back(text(padding), step::ComputeAt{id_, old->consumer, old->loop, padding});
    }
    add({"rows", "The gaps between the rows of the stage's region"}, std::move(paddings), old, text(old->padding));
  }

  // As the search decides it, which also undoes a fusion of axes that would leave a producer no region.
  void add_producers() {
    const auto is_computed = [&](const Load* load) {
      return !state_.writers(load->access.tensor).empty() && !state_.is_constant(load->access.tensor);
    };
    if (state_.nest(id_).attachment || std::ranges::none_of(state_.stage(id_).loads(), is_computed)) return;
    const auto& [dag, target, steps] = *schedule_;
    const Result<Sketch> usual = rearranged(dag, target, steps, id_);
    if (!usual) return;
    const DecisionKey key{id_, DecisionKind::Producers};
    const auto decision = std::ranges::find(usual->decisions(), key, &Decision::key);
    EditableChoice choice{
        "with", "The earlier stages that run inside this one's tiles. All their loops are then arranged anew."};
    for (const int64_t depth : decision != usual->decisions().end() ? decision->options : std::vector<int64_t>{0}) {
      const Result<Sketch> sketch = rearranged(dag, target, steps, id_, {{key, depth}});
      if (!sketch) continue;
      choice.options.push_back({producers_text(sketch->state(), id_), [made = steps_of(*sketch)] { return made; }});
    }
    const std::string now = producers_text(state_, id_);
    choice.chosen = std::ranges::find(choice.options, now, &EditableChoice::Option::text) - choice.options.begin();
    if (choice.chosen == choice.options.size()) choice.options.push_back({now, {}});
    choice.options[choice.chosen].steps = [schedule = schedule_] { return schedule->steps; };
    choices_.push_back(std::move(choice));
  }

  bool accepts(const Step& step) const {
    State state = state_;
    return !apply_step(state, step);
  }

  void add_pack(TensorId tensor) {
    const auto old = present<step::Pack>([&](const step::Pack& pack) { return pack.tensor == tensor; });
    if (!old && !accepts(step::Pack{id_, tensor})) return;
    Alternatives places{{"no", std::nullopt},
                        {state_.is_constant(tensor) ? "ahead of time" : "once", step::Pack{id_, tensor}}};
    if (state_.nest(id_).attachment && state_.dag.tensor(tensor).role == Role::Input)
      places.emplace_back("once for all regions", step::Pack{.stage = id_, .tensor = tensor, .shared = true});
    for (const LoopRef loop : holding_loops(state_, id_))
      places.emplace_back(at_text(loop), step::Pack{id_, tensor, loop});
    add({"pack " + name_of(tensor), "Copies what the stage reads of it into the order in which it reads it"},
        std::move(places), old, old && old->loop ? at_text(*old->loop) : "");
  }

  void add_prefetch(TensorId tensor, PrefetchKind kind) {
    const auto is_it = [&](const step::Prefetch& any) { return any.tensor == tensor && any.kind == kind; };
    const std::optional<step::Prefetch> old = present<step::Prefetch>(is_it);
    const std::vector<Loop>& loops = state_.nest(id_).loops;
    if (loops.empty() || (!old && !accepts(step::Prefetch{id_, tensor, loops.front().ref, 1, kind}))) return;
    const bool is_on = old && old->distance > 0, has_loop = kind != PrefetchKind::Results;
    const int64_t usual = kind == PrefetchKind::Packed ? kUsualPackedDistance : kUsualRowsDistance;
    const auto at = [&](LoopRef loop, int64_t distance) { return step::Prefetch{id_, tensor, loop, distance, kind}; };

    Alternatives places{{"no", std::nullopt}};
    if (kind != PrefetchKind::Packed) {
      State unstated = state_;
      unstated.nests[id_.index()].stated_prefetches.clear();
      const std::vector<step::Prefetch> defaults = default_prefetches(unstated, id_);
      if (const auto found = std::ranges::find_if(defaults, is_it); found != defaults.end()) {
        places = {
            {has_loop ? fmt::format("default: {} ahead {}", found->distance, at_text(found->loop)) : "default: yes",
             std::nullopt},
            {"no", old && !is_on ? *old : at(found->loop, 0)}};
      }
    }
    if (!has_loop) places.emplace_back("yes", at({}, 1));
    for (const Loop& loop : loops) {
      if (has_loop && loop.count > 1 && loop.kind != LoopKind::Vector && loop.kind != LoopKind::Dot)
        places.emplace_back(at_text(loop.ref), at(loop.ref, is_on ? old->distance : usual));
    }
    EditableChoice choice =
        kind == PrefetchKind::Packed
            ? EditableChoice{"prefetch {}", "Fetches the packed copy, some iterations of a loop ahead"}
        : kind == PrefetchKind::Rows
            ? EditableChoice{"prefetch rows of {}", "Each vector that is read fetches a later row's"}
            : EditableChoice{"prefetch {} for results", "Fetches what a tile touches after its sums"};
    choice.name = fmt::format(fmt::runtime(choice.name), name_of(tensor));
    if (is_on && has_loop) {
      choice.distance = old->distance;
      choice.with_distance = [schedule = schedule_, stated = *old](int64_t distance) {
        step::Prefetch fresh = stated;
        fresh.distance = distance;
        return schedule->replaced(stated, fresh);
      };
    }
    add(std::move(choice), std::move(places), old, !is_on ? "off" : has_loop ? at_text(old->loop) : "on");
  }

  std::shared_ptr<const Schedule> schedule_;
  State state_;
  StageId id_;
  std::vector<EditableChoice> choices_;
};

}  // namespace

std::vector<EditableChoice> stage_choices(const Dag& dag, const Target& target, const Steps& steps, StageId stage) {
  Result<State> state = unchecked_state(dag, steps);
  if (!state || std::ranges::count(state->order, stage) == 0 || state->stage(stage).ordered) return {};
  return StageChoices({dag, target, steps}, *std::move(state), stage).run();
}

}  // namespace tilesmith
