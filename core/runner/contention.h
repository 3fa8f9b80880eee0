// How much other work keeps this process from its cores.
#pragma once

#include <map>
#include <string>

#include "runner/statistics.h"

namespace tilesmith {

class ContentionMeter {
 public:
  ContentionMeter();

  // The share of the time since then in which its threads were ready but another program or guest had the core. The
  // threads of a kernel wait for each other, so their waits add up.
  double share() const;

 private:
  std::map<std::string, double> waited_;  // seconds, by thread
  double stolen_;
  Stopwatch watch_;
};

}  // namespace tilesmith
