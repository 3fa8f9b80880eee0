#include "deploy/in_parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <vector>

#include "base/cancel.h"

namespace tilesmith {

void in_parallel(std::string_view activity, size_t count, const BuildOptions& options,
                 const std::function<void(size_t)>& job) {
  // Each thread that packs holds a weight twice over, so more of them would mostly cost memory.
  constexpr int kMaxThreads = 8;
  std::atomic<size_t> next = 0;
  std::mutex reporting;
  int64_t done = 0;
  const auto work = [&] {
    try {
      for (size_t position = next++; position < count; position = next++) {
        throw_if_stopped(options.stop);
        job(position);
        const std::lock_guard lock(reporting);
        if (options.progress) options.progress(activity, ++done, static_cast<int64_t>(count));
      }
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> threads(std::min<size_t>(count, std::min(host_target().threads, kMaxThreads)));
  for (std::future<void>& thread : threads) thread = std::async(std::launch::async, work);
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace tilesmith
