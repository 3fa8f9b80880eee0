// The part of a runner that checks and times kernels.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runner/statistics.h"
#include "runner/trial_task.h"

namespace tilesmith {

// Whether more rounds could still show a kernel to be the faster, given its time over its rival's in each so far.
bool may_still_win(const std::vector<double>& ratios);

class TrialHost {
 public:
  TrialHost();
  ~TrialHost();

  message::Verdict set_task(const message::SetTask& request);
  message::Timings time_kernels(message::TimeKernels request);

 private:
  class Slot;

  Slot& slot(size_t position);
  void time_in_rounds(const message::TimeKernels& request, const TrialTask& task, message::Timings& timings);

  std::optional<ThreadPool> pool_;
  std::map<std::string, TrialTask> tasks_;
  std::vector<message::TrialLibrary> libraries_;
  std::vector<std::unique_ptr<Slot>> slots_;
  Stopwatch since_timing_;
};

}  // namespace tilesmith
