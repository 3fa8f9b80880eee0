// An open file, pipe or socket.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <span>
#include <string>
#include <utility>

#include "base/bytes.h"

namespace tilesmith {

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  int number() const { return number_; }
  bool is_open() const { return number_ >= 0; }
  // For functions that want one. It is good in this process only.
  std::string path() const { return "/proc/self/fd/" + std::to_string(number_); }

  // Both block, and are false on an error, which errno tells, or at the end of the file.
  [[nodiscard]] bool read_all(std::span<std::byte> into) const {
    while (!into.empty()) {
      const ssize_t count = read(number_, into.data(), into.size());
      if (count == 0 || (count < 0 && errno != EINTR)) return false;
      if (count > 0) into = into.subspan(static_cast<size_t>(count));
    }
    return true;
  }
  [[nodiscard]] bool write_all(ByteView bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = write(number_, bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR) return false;
      if (count > 0) bytes = bytes.subspan(static_cast<size_t>(count));
    }
    return true;
  }

 private:
  int number_;
};

}  // namespace tilesmith
