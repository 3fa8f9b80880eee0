// The stored form of a schedule: an array with an object for each step, such as
// {"step": "tile", "stage": 0, "axis": 1, "sizes": [2, 8]}.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "schedule/steps.h"

namespace tilesmith {

// The value of its "step" field.
std::string_view step_name(const Step& step);

// Equal steps give equal JSON, so its digest identifies a schedule.
nlohmann::json steps_to_json(const Steps& steps);
// On one line, as a trial stores it.
std::string steps_text(const Steps& steps);

// Throws UserError if the JSON is malformed.
Steps steps_from_json(const nlohmann::json& json);

}  // namespace tilesmith
