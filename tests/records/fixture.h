// A store in a folder of its own, and short ways to fill it.
#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "base/files.h"
#include "records/exchange.h"
#include "schedule/steps_json.h"
#include "tasks/registry.h"

namespace tilesmith::testing {

inline Program program_of(std::string_view workload) { return workload_program(WorkloadRegistry().find(workload)); }

// What a call throws, or "" if it returns.
inline std::string error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const UserError& error) {
    return error.what();
  }
  return "";
}

inline std::string exported(const Store& store, const TrialFilter& filter = {}) {
  std::ostringstream out;
  export_records(store, filter, out);
  return out.str();
}

inline ImportReport import_text(Store& store, const std::string& text) {
  std::istringstream in(text);
  return import_records(store, in, "lines.jsonl");
}

class StoreFixture : public ::testing::Test {
 protected:
  std::filesystem::path path(const std::string& name = "records.db") const { return folder.path() / name; }

  RunId begin(Store& store, const Platform& where) const {
    return store.begin_run(
        {.kind = "tune", .label = "matmul", .platform = where, .models = {store.add_model(program)}});
  }

  // A time of 0 is a crash.
  Trial trial(RunId run, double ms, TrialOrigin origin = TrialOrigin::Mutation, bool improved = false) {
    Trial result;
    result.run = run;
    result.status = ms > 0 ? TrialStatus::Ok : TrialStatus::Crash;
    result.reason = ms > 0 ? "" : "signal 11";
    result.origin = origin;
    result.ms = ms;
    result.improved = improved;
    result.task = key;
    result.platform = platform;
    result.steps = steps_to_json({step::Tile{StageId(0), 0, {++tile_}}}).dump();
    result.choices = {{"0.rows", tile_}};
    result.code = "code " + std::to_string(tile_);
    if (ms > 0) result.samples_ms = {ms, ms * 1.5};
    return result;
  }

  // A default of 4 ms, a best of 2 ms, a lucky trial of 1 ms and a crash.
  std::vector<TrialId> fill(Store& store) {
    const RunId run = begin(store, platform);
    std::vector<TrialId> ids{store.add_trial(trial(run, 4, TrialOrigin::Default, true)),
                             store.add_trial(trial(run, 2, TrialOrigin::Descent, true)), store.add_trial(trial(run, 1)),
                             store.add_trial(trial(run, 0))};
    store.add_estimate(run, {0.5, 2, 2.0});
    store.end_run(run, 1.5, "time");
    return ids;
  }

  TemporaryFolder folder;
  Program program = program_of("matmul(8,16,4)");
  std::string key = program.tasks[0].key;
  Platform platform{"x86_64-linux-gnu:haswell", 2, 1};

 private:
  int64_t tile_ = 0;
};

}  // namespace tilesmith::testing
