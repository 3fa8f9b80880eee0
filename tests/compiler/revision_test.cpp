// Records and the compile cache trust kCodegenRevision to change whenever the same steps give other code. So
// code_digests.jsonl keeps fixed DAGs and steps, with digests of their code under one revision.
#include <fmt/format.h>

#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <span>

#include "base/files.h"
#include "base/hash.h"
#include "codegen/compile.h"
#include "compiler/harness.h"
#include "compute/dag_json.h"
#include "loops/lower.h"
#include "schedule/steps_json.h"
#include "search/space.h"
#include "support/environment.h"

namespace tilesmith::test {
namespace {

using nlohmann::json;

// One that the file lacks is added by a refresh.
const std::pair<std::string, std::string> kWorkloads[] = {
    {"product", "input A[37, 300]\nconst B[300, 200]\nC[i, j] = sum(k) A[i, k] * B[k, j]\nY[i, j] = max(C[i, j], 0)"},
    {"padded convolution", "conv2d(1,9,9,3,20,5,stride=2,pad=2,const=W)"},
    {"winograd", "conv2d(1,16,16,64,64,3,pad=1,const=W)"},
    {"depthwise", "depthwise_conv2d(1,10,10,20,3,pad=1,const=W)"},
    {"softmax", "softmax(12,77)"},
    {"long sum", "input X[100000, 3]\nS[c] = sum(i) X[i, c]"},
    {"functions", "input X[21]\nY[i] = log(X[i]) + tanh(X[i]) / erf(X[i]) - sqrt(sin(X[i])) * round(X[i])"},
    {"integers",
     "input int8 X[9, 21]\ninput int64 I[5]\nY[i, j] = uint8(float32(int32(X[I[i], j]) / int32(I[i] % 7)))"},
};

// The rules and the random numbers are used only here, so that changing them changes no digest.
json new_case(const std::string& name, const std::string& workload) {
  const Dag dag = dag_of(workload);
  json schedules = json::array();
  std::mt19937_64 random(1);
  for (const char* cpu : {"znver3", "icelake-server", "aarch64-linux-gnu:neoverse-n1"}) {
    Target target = parse_target(cpu);
    target.threads = 2;
    const Space space(dag, target);
    const Result<Candidate> sampled = target.isa == Isa::Avx512 ? space.sample(random) : refuse("the default");
    schedules.push_back(
        {{"target", cpu}, {"steps", steps_to_json((sampled ? *sampled : space.default_candidate()).steps)}});
  }
  return {{"name", name}, {"dag", dag_to_json(dag)}, {"schedules", schedules}};
}

json digests_of(const json& entry) {
  json digests = {{"revision", kCodegenRevision}, {"llvm", TILESMITH_LLVM_VERSION}};
  const Dag dag = dag_from_json(entry["dag"]);
  for (const json& schedule : entry["schedules"]) {
    const ir::Kernel kernel = lower(*apply_steps(dag, steps_from_json(schedule["steps"])));
    const Target target = parse_target(schedule["target"].get<std::string>());
    digests["ir"].push_back(digest(kernel_llvm(kernel, target)));
    digests["object"].push_back(digest(compile_kernel(kernel, target, "kernel")));
  }
  return digests;
}

TEST(Revision, TheSameStepsGiveTheSameCodeUntilItIsRaised) {
  const std::filesystem::path file = tilesmith::testing::source_folder() / "tests/compiler/code_digests.jsonl";
  const bool refresh = std::getenv("TILESMITH_REFRESH") != nullptr;
  std::vector<json> entries;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) entries.push_back(json::parse(line));
  ASSERT_TRUE(refresh || entries.size() == std::size(kWorkloads)) << "run this test with TILESMITH_REFRESH=1";
  for (const auto& [name, workload] : std::span(kWorkloads).subspan(entries.size())) {
    entries.push_back(new_case(name, workload));
  }

  std::string refreshed;
  for (json& entry : entries) {
    const json now = digests_of(entry);
    const json kept = entry.value("digests", now);
    if (kept["revision"] == now["revision"]) {
      const std::string advice =
          fmt::format("the code of {} has changed: raise kCodegenRevision", entry["name"].dump());
      ASSERT_EQ(kept["ir"], now["ir"]) << advice;
      // Another build of LLVM may choose other instructions.
      ASSERT_TRUE(kept["llvm"] != now["llvm"] || kept["object"] == now["object"]) << advice;
    } else {
      ASSERT_TRUE(refresh) << "the revision has changed: run this test with TILESMITH_REFRESH=1";
    }
    entry["digests"] = now;
    refreshed += entry.dump() + "\n";
  }
  if (refresh) write_file(file, refreshed);
}

}  // namespace
}  // namespace tilesmith::test
