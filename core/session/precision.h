// What follows from opening a model with a precision below float32.
#pragma once

#include <optional>
#include <string>

#include "inspect/tensor_check.h"
#include "session/model.h"
#include "session/settings.h"

namespace tilesmith {

// Whether the model's products were asked to round their operands. A workload's never do.
bool rounds_products(const Model& model);

// How far its outputs may be from another build's or runtime's, unless the user says otherwise.
Tolerance default_tolerance(const Model& model);

// Why the precision will not make the model faster, if that is known. It asks no runner what its CPU is.
std::optional<std::string> precision_notice(const Model& model, const Settings& settings);

}  // namespace tilesmith
