// A store, a fake measurer and a small program to tune.
#pragma once

#include <gmock/gmock.h>

#include "base/files.h"
#include "support/fake_measurer.h"
#include "tasks/registry.h"
#include "tune/tuner.h"

namespace tilesmith::testing {

// From workloads and their weights.
inline Program program_of(const std::vector<std::pair<std::string, int64_t>>& entries) {
  std::vector<Workload> workloads;
  for (const auto& [key, weight] : entries) workloads.emplace_back(WorkloadRegistry().find(key)).weight = weight;
  return workload_program("test", workloads);
}

inline std::vector<Trial> trials_in(const Store& store, const TrialFilter& filter = {}) {
  std::vector<Trial> trials;
  store.for_each_trial(filter, [&](const Trial& trial) { trials.push_back(trial); });
  return trials;
}

class TuneFixture : public ::testing::Test {
 protected:
  TuneProgress run(const TuneOptions& options, const TuneListener& listener = {}) {
    return tune({&program, 1}, store, measurer, options, control, listener);
  }
  Standing standing(size_t task = 0) const {
    return store.standing(program.tasks[task].key, platform_of(measurer.machine));
  }

  TemporaryFolder folder;
  Store store{folder.path() / "records.db"};
  FakeMeasurer measurer;
  TuneControl control;
  Program program = program_of({{"matmul(96,200,64)", 3}, {"conv2d(1,14,14,32,48,3,pad=1,const=W)", 1}});
};

}  // namespace tilesmith::testing
