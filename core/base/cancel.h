// How long work ends early when it has no partial result to give.
#pragma once

#include <stdexcept>
#include <stop_token>

namespace tilesmith {

class Cancelled : public std::runtime_error {
 public:
  Cancelled() : runtime_error("cancelled") {}
};

inline void throw_if_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Cancelled();
}

}  // namespace tilesmith
