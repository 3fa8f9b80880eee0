#include "codegen/phase_emitter.h"

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/InlineAsm.h>

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "codegen/arithmetic.h"
#include "codegen/dot_product.h"
#include "codegen/held_lanes.h"
#include "codegen/reducer.h"
#include "codegen/sizes.h"
#include "codegen/steady_guards.h"

namespace tilesmith {
namespace {

using llvm::Value;

class PhaseEmitter {
 public:
  PhaseEmitter(llvm::Module& module, const ir::Phase& phase, const Target& target)
      : module_(module),
        context_(module.getContext()),
        b_(context_),
        phase_(phase),
        target_(target),
        counters_(phase.counter_names.size()),
        registers_(phase.registers.size()),
        held_lanes_(held_lanes(phase)) {}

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
    for (const ir::Memory& memory : phase_.memories) bases_.push_back(base_of(memory));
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
  llvm::BasicBlock* new_block(const llvm::Twine& name) { return llvm::BasicBlock::Create(context_, name, function_); }
  const ir::RegisterType& kind(ir::Register value) const { return phase_.registers[value.index()]; }
  llvm::Type* held_type(ir::Register value) {
    return register_type(context_, kind(value).dtype, held_lanes_[value.index()]);
  }
  llvm::Type* stored_type(DType dtype, int lanes) {
    return register_type(context_, dtype == DType::Bool ? DType::UInt8 : dtype, lanes);
  }

  Value* constant_data(llvm::Constant* content, const std::string& name) {
    auto* global =
        new llvm::GlobalVariable(module_, content->getType(), true, llvm::GlobalValue::PrivateLinkage, content, name);
    global->setAlignment(llvm::Align(64));
    return global;
  }

  Value* size(const Size& formula) { return emit_size(b_, formula, function_->getArg(0), phase_.sizes_argument); }

  // Loop strength reduction gives up on an address that depends on a division by a variable. This hides the division.
  Value* opaque(Value* number) { return phase_.sizes_argument < 0 ? number : b_.CreateFreeze(number); }

  Value* size_from_entry(const Size& formula) {
    Value*& known = entry_sizes_[formula];
    if (known != nullptr) return known;
    const llvm::IRBuilderBase::InsertPointGuard guard(b_);
    b_.SetInsertPoint(function_->getEntryBlock().getTerminator());
    return known = opaque(size(formula));
  }

  Value* base_of(const ir::Memory& memory) {
    switch (memory.scope) {
      case ir::Scope::Scratch:
        return b_.CreateGEP(b_.getInt8Ty(), function_->getArg(1), opaque(size(memory.start())), memory.name);
      case ir::Scope::Local:
        return b_.CreateConstGEP1_64(b_.getInt8Ty(), function_->getArg(2), memory.place, memory.name);
      case ir::Scope::Table:
        return constant_data(llvm::ConstantDataArray::getString(context_, as_text(memory.table.bytes()), false),
                             "table." + memory.name);
      case ir::Scope::Argument: break;
    }
    return b_.CreateLoad(b_.getPtrTy(), b_.CreateConstGEP1_64(b_.getPtrTy(), function_->getArg(0), memory.place),
                         memory.name);
  }

  // A scalar is broadcast, and the lanes that a vector gains are undefined.
  Value* with_lanes(Value* value, int lanes) {
    const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
    if (vector == nullptr) return lanes == 1 ? value : b_.CreateVectorSplat(lanes, value);
    return std::cmp_equal(vector->getNumElements(), lanes) ? value : lanes_from(value, 0, lanes);
  }

  Value* held(ir::Register value) {
    return kind(value).accumulator ? b_.CreateLoad(held_type(value), registers_[value.index()])
                                   : registers_[value.index()];
  }

  Value* get(ir::Register value) { return with_lanes(held(value), kind(value).lanes); }
  Value* get(ir::Register value, int lanes) { return with_lanes(get(value), lanes); }

  void set(ir::Register result, Value* value) {
    if (kind(result).accumulator) {
      b_.CreateStore(with_lanes(value, held_lanes_[result.index()]), registers_[result.index()]);
    } else {
      registers_[result.index()] = value;
    }
  }

