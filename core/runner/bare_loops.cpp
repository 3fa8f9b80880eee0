#include "runner/bare_loops.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "runner/bare_arithmetic.h"
#include "runner/statistics.h"
#include "target/limits.h"

namespace tilesmith {
namespace {

constexpr double kSecondsEach = 0.08;
constexpr int64_t kItemsEachThread = 32;
constexpr int64_t kLineBytes = 64;
constexpr int kRunsInTurn = 2;
constexpr double kReadingTurnSeconds = 2e-3;

// One load brings in a whole line, so this measures the caches and not the load instructions.
void touch_lines(const std::byte* data, int64_t bytes) {
  for (int64_t offset = 0; offset + 256 <= bytes; offset += 256) {
    const auto* words = reinterpret_cast<const volatile uint64_t*>(data + offset);
    [[maybe_unused]] const uint64_t sum = words[0] + words[8] + words[16] + words[24];
  }
}

struct Reading {
  const std::byte* shared;  // null to read the thread's own scratch
  int64_t item_bytes;
};

void read_items(void* const*, void* scratch, void* local, int64_t begin, int64_t end) {
  const auto& [shared, bytes] = *static_cast<const Reading*>(scratch);
  for (int64_t item = begin; item < end; ++item) {
    touch_lines(shared != nullptr ? shared + item * bytes : static_cast<const std::byte*>(local), bytes);
  }
}

// Disturbances only slow a bare loop, so its ceiling is its best run.
double items_per_second(ThreadPool& pool, const ts_step& step, std::span<void* const> locals = {}) {
  int64_t best = INT64_MAX;
  for (const Stopwatch spent; best == INT64_MAX || spent.seconds() < kSecondsEach;) {
    const std::vector<int64_t> times = pool.run(std::span(&step, 1), locals);
    best = std::clamp<int64_t>(times[1] - times[0], 1, best);
  }
  return 1e9 * static_cast<double>(step.phase.items) / static_cast<double>(best);
}

// The best of some runs of `timed`, each after `before`, in one dispatch.
double least_seconds(ThreadPool& pool, std::span<const ts_step> timed, int runs, std::span<const ts_step> before = {}) {
  std::vector<ts_step> steps;
  for (int run = 0; run < runs; ++run) {
    steps.insert(steps.end(), before.begin(), before.end());
    steps.insert(steps.end(), timed.begin(), timed.end());
  }
  const std::vector<int64_t> times = pool.run(steps);
  int64_t least = INT64_MAX;
  for (size_t run = 1; run <= static_cast<size_t>(runs); ++run) {
    const size_t end = run * (before.size() + timed.size());
    least = std::min(least, times[end] - times[end - timed.size()]);
  }
  return 1e-9 * static_cast<double>(std::max<int64_t>(least, 1));
}

double empty_seconds(ThreadPool& pool, std::span<const int64_t> items) {
  std::vector<ts_step> steps;
  for (const int64_t count : items) steps.push_back({{[](void* const*, void*, void*, int64_t, int64_t) {}, count}});
  return least_seconds(pool, steps, 4 * kRunsInTurn);
}

struct Sweep {
  std::vector<ByteView> buffers;
  int64_t items = 1;
};

// An item is the same share of every buffer. A core's prefetchers follow several streams at once, and which number of
// them is fastest depends on the core.
template <int64_t kStreams>
void sweep_items(void* const*, void* scratch, void*, int64_t begin, int64_t end) {
  const Sweep& sweep = *static_cast<const Sweep*>(scratch);
  for (const ByteView buffer : sweep.buffers) {
    const int64_t lines = std::ssize(buffer) / kLineBytes;
    const int64_t first = lines * begin / sweep.items;
    const int64_t length = (lines * end / sweep.items - first) / kStreams * kLineBytes;
    const auto* data = reinterpret_cast<const volatile uint8_t*>(buffer.data()) + first * kLineBytes;
    for (int64_t offset = 0; offset < length; offset += kLineBytes) {
      for (int64_t stream = 0; stream < kStreams; ++stream) {
        [[maybe_unused]] const uint8_t value = data[stream * length + offset];
      }
    }
  }
}

// A long sweep has time for only one way of reading, so each turn starts at another.
double reading_seconds(ThreadPool& pool, Sweep sweep, std::span<const ts_step> before, size_t turn) {
  struct Way {
    ts_phase_function function;
    bool parallel;
  };
  constexpr std::array<Way, 4> kWays{
      {{sweep_items<1>, true}, {sweep_items<4>, true}, {sweep_items<8>, true}, {sweep_items<4>, false}}};
  double least = HUGE_VAL;
  const Stopwatch spent;
  for (size_t tried = 0; tried < kWays.size() && spent.seconds() < kReadingTurnSeconds; ++tried) {
    const Way& way = kWays[(turn + tried) % kWays.size()];
    sweep.items = way.parallel ? kItemsEachThread * pool.threads() : 1;
    const ts_step step{{way.function, sweep.items}, nullptr, &sweep};
    least = std::min(least, least_seconds(pool, std::span(&step, 1), kRunsInTurn, before));
  }
  return least;
}

}  // namespace

void time_bare_turn(ThreadPool& pool, const BareWork& work, std::span<const ByteView> buffers,
                    std::span<const ts_step> before, BareTimes& times) {
  if (work.bytes.size() != buffers.size()) fail("the bare work is not this kernel's");
  if (const std::optional<BareArithmetic> arithmetic = bare_arithmetic(work)) {
    const ts_step step{{arithmetic->function, 2 * int64_t{pool.threads()}}};
    times.flops_per_second.push_back(static_cast<double>(step.phase.items) * arithmetic->operations /
                                     least_seconds(pool, std::span(&step, 1), kRunsInTurn));
  }

  Sweep sweep;
  for (size_t i = 0; i < buffers.size(); ++i) {
    sweep.buffers.push_back(buffers[i].first(std::min(buffers[i].size(), static_cast<size_t>(work.bytes[i]))));
  }
  const double reading = reading_seconds(pool, sweep, before, times.reading_seconds.size());
  times.reading_seconds.push_back(std::max(0.0, reading - empty_seconds(pool, std::array{int64_t{1}})));
  times.empty_seconds.push_back(empty_seconds(pool, work.items));
}

void warm_up(ThreadPool& pool, double seconds) {
  struct Timer {
    double seconds;
    ts_phase_function multiply_add;
    Stopwatch spent;
  } timer{seconds, bare_arithmetic({.lanes = 1}).value().function};
  const ts_phase_function work = [](void* const*, void* scratch, void*, int64_t, int64_t) {
    const Timer& until = *static_cast<Timer*>(scratch);
    while (until.spent.seconds() < until.seconds) until.multiply_add(nullptr, nullptr, nullptr, 0, 1);
  };
  const ts_step step{{work, pool.threads()}, nullptr, &timer};
  pool.run(std::span(&step, 1));
}

message::Rates time_bare_loops(const Target& target) {
  if (!host_can_run(target)) fail("this machine cannot run code for {}", target.name());
  const Target host = host_target();
  ThreadPool pool(target.threads);
  const int64_t items = kItemsEachThread * target.threads;
  message::Rates rates;
  const BareArithmetic arithmetic = bare_arithmetic({.lanes = target.lanes()}).value();
  rates.flops = items_per_second(pool, {{arithmetic.function, items}}) * arithmetic.operations;

  Reading reading{nullptr, std::max<int64_t>(host.l2_bytes / 2 / 256, 1) * 256};
  std::vector<GuardedBuffer> buffers;
  std::vector<void*> locals;
  for (int thread = 0; thread < target.threads; ++thread) {
    buffers.emplace_back(reading.item_bytes).poison();
    locals.push_back(buffers.back().data());
  }
  const ts_step read{{read_items, items}, nullptr, &reading};
  rates.cache_bytes = items_per_second(pool, read, locals) * static_cast<double>(reading.item_bytes);

  const int64_t beyond_caches = std::clamp<int64_t>(4 * host.l3_bytes, 32 << 20, 1 << 30);
  reading.item_bytes = std::min(beyond_caches, usable_memory_bytes() / 4) / items / 256 * 256;
  GuardedBuffer large(reading.item_bytes * items);
  large.poison();
  reading.shared = large.data();
  rates.memory_bytes = items_per_second(pool, read) * static_cast<double>(reading.item_bytes);
  return rates;
}

}  // namespace tilesmith
