// Where tests find the source tree, the built programs and the public models.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace tilesmith::testing {

std::filesystem::path source_folder();
std::filesystem::path built_program(std::string_view name);

// The folder named by TILESMITH_TEST_DATA, which holds models/ and tvm-logs/. Without it, a test skips itself.
std::optional<std::filesystem::path> test_data_folder();

}  // namespace tilesmith::testing