  Value* variable_part(const Affine& affine) {
    Value*& sum = sums_[affine.terms()];
    if (sum != nullptr) return sum;
    sum = b_.getInt64(0);
    for (const auto [counter, coefficient] : affine.terms()) {
      sum = b_.CreateNSWAdd(sum, b_.CreateNSWMul(counters_[counter], b_.getInt64(coefficient)));
    }
    return sum;
  }

  Value* value(const Affine& affine) { return b_.CreateNSWAdd(variable_part(affine), b_.getInt64(affine.constant())); }

  Value* ramp(const Affine& first, int64_t step, int lanes) {
    if (lanes == 1) return value(first);
    std::vector<uint64_t> steps;
    for (int lane = 0; lane < lanes; ++lane) steps.push_back(lane * step);
    return b_.CreateAdd(b_.CreateVectorSplat(lanes, value(first)), llvm::ConstantDataVector::get(context_, steps));
  }

  // Null stands for true.
  Value* both(Value* a, Value* c) { return a == nullptr ? c : c == nullptr ? a : b_.CreateAnd(a, c); }
  Value* holds(const Guard& guard, int64_t step = 0, int lanes = 1) {
    if (guard.extent == ir::kFar) return emit_below_zero(b_, value(guard.value - ir::kFar), step, lanes);
    if (guard.extent == 2 * ir::kFar) return b_.CreateNot(emit_below_zero(b_, value(guard.value), step, lanes));
    Value* position = ramp(guard.value, step, lanes);
    return b_.CreateICmpULT(position, llvm::ConstantInt::get(position->getType(), guard.extent));
  }

  // Takes `count` lanes from `first` on. Those past the end come from `fill`, or are undefined.
  Value* lanes_from(Value* vector, int first, int count, Value* fill = nullptr) {
    const int have = static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
    if (count == 1) return b_.CreateExtractElement(vector, first);
    std::vector<int> picks;
    for (int lane = first; lane < first + count; ++lane) picks.push_back(lane < have ? lane : fill ? have : -1);
    return b_.CreateShuffleVector(vector, fill ? fill : llvm::PoisonValue::get(vector->getType()), picks);
  }

  // Values made inside do not dominate what follows.
  template <typename Body>
  void scoped(Body body) {
    auto outer = sums_;
    body();
    sums_ = std::move(outer);
  }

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

  template <typename Then, typename Otherwise>
  void branch(Value* condition, Then then, Otherwise otherwise) {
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

  void emit(const ir::Block& block) {
    const llvm::DebugLoc outer = b_.getCurrentDebugLocation();
    for (const ir::Statement& statement : block) {
      mark(statement.site);
      std::visit([&](const auto& any) { emit(any); }, statement.content);
    }
    b_.SetCurrentDebugLocation(outer);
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

  void choose_memory(const SteadyRow& row) {
    const DType dtype = phase_.memories[row.start.memory.index()].dtype;
    const Place place = locate(row.start, 1);
    // Rounded up, so that rows of about one length share their fill.
    const int64_t count = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(row.elements)));
    llvm::Constant* one = constant_value(context_, dtype == DType::Bool ? DType::UInt8 : dtype, row.fill, 1);
    llvm::Constant* all = llvm::ConstantArray::get(llvm::ArrayType::get(place.element, count), std::vector(count, one));
    Value* chosen = b_.CreateFreeze(b_.CreateSelect(place.condition, place.first, filler(all)));
    for (const ir::Read* read : row.reads) steady_[read] = {chosen, read->address.offset - row.start.offset};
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

  Value* element(ir::MemoryId memory, const Affine& offset, const std::vector<ir::Scaled>& scaled) {
    llvm::Type* type = stored_type(phase_.memories[memory.index()].dtype, 1);
    Value* base = bases_[memory.index()];
    for (const ir::Scaled& part : scaled) {
      base = b_.CreateGEP(type, base, b_.CreateNSWMul(value(part.index), counters_[part.size]));
    }
    return b_.CreateConstGEP1_64(type, b_.CreateGEP(type, base, variable_part(offset)), offset.constant());
  }

  void emit(const ir::Prefetch& s) {
    Value* place = element(s.memory, s.offset, s.scaled);
    for (const auto& [step, index] : s.spread) {
      place = b_.CreateGEP(stored_type(phase_.memories[s.memory.index()].dtype, 1), place,
                           b_.CreateNSWMul(value(index), size_from_entry(step)));
    }
    // For reading, into the second-level cache, as data.
    b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {b_.getPtrTy()},
                       {place, b_.getInt32(0), b_.getInt32(2), b_.getInt32(1)});
  }

