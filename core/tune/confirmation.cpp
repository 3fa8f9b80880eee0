#include "tune/confirmation.h"

#include <algorithm>

#include "compute/varying.h"
#include "runner/statistics.h"
#include "tasks/sized_program.h"
#include "tune/recorder.h"
#include "tune/selection.h"
#include "tune/task_shares.h"

namespace tilesmith {
namespace {

constexpr double kLosingRatio = 1.02;
constexpr double kSecondsPerKernel = 0.04;
constexpr double kPackedBytesPerSecond = 1e8;
constexpr size_t kMostHearings = 4;
constexpr double kFewestRuns = 6;  // of each variant, for a verdict

// A single call runs just as it did in its trials. With control, data decides what a run calls, and whether it ends.
bool is_worth_timing(const Program& program) { return program.calls.size() > 1 && !program.control; }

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

// One run of a program, and the calls in it by which tasks are judged.
struct Hearing {
  SizeValues sizes;
  std::map<std::string, std::vector<size_t>> calls;  // by task: positions among the run's calls
  double ms = 0;                                     // that the run should take
};

// A task is judged only at the sizes of its trials, since its stored times are then scaled to what it takes there.
Hearing hearing_at(const Program& program, const SizeValues& sizes, const Finalists& finalists,
                   const std::vector<Selection>& selections) {
  const Program sized = program_at(program, sizes).program;
  Hearing hearing{sizes};
  const std::vector<double> runs = runs_in(sized, program);
  for (size_t task = 0; task < runs.size(); ++task) {
    hearing.ms += runs[task] * selections[task].ms;
    const Task& own = program.tasks[task];
    const auto is_own = [&](const SizeVariable& variable) { return sizes[variable.number] == variable.typical; };
    if (!finalists.contains(own.key) || !std::ranges::all_of(size_variables(own.dag), is_own)) continue;
    for (size_t call = 0; call < sized.calls.size(); ++call) {
      if (sized.calls[call].task.index() == task) hearing.calls[own.key].push_back(call);
    }
  }
  return hearing;
}

// The few typical sizes that reach the most tasks, among those whose fewest turns fit into `seconds`.
std::vector<Hearing> hearings_of(const Program& program, const Finalists& finalists,
                                 const std::vector<Selection>& selections, size_t variants, double seconds) {
  if (program.variables.empty()) return {hearing_at(program, {}, finalists, selections)};
  std::vector<Hearing> open;
  for (const SizeValues& sizes : program.typical) open.push_back(hearing_at(program, sizes, finalists, selections));
  std::vector<Hearing> chosen;
  while (chosen.size() < kMostHearings) {
    const auto cost = [&](const Hearing& hearing) {
      return 1e-3 * hearing.ms * kFewestRuns * static_cast<double>(variants);
    };
    std::erase_if(open, [&](const Hearing& hearing) { return hearing.calls.empty() || cost(hearing) > seconds; });
    if (open.empty()) break;
    chosen.push_back(std::ranges::max(open, {}, [](const Hearing& hearing) { return hearing.calls.size(); }));
    seconds -= cost(chosen.back());
    for (Hearing& other : open) {
      std::erase_if(other.calls, [&](const auto& entry) { return chosen.back().calls.contains(entry.first); });
    }
  }
  return chosen;
}

void time_finalists(const Program& program, const Finalists& finalists, const Store& store, Measurer& measurer,
                    double seconds, bool winograd, const std::stop_token& stop, TimesByTask& times) {
  size_t count = 0;
  for (const Task& task : program.tasks) {
    if (finalists.contains(task.key)) count = std::max(count, finalists.at(task.key).size());
  }
  if (count == 0) return;

  const std::vector<Selection> selections = select_schedules(program, measurer.target(), store, false, winograd);
  const std::vector<Hearing> hearings = hearings_of(program, finalists, selections, count, seconds);
  if (hearings.empty()) return;
  std::vector<std::vector<Steps>> variants(count, selected_steps(selections));
  for (size_t task = 0; task < program.tasks.size(); ++task) {
    const auto found = finalists.find(program.tasks[task].key);
    if (found == finalists.end()) continue;
    for (size_t i = 0; i < found->second.size(); ++i) variants[i][task] = steps_of(*store.trial(found->second[i]));
  }

  std::vector<SizeValues> sizes;
  for (const Hearing& hearing : hearings) sizes.push_back(hearing.sizes);
  const std::vector<std::vector<ModelTiming>> timings =
      measurer.time_models_at(program, variants, sizes, seconds / static_cast<double>(sizes.size()), stop);
  for (size_t place = 0; place < hearings.size(); ++place) {
    for (const auto& [key, calls] : hearings[place].calls) {
      times[key].resize(finalists.at(key).size());
      for (size_t i = 0; i < times[key].size(); ++i) add_calls(timings[place][i], calls, times[key][i]);
    }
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
