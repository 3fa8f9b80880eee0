// LLVM's code generator, set up for a target. Only files in codegen/ include this.
#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#include <memory>
#include <string>

#include "base/bytes.h"
#include "target/target.h"

namespace tilesmith {

// For use by one thread at a time.
class Machine {
 public:
  explicit Machine(const Target& target);

  std::unique_ptr<llvm::Module> new_module(llvm::LLVMContext& context, const std::string& name) const;
  // Lets a finished function use the target's instruction set, and the features that it needs, which are returned.
  // One without this runs on any CPU of the architecture.
  CpuFeatures enable_vectors(llvm::Function& function) const;
  // Verifies the module, then runs passes in the syntax of `opt -passes`.
  void optimize(llvm::Module& module, const std::string& pipeline) const;
  Bytes object(llvm::Module& module) const;
  std::string assembly(llvm::Module& module) const;

 private:
  Target target_;
  std::unique_ptr<llvm::TargetMachine> machine_;
};

}  // namespace tilesmith
