// The files of an export that people read. Names from the model stay text in each of them.
#pragma once

#include <string>
#include <vector>

#include "deploy/export.h"

namespace tilesmith {

struct ExportText {
  std::string file;
  std::string content;  // its first line names Tilesmith
};

// The header, the example, its CMakeLists.txt and the Python module.
std::vector<ExportText> source_texts(const Program& program, const ExportSummary& summary, const Target& target);

std::string manifest_text(const Program& program, const std::vector<ShippedSchedule>& schedules,
                          const ExportSummary& summary, const Target& target);

}  // namespace tilesmith
