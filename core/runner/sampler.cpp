// Each thread has a timer of its own on the monotonic clock, since timers of CPU time fire only at the system's ticks.
// A signal counts only while its thread is inside a step, so one that arrives after the sampling touches nothing.
#include "runner/sampler.h"

#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <ctime>
#include <numeric>
#include <optional>
#include <utility>

#include "runner/statistics.h"

namespace tilesmith {
namespace {

constexpr long kPeriodNs = 97'000;        // a signal costs a few microseconds
constexpr size_t kMostSamples = 1 << 13;  // of one thread
constexpr double kDispatchSeconds = 1e-3;
constexpr double kMostRunsInDispatch = 256;
constexpr double kMostPatience = 4;  // times the seconds asked for, where `before` takes longer than the steps

// What one thread notes. Steps get it in the place of the thread's scratch.
struct alignas(128) Lane {
  struct Sample {
    size_t step;
    uintptr_t address;
  };

  void* local = nullptr;
  bool started = false;
  std::optional<timer_t> timer;
  size_t step = 0;
  std::vector<double> busy_seconds;  // by step
  std::vector<Sample> samples = std::vector<Sample>(kMostSamples);
  size_t count = 0;
};

struct Watched {
  ts_step step;
  size_t position;
};

thread_local std::atomic<Lane*> lane_in_step = nullptr;

void take_sample(int, siginfo_t*, void* context) {
  Lane* lane = lane_in_step.load(std::memory_order_acquire);
  if (lane == nullptr || lane->count == kMostSamples) return;
  const mcontext_t& registers = static_cast<ucontext_t*>(context)->uc_mcontext;
#if defined(__x86_64__)
  const auto address = static_cast<uintptr_t>(registers.gregs[REG_RIP]);
#else
  const auto address = static_cast<uintptr_t>(registers.pc);
#endif
  lane->samples[lane->count++] = {lane->step, address};
}

// For the calling thread.
std::optional<timer_t> start_timer() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPROF);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGPROF;
  event._sigev_un._tid = static_cast<pid_t>(syscall(SYS_gettid));  // glibc has no other name for it before 2.41
  timer_t timer{};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0) return std::nullopt;
  const itimerspec period{{0, kPeriodNs}, {0, kPeriodNs}};
  timer_settime(timer, 0, &period, nullptr);
  return timer;
}

void run_watched(void* const* arguments, void* scratch, void* local, int64_t begin, int64_t end) {
  const auto& [step, position] = *static_cast<const Watched*>(scratch);
  Lane& lane = *static_cast<Lane*>(local);
  if (!std::exchange(lane.started, true)) lane.timer = start_timer();
  lane.step = position;
  const Stopwatch busy;
  lane_in_step.store(&lane, std::memory_order_release);
  step.phase.function(arguments, step.scratch, lane.local, begin, end);
  lane_in_step.store(nullptr, std::memory_order_release);
  lane.busy_seconds[position] += busy.seconds();
}

// The seconds of each step in each run.
std::vector<std::vector<double>> run_for(double seconds, ThreadPool& pool, const std::vector<ts_step>& cycle,
                                         size_t first_timed, std::span<void* const> locals) {
  std::vector<std::vector<double>> by_step(cycle.size() - first_timed);
  const Stopwatch spent;
  double timed = 0;
  size_t runs = 1;
  do {
    std::vector<ts_step> steps;
    for (size_t run = 0; run < runs; ++run) steps.insert(steps.end(), cycle.begin(), cycle.end());
    const std::vector<int64_t> times = pool.run(steps, locals);
    for (size_t i = 0; i < steps.size(); ++i) {
      if (i % cycle.size() < first_timed) continue;
      timed +=
          by_step[i % cycle.size() - first_timed].emplace_back(1e-9 * static_cast<double>(times[i + 1] - times[i]));
    }
    const double each = 1e-9 * static_cast<double>(times.back() - times.front() + 1) / static_cast<double>(runs);
    runs = static_cast<size_t>(std::clamp(kDispatchSeconds / each, 1.0, kMostRunsInDispatch));
  } while (timed < seconds && spent.seconds() < kMostPatience * seconds);
  return by_step;
}

}  // namespace

std::vector<PhaseSamples> sample_steps(ThreadPool& pool, std::span<const ts_step> steps, std::span<void* const> locals,
                                       std::span<const ts_step> before, double seconds) {
  if (steps.empty()) return {};
  struct sigaction action = {};
  action.sa_sigaction = take_sample;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(SIGPROF, &action, nullptr);

  std::vector<Lane> lanes(locals.size());
  std::vector<void*> lane_pointers;
  for (Lane& lane : lanes) {
    lane.local = locals[lane_pointers.size()];
    lane.busy_seconds.resize(steps.size() + alignof(Lane) / sizeof(double));  // so that no two share a cache line
    lane_pointers.push_back(&lane);
  }
  std::vector<Watched> watched;
  for (const ts_step& step : steps) watched.push_back({step, watched.size()});
  std::vector<ts_step> cycle(before.begin(), before.end());
  for (Watched& one : watched) {
    cycle.push_back({{run_watched, one.step.phase.items}, one.step.args, &one, one.step.keeps_subnormals});
  }
  const std::vector<std::vector<double>> times = run_for(seconds, pool, cycle, before.size(), lane_pointers);
  for (const Lane& lane : lanes) {
    if (lane.timer) timer_delete(*lane.timer);
  }

  std::vector<PhaseSamples> phases;
  for (const std::vector<double>& own : times) {
    double busy = 0;
    for (const Lane& lane : lanes) busy += lane.busy_seconds[phases.size()];
    const double offered = std::reduce(own.begin(), own.end()) * pool.threads();
    phases.push_back({median(own), offered > 0 ? std::min(busy / offered, 1.0) : 0});
  }
  for (const Lane& lane : lanes) {
    for (const auto& [step, address] : std::span(lane.samples).first(lane.count)) {
      const auto start = reinterpret_cast<uintptr_t>(steps[step].phase.function);
      phases[step].offsets.push_back(static_cast<int64_t>(address - start));
    }
  }
  return phases;
}

}  // namespace tilesmith
