#include <gmock/gmock.h>

#include "cli/shell.h"
#include "support/models.h"

namespace tilesmith::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using Report = Shell;

TEST_F(Report, HasEachPartLoadsNothingAndKeepsNamesAsText) {
  ModelBuilder model;
  const std::string input = model.input("<img src=x onerror=\"go()\">", {8, 24});
  model.node("MatMul", {input, model.weights({24, 20})}, {"a&b</table>"}, {});
  model.output("a&b</table>");
  write_file(path("<i>.onnx"), model.bytes());
  output("tilesmith tune '<i>.onnx' --threads 1 --trials 3");
  output("tilesmith report '<i>.onnx' --threads 1 --time 0.1s -o report.html");

  const std::string page = text_of("report.html");
  for (const char* part :
       {"<h2>Speed", "<h2>Machine and model", "<path ", "matmul 8x24&#62;20", "<h2>Findings", "<h2>Totals and memory",
        "1 thread", "<h1>&#60;i&#62;", "&#60;img src=x onerror=&#34;go()&#34;&#62;", "a&#38;b&#60;/table&#62;"}) {
    EXPECT_THAT(page, HasSubstr(part));
  }
  for (const char* part : {"<img", "<i>", "<script", "<link", "http:", "https:", "url("})
    EXPECT_THAT(page, Not(HasSubstr(part)));
  const auto benchmark = json("tilesmith bench '<i>.onnx' --threads 1 --history")["benchmarks"];
  ASSERT_EQ(benchmark.size(), 1);
  EXPECT_THAT(page, HasSubstr("p99"));
}

}  // namespace
}  // namespace tilesmith::testing
