// What a store holds, as plain values. Tasks are named by their keys.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/id.h"
#include "base/shape.h"
#include "compute/affine.h"

namespace tilesmith {

using TrialId = Id<struct TrialTag>;  // ids rise in the order of commits, and are never reused
using RunId = Id<struct RunTag>;
using ModelId = Id<struct ModelTag>;

struct Target;

// The conditions under which a time holds. Times from different platforms are never ranked together.
struct Platform {
  static constexpr int kTvmRevision = 0;

  std::string target;  // Target::name(), or TVM's target string
  int threads = 1;
  int revision = 1;  // kCodegenRevision, or kTvmRevision

  bool from_tvm() const { return revision == kTvmRevision; }
  auto operator<=>(const Platform&) const = default;
};

// The platform of code that this build makes for `target`.
Platform platform_of(const Target& target);
std::string to_text(const Platform& platform);  // "x86_64-linux-gnu:znver3, 2 threads, revision 1"

double unix_seconds();  // now

using NamedSizes = std::map<std::string, int64_t>;
std::string to_text(const NamedSizes& sizes);  // "batch=1, length=128"

struct StoredTask {
  std::string key;
  std::string name;
  double flops = 0;
  bool has_reduction = true;
  bool from_tvm = false;  // then there is no DAG, and the key is TVM's
  NamedSizes sizes = {};  // if its sizes vary: those at which its trials are timed
};

// A model or a named workload, as the tasks that it calls.
struct StoredModel {
  struct Entry {
    std::string task;
    int64_t weight = 0;
  };

  ModelId id;
  std::string name;
  std::vector<Entry> tasks;
};

// One call of the tuner, one measurement by hand, or one imported log.
struct StoredRun {
  RunId id;
  std::string uid;    // the same in every store
  std::string kind;   // "tune", "manual" or "tvm"
  std::string label;  // the models' names, or the log's
  Platform platform;
  std::vector<ModelId> models;
  std::string options = "{}";  // JSON
  double started = 0;          // seconds since 1970
  double seconds = 0;          // so far, without pauses
  int64_t trials = 0;
  std::string ended;   // why it ended; empty while it runs, and for ever if it was killed
  double updated = 0;  // when it last committed, in seconds since 1970
};

// A point on the curve of a run's estimate for its models.
struct EstimatePoint {
  double seconds = 0;
  int64_t trials = 0;
  double ms = 0;
};

enum class TrialStatus { Ok, BuildError, BuildTimeout, Crash, RunTimeout, WrongAnswer, Error };

// How the schedule was found.
enum class TrialOrigin { Default, Random, Mutation, Crossover, Descent, Transfer, Manual, Tvm };

std::string_view to_string(TrialStatus status);  // "ok", "build_error", ...
std::string_view to_string(TrialOrigin origin);  // "default", "random", ...
std::optional<TrialStatus> parse_trial_status(std::string_view name);
std::optional<TrialOrigin> parse_trial_origin(std::string_view name);

// As much of a trial as a table or a plot needs.
struct TrialRow {
  TrialId id;
  RunId run;
  TrialStatus status = TrialStatus::Ok;
  TrialOrigin origin = TrialOrigin::Manual;
  std::string reason;  // why it failed
  // Corrected for the machine's drift, so it compares with the task's other trials. 0 if it failed.
  double ms = 0;
  std::optional<double> predicted_ms;  // what the cost model expected beforehand
  double seconds = 0;                  // into its run
  // It became the task's best. A trial without this mark can have a lower time, which retiming did not bear out.
  bool improved = false;
};

struct Trial : TrialRow {
  std::string uid;  // the same in every store; add_trial makes it
  std::string task;
  Platform platform;
  std::string steps = "[]";                // steps_to_json(), or TVM's steps as its log has them
  std::map<std::string, int64_t> choices;  // Candidate::departures, if the search made the schedule
  std::vector<double> samples_ms;          // as timed
  std::vector<double> reference_ms;        // the then best schedule's samples, timed beside these
  double created = 0;                      // seconds since 1970
  std::string details = "{}";              // JSON: for a TVM trial, the rest of its line
  std::string code;                        // a digest of the machine code, if it was built
};

// Where a task stands on one platform. An id is not valid, and its time is 0, while there is no such trial.
struct Standing {
  int64_t trials = 0;
  int64_t failures = 0;
  TrialId default_trial;
  TrialId best;
  TrialId pinned;    // export uses it in place of the best
  TrialId baseline;  // what the user compares against
  // All of a task's times are rescaled together when a run has a better measure of the machine's speed.
  // A reader that keeps rows reads them again when `default_ms` has changed.
  double default_ms = 0;
  double best_ms = 0;
  double pinned_ms = 0;

  TrialId chosen() const { return pinned.valid() ? pinned : best; }
  double chosen_ms() const { return pinned.valid() ? pinned_ms : best_ms; }
};

// Selects trials. An empty field selects all.
struct TrialFilter {
  std::optional<std::string> task;
  std::optional<ModelId> model;
  std::optional<std::string> target;
  std::optional<Platform> platform;
  std::optional<RunId> run;
  TrialId after;  // only later ids: for reading what is new
  std::optional<int64_t> limit;
};

// What a user answered when asked for a model's symbolic sizes. The fields are those of ImportOptions.
struct RememberedSizes {
  std::map<std::string, int64_t> dims;
  std::map<std::string, Shape> shapes;
  std::map<std::string, Interval> dim_ranges = {};
  std::map<std::string, std::vector<Interval>> shape_ranges = {};
  std::map<std::string, std::vector<int64_t>> typical = {};
  std::vector<std::pair<std::string, std::string>> states = {};
  bool operator==(const RememberedSizes&) const = default;
};

}  // namespace tilesmith
