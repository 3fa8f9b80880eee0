// Code gets the CPU features that it uses and no others, and is refused where they are lacking.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <llvm/AsmParser/Parser.h>
#include <llvm/Support/SourceMgr.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "codegen/compile.h"
#include "codegen/link.h"
#include "codegen/machine.h"
#include "codegen/wrapper.h"
#include "compiler/harness.h"
#include "loops/lower.h"
#include "runner/loaded_kernel.h"
#include "search/space.h"
#include "target/features.h"
#include "tasks/registry.h"

namespace tilesmith::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// LLVM's IR as text, for instructions that no emitter makes.
struct Written {
  Written(const std::string& text, const Target& target) : machine(target), module(machine.new_module(context, "m")) {
    llvm::SMDiagnostic error;
    const bool failed = llvm::parseAssemblyInto({text, "text"}, module.get(), nullptr, error);
    check(!failed, error.getMessage().str());
  }

  llvm::LLVMContext context;
  Machine machine;
  std::unique_ptr<llvm::Module> module;
};

std::string calling(const char* intrinsic, const char* sum, const char* operand) {
  return fmt::format(
      "declare {1} @llvm.{0}({1}, {2}, {2})\n"
      "define {1} @f({1} %sum, {2} %a, {2} %b) {{ %c = call {1} @llvm.{0}({1} %sum, {2} %a, {2} %b) ret {1} %c }}",
      intrinsic, sum, operand);
}

TEST(CpuFeatures, AFunctionGetsTheOneThatItUses) {
  struct Case {
    const char *cpu, *feature, *instruction;
    std::string text;
  };
  const std::string narrow_vnni = calling("x86.avx512.vpdpbusd.256", "<8 x i32>", "<8 x i32>");
  const char* const halves = "define <8 x half> @f(<8 x half> %a) { %b = fadd <8 x half> %a, %a ret <8 x half> %b }";
  const Case cases[] = {
      {"alderlake", "avxvnni", "vpdpbusd", narrow_vnni},
      {"znver4", "avx512vnni", "vpdpbusd", narrow_vnni},
      {"znver5", "avx512vnni", "vpdpbusd", calling("x86.avx512.vpdpbusd.512", "<16 x i32>", "<16 x i32>")},
      {"znver5", "avx512bf16", "vdpbf16ps", calling("x86.avx512bf16.dpbf16ps.512", "<16 x float>", "<32 x bfloat>")},
      {"sapphirerapids", "avx512fp16", "vaddph", halves},
      {"neoverse-v2", "dotprod", "sdot", calling("aarch64.neon.sdot.v4i32.v16i8", "<4 x i32>", "<16 x i8>")},
      {"neoverse-v2", "i8mm", "usdot", calling("aarch64.neon.usdot.v4i32.v16i8", "<4 x i32>", "<16 x i8>")},
      {"neoverse-v2", "bf16", "bfdot", calling("aarch64.neon.bfdot.v4f32.v8bf16", "<4 x float>", "<8 x bfloat>")},
      {"cortex-a76", "fullfp16", "fadd\tv0.8h", halves}};
  for (const Case& one : cases) {
    SCOPED_TRACE(one.text);
    const Written code(one.text, parse_target(one.cpu));
    EXPECT_THAT(code.machine.enable_vectors(*code.module->getFunction("f")).names(), ElementsAre(one.feature));
    EXPECT_THAT(code.machine.assembly(*code.module), HasSubstr(one.instruction));
  }
  const Written lacking(narrow_vnni, parse_target("haswell"));
  EXPECT_THAT([&] { lacking.machine.enable_vectors(*lacking.module->getFunction("f")); },
              ThrowsMessage<UserError>(HasSubstr("needs avxvnni")));
}

Dag narrow_matmul(const char* a, const char* b, const char* sum) {
  return dag_of(
      fmt::format("input {0} A[24, 70]\nconst {1} B[70, 64]\nC[i, j] = sum(k) {2}(A[i, k]) * {2}(B[k, j])", a, b, sum));
}

