// Builds a whole model with the store's best schedules: to export it, run it or time it. The model is complete.
#pragma once

#include <filesystem>
#include <stop_token>
#include <string>
#include <vector>

#include "deploy/export.h"
#include "inspect/profile.h"
#include "peers/peer.h"
#include "runner/probe.h"
#include "session/session.h"
#include "session/tensor_files.h"

namespace tilesmith {

struct ExportRequest {
  std::filesystem::path folder;
  std::string name;          // empty: default_export_name() of the model's
  bool strict = false;       // fail if a task has no trial on this platform
  bool borrow = false;       // adapt another task's or platform's schedule to such a task
  NamedTensors sample = {};  // inputs on which the build is checked first; any others are random
};

// Which schedule each of Program::tasks would get, and why.
std::vector<Selection> plan_export(const Session& session, const Model& model, bool borrow = false);

struct ExportReport {
  ExportSummary summary;
  Platform platform;
  std::vector<Selection> selections;
};

ExportReport export_model(const Session& session, const Model& model, const ExportRequest& request,
                          std::stop_token stop = {}, const ProgressFunction& progress = {});

struct RunReport {
  std::vector<TensorData> outputs;  // follows Program::outputs
  std::string bad_index;            // names the node that had to clamp an index, if one had
};

// A model with symbolic sizes was opened with ranges, or with `inputs` as its bindings' `values`. State is at its
// start.
RunReport report_run(const Session& session, const Model& model, const NamedTensors& inputs, std::stop_token stop = {},
                     const ProgressFunction& progress = {});
// The outputs alone. Throws UserError if an index was out of range.
std::vector<TensorData> run_model(const Session& session, const Model& model, const NamedTensors& inputs,
                                  std::stop_token stop = {}, const ProgressFunction& progress = {});

// Each peer adds `seconds` of its own. Adds to the history and the comparisons of a store that exists and can be
// written.
Profile bench_model(const Session& session, const Model& model, double seconds = 2, bool borrow = false,
                    std::stop_token stop = {}, const PeerOptions& peers = {});

// Of the machine that times trials.
Ceilings machine_ceilings(const Session& session, std::stop_token stop = {});

}  // namespace tilesmith
