// All that is known of a model's speed, gathered for a colleague as one HTML file that needs nothing else.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "inspect/profile.h"
#include "inspect/timeline.h"
#include "peers/peer.h"
#include "session/explanation.h"
#include "session/overview.h"

namespace tilesmith {

struct Report {
  struct Curve {
    StoredRun run;
    std::vector<EstimatePoint> points;
  };

  ModelPtr model;
  Target target;
  BenchmarkResult benchmark;
  std::vector<KernelProfile> kernels;
  Overview overview;
  Explanation explanation;
  std::vector<Curve> curves;  // of the runs that tuned this model alone, oldest first
  std::vector<BenchmarkResult> history;
  Timeline timeline;
};

// Runs a benchmark of about `seconds`, traces a run, and explains each task.
Report gather_report(const Session& session, const ModelPtr& model, const PeerOptions& peers, double seconds,
                     std::stop_token stop = {}, const ProgressFunction& progress = {});

// It has no script and loads nothing. Every name in it is text.
std::string report_html(const Report& report);

}  // namespace tilesmith
