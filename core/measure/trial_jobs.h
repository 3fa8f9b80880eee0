// The jobs that make up trials, for the length of one call of a Measurer.
#pragma once

#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "measure/crew.h"
#include "measure/worker_pool.h"

namespace tilesmith {

struct Built {
  message::TrialLibrary library;
  double seconds = 0;
  std::atomic<bool> ready = false;  // after which it never changes
};

// What a pool keeps from call to call.
struct Workshop {
  explicit Workshop(const PoolOptions& pool_options);

  const PoolOptions options;
  Target target;
  Crew builders;
  Crew runners;
  std::map<std::string, message::SetTask> setups;  // by the task's key
  // Recent builds by task and steps, since the default and the incumbent come back in every batch.
  struct Kept {
    int64_t last_call = 0;
    std::shared_ptr<Built> built;
  };
  std::map<std::string, Kept> libraries;
  int64_t calls = 0;
};

// Ending it cancels the jobs that it started, and waits for them.
class JobScope {
 public:
  JobScope(Workshop& workshop, const std::stop_token& stop);
  ~JobScope();

  std::stop_token stop() const { return source_.get_token(); }

 private:
  void cancel();

  Workshop& workshop_;
  std::stop_source source_;
  std::stop_callback<std::function<void()>> on_stop_;
};

// Builds the schedules of one subject, and times them.
class TrialJobs {
 public:
  // A timing under way. Its kernels follow the schedules that it was asked for.
  struct Timing {
    std::shared_future<void> done;
    std::shared_ptr<message::Timings> result;
  };
  struct Rounds {
    int64_t count = 1;
    bool adaptive = false;
    bool essential = false;
    double extra_seconds = 0;  // on top of the pool's deadline
    bool bare = false;         // with Subject::bare and Subject::sampling_seconds
  };

  // Starts all builds, of which the first `essential` are Job::essential. If a runner shares this machine's cores, it
  // also waits for them.
  TrialJobs(Workshop& workshop, const Subject& subject, const std::vector<const Steps*>& schedules, size_t essential,
            const std::stop_token& stop);

  // Each waits, and gives a measurement with Status::Ok or the reason why not. Both throw NoWorkers.
  Measurement await_build(size_t schedule);
  static Measurement await_timing(const Timing& timing, size_t kernel, Measurement built);

  // The schedules are built.
  Timing start_timing(const std::vector<size_t>& schedules, const Rounds& rounds);
  // What a large task adds to the deadline while its speed is unknown.
  double allowance_seconds() const;

 private:
  struct Build {
    std::string name;
    std::shared_future<void> done;  // not valid if it was built before
    std::shared_ptr<Built> built;
  };

  void start_build(Build& build, const Steps& steps, bool essential);
  Measurement outcome_of(const Build& build);
  void ensure_task(Worker& runner, Holdings& holdings, bool essential) const;
  std::vector<message::TrialLibrary> shipment(const std::vector<size_t>& schedules, std::set<std::string>& held) const;

  Workshop& workshop_;
  const Subject& subject_;
  const std::string key_;
  const std::string dag_json_;
  std::vector<Build> builds_;  // the given schedules, and then the default
  const message::SetTask* setup_ = nullptr;
  JobScope scope_;  // last, so that jobs end before what they use
};

}  // namespace tilesmith