  // An access's lanes in memory.
  struct Place {
    llvm::Type* element = nullptr;
    Value* first = nullptr;
    Value* offsets = nullptr;    // of each lane from `first`; null if the lanes are adjacent
    Value* condition = nullptr;  // for all lanes
    Value* mask = nullptr;       // for each lane
    llvm::Align alignment;
  };

  Place locate(const ir::Address& address, int lanes) {
    const ir::Memory& memory = phase_.memories[address.memory.index()];
    Place place{stored_type(memory.dtype, 1), element(address.memory, address.offset, address.scaled)};
    const bool scattered = address.loaded.valid() && kind(address.loaded).lanes > 1;
    if (lanes > 1 && (scattered || address.lane_step != 1)) place.offsets = ramp(0, address.lane_step, lanes);
    if (scattered) {
      place.offsets = b_.CreateAdd(place.offsets, get(address.loaded));
    } else if (address.loaded.valid()) {
      place.first = b_.CreateGEP(place.element, place.first, get(address.loaded));
    }
    for (const ir::LaneGuard& guard : address.guards) {
      Value*& test = guard.lane_step != 0 ? place.mask : place.condition;
      test = both(test, holds(guard.guard, guard.lane_step, guard.lane_step != 0 ? lanes : 1));
    }
    int64_t multiple = memory.aligned && !address.loaded.valid() && !place.offsets ? 64 / byte_size(memory.dtype) : 1;
    const auto include = [&](const Affine& part) {
      multiple = std::gcd(multiple, part.constant());
      for (const Affine::Term& term : part.terms()) multiple = std::gcd(multiple, term.coefficient);
    };
    include(address.offset);
    std::ranges::for_each(address.scaled, include, &ir::Scaled::index);
    place.alignment = llvm::Align(multiple * byte_size(memory.dtype));
    return place;
  }

  Value* lane_pointer(const Place& place, int lane) {
    return b_.CreateGEP(place.element, place.first,
                        place.offsets ? b_.CreateExtractElement(place.offsets, lane) : b_.getInt64(lane));
  }

