// Inside a kernel and inside a run: the code of each loop, the time of each stage, the timeline, and narrow types.
#include <elf.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>
#include <random>

#include "codegen/code_sites.h"
#include "codegen/compile.h"
#include "inspect/assembly.h"
#include "inspect/breakdown.h"
#include "inspect/findings.h"
#include "inspect/line_code.h"
#include "inspect/totals.h"
#include "loops/lower.h"
#include "search/space.h"
#include "support/models.h"
#include "tasks/registry.h"
#include "tasks/workload_text.h"

namespace tilesmith {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

Dag formula(const std::string& text) { return parse_workload(text, "formula").dag; }

// Only T takes a root, and only Y multiplies.
Dag root_then_product() {
  return formula("input A[24, 32]; input B[32, 16]; T[i, k] = sqrt(A[i, k]); Y[i, j] = sum(k) T[i, k] * B[k, j]");
}

// T and a copy of B are made for each tile of 6 rows by 16 columns.
Steps fused_steps() {
  const StageId y(1);
  return {step::Tile{y, 0, {6}},
          step::Tile{y, 1, {2, 8}},
          step::Reorder{y, {{0, 0}, {1, 0}, {2, 0}, {0, 1}, {1, 1}, {1, 2}}},
          step::Mark{y, {0, 1}, LoopKind::Unrolled},
          step::Mark{y, {1, 1}, LoopKind::Unrolled},
          step::Mark{y, {1, 2}, LoopKind::Vector},
          step::ComputeAt{StageId(0), y, {0, 0}},
          step::Pack{y, TensorId(1), LoopRef{0, 0}}};
}

int count_of(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += part.size()) ++count;
  return count;
}

TEST(LineCode, ALoopHasItsOwnInstructionsAndThoseInsideIt) {
  for (const auto& [cpu, product, root] :
       {std::tuple("haswell", "vfmadd", "vsqrt"), std::tuple("aarch64-linux-gnu:neoverse-n1", "fmla", "fsqrt")}) {
    const Target target = parse_target(cpu);
    const ScheduleReport report = *describe_schedule(root_then_product(), fused_steps(), target);
    const auto code = [&](const char* loop) { return *assembly_of_loop(report, loop); };
    EXPECT_EQ(count_of(code("Y:k"), product), 6 * 16 / target.lanes());
    EXPECT_EQ(count_of(code("Y:k"), root), 0);
    EXPECT_EQ(count_of(code("T:k"), product), 0);
    EXPECT_EQ(count_of(code("T:k"), root), 1);
    for (const char* both : {"k", "Y:i.0"}) EXPECT_THAT(code(both), AllOf(HasSubstr(root), HasSubstr(product)));
    EXPECT_THAT(assembly_of_loop(report, "z").reason(), HasSubstr("Y:i.0, T:i, T:k, Y:k"));

    // The copy's instructions are in no loop of the sum, though its loops have the same names.
    const std::string& loops = report.text(ScheduleView::Loops);
    ASSERT_EQ(report.code.size(), count_of(loops, "\n"));
    const std::vector<int>& copy = report.code.at(count_of(loops.substr(0, loops.find("pack B")), "\n")).lines;
    ASSERT_THAT(copy, Not(IsEmpty()));
    for (const LineCode& line : report.code) {
      if (line.loop.empty()) continue;
      EXPECT_EQ(std::ranges::includes(line.lines, copy), line.loop == "i.0") << line.loop;
    }
  }
}

// The sizes of the functions in an ELF object, in the order of their addresses.
std::vector<size_t> function_sizes(const Bytes& object) {
  const auto read = [&]<typename T>(T value, uint64_t offset) {
    std::memcpy(&value, &object.at(offset), sizeof value);
    return value;
  };
  const Elf64_Ehdr header = read(Elf64_Ehdr(), 0);
  std::map<uint64_t, size_t> functions;
  for (uint64_t number = 0; number < header.e_shnum; ++number) {
    const Elf64_Shdr section = read(Elf64_Shdr(), header.e_shoff + number * header.e_shentsize);
    for (uint64_t at = 0; section.sh_type == SHT_SYMTAB && at < section.sh_size; at += section.sh_entsize) {
      const Elf64_Sym symbol = read(Elf64_Sym(), section.sh_offset + at);
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) functions[symbol.st_value] = symbol.st_size;
    }
  }
  std::vector<size_t> sizes;
  for (const auto& [address, size] : functions) sizes.push_back(size);
  return sizes;
}

