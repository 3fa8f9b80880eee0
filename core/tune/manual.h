// Measurements that a user asks for one at a time.
#pragma once

#include <stop_token>
#include <vector>

#include "records/store.h"
#include "schedule/steps.h"

namespace tilesmith {

class Measurer;

// Builds, checks and times a schedule, and commits it as a trial, which becomes the best if it is confirmed to be.
// The inherited and default schedules are measured first if they have no trials. Illegal steps, and a stop, are refused
// and leave no trial. `program`, if given, calls the task, and decides the cache state in which it is timed.
Result<Trial> measure_schedule(const Task& task, const Steps& steps, Store& store, Measurer& measurer,
                               const Program* program = nullptr, std::stop_token stop = {});

struct Retiming {
  std::vector<double> first_ms;  // samples, taken in turns
  std::vector<double> second_ms;
  double ratio = 1;  // the second's time over the first's
  double when = 0;   // seconds since 1970
};

// Times two schedules of a task in turns. It stores nothing.
Result<Retiming> retime(const Task& task, const Steps& first, const Steps& second, Measurer& measurer,
                        const Program* program = nullptr, std::stop_token stop = {});

}  // namespace tilesmith
