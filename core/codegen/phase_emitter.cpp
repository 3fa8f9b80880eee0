#include "codegen/phase_emitter.h"

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/InlineAsm.h>

#include <algorithm>
#include <bit>
#include <map>

#include "codegen/arithmetic.h"
#include "codegen/dot_product.h"
#include "codegen/memory_access.h"
#include "codegen/reducer.h"

namespace tilesmith {
namespace {

using llvm::Value;

class PhaseEmitter : MemoryAccess {
 public:
  PhaseEmitter(llvm::Module& module, const ir::Phase& phase, const Target& target)
      : MemoryAccess(module, phase, target) {}

  llvm::Function* run(llvm::DISubprogram* scope) {
    llvm::Type* pointer = b_.getPtrTy();
    auto* type =
        llvm::FunctionType::get(b_.getVoidTy(), {pointer, pointer, pointer, b_.getInt64Ty(), b_.getInt64Ty()}, false);
    function_ = llvm::Function::Create(type, llvm::Function::InternalLinkage, "phase." + phase_.name, module_);
    function_->setDoesNotThrow();
    function_->setAlignment(llvm::Align(64));
    for (unsigned position = 0; const char* name : {"args", "scratch", "local", "begin", "end"}) {
      function_->getArg(position++)->setName(name);
    }
    function_->setSubprogram(scope);
    b_.SetInsertPoint(new_block("entry"));
    mark(0);
    for (size_t counter = 0; counter < phase_.sizes.size(); ++counter)
      counters_[counter] = opaque(size(phase_.sizes[counter]));
    std::vector<Value*> counts;
    for (const Size& count : phase_.parallel) counts.push_back(size(count));
    find_memories();
    for (size_t r = 0; r < registers_.size(); ++r) {
      if (phase_.registers[r].accumulator) registers_[r] = b_.CreateAlloca(held_type(ir::Register(r)), nullptr, "acc");
    }
    loop("item", function_->getArg(3), function_->getArg(4), [&](Value* item) {
      for (size_t level = counts.size(); level-- > 0;) {
        const size_t counter = phase_.sizes.size() + level;
        counters_[counter] =
            opaque(level > 0 ? b_.CreateURem(item, counts[level], phase_.counter_names[counter]) : item);
        if (level > 0) item = b_.CreateUDiv(item, counts[level]);
      }
      emit(phase_.body);
    });
    b_.CreateRetVoid();
    return function_;
  }

 private:
  template <typename Body>
  void loop(const std::string& name, Value* begin, Value* end, Body body) {
    llvm::BasicBlock* before = b_.GetInsertBlock();
    llvm::BasicBlock* head = new_block("for." + name);
    llvm::BasicBlock* after = llvm::BasicBlock::Create(context_, "end." + name);
    Value* entered = b_.CreateICmpSLT(begin, end);
    entered == b_.getTrue() ? b_.CreateBr(head) : b_.CreateCondBr(entered, head, after);
    b_.SetInsertPoint(head);
    llvm::PHINode* counter = b_.CreatePHI(b_.getInt64Ty(), 2, name);
    counter->addIncoming(begin, before);
    scoped([&] { body(counter); });
    Value* next = b_.CreateAdd(counter, b_.getInt64(1), "", true, true);
    counter->addIncoming(next, b_.GetInsertBlock());
    b_.CreateCondBr(b_.CreateICmpNE(next, end), head, after);
    after->insertInto(function_);
    b_.SetInsertPoint(after);
  }

  void emit(const ir::Block& block) {
    const llvm::DebugLoc outer = b_.getCurrentDebugLocation();
    const std::vector<Transpose> transposes = find_transposes(phase_, block);
    std::map<const ir::Statement*, const Transpose*> transpose_of;
    for (const Transpose& transpose : transposes) {
      for (const ir::Statement* statement : transpose) transpose_of[statement] = &transpose;
    }
    for (const ir::Statement& statement : block) {
      mark(statement.site);
      if (const auto found = transpose_of.find(&statement); found != transpose_of.end()) {
        emit_with_others(statement, *found->second);
      } else {
        std::visit([&](const auto& any) { emit(any); }, statement.content);
      }
    }
    b_.SetCurrentDebugLocation(outer);
  }

  void emit_with_others(const ir::Statement& statement, const Transpose& all) {
    const auto* write = std::get_if<ir::Write>(&statement.content);
    if (write == nullptr) {
      if (&statement == std::ranges::min(all)) read_transposed(all);
      return;
    }
    waiting_[&statement] = get(write->source);
    if (&statement != std::ranges::max(all)) return;
    std::vector<Value*> values;
    for (const ir::Statement* one : all) values.push_back(waiting_.extract(one).mapped());
    write_transposed(all, values);
  }

  void mark(int site) {
    llvm::DISubprogram* scope = function_->getSubprogram();
    if (scope != nullptr)
      b_.SetCurrentDebugLocation(llvm::DILocation::get(context_, site + 1, scope->getLine(), scope));
  }

