// Keeps the manual and the programs in step.
#include <gmock/gmock.h>

#include <map>
#include <regex>
#include <set>
#include <sstream>

#include "cli/shell.h"
#include "support/environment.h"

namespace tilesmith::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::HasSubstr;

std::string source_text(const fs::path& file) { return std::string(as_text(read_file(source_folder() / file))); }

std::vector<fs::path> pages() {
  std::vector<fs::path> found{source_folder() / "README.md"};
  for (const auto& entry : fs::directory_iterator(source_folder() / "resources/docs")) {
    if (entry.path().extension() == ".md") found.push_back(entry.path());
  }
  return found;
}

// The first group of each match.
std::set<std::string> matches(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), std::sregex_token_iterator()};
}

// The lines of the blocks that are fenced as ```sh.
std::string shell_lines(const std::string& page) {
  std::istringstream lines(page);
  std::string script;
  bool inside = false;
  for (std::string line; std::getline(lines, line);) {
    if (inside && line != "```") script += line + "\n";
    inside = line == "```sh" || (inside && line != "```");
  }
  return script;
}

class Manual : public Shell {
 protected:
  // By command, such as "tune" or "records merge".
  std::map<std::string, std::set<std::string>> options_by_command(const std::string& path = "") const {
    const std::string help = output("tilesmith " + path + " --help");
    const size_t list = help.find("Commands:");
    if (list == std::string::npos) return {{path, matches(help, "\n  (?:-[a-z],)?(--[a-z-]+)")}};
    std::map<std::string, std::set<std::string>> all;
    for (const std::string& name : matches(help.substr(list, help.find("\n\n", list) - list), "\n  ([a-z]+)")) {
      all.merge(options_by_command(path.empty() ? name : path + " " + name));
    }
    return all;
  }

  // In an empty folder with the sample as model.onnx, and with tuning and timing cut short.
  void run_page(const std::string& page) const { run_script(shell_lines(source_text("resources/docs/" + page))); }
  void run_script(const std::string& script) const {
    ASSERT_THAT(script, HasSubstr("tilesmith "));
    output(R"(cp "$SOURCE/resources/sample/sample.onnx" model.onnx
      tilesmith() {
        case $1 in
          tune) command tilesmith "$@" --trials 16 --no-confirm ;;
          bench) command tilesmith "$@" --time 50ms ;;
          *) command tilesmith "$@" ;;
        esac
      }
      set -x
      )" + script);
  }
};

TEST_F(Manual, TheTutorialRuns) { run_page("tutorial.md"); }
TEST_F(Manual, TheCommandsPageRuns) { run_page("commands.md"); }
TEST_F(Manual, TheDeployingPageRuns) { run_page("deploying.md"); }
TEST_F(Manual, TheWorkloadsPageRuns) { run_page("workloads.md"); }

// Those that need another machine are left to the tests of ssh and Slurm.
TEST_F(Manual, TheIndentedCommandsOfAllPagesRun) {
  std::set<std::string> lines;
  for (const fs::path& page : pages()) lines.merge(matches(source_text(page), "\n    (tilesmith [a-z]+ model.onnx.*)"));
  std::string script;
  for (const std::string& line : lines) {
    if (!std::regex_search(line, std::regex("--(runner|slurm|dim|shape|const|input|strict|against)")))
      script += line + "\n";
  }
  run_script(script);
}

TEST_F(Manual, EveryCommandAndOptionIsDescribedAndNoPageInventsOne) {
  const auto commands = options_by_command();
  EXPECT_GT(commands.size(), 12);
  const std::string reference = source_text("resources/docs/commands.md");
  const std::set<std::string> described = matches(reference, "(--[a-z-]+)");
  const std::string man_page = source_text("packaging/man/tilesmith.1");
  for (const auto& [command, options] : commands) {
    EXPECT_THAT(reference, HasSubstr("`" + command));
    EXPECT_THAT(man_page, HasSubstr(command.substr(command.find(' ') + 1)));
    for (const std::string& option : options) EXPECT_THAT(described, Contains(option)) << command;
  }

  for (const fs::path& page : pages()) {
    for (const std::string& line : matches(source_text(page), "(?:\n|\n    |`|\\$ )tilesmith ([a-z][^\n`#|;]*)")) {
      const auto command =
          std::ranges::find_if(commands, [&](const auto& entry) { return line.starts_with(entry.first); });
      if (command == commands.end()) {
        EXPECT_EQ(line, "records") << page;
        continue;
      }
      const std::string unquoted = std::regex_replace(line, std::regex("'[^']*'|\"[^\"]*\""), "");
      for (const std::string& option : matches(unquoted, " (--[a-z-]+)")) {
        EXPECT_THAT(command->second, Contains(option)) << page << ": " << line;
      }
    }
  }
}

TEST_F(Manual, EveryPageIsInTheIndexAndEveryLinkLeadsSomewhere) {
  const std::string index = source_text("resources/docs/index.md");
  for (const fs::path& page : pages()) {
    const std::string name = page.filename().string();
    if (name != "README.md" && name != "index.md") EXPECT_THAT(index, HasSubstr("(" + name + ")"));
    for (const std::string& link : matches(source_text(page), R"(\]\(([\w./-]+\.[a-z]+)(?:#[\w-]+)?\))")) {
      EXPECT_TRUE(fs::exists(page.parent_path() / link)) << page << " links to " << link;
    }
  }
}

TEST_F(Manual, EveryNamedWorkloadIsListedWithItsParameters) {
  const std::string page = source_text("resources/docs/workloads.md");
  const nlohmann::json listed = json("tilesmith workloads");
  for (const nlohmann::json& workload : listed["workloads"])
    EXPECT_THAT(page, HasSubstr(workload["signature"].get<std::string>()));
}

}  // namespace
}  // namespace tilesmith::testing
