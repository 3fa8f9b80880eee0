// A whole model, built as an export is and loaded in a runner process, to be run and timed there.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "deploy/build.h"

namespace tilesmith {

class Worker;

struct ModelTiming {
  double seconds = 0;                // the median of `samples`
  std::vector<double> samples;       // one for each run
  std::vector<double> call_seconds;  // follows Program::calls: each one's median inside the model
};

// Every member throws UserError if the runner crashes or hangs, and Cancelled on BuildOptions::stop.
class LoadedModel {
 public:
  // Builds and loads. `schedules` follows Program::tasks. `program` must outlive this.
  LoadedModel(const Program& program, const std::vector<Steps>& schedules, const BuildOptions& options);
  // Loads what build_library() made.
  LoadedModel(const Program& program, const BuiltLibrary& library, const std::filesystem::path& weights_file,
              const BuildOptions& options);
  ~LoadedModel();

  // `inputs` follows Program::inputs, and the result Program::outputs.
  std::vector<TensorData> run(const std::vector<TensorData>& inputs);

  // Runs for about `seconds`, and at least three times, on the last inputs or else on random_inputs().
  ModelTiming time(double seconds);

  // Runs call by call, and compares each task with the reference evaluator at sampled points, on the values that
  // it meets in the model. Throws UserError that names the first task to differ.
  void check();

 private:
  void load(const BuiltLibrary& library, const std::filesystem::path& weights_file);

  const Program& program_;
  BuildOptions options_;
  std::unique_ptr<Worker> runner_;
  bool has_inputs_ = false;
};

// Times the models in short alternating turns, for about `seconds` in all, so that drift treats them alike.
std::vector<ModelTiming> time_alternately(const std::vector<LoadedModel*>& models, double seconds);

// Floats in [-1, 1), and small whole numbers.
std::vector<TensorData> random_inputs(const Program& program, uint64_t seed);

}  // namespace tilesmith
