// What the runtime's thread pool costs: for a step, for waking, when threads crowd one core, and when a core is slowed.
#include <fmt/format.h>
#include <sched.h>

#include <chrono>
#include <thread>
#include <vector>

#include "runner/loaded_kernel.h"
#include "runner/statistics.h"
#include "target/target.h"

namespace tilesmith {
namespace {

void do_nothing(void* const*, void*, void*, int64_t, int64_t) {}

// About a microsecond for each item.
void do_arithmetic(void* const*, void*, void*, int64_t begin, int64_t end) {
  volatile float seed = 1;
  float value = seed;
  for (int64_t round = 0; round < (end - begin) * 400; ++round) value = value * 0.5F + 1;
  seed = value;
}

// The mean over half a second of runs, each after `pause`.
double step_microseconds(int threads, ts_phase phase, size_t count, std::chrono::milliseconds pause = {}) {
  ThreadPool pool(threads);
  const std::vector<ts_step> steps(count, {phase});
  double nanoseconds = 0, done = 0;
  for (const Stopwatch spent; spent.seconds() < 0.5; done += static_cast<double>(count)) {
    std::this_thread::sleep_for(pause);
    const std::vector<int64_t> times = pool.run(steps);
    nanoseconds += static_cast<double>(times.back() - times.front());
  }
  return nanoseconds / done / 1e3;
}

void keep_to_this_core() {
  cpu_set_t core;
  CPU_ZERO(&core);
  CPU_SET(sched_getcpu(), &core);
  sched_setaffinity(0, sizeof core, &core);
}

void report(int threads) {
  const ts_phase empty{do_nothing, 64}, layer{do_arithmetic, 64};
  const double alone = step_microseconds(1, layer, 50);
  const auto line = [&](std::string_view label, double microseconds) {
    fmt::print("{:40} {:7.2f} us, {:.2f}x one thread's speed\n", label, microseconds, alone / microseconds);
  };
  fmt::print("{} threads\n{:40} {:7.2f} us\n", threads, "an empty step", step_microseconds(threads, empty, 1000));
  line("a small layer, in runs of 50", step_microseconds(threads, layer, 50));
  line("  with the threads asleep before a run", step_microseconds(threads, layer, 50, std::chrono::milliseconds(5)));
  {
    const std::jthread rival([](const std::stop_token& stop) {
      keep_to_this_core();
      while (!stop.stop_requested()) do_arithmetic(nullptr, nullptr, nullptr, 0, 1);
    });
    line("  with a busy loop on one core", step_microseconds(threads, layer, 50));
  }
  keep_to_this_core();
  line("  with all threads on one core", step_microseconds(threads, layer, 50));
}

}  // namespace
}  // namespace tilesmith

int main() { tilesmith::report(tilesmith::host_target().threads); }