TEST(LineCode, LineTablesLeaveTheCodeAsItIs) {
  std::mt19937_64 random(3);
  for (const auto& [cpu, call] :
       {std::pair("znver3", "conv2d(1,9,9,16,16,3,pad=1,const=W)"), std::pair("skylake-avx512", "softmax(12,70)"),
        std::pair("aarch64-linux-gnu:neoverse-n1", "matmul(20,24,600)")}) {
    const Target target = parse_target(cpu);
    const Dag dag = WorkloadRegistry().find(call).dag;
    const Space space(dag, target);
    const Result<Candidate> sample = space.sample(random);
    for (const State& state : {space.default_candidate().state, sample->state}) {
      ir::Kernel kernel = lower(state);
      kernel.prepare = {};
      const std::string assembly = kernel_assembly(kernel, target);
      EXPECT_EQ(std::ranges::count_if(sites_by_line(kernel, target, assembly), &CodeSite::valid),
                count_instructions(assembly).whole.instructions)
          << call;
      std::vector<size_t> sizes;
      for (const std::vector<int>& phase : sites_by_byte(kernel, target)) sizes.push_back(phase.size());
      EXPECT_EQ(sizes, function_sizes(compile_kernel(kernel, target, "plain"))) << call;
    }
  }
}

// The offset of the first instruction that starts with these bytes.
int64_t offset_of(const Bytes& object, const std::function<bool(const uint8_t*)>& is_wanted) {
  constexpr int64_t kText = 64;  // the only function follows the file's header
  for (int64_t at = kText; at + 5 < std::ssize(object); ++at) {
    if (is_wanted(reinterpret_cast<const uint8_t*>(&object[at]))) return at - kText;
  }
  return -1;
}

TEST(Breakdown, SharesAPhaseAmongItsStagesAsTheSamplesAre) {
  const Target target = parse_target("haswell");
  const State state = *apply_steps(root_then_product(), fused_steps());
  const Bytes object = compile_kernel(lower(state), target, "kernel");
  const int64_t vsqrtss = offset_of(object, [](const uint8_t* code) { return code[0] == 0xC5 && code[2] == 0x51; });
  const int64_t vfmadd231ps = offset_of(object, [](const uint8_t* code) { return code[0] == 0xC4 && code[3] == 0xB8; });
  PhaseSamples samples{1e-3, 0.5};
  samples.offsets.insert(samples.offsets.end(), 30, vsqrtss);
  samples.offsets.insert(samples.offsets.end(), 60, vfmadd231ps);
  samples.offsets.insert(samples.offsets.end(), 10, -4096);

  const std::vector<KernelPhase> phases = break_down(root_then_product(), fused_steps(), target, {samples}, {.ms = 2});
  std::vector<std::string> rows;
  for (const BreakdownRow& row : breakdown_rows(phases)) {
    rows.push_back(fmt::format("{}|{:.2f}|{:.2f}|{}", row.name, row.share, row.time.ms, row.note));
  }
  EXPECT_THAT(rows, ElementsAre("phase 1: Y|1.00|2.00|1 item, threads 50% busy", "  Y|0.60|1.20|100% in its sums",
                                "  T|0.30|0.60|", "  packing B for Y|0.00|0.00|", "  library calls|0.10|0.20|"));
  // Wilson's interval for 30 of 100 is 0.219 to 0.396.
  EXPECT_NEAR(phases.at(0).parts.at(1).time.low_ms, 0.438, 0.002);
  EXPECT_NEAR(phases.at(0).parts.at(1).time.high_ms, 0.792, 0.002);
  EXPECT_THAT(break_down(root_then_product(), fused_steps(), target, {{1e-3}}, {.ms = 2}).at(0).parts, IsEmpty());
  EXPECT_THAT(break_down(root_then_product(), fused_steps(), target, {}, {.ms = 2}), IsEmpty());

  const std::vector<KernelPhase> two = break_down(root_then_product(), {}, target, {{1e-3}, {3e-3}}, {.ms = 2});
  EXPECT_EQ(two.at(0).parts.at(0).name, "T");
  EXPECT_DOUBLE_EQ(two.at(1).parts.at(0).time.ms, 1.5);
}

TEST(Totals, ScopesComeFromSlashesDotsOrUnderscores) {
  EXPECT_THAT(scopes_of("/encoder/layer.0/Add_1"), ElementsAre("encoder", "encoder/layer.0"));
  EXPECT_THAT(scopes_of("block.2.conv_1"), ElementsAre("block", "block.2"));
  EXPECT_THAT(scopes_of("net_stage1_conv0"), ElementsAre("net", "net_stage1"));
  for (const char* name : {"Conv_12", "/Relu", "", "///"}) EXPECT_THAT(scopes_of(name), IsEmpty()) << name;
}

