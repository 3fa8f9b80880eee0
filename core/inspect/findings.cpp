// A check reads one schedule and says what is wrong with it, or nothing. The same check then picks the edit: of the
// schedules that are one decision away, the one with the lowest estimate about which it says nothing.
#include "inspect/findings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "codegen/compile.h"
#include "cost/estimate.h"
#include "cost/machine_model.h"
#include "inspect/assembly.h"
#include "inspect/attribution.h"
#include "inspect/kernel_work.h"
#include "inspect/units.h"
#include "loops/lower.h"
#include "schedule/steps_json.h"
#include "schedule/winograd.h"
#include "search/space.h"

namespace tilesmith {
namespace {

using Kind = Finding::Kind;

constexpr double kStageThatMatters = 0.15;  // of the kernel's estimate
constexpr double kFewLanes = 0.8;
constexpr double kManySpills = 0.05;  // of a loop's instructions
constexpr double kLongSum = 32;       // terms
constexpr double kManyGathers = 0.3;  // of a stage's loads and stores
constexpr double kManyFetches = 3;    // of each byte
constexpr double kUnequalThreads = 0.85;
constexpr double kClearlyParallel = 8;  // times the least work that repays a barrier
constexpr double kMuchRecomputed = 1.25;
constexpr double kCostlyCopy = 0.1;      // of the kernel's estimate
constexpr double kWinogradsWorth = 0.8;  // of the operations, at most
constexpr double kSlowestEdit = 1.15;    // by the estimate, which is rough
constexpr int kMostEditsCompiled = 5;

struct Analysis {
  Analysis(Steps own_steps, State own_state, const Target& target, bool cold_weights)
      : steps(std::move(own_steps)), state(std::move(own_state)), costs(stage_costs(state, target, cold_weights)) {
    for (const StageCost& cost : costs) cycles += cost.cycles;
  }

  const Stage& stage(const StageCost& cost) const { return state.stage(cost.stage); }
  // Those that a schedule can change and that matter, the costliest first.
  std::vector<StageCost> main_stages() const {
    std::vector<StageCost> main = costs;
    std::erase_if(main, [&](const StageCost& c) { return stage(c).ordered || c.cycles < kStageThatMatters * cycles; });
    std::ranges::stable_sort(main, std::greater(), &StageCost::cycles);
    return main;
  }
  // Likewise, the stages at the root, with the cycles of all that runs inside them.
  std::vector<StageCost> main_roots() const {
    std::vector<StageCost> roots;
    for (StageCost root : costs) {
      if (state.nest(root.stage).attachment || stage(root).ordered) continue;
      for (const StageCost& inner : costs) {
        if (inner.stage != root.stage && state.root_of(inner.stage) == root.stage) root.cycles += inner.cycles;
      }
      if (root.cycles >= kStageThatMatters * cycles) roots.push_back(root);
    }
    return roots;
  }

