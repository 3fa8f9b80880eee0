// The tuner's controls, and the names of its states.
#include <array>

#include "tune/tuner.h"

namespace tilesmith {

void TuneControl::pause() {
  std::unique_lock lock(mutex_);
  paused_ = true;
  std::stop_source interruption = interruption_;
  lock.unlock();  // a request runs its callbacks
  interruption.request_stop();
}

void TuneControl::resume() {
  const std::lock_guard lock(mutex_);
  if (paused_ && !stop_.stop_requested()) interruption_ = {};
  paused_ = false;
  resumed_.notify_all();
}

void TuneControl::stop() {
  stop_.request_stop();
  std::unique_lock lock(mutex_);
  std::stop_source interruption = interruption_;
  lock.unlock();
  interruption.request_stop();
}

bool TuneControl::paused() const {
  const std::lock_guard lock(mutex_);
  return paused_;
}

std::stop_token TuneControl::wait_while_paused() {
  std::unique_lock lock(mutex_);
  resumed_.wait(lock, stop_.get_token(), [&] { return !paused_; });
  return interruption_.get_token();
}

std::string_view to_string(TunePhase phase) {
  constexpr std::array<std::string_view, 5> kNames = {"defaults", "searching", "paused", "confirming", "done"};
  return kNames.at(static_cast<size_t>(phase));
}

std::string_view to_string(TuneEnd end) {
  constexpr std::array<std::string_view, 7> kNames = {"time",      "trials",    "stopped", "goal",
                                                      "converged", "exhausted", "failed"};
  return kNames.at(static_cast<size_t>(end));
}

std::string_view to_string(TaskState state) {
  constexpr std::array<std::string_view, 6> kNames = {"waiting",   "tuning",    "skipped",
                                                      "converged", "exhausted", "failed"};
  return kNames.at(static_cast<size_t>(state));
}

}  // namespace tilesmith
