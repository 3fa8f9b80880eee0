// Rows that both the Store and an import read and write. Each function is called inside a transaction.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "records/database.h"
#include "records/records.h"

namespace tilesmith {

struct Task;

// Compact JSON, with a replacement character for each byte that is not UTF-8.
std::string json_line(const nlohmann::json& json);

// Refuses JSON that is nested deeply enough to overflow the stack of the code that then walks it.
nlohmann::json parse_shallow(std::string_view text);

nlohmann::json task_definition(const Task& task);
// Throws UserError if the definition is malformed or is another task's.
Task task_from_definition(const nlohmann::json& definition, const std::string& key);

// From the columns target, threads and revision.
Platform read_platform(Database::Query& row);
int64_t put_platform(Database& database, const Platform& platform);

// A reader leaves a store of version 2 or less as it is, without the tables of sizes.
bool has_size_tables(Database& database);

// A task that is there already changes only by gaining a definition, or its sizes.
void put_task(Database& database, const StoredTask& task, const std::optional<std::string>& definition);
std::optional<std::string> stored_definition(Database& database, const std::string& key);

std::string model_digest(const StoredModel& model);
// Its tasks exist.
ModelId put_model(Database& database, const StoredModel& model);

// A run whose uid is there already is replaced if `run` was updated later. Its count of trials is not read.
RunId put_run(Database& database, const StoredRun& run, const std::vector<EstimatePoint>& estimates = {});

// Counts the trial in its run and standing, but makes it the best only if there is none, or if it is a default that is
// faster. Its uid is new.
TrialId put_trial(Database& database, const Trial& trial);

}  // namespace tilesmith
