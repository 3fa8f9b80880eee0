// A whole model, built as an export is and loaded in a runner process, to be run and timed there.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "deploy/build.h"
#include "runner/observations.h"

namespace tilesmith {

class Worker;

struct ModelTiming {
  double seconds = 0;                // the median of `samples`
  std::vector<double> samples;       // one for each run
  std::vector<double> call_seconds;  // follows the calls of program_at(): each one's median inside the model
  // call_seconds in each turn. Models that were timed together took their turns at about the same moments.
  std::vector<std::vector<double>> turns;
  std::vector<double> turn_seconds;  // the median of each turn's samples
  double contention = 0;             // the mean over the turns of ContentionMeter::share()
  std::vector<TensorData> outputs;   // of the last model, if it had rivals: on random_inputs() with a seed of 0
  SizeValues sizes = {};             // at which it was timed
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

  // `inputs` follows Program::inputs, and the result Program::outputs, each at its shape of this run. It advances the
  // state. Sizes that are refused, or a full state, throw a UserError that says why, and the model stays as it was.
  std::vector<TensorData> run(const std::vector<TensorData>& inputs);
  // Of the last run(), in words: an index from data that was out of range, and so clamped. Empty if there was none.
  const std::string& bad_index() const { return bad_index_; }
  // Likewise: what it left in each size variable, the inner ones too.
  const SizeValues& last_sizes() const { return last_sizes_; }

  // Takes the state back to its start.
  void reset();

  // Sets what is timed and traced: `inputs`, or if there are none, random_inputs() at these sizes. The state is
  // replaced by random_states(), so a decoder's step is timed at any length of its cache. Both have a seed of 0.
  void set_sizes(const SizeValues& sizes, const std::vector<TensorData>& inputs = {});
  // Those of set_sizes(), or of the last run() if there is no state. At first they are usual_sizes().
  const SizeValues& sizes() const { return sizes_; }

  // Runs for about `seconds`, and at least five times, at sizes(): on the last inputs if there are any and no run() has
  // advanced the state since, or else as after set_sizes(). The state does not advance.
  ModelTiming time(double seconds);
  // Likewise, but at least once, and gives the run of median length. Its calls are those of program_at().
  RunTrace trace(double seconds);

  // Runs call by call, and compares each task with the reference evaluator at sampled points, on the values that
  // it meets in the model. Throws UserError that names the first task to differ. It resets the state.
  // Where sizes vary it does so at telling_sizes(), less the very large ones that would reach no further task.
  // With control it checks the calls that the sample, or else random inputs, lead to. If all those runs get a status or
  // do not end, it returns why, and the model may be of no further use.
  std::optional<std::string> check();
  void check(const SizeValues& sizes);

 private:
  friend std::vector<ModelTiming> time_alternately(const std::vector<LoadedModel*>& models, double seconds,
                                                   const std::vector<RivalTurn>& rivals);

  LoadedModel(const Program& program, const BuildOptions& options, Worker* runner, int number);
  template <typename Request>
  typename Request::Answer ask(const Request& request, double seconds = 0);
  void load(const BuiltLibrary& library, const std::filesystem::path& weights_file);
  void set_inputs(const std::vector<TensorData>& inputs, const std::vector<TensorData>& states = {});
  void set_random_inputs(const SizeValues& sizes, uint64_t seed);
  ModelTiming take_turn(double seconds);
  std::map<TaskId, std::string> differing_tasks(const SizeValues& sizes, uint64_t seed);
  std::map<TaskId, std::string> differing_tasks_on_a_walk(const SizeValues& sizes, uint64_t seed);
  std::optional<std::string> check_walks();
  std::string difference_after(const Call& call, const Dag& dag, int64_t begin, int64_t end);

  const Program& program_;
  BuildOptions options_;
  std::unique_ptr<Worker> own_runner_;
  Worker& runner_;
  int number_;
  double deadline_;  // for one run
  SizeValues sizes_;
  bool has_inputs_ = false;
  std::string bad_index_;
  SizeValues last_sizes_;
};

// Times the models in short alternating turns, for about `seconds` in all, so that drift treats them alike.
std::vector<ModelTiming> time_alternately(const std::vector<LoadedModel*>& models, double seconds,
                                          const std::vector<RivalTurn>& rivals = {});

// Floats in [-1, 1), and small whole numbers. With no `sizes`, they are at usual_sizes(). With a seed of 0, a
// ControlPlan::sample of the same shapes takes their place.
std::vector<TensorData> random_inputs(const Program& program, uint64_t seed, const SizeValues& sizes = {});
// Likewise for each of Program::states, at the shape of its `past`.
std::vector<TensorData> random_states(const Program& program, uint64_t seed, const SizeValues& sizes = {});

}  // namespace tilesmith
