#include "runner/probe.h"

#include "runner/statistics.h"
#include "runner/worker.h"

namespace tilesmith {

RunnerInfo probe_runner(const std::string& command, std::stop_token stop) {
  Worker runner({.command = command});
  runner.greet(stop);
  const Stopwatch round_trip;
  const message::Greeting& greeting = runner.greet(stop);
  return {greeting.host, greeting.target, round_trip.seconds(), greeting.counts};
}

Ceilings measure_ceilings(const Target& target, const std::string& command, std::stop_token stop) {
  Worker runner({.command = command});
  return measure_ceilings(target, runner, stop);
}

Ceilings measure_ceilings(const Target& target, Worker& runner, const std::stop_token& stop) {
  constexpr double kDeadlineSeconds = 60;
  const message::Rates rates = runner.call(message::MeasureCeilings{target}, kDeadlineSeconds, stop);
  return {rates.flops, rates.memory_bytes, rates.cache_bytes};
}

}  // namespace tilesmith
