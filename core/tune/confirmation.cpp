#include "tune/confirmation.h"

#include <algorithm>

#include "tune/selection.h"

namespace tilesmith {
namespace {

constexpr double kLosingRatio = 1.02;
constexpr double kSecondsPerKernel = 0.04;
constexpr double kPackedBytesPerSecond = 1.5e8;

// A single call runs just as it did in its trials.
bool is_worth_timing(const Program& program) { return program.calls.size() > 1; }

// Over all of a task's calls.
struct InModels {
  int64_t calls = 0;
  std::vector<double> seconds;  // follows its finalists
};

void time_finalists(const Program& program, const Finalists& finalists, const Store& store, Measurer& measurer,
                    double seconds, const std::stop_token& stop, std::map<std::string, InModels>& times) {
  size_t count = 0;
  for (const Task& task : program.tasks) {
    if (finalists.contains(task.key)) count = std::max(count, finalists.at(task.key).size());
  }
  if (count == 0) return;

  std::vector<Steps> chosen;
  for (Selection& selection : select_schedules(program, measurer.target(), store))
    chosen.push_back(std::move(selection.steps));
  std::vector<std::vector<Steps>> variants(count, chosen);
  for (size_t task = 0; task < program.tasks.size(); ++task) {
    const auto found = finalists.find(program.tasks[task].key);
    if (found == finalists.end()) continue;
    for (size_t i = 0; i < found->second.size(); ++i) variants[i][task] = steps_of(*store.trial(found->second[i]));
  }

  const std::vector<ModelTiming> timings = measurer.time_models(program, variants, seconds, stop);
  for (size_t call = 0; call < program.calls.size(); ++call) {
    const std::string& key = program.task(program.calls[call].task).key;
    if (!finalists.contains(key)) continue;
    auto& [calls, sums] = times[key];
    ++calls;
    sums.resize(finalists.at(key).size());
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += timings[i].call_seconds.at(call);
  }
}

}  // namespace

std::map<std::string, ModelVerdict> confirm_in_models(std::span<const Program> programs, const Finalists& finalists,
                                                      const Store& store, Measurer& measurer, double seconds,
                                                      const std::stop_token& stop) {
  std::map<std::string, InModels> times;
  for (const Program& program : programs) {
    if (!is_worth_timing(program)) continue;
    time_finalists(program, finalists, store, measurer, seconds / static_cast<double>(programs.size()), stop, times);
  }
  std::map<std::string, ModelVerdict> verdicts;
  for (const auto& [key, timed] : times) {
    const std::vector<double>& sums = timed.seconds;
    auto best = std::ranges::min_element(sums);
    if (*best <= 0) continue;  // too short for the clock
    if (sums.front() <= kLosingRatio * *best) best = sums.begin();
    verdicts[key] = {finalists.at(key)[best - sums.begin()], sums.front() / *best,
                     1e3 * *best / static_cast<double>(timed.calls)};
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
