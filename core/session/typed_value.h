// A small input's value as numbers that the user types, where a tensor file would be a detour.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "session/model.h"

namespace tilesmith {

// Whether it is such as "16000", "true" or "0.5, 0.5, 1".
bool is_typed_value(std::string_view text);

// It has the type and shape of the model's input, and a single number fills it. While those are not known, whole
// numbers are int64, others float32, and one alone is a scalar. Throws UserError if the numbers do not fit the input.
TensorData typed_value(const Model& model, const std::string& input, std::string_view text);

}  // namespace tilesmith
