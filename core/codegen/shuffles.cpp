// A vector is taken as so many parts of 128 bits. Vector r gets rows r, r + 4, r + 8, ... in its parts, and then one
// transposition of 4 by 4 works in all parts at once.
#include "codegen/shuffles.h"

#include <llvm/Analysis/VectorUtils.h>

#include <array>
#include <bit>

#include "loops/transposes.h"

namespace tilesmith {
namespace {

using llvm::Value;

constexpr int kSide = kTransposedBlock;
constexpr llvm::Align kAlignment = llvm::Align::Constant<4>();

int width_of(const RowBlock& block) { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(block.rows))); }

Value* row_pointer(llvm::IRBuilder<>& b, const RowBlock& block, int row) {
  return b.CreateConstGEP1_64(block.element, block.first, row * block.row_step);
}

// Lanes past the end are undefined.
Value* stretch(llvm::IRBuilder<>& b, Value* vector, int first, int count, int undefined = 0) {
  return b.CreateShuffleVector(vector, llvm::createSequentialMask(first, count, undefined));
}

std::vector<Value*> transposed(llvm::IRBuilder<>& b, const std::vector<Value*>& v, int width) {
  // In each part, two lanes of `x` and two of `y`. A pick of 4 or more is of `y`.
  const auto mix = [&](Value* x, Value* y, const std::array<int, kSide>& picks) {
    std::vector<int> mask;
    for (int part = 0; part < width; part += kSide) {
      for (const int pick : picks) mask.push_back(part + pick % kSide + pick / kSide * width);
    }
    return b.CreateShuffleVector(x, y, mask);
  };
  std::vector<Value*> result;
  for (const std::array<int, kSide>& pairs : {std::array{0, 4, 1, 5}, std::array{2, 6, 3, 7}}) {
    Value* upper = mix(v[0], v[1], pairs);
    Value* lower = mix(v[2], v[3], pairs);
    result.push_back(mix(upper, lower, {0, 1, 4, 5}));
    result.push_back(mix(upper, lower, {2, 3, 6, 7}));
  }
  return result;
}

}  // namespace

std::vector<Value*> load_columns(llvm::IRBuilder<>& b, const RowBlock& block) {
  std::vector<Value*> columns;
  if (block.row_step == block.columns) {
    llvm::Type* whole = llvm::FixedVectorType::get(block.element, block.rows * block.columns);
    Value* all = b.CreateAlignedLoad(whole, block.first, kAlignment);
    for (int column = 0; column < block.columns; ++column) {
      columns.push_back(b.CreateShuffleVector(all, llvm::createStrideMask(column, block.columns, block.rows)));
    }
    return columns;
  }
  llvm::Type* row_type = llvm::FixedVectorType::get(block.element, kSide);
  std::vector<Value*> vectors;
  for (int first = 0; first < kSide; ++first) {
    std::vector<Value*> parts;
    for (int row = first; row < width_of(block); row += kSide) {
      parts.push_back(llvm::PoisonValue::get(row_type));
      if (row < block.rows) parts.back() = b.CreateAlignedLoad(row_type, row_pointer(b, block, row), kAlignment);
    }
    vectors.push_back(parts.size() > 1 ? llvm::concatenateVectors(b, parts) : parts[0]);
  }
  for (Value* column : transposed(b, vectors, width_of(block))) columns.push_back(stretch(b, column, 0, block.rows));
  return columns;
}

void store_columns(llvm::IRBuilder<>& b, const RowBlock& block, std::span<Value* const> columns) {
  if (block.row_step == block.columns) {
    Value* all = llvm::concatenateVectors(b, {columns.data(), columns.size()});
    b.CreateAlignedStore(b.CreateShuffleVector(all, llvm::createInterleaveMask(block.rows, block.columns)), block.first,
                         kAlignment);
    return;
  }
  std::vector<Value*> vectors;
  for (Value* column : columns) vectors.push_back(stretch(b, column, 0, block.rows, width_of(block) - block.rows));
  vectors = transposed(b, vectors, width_of(block));
  for (int row = 0; row < block.rows; ++row) {
    b.CreateAlignedStore(stretch(b, vectors[row % kSide], row / kSide * kSide, kSide), row_pointer(b, block, row),
                         kAlignment);
  }
}

}  // namespace tilesmith
