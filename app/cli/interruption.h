// Turns Ctrl-C and SIGTERM into a stop request, for as long as it lives. A second one ends the process at once.
#pragma once

#include <stop_token>
#include <thread>

namespace tilesmith::cli {

constexpr int kInterruptedStatus = 130;

// There is at most one at a time.
class Interruption {
 public:
  Interruption();
  ~Interruption();

  std::stop_token token() const { return stop_.get_token(); }

 private:
  void watch(const std::stop_token& finished);

  std::stop_source stop_;
  std::jthread watcher_;
};

}  // namespace tilesmith::cli
