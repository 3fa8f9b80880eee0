// Words for the sizes that a model leaves open.
#pragma once

#include <string>

#include "graph/model.h"

namespace tilesmith {

// A line for each open name, however many inputs have it, and for each input with a size that has none.
std::string open_sizes_text(const ImportedModel& model);

}  // namespace tilesmith
