#include "runner/loaded_kernel.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/shape.h"
#include "runner/sampler.h"
#include "runtime/cpu.h"
#include "runtime/plan.h"
#include "target/target.h"

namespace tilesmith {
namespace {

// A thread's scratch is this large only where it is laid out for the bound of sizes that vary.
constexpr int64_t kMostPoisonedLocalBytes = 32 << 20;

void* poisoned(GuardedBuffer& buffer, int64_t bytes) {
  buffer.resize(round_up(bytes, TS_ALIGNMENT));
  buffer.poison();
  return buffer.data();
}

}  // namespace

ThreadPool::ThreadPool(int threads) : threads_(threads), pool_(nullptr, ts_pool_destroy) {
  if (threads >= 1 && threads <= TS_MAX_THREADS) pool_.reset(ts_pool_create(threads));
  if (!pool_) fail("cannot start {} threads", threads);
  no_locals_.resize(static_cast<size_t>(threads));
}

std::vector<int64_t> ThreadPool::run(std::span<const ts_step> steps, std::span<void* const> locals) {
  std::vector<int64_t> times(steps.size() + 1);
  ts_pool_run(pool_.get(), steps.data(), std::ssize(steps), locals.empty() ? no_locals_.data() : locals.data(),
              times.data());
  return times;
}

void LoadedKernel::load(ByteView library, std::span<void* const> arguments, const std::string& symbol) {
  kernel_ = nullptr;
  library_.emplace(library);
  const auto* kernel = static_cast<const ts_kernel*>(library_->symbol(symbol));
  // Asking the processor takes microseconds in a virtual machine.
  if (const CpuFeatures lacking{kernel->features == 0 ? 0 : kernel->features & ~ts_cpu_features()}; !lacking.empty()) {
    fail("the code needs {}, which the runner's CPU lacks", fmt::join(lacking.names(), " and "));
  }
  kernel_ = kernel;
  arguments_.assign(arguments.begin(), arguments.end());
  prepared_count_ = static_cast<size_t>(kernel_->prepared_count);
  prepared_.resize(std::max(prepared_.size(), prepared_count_));
  for (size_t position = 0; position < prepared_count_; ++position) {
    arguments_.push_back(poisoned(prepared_[position], kernel_->prepared_bytes[position]));
  }
  clear_scratch(kernel_->prepare);
  std::vector<ts_step> steps;
  append_steps(kernel_->prepare, steps);
  pool_.run(steps, local_pointers_);
  clear_scratch(kernel_->run);
}

std::vector<double> LoadedKernel::run(int count, std::span<const ts_step> before) {
  check(kernel_ != nullptr, "no kernel is loaded");
  std::vector<ts_step> steps;
  for (int run = 0; run < count; ++run) {
    steps.insert(steps.end(), before.begin(), before.end());
    append_steps(kernel_->run, steps);
  }
  const std::vector<int64_t> times = pool_.run(steps, local_pointers_);
  const auto phases = static_cast<size_t>(kernel_->run.count);
  std::vector<double> seconds;
  for (size_t run = 1; run <= static_cast<size_t>(count); ++run) {
    const size_t end = run * (before.size() + phases);
    seconds.push_back(1e-9 * static_cast<double>(std::max<int64_t>(times[end] - times[end - phases], 1)));
  }
  return seconds;
}

std::vector<PhaseSamples> LoadedKernel::sample(double seconds, std::span<const ts_step> before) {
  check(kernel_ != nullptr, "no kernel is loaded");
  std::vector<ts_step> steps;
  append_steps(kernel_->run, steps);
  return sample_steps(pool_, steps, local_pointers_, before, seconds);
}

bool LoadedKernel::underrun() const {
  return scratch_.underrun() || std::ranges::any_of(prepared(), &GuardedBuffer::underrun) ||
         std::ranges::any_of(locals_, &GuardedBuffer::underrun);
}

void LoadedKernel::append_steps(const ts_phase_list& list, std::vector<ts_step>& steps) const {
  for (int64_t phase = 0; phase < list.count; ++phase) {
    steps.push_back({list.phases[phase], arguments_.data(), scratch_.data(), keeps_subnormals_});
  }
}

void LoadedKernel::clear_scratch(const ts_phase_list& list) {
  poisoned(scratch_, list.scratch_bytes);
  locals_.resize(static_cast<size_t>(pool_.threads()));
  local_pointers_.clear();
  for (GuardedBuffer& local : locals_) {
    const bool is_sparse = list.local_bytes > kMostPoisonedLocalBytes;
    if (is_sparse) local.reserve(round_up(list.local_bytes, TS_ALIGNMENT));
    local_pointers_.push_back(is_sparse ? local.data() : poisoned(local, list.local_bytes));
  }
}

}  // namespace tilesmith
