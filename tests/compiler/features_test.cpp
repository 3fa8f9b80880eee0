// Code gets the CPU features that it uses and no others, and is refused where they are lacking.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <llvm/AsmParser/Parser.h>
#include <llvm/Support/SourceMgr.h>

#include <cstddef>
#include <memory>
#include <string>

#include "base/error.h"
#include "codegen/compile.h"
#include "codegen/link.h"
#include "codegen/machine.h"
#include "codegen/wrapper.h"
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