  void emit(const ir::For& s) {
    const auto extreme = [&](bool least, Value* x, Value* y) {
      return b_.CreateSelect(b_.CreateICmpSLT(x, y), least ? x : y, least ? y : x);
    };
    const auto steps_to = [&](const Affine& distance, int64_t step) {
      Value* ahead = extreme(false, value(distance), b_.getInt64(0));
      return b_.CreateUDiv(b_.CreateAdd(ahead, b_.getInt64(step - 1)), b_.getInt64(step));
    };
    Value* begin = b_.getInt64(0);
    Value* end = b_.getInt64(s.count);
    for (const ir::For::Clamp& clamp : s.clamps) {
      const auto negative = [](const Affine::Term& term) { return term.coefficient < 0; };
      if (clamp.extent != ir::kFar &&
          (clamp.origin.constant() < 0 || std::ranges::any_of(clamp.origin.terms(), negative))) {
        begin = extreme(false, begin, steps_to(clamp.origin * -1, clamp.step));
      }
      if (clamp.extent != 2 * ir::kFar) end = extreme(true, end, steps_to(clamp.extent - clamp.origin, clamp.step));
    }
    for (const SteadyRow& row : steady_rows(phase_, s)) choose_memory(row);
    loop(phase_.counter_names[s.counter], begin, end, [&](Value* counter) {
      counters_[s.counter] = counter;
      emit(s.body);
    });
  }

  void emit(const ir::If& s) {
    Value* condition = nullptr;
    for (const Guard& guard : s.conditions) condition = both(condition, holds(guard));
    branch(condition, [&] { emit(s.then); }, [&] { emit(s.otherwise); });
  }

  void emit(const ir::SetLiteral& s) {
    set(s.result, constant_value(context_, kind(s.result).dtype, s.value, kind(s.result).lanes));
  }
  void emit(const ir::SetIndex& s) { set(s.result, ramp(s.value, s.lane_step, kind(s.result).lanes)); }

  void emit(const ir::Compute& s) {
    std::vector<Value*> operands;
    for (const ir::Register operand : s.operands) {
      operands.push_back(operand == s.result ? held(operand) : get(operand, held_lanes_[s.result.index()]));
    }
    if (kind(s.result).accumulator && (s.op == Op::Min || s.op == Op::Max)) {
      return set(s.result, emit_combine(b_, s.op, kind(s.result).dtype, target_.isa, operands[0], operands[1]));
    }
    if (s.op == Op::DotNibbles) {
      return set(s.result, emit_dot_nibbles(b_, target_, operands[0], operands[1], operands[2]));
    }
    // This lets a sum's first term replace its zero.
    llvm::FastMathFlags flags;
    flags.setNoSignedZeros(kind(s.result).accumulator);
    b_.setFastMathFlags(flags);
    Value* result = emit_op(b_, s.op, kind(s.operands.back()).dtype, kind(s.result).dtype, operands);
    b_.clearFastMathFlags();
    set(s.result, result);
  }

  void emit(const ir::Resize& s) {
    const auto [dtype, lanes, accumulator] = kind(s.result);
    const int have = kind(s.source).lanes;
    if (have == lanes || !s.fill) return set(s.result, get(s.source, lanes));
    if (have > 1)
      return set(s.result, lanes_from(get(s.source), 0, lanes, constant_value(context_, dtype, *s.fill, have)));
    set(s.result, b_.CreateInsertElement(constant_value(context_, dtype, *s.fill, lanes), get(s.source), uint64_t{0}));
  }

  void emit(const ir::ReduceLanes& s) {
    const DType dtype = kind(s.source).dtype;
    const int have = kind(s.source).lanes;
    int lanes = static_cast<int>(std::bit_ceil(static_cast<unsigned>(have)));
    Value* rest = lanes_from(get(s.source), 0, lanes, constant_value(context_, dtype, identity_of(s.op, dtype), have));
    while ((lanes /= 2) > 0) {
      Value* low = lanes_from(rest, 0, lanes);
      rest = emit_combine(b_, s.op, dtype, target_.isa, low, lanes_from(rest, lanes, lanes));
    }
    set(s.result, rest);
  }

  void emit(const ir::Dot& s) {
    set(s.result, emit_dot(b_, target_, get(s.result), s.steps, {kind(s.first).dtype, get(s.first)},
                           {kind(s.second).dtype, get(s.second)}));
  }

  void emit(const ir::Fence&) {
    b_.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(b_.getVoidTy(), false), "", "~{memory}", true));
  }

  void emit(const ir::Read& s) { emit_read(s); }
  void emit(const ir::Write& s) { emit_write(s); }
  void emit(const ir::Prefetch& s) { emit_prefetch(s); }

  std::map<const ir::Statement*, Value*> waiting_;  // the value of each write that waits for a later one
};

}  // namespace

llvm::Function* emit_phase(llvm::Module& module, const ir::Phase& phase, const Target& target,
                           llvm::DISubprogram* scope) {
  return PhaseEmitter(module, phase, target).run(scope);
}

}  // namespace tilesmith
