#include "runner/cache_state.h"

#include <algorithm>

#include "base/shape.h"

namespace tilesmith {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr size_t kFlushPieceBytes = 64 << 10;

// `scratch` points at a ByteView for each item.
void flush_pieces(void* const*, void* scratch, void*, int64_t begin, int64_t end) {
  for (int64_t item = begin; item < end; ++item) {
    const ByteView piece = static_cast<const ByteView*>(scratch)[item];
    for (size_t offset = 0; offset < piece.size(); offset += kCacheLine) {
#if defined(__x86_64__)
      asm volatile(".byte 0x66; clflush %0" : : "m"(piece[offset]));  // clflushopt, or clflush on a core without it
#else
      asm volatile("dc civac, %0" : : "r"(&piece[offset]));
#endif
    }
  }
#if defined(__x86_64__)
  asm volatile("mfence" : : : "memory");
#else
  asm volatile("dsb ish" : : : "memory");
#endif
}

// `scratch` points at one ByteView, and an item is a line of it.
void rewrite_lines(void* const*, void* scratch, void*, int64_t begin, int64_t end) {
  volatile std::byte* data = const_cast<std::byte*>(static_cast<const ByteView*>(scratch)->data());
  for (int64_t line = begin; line < end; ++line) data[line * kCacheLine] = data[line * kCacheLine];
}

}  // namespace

CacheState::CacheState(const std::vector<ByteView>& flushed, const std::vector<ByteView>& rewritten)
    : rewritten_(rewritten) {
  for (const ByteView bytes : flushed) {
    for (size_t offset = 0; offset < bytes.size(); offset += kFlushPieceBytes) {
      flushed_pieces_.push_back(bytes.subspan(offset, std::min(kFlushPieceBytes, bytes.size() - offset)));
    }
  }
}

std::vector<ts_step> CacheState::steps() {
  std::vector<ts_step> steps{{{flush_pieces, std::ssize(flushed_pieces_)}, nullptr, flushed_pieces_.data()}};
  for (ByteView& bytes : rewritten_) {
    steps.push_back({{rewrite_lines, ceil_div(std::ssize(bytes), kCacheLine)}, nullptr, &bytes});
  }
  return steps;
}

}  // namespace tilesmith
