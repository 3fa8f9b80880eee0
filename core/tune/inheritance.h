// What a task keeps of its tuning when the code generator, or the task's own formula, changes.
//
//  1. A task's ancestor is the same task under the latest older revision, on the same CPU with as many threads.
//  2. A task that has none may have a predecessor: the same layer, as an older revision wrote its formula.
//  3. The ancestor's best and pinned schedules stand until they have been timed under this revision. Its times are
//     never ranked with this revision's.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "records/store.h"
#include "search/similarity.h"
#include "target/target.h"

namespace tilesmith {

// An ancestor's schedule, made to fit the task.
struct Heirloom {
  TrialId trial;
  TrialOrigin origin = TrialOrigin::Manual;  // of that trial
  double ms = 0;                             // likewise
  Steps steps;                               // legal for the task
  Picks choices;
  std::string provenance;  // "trial 12 of compiler revision 1"
};

struct Inheritance {
  std::string task;  // the ancestor's key, which differs from the heir's if it is a predecessor
  Platform platform;
  Standing standing;
  std::optional<Heirloom> best;
  std::optional<Heirloom> pinned;
};

// Whether two of our platforms differ in nothing but the revision, and whether `a` is then the older.
bool same_machine(const Platform& a, const Platform& b);
bool precedes(const Platform& a, const Platform& b);

// Whether more than the default schedule has been timed.
bool was_searched(const Standing& standing);

// Reads the store's older tasks at most once, so make a new one to see later imports.
class Ancestry {
 public:
  Ancestry(const Store& store, const Target& target, bool winograd = true);

  std::optional<Inheritance> of(const Task& task);
  // Rule 1 alone, which is much cheaper.
  std::optional<Inheritance> of_same_key(const Task& task) const;

 private:
  struct Elder {
    Task task;
    Signature signature;
    Platform platform;
    Standing standing;
  };

  const std::vector<Elder>& elders();
  std::optional<Heirloom> adapt(TrialId id, const Task& ancestor, const Task& heir) const;

  const Store& store_;
  Target target_;
  Platform platform_;
  bool winograd_;
  std::optional<std::vector<Elder>> elders_;  // the latest first
};

// The first of a task's trials on a platform that has these steps, or the first good one if there is any.
std::optional<TrialRow> find_trial(const Store& store, const std::string& task, const Platform& platform,
                                   const Steps& steps);

// A pin outlives its revision. So these also lift the pins of other revisions that would hide it, or take its place.
void pin_trial(Store& store, TrialId trial);
void unpin_task(Store& store, const std::string& task, const Platform& platform);

}  // namespace tilesmith
