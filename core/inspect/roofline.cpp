#include "inspect/roofline.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/cancel.h"
#include "compute/dag_json.h"
#include "compute/varying.h"
#include "deploy/kernels.h"
#include "inspect/kernel_work.h"
#include "inspect/narrow_types.h"
#include "inspect/units.h"
#include "loops/lower.h"
#include "measure/disturbance.h"
#include "measure/measurer.h"
#include "records/records.h"
#include "target/dot_products.h"
#include "tasks/input_buffers.h"

namespace tilesmith {
namespace {

constexpr int kTurns = 9;

int64_t weight_bytes(const Dag& dag, const KernelWork& work) {
  const std::vector<TensorId> arguments = dag.arguments();
  int64_t bytes = 0;
  for (size_t i = 0; i < work.bytes.size(); ++i) {
    if (i >= arguments.size() || dag.tensor(arguments[i]).role == Role::Constant) bytes += work.bytes[i];
  }
  return bytes;
}

MemoryLevel level_of(const Roofline& roofline, const KernelWork& work, bool cold_weights, const Target& target) {
  const int64_t bytes = roofline.bytes;
  // Memory is about ten times as slow as the second level, so fewer cold bytes than this do not decide the time.
  if (cold_weights && 10 * roofline.weight_bytes > bytes) return MemoryLevel::Main;
  const int64_t cores = std::ranges::any_of(work.items, [](int64_t items) { return items > 1; }) ? target.threads : 1;
  if (bytes <= cores * target.l1_bytes) return MemoryLevel::L1;
  if (bytes <= cores * target.l2_bytes) return MemoryLevel::L2;
  return bytes <= target.l3_bytes ? MemoryLevel::L3 : MemoryLevel::Main;
}

// The instruction that the kernel's products use, or could. Of several, the fastest gives a limit that holds for all.
const DotProduct* ceiling_of(const Dag& dag, const KernelWork& work, const Target& target) {
  const ArithmeticKind kind = arithmetic_of(dag);
  if (kind != ArithmeticKind::Int8 && kind != ArithmeticKind::BFloat16) return nullptr;
  std::vector<const DotProduct*> rows;
  for (const DotForm& dot : work.dots) rows.push_back(best_dot_product(target, dot.first, dot.second, dot.steps));
  std::erase(rows, nullptr);
  if (rows.empty()) {
    for (const Stage& stage : dag.stages) rows.push_back(dot_product_for(stage, target));
    std::erase(rows, nullptr);
  }
  return rows.empty() ? nullptr : std::ranges::min(rows);
}

bool counts_integers(ArithmeticKind kind) { return kind == ArithmeticKind::Int8 || kind == ArithmeticKind::Integer; }

// A ceiling is the best that anything reached in these turns. So if the kernel's fastest turn beat a bare loop, as it
// can where the bare loop was disturbed every time, that turn is the ceiling.
void set_limits(Roofline& roofline, const BareTimes& bare, double fastest_ms) {
  if (bare.flops_per_second.empty() || bare.reading_seconds.empty() || bare.empty_seconds.empty()) return;
  roofline.flops_per_second = std::max(std::ranges::max(bare.flops_per_second), 1e3 * roofline.flops / fastest_ms);
  roofline.compute_ms = std::min(1e3 * roofline.flops / roofline.flops_per_second, fastest_ms);
  roofline.memory_ms = std::min(1e3 * std::ranges::min(bare.reading_seconds), fastest_ms);
  roofline.overhead_ms = std::min(1e3 * std::ranges::min(bare.empty_seconds), fastest_ms);
}

}  // namespace

std::string_view to_string(Limit limit) {
  constexpr std::array<std::string_view, 3> kNames = {"compute", "memory", "overhead"};
  return kNames.at(static_cast<size_t>(limit));
}

std::string_view to_string(MemoryLevel level) {
  constexpr std::array<std::string_view, 4> kNames = {"L1", "L2", "L3", "memory"};
  return kNames.at(static_cast<size_t>(level));
}

double Roofline::limit_ms() const { return std::max({compute_ms, memory_ms, overhead_ms}); }

Limit Roofline::limit() const {
  return limit_ms() == compute_ms ? Limit::Compute : limit_ms() == memory_ms ? Limit::Memory : Limit::Overhead;
}

Task task_at(Task task, std::span<const int64_t> sizes) {
  if (sizes.empty() || !varies(task.dag)) return task;
  task.dag = tuned_at(without_buffers(std::move(task.dag)), sizes);
  task.key = structural_key(task.dag);
  return task;
}

Roofline time_roofline(Subject subject, const Steps& steps, Measurer& measurer, const std::stop_token& stop,
                       std::vector<PhaseSamples>* phases) {
  const Result<State> state = apply_steps(subject.task.dag, steps);
  if (!state) fail("{} could not be timed: {}", subject.task.name, state.reason());
  const KernelWork work = count_work(lower(*state));
  const ArithmeticKind arithmetic = arithmetic_of(subject.task.dag);
  const DotProduct* dot = ceiling_of(subject.task.dag, work, measurer.target());
  subject.bare = {measurer.target().lanes(), work.bytes, work.items, dot != nullptr ? dot - dot_products().data() : -1,
                  arithmetic == ArithmeticKind::Float64};
  if (varies(subject.task.dag)) {  // what ships also has a buffer of sizes
    const ir::Kernel shipped = lower_steps(subject.task.dag, steps, subject.task.name);
    subject.bare.bytes.resize(shipped.run_uses.size() + shipped.prepared_bytes.size());
  }
  const Measurement timed = measurer.compare(subject, {steps}, kTurns, stop).front();
  throw_if_stopped(stop);
  if (!timed.ok()) fail("{} could not be timed: {}", subject.task.name, timed.reason);

  Roofline roofline{.flops = work.flops, .bytes = std::reduce(work.bytes.begin(), work.bytes.end())};
  roofline.arithmetic = arithmetic;
  if (dot != nullptr) roofline.instruction = instructions_text(*dot);
  if (subject.bare.float64) roofline.instruction = "float64 multiply-adds";
  if (phases != nullptr) *phases = timed.phases;
  roofline.weight_bytes = weight_bytes(subject.task.dag, work);
  roofline.level = level_of(roofline, work, subject.cold_weights, measurer.target());
  std::vector<double> samples_ms = timed.samples.empty() ? std::vector{timed.seconds} : timed.samples;
  for (double& sample : samples_ms) sample *= 1e3;
  roofline.time = measured_time(samples_ms, unix_seconds());
  roofline.busy = timed.contention > kBusyContention || is_unsteady(samples_ms);
  set_limits(roofline, timed.bare, std::ranges::min(samples_ms));
  return roofline;
}

std::string work_text(double operations, ArithmeticKind arithmetic) {
  std::string text = flops_text(operations);
  return counts_integers(arithmetic) ? text.erase(text.rfind("FLOP"), 2) : text;
}

std::string rate_text(double operations_per_second, ArithmeticKind arithmetic) {
  return fmt::format("{:.0f} {}", operations_per_second / 1e9, counts_integers(arithmetic) ? "GOP/s" : "GFLOP/s");
}

std::string limit_text(const Roofline& roofline) {
  if (!roofline.known()) return "-";
  const bool in_cache = roofline.limit() == Limit::Memory && roofline.level != MemoryLevel::Main;
  return in_cache ? fmt::format("memory ({})", to_string(roofline.level)) : std::string(to_string(roofline.limit()));
}

std::string share_text(const Roofline& roofline) {
  return roofline.known() ? fmt::format("{:.0f}%", 100 * roofline.share()) : "-";
}

std::string limit_sentence(const Roofline& roofline) {
  if (!roofline.known()) return "The runner timed no limits beside it.";
  const std::string limit = time_text(roofline.limit_ms());
  switch (roofline.limit()) {
    case Limit::Compute:
      return fmt::format("Its {} need {} at the {} that a bare loop of {} reached beside it.",
                         work_text(roofline.flops, roofline.arithmetic), limit,
                         rate_text(roofline.flops_per_second, roofline.arithmetic), roofline.instruction);
    case Limit::Memory:
      return fmt::format("Only reading its {} takes {}, with the furthest of them in {}.",
                         bytes_text(static_cast<double>(roofline.bytes)), limit, to_string(roofline.level));
    case Limit::Overhead: break;
  }
  return fmt::format("Only starting it and seeing it end takes {}, which is more than its work needs.", limit);
}

nlohmann::ordered_json to_json(const Roofline& roofline) {
  using Json = nlohmann::ordered_json;
  const auto if_known = [&](Json value) { return roofline.known() ? std::move(value) : Json(); };
  return {{"limit", if_known(to_string(roofline.limit()))},
          {"share_of_limit", if_known(roofline.share())},
          {"limit_ms", if_known(roofline.limit_ms())},
          {"compute_ms", if_known(roofline.compute_ms)},
          {"memory_ms", if_known(roofline.memory_ms)},
          {"overhead_ms", if_known(roofline.overhead_ms)},
          {"ceiling_gflops", if_known(roofline.flops_per_second / 1e9)},
          {"ceiling_instruction", roofline.instruction},
          {"arithmetic", to_string(roofline.arithmetic)},
          {"flops_run", static_cast<int64_t>(roofline.flops)},
          {"bytes_touched", roofline.bytes},
          {"memory_level", to_string(roofline.level)}};
}

}  // namespace tilesmith
