#include "codegen/wrapper.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Constants.h>

#include <span>

#include "base/error.h"
#include "codegen/machine.h"

extern "C" {
extern const char ts_bitcode_x86_64[], ts_bitcode_aarch64[];
extern const unsigned long ts_bitcode_x86_64_size, ts_bitcode_aarch64_size;
}

namespace tilesmith {
namespace {

constexpr llvm::StringLiteral kEntryPrefix = "ts_entry";

std::unique_ptr<llvm::Module> load_runtime(llvm::LLVMContext& context, const Target& target) {
  const auto bitcode = target.isa == Isa::Neon ? llvm::StringRef(ts_bitcode_aarch64, ts_bitcode_aarch64_size)
                                               : llvm::StringRef(ts_bitcode_x86_64, ts_bitcode_x86_64_size);
  auto module = llvm::parseBitcodeFile({bitcode, "runtime"}, context);
  if (!module) broken(llvm::toString(module.takeError()));
  return std::move(*module);
}

// Gives a value to a constant that the runtime declares.
void define(llvm::Module& module, const char* name, llvm::Constant* value) {
  llvm::GlobalVariable* declared = module.getNamedGlobal(name);
  auto* defined = new llvm::GlobalVariable(module, value->getType(), true, llvm::GlobalValue::InternalLinkage, value);
  defined->setAlignment(llvm::Align(16));
  defined->takeName(declared);
  declared->replaceAllUsesWith(defined);
  declared->eraseFromParent();
}

// The plan's structures hold only 64-bit fields, so they are laid out alike on every target.
template <typename T>
void define_records(llvm::Module& module, const char* name, std::span<const T> records) {
  const llvm::StringRef bytes = as_text(std::as_bytes(records));
  define(module, name, llvm::ConstantDataArray::getString(module.getContext(), bytes, /*AddNull=*/false));
}

void define_kernels(llvm::Module& module, const std::vector<std::string>& symbols) {
  auto* pointer = llvm::PointerType::getUnqual(module.getContext());
  std::vector<llvm::Constant*> kernels;
  for (const std::string& symbol : symbols) kernels.push_back(module.getOrInsertGlobal(symbol, pointer));
  define(module, "ts_export_kernels", llvm::ConstantArray::get(llvm::ArrayType::get(pointer, kernels.size()), kernels));
}

// Hides everything but the entry points, and returns their new names.
std::vector<std::string> publish_entries(llvm::Module& module, const std::string& prefix) {
  std::vector<std::pair<llvm::Function*, std::string>> entries;
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    const std::string name = function.getName().str();
    if (name.starts_with(kEntryPrefix)) {
      entries.emplace_back(&function, prefix + name.substr(kEntryPrefix.size()));
    } else {
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
    }
    function.setName("tilesmith." + name);
  }
  std::vector<std::string> names;
  for (const auto& [function, name] : entries) {
    if (module.getNamedValue(name) != nullptr) fail("the name '{}' would hide the C library's {}", prefix, name);
    function->setName(name);
    names.push_back(name);
  }
  return names;
}

}  // namespace

Wrapper compile_wrapper(const ModelPlan& plan, const std::string& prefix, const Target& target) {
  llvm::LLVMContext context;
  const auto module = load_runtime(context, target);
  define_records(*module, "ts_export_plan", std::span(&plan.totals, 1));
  define_records(*module, "ts_export_calls", std::span(plan.calls));
  define_records(*module, "ts_export_places", std::span(plan.places));
  define_records(*module, "ts_export_checks", std::span(plan.checks));
  define_records(*module, "ts_export_variables", std::span(plan.variables));
  define_records(*module, "ts_export_formulas", std::span(plan.formulas));
  define_records(*module, "ts_export_sizes", std::span(plan.sizes));
  define_records(*module, "ts_export_tensors", std::span(plan.tensors));
  define_records(*module, "ts_export_states", std::span(plan.states));
  define_records(*module, "ts_export_conditions", std::span(plan.conditions));
  define_records(*module, "ts_export_cases", std::span(plan.cases));
  define_records(*module, "ts_export_blocks", std::span(plan.blocks));
  define_records(*module, "ts_export_texts", std::span(plan.texts));
  define_kernels(*module, plan.kernel_symbols);
  std::vector<std::string> functions = publish_entries(*module, prefix);

  const Machine machine(target);
  machine.optimize(*module, "always-inline,globaldce");
  return {machine.object(*module), std::move(functions)};
}

}  // namespace tilesmith
