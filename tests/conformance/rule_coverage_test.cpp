// A rule that stopped working would only make models slower. So each must be seen to fire, and none may fall back.
#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "conformance/stored_case.h"
#include "schedule/steps_json.h"
#include "schedule/text.h"
#include "search/space.h"
#include "session/model.h"
#include "support/environment.h"
#include "tasks/registry.h"

namespace tilesmith::testing {
namespace {

using ::testing::IsSupersetOf;

// What the default schedules of some tasks do, on each instruction set.
struct Coverage {
  std::set<std::string> steps;
  std::set<DecisionKind> decisions;  // that had a choice
  std::set<std::string> labels;

  void add(const std::string& name, const Dag& dag) {
    for (const auto& [cpu, threads] :
         {std::pair("haswell", 2), {"skylake-avx512", 8}, {"znver5", 2}, {"neoverse-n1", 1}}) {
      Target target = parse_target(cpu);
      target.threads = threads;
      const Space space(dag, target);
      const Candidate standard = space.default_candidate();
      EXPECT_EQ(standard.fallback, "") << name << " on " << cpu;
      for (const auto& [what, reason, count] : space.refusals().by_reason()) {
        // Rules try these three to learn whether they can be done, and are sure of the rest.
        EXPECT_THAT(what, ::testing::AnyOf("fuse", "inline", "compute_at")) << name << " on " << cpu << ": " << reason;
      }
      for (const Step& step : standard.steps) add(step);
      for (const auto& [key, option] : standard.choices) {
        decisions.insert(key.kind);
        labels.insert(key.label);
      }
    }
  }

  void add(const Step& step) {
    steps.emplace(step_name(step));
    if (const auto* mark = std::get_if<step::Mark>(&step)) steps.emplace(to_string(mark->kind));
    if (const auto* inlined = std::get_if<step::Inline>(&step)) steps.emplace(inlined->into ? "epilogue" : "producer");
    if (const auto* pack = std::get_if<step::Pack>(&step)) steps.emplace(pack->loop ? "pack in a loop" : "pack whole");
  }

  void add(const Program& program) {
    for (const Task& task : program.tasks) add(task.name, task.dag);
  }
};

const std::vector<std::string> kCommonSteps{"rewrite",  "epilogue", "producer", "fuse",       "tile",       "reorder",
                                            "parallel", "unrolled", "vector",   "compute_at", "pack whole", "prefetch"};

TEST(RuleCoverage, EveryRuleFiresOnTheSampleAndTheNamedWorkloads) {
  Coverage coverage;
  coverage.add(open_model(source_folder() / "resources/sample/sample.onnx")->program);
  const WorkloadRegistry registry;
  for (const NamedWorkload& named : registry.named()) coverage.add(named.example, registry.find(named.example).dag);
  // Shapes that the examples lack: one long sum, a deep product, a small one, constant weights, narrow groups and few
  // filters.
  for (const char* call :
       {"norm(1,1024,1024)", "matmul(64,512,8192)", "matmul(32,32,32)", "conv2d(1,56,56,64,64,3,pad=1,const=W)",
        "matmul(256,512,512,const=B)", "group_conv2d(1,28,28,128,128,32,3,const=W)", "conv2d(1,64,64,8,3,3,const=W)"}) {
    coverage.add(call, registry.find(call).dag);
  }
  EXPECT_THAT(coverage.steps, IsSupersetOf(kCommonSteps));
  EXPECT_THAT(coverage.steps, IsSupersetOf({"split_reduction", "pack in a loop"}));
  using enum DecisionKind;
  for (const DecisionKind kind :
       {Inline,   Winograd,     Parts,           Producers, Span,         Vector,   Unroll,   UnrollReduction,
        Taps,     PanelFirst,   ColumnsFirst,    Swap,      Block,        Passes,   Parallel, Pack,
        Prefetch, PrefetchRows, PrefetchResults, Padding,   AcrossGroups, Strassen, Pairs,    Planar}) {
    EXPECT_TRUE(coverage.decisions.contains(kind)) << to_text({StageId(0), kind});
  }
  EXPECT_THAT(coverage.labels, ::testing::Contains("row_tiles")) << "the sparse rule";
}

TEST(RuleCoverage, NoTaskOfAPublicModelFallsBack) {
  if (!test_data_folder()) GTEST_SKIP() << "TILESMITH_TEST_DATA is not set";
  Coverage coverage;
  for (const auto& folder : case_folders(*test_data_folder() / "models")) coverage.add(StoredCase(folder).program());
  EXPECT_THAT(coverage.steps, IsSupersetOf(kCommonSteps));
}

}  // namespace
}  // namespace tilesmith::testing
