// A folder to export into, and a shell to use the export from.
#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "base/files.h"
#include "base/hash.h"
#include "runner/process.h"
#include "support/environment.h"

namespace tilesmith::testing {

inline bool has_numpy() { return std::filesystem::exists("/usr/lib/python3/dist-packages/numpy"); }

class Export : public ::testing::Test {
 protected:
  std::filesystem::path path(const std::string& name) const { return folder_.path() / name; }
  std::string text_of(const std::string& name) const { return std::string(as_text(read_file(path(name)))); }
  nlohmann::json manifest(const std::string& folder) const {
    return nlohmann::json::parse(text_of(folder + "/manifest.json"));
  }

  // Returns what the command prints, and expects it to succeed.
  std::string shell(const std::string& command) const {
    const int status =
        std::system(fmt::format("cd {} && ({}) >printed 2>&1", shell_quoted(path("").string()), command).c_str());
    EXPECT_EQ(status, 0) << command << "\n" << text_of("printed");
    return text_of("printed");
  }

  std::string compile(const std::string& program, const std::string& libraries) const {
    return shell(
        fmt::format("cc -std=c99 -Wall -Wextra -pedantic -Werror -pthread -I. -x c {} -x none {} -lm -o program",
                    shell_quoted((source_folder() / "tests/deploy/programs" / program).string()), libraries));
  }

  std::map<std::string, std::string> digests(const std::string& folder) const {
    std::map<std::string, std::string> files;
    for (const auto& entry : std::filesystem::directory_iterator(path(folder))) {
      if (entry.is_regular_file()) files[entry.path().filename()] = digest(read_file(entry.path()));
    }
    return files;
  }

 private:
  TemporaryFolder folder_;
};

}  // namespace tilesmith::testing
