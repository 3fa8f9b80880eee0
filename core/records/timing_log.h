// What a store keeps of timings that were taken in turns: comparisons of two trials, and benchmarks of whole models.
// Unlike a trial's corrected time, these are never rescaled. Each list has a time for each turn.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "records/store.h"

namespace tilesmith {

struct StoredComparison {
  TrialId first;
  TrialId second;
  bool in_model = false;  // or else each kernel ran alone
  std::vector<double> first_ms;
  std::vector<double> second_ms;
  double created = 0;  // seconds since 1970; if 0, add_comparison() sets it
};

void add_comparison(Store& store, StoredComparison comparison);
// The latest, turned so that its sides are as asked for.
std::optional<StoredComparison> last_comparison(const Store& store, TrialId first, TrialId second);

// Another runtime that took the same turns.
struct StoredPeer {
  std::string name;
  std::string version;
  std::string setting;
  std::vector<double> turns_ms;
  double p50_ms = 0;
  bool matches = false;  // its outputs and ours
  int64_t memory_bytes = 0;
  std::map<std::string, double> shares;       // of its time, by task, over all calls
  std::map<std::string, double> our_ms = {};  // of one call of each of those tasks, in the same turns
};

struct StoredBenchmark {
  Platform platform;
  std::string schedules;           // a digest of the chosen ones
  std::vector<double> default_ms;  // empty if they were the defaults
  std::vector<double> chosen_ms;
  double default_p50_ms = 0;  // these three are over single runs
  double p50_ms = 0;
  double p99_ms = 0;
  bool busy = false;
  double created = 0;
  std::vector<StoredPeer> peers;

  // Where sizes vary: those of the figures above, and the same figures at each typical size, least work first.
  NamedSizes sizes = {};
  std::vector<StoredBenchmark> by_size = {};
};

void add_benchmark(Store& store, const Program& program, const StoredBenchmark& benchmark);
// Of a model with this name and these tasks, on any platform, oldest first.
std::vector<StoredBenchmark> benchmarks_of(const Store& store, const Program& program);

// Adds those of `source`, whose trials and models `store` has. Both are inside a transaction.
void merge_timing_log(Store& store, const Store& source);

}  // namespace tilesmith
