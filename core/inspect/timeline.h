// One run of a model: what each thread does when, what the calls add up to, and the memory that each needs.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "deploy/loaded_model.h"
#include "inspect/timing.h"
#include "records/records.h"

namespace tilesmith {

struct ImportedModel;

// A call may compute several nodes, whose times cannot be told apart. It counts for the one with the most work.
struct TimelineCall {
  std::string key;  // these two are its task's
  std::string name;
  std::string op;       // of that node; the task's name if there is none
  std::string node;     // its name
  Time time;            // over all runs
  double begin_ms = 0;  // in the traced run
  double end_ms = 0;
  int64_t live_bytes = 0;  // of the workspace
};

struct Total {
  std::string name;  // "Conv", or "encoder/layer.0"
  int depth = 0;     // the scopes in the list that hold this one
  std::vector<int> calls;
  Time time;
  double share = 0;          // of all calls, from 0 to 1
  size_t outer_letters = 0;  // of its name, which those scopes have said

  std::string short_name() const { return name.substr(outer_letters); }
};

struct ModelMemory {
  int64_t weights = 0;    // as packed
  int64_t workspace = 0;  // as planned
  int64_t peak_live = 0;  // the most that any call needs of it
  int64_t threads = 0;    // their own scratch
  int64_t callers = 0;    // the inputs and outputs
  int64_t state = 0;      // at its capacity

  int64_t total() const { return weights + workspace + threads + callers + state; }
};

struct Timeline {
  std::string schedules;  // schedules_digest() of those that ran
  Time time;              // of a whole run
  bool busy = false;
  Time traced;  // of the one that is shown
  RunTrace trace;
  std::vector<double> thread_use;   // for each thread, the share of that run in which it worked
  std::vector<TimelineCall> calls;  // follows Program::calls
  std::vector<Total> by_operator;   // the largest first
  std::vector<Total> by_scope;      // likewise, and each followed by those inside it
  ModelMemory memory;
  NamedSizes sizes = {};  // of the run, if they vary
};

// `imported` is null for a workload. This leaves `schedules` and `sizes` empty.
Timeline make_timeline(const Program& program, const ImportedModel* imported, const BuiltLibrary& library, int threads,
                       const ModelTiming& timing, RunTrace trace);

// "This run took 19.9 ms, the median of 9 traced ones. Its 2 threads worked for 97% of it."
std::string summary_text(const Timeline& timeline);
// "Weights 97.4 MiB, workspace 7.66 MiB, ..."
std::string summary_text(const ModelMemory& memory);

nlohmann::ordered_json to_json(const Timeline& timeline);
// In the Trace Event format, which Perfetto and chrome://tracing open.
std::string trace_events(const Timeline& timeline);

}  // namespace tilesmith
