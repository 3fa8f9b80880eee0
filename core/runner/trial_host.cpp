#include "runner/trial_host.h"

#include <algorithm>

#include "base/error.h"
#include "runner/bare_loops.h"
#include "runner/cache_state.h"
#include "runner/contention.h"

namespace tilesmith {
namespace {

constexpr double kTurnSeconds = 250e-6;  // a shorter kernel runs several times in its turn
constexpr int kMaxRunsInTurn = 31;
constexpr double kAdaptiveSeconds = 0.5;  // after three rounds
// A kernel whose checked run is this much slower than its rival, and this long, is not run again.
constexpr double kHopelessRatio = 3;
constexpr double kHopelessSeconds = 3e-3;

// A core that has idled for some milliseconds runs at as little as half its speed for as many more.
constexpr double kMaxWarmUpSeconds = 10e-3;
constexpr double kLongestSettlingSeconds = 10e-3;  // a longer kernel gains too little from what a run before it leaves

}  // namespace

bool may_still_win(const std::vector<double>& ratios) {
  const size_t rounds = ratios.size();
  if (rounds == 0) return true;
  // One disturbed round must not condemn a kernel, so the first are judged by their best.
  const double best = *std::ranges::min_element(ratios);
  if (best > (rounds == 1 ? 1.6 : rounds == 2 ? 1.15 : 1.06)) return false;
  return rounds < 4 || median(ratios) <= (rounds < 7 ? 1.04 : 1.0);
}

// Holds one kernel, and keeps it for as long as requests put the same one here.
class TrialHost::Slot {
 public:
  explicit Slot(ThreadPool& pool) : kernel_(pool) {}

  LoadedKernel& load(const message::TrialLibrary& library, TrialTask& task) {
    passed_.clear();
    kernel_.keep_subnormals(task.keeps_subnormals());
    kernel_.load(library.content, task.pointers());
    return kernel_;
  }

  // Returns what is wrong with the kernel's answer.
  std::string load_and_check(const message::TrialLibrary& library, const std::string& task_name, TrialTask& task) {
    if (passed_ == task_name + library.code) return {};
    const TrialTask::Checked run = task.check_answer(load(library, task));
    if (run.wrong.empty()) passed_ = task_name + library.code;
    seconds_ = cycle_seconds_ = run.seconds;
    weights_ = task.constants(library.run_uses);
    for (const GuardedBuffer& buffer : kernel_.prepared()) weights_.emplace_back(buffer.bytes());
    return run.wrong;
  }

  double take_turn(const message::TimeKernels& request, const TrialTask& task) {
    CacheState caches = cache_state(request, task);
    const int runs = static_cast<int>(std::clamp<double>(kTurnSeconds / cycle_seconds_, 1, kMaxRunsInTurn)) | 1;
    const Stopwatch turn;
    seconds_ = median(kernel_.run(runs, caches.steps()));
    cycle_seconds_ = turn.seconds() / runs;
    return seconds_;
  }

  // The bare loops read this kernel's own buffers, and find them where it does.
  void take_bare_turn(const message::TimeKernels& request, const TrialTask& task, ThreadPool& pool, BareTimes& times) {
    std::vector<ByteView> buffers = task.buffers();
    for (const GuardedBuffer& buffer : kernel_.prepared()) buffers.emplace_back(buffer.bytes());
    CacheState caches = cache_state(request, task);
    time_bare_turn(pool, request.bare, buffers, caches.steps(), times);
    if (seconds_ < kLongestSettlingSeconds) kernel_.run();  // takes its lines back from the other cores
  }

  std::vector<PhaseSamples> sample(const message::TimeKernels& request, const TrialTask& task) {
    CacheState caches = cache_state(request, task);
    return kernel_.sample(request.sampling_seconds, caches.steps());
  }

  double last_seconds() const { return seconds_; }

 private:
  CacheState cache_state(const message::TimeKernels& request, const TrialTask& task) const {
    const std::vector<ByteView> none;
    return {request.cold_weights ? weights_ : none, request.fresh_inputs ? task.inputs() : none};
  }

  LoadedKernel kernel_;
  std::string passed_;  // the task and the code, once they have given the right answer
  std::vector<ByteView> weights_;
  double seconds_ = 0;
  double cycle_seconds_ = 0;  // of a run and what precedes it
};

TrialHost::TrialHost() = default;
TrialHost::~TrialHost() = default;

TrialHost::Slot& TrialHost::slot(size_t position) {
  while (slots_.size() <= position) slots_.push_back(std::make_unique<Slot>(*pool_));
  return *slots_[position];
}

message::Verdict TrialHost::set_task(const message::SetTask& request) {
  if (!pool_) pool_.emplace(static_cast<int>(request.threads));
  if (pool_->threads() != request.threads || tasks_.contains(request.task)) fail("a runner's tasks cannot change");
  TrialTask task(request.arguments, request.keeps_subnormals);
  const std::string wrong = task.adopt_answer(slot(0).load(request.reference, task), request.expected);
  if (wrong.empty()) tasks_.emplace(request.task, std::move(task));
  return {wrong};
}

message::Timings TrialHost::time_kernels(message::TimeKernels request) {
  if (!request.libraries.empty()) libraries_ = std::move(request.libraries);
  const auto task = tasks_.find(request.task);
  if (task == tasks_.end()) fail("the runner does not have the task");
  message::Timings timings;
  for (const std::string& code : request.codes) {
    const auto library = std::ranges::find(libraries_, code, &message::TrialLibrary::code);
    if (library == libraries_.end()) fail("the runner does not have the library");
    timings.kernels.push_back({slot(timings.kernels.size()).load_and_check(*library, task->first, task->second)});
  }
  if (timings.kernels.empty()) return timings;
  task->second.protect_inputs(false);
  const ContentionMeter contention;
  time_in_rounds(request, task->second, timings);
  timings.contention = contention.share();
  if (request.sampling_seconds > 0 && timings.kernels.back().wrong.empty()) {
    timings.phases = slot(timings.kernels.size() - 1).sample(request, task->second);
  }
  task->second.protect_inputs(true);
  since_timing_ = {};
  return timings;
}

void TrialHost::time_in_rounds(const message::TimeKernels& request, const TrialTask& task, message::Timings& timings) {
  const size_t count = timings.kernels.size();
  message::KernelTimes &first = timings.kernels.front(), &last = timings.kernels.back();
  if (request.adaptive && (!first.wrong.empty() || !last.wrong.empty())) return;
  warm_up(*pool_, std::min(since_timing_.seconds(), kMaxWarmUpSeconds));
  if (const double checked = slot(count - 1).last_seconds();
      request.adaptive && count == 2 && checked > kHopelessSeconds) {
    const double rival = slot(0).take_turn(request, task);
    if (checked > kHopelessRatio * rival) {
      first.samples = {rival};
      last.samples = {checked};
      return;
    }
  }
  const Stopwatch spent;
  for (int64_t round = 0; round < request.rounds; ++round) {
    // Always in one order, so that each kernel follows another, as it does in a model.
    for (size_t position = 0; position < count; ++position) {
      message::KernelTimes& kernel = timings.kernels[position];
      if (kernel.wrong.empty()) kernel.samples.push_back(slot(position).take_turn(request, task));
    }
    if (request.bare.is_wanted() && last.wrong.empty()) {
      slot(count - 1).take_bare_turn(request, task, *pool_, timings.bare);
    }
    if (!request.adaptive) continue;
    if (round >= 2 && spent.seconds() > kAdaptiveSeconds) return;
    if (!may_still_win(round_ratios(last.samples, first.samples))) return;
  }
}

}  // namespace tilesmith
