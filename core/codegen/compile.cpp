#include "codegen/compile.h"

#include <llvm/IR/Constants.h>

#include <optional>

#include "codegen/code_sites.h"
#include "codegen/line_tables.h"
#include "codegen/machine.h"
#include "codegen/phase_emitter.h"

namespace tilesmith {
namespace {

// Lowering has already chosen vectors and unrolling, so LLVM only tidies up before it selects instructions.
constexpr const char* kPipeline = "function(sroa,early-cse)";

enum class Contents { Everything, RunPhases, RunPhasesWithSites };

// A kernel's functions, and the ts_kernel that lists them.
class KernelModule {
 public:
  KernelModule(const ir::Kernel& kernel, const Target& target, const std::string& symbol, Contents contents)
      : target_(target), machine_(target), module_(machine_.new_module(context_, symbol)) {
    const bool with_prepare = contents == Contents::Everything;
    if (contents == Contents::RunPhasesWithSites) tables_.emplace(*module_);
    std::vector<llvm::Constant*> sizes;
    for (const int64_t bytes : kernel.prepared_bytes) sizes.push_back(number(bytes));
    llvm::Constant* content = llvm::ConstantStruct::getAnon(
        {phase_list(kernel.run), phase_list(with_prepare ? kernel.prepare : ir::PhaseList()), array(sizes),
         number(std::ssize(sizes)), number(static_cast<int64_t>(features_.bits))});
    global(content, symbol)->setLinkage(llvm::GlobalValue::ExternalLinkage);
    if (tables_) tables_->finish();
    machine_.optimize(*module_, kPipeline);
  }

  Bytes object() { return machine_.object(*module_); }
  std::string assembly() { return machine_.assembly(*module_); }
  std::string text() const {
    std::string printed;
    llvm::raw_string_ostream stream(printed);
    for (const llvm::Function& function : *module_) stream << function << "\n";
    return printed;
  }

 private:
  llvm::Constant* number(int64_t value) { return llvm::ConstantInt::get(llvm::Type::getInt64Ty(context_), value); }

  llvm::GlobalVariable* global(llvm::Constant* content, const std::string& name) {
    return new llvm::GlobalVariable(*module_, content->getType(), true, llvm::GlobalValue::PrivateLinkage, content,
                                    name);
  }

  llvm::Constant* array(const std::vector<llvm::Constant*>& fields) {
    return global(llvm::ConstantStruct::getAnon(context_, fields), "list");
  }

  llvm::Constant* phase_list(const ir::PhaseList& list) {
    std::vector<llvm::Constant*> fields;
    for (const ir::Phase& phase : list.phases) {
      llvm::Function* function = emit_phase(*module_, phase, target_, tables_ ? tables_->next_phase() : nullptr);
      features_ = features_ | machine_.enable_vectors(*function);
      fields.insert(fields.end(), {function, number(phase.items().typical())});
    }
    return llvm::ConstantStruct::getAnon({array(fields), number(std::ssize(list.phases)),
                                          number(list.scratch_bytes.typical()), number(list.local_bytes)});
  }

  Target target_;
  CpuFeatures features_;  // of the phases emitted so far
  llvm::LLVMContext context_;
  Machine machine_;
  std::unique_ptr<llvm::Module> module_;
  std::optional<LineTables> tables_;
};

}  // namespace

Bytes compile_kernel(const ir::Kernel& kernel, const Target& target, const std::string& symbol) {
  return KernelModule(kernel, target, symbol, Contents::Everything).object();
}

std::string kernel_llvm(const ir::Kernel& kernel, const Target& target) {
  return KernelModule(kernel, target, "kernel", Contents::RunPhases).text();
}

std::string kernel_assembly(const ir::Kernel& kernel, const Target& target) {
  return KernelModule(kernel, target, "kernel", Contents::RunPhases).assembly();
}

std::vector<CodeSite> sites_by_line(const ir::Kernel& kernel, const Target& target, std::string_view assembly) {
  return read_assembly_sites(KernelModule(kernel, target, "kernel", Contents::RunPhasesWithSites).assembly(), assembly);
}

std::vector<std::vector<int>> sites_by_byte(const ir::Kernel& kernel, const Target& target) {
  return read_object_sites(KernelModule(kernel, target, "kernel", Contents::RunPhasesWithSites).object(),
                           kernel.run.phases.size());
}

}  // namespace tilesmith
