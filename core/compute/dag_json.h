// The stored form of a DAG.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "compute/dag.h"

namespace tilesmith {

nlohmann::json dag_to_json(const Dag& dag);

// Throws UserError if the JSON is malformed or the DAG does not verify.
Dag dag_from_json(const nlohmann::json& json);

// A digest of everything but the names of tensors, stages and axes: a task's key.
std::string structural_key(const Dag& dag);

}  // namespace tilesmith