TEST(Timeline, AddsUpCallsByTheirMainNodes) {
  testing::ModelBuilder model;
  model.node("MatMul", {model.input("x", {4, 8}), model.weights({8, 8})}, {"/net/a/one/product"}, {});
  model.node("Relu", {"/net/a/one/product"}, {"/other/relu"}, {});
  model.node("MatMul", {"/other/relu", model.weights({8, 6})}, {"/net/b/product"}, {});
  model.node("Softmax", {model.input("z", {4, 6})}, {"plain"}, {});
  for (const char* name : {"/other/relu", "/net/b/product", "plain"}) model.output(name);
  const ImportedModel imported = model.import();
  const Program program = extract_program(imported);
  ASSERT_EQ(program.calls.size(), 3);

  const RunTrace trace{{{0, 0, 0, 0, 1e-3}, {1, 0, 0, 0.5e-3, 2e-3}, {0, 1, 0, 2e-3, 7e-3}, {0, 2, 0, 7e-3, 10e-3}}, 1};
  const Timeline timeline =
      make_timeline(program, &imported, {.weights_bytes = 500, .live_bytes = {64, 128, 0}, .local_bytes = 10}, 2,
                    {.turns = {{2e-3, 5e-3, 3e-3}}, .turn_seconds = {10e-3}}, trace);
  const auto lines = [](const std::vector<Total>& totals) {
    std::vector<std::string> texts;
    for (const Total& total : totals)
      texts.push_back(fmt::format("{} {} {:.0f} ms {:.1f}", total.depth, total.name, total.time.ms, total.share));
    return texts;
  };
  EXPECT_THAT(lines(timeline.by_operator), ElementsAre("0 MatMul 7 ms 0.7", "0 Softmax 3 ms 0.3"));
  EXPECT_THAT(lines(timeline.by_scope),
              ElementsAre("0 net 7 ms 0.7", "1 net/b 5 ms 0.5", "1 net/a/one 2 ms 0.2", "0 (no scope) 3 ms 0.3"));
  EXPECT_EQ(timeline.by_scope.at(2).short_name(), "a/one");
  EXPECT_THAT(timeline.thread_use, ElementsAre(::testing::DoubleNear(0.9, 1e-9), ::testing::DoubleNear(0.15, 1e-9)));
  EXPECT_DOUBLE_EQ(timeline.calls.at(1).begin_ms, 2);
  EXPECT_EQ(timeline.memory.total(), 500 + 2 * 10 + 4 * (32 + 24 + 32 + 24 + 24));
  EXPECT_EQ(nlohmann::json::parse(trace_events(timeline))["traceEvents"].size(), 4 + 3);
}

Program byte_product() {
  return workload_program(parse_workload(
      "input uint8 A[24, 64]; input int8 B[64, 16]; C[i, j] = sum(k) int32(A[i, k]) * int32(B[k, j])", "bytes"));
}

TEST(NarrowTypes, PeersSaturateOnlyWithByteProductsOnX86WithoutVnni) {
  EXPECT_TRUE(peers_may_saturate(byte_product(), parse_target("haswell")));
  for (const char* cpu : {"haswell+avxvnni", "icelake-server", "aarch64-linux-gnu:neoverse-n1"})
    EXPECT_FALSE(peers_may_saturate(byte_product(), parse_target(cpu))) << cpu;
  EXPECT_FALSE(peers_may_saturate(workload_program(WorkloadRegistry().find("matmul(4,4,4)")), parse_target("haswell")));
}

TEST(NarrowTypes, AProductWithoutTheTargetsDotInstructionIsAFinding) {
  const Task task = byte_product().tasks.at(0);
  EXPECT_THAT(find_faults(task, {}, parse_target("icelake-server")),
              Contains(AllOf(Field(&Finding::kind, Finding::Kind::NoDotProduct),
                             Field(&Finding::text, HasSubstr("vpdpbusd would take 4")))));
}

TEST(NarrowTypes, AFallbackNamesItsNodeAndIsAFindingOfItsTask) {
  testing::ModelBuilder model;
  model.node("MatMul", {model.node("Relu", {model.input("x", {4, 8})}), model.weights({8, 8})}, {"y"}, {});
  model.output("y");
  const ImportedModel imported = model.import();
  Program program = extract_program(imported, {.fuse = false});
  program.fallbacks = {{1, "its scale varies along the sum"}};
  const std::vector<FloatFallback> named = float_fallbacks(program, &imported.graph);
  const Task& task = program.task(program.calls.at(1).task);
  EXPECT_EQ(named.at(0).task, task.key);
  EXPECT_THAT(find_faults(task, {.fallbacks = named}, parse_target("haswell")),
              Contains(Field(&Finding::text,
                             "The MatMul node 'y' has quantised operands, but multiplies in float32: "
                             "its scale varies along the sum.")));
}

}  // namespace
}  // namespace tilesmith
