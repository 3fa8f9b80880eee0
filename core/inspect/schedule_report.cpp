#include "inspect/schedule_report.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <span>

#include "base/overloaded.h"
#include "codegen/compile.h"
#include "compute/arithmetic_kind.h"
#include "compute/varying.h"
#include "cost/estimate.h"
#include "inspect/assembly.h"
#include "inspect/line_code.h"
#include "inspect/units.h"
#include "loops/lower.h"
#include "schedule/prefetches.h"
#include "schedule/text.h"

namespace tilesmith {
namespace {

using Facts = std::vector<Fact>;
using Texts = std::vector<std::string>;

struct StageFacts {
  const State& state;
  StageId id;
  Facts& facts;

  void add(std::string_view name, std::string value) const {
    if (!value.empty()) facts.push_back({fmt::format("{}: {}", stage_label(state, id), name), std::move(value)});
  }
  std::string axis(int number) const { return state.stage(id).axes.at(number).name; }
  std::string tensor(TensorId tensor_id) const { return state.dag.tensor(tensor_id).name; }

  template <typename Test>
  std::string loops(Test test) const {
    Texts names;
    for (const Loop& loop : state.nest(id).loops) {
      if (loop.count > 1 && test(loop)) names.push_back(loop_name(state, id, loop.ref));
    }
    return fmt::to_string(fmt::join(names, " "));
  }
};

void add_algorithm(const State& state, const Step& step, Facts& facts) {
  match(
      step, [&](const step::Rewrite& s) { StageFacts{state, s.stage, facts}.add("algorithm", s.algorithm); },
      [&](const step::Inline& s) { StageFacts{state, s.stage, facts}.add("computed", "inline"); },
      [&](const step::Fuse& s) {
        const StageFacts stage{state, s.stage, facts};
        stage.add("axis " + stage.axis(s.outer), "fused into " + stage.axis(s.inner));
      },
      [&](const step::SplitReduction& s) {
        StageFacts{state, s.stage, facts}.add("split reduction", fmt::format("{} parts", s.parts));
      },
      [](const auto&) {});
}

void add_loops(const StageFacts& stage) {
  const State& state = stage.state;
  const Nest& nest = state.nest(stage.id);
  if (const auto& at = nest.attachment) {
    stage.add("computed",
              fmt::format("in {} of {}", loop_name(state, at->consumer, at->loop), stage_label(state, at->consumer)));
  } else {
    stage.add("computed", "at the root");
  }
  stage.add("padding", padding_text(state, stage.id));
  std::vector<Loop> by_level = nest.loops;
  std::ranges::sort(by_level, {}, &Loop::ref);
  std::map<int, std::vector<int64_t>> tiles;
  for (const Loop& loop : by_level) tiles[loop.ref.axis].push_back(loop.count);
  for (const auto& [axis, counts] : tiles) {
    if (nest.extents[axis] > 1) stage.add("tiles of " + stage.axis(axis), fmt::to_string(fmt::join(counts, " x ")));
  }
  stage.add("loop order", stage.loops([](const Loop&) { return true; }));
  for (const LoopKind kind : {LoopKind::Parallel, LoopKind::Unrolled, LoopKind::Vector, LoopKind::Dot}) {
    stage.add(to_string(kind), stage.loops([&](const Loop& loop) { return loop.kind == kind; }));
  }
  for (const step::Pack& pack : nest.packs) {
    stage.add("packs " + stage.tensor(pack.tensor), pack.loop ? "in " + loop_name(state, stage.id, *pack.loop)
                                                    : state.is_constant(pack.tensor) ? "ahead of time"
                                                    : pack.shared                    ? "once for all regions"
                                                                                     : "once");
  }
  for (const step::Prefetch& prefetch : nest.prefetches) {
    stage.add("prefetches " + stage.tensor(prefetch.tensor),
              fmt::format("{} ahead in {}", prefetch.distance, loop_name(state, stage.id, prefetch.loop)));
  }
  for (const step::Prefetch& prefetch : direct_prefetches(state, stage.id)) {
    stage.add(fmt::format("prefetches {} of {}", to_string(prefetch.kind), stage.tensor(prefetch.tensor)),
              prefetch.kind == PrefetchKind::Results
                  ? "before the sums"
                  : fmt::format("{} ahead in {}", prefetch.distance, loop_name(state, stage.id, prefetch.loop)));
  }
}

std::string register_tile(const StageFacts& stage) {
  std::map<int, int64_t> sizes;
  for (const Loop& loop : stage.state.nest(stage.id).loops) {
    if (!loop.in_registers() || loop.count == 1 || stage.state.stage(stage.id).axes[loop.ref.axis].reduction) continue;
    sizes.try_emplace(loop.ref.axis, 1).first->second *= loop.count;
  }
  Texts counts;
  Texts names;
  for (const auto& [axis, size] : sizes) {
    counts.push_back(fmt::to_string(size));
    names.push_back(stage.axis(axis));
  }
  return sizes.empty() ? "" : fmt::format("{} ({})", fmt::join(counts, " x "), fmt::join(names, " x "));
}

void add_costs(const State& state, const Target& target, Facts& facts) {
  double l1_traffic = 0;
  double l2_traffic = 0;
  double packed = 0;
  for (const StageCost& cost : stage_costs(state, target, false)) {
    l1_traffic += cost.l1_traffic;
    l2_traffic += cost.l2_traffic;
    packed += cost.packed_bytes;
    if (!state.stage(cost.stage).reducer) continue;
    const StageFacts stage{state, cost.stage, facts};
    stage.add("register tile", register_tile(stage));
    stage.add("useful lanes", fmt::format("{:.0f}%", 100 * cost.lane_use));
    if (target.threads > 1) stage.add("thread balance", fmt::format("{:.0f}%", 100 * cost.thread_use));
  }
  facts.push_back({"Fetched into L1, estimated", bytes_text(l1_traffic)});
  facts.push_back({"Fetched into L2, estimated", bytes_text(l2_traffic)});
  if (packed > 0) facts.push_back({"Packed in each run", bytes_text(packed)});
}

void add_code(const Dag& dag, const ir::Kernel& kernel, std::string_view assembly, Facts& facts) {
  int64_t arguments = 0;
  for (const TensorId argument : dag.arguments()) arguments += dag.tensor(argument).span_bytes();
  facts.push_back({"Arguments", bytes_text(static_cast<double>(arguments))});
  facts.push_back({"Scratch", fmt::format("{} shared, {} a thread",
                                          bytes_text(static_cast<double>(kernel.run.scratch_bytes.typical())),
                                          bytes_text(static_cast<double>(kernel.run.local_bytes)))});
  const AssemblyCounts counts = count_instructions(assembly);
  std::string spills = fmt::to_string(counts.whole.spills);
  if (const auto& hot = counts.hot_loop) {
    facts.push_back(
        {"Hot loop", hot->dot_products > 0
                         ? fmt::format("{} instructions, {} dot products", hot->instructions, hot->dot_products)
                         : fmt::format("{} instructions, {} FMAs", hot->instructions, hot->multiply_adds)});
    spills = fmt::format("{} in the hot loop, {} in all", hot->spills, counts.whole.spills);
  }
  facts.push_back({"Vector spills", spills});
  facts.push_back({"Code", fmt::format("{} instructions", counts.whole.instructions)});
}

}  // namespace

std::string_view to_string(ScheduleView view) {
  constexpr std::array<std::string_view, kScheduleViews.size()> kNames{"steps", "loops", "llvm", "asm"};
  return kNames[static_cast<size_t>(view)];
}

std::string stage_label(const State& state, StageId id) {
  const std::string& name = state.stage(id).name;
  const auto earlier = std::ranges::count(std::span(state.dag.stages).first(id.index()), name, &Stage::name);
  return earlier == 0 ? name : fmt::format("{} #{}", name, earlier + 1);
}

std::vector<Fact> schedule_decisions(const State& state, const Steps& steps) {
  Facts facts;
  for (const Step& step : steps) add_algorithm(state, step, facts);
  for (const StageId id : state.order) add_loops({state, id, facts});
  return facts;
}

Result<ScheduleReport> describe_schedule(const Dag& dag, const Steps& steps, const Target& target) {
  const Result<State> state = apply_steps(dag, steps);
  if (!state) return state.refusal();
  const Result<ir::Kernel> shipped = lower(dag, steps);
  if (!shipped) return shipped.refusal();
  const ir::Kernel& kernel = *shipped;

  ScheduleReport report;
  std::string lines;
  for (const std::string& line : step_lines(*state, steps)) lines += line + "\n";
  for (const std::string& line : default_step_lines(*state)) lines += line + "  # by default\n";
  report.texts = {lines, to_text(*state), kernel_llvm(kernel, target), kernel_assembly(kernel, target)};
  report.decisions = schedule_decisions(*state, steps);
  report.code = code_of_lines(*state, kernel, target, report.text(ScheduleView::Assembly));
  report.facts.push_back({"Arithmetic", std::string(to_string(arithmetic_of(dag)))});
  if (varies(dag)) report.facts.push_back({"Sizes", typical_text(dag)});
  add_costs(*state, target, report.facts);
  add_code(dag, kernel, report.text(ScheduleView::Assembly), report.facts);
  return report;
}

}  // namespace tilesmith
