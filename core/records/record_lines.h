// The exchange format: a trial as one JSON object, written from a store and added to another.
// resources/docs/records.md lists the fields.
#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <set>

#include "records/store.h"

namespace tilesmith {

constexpr int kRecordFormat = 1;

// Make and use one inside a single transaction, so that it sees one state of the store.
class RecordWriter {
 public:
  // A distilled line leaves out what differs between stores or grows with a run.
  RecordWriter(const Store& store, bool distilled);

  nlohmann::json line(const Trial& trial);
  // What the lines so far did not need: tasks and runs without trials, and other models. It has the form of a line's
  // "define" field.
  nlohmann::json remaining_definitions();

 private:
  void define_task(const std::string& key, nlohmann::json& definitions);
  nlohmann::json model_json(ModelId id, nlohmann::json& definitions);
  void define_run(RunId id, nlohmann::json& definitions);

  const Store& store_;
  bool distilled_;
  std::map<std::string, StoredTask> tasks_;
  std::map<ModelId, StoredModel> models_;
  std::map<RunId, StoredRun> runs_;
  std::map<Platform, std::map<std::string, Standing>> standings_;
  std::set<std::string> defined_tasks_;
  std::set<RunId> defined_runs_;
};

// A line or a part of one, checked, so that storing it can fail only through a fault of the store.
struct Definitions {
  struct DefinedTask {
    StoredTask task;
    std::optional<std::string> definition;
  };
  struct DefinedRun {
    StoredRun run;
    std::vector<StoredModel> models;
    std::vector<EstimatePoint> estimates;
  };

  std::vector<DefinedTask> tasks;
  std::vector<StoredModel> models;
  std::vector<DefinedRun> runs;
};

struct Record {
  Trial trial;
  std::string task_name;
  NamedSizes task_sizes;
  std::string run_uid;  // empty for a line of a TVM log
  bool best = false;
  bool pinned = false;
  bool baseline = false;
  Definitions definitions;
};

// These throw UserError or nlohmann::json::exception.
Definitions parse_definitions(const nlohmann::json& json);
Record parse_record(const nlohmann::json& line);
Record parse_tvm_record(const nlohmann::json& line);

}  // namespace tilesmith
