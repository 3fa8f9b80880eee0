// Keeps a run's stored times and winners true to the machine: it corrects them for drift, and at the end for what they
// take inside the model.
#pragma once

#include <deque>
#include <span>
#include <stop_token>

#include "tune/confirmation.h"
#include "tune/progress_report.h"
#include "tune/run_record.h"

namespace tilesmith {

class Retimer {
 public:
  // All that it refers to outlives it. `tuners` follows the report's tasks.
  Retimer(std::deque<TaskTuner>& tuners, Store& store, const Budget& budget, RunRecord& record, ProgressReport& report);

  // Returns the factor by which it multiplied the task's times: 1 if the drift is too small to matter yet.
  double correct_drift(size_t task);
  void correct_last_drift();

  // The first heat: each task's best, against its default and any earlier best. None if the run cannot confirm, or has
  // timed nothing new.
  Finalists finalists() const;
  // The second heat: the best against up to so many of the task's next fastest. None if no task has any.
  Finalists rivals(size_t most) const;
  // Throws as confirm_in_models() does.
  void confirm(std::span<const Program> programs, const Finalists& finalists, Measurer& measurer, double seconds,
               bool winograd, const std::stop_token& stop);

 private:
  double correct_drift(size_t task, double tolerance);
  double rescale(size_t task, double factor, double tolerance);
  double sum_of_chosen_ms() const;

  std::deque<TaskTuner>& tuners_;
  Store& store_;
  const Budget& budget_;
  RunRecord& record_;
  ProgressReport& report_;
};

}  // namespace tilesmith
