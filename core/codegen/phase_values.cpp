#include "codegen/phase_values.h"

#include "codegen/arithmetic.h"
#include "codegen/held_lanes.h"
#include "codegen/sizes.h"

namespace tilesmith {

using llvm::Value;

PhaseValues::PhaseValues(llvm::Module& module, const ir::Phase& phase, const Target& target)
    : module_(module),
      context_(module.getContext()),
      b_(context_),
      phase_(phase),
      target_(target),
      counters_(phase.counter_names.size()),
      registers_(phase.registers.size()),
      held_lanes_(held_lanes(phase)) {}

llvm::BasicBlock* PhaseValues::new_block(const llvm::Twine& name) {
  return llvm::BasicBlock::Create(context_, name, function_);
}

const ir::RegisterType& PhaseValues::kind(ir::Register value) const { return phase_.registers[value.index()]; }

llvm::Type* PhaseValues::held_type(ir::Register value) {
  return register_type(context_, kind(value).dtype, held_lanes_[value.index()]);
}

Value* PhaseValues::size(const Size& formula) {
  return emit_size(b_, formula, function_->getArg(0), phase_.sizes_argument);
}

Value* PhaseValues::opaque(Value* number) { return phase_.sizes_argument < 0 ? number : b_.CreateFreeze(number); }

Value* PhaseValues::size_from_entry(const Size& formula) {
  Value*& known = entry_sizes_[formula];
  if (known != nullptr) return known;
  const llvm::IRBuilderBase::InsertPointGuard guard(b_);
  b_.SetInsertPoint(function_->getEntryBlock().getTerminator());
  return known = opaque(size(formula));
}

Value* PhaseValues::with_lanes(Value* value, int lanes) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  if (vector == nullptr) return lanes == 1 ? value : b_.CreateVectorSplat(lanes, value);
  return std::cmp_equal(vector->getNumElements(), lanes) ? value : lanes_from(value, 0, lanes);
}

Value* PhaseValues::held(ir::Register value) {
  return kind(value).accumulator ? b_.CreateLoad(held_type(value), registers_[value.index()])
                                 : registers_[value.index()];
}

Value* PhaseValues::get(ir::Register value) { return with_lanes(held(value), kind(value).lanes); }

Value* PhaseValues::get(ir::Register value, int lanes) { return with_lanes(get(value), lanes); }

void PhaseValues::set(ir::Register result, Value* value) {
  if (kind(result).accumulator) {
    b_.CreateStore(with_lanes(value, held_lanes_[result.index()]), registers_[result.index()]);
  } else {
    registers_[result.index()] = value;
  }
}

Value* PhaseValues::variable_part(const Affine& affine) {
  Value*& sum = sums_[affine.terms()];
  if (sum != nullptr) return sum;
  sum = b_.getInt64(0);
  for (const auto [counter, coefficient] : affine.terms()) {
    sum = b_.CreateNSWAdd(sum, b_.CreateNSWMul(counters_[counter], b_.getInt64(coefficient)));
  }
  return sum;
}

Value* PhaseValues::value(const Affine& affine) {
  return b_.CreateNSWAdd(variable_part(affine), b_.getInt64(affine.constant()));
}

Value* PhaseValues::ramp(const Affine& first, int64_t step, int lanes) {
  if (lanes == 1) return value(first);
  std::vector<uint64_t> steps;
  for (int lane = 0; lane < lanes; ++lane) steps.push_back(lane * step);
  return b_.CreateAdd(b_.CreateVectorSplat(lanes, value(first)), llvm::ConstantDataVector::get(context_, steps));
}

Value* PhaseValues::both(Value* a, Value* c) { return a == nullptr ? c : c == nullptr ? a : b_.CreateAnd(a, c); }

Value* PhaseValues::holds(const Guard& guard, int64_t step, int lanes) {
  if (guard.extent == ir::kFar) return emit_below_zero(b_, value(guard.value - ir::kFar), step, lanes);
  if (guard.extent == 2 * ir::kFar) return b_.CreateNot(emit_below_zero(b_, value(guard.value), step, lanes));
  Value* position = ramp(guard.value, step, lanes);
  return b_.CreateICmpULT(position, llvm::ConstantInt::get(position->getType(), guard.extent));
}

Value* PhaseValues::lanes_from(Value* vector, int first, int count, Value* fill) {
  const int have = static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
  if (count == 1) return b_.CreateExtractElement(vector, first);
  std::vector<int> picks;
  for (int lane = first; lane < first + count; ++lane) picks.push_back(lane < have ? lane : fill ? have : -1);
  return b_.CreateShuffleVector(vector, fill ? fill : llvm::PoisonValue::get(vector->getType()), picks);
}

}  // namespace tilesmith
