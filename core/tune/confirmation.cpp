#include "tune/confirmation.h"

#include <algorithm>

#include "runner/statistics.h"
#include "tune/recorder.h"
#include "tune/selection.h"

namespace tilesmith {
namespace {

constexpr double kLosingRatio = 1.02;
constexpr double kSecondsPerKernel = 0.04;
constexpr double kPackedBytesPerSecond = 1.5e8;

// A single call runs just as it did in its trials.
bool is_worth_timing(const Program& program) { return program.calls.size() > 1; }

// A finalist's time over all of its task's calls.
struct InModels {
  int64_t calls = 0;
  double seconds = 0;
  std::vector<double> turns;
  std::vector<size_t> calls_in_turn;
};
using TimesByTask = std::map<std::string, std::vector<InModels>>;  // each follows the task's finalists

void add_calls(const ModelTiming& timing, const std::vector<size_t>& calls, InModels& times) {
  times.calls += std::ssize(calls);
  for (const size_t call : calls) times.seconds += timing.call_seconds.at(call);
  for (const std::vector<double>& turn : timing.turns) {
    times.calls_in_turn.push_back(calls.size());
    double& sum = times.turns.emplace_back();
    for (const size_t call : calls) sum += turn.at(call);
  }
}

// The first finalist has won two comparisons already. A disturbance slows every call of a turn, so if totals were
// enough to depose it, one unlucky turn could undo the whole search.
ModelVerdict judge(const std::vector<TrialId>& finalists, const std::vector<InModels>& times) {
  size_t best = 0;
  double lead = 1;
  for (size_t rival = 1; rival < times.size(); ++rival) {
    const double ratio = median(round_ratios(times.front().turns, times[rival].turns));
    if (ratio <= std::max(kLosingRatio, lead) || !clearly_faster(times[rival].turns, times.front().turns)) continue;
    best = rival;
    lead = ratio;
  }
  const double to_ms = 1e3 / static_cast<double>(times[best].calls);
  ModelVerdict verdict{finalists[best], lead, to_ms * times[best].seconds};
  for (const InModels& finalist : times) {
    std::vector<double>& turns = verdict.turns_ms.emplace_back();
    for (size_t turn = 0; turn < finalist.turns.size(); ++turn) {
      turns.push_back(1e3 * finalist.turns[turn] / static_cast<double>(finalist.calls_in_turn[turn]));
    }
  }
  return verdict;
}

void time_finalists(const Program& program, const Finalists& finalists, const Store& store, Measurer& measurer,
                    double seconds, bool winograd, const std::stop_token& stop, TimesByTask& times) {
  size_t count = 0;
  for (const Task& task : program.tasks) {
    if (finalists.contains(task.key)) count = std::max(count, finalists.at(task.key).size());
  }
  if (count == 0) return;

  std::vector<Steps> chosen;
  for (Selection& selection : select_schedules(program, measurer.target(), store, false, winograd))
    chosen.push_back(std::move(selection.steps));
  std::vector<std::vector<Steps>> variants(count, chosen);
  for (size_t task = 0; task < program.tasks.size(); ++task) {
    const auto found = finalists.find(program.tasks[task].key);
    if (found == finalists.end()) continue;
    for (size_t i = 0; i < found->second.size(); ++i) variants[i][task] = steps_of(*store.trial(found->second[i]));
  }

  const std::vector<ModelTiming> timings = measurer.time_models(program, variants, seconds, stop);
  std::map<std::string, std::vector<size_t>> calls;
  for (size_t call = 0; call < program.calls.size(); ++call)
    calls[program.task(program.calls[call].task).key].push_back(call);
  for (const auto& [key, own_calls] : calls) {
    if (!finalists.contains(key)) continue;
    times[key].resize(finalists.at(key).size());
    for (size_t i = 0; i < times[key].size(); ++i) add_calls(timings[i], own_calls, times[key][i]);
  }
}

}  // namespace

std::map<std::string, ModelVerdict> confirm_in_models(std::span<const Program> programs, const Finalists& finalists,
                                                      const Store& store, Measurer& measurer, double seconds,
                                                      bool winograd, const std::stop_token& stop) {
  TimesByTask times;
  for (const Program& program : programs) {
    if (!is_worth_timing(program)) continue;
    time_finalists(program, finalists, store, measurer, seconds / static_cast<double>(programs.size()), winograd, stop,
                   times);
  }
  std::map<std::string, ModelVerdict> verdicts;
  for (const auto& [key, timed] : times) {
    const auto too_short_for_the_clock = [](const InModels& one) { return std::ranges::min(one.turns) <= 0; };
    if (std::ranges::none_of(timed, too_short_for_the_clock)) verdicts[key] = judge(finalists.at(key), timed);
  }
  return verdicts;
}

double variant_build_seconds(std::span<const Program> programs) {
  double seconds = 0;
  for (const Program& program : programs) {
    if (!is_worth_timing(program)) continue;
    seconds += kSecondsPerKernel * static_cast<double>(program.tasks.size());
    for (const Buffer& buffer : program.buffers) {
      if (buffer.kind == Buffer::Kind::Constant) seconds += static_cast<double>(buffer.bytes()) / kPackedBytesPerSecond;
    }
  }
  return seconds;
}

}  // namespace tilesmith