  // True in the first `lanes` lanes of the next power of two.
  Value* leading_lanes(int lanes) {
    llvm::Type* type = register_type(context_, DType::Bool, lanes);
    return lanes_from(llvm::Constant::getAllOnesValue(type), 0,
                      static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes))),
                      llvm::Constant::getNullValue(type));
  }

  Value* filler(llvm::Constant* fill) {
    Value*& data = fillers_[fill];
    if (data == nullptr) data = constant_data(fill, "fill");
    return data;
  }

  Place source_of(const ir::Read& read, int lanes) {
    const auto steady = steady_.find(&read);
    if (steady == steady_.end()) return locate(read.address, lanes);
    const auto& [start, offset] = steady->second;
    const DType dtype = phase_.memories[read.address.memory.index()].dtype;
    llvm::Type* type = stored_type(dtype, 1);
    return {
        .element = type, .first = b_.CreateGEP(type, start, value(offset)), .alignment = llvm::Align(byte_size(dtype))};
  }

  // A failed guard redirects the load to a constant, so there is no branch.
  Value* load_or_fill(Value* pointer, llvm::Align alignment, Value* condition, llvm::Constant* fill) {
    if (condition != nullptr) pointer = b_.CreateSelect(condition, pointer, filler(fill));
    const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(fill->getType());
    const unsigned lanes = vector != nullptr ? vector->getNumElements() : 1;
    const unsigned whole = std::bit_ceil(lanes);
    const unsigned element_bytes = fill->getType()->getScalarSizeInBits() / 8;
    // LLVM widens an aligned load by itself. Otherwise one masked load beats several narrow ones.
    if (lanes == whole || target_.isa == Isa::Neon || element_bytes < 4 || alignment.value() >= whole * element_bytes) {
      return b_.CreateAlignedLoad(fill->getType(), pointer, alignment);
    }
    llvm::Type* wide = llvm::FixedVectorType::get(vector->getElementType(), whole);
    return lanes_from(b_.CreateMaskedLoad(wide, pointer, alignment, leading_lanes(static_cast<int>(lanes))), 0,
                      static_cast<int>(lanes));
  }

  void emit(const ir::Read& s) {
    const auto [dtype, lanes, accumulator] = kind(s.result);
    const DType stored = dtype == DType::Bool ? DType::UInt8 : dtype;
    const Place place = source_of(s, lanes);
    llvm::Constant* fill = constant_value(context_, stored, s.fill, lanes);
    Value* result = fill;
    if (place.offsets != nullptr) {  // gather instructions are slower than this on many cores
      for (int lane = 0; lane < lanes; ++lane) {
        Value* condition = both(place.condition, place.mask ? b_.CreateExtractElement(place.mask, lane) : nullptr);
        Value* one = load_or_fill(lane_pointer(place, lane), place.alignment, condition,
                                  constant_value(context_, stored, s.fill, 1));
        result = b_.CreateInsertElement(result, one, lane);
      }
    } else if (place.mask != nullptr) {
      Value* mask = both(place.mask, place.condition ? b_.CreateVectorSplat(lanes, place.condition) : nullptr);
      result = b_.CreateMaskedLoad(fill->getType(), place.first, place.alignment, mask, fill);
    } else {
      result = load_or_fill(place.first, place.alignment, place.condition, fill);
    }
    set(s.result, dtype == DType::Bool ? b_.CreateIsNotNull(result) : result);
  }

  void store(const Place& place, Value* source, int lanes) {
    if (place.offsets != nullptr && place.mask != nullptr) {
      b_.CreateMaskedScatter(source, b_.CreateGEP(place.element, place.first, place.offsets), place.alignment,
                             place.mask);
    } else if (place.offsets != nullptr) {
      for (int lane = 0; lane < lanes; ++lane)
        b_.CreateStore(b_.CreateExtractElement(source, lane), lane_pointer(place, lane));
    } else if (place.mask != nullptr) {
      b_.CreateMaskedStore(source, place.first, place.alignment, place.mask);
    } else if (const unsigned whole = std::bit_ceil<unsigned>(lanes);
               target_.isa == Isa::Avx512 && std::cmp_not_equal(lanes, whole)) {
      // Only AVX-512's masked stores are fast.
      b_.CreateMaskedStore(lanes_from(source, 0, static_cast<int>(whole)), place.first, place.alignment,
                           leading_lanes(lanes));
    } else {
      b_.CreateAlignedStore(source, place.first, place.alignment);
    }
  }

  void emit(const ir::Write& s) {
    const auto [dtype, lanes, accumulator] = kind(s.source);
    const Place place = locate(s.address, lanes);
    Value* source = dtype == DType::Bool ? b_.CreateZExt(get(s.source), stored_type(dtype, lanes)) : get(s.source);
    if (place.condition == nullptr) return store(place, source, lanes);
    branch(place.condition, [&] { store(place, source, kind(s.source).lanes); }, [] {});
  }

  llvm::Module& module_;
  llvm::LLVMContext& context_;
  llvm::IRBuilder<> b_;
  const ir::Phase& phase_;
  const Target& target_;
  llvm::Function* function_ = nullptr;
  std::vector<Value*> bases_;
  std::vector<Value*> counters_;
  std::vector<Value*> registers_;  // an accumulator's stack slot, or any other register's value
  std::vector<int> held_lanes_;
  std::map<std::vector<Affine::Term>, Value*> sums_;
  std::map<llvm::Constant*, Value*> fillers_;
  std::map<Size, Value*, Size::Before> entry_sizes_;
  std::map<const ir::Read*, std::pair<Value*, Affine>> steady_;  // the memory chosen for it, and its offset there
};

}  // namespace

llvm::Function* emit_phase(llvm::Module& module, const ir::Phase& phase, const Target& target,
                           llvm::DISubprogram* scope) {
  return PhaseEmitter(module, phase, target).run(scope);
}

}  // namespace tilesmith
