// Memory that shows a kernel's faults, and libraries loaded from bytes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "base/bytes.h"
#include "runner/descriptor.h"
#include "runtime/pages.h"

namespace tilesmith {

// As a float this is a NaN, so a value that was never written spoils whatever reads it.
constexpr std::byte kPoison{0xff};

// While it lives, the process may map this much more than its limit, which also counts pages that are never touched.
class MemoryAllowance {
 public:
  explicit MemoryAllowance(int64_t bytes = 0);
  MemoryAllowance(MemoryAllowance&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  MemoryAllowance& operator=(MemoryAllowance other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MemoryAllowance();

 private:
  int64_t bytes_;
};

// Ends just before a page that faults, and follows a stretch of poison. Large ones are on huge pages, as in an export.
class GuardedBuffer {
 public:
  GuardedBuffer() = default;
  explicit GuardedBuffer(int64_t bytes) { resize(bytes); }
  GuardedBuffer(GuardedBuffer&& other) noexcept;
  GuardedBuffer& operator=(GuardedBuffer&& other) noexcept;
  ~GuardedBuffer() { ts_unmap_pages(pages_); }

  // Loses the content, but keeps the pages where it can, since fresh ones are slow. The start is aligned as the size
  // is.
  void resize(int64_t bytes);
  void poison();
  // As resize(), for a buffer of which a kernel may use very little. It is not to be poisoned: that would touch it all.
  void reserve(int64_t bytes);
  void set_read_only(bool read_only);

  std::byte* data() const { return reinterpret_cast<std::byte*>(pages_.data) + pages_.bytes - size_; }
  std::span<std::byte> bytes() const { return {data(), static_cast<size_t>(size_)}; }
  // Whether something wrote just before the start.
  bool underrun() const;

 private:
  std::span<std::byte> margin() const;

  ts_pages pages_{};
  int64_t size_ = 0;
  bool is_reserved_ = false;
  MemoryAllowance allowance_;
};

class SharedLibrary {
 public:
  explicit SharedLibrary(ByteView content);
  ~SharedLibrary();

  // Throws UserError if there is none.
  void* symbol(const std::string& name) const;

 private:
  Descriptor file_;  // stays open, because the loader knows libraries by their paths
  void* handle_;
};

}  // namespace tilesmith
