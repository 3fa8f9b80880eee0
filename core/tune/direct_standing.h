// Where a task stands while Winograd is turned off. The store keeps one standing, over all trials, and it stays right
// for those who use Winograd. This is a view of it that hides the trials that do.
#pragma once

#include <map>
#include <string>

#include "records/store.h"

namespace tilesmith {

bool uses_winograd(const Trial& trial);

// Without `winograd`, a best that uses it gives way to the direct trial with the lowest time, a default to the latest
// direct default, and a pin to none. The counts stay those of all trials.
Standing usable_standing(const Store& store, const std::string& task, const Platform& platform, bool winograd);
std::map<Platform, Standing> usable_standings(const Store& store, const std::string& task, bool winograd);

}  // namespace tilesmith
