// The Export page's choices, in the words of the command line.
#pragma once

#include <string>

#include "session/deployment.h"

namespace tilesmith::ui {

// The shell command that writes the same export. Values that were bound with --const appear as NAME=FILE.
std::string exportCommand(const Settings& settings, const Model& model, const ExportRequest& request);

}  // namespace tilesmith::ui