TEST(DotProducts, TheRulesUseTheBestInstructionOfEachTarget) {
  struct Case {
    const char *cpu, *a, *b, *instruction;
  };
  const Case cases[] = {
      {"haswell", "uint8", "int8", "vpmaddwd[^\n]*ymm"},
      {"skylake-avx512", "int8", "int8", "vpmaddwd[^\n]*zmm"},
      {"alderlake", "uint8", "int8", "vex.[ \t]+vpdpbusd[^\n]*ymm"},
      {"alderlake", "int16", "int16", "vpdpwssd[^\n]*ymm"},
      {"icelake-server", "uint8", "int8", "vpdpbusd[^\n]*zmm"},
      {"icelake-server", "int8", "int8", "vpdpbusd[^\n]*zmm"},
      {"znver4", "uint8", "uint8", "vpdpbusd[^\n]*zmm"},
      {"znver4", "bfloat16", "bfloat16", "vdpbf16ps[^\n]*zmm"},
      {"cortex-a76", "uint8", "int8", "\tsdot"},
      {"cortex-a76", "uint8", "uint8", "\tudot"},
      {"neoverse-v2", "uint8", "int8", "\t(us|su)dot"},
      {"neoverse-v2", "bfloat16", "bfloat16", "\tbfdot"},
  };
  for (const auto& [cpu, a, b, instruction] : cases) {
    SCOPED_TRACE(fmt::format("{} x {} on {}", a, b, cpu));
    const Target target = parse_target(cpu);
    const Dag dag = narrow_matmul(a, b, a[0] == 'b' ? "float32" : "int32");
    const Candidate candidate = Space(dag, target).default_candidate();
    const std::string assembly = kernel_assembly(lower(candidate.state), target);
    EXPECT_THAT(assembly, ::testing::ContainsRegex(instruction));
    for (const char* other : {"vpmaddubsw", "vpmulld", "vfmadd", "\tmla", "\tfmla"}) {
      EXPECT_THAT(assembly, ::testing::Not(HasSubstr(other)));
    }
    EXPECT_TRUE(computes_the_same(dag, candidate.steps, Engine::Interpreter));
  }
}

// Each pair of these products passes 16 bits.
TEST(DotProducts, SumsOfTheLargestBytesAreExact) {
  const Dag dag = narrow_matmul("uint8", "int8", "int32");
  const State state = Space(dag, host_target()).default_candidate().state;
  for (const int8_t weight : std::vector<int8_t>{127, -128}) {
    const std::vector<TensorData> inputs = {TensorData::of(DType::UInt8, {24, 70}, std::vector<uint8_t>(1680, 255)),
                                            TensorData::of(DType::Int8, {70, 64}, std::vector<int8_t>(4480, weight))};
    const TensorData sums = run_schedule(state, inputs, Engine::Compiled).at(0);
    EXPECT_EQ(std::ranges::count(sums.values<int32_t>(), 70 * 255 * weight), sums.size());
  }
}

TEST(CpuFeatures, Float32CodeIsTheSameWithAllOfThemAndWithNone) {
  for (const char* cpu : {"sapphirerapids", "neoverse-v2"}) {
    const Target rich = parse_target(cpu);
    Target plain = rich;
    plain.features = {};
    const ir::Kernel kernel =
        lower(Space(WorkloadRegistry().find("matmul(8,32,8)").dag, rich).default_candidate().state);
    EXPECT_EQ(compile_kernel(kernel, rich, "k"), compile_kernel(kernel, plain, "k")) << cpu;
  }
}

// A model of one call, whose kernel does nothing and claims `features`.
Bytes library_that_needs(CpuFeatures features) {
  const Target host = host_target();
  const Written kernel(
      fmt::format("@{} = constant {{ [{} x i8], i64 }} {{ [{} x i8] zeroinitializer, i64 {} }}", kTrialSymbol,
                  offsetof(ts_kernel, features), offsetof(ts_kernel, features), features.bits),
      host);
  ModelPlan plan{.calls = {{}}, .kernel_symbols = {kTrialSymbol}};
  plan.totals.isa = static_cast<int64_t>(host.isa);
  plan.totals.threads = plan.totals.call_count = 1;
  return link_shared_library({compile_wrapper(plan, "net", host).object, kernel.machine.object(*kernel.module)},
                             {"net_create", kTrialSymbol}, host);
}

TEST(CpuFeatures, AnExportAndARunnerRefuseOnlyWhatThisCpuLacks) {
  constexpr int kWrongCpu = 2, kUnreadableWeights = 3;
  const auto create = [](const Bytes& content) {
    const SharedLibrary library(content);
    void* model = nullptr;
    return reinterpret_cast<int (*)(const char*, int, void**)>(library.symbol("net_create"))("", 1, &model);
  };
  ThreadPool pool(1);
  const Bytes fitting = library_that_needs(host_target().features);
  EXPECT_EQ(create(fitting), kUnreadableWeights);
  EXPECT_NO_THROW(LoadedKernel(pool).load(fitting, {}));

  const Bytes foreign = library_that_needs(possible_features(host_target().isa == Isa::Neon ? Isa::Avx2 : Isa::Neon));
  EXPECT_EQ(create(foreign), kWrongCpu);
  EXPECT_THAT([&] { LoadedKernel(pool).load(foreign, {}); }, ThrowsMessage<UserError>(HasSubstr("CPU lacks")));
}

}  // namespace
}  // namespace tilesmith::test
