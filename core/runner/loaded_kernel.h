// A built kernel in this process, with the memory that it needs. Only runners and tests load generated code.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runner/memory.h"
#include "runner/observations.h"
#include "runtime/pool.h"

namespace tilesmith {

// The symbol under which a trial's library holds its kernel.
inline const std::string kTrialSymbol = "ts_trial";

class ThreadPool {
 public:
  explicit ThreadPool(int threads);

  int threads() const { return threads_; }
  // Returns the clock, in nanoseconds, at the start and after each step.
  std::vector<int64_t> run(std::span<const ts_step> steps, std::span<void* const> locals = {});

 private:
  int threads_;
  std::unique_ptr<ts_pool, void (*)(ts_pool*)> pool_;
  std::vector<void*> no_locals_;
};

// Scratch and prepared buffers are guarded, and start poisoned. They are reused from one load to the next.
class LoadedKernel {
 public:
  explicit LoadedKernel(ThreadPool& pool) : pool_(pool) {}

  // Also runs the prepare phases. `arguments` follow Dag::arguments(), and must stay valid.
  void load(ByteView library, std::span<void* const> arguments, const std::string& symbol = kTrialSymbol);

  void keep_subnormals(bool keep) { keeps_subnormals_ = keep; }

  // Runs `count` times in one dispatch, and returns each run's seconds. `before` precedes each run and is not timed.
  std::vector<double> run(int count = 1, std::span<const ts_step> before = {});

  // Runs again and again, until the runs have taken about `seconds`. `before` is as for run().
  std::vector<PhaseSamples> sample(double seconds, std::span<const ts_step> before);

  std::span<const GuardedBuffer> prepared() const { return {prepared_.data(), prepared_count_}; }
  bool underrun() const;

 private:
  void append_steps(const ts_phase_list& list, std::vector<ts_step>& steps) const;
  void clear_scratch(const ts_phase_list& list);

  ThreadPool& pool_;
  std::optional<SharedLibrary> library_;
  const ts_kernel* kernel_ = nullptr;
  std::vector<void*> arguments_;
  std::vector<GuardedBuffer> prepared_;
  size_t prepared_count_ = 0;
  GuardedBuffer scratch_;
  std::vector<GuardedBuffer> locals_;
  std::vector<void*> local_pointers_;
  bool keeps_subnormals_ = false;
};

}  // namespace tilesmith
