#include "runner/memory.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>
#include <utility>

#include "base/error.h"

namespace tilesmith {

GuardedBuffer::GuardedBuffer(GuardedBuffer&& other) noexcept { *this = std::move(other); }

GuardedBuffer& GuardedBuffer::operator=(GuardedBuffer&& other) noexcept {
  std::swap(pages_, other.pages_);
  std::swap(size_, other.size_);
  return *this;
}

void GuardedBuffer::resize(int64_t bytes) {
  if (pages_.data == nullptr || bytes > pages_.bytes) {
    ts_unmap_pages(pages_);
    size_ = 0;
    pages_ = ts_map_pages(bytes);
    if (pages_.data == nullptr) throw std::bad_alloc();
  }
  size_ = bytes;
  std::ranges::fill(margin(), kPoison);
}

void GuardedBuffer::poison() { std::memset(data(), static_cast<int>(kPoison), bytes().size()); }

bool GuardedBuffer::underrun() const {
  return std::ranges::any_of(margin(), [](std::byte value) { return value != kPoison; });
}

std::span<std::byte> GuardedBuffer::margin() const {
  const int64_t length = std::min<int64_t>(pages_.bytes - size_, 4096);
  return {data() - length, static_cast<size_t>(length)};
}

MemoryFile::MemoryFile() : descriptor_(memfd_create("tilesmith", MFD_CLOEXEC)) {
  if (descriptor_ < 0) fail("cannot make a file in memory: {}", std::strerror(errno));
}

MemoryFile::~MemoryFile() { close(descriptor_); }

void MemoryFile::append(ByteView bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0) fail("cannot write a file in memory: {}", std::strerror(errno));
    bytes = bytes.subspan(static_cast<size_t>(count));
  }
}

std::string MemoryFile::path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

SharedLibrary::SharedLibrary(ByteView content) {
  file_.append(content);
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
