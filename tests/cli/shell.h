// Runs shell commands as a user would: in a folder and a home of their own, with the built programs on the PATH.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "base/files.h"

namespace tilesmith::testing {

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;
};

class Shell : public ::testing::Test {
 protected:
  std::filesystem::path path(const std::string& name) const { return folder_.path() / name; }
  std::string text_of(const std::string& name) const { return std::string(as_text(read_file(path(name)))); }

  // The script ends at the first command that fails. $SOURCE is the source tree.
  Outcome run(const std::string& script) const;
  // These two expect success, and give standard output.
  std::string output(const std::string& script) const;
  nlohmann::json json(const std::string& command) const { return nlohmann::json::parse(output(command + " --json")); }

 private:
  TemporaryFolder folder_;
};

}  // namespace tilesmith::testing
