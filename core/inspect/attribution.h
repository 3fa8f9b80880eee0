// Which of two schedules' differences bought the time: a path of legal schedules leads from one to the other, a change
// at a time, and all of them are timed in turns. A change is judged with those before it already made.
#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "inspect/comparison.h"
#include "inspect/timing.h"
#include "search/sketch.h"

namespace tilesmith {

class Measurer;
struct Subject;

// One end of a path.
struct PathEnd {
  Steps steps;      // legal
  Choices choices;  // from which the search made them, if it did
};

struct Change {
  std::string title;                    // "C: register tile"; several are joined where only together they are legal
  std::vector<Difference> differences;  // from the schedule before
  Steps steps;                          // with this change and all earlier ones

  Time time;
  std::optional<Ratio> speedup;  // over the schedule before
};

// The last change gives the second schedule. There is none if the two make the same decisions.
std::vector<Change> path_between(const Dag& dag, const Target& target, const PathEnd& first, const PathEnd& second);

struct Attribution {
  Time start;  // of the first schedule
  std::vector<Change> changes;
  std::optional<Ratio> speedup;  // of the second over the first
};

// Throws UserError if either end fails, and Cancelled if stopped.
Attribution attribute(const Subject& subject, const PathEnd& first, const PathEnd& second, Measurer& measurer,
                      const std::stop_token& stop = {});

// "Of 4 changes, the one that bought the most is C: register tile, 1.31x."
std::string summary_text(const Attribution& attribution);
// "C: tiles of i from 8 x 8 to 11 x 6; ...", with at most `most` of them.
std::string differences_text(std::vector<Difference> differences, size_t most);

}  // namespace tilesmith