  Steps steps;
  State state;
  std::vector<StageCost> costs;
  double cycles = 0;
};

struct Setting {
  const Task& task;
  const Examined& examined;
  const Target& target;
  MachineModel machine{target};
};

using Check = std::string (*)(const Analysis&, const Setting&);

std::string idle_lanes(const Analysis& a, const Setting& s) {
  for (const StageCost& cost : a.main_stages()) {
    if (cost.lane_use >= kFewLanes) continue;
    if (cost.vectors == 0) {
      return fmt::format("Stage {} works on one value at a time, so {} of a vector's {} lanes are idle.",
                         a.stage(cost).name, s.target.lanes() - 1, s.target.lanes());
    }
    const Nest& nest = a.state.nest(cost.stage);
    const Loop& vector = *std::ranges::find(nest.loops, LoopKind::Vector, &Loop::kind);
    return fmt::format(
        "Stage {} leaves {:.0f}% of its lanes idle: it cuts the {} values of {} into vectors of {}, and a "
        "register holds {}.",
        a.stage(cost).name, 100 * (1 - cost.lane_use), nest.extents[vector.ref.axis],
        a.stage(cost).axes[vector.ref.axis].name, vector.count, s.target.lanes());
  }
  return {};
}

std::string spills(const Analysis& a, const Setting& s) {
  ir::Kernel kernel = lower(a.state);
  kernel.prepare = {};
  const std::string assembly = kernel_assembly(kernel, s.target);
  const std::optional<InstructionCounts> loop = count_instructions(assembly).hot_loop;
  if (!loop || loop->spills < kManySpills * loop->instructions) return {};
  const bool calls = assembly.find(s.target.isa == Isa::Neon ? "\tbl\t" : "\tcall") != std::string::npos;
  return fmt::format("In its busiest loop, {} of {} instructions save a vector to the stack or read one back. {}",
                     loop->spills, loop->instructions,
                     calls ? "It calls a library function, and no vector stays in its register across a call."
                           : fmt::format("The loop needs more than the {} registers.", s.target.vector_registers()));
}

// Of the tensors that a stage reads and writes, each counted once.
double tensor_bytes(const Dag& dag, const Stage& stage) {
  std::set<TensorId> tensors{stage.store.tensor};
  for (const Load* load : stage.loads()) tensors.insert(load->access.tensor);
  double bytes = 0;
  for (const TensorId tensor : tensors) bytes += static_cast<double>(dag.tensor(tensor).span_bytes());
  return bytes;
}

std::string few_sums(const Analysis& a, const Setting& s) {
  if (s.examined.roofline.known() && s.examined.roofline.limit() != Limit::Compute) return {};
  for (const StageCost& cost : a.main_stages()) {
    const double sums = cost.rows * std::max(1.0, cost.vectors) * cost.reduction_unroll;
    if (!a.stage(cost).reducer || cost.block_trips < kLongSum || 2 * sums >= s.machine.sums_to_fill_ports) continue;
    return fmt::format(
        "Stage {} works on {:.0f} {} at a time. Each term waits for the one before it, and it takes about "
        "{:.0f} sums to keep the core busy.",
        a.stage(cost).name, sums, sums == 1 ? "sum" : "sums", s.machine.sums_to_fill_ports);
  }
  return {};
}

std::string gathers(const Analysis& a, const Setting&) {
  for (const StageCost& cost : a.main_stages()) {
    if (cost.gathers == 0 || cost.gathers < kManyGathers * (cost.loads + cost.stores)) continue;
    const Loop& vector = *std::ranges::find(a.state.nest(cost.stage).loops, LoopKind::Vector, &Loop::kind);
    return fmt::format(
        "Stage {} has its vectors along {}, where a tensor's values are not neighbours in memory, so it "
        "moves them lane by lane.",
        a.stage(cost).name, a.stage(cost).axes[vector.ref.axis].name);
  }
  return {};
}

std::string cache_overflow(const Analysis& a, const Setting& s) {
  Target roomy = s.target;
  roomy.l1_bytes = roomy.l2_bytes = INT64_MAX;
  const std::vector<StageCost> ideal = stage_costs(a.state, roomy, false);
  for (const StageCost& cost : a.main_stages()) {
    const double once = std::max(std::ranges::find(ideal, cost.stage, &StageCost::stage)->l2_traffic,
                                 tensor_bytes(a.state.dag, a.stage(cost)));
    const auto text = [&](std::string_view level, int64_t size, double traffic) {
      return fmt::format(
          "What stage {} reuses overflows the {} of {}, so it fetches about {} into that cache for {} of data.",
          a.stage(cost).name, bytes_text(static_cast<double>(size)), level, bytes_text(traffic), bytes_text(once));
    };
    // Fetching again is a fault only where the arithmetic is too little to hide it.
    if (cost.l2_traffic >= kManyFetches * once &&
        2 * cost.l2_traffic / s.machine.l3_bytes_per_cycle > cost.core_cycles) {
      return text("L2", s.target.l2_bytes, cost.l2_traffic);
    }
    if (cost.l1_traffic >= kManyFetches * once && cost.l1_traffic / s.machine.l2_bytes_per_cycle > cost.core_cycles) {
      return text("L1", s.target.l1_bytes, cost.l1_traffic);
    }
  }
  const int64_t own = lower(a.state).run.local_bytes;
  if (own <= s.target.l2_bytes) return {};
  return fmt::format("The values that a thread keeps for one tile take {}, which overflows the {} of L2.",
                     bytes_text(static_cast<double>(own)), bytes_text(static_cast<double>(s.target.l2_bytes)));
}

std::string one_thread(const Analysis& a, const Setting& s) {
  for (const StageCost& root : a.main_roots()) {
    if (s.target.threads == 1 || root.chunks > 1 || root.cycles < kClearlyParallel * s.machine.least_parallel_cycles) {
      continue;
    }
    return fmt::format("Stage {} runs on one of the {} threads, though it has work enough to share.",
                       a.stage(root).name, s.target.threads);
  }
  return {};
}

std::string unequal_threads(const Analysis& a, const Setting& s) {
  for (const StageCost& root : a.main_roots()) {
    if (root.chunks == 1 || root.thread_use >= kUnequalThreads) continue;
    return fmt::format(
        "Stage {} is cut into {:.0f} pieces that {} threads cannot share equally, so they wait for about "
        "{:.0f}% of its time.",
        a.stage(root).name, root.chunks, s.target.threads, 100 * (1 - root.thread_use));
  }
  return {};
}

std::string recomputation(const Analysis& a, const Setting& s) {
  const auto overlaps = [&](const StageCost& cost) {
    const auto whole =
        static_cast<double>(a.stage(cost).spatial_size()) * static_cast<double>(a.stage(cost).reduction_size());
    double covered = cost.invocations;
    for (const int64_t extent : a.state.nest(cost.stage).extents) covered *= static_cast<double>(extent);
    return covered > kMuchRecomputed * whole;
  };
  const std::vector<StageCost> stages = a.main_stages();
  const auto repeated = std::ranges::find_if(stages, overlaps);
  if (repeated == stages.end()) return {};
  Steps plain = a.steps;
  std::erase_if(plain, [](const Step& step) {
    return !std::holds_alternative<step::Rewrite>(step) && !std::holds_alternative<step::Inline>(step) &&
           !std::holds_alternative<step::SplitReduction>(step);
  });
  const Result<State> once = apply_steps(s.task.dag, plain);
  if (!once) return {};
  const double needed = count_work(lower(*once)).flops;
  const double done = count_work(lower(a.state)).flops;
  if (done <= kMuchRecomputed * needed) return {};
  return fmt::format("Tiles that overlap each compute stage {} again, so the kernel does {} where {} would do.",
                     a.stage(*repeated).name, flops_text(done), flops_text(needed));
}

std::string packing(const Analysis& a, const Setting& s) {
  for (const StageCost& cost : a.main_stages()) {
    const double cycles = cost.packed_bytes / s.machine.copy_bytes_per_cycle / (cost.thread_use * s.target.threads);
    if (cycles < kCostlyCopy * a.cycles) continue;
    return fmt::format(
        "In each run, stage {} first copies {} into the order in which it reads them, which takes about "
        "{:.0f}% of the time.",
        a.stage(cost).name, bytes_text(cost.packed_bytes), 100 * cycles / a.cycles);
  }
  return {};
}

bool only_copies(const Stage& stage) {
  const Load* load = stage.body.as<Load>();
  return load != nullptr && load->access.is_affine() && !stage.reducer && !stage.ordered;
}

// Whether values that are neighbours in the copy are not neighbours in its source.
bool reorders(const Dag& dag, const Stage& stage) {
  const Access& source = stage.body.as<Load>()->access;
  const Affine from = flat_offset(dag.tensor(source.tensor), source);
  const Affine to = flat_offset(dag.tensor(stage.store.tensor), stage.store);
  return std::ranges::any_of(to.terms(), [&](const Affine::Term& term) {
    return term.coefficient == 1 && stage.axes[term.variable].extent > 1 && from.coefficient(term.variable) > 1;
  });
}

std::string copy_inside(const Analysis& a, const Setting& s) {
  if (std::ranges::all_of(s.task.dag.stages, only_copies)) return {};
  for (const StageCost& cost : a.main_stages()) {
    if (!only_copies(a.stage(cost))) continue;
    return fmt::format("Stage {} only copies values{}, and takes about {:.0f}% of the time.", a.stage(cost).name,
                       reorders(a.state.dag, a.stage(cost)) ? " into another layout" : "",
                       100 * cost.cycles / a.cycles);
  }
  return {};
}

std::string whole_copy(const Analysis&, const Setting& s) {
  const Dag& dag = s.task.dag;
  if (!std::ranges::all_of(dag.stages, only_copies)) return {};
  double bytes = 0;
  for (const Stage& stage : dag.stages)
    bytes += static_cast<double>(stage.spatial_size() * byte_size(stage.body.dtype()));
  const bool reordered = std::ranges::any_of(dag.stages, [&](const Stage& stage) { return reorders(dag, stage); });
  return fmt::format(
      "It computes nothing, and only copies {} {}. A model that did without the copy would gain all "
      "of its time.",
      bytes_text(bytes), reordered ? "into another layout" : "to another place");
}

std::string in_order(const Analysis& a, const Setting&) {
  for (const StageCost& cost : a.costs) {
    if (!a.stage(cost).ordered || cost.cycles < kStageThatMatters * a.cycles) continue;
    return fmt::format("Stage {} must visit its values in order, so it runs on one thread and no schedule changes it.",
                       a.stage(cost).name);
  }
  return {};
}

std::string streams_weights(const Analysis&, const Setting& s) {
  const Roofline& roofline = s.examined.roofline;
  if (!roofline.known() || roofline.limit() != Limit::Memory || roofline.level != MemoryLevel::Main ||
      2 * roofline.weight_bytes < roofline.bytes || roofline.share() < 0.5) {
    return {};
  }
  return fmt::format(
      "It waits for {} of weights to come from memory in each run, and does only {:.1f} FLOP for each "
      "byte. A larger batch or smaller weights would gain more than a schedule can.",
      bytes_text(static_cast<double>(roofline.weight_bytes)), roofline.intensity());
}

std::string too_small(const Analysis& a, const Setting& s) {
  const bool shared = std::ranges::any_of(a.costs, [](const StageCost& cost) { return cost.chunks > 1; });
  if (s.target.threads == 1 || shared || a.cycles >= s.machine.least_parallel_cycles) return {};
  return fmt::format(
      "It is too small to share among the {} threads: handing out the work would cost about as much as "
      "it saves.",
      s.target.threads);
}

// The schedules that an edit may give, which are made only if one is needed.
class Edits {
 public:
  Edits(const Analysis& own, const Setting& setting) : own_(own), setting_(setting) {}

