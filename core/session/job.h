// The C++ API: tunes, runs and exports one model or workload. Bad input throws UserError.
//
//   tilesmith::Job job(tilesmith::parse_workload(text, "scaled_product"));
//   job.tune({.seconds = 30});
//   job.export_library("exported");
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "session/settings.h"
#include "tasks/workload.h"
#include "tune/options.h"

namespace tilesmith {

struct TuneSummary {
  int64_t trials = 0;  // of this call
  double seconds = 0;
  double default_ms = 0;
  double estimated_ms = 0;
};

class Job {
 public:
  explicit Job(Workload workload, Settings settings = {});
  // `model` is what the command line takes: a file, or a call such as "matmul(512,512,512)". `dims` is its --dim.
  explicit Job(const std::string& model, Settings settings = {}, const std::map<std::string, int64_t>& dims = {});
  Job(Job&&) noexcept;
  Job& operator=(Job&&) noexcept;
  ~Job();

  // In the order in which TuneOptions::objective gets their times.
  const std::vector<Task>& tasks() const;

  // Trials then run on this value of an input in the place of a random one.
  void set_input(const std::string& name, const TensorData& value);

  // Continues from what the store holds. A stop request ends it early, with every trial kept.
  TuneSummary tune(const TuneOptions& options, std::stop_token stop = {}) const;

  // These two use the best schedules that the store holds. `name` prefixes the files and C symbols.
  std::vector<TensorData> run(const std::map<std::string, TensorData>& inputs) const;
  void export_library(const std::filesystem::path& folder, const std::string& name = {}) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace tilesmith
