// The faults that lie in a schedule's loops or its machine code.
#include <algorithm>
#include <set>

#include "codegen/compile.h"
#include "inspect/assembly.h"
#include "inspect/kernel_work.h"
#include "inspect/narrow_types.h"
#include "inspect/schedule_analysis.h"
#include "inspect/units.h"
#include "loops/lower.h"
#include "target/dot_products.h"

namespace tilesmith::faults {
namespace {

using Kind = Finding::Kind;

constexpr double kFewLanes = 0.8;
constexpr double kManySpills = 0.05;  // of a loop's instructions
constexpr double kLongSum = 32;       // terms
constexpr double kManyGathers = 0.3;  // of a stage's loads and stores
constexpr double kManyFetches = 3;    // of each byte
constexpr double kUnequalThreads = 0.85;
constexpr double kClearlyParallel = 8;  // times the least work that repays a barrier
constexpr double kMuchRecomputed = 1.25;
constexpr double kCostlyCopy = 0.1;  // of the kernel's estimate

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

std::string no_dot_product(const Analysis& a, const Setting& s) {
  for (const StageCost& cost : a.main_stages()) {
    const Stage& stage = a.stage(cost);
    const DotProduct* dot = dot_product_for(stage, s.target);
    if (dot == nullptr || a.state.nest(cost.stage).loop_of(LoopKind::Dot) != nullptr ||
        static_cast<double>(stage.reduction_size()) < kLongSum) {
      continue;
    }
    return fmt::format("Stage {} widens its operands and multiplies one pair in each lane, where {} would take {}.",
                       stage.name, dot->name, dot->steps);
  }
  return {};
}

std::string spills(const Analysis& a, const Setting& s) {
  Result<ir::Kernel> shipped = lower(s.task.dag, a.steps);
  if (!shipped) return {};
  ir::Kernel kernel = *std::move(shipped);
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
    // The addition after such an instruction takes one cycle.
    const DotProduct* dot = dot_product_for(a.stage(cost), s.target);
    if (dot != nullptr && dot->instructions > 1) continue;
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

constexpr Check kScheduleChecks[] = {
    {Kind::IdleLanes, idle_lanes},
    {Kind::NoDotProduct, no_dot_product},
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

}  // namespace

std::span<const Check> schedule_checks() { return kScheduleChecks; }

}  // namespace tilesmith::faults
