// A phase's reads, writes and prefetches.
#pragma once

#include <span>

#include "codegen/phase_values.h"
#include "codegen/steady_guards.h"
#include "loops/transposes.h"

namespace tilesmith {

class MemoryAccess : protected PhaseValues {
 protected:
  using PhaseValues::PhaseValues;

  // In the function's entry.
  void find_memories();
  void choose_memory(const SteadyRow& row);
  void emit_read(const ir::Read& s);
  void emit_write(const ir::Write& s);
  void emit_prefetch(const ir::Prefetch& s);
  void read_transposed(const Transpose& reads);
  // `values` are what each of the writes was given.
  void write_transposed(const Transpose& writes, std::span<llvm::Value* const> values);

 private:
  // An access's lanes in memory.
  struct Place {
    llvm::Type* element = nullptr;
    llvm::Value* first = nullptr;
    llvm::Value* offsets = nullptr;    // of each lane from `first`; null if the lanes are adjacent
    llvm::Value* condition = nullptr;  // for all lanes
    llvm::Value* mask = nullptr;       // for each lane
    llvm::Align alignment;
  };

  llvm::Type* stored_type(DType dtype, int lanes);
  llvm::Value* constant_data(llvm::Constant* content, const std::string& name);
  llvm::Value* base_of(const ir::Memory& memory);
  llvm::Value* element(ir::MemoryId memory, const Affine& offset, const std::vector<ir::Scaled>& scaled);
  Place locate(const ir::Address& address, int lanes);
  llvm::Value* lane_pointer(const Place& place, int lane);
  // True in the first `lanes` lanes of the next power of two.
  llvm::Value* leading_lanes(int lanes);
  llvm::Value* filler(llvm::Constant* fill);
  Place source_of(const ir::Read& read, int lanes);
  // A failed guard redirects the load to a constant, so there is no branch.
  llvm::Value* load_or_fill(llvm::Value* pointer, llvm::Align alignment, llvm::Value* condition, llvm::Constant* fill);
  void store(const Place& place, llvm::Value* source, int lanes);

  std::vector<llvm::Value*> bases_;
  std::map<llvm::Constant*, llvm::Value*> fillers_;
  std::map<const ir::Read*, std::pair<llvm::Value*, Affine>> steady_;  // the memory chosen for it, and its offset there
};

}  // namespace tilesmith
