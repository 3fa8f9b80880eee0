#include "runner/memory.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>
#include <utility>

#include "base/error.h"

namespace tilesmith {
namespace {

// Returns by how much it moved.
int64_t move_limit(int64_t bytes) {
  rlimit limit{};
  if (bytes == 0 || getrlimit(RLIMIT_DATA, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return 0;
  const rlim_t before = limit.rlim_cur;
  limit.rlim_cur = std::min(limit.rlim_max, before + static_cast<rlim_t>(bytes));
  return setrlimit(RLIMIT_DATA, &limit) == 0 ? static_cast<int64_t>(limit.rlim_cur - before) : 0;
}

}  // namespace

MemoryAllowance::MemoryAllowance(int64_t bytes) : bytes_(move_limit(bytes)) {}

MemoryAllowance::~MemoryAllowance() { move_limit(-bytes_); }

GuardedBuffer::GuardedBuffer(GuardedBuffer&& other) noexcept { *this = std::move(other); }

GuardedBuffer& GuardedBuffer::operator=(GuardedBuffer&& other) noexcept {
  std::swap(pages_, other.pages_);
  std::swap(size_, other.size_);
  std::swap(is_reserved_, other.is_reserved_);
  std::swap(allowance_, other.allowance_);
  return *this;
}

void GuardedBuffer::resize(int64_t bytes) {
  if (pages_.data == nullptr || bytes > pages_.bytes || is_reserved_) {
    *this = GuardedBuffer();
    pages_ = ts_map_pages(bytes);
    if (pages_.data == nullptr) throw std::bad_alloc();
  }
  size_ = bytes;
  std::ranges::fill(margin(), kPoison);
}

void GuardedBuffer::reserve(int64_t bytes) {
  *this = GuardedBuffer();
  allowance_ = MemoryAllowance(bytes);
  pages_ = ts_reserve_pages(bytes, true);
  if (pages_.data == nullptr) throw std::bad_alloc();
  is_reserved_ = true;
  size_ = bytes;
  std::ranges::fill(margin(), kPoison);
}

void GuardedBuffer::poison() {
  std::ranges::fill(margin(), kPoison);
  std::memset(data(), static_cast<int>(kPoison), bytes().size());
}

void GuardedBuffer::set_read_only(bool read_only) {
  mprotect(pages_.data, static_cast<size_t>(pages_.bytes), read_only ? PROT_READ : PROT_READ | PROT_WRITE);
}

bool GuardedBuffer::underrun() const {
  return std::ranges::any_of(margin(), [](std::byte value) { return value != kPoison; });
}

std::span<std::byte> GuardedBuffer::margin() const {
  const int64_t length = std::min<int64_t>(pages_.bytes - size_, 4096);
  return {data() - length, static_cast<size_t>(length)};
}

SharedLibrary::SharedLibrary(ByteView content) : file_(memfd_create("tilesmith", MFD_CLOEXEC)) {
  if (!file_.is_open() || !file_.write_all(content)) fail("cannot make a file in memory: {}", std::strerror(errno));
  handle_ = dlopen(file_.path().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) fail("cannot load the library: {}", dlerror());
}

SharedLibrary::~SharedLibrary() { dlclose(handle_); }

void* SharedLibrary::symbol(const std::string& name) const {
  void* address = dlsym(handle_, name.c_str());
  if (address == nullptr) fail("the library has no {}", name);
  return address;
}

}  // namespace tilesmith
