// Reports, edits and comparisons of schedules.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "inspect/assembly.h"
#include "inspect/comparison.h"
#include "inspect/schedule_choices.h"
#include "inspect/schedule_edit.h"
#include "schedule/text.h"
#include "search/space.h"
#include "support/models.h"
#include "tasks/registry.h"

namespace tilesmith {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const StageId kStage(0);
constexpr int kI = 0, kJ = 1, kK = 2;

Dag product() { return WorkloadRegistry().find("matmul(96,64,32)").dag; }

Steps tiled(int64_t rows, int64_t vectors) {
  return {step::Tile{kStage, kI, {rows}},
          step::Tile{kStage, kJ, {vectors, 8}},
          step::Reorder{kStage, {{kI, 0}, {kJ, 0}, {kK, 0}, {kI, 1}, {kJ, 1}, {kJ, 2}}},
          step::Mark{kStage, {kI, 1}, LoopKind::Unrolled},
          step::Mark{kStage, {kJ, 1}, LoopKind::Unrolled},
          step::Mark{kStage, {kJ, 2}, LoopKind::Vector}};
}

ScheduleReport report_of(const Steps& steps) { return *describe_schedule(product(), steps, parse_target("haswell")); }

std::string fact(const std::vector<Fact>& facts, const std::string& name) {
  const auto found = std::ranges::find(facts, name, &Fact::name);
  return found == facts.end() ? "none" : found->value;
}

std::string loops_of(const Steps& steps) {
  std::string text;
  const auto stages = *editable_stages(product(), steps);
  for (const auto& row : stages.at(0).loops) text += fmt::format("{}={} ", row.name, row.count);
  return text;
}

TEST(ScheduleReport, GivesTheDecisionsAndTheCodeOfATileThatFits) {
  const ScheduleReport report = report_of(tiled(6, 2));
  EXPECT_EQ(fact(report.decisions, "C: tiles of j"), "4 x 2 x 8");
  EXPECT_EQ(fact(report.decisions, "C: loop order"), "i.0 j.0 k i.1 j.1 j.2");
  EXPECT_EQ(fact(report.facts, "C: register tile"), "6 x 16 (i x j)");
  EXPECT_EQ(fact(report.facts, "Arguments"), "44.0 KiB");
  EXPECT_THAT(fact(report.facts, "Hot loop"), HasSubstr(", 12 FMAs"));
  EXPECT_THAT(fact(report.facts, "Vector spills"), ::testing::StartsWith("0 in the hot loop"));
  EXPECT_THAT(report.text(ScheduleView::Steps), HasSubstr("tile C j 2 8"));
  EXPECT_THAT(report.text(ScheduleView::Llvm), HasSubstr("<8 x float>"));
  EXPECT_THAT(report.text(ScheduleView::Assembly), HasSubstr("ymm"));
}

TEST(ScheduleReport, SeesTheSpillsOfATileWithMoreAccumulatorsThanRegisters) {
  EXPECT_THAT(fact(report_of(tiled(6, 4)).facts, "Vector spills"),
              ::testing::MatchesRegex("[1-9][0-9]* in the hot loop.*"));
}

TEST(ScheduleReport, RefusesIllegalStepsWithTheReason) {
  const auto report =
      describe_schedule(product(), {step::Mark{kStage, {kK, 0}, LoopKind::Parallel}}, parse_target("haswell"));
  ASSERT_FALSE(report);
  EXPECT_THAT(report.reason(), HasSubstr("k cannot be parallel"));
}

TEST(Assembly, TheHotLoopIsTheInnermostWithTheMostMultiplyAdds) {
  const AssemblyCounts counts = count_instructions(
      "kernel:\n\tstr\tx19, [sp] // 8-byte Folded Spill\n.LBB0_1: // outer\n\tstr\tq1, [sp] // 16-byte Folded Spill\n"
      ".LBB0_2:\n\t// a comment\n\tldr\tq1, [sp] // 16-byte Folded Reload\n\tfmla\tv0.4s, v1.4s, v2.4s\n"
      "\tb.ne\t.LBB0_2\n\tfmla\tv3.4s, v1.4s, v2.4s\n\tcbnz\tx0, .LBB0_1\n\t.p2align 4\n\tret\n");
  EXPECT_EQ(counts.whole.instructions, 8);
  EXPECT_EQ(counts.whole.spills, 2);
  ASSERT_TRUE(counts.hot_loop);
  EXPECT_EQ(counts.hot_loop->instructions, 3);
  EXPECT_EQ(counts.hot_loop->multiply_adds, 1);
  EXPECT_EQ(counts.hot_loop->spills, 1);
}

TEST(ScheduleEdit, ChangesCountsOrderAndKinds) {
  const Dag dag = product();
  EXPECT_EQ(loops_of(*set_loop_count(dag, tiled(6, 2), kStage, {kI, 1}, 5)), "i.0=20 j.0=4 k=32 i.1=5 j.1=2 j.2=8 ");
  EXPECT_EQ(loops_of(*move_loop(dag, tiled(6, 2), kStage, {kJ, 0}, 0)), "j.0=4 i.0=16 k=32 i.1=6 j.1=2 j.2=8 ");
  EXPECT_EQ(loops_of(*split_loop(dag, {}, kStage, {kK, 0}, 5)), "i=96 j=64 k.0=7 k.1=5 ");
  const Steps parallel = *set_loop_kind(dag, tiled(6, 2), kStage, {kI, 0}, LoopKind::Parallel);
  EXPECT_THAT(to_text(*apply_steps(dag, parallel)), HasSubstr("parallel for i.0"));
  EXPECT_EQ(*set_loop_kind(dag, parallel, kStage, {kI, 0}, LoopKind::Serial), tiled(6, 2));
}

TEST(ScheduleEdit, ASplitKeepsAPackOnItsLoop) {
  const Dag dag = product();
  const Steps steps{step::Tile{kStage, kI, {6}}, step::Pack{kStage, TensorId(0), LoopRef{kI, 1}}};
  EXPECT_THAT(*split_loop(dag, steps, kStage, {kI, 0}, 4),
              Contains(Step(step::Pack{kStage, TensorId(0), LoopRef{kI, 2}})));
}

TEST(ScheduleEdit, KeepsPaddingAndEachKindOfPrefetch) {
  const Dag dag = product();
  const step::Prefetch results{kStage, TensorId(2), {}, 1, PrefetchKind::Results};
  const auto rows = [](int level) { return step::Prefetch{kStage, TensorId(0), {kI, level}, 3, PrefetchKind::Rows}; };
  const Steps steps{step::Tile{kStage, kI, {6}}, step::Pack{kStage, TensorId(0)}, rows(1), results};
  const Steps split = *split_loop(dag, steps, kStage, {kI, 0}, 4);
  EXPECT_THAT(split, Contains(Step(rows(2))));
  EXPECT_THAT(split, Contains(Step(results)));

  const Dag chain = WorkloadRegistry().find("softmax(24,40)").dag;
  const StageId last(chain.stages.size() - 1), producer(chain.stages.size() - 2);
  const step::ComputeAt dense{producer, last, {0, 0}, {false, 0}};
  EXPECT_THAT(*set_loop_count(chain, {step::Tile{last, 0, {4}}, dense}, last, {0, 1}, 6), Contains(Step(dense)));
}

TEST(ScheduleReport, ALongSumLeavesAProductsHotLoopAsItWas) {
  const auto hot_loop = [](const char* call) {
    const auto report = describe_schedule(WorkloadRegistry().find(call).dag, tiled(6, 2), parse_target("haswell"));
    return count_instructions(report->text(ScheduleView::Assembly)).hot_loop.value();
  };
  const auto whole = hot_loop("matmul(96,64,1024)"), in_runs = hot_loop("matmul(96,64,4096)");
  EXPECT_EQ(in_runs.multiply_adds, 12);
  EXPECT_EQ(in_runs.spills, 0);
  EXPECT_LE(in_runs.instructions, whole.instructions + 1);  // LLVM may count the run in a register of its own
}

TEST(ScheduleEdit, NonsenseIsRefusedButAnIllegalResultCanBeEditedFurther) {
  const Dag dag = product();
  EXPECT_FALSE(set_loop_count(dag, tiled(6, 2), kStage, {kI, 0}, 4));
  EXPECT_FALSE(set_loop_count(dag, tiled(6, 2), kStage, {kI, 1}, 0));
  EXPECT_FALSE(set_loop_count(dag, tiled(6, 2), StageId(3), {kI, 1}, 2));
  EXPECT_FALSE(move_loop(dag, tiled(6, 2), kStage, {kI, 0}, 6));
  EXPECT_FALSE(split_loop(dag, tiled(6, 2), kStage, {kK, 0}, 33));
  const Steps illegal = *move_loop(dag, tiled(6, 2), kStage, {kJ, 2}, 0);
  EXPECT_FALSE(apply_steps(dag, illegal));
  EXPECT_TRUE(apply_steps(dag, *move_loop(dag, illegal, kStage, {kJ, 2}, 5)));
}

TEST(ScheduleEdit, AnEditThatChangesNothingLeavesAnySearchedScheduleAsItWas) {
  std::mt19937_64 random(7);
  int edits = 0;
  for (const char* call : {"conv_bn_relu(1,14,14,16,24,3,pad=1,const=W)", "softmax(24,40)", "matmul(50,70,300)"}) {
    const Dag dag = WorkloadRegistry().find(call).dag;
    const Space space(dag, parse_target("haswell"));
    for (int round = 0; round < 20; ++round) {
      const Result<Candidate> candidate = space.sample(random);
      if (!candidate) continue;
      const auto stages = *editable_stages(dag, candidate->steps);
      for (const EditableStage& stage : stages) {
        const Result<Steps> steps =
            set_loop_kind(dag, candidate->steps, stage.id, stage.loops[0].loop, stage.loops[0].kind);
        ASSERT_TRUE(steps) << steps.reason();
        EXPECT_EQ(to_text(*apply_steps(dag, *steps)), to_text(candidate->state));
        ++edits;
      }
    }
  }
  EXPECT_GT(edits, 30);
}

std::vector<EditableChoice> all_choices(const Dag& dag, const Steps& steps) {
  const Target target = parse_target("haswell");
  std::vector<EditableChoice> all = algorithm_choices(dag, target, steps, true);
  const auto stages = *editable_stages(dag, steps);
  for (const EditableStage& stage : stages) {
    for (EditableChoice& choice : stage_choices(dag, target, steps, stage.id)) all.push_back(std::move(choice));
  }
  return all;
}

// The first choice of that name that has such an option.
Steps choosing(const Dag& dag, const Steps& steps, const std::string& name, const std::string& text) {
  for (const EditableChoice& choice : all_choices(dag, steps)) {
    const auto option = std::ranges::find(choice.options, text, &EditableChoice::Option::text);
    if (choice.name.starts_with(name) && option != choice.options.end()) return *option->steps();
  }
  ADD_FAILURE() << name << " offers no " << text;
  return steps;
}

TEST(ScheduleChoices, APrefetchComesAndGoesWithItsPack) {
  const Dag dag = product();
  const Steps packed = choosing(dag, tiled(6, 2), "pack B", "once");
  const Steps fetched = choosing(dag, packed, "prefetch B", "at j.0");
  const std::vector<EditableChoice> choices = all_choices(dag, fetched);
  const Steps farther = *std::ranges::find(choices, "prefetch B", &EditableChoice::name)->with_distance(5);
  EXPECT_EQ(farther.back(), Step(step::Prefetch{kStage, TensorId(1), {kJ, 0}, 5}));
  EXPECT_EQ(choosing(dag, farther, "pack B", "at j.0").back(), Step(step::Pack{kStage, TensorId(1), LoopRef{kJ, 0}}));
  EXPECT_EQ(choosing(dag, farther, "pack B", "no"), tiled(6, 2));
}

TEST(ScheduleChoices, AnotherAlgorithmGetsTheLoopsThatTheSearchWouldGiveIt) {
  const Dag dag = WorkloadRegistry().find("conv_bn_relu(1,28,28,64,64,3,pad=1,const=W)").dag;
  const Target target = parse_target("haswell");
  const Steps usual = Space(dag, target).default_candidate().steps;
  const Steps direct = Space(dag, target, {}, false).default_candidate().steps;
  const auto rewrite =
      std::ranges::find_if(usual, [](const Step& s) { return std::holds_alternative<step::Rewrite>(s); });
  ASSERT_NE(rewrite, usual.end());
  EXPECT_EQ(choosing(dag, usual, "algorithm", "direct"), direct);
  EXPECT_EQ(choosing(dag, direct, "algorithm", std::get<step::Rewrite>(*rewrite).algorithm), usual);
  for (const EditableChoice& choice : algorithm_choices(dag, target, direct, false))
    EXPECT_THAT(choice.name, ::testing::Not(HasSubstr("algorithm")));
}

TEST(ScheduleChoices, ANarrowProductOffersEachFormOfItsOperands) {
  testing::ModelBuilder model;
  const std::string weights = model.constant({DType::Int8, {64, 32}, Bytes(2048)});
  model.output(model.node("MatMulInteger", {model.input("x", {24, 64}, DType::UInt8), weights}));
  const Dag dag = extract_program(model.import()).tasks.at(0).dag;
  const Steps usual = Space(dag, parse_target("haswell")).default_candidate().steps;
  for (const char* form : {"as they are", "align", "resign"}) {
    const Steps other = choosing(dag, usual, "operands", form);
    EXPECT_TRUE(apply_steps(dag, other)) << form;
    EXPECT_NE(other, usual) << form;
    EXPECT_EQ(choosing(dag, other, "operands", "widen"), usual) << form;
  }
  EXPECT_THAT(to_text(*apply_steps(dag, usual)), HasSubstr("dot for"));
}

TEST(ScheduleChoices, AnyWalkThroughThemStaysEditableAndMostlyLegal) {
  std::mt19937_64 random(3);
  std::map<std::string, int> legal;
  int illegal = 0;
  for (const char* call : {"conv_bn_relu(1,14,14,16,24,3,pad=1,const=W)", "softmax(64,400)", "matmul(5,7,8192)"}) {
    const Dag dag = WorkloadRegistry().find(call).dag;
    Steps steps = Space(dag, parse_target("haswell")).default_candidate().steps;
    for (int round = 0; round < 30; ++round) {
      std::vector<EditableChoice> choices = all_choices(dag, steps);
      std::ranges::shuffle(choices, random);
      const auto taken = [&](const EditableChoice& any) -> int& {
        return legal[any.name.substr(0, any.name.find(' '))];
      };
      const EditableChoice& choice = round % 2 == 0 ? choices.at(0) : *std::ranges::min_element(choices, {}, taken);
      EXPECT_EQ(*choice.options.at(choice.chosen).steps(), steps) << choice.name;
      const size_t other = (choice.chosen + 1 + random() % (choice.options.size() - 1)) % choice.options.size();
      const Result<Steps> edited = choice.options[other].steps();
      ASSERT_TRUE(edited) << call << ", " << choice.name << ": " << edited.reason();
      ASSERT_TRUE(editable_stages(dag, *edited));
      EXPECT_NE(*edited, steps) << choice.name;
      const bool is_legal = apply_steps(dag, *edited).ok();
      ++(is_legal ? taken(choice) : illegal);
      if (is_legal) steps = *edited;
    }
  }
  for (const char* kind : {"algorithm", "compute", "pack", "prefetch", "reduce", "rows", "stage", "with"})
    EXPECT_GT(legal[kind], 0) << kind;
  EXPECT_LT(illegal, 9);
}

TEST(Comparison, ListsOnlyTheDecisionsThatDiffer) {
  EXPECT_THAT(differences(report_of(tiled(6, 2)).decisions, report_of(tiled(4, 2)).decisions),
              ElementsAre(Difference{"C: tiles of i", "16 x 6", "24 x 4"}));
  EXPECT_THAT(differences({{"a", "1"}}, {{"b", "2"}}),
              ElementsAre(Difference{"a", "1", "-"}, Difference{"b", "-", "2"}));
}

TEST(Comparison, AlignsLinesAndOverlooksRenumberedRegisters) {
  using enum DiffRow::Kind;
  EXPECT_THAT(diff_lines("a\nb\nc\nd\n", "a\nB\nd\ne", ScheduleView::Loops),
              ElementsAre(DiffRow{Same, "a", "a"}, DiffRow{Changed, "b", "B"}, DiffRow{OnlyFirst, "c", ""},
                          DiffRow{Same, "d", "d"}, DiffRow{OnlySecond, "", "e"}));
  const auto kind_of = [](const char* a, const char* b, ScheduleView view) {
    return diff_lines(a, b, view).at(0).kind;
  };
  EXPECT_EQ(kind_of("vmovups 32(%rax), %ymm1", "vmovups 32(%r8), %ymm12", ScheduleView::Assembly), Same);
  EXPECT_EQ(kind_of("vmovups 32(%rax), %ymm1", "vmovups 64(%rax), %ymm1", ScheduleView::Assembly), Changed);
  EXPECT_EQ(kind_of("%3 = fadd <8 x float> %1, %2", "%9 = fadd <8 x float> %7, %8", ScheduleView::Llvm), Same);
  EXPECT_EQ(kind_of("%3 = fadd <8 x float> %1, %2", "%3 = fadd <4 x float> %1, %2", ScheduleView::Llvm), Changed);
}

TEST(Comparison, AVerdictNeedsEnoughTurnsThatAgree) {
  const auto verdict = [](const std::vector<double>& first, const std::vector<double>& second) {
    return verdict_text(speedup_of({first, second}), "trial 1", "trial 2");
  };
  EXPECT_EQ(verdict({1}, {2}), "No verdict");
  // The machine slows threefold, and each turn still shows the same lead.
  EXPECT_EQ(verdict({1, 1, 3, 3, 3}, {2, 2.1, 6, 5.7, 6}), "Trial 1 is 2.00x (1.90x to 2.10x) as fast as trial 2");
  EXPECT_EQ(verdict({3, 3, 3, 3, 3}, {2, 2, 2, 2, 2}), "Trial 2 is 1.50x (1.50x to 1.50x) as fast as trial 1");
  EXPECT_EQ(verdict({1.2, 1.2, 1.2, 1.1, 0.9}, {1, 1, 1, 1, 1}), "No difference (0.90x to 1.20x)");
}

}  // namespace
}  // namespace tilesmith
