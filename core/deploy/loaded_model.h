// A whole model, built as an export is and loaded in a runner process, to be run and timed there.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "deploy/build.h"
#include "runner/observations.h"

namespace tilesmith {

class Worker;

struct ModelTiming {
  double seconds = 0;                // the median of `samples`
  std::vector<double> samples;       // one for each run
  std::vector<double> call_seconds;  // follows Program::calls: each one's median inside the model
  // call_seconds in each turn. Models that were timed together took their turns at about the same moments.
  std::vector<std::vector<double>> turns;
  std::vector<double> turn_seconds;  // the median of each turn's samples
  double contention = 0;             // the mean over the turns of ContentionMeter::share()
  std::vector<TensorData> outputs;   // of the last model, if it had rivals: on random_inputs() with a seed of 0
};

// Something else that is to be timed in turns with some models. It takes a turn of about this many seconds.
using RivalTurn = std::function<void(double seconds)>;

// Every member throws UserError if the runner crashes or hangs, and Cancelled on BuildOptions::stop.
class LoadedModel {
 public:
  // Builds and loads. `schedules` follows Program::tasks. `program` must outlive this.
  LoadedModel(const Program& program, const std::vector<Steps>& schedules, const BuildOptions& options);
  // Loads what build_library() made. A `runner` that is given stands in for BuildOptions::runner, and keeps the model
  // under `number` until it retires.
  LoadedModel(const Program& program, const BuiltLibrary& library, const std::filesystem::path& weights_file,
              const BuildOptions& options, Worker* runner = nullptr, int number = 0);
  ~LoadedModel();

  // `inputs` follows Program::inputs, and the result Program::outputs.
  std::vector<TensorData> run(const std::vector<TensorData>& inputs);
  // Of the last run(), in words: an index from data that was out of range, and so clamped. Empty if there was none.
  const std::string& bad_index() const { return bad_index_; }

  // Runs for about `seconds`, and at least five times, on the last inputs or else on random_inputs().
  ModelTiming time(double seconds);
  // Likewise, but at least once, and gives the run of median length.
  RunTrace trace(double seconds);

  // Runs call by call, and compares each task with the reference evaluator at sampled points, on the values that
  // it meets in the model. Throws UserError that names the first task to differ.
  void check();

 private:
  friend std::vector<ModelTiming> time_alternately(const std::vector<LoadedModel*>& models, double seconds,
                                                   const std::vector<RivalTurn>& rivals);

  LoadedModel(const Program& program, const BuildOptions& options, Worker* runner, int number);
  template <typename Request>
  typename Request::Answer ask(const Request& request, double seconds = 0);
  void load(const BuiltLibrary& library, const std::filesystem::path& weights_file);
  void set_inputs(const std::vector<TensorData>& inputs);
  ModelTiming take_turn(double seconds);
  std::map<TaskId, std::string> differing_tasks(uint64_t seed);

  const Program& program_;
  BuildOptions options_;
  std::unique_ptr<Worker> own_runner_;
  Worker& runner_;
  int number_;
  double deadline_;  // for one run
  bool has_inputs_ = false;
  std::string bad_index_;
};

// Times the models in short alternating turns, for about `seconds` in all, so that drift treats them alike.
std::vector<ModelTiming> time_alternately(const std::vector<LoadedModel*>& models, double seconds,
                                          const std::vector<RivalTurn>& rivals = {});

// Floats in [-1, 1), and small whole numbers.
std::vector<TensorData> random_inputs(const Program& program, uint64_t seed);

}  // namespace tilesmith
