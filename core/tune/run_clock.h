// The time that a run has taken, and deadlines on it.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>

namespace tilesmith {

class RunClock {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  // Leaves out of seconds() the time since it gave `earlier`.
  void rewind_to(double earlier) {
    start_ = Clock::now() - std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(earlier));
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Gives a token that is triggered with `parent`, or after `seconds` if there are any.
class Deadline {
 public:
  Deadline(const std::stop_token& parent, std::optional<double> seconds)
      : forward_(parent, [this] { source_.request_stop(); }) {
    constexpr double kLongestWait = 1e6;  // which no batch reaches, and no clock overflows on
    if (!seconds || *seconds > kLongestWait) return;
    timer_ = std::jthread([this, wait = std::chrono::duration<double>(*seconds)](const std::stop_token& finished) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait_for(lock, finished, wait, [] { return false; });
      if (!finished.stop_requested()) source_.request_stop();
    });
  }

  std::stop_token token() const { return source_.get_token(); }

 private:
  std::stop_source source_;
  std::stop_callback<std::function<void()>> forward_;
  std::jthread timer_;
};

}  // namespace tilesmith
