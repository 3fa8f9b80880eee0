#include "codegen/machine.h"

#include <fmt/ranges.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>

#include <mutex>

#include "base/error.h"
#include "codegen/features.h"

namespace tilesmith {
namespace {

void register_architectures() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeX86AsmParser();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeAArch64AsmParser();
}

std::string output(llvm::TargetMachine& machine, llvm::Module& module, llvm::CodeGenFileType type) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  check(!machine.addPassesToEmitFile(passes, stream, nullptr, type), "LLVM can write this kind of file");
  passes.run(module);
  return std::string(bytes);
}

}  // namespace

Machine::Machine(const Target& target) : target_(target) {
  static std::once_flag once;
  std::call_once(once, register_architectures);
  const std::string triple = llvm::Triple::normalize(target.triple());
  std::string error;
  const llvm::Target* architecture = llvm::TargetRegistry::lookupTarget(triple, error);
  check(architecture != nullptr, error);
  llvm::TargetOptions options;
  options.MCOptions.AsmVerbose = true;  // marks loops and spills
  options.UseInitArray = true;
  machine_.reset(architecture->createTargetMachine(triple, target.isa == Isa::Neon ? "generic" : "x86-64", "", options,
                                                   llvm::Reloc::PIC_));
}

std::unique_ptr<llvm::Module> Machine::new_module(llvm::LLVMContext& context, const std::string& name) const {
  auto module = std::make_unique<llvm::Module>(name, context);
  module->setTargetTriple(machine_->getTargetTriple().str());
  module->setDataLayout(machine_->createDataLayout());
  module->setPICLevel(llvm::PICLevel::BigPIC);
  return module;
}

CpuFeatures Machine::enable_vectors(llvm::Function& function) const {
  const char* level = target_.isa == Isa::Neon ? "generic" : target_.isa == Isa::Avx512 ? "x86-64-v4" : "x86-64-v3";
  function.addFnAttr("target-cpu", level);
  function.addFnAttr("tune-cpu", target_.cpu);
  // Without these, a core that prefers 256 bits has each 512-bit operation split in two.
  function.addFnAttr("min-legal-vector-width", std::to_string(32 * target_.lanes()));
  function.addFnAttr("prefer-vector-width", std::to_string(32 * target_.lanes()));
  // LLVM would find uses of its own for any other, and the code would then need it too.
  const CpuFeatures used = features_used(function, target_);
  if (!used.empty()) function.addFnAttr("target-features", fmt::format("+{}", fmt::join(used.names(), ",+")));
  return used;
}

void Machine::optimize(llvm::Module& module, const std::string& pipeline) const {
  std::string faults;
  llvm::raw_string_ostream stream(faults);
  if (llvm::verifyModule(module, &stream)) broken(faults);

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(machine_.get());
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, pipeline)) broken(llvm::toString(std::move(error)));
  passes.run(module, modules);
}

Bytes Machine::object(llvm::Module& module) const {
  return to_bytes(as_byte_view(output(*machine_, module, llvm::CodeGenFileType::ObjectFile)));
}

std::string Machine::assembly(llvm::Module& module) const {
  return output(*machine_, module, llvm::CodeGenFileType::AssemblyFile);
}

}  // namespace tilesmith
