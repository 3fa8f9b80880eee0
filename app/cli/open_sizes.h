// The message for models that leave sizes open.
#pragma once

#include <vector>

#include "arguments.h"
#include "session/model.h"

namespace tilesmith::cli {

// Throws UserError if any model has an open size, unless one has something unsupported that --partial does not excuse.
// It ends with the user's own command and the options that it lacks, where sizes are found that the models open with.
void require_sizes(const Arguments& arguments, const std::vector<ModelPtr>& models);

}  // namespace tilesmith::cli
