// The columns of a block of short rows, each as a vector. loops/transposes.h says which accesses these serve.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <span>
#include <vector>

namespace tilesmith {

// Either the rows leave no gaps, or they have four elements of four bytes.
struct RowBlock {
  llvm::Type* element = nullptr;
  llvm::Value* first = nullptr;
  int rows = 0;
  int64_t row_step = 0;  // in elements
  int columns = 0;
};

// These touch the block's elements, and no others.
std::vector<llvm::Value*> load_columns(llvm::IRBuilder<>& builder, const RowBlock& block);
void store_columns(llvm::IRBuilder<>& builder, const RowBlock& block, std::span<llvm::Value* const> columns);

}  // namespace tilesmith
