// Which schedule each task gets in an export or a benchmark, and why.
#pragma once

#include <string>
#include <vector>

#include "records/store.h"
#include "schedule/steps.h"
#include "target/target.h"

namespace tilesmith {

struct Selection {
  enum class Source {
    Pinned,
    Tuned,     // the best trial, which may be the default schedule, or an older revision's
    Borrowed,  // adapted from a similar task or another platform, and not timed here
    Default,
  };

  Source source = Source::Default;
  Steps steps;             // legal for the task
  TrialId trial;           // where the steps come from; not valid for Source::Default
  double ms = 0;           // the trial's time; for a miss, the analytic estimate
  std::string note;        // for a miss, why: "tuned only for 4 threads; borrowed from conv 3x3 ..."; else any caveat
  bool searched = false;   // more than the task's default schedule was timed
  bool inherited = false;  // `trial` is an older revision's, and perhaps the task's predecessor's
  TrialId passed_over;     // the trial that would be taken if Winograd were not turned off
  std::string fallback;    // for a default that is plain loops: why the rules' schedule was not legal

  bool missed() const { return source == Source::Borrowed || source == Source::Default; }
};

std::string_view to_string(Selection::Source source);  // "pinned", "tuned", "borrowed", "default"

// What people are told of a task's schedule, everywhere in the same words.
enum class ScheduleStatus {
  Pinned,
  Tuned,  // the best of a search
  Borrowed,
  TimedDefault,
  Default,
};

ScheduleStatus status_of(const Selection& selection);
std::string_view to_string(ScheduleStatus status);  // as above, and "timed default"

// One for each of the program's tasks. Without `winograd`, none of them uses it.
std::vector<Selection> select_schedules(const Program& program, const Target& target, const Store& store,
                                        bool borrow = false, bool winograd = true);
std::vector<Steps> selected_steps(const std::vector<Selection>& selections);

// The steps of one of our own trials. Throws UserError for a TVM trial.
Steps steps_of(const Trial& trial);

}  // namespace tilesmith
