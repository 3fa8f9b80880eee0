// A measurer that builds nothing: a schedule's time is a fixed function of its steps, and a test can add faults,
// drift and noise. Link tilesmith_tune.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "base/cancel.h"
#include "base/hash.h"
#include "cost/estimate.h"
#include "measure/measurer.h"
#include "runner/statistics.h"
#include "schedule/steps_json.h"

namespace tilesmith::testing {

class FakeMeasurer : public Measurer {
 public:
  using Status = Measurement::Status;

  Target machine{.cpu = "haswell", .threads = 2};
  int runners = 1;
  Ceilings roofline;
  // Each is optional.
  std::function<void(const Batch&)> before_batch;
  std::function<Status(const Subject&, const Steps&)> status;
  std::function<std::string(const Steps&)> code;
  std::function<double()> slowdown;                                  // of the machine, asked once for each call
  std::function<double(const Steps&)> luck;                          // a factor that only measure() sees
  std::function<double(const Task&, const Steps&)> factor_in_model;  // one that only time_models() sees
  std::function<double(size_t variant, int turn)> slowdown_in_model;
  double contention = 0;
  int64_t models_timed = 0;

  // The analytic estimate, which each step moves by up to 5% either way.
  double true_ms(const Task& task, const Steps& steps) const {
    double ms = analytic_ms(*apply_steps(task.dag, steps), machine);
    for (const nlohmann::json& step : steps_to_json(steps)) {
      ms *= 0.95 + 0.1 * std::stoi(digest(step.dump()).substr(0, 2), nullptr, 16) / 255;
    }
    return ms;
  }

  Target target() const override { return machine; }
  int runner_count() const override { return runners; }
  Ceilings ceilings(std::stop_token) override { return roofline; }

  BatchResult measure(const Batch& batch, std::stop_token stop) override {
    if (before_batch) before_batch(batch);
    const double speed = slowdown ? slowdown() : 1;
    BatchResult result;
    result.candidates.resize(batch.candidates.size());
    if (stop.stop_requested()) return result;
    result.incumbent = time(batch.subject, batch.incumbent, speed, kRounds);
    std::set<std::string> seen;
    for (size_t i = 0; i < batch.candidates.size() && result.incumbent.ok(); ++i) {
      const Steps& steps = batch.candidates[i];
      Measurement& timed = result.candidates[i] = time(batch.subject, steps, speed * (luck ? luck(steps) : 1), kRounds);
      timed.reference = result.incumbent.samples;
      timed.ratio = timed.seconds / result.incumbent.seconds;
      if (batch.timed_code.contains(timed.code) || !seen.insert(timed.code).second) timed = {Status::Duplicate};
    }
    return result;
  }

  std::vector<Measurement> compare(const Subject& subject, const std::vector<Steps>& schedules, int rounds,
                                   std::stop_token stop) override {
    const double speed = slowdown ? slowdown() : 1;
    std::vector<Measurement> result(schedules.size());
    double first = 0;
    for (size_t i = 0; i < schedules.size() && !stop.stop_requested(); ++i) {
      result[i] = time(subject, schedules[i], speed, rounds);
      if (!result[i].ok()) continue;
      if (first == 0) first = result[i].seconds;
      result[i].reference.assign(rounds, first);
      result[i].ratio = result[i].seconds / first;
    }
    return result;
  }

  std::vector<ModelTiming> time_models(const Program& program, const std::vector<std::vector<Steps>>& variants, double,
                                       std::stop_token stop, const std::vector<RivalTurn>&) override {
    throw_if_stopped(stop);
    std::vector<ModelTiming> timings;
    for (const std::vector<Steps>& schedules : variants) {
      ++models_timed;
      ModelTiming& timing = timings.emplace_back();
      timing.turns.resize(kRounds);
      for (const Call& call : program.calls) {
        const Task& task = program.task(call.task);
        const Steps& steps = schedules[call.task.index()];
        const double seconds = true_ms(task, steps) * 1e-3 * (factor_in_model ? factor_in_model(task, steps) : 1);
        std::vector<double> by_turn;
        for (int turn = 0; turn < kRounds; ++turn) {
          by_turn.push_back(seconds * (slowdown_in_model ? slowdown_in_model(timings.size() - 1, turn) : 1));
          timing.turns[turn].push_back(by_turn.back());
        }
        timing.call_seconds.push_back(median(by_turn));
        timing.seconds += timing.call_seconds.back();
      }
      for (const std::vector<double>& turn : timing.turns) {
        timing.turn_seconds.push_back(std::accumulate(turn.begin(), turn.end(), 0.0));
      }
      timing.samples = timing.turn_seconds;
    }
    return timings;
  }

 private:
  static constexpr int kRounds = 7;

  Measurement time(const Subject& subject, const Steps& steps, double factor, int rounds) const {
    Measurement result{.status = status ? status(subject, steps) : Status::Ok,
                       .code = code ? code(steps) : digest(steps_to_json(steps).dump())};
    if (!result.ok()) {
      result.reason = "a planted fault";
      return result;
    }
    result.seconds = true_ms(subject.task, steps) * 1e-3 * factor;
    result.samples.assign(rounds, result.seconds);
    result.contention = contention;
    return result;
  }
};

}  // namespace tilesmith::testing
