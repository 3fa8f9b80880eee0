// The manual's operator tables are generated from the operators' own. TILESMITH_REFRESH=1 rewrites them.
#include <gtest/gtest.h>

#include <cstdlib>
#include <sstream>

#include "base/files.h"
#include "ops/operator.h"
#include "support/environment.h"

namespace tilesmith::testing {
namespace {

constexpr std::string_view kMarker =
    "<!-- The rest is generated: TILESMITH_REFRESH=1 ctest --test-dir build -R OperatorManual -->\n";

std::string quoted_words(std::string_view text) {
  std::istringstream words{std::string(text)};
  std::string result;
  for (std::string word; words >> word;) result += fmt::format("{}`{}`", result.empty() ? "" : ", ", word);
  return result;
}

std::string operator_tables() {
  std::string text;
  for (const OperatorFamily& family : operator_families()) {
    text += fmt::format("\n## {}\n\n| Operator | From opset | Attributes | Notes |\n|---|---|---|---|\n", family.title);
    for (const Operator& op : family.operators) {
      text += fmt::format("| {} | {} | {} | {} |\n", op.name, op.since, quoted_words(op.attributes), op.limits);
    }
  }
  return text;
}

TEST(OperatorManual, ListsWhatTheCodeImplements) {
  const std::filesystem::path path = source_folder() / "resources/docs/operators.md";
  const Bytes bytes = read_file(path);
  const std::string page(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const size_t marker = page.find(kMarker);
  ASSERT_NE(marker, std::string::npos);
  const std::string current = page.substr(0, marker + kMarker.size()) + operator_tables();
  if (std::getenv("TILESMITH_REFRESH") != nullptr) return write_file(path, current);
  EXPECT_EQ(page, current);
}

TEST(OperatorManual, NoOperatorIsDefinedTwice) {
  for (const OperatorFamily& family : operator_families()) {
    for (const Operator& op : family.operators) EXPECT_EQ(find_operator(op.name), &op) << op.name;
  }
}

}  // namespace
}  // namespace tilesmith::testing