  template <typename Test>
  const Analysis* first_that(const Test& passes, int most_tries) {
    if (!list_) list_ = gather();
    for (const Analysis& edit : *list_) {
      if (most_tries-- == 0) break;
      if (passes(edit)) return &edit;
    }
    return nullptr;
  }

  void offer(Finding& finding, const Analysis& edit) const {
    finding.action = Finding::Action::TryEdit;
    finding.edit = edit.steps;
    finding.edit_text = differences_text(
        differences(schedule_decisions(own_.state, own_.steps), schedule_decisions(edit.state, edit.steps)), 3);
  }

 private:
  // A schedule that was made by hand has no choices, and so gets the default and its neighbours.
  std::vector<Analysis> gather() const {
    const Examined& examined = setting_.examined;
    const Space space(setting_.task.dag, setting_.target, {}, examined.winograd);
    std::vector<Candidate> candidates = space.neighbours(read_choices(examined.choices));
    candidates.push_back(space.default_candidate());
    std::set<std::string> seen = examined.tried;
    seen.insert(steps_text(own_.steps));
    std::vector<Analysis> list;
    for (Candidate& candidate : candidates) {
      if (!seen.insert(steps_text(candidate.steps)).second) continue;
      Analysis edit(std::move(candidate.steps), std::move(candidate.state), setting_.target, examined.cold_weights);
      if (edit.cycles <= kSlowestEdit * own_.cycles) list.push_back(std::move(edit));
    }
    std::ranges::stable_sort(list, {}, &Analysis::cycles);
    return list;
  }

