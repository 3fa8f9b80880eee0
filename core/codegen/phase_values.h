// What all of a phase's statements are emitted from: its counters, its registers, and the numbers that follow from
// them.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <map>
#include <utility>
#include <vector>

#include "loops/kernel.h"
#include "target/target.h"

namespace tilesmith {

class PhaseValues {
 protected:
  PhaseValues(llvm::Module& module, const ir::Phase& phase, const Target& target);

  llvm::BasicBlock* new_block(const llvm::Twine& name);
  const ir::RegisterType& kind(ir::Register value) const;
  llvm::Type* held_type(ir::Register value);
  llvm::Value* size(const Size& formula);
  // Loop strength reduction gives up on an address that depends on a division by a variable. This hides the division.
  llvm::Value* opaque(llvm::Value* number);
  llvm::Value* size_from_entry(const Size& formula);
  // A scalar is broadcast, and the lanes that a vector gains are undefined.
  llvm::Value* with_lanes(llvm::Value* value, int lanes);
  llvm::Value* held(ir::Register value);
  llvm::Value* get(ir::Register value);
  llvm::Value* get(ir::Register value, int lanes);
  void set(ir::Register result, llvm::Value* value);
  llvm::Value* variable_part(const Affine& affine);
  llvm::Value* value(const Affine& affine);
  llvm::Value* ramp(const Affine& first, int64_t step, int lanes);
  // Null stands for true.
  llvm::Value* both(llvm::Value* a, llvm::Value* c);
  llvm::Value* holds(const Guard& guard, int64_t step = 0, int lanes = 1);
  // Takes `count` lanes from `first` on. Those past the end come from `fill`, or are undefined.
  llvm::Value* lanes_from(llvm::Value* vector, int first, int count, llvm::Value* fill = nullptr);

  // Values made inside do not dominate what follows.
  template <typename Body>
  void scoped(Body body) {
    auto outer = sums_;
    body();
    sums_ = std::move(outer);
  }

  template <typename Then, typename Otherwise>
  void branch(llvm::Value* condition, Then then, Otherwise otherwise) {
    llvm::BasicBlock* yes = new_block("then");
    llvm::BasicBlock* no = llvm::BasicBlock::Create(context_, "else");
    llvm::BasicBlock* after = llvm::BasicBlock::Create(context_, "end.if");
    b_.CreateCondBr(condition, yes, no);
    b_.SetInsertPoint(yes);
    scoped(then);
    b_.CreateBr(after);
    no->insertInto(function_);
    b_.SetInsertPoint(no);
    scoped(otherwise);
    b_.CreateBr(after);
    after->insertInto(function_);
    b_.SetInsertPoint(after);
  }

  llvm::Module& module_;
  llvm::LLVMContext& context_;
  llvm::IRBuilder<> b_;
  const ir::Phase& phase_;
  const Target& target_;
  llvm::Function* function_ = nullptr;
  std::vector<llvm::Value*> counters_;
  std::vector<llvm::Value*> registers_;  // an accumulator's stack slot, or any other register's value
  std::vector<int> held_lanes_;

 private:
  std::map<std::vector<Affine::Term>, llvm::Value*> sums_;
  std::map<Size, llvm::Value*, Size::Before> entry_sizes_;
};

}  // namespace tilesmith
