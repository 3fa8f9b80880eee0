#include "codegen/memory_access.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "codegen/arithmetic.h"
#include "codegen/shuffles.h"

namespace tilesmith {
namespace {

using llvm::Value;

DType stored_as(DType dtype) { return dtype == DType::Bool ? DType::UInt8 : dtype; }

}  // namespace

void MemoryAccess::find_memories() {
  for (const ir::Memory& memory : phase_.memories) bases_.push_back(base_of(memory));
}

void MemoryAccess::choose_memory(const SteadyRow& row) {
  const DType dtype = phase_.memories[row.start.memory.index()].dtype;
  const Place place = locate(row.start, 1);
  // Rounded up, so that rows of about one length share their fill.
  const int64_t count = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(row.elements)));
  llvm::Constant* one = constant_value(context_, stored_as(dtype), row.fill, 1);
  llvm::Constant* all = llvm::ConstantArray::get(llvm::ArrayType::get(place.element, count), std::vector(count, one));
  Value* chosen = b_.CreateFreeze(b_.CreateSelect(place.condition, place.first, filler(all)));
  for (const ir::Read* read : row.reads) steady_[read] = {chosen, read->address.offset - row.start.offset};
}

void MemoryAccess::emit_read(const ir::Read& s) {
  const auto [dtype, lanes, accumulator] = kind(s.result);
  const DType stored = stored_as(dtype);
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

void MemoryAccess::emit_write(const ir::Write& s) {
  const auto [dtype, lanes, accumulator] = kind(s.source);
  const Place place = locate(s.address, lanes);
  Value* source = dtype == DType::Bool ? b_.CreateZExt(get(s.source), stored_type(dtype, lanes)) : get(s.source);
  if (place.condition == nullptr) return store(place, source, lanes);
  branch(place.condition, [&] { store(place, source, kind(s.source).lanes); }, [] {});
}

void MemoryAccess::emit_prefetch(const ir::Prefetch& s) {
  Value* place = element(s.memory, s.offset, s.scaled);
  for (const auto& [step, index] : s.spread) {
    place = b_.CreateGEP(stored_type(phase_.memories[s.memory.index()].dtype, 1), place,
                         b_.CreateNSWMul(value(index), size_from_entry(step)));
  }
  // For reading, into the second-level cache, as data.
  b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {b_.getPtrTy()},
                     {place, b_.getInt32(0), b_.getInt32(2), b_.getInt32(1)});
}

llvm::Type* MemoryAccess::stored_type(DType dtype, int lanes) {
  return register_type(context_, stored_as(dtype), lanes);
}

Value* MemoryAccess::constant_data(llvm::Constant* content, const std::string& name) {
  auto* global =
      new llvm::GlobalVariable(module_, content->getType(), true, llvm::GlobalValue::PrivateLinkage, content, name);
  global->setAlignment(llvm::Align(64));
  return global;
}

Value* MemoryAccess::base_of(const ir::Memory& memory) {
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

Value* MemoryAccess::element(ir::MemoryId memory, const Affine& offset, const std::vector<ir::Scaled>& scaled) {
  llvm::Type* type = stored_type(phase_.memories[memory.index()].dtype, 1);
  Value* base = bases_[memory.index()];
  for (const ir::Scaled& part : scaled) {
    base = b_.CreateGEP(type, base, b_.CreateNSWMul(value(part.index), counters_[part.size]));
  }
  return b_.CreateConstGEP1_64(type, b_.CreateGEP(type, base, variable_part(offset)), offset.constant());
}

MemoryAccess::Place MemoryAccess::locate(const ir::Address& address, int lanes) {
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

Value* MemoryAccess::lane_pointer(const Place& place, int lane) {
  return b_.CreateGEP(place.element, place.first,
                      place.offsets ? b_.CreateExtractElement(place.offsets, lane) : b_.getInt64(lane));
}

Value* MemoryAccess::leading_lanes(int lanes) {
  llvm::Type* type = register_type(context_, DType::Bool, lanes);
  return lanes_from(llvm::Constant::getAllOnesValue(type), 0,
                    static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes))), llvm::Constant::getNullValue(type));
}

Value* MemoryAccess::filler(llvm::Constant* fill) {
  Value*& data = fillers_[fill];
  if (data == nullptr) data = constant_data(fill, "fill");
  return data;
}

MemoryAccess::Place MemoryAccess::source_of(const ir::Read& read, int lanes) {
  const auto steady = steady_.find(&read);
  if (steady == steady_.end()) return locate(read.address, lanes);
  const auto& [start, offset] = steady->second;
  const DType dtype = phase_.memories[read.address.memory.index()].dtype;
  llvm::Type* type = stored_type(dtype, 1);
  return {
      .element = type, .first = b_.CreateGEP(type, start, value(offset)), .alignment = llvm::Align(byte_size(dtype))};
}

Value* MemoryAccess::load_or_fill(Value* pointer, llvm::Align alignment, Value* condition, llvm::Constant* fill) {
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

void MemoryAccess::store(const Place& place, Value* source, int lanes) {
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

void MemoryAccess::read_transposed(const Transpose& reads) {
  const auto& first = std::get<ir::Read>(reads.front()->content);
  const int lanes = kind(first.result).lanes;
  const Place place = locate(first.address, lanes);
  const std::vector<Value*> columns =
      load_columns(b_, {place.element, place.first, lanes, first.address.lane_step, static_cast<int>(reads.size())});
  for (size_t i = 0; i < reads.size(); ++i) set(std::get<ir::Read>(reads[i]->content).result, columns[i]);
}

void MemoryAccess::write_transposed(const Transpose& writes, std::span<Value* const> values) {
  const auto& first = std::get<ir::Write>(writes.front()->content);
  const int lanes = kind(first.source).lanes;
  const Place place = locate(first.address, lanes);
  store_columns(b_, {place.element, place.first, lanes, first.address.lane_step, static_cast<int>(writes.size())},
                values);
}

}  // namespace tilesmith