  const Analysis& own_;
  const Setting& setting_;
  std::optional<std::vector<Analysis>> list_;
};

std::optional<Finding> winograd(const Analysis& own, const Setting& setting, Edits& edits) {
  const auto has_windows = [&](StageId id) { return !winograd_windows(own.state, id).empty(); };
  if (!setting.examined.winograd || uses_winograd(own.steps) || std::ranges::none_of(own.state.order, has_windows)) {
    return std::nullopt;
  }
  const Analysis* edit = edits.first_that([](const Analysis& other) { return uses_winograd(other.steps); }, INT32_MAX);
  if (edit == nullptr) return std::nullopt;
  const double direct = count_work(lower(own.state)).flops;
  const double fewer = count_work(lower(edit->state)).flops;
  if (fewer > kWinogradsWorth * direct) return std::nullopt;
  Finding finding{Kind::Winograd, fmt::format("Winograd's algorithm would need {} in the place of {}, at the cost of "
                                              "larger weights and more rounding.",
                                              flops_text(fewer), flops_text(direct))};
  edits.offer(finding, *edit);
  return finding;
}

constexpr std::pair<Kind, Check> kScheduleChecks[] = {
    {Kind::IdleLanes, idle_lanes},
    {Kind::Spills, spills},
    {Kind::FewSums, few_sums},
    {Kind::Gathers, gathers},
    {Kind::CacheOverflow, cache_overflow},
    {Kind::OneThread, one_thread},
    {Kind::UnequalThreads, unequal_threads},
    {Kind::Recomputation, recomputation},
    {Kind::Packing, packing},
    {Kind::LayoutCopy, copy_inside},
};

constexpr std::pair<Kind, Check> kModelChecks[] = {
    {Kind::LayoutCopy, whole_copy},
    {Kind::InOrder, in_order},
    {Kind::StreamsWeights, streams_weights},
    {Kind::TooSmall, too_small},
};

constexpr size_t kKinds = static_cast<size_t>(Kind::TooSmall) + 1;

}  // namespace

std::span<const std::string_view> finding_names() {
  static constexpr std::array<std::string_view, kKinds> kNames{
      "never_tuned",    "idle_lanes",  "spills",          "few_sums",        "gathers",
      "cache_overflow", "one_thread",  "unequal_threads", "recomputation",   "packing",
      "winograd",       "layout_copy", "in_order",        "streams_weights", "too_small"};
  return kNames;
}

std::string_view to_string(Kind kind) { return finding_names()[static_cast<size_t>(kind)]; }

std::string_view title_of(Kind kind) {
  constexpr std::array<std::string_view, kKinds> kTitles{
      "Never tuned",    "Idle lanes",  "Spills",          "Too few sums",        "Scattered lanes",
      "Cache overflow", "One thread",  "Unequal threads", "Recomputation",       "Packing",
      "No Winograd",    "Layout copy", "In order",        "Weights from memory", "Too small to share"};
  return kTitles.at(static_cast<size_t>(kind));
}

std::string_view to_string(Finding::Action action) {
  constexpr std::array<std::string_view, 3> kNames{"tune", "try_edit", "show_nodes"};
  return kNames.at(static_cast<size_t>(action));
}

std::vector<Finding> find_faults(const Task& task, const Examined& schedule, const Target& target) {
  const Setting setting{task, schedule, target};
  const Analysis own(schedule.steps, *apply_steps(task.dag, schedule.steps), target, schedule.cold_weights);
  Edits edits(own, setting);
  std::vector<Finding> findings;
  if (!schedule.tuned && !std::ranges::all_of(task.dag.stages, &Stage::ordered)) {
    findings.push_back({Kind::NeverTuned, "No search has looked for a faster schedule on this machine."});
  }
  for (const auto& [kind, check] : kScheduleChecks) {
    Finding finding{kind, check(own, setting)};
    if (finding.text.empty()) continue;
    const auto cures = [&, fault = check](const Analysis& edit) {
      // Values that move from a thread's buffer to a shared one overflow the cache as much.
      return fault(edit, setting).empty() &&
             (finding.kind != Kind::CacheOverflow ||
              lower(edit.state).run.scratch_bytes <= lower(own.state).run.scratch_bytes);
    };
    const Analysis* edit = edits.first_that(cures, kind == Kind::Spills ? kMostEditsCompiled : INT32_MAX);
    if (edit != nullptr) edits.offer(finding, *edit);
    findings.push_back(std::move(finding));
  }
  if (std::optional<Finding> finding = winograd(own, setting, edits)) findings.push_back(std::move(*finding));
  for (const auto& [kind, check] : kModelChecks) {
    Finding finding{kind, check(own, setting), Finding::Action::ShowNodes};
    if (!finding.text.empty()) findings.push_back(std::move(finding));
  }
  std::ranges::stable_sort(findings, {}, &Finding::kind);
  return findings;
}

}  // namespace tilesmith
