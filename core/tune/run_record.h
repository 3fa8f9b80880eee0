// A call of the tuner as the store has it: its row, and the curve of its estimate.
#pragma once

#include <span>
#include <string>

#include "records/store.h"
#include "target/target.h"
#include "tune/run_clock.h"
#include "tune/tuner.h"

namespace tilesmith {

class RunRecord {
 public:
  // Adds the programs and the run to the store, and starts the clock.
  RunRecord(Store& store, std::span<const Program> programs, const Target& target, const TuneOptions& options);

  RunId id() const { return id_; }
  RunClock& clock() { return clock_; }

  void plot(const TuneProgress& progress);
  void rescale_curve(double factor);
  // Plots the last point too.
  void finish(const TuneProgress& progress, TuneEnd end);
  void abandon(const std::string& why);

 private:
  Store& store_;
  RunClock clock_;
  RunId id_;
};

}  // namespace tilesmith
