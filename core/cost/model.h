// The learned cost model: gradient-boosted trees, shared by all tasks, that correct the analytic estimate.
//
// It learns a schedule's throughput over that of its task's default, from the schedule's features and how they differ
// from the default's. So what it learns on one task applies to the next. The same calls give the same predictions.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cost/features.h"

namespace tilesmith {

class CostModel {
 public:
  // Past this, the task with the most examples forgets its oldest, which bounds memory and the time to train.
  static constexpr size_t kMaxExamples = 3000;

  // `speedup` is the default's time over the schedule's, or 0 for a schedule that failed.
  void add(const std::string& task, const Features& default_schedule, const Features& schedule, double speedup);
  size_t examples() const { return examples_; }

  void train();
  // Trains when the new examples are a good part of all, so that training keeps to a small share of a run.
  void train_if_stale();
  bool trained() const { return booster_ != nullptr; }

  // The logarithm of each schedule's expected speedup. Before any training, it is the analytic estimate's.
  std::vector<double> predict(const Features& default_schedule, std::span<const Features> schedules) const;

 private:
  struct Example {
    Features schedule;
    double speedup = 0;
  };
  struct TaskExamples {
    Features default_schedule;
    std::vector<Example> examples;
  };
  struct FreeBooster {
    void operator()(void* booster) const;
  };

  std::map<std::string, TaskExamples> tasks_;
  size_t examples_ = 0;
  size_t untrained_ = 0;
  std::unique_ptr<void, FreeBooster> booster_;
};

}  // namespace tilesmith
