// Times what a task has inherited, so that this revision's standing starts from the older one's.
#pragma once

#include <deque>
#include <optional>
#include <stop_token>

#include "tune/inheritance.h"
#include "tune/recorder.h"

namespace tilesmith {

// The inherited schedules that a task has no trial of. The pin comes first, so that a stop cannot lose it.
class Heirlooms {
 public:
  // If the task has a trial of the pinned schedule already, the pin passes to it at once.
  Heirlooms(const std::optional<Inheritance>& inheritance, Store& store, TrialRecorder& recorder);

  bool empty() const { return waiting_.empty(); }
  const Heirloom& next() const { return waiting_.front(); }
  // A stopped one stays the next.
  BatchOutcome measure_next(const std::stop_token& stop);

 private:
  Store& store_;
  TrialRecorder& recorder_;
  std::deque<Heirloom> waiting_;
  bool next_is_pinned_ = false;
};

}  // namespace tilesmith
