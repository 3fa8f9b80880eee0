// OpenMP reads its variables once, when it is loaded, so each case is a new process.
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "cost/model.h"
#include "target/affinity.h"

namespace tilesmith {
namespace {

// Whether the mask is whole at the start, on the thread that trains, and on another that predicts.
bool keeps_cpus(size_t count) {
  bool kept = allowed_cpus().size() == count;
  CostModel model;
  const Features features{.analytic_ms = 1};
  model.add("task", features, features, 1);
  model.train();
  kept = kept && allowed_cpus().size() == count;
  std::thread([&] {
    model.predict(features, std::vector{features});
    kept = kept && allowed_cpus().size() == count;
  }).join();
  return kept;
}

TEST(Affinity, OpenMpsVariablesPinNoThread) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // The new process runs this test from its start, and must keep the count that it inherits.
  setenv("TILESMITH_TEST_CPUS", std::to_string(allowed_cpus().size()).c_str(), 0);
  const size_t count = std::stoul(std::getenv("TILESMITH_TEST_CPUS"));
  const std::string one = std::to_string(allowed_cpus().back());
  for (const auto& [variable, value] : {std::pair<const char*, std::string>("OMP_PROC_BIND", "true"),
                                        {"OMP_PLACES", "{" + one + "}"},
                                        {"GOMP_CPU_AFFINITY", one}}) {
    setenv(variable, value.c_str(), 1);
    EXPECT_EXIT(std::_Exit(keeps_cpus(count) ? 0 : 1), ::testing::ExitedWithCode(0), "") << variable;
    unsetenv(variable);
  }
}

}  // namespace
}  // namespace tilesmith
