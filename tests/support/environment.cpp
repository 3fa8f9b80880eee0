#include "support/environment.h"

#include <cstdlib>

#include "base/files.h"

namespace tilesmith::testing {

std::filesystem::path source_folder() { return TILESMITH_SOURCE_FOLDER; }

std::filesystem::path built_program(std::string_view name) { return program_folder() / name; }

std::optional<std::filesystem::path> test_data_folder() {
  const char* folder = std::getenv("TILESMITH_TEST_DATA");
  if (folder == nullptr || *folder == '\0') return std::nullopt;
  return std::filesystem::absolute(folder);
}

}  // namespace tilesmith::testing
