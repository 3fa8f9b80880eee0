// What a store's trials can teach a task that they do not belong to, or a cost model.
#pragma once

#include <string>
#include <vector>

#include "cost/model.h"
#include "records/store.h"
#include "search/similarity.h"

namespace tilesmith {

// A stored task's best trial on one platform.
struct Precedent {
  std::string task;
  std::string name;
  Platform platform;
  TrialId trial;
  Signature signature;
  Picks choices;  // empty for a schedule made by hand
};

// Of the tasks that have been searched, on every platform.
std::vector<Precedent> load_precedents(const Store& store, bool winograd = true);

// Those of similar tasks, or of the same task on other platforms, nearest first.
std::vector<const Precedent*> nearest_precedents(const std::vector<Precedent>& precedents, const std::string& task,
                                                 const Signature& signature, const Platform& platform, size_t count);

// Adds a task's latest trials on the target's platform to the model, up to `count`.
void warm_model(CostModel& model, const Store& store, const Task& task, const Target& target, bool cold_weights,
                size_t count);

}  // namespace tilesmith
