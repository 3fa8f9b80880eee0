// The work that a kernel really does, its limits, the findings about it, and which change bought the time.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/files.h"
#include "inspect/attribution.h"
#include "inspect/findings.h"
#include "inspect/kernel_work.h"
#include "inspect/outlook.h"
#include "inspect/roofline.h"
#include "loops/lower.h"
#include "measure/measurer.h"
#include "schedule/steps_json.h"
#include "schedule/winograd.h"
#include "search/space.h"
#include "support/models.h"
#include "target/dot_products.h"
#include "tasks/registry.h"
#include "tasks/workload_text.h"

namespace tilesmith {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Kind = Finding::Kind;
using Ints = std::vector<int64_t>;

Target machine(int threads = 1) {
  Target target = parse_target("haswell");
  target.l1_bytes = 32 << 10;
  target.l2_bytes = 256 << 10;
  target.l3_bytes = 8 << 20;
  target.threads = threads;
  return target;
}

Task task_of(const std::string& call) { return workload_program(WorkloadRegistry().find(call)).tasks.at(0); }

Task heaviest_task(const testing::ModelBuilder& model) {
  return std::ranges::max(extract_program(model.import()).tasks, {}, [](const Task& task) { return task.dag.flops(); });
}

Task node_task(const std::string& op, const Shape& input, const Attributes& attributes) {
  testing::ModelBuilder model;
  model.output(model.node(op, {model.input("x", input)}, attributes));
  return heaviest_task(model);
}

// The second of three, so that it reads and writes the layout that it likes.
Task convolution(int64_t channels, int64_t size, int64_t taps, int64_t pad, int64_t stride = 1) {
  testing::ModelBuilder model;
  std::string value = model.node("Conv", {model.input("x", {1, 1, size, size}), model.weights({channels, 1, 1, 1})});
  value = model.node("Conv", {value, model.weights({channels, channels, taps, taps})},
                     {{"pads", Ints(4, pad)}, {"strides", Ints(2, stride)}});
  model.output(value);
  Program program = extract_program(model.import(), {.fuse = false});
  return std::ranges::max(program.tasks, {}, [](const Task& task) { return task.dag.flops(); });
}

// C[i, j] = sum(k) A[i, k] * B[k, j], with a register tile of `rows` by `vectors` of `lanes`.
Steps tiled(int64_t rows, int64_t vectors, int64_t lanes = 8, bool parallel = false) {
  const StageId c(0);
  Steps steps{step::Tile{c, 0, {rows}},
              step::Tile{c, 1, {vectors, lanes}},
              step::Reorder{c, {{0, 0}, {1, 0}, {2, 0}, {0, 1}, {1, 1}, {1, 2}}},
              step::Mark{c, {0, 1}, LoopKind::Unrolled},
              step::Mark{c, {1, 1}, LoopKind::Unrolled},
              step::Mark{c, {1, 2}, LoopKind::Vector}};
  if (parallel) steps.emplace_back(step::Mark{c, {0, 0}, LoopKind::Parallel});
  return steps;
}

KernelWork work_of(const Task& task, const Steps& steps) { return count_work(lower(*apply_steps(task.dag, steps))); }
Steps default_of(const Task& task, bool winograd = true, int threads = 1) {
  return Space(task.dag, machine(threads), {}, winograd).default_candidate().steps;
}

TEST(KernelWork, CountsAProductOnceWhateverItsTiles) {
  const Task task = task_of("matmul(13,48,20)");
  for (const Steps& steps : {Steps(), tiled(4, 2), tiled(5, 1, 8, true)}) {
    const KernelWork work = work_of(task, steps);
    EXPECT_NEAR(work.flops, 2 * 13 * 48 * 20, 13 * 48);
    EXPECT_THAT(work.bytes, ElementsAre(13 * 20 * 4, 20 * 48 * 4, 13 * 48 * 4));
  }
  EXPECT_THAT(work_of(task, tiled(5, 1, 8, true)).items, ElementsAre(3));
}

TEST(KernelWork, LeavesOutThePaddingThatLoopsSkip) {
  // Along each side of a 2x2 image, 4 of the 6 taps meet it. A padded copy makes the loops run over all 6.
  const Task task = task_of("conv2d(1,2,2,32,32,3,pad=1)");
  EXPECT_EQ(work_of(task, {step::Inline{StageId(0)}}).flops, 2 * 32 * 32 * 4 * 4);
  EXPECT_EQ(work_of(task, {}).flops, 2 * 32 * 32 * 6 * 6);
}

TEST(KernelWork, CountsWinogradsOwnOperationsAndNotItsWeightsTransform) {
  // Tiles of 4x4 need 36 products for 144, and those of 2x2 16 for 36. The transforms add a little.
  const Task task = convolution(128, 16, 3, 1);
  const Steps steps = default_of(task);
  ASSERT_TRUE(uses_winograd(steps));
  EXPECT_THAT(work_of(task, steps).flops / (2.0 * 128 * 128 * 9 * 16 * 16),
              AllOf(::testing::Gt(0.25), ::testing::Lt(0.5)));
}

TEST(KernelWork, CountsOnlyTheLinesThatAStrideOrAnIndexReaches) {
  testing::ModelBuilder model;
  model.output(model.node("Slice", {model.input("x", {64, 256}), model.constant(testing::integers({0})),
                                    model.constant(testing::integers({64})), model.constant(testing::integers({0})),
                                    model.constant(testing::integers({4}))}));
  const Task slice = heaviest_task(model);
  EXPECT_THAT(work_of(slice, default_of(slice)).bytes, ElementsAre(16 * 1024, 16 * 1024));

  testing::ModelBuilder lookup;
  lookup.output(lookup.node("Gather", {lookup.weights({1000, 64}), lookup.input("ids", {2}, DType::Int64)}));
  const Task gather = heaviest_task(lookup);
  const Ints bytes = work_of(gather, default_of(gather)).bytes;
  EXPECT_LE(std::reduce(bytes.begin(), bytes.end()), 2 * 8 + 2 * 2 * 64 * 4);
}

// A schedule's time is a function of its steps. The machine slows threefold in the later turns.
class Scripted : public Measurer {
 public:
  std::function<double(const Steps&)> seconds = [](const Steps&) { return 1e-3; };  // 0: it crashes
  BareTimes bare;
  BareWork asked;

