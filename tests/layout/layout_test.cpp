// The order of core/'s folders and the libraries that each may use, checked against the includes in the tree.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "base/files.h"
#include "support/environment.h"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// The start of a library's include paths, and the one folder of core/ that may use it.
const std::map<std::string, std::string> kSoleUsers = {
    {"llvm", "codegen"}, {"lld/", "codegen"},      {"onnx/", "onnx"},     {"google/protobuf/", "onnx"},
    {"xgboost", "cost"}, {"SQLiteCpp", "records"}, {"sqlite3", "records"}};

std::string text_of(const fs::path& file) { return std::string(as_text(read_file(file))); }

Names folder_order() {
  const std::string cmake = text_of(testing::source_folder() / "core/CMakeLists.txt");
  const std::string opening = "set(TILESMITH_CORE_FOLDERS";
  const size_t start = cmake.find(opening) + opening.size();
  std::istringstream words(cmake.substr(start, cmake.find(')', start) - start));
  Names order;
  for (std::string word; words >> word;) order.push_back(word);
  return order;
}

// `include` keeps its opening quote or bracket.
std::string fault_of(const Names& order, const std::string& folder, const std::string& include) {
  const std::string path = include.substr(1);
  if (include.front() == '"') {
    const auto used = std::ranges::find(order, path.substr(0, path.find('/')));
    if (used == order.end()) return "is not in a folder of core/";
    if (used > std::ranges::find(order, folder)) return "is in a later folder";
    if (folder == "runtime" && *used != folder) return "is out of reach";
    return {};
  }
  if (path.starts_with('Q') || path.starts_with("qcustomplot")) return "is Qt";
  for (const auto& [prefix, user] : kSoleUsers) {
    if (path.starts_with(prefix) && folder != user) return fmt::format("belongs to {}/", user);
  }
  return {};
}

Names faults_in(const Names& order, const std::string& folder, const std::string& source) {
  Names faults;
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("#include ")) continue;
    const std::string include = line.substr(line.find_first_of("<\""));
    if (const std::string fault = fault_of(order, folder, include); !fault.empty()) {
      faults.push_back(fmt::format("{} {}", include, fault));
    }
  }
  return faults;
}

TEST(Layout, EveryFolderOfCoreHasAPlaceInTheOrder) {
  const Names order = folder_order();
  for (const auto& entry : fs::directory_iterator(testing::source_folder() / "core")) {
    if (entry.is_directory()) EXPECT_THAT(order, ::testing::Contains(entry.path().filename().string()));
  }
}

TEST(Layout, CoreIncludesOnlyEarlierFoldersAndItsOwnLibraries) {
  const Names order = folder_order();
  const fs::path core = testing::source_folder() / "core";
  int files = 0;
  for (const auto& entry : fs::recursive_directory_iterator(core)) {
    const fs::path extension = entry.path().extension();
    if (extension != ".h" && extension != ".cpp" && extension != ".c") continue;
    const fs::path file = entry.path().lexically_relative(core);
    EXPECT_THAT(faults_in(order, file.begin()->string(), text_of(entry.path())), IsEmpty()) << "core/" << file.string();
    ++files;
  }
  EXPECT_GT(files, 0);
}

TEST(Layout, TheCheckFindsEachKindOfFault) {
  const Names order = folder_order();
  EXPECT_THAT(faults_in(order, "tasks", "#include <vector>\n#include \"base/error.h\"\n"), IsEmpty());
  EXPECT_THAT(faults_in(order, "codegen", "#include <llvm/IR/Module.h>\n"), IsEmpty());
  EXPECT_THAT(faults_in(order, "base", "#include \"tasks/program.h\"\n"), ElementsAre(HasSubstr("later folder")));
  EXPECT_THAT(faults_in(order, "runtime", "#include \"base/error.h\"\n"), ElementsAre(HasSubstr("out of reach")));
  EXPECT_THAT(faults_in(order, "tune", "#include \"../ui/jobs.h\"\n"), ElementsAre(HasSubstr("not in a folder")));
  EXPECT_THAT(faults_in(order, "session", "#include <QString>\n"), ElementsAre(HasSubstr("is Qt")));
  EXPECT_THAT(faults_in(order, "deploy", "#include <llvm/IR/Module.h>\n"), ElementsAre(HasSubstr("codegen/")));
}

}  // namespace
}  // namespace tilesmith