  Target target() const override { return machine(); }
  BatchResult measure(const Batch&, std::stop_token) override { broken("nothing is recorded"); }
  std::vector<ModelTiming> time_models(const Program&, const std::vector<std::vector<Steps>>&, double, std::stop_token,
                                       const std::vector<RivalTurn>&) override {
    broken("no model is built");
  }
  std::vector<Measurement> compare(const Subject& subject, const std::vector<Steps>& schedules, int rounds,
                                   std::stop_token) override {
    asked = subject.bare;
    std::vector<Measurement> all;
    for (const Steps& steps : schedules) {
      Measurement& one = all.emplace_back();
      one.status = seconds(steps) > 0 ? Measurement::Status::Ok : Measurement::Status::Crashed;
      for (int round = 0; round < rounds; ++round)
        one.samples.push_back(seconds(steps) * (3 * round < 2 * rounds ? 1 : 3));
      one.bare = bare;
    }
    return all;
  }
};

TEST(Roofline, IsTheLongestOfThreeLimitsEachAtItsBestTurn) {
  const Task task = task_of("matmul(100,80,50,const=B)");  // 0.8 MFLOP in 1 ms
  Scripted measurer;
  const auto roofline = [&](BareTimes bare, bool cold_weights = false) {
    measurer.bare = std::move(bare);
    return time_roofline({task, {}, cold_weights}, tiled(4, 2), measurer);
  };
  const Roofline compute = roofline({{2e9, 0.7e9}, {3e-4, 1e-4}, {1e-6, 3e-6}});
  EXPECT_EQ(compute.limit(), Limit::Compute);
  EXPECT_NEAR(compute.share(), 0.4, 0.005);
  EXPECT_NEAR(compute.room_ms(), 0.6, 0.005);
  EXPECT_EQ(measurer.asked.lanes, 8);
  EXPECT_THAT(measurer.asked.bytes, ElementsAre(20000, 16000, 32000));

  const Roofline memory = roofline({{2e9}, {7e-4, 21e-4}, {1e-6}});
  EXPECT_DOUBLE_EQ(memory.share(), 0.7);
  EXPECT_EQ(limit_text(memory), "memory (L2)");
  EXPECT_EQ(limit_text(roofline({{2e9}, {7e-4}, {1e-6}}, true)), "memory");
  EXPECT_EQ(limit_text(roofline({{2e9}, {7e-4}, {9e-4}})), "overhead");
  EXPECT_FALSE(roofline({}).known());
}

TEST(Roofline, TheCeilingOfAProductOfBytesIsTheTargetsDotInstruction) {
  const char* text = "input uint8 A[8, 64]; input int8 B[64, 8]; C[i, j] = sum(k) int32(A[i, k]) * int32(B[k, j])";
  Scripted measurer;
  measurer.bare = {{2e9}, {1e-9}, {1e-9}};
  const Roofline roofline = time_roofline({workload_program(parse_workload(text, "bytes")).tasks.at(0)}, {}, measurer);
  EXPECT_EQ(dot_products()[measurer.asked.dot].name, "vpmaddwd");
  EXPECT_THAT(limit_sentence(roofline), HasSubstr("2 GOP/s that a bare loop of vpmaddwd + vpaddd"));
  time_roofline({task_of("matmul(8,8,64)")}, {}, measurer);
  EXPECT_EQ(measurer.asked.dot, -1);
}

TEST(Roofline, AKernelThatOutrunsADisturbedBareLoopIsItselfTheCeiling) {
  Scripted measurer;
  measurer.bare = {{0.2e9}, {1e-4}, {1e-6}};
  const Roofline roofline = time_roofline({task_of("matmul(100,80,50)")}, tiled(4, 2), measurer);
  EXPECT_NEAR(roofline.flops_per_second, 0.8e9, 1e7);
  EXPECT_LE(roofline.share(), 1);
}

std::vector<Kind> kinds(const Task& task, const Examined& schedule, int threads = 1) {
  std::vector<Kind> found;
  for (const Finding& finding : find_faults(task, schedule, machine(threads))) found.push_back(finding.kind);
  return found;
}

// The first schedule has the fault and the second has not. Nor has the edit that is offered.
Finding expect_only_first(Kind kind, const Task& task, const Steps& faulty, const Steps& sound, int threads = 1) {
  EXPECT_THAT(kinds(task, {sound}, threads), Not(Contains(kind)));
  const std::vector<Finding> findings = find_faults(task, {faulty}, machine(threads));
  const auto found = std::ranges::find(findings, kind, &Finding::kind);
  if (found == findings.end()) {
    ADD_FAILURE() << "no finding " << to_string(kind);
    return {};
  }
  EXPECT_EQ(found->action, Finding::Action::TryEdit);
  EXPECT_NE(found->edit_text, "");
  EXPECT_THAT(kinds(task, {found->edit}, threads), Not(Contains(kind)));
  return *found;
}

Task blur(int columns) {
  const std::string text =
      fmt::format("input X[1026, {}]; T[i, j] = exp(X[i, j]); Y[i, j] = T[i, j] + T[i + 1, j] + T[i + 2, j]", columns);
  return workload_program(parse_workload(text, "blur")).tasks.at(0);
}

// T is computed for so many rows of Y at a time.
Steps in_rows(int64_t rows) {
  return {step::Tile{StageId(1), 0, {rows}}, step::ComputeAt{StageId(0), StageId(1), {0, 0}}};
}

TEST(Findings, ASoundScheduleHasNone) {
  const Task task = task_of("matmul(96,64,64)");
  EXPECT_THAT(kinds(task, {tiled(6, 2, 8, true)}, 2), ElementsAre());
  EXPECT_THAT(kinds(task, {.steps = tiled(6, 2, 8, true), .tuned = false}, 2), ElementsAre(Kind::NeverTuned));
}

TEST(Findings, IdleLanes) {
  const Task task = task_of("matmul(48,64,64)");
  EXPECT_THAT(expect_only_first(Kind::IdleLanes, task, tiled(6, 2, 2), tiled(6, 2)).text,
              HasSubstr("75% of its lanes"));
  EXPECT_THAT(expect_only_first(Kind::IdleLanes, task, {}, tiled(6, 2)).text, HasSubstr("7 of a vector's 8"));
}

TEST(Findings, Spills) {
  EXPECT_THAT(expect_only_first(Kind::Spills, task_of("matmul(48,64,64)"), tiled(8, 4), tiled(6, 2)).text,
              HasSubstr("more than the 16 registers"));
  const Task sine = node_task("Sin", {64, 128}, {});
  for (const Finding& finding : find_faults(sine, {default_of(sine)}, machine())) {
    EXPECT_THAT(finding.text, Not(HasSubstr("more than the 16 registers"))) << "it spills only around its calls";
  }
}

TEST(Findings, TooFewSums) {
  EXPECT_THAT(expect_only_first(Kind::FewSums, task_of("matmul(48,64,64)"), tiled(2, 1), tiled(6, 2)).text,
              HasSubstr("2 sums"));
}

TEST(Findings, ScatteredLanes) {
  const StageId c(0);
  const Steps along_rows{step::Tile{c, 0, {8}}, step::Reorder{c, {{0, 0}, {1, 0}, {2, 0}, {0, 1}}},
                         step::Mark{c, {0, 1}, LoopKind::Vector}};
  expect_only_first(Kind::Gathers, task_of("matmul(48,64,64)"), along_rows, tiled(6, 2));
}

TEST(Findings, ATileThatOverflowsACache) {
  // Each row of A passes over the 4 MiB of B, in a cache of 256 KiB. The 16 KiB of the small B stay in it.
  const Task large = task_of("matmul(256,1024,1024)");
  EXPECT_THAT(expect_only_first(Kind::CacheOverflow, large, tiled(1, 8), default_of(large)).text,
              HasSubstr("256 KiB of L2"));
  EXPECT_THAT(kinds(task_of("matmul(256,64,64)"), {tiled(1, 8)}), Not(Contains(Kind::CacheOverflow)));
  // It reads each of its weights once.
  testing::ModelBuilder model;
  model.output(model.node("ConvTranspose", {model.input("x", {1, 100, 1, 1}), model.weights({100, 256, 4, 4})}));
  const Task streaming = heaviest_task(model);
  EXPECT_THAT(kinds(streaming, {default_of(streaming)}), Not(Contains(Kind::CacheOverflow)));
  // 514 rows of 1 KiB.
  EXPECT_THAT(kinds(blur(256), {in_rows(512)}), Contains(Kind::CacheOverflow));
  EXPECT_THAT(kinds(blur(256), {in_rows(64)}), Not(Contains(Kind::CacheOverflow)));
}

TEST(Findings, Threads) {
  const Task task = task_of("matmul(96,128,128)");
  expect_only_first(Kind::OneThread, task, tiled(6, 2), tiled(6, 2, 8, true), 2);
  EXPECT_THAT(kinds(task, {tiled(6, 2)}, 1), Not(Contains(Kind::OneThread)));
  // Three equal pieces take two threads as long as four would.
  EXPECT_THAT(expect_only_first(Kind::UnequalThreads, task_of("matmul(18,256,256)"), tiled(6, 2, 8, true),
                                tiled(3, 2, 8, true), 2)
                  .text,
              AllOf(HasSubstr("3 pieces"), HasSubstr("25%")));
  EXPECT_THAT(kinds(task_of("matmul(6,16,8)"), {tiled(6, 2)}, 2), ElementsAre(Kind::TooSmall));
  EXPECT_THAT(kinds(task_of("matmul(6,16,8)"), {tiled(6, 2)}, 1), ElementsAre());
}

TEST(Findings, APackThatTooFewRowsRepay) {
  Steps packed = tiled(6, 2);
  packed.emplace_back(step::Pack{StageId(0), TensorId(1)});
  EXPECT_THAT(expect_only_first(Kind::Packing, task_of("matmul(6,64,64)"), packed, tiled(6, 2)).text,
              HasSubstr("16.0 KiB"));
}

TEST(Findings, Recomputation) { expect_only_first(Kind::Recomputation, blur(64), in_rows(1), in_rows(64)); }

TEST(Findings, WinogradIsOfferedOnlyWhereItIsAllowedAndNotUsed) {
  const Task task = convolution(64, 16, 3, 1);
  EXPECT_TRUE(uses_winograd(expect_only_first(Kind::Winograd, task, default_of(task, false), default_of(task)).edit));
  EXPECT_THAT(kinds(task, {.steps = default_of(task, false), .winograd = false}), Not(Contains(Kind::Winograd)));
}

TEST(Findings, ThoseThatOnlyTheModelCanCure) {
  const Task transpose = node_task("Transpose", {64, 128}, {});
  const std::vector<Finding> findings = find_faults(transpose, {default_of(transpose)}, machine());
  const auto copy = std::ranges::find(findings, Kind::LayoutCopy, &Finding::kind);
  ASSERT_NE(copy, findings.end());
  EXPECT_THAT(copy->text, HasSubstr("32.0 KiB into another layout"));
  EXPECT_EQ(copy->action, Finding::Action::ShowNodes);
  const Task relu = node_task("Relu", {64, 128}, {});
  EXPECT_THAT(kinds(relu, {default_of(relu)}), ElementsAre());

  Task ordered = relu;
  ordered.dag.stages.at(0).ordered = true;
  EXPECT_THAT(kinds(ordered, {.tuned = false}), ElementsAre(Kind::InOrder));

  const Task product = task_of("matmul(6,64,64,const=B)");
  Examined timed{.steps = tiled(6, 2)};
  timed.roofline = {.bytes = 100,
                    .weight_bytes = 90,
                    .level = MemoryLevel::Main,
                    .time = {1},
                    .flops_per_second = 1,
                    .memory_ms = 0.8};
  EXPECT_THAT(kinds(product, timed), ElementsAre(Kind::StreamsWeights));
  timed.roofline.level = MemoryLevel::L2;
  EXPECT_THAT(kinds(product, timed), ElementsAre());
}

TEST(Findings, AnEditIsNeverOneThatWasTried) {
  const Task task = task_of("matmul(48,64,64)");
  Examined schedule{tiled(6, 2, 2)};
  const Steps first = find_faults(task, schedule, machine()).at(0).edit;
  schedule.tried.insert(steps_text(first));
  EXPECT_NE(find_faults(task, schedule, machine()).at(0).edit, first);
}

bool has_kind(const Steps& steps, LoopKind kind) {
  return std::ranges::any_of(steps, [&](const Step& step) {
    const auto* mark = std::get_if<step::Mark>(&step);
    return mark != nullptr && mark->kind == kind;
  });
}

TEST(Attribution, LaysTheGainAtTheChangeThatBoughtIt) {
  Scripted measurer;
  measurer.seconds = [](const Steps& steps) {
    return 1e-3 / (has_kind(steps, LoopKind::Vector) ? 4 : 1) * (has_kind(steps, LoopKind::Parallel) ? 1.25 : 1);
  };
  const Attribution result = attribute({task_of("matmul(48,64,64)")}, {}, {tiled(6, 2, 8, true)}, measurer);
  ASSERT_GE(result.changes.size(), 4);
  for (const Change& change : result.changes) {
    const double expected = change.title == "C: vector loops" ? 4 : change.title == "C: parallel loops" ? 0.8 : 1;
    EXPECT_DOUBLE_EQ(change.speedup.value().value, expected) << change.title;
    EXPECT_EQ(change.speedup->differs(), expected != 1);
  }
  EXPECT_DOUBLE_EQ(result.speedup.value().value, 3.2);
  EXPECT_THAT(summary_text(result), HasSubstr("bought the most, 4.00x, is C: vector loops"));
  EXPECT_THAT(summary_text(attribute({task_of("matmul(48,64,64)")}, {tiled(6, 2)}, {}, measurer)),
              HasSubstr("cost the most, 0.25x"));
}

TEST(Attribution, AScheduleThatFailsOnTheWayJoinsTheNext) {
  Scripted measurer;
  measurer.seconds = [](const Steps& steps) {
    return has_kind(steps, LoopKind::Parallel) && !has_kind(steps, LoopKind::Vector) ? 0 : 1e-3;
  };
  const Task task = task_of("matmul(48,64,64)");
  const Attribution result = attribute({task}, {}, {tiled(6, 2, 8, true)}, measurer);
  EXPECT_THAT(result.changes, Contains(::testing::Field(
                                  &Change::title, AllOf(HasSubstr("parallel loops"), HasSubstr("vector loops")))));
  for (const Change& change : result.changes) EXPECT_TRUE(change.speedup) << change.title;
  EXPECT_THAT(attribute({task}, {tiled(6, 2)}, {tiled(6, 2)}, measurer).changes, ::testing::IsEmpty());
}

TEST(Attribution, EveryPathIsLegalAndEndsOnTheSecondSchedule) {
  std::mt19937_64 random(1);
  size_t changes = 0;
  for (const Task& task : {task_of("matmul(96,80,512)"), convolution(32, 14, 3, 1)}) {
    const Space space(task.dag, machine(2));
    for (int pair = 0; pair < 8; ++pair) {
      const Result<Candidate> a = space.sample(random);
      const Result<Candidate> b = space.sample(random);
      if (!a || !b || a->steps == b->steps) continue;
      // Without their choices, they are joined by their steps.
      const bool by_hand = pair % 2 == 1;
      const std::vector<Change> path =
          path_between(task.dag, machine(2), {a->steps, by_hand ? Choices() : stored_choices(a->departures)},
                       {b->steps, by_hand ? Choices() : stored_choices(b->departures)});
      ASSERT_FALSE(path.empty());
      EXPECT_EQ(path.back().steps, b->steps);
      for (const Change& change : path) EXPECT_TRUE(apply_steps(task.dag, change.steps)) << change.title;
      changes += path.size();
    }
  }
  EXPECT_GT(changes, 32);
}

// A task whose trial number n takes `ms(n)`, and is the best if it is the fastest so far.
Outlook outlook_after(int trials, const std::function<double(int)>& ms, std::optional<double> room,
                      TaskState state = TaskState::Waiting) {
  const TemporaryFolder folder;
  Store store(folder.path() / "records.db");
  const Task task = task_of("matmul(8,8,8)");
  const Platform platform = platform_of(machine());
  store.add_task(task);
  Trial trial{.task = task.key, .platform = platform};
  trial.run = store.begin_run({.kind = "tune", .platform = platform});
  store.transaction([&] {
    double best = HUGE_VAL;
    for (int n = 0; n < trials; ++n) {
      trial.ms = ms(n);
      trial.improved = trial.ms < best;
      best = std::min(best, trial.ms);
      store.add_trial(trial);
    }
  });
  const TaskProgress own{.key = task.key, .weight = 2, .standing = store.standing(task.key, platform), .state = state};
  return tuning_outlook({.tasks = {own}}, store, platform, room);
}

TEST(Outlook, SaysWhetherMoreTuningIsWorthIt) {
  const auto early_gain = [](int n) { return n < 10 ? 10 : 5; };
  const auto late_gain = [](int n) { return n < 80 ? 10 : 9; };
  const Outlook stalled = outlook_after(100, early_gain, 0.4);
  EXPECT_FALSE(stalled.worth_it);
  EXPECT_EQ(stalled.reason,
            "The last 50 of 100 trials took nothing off the estimate. "
            "About 40% of the time lies above the machine's limits.");

  const Outlook gaining = outlook_after(100, late_gain, 0.4);
  EXPECT_TRUE(gaining.worth_it);
  EXPECT_NEAR(gaining.recent_gain, 0.1, 1e-9);
  EXPECT_TRUE(outlook_after(100, late_gain, std::nullopt).worth_it);
  EXPECT_FALSE(outlook_after(100, late_gain, 0.02).worth_it) << "no room is left";
  EXPECT_FALSE(outlook_after(100, late_gain, 0.4, TaskState::Exhausted).worth_it);
  EXPECT_TRUE(outlook_after(8, early_gain, 0.4).worth_it) << "too few trials to tell";
}

}  // namespace
}  // namespace tilesmith
