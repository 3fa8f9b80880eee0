// The three ways in which things go wrong: bad input (UserError), an expected refusal (Result), and our own bug.
#pragma once

#include <fmt/format.h>

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace tilesmith {

// A fault in what the user gave us. The message names the cause, and the file where there is one.
class UserError : public std::runtime_error {
 public:
  // The values are the command line's exit statuses.
  enum class Kind { Failed = 1, Usage = 2, Unsupported = 3 };

  explicit UserError(const std::string& message, Kind kind = Kind::Failed) : runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw UserError(fmt::format(format, std::forward<Args>(args)...));
}

// A broken invariant: a bug in Tilesmith.
class InternalError : public std::logic_error {
 public:
  using logic_error::logic_error;
};

[[noreturn]] void broken(std::string_view what, std::source_location where = std::source_location::current());

// Stays on in release builds.
inline void check(bool holds, std::string_view what, std::source_location where = std::source_location::current()) {
  if (!holds) broken(what, where);
}

struct Refusal {
  std::string reason;
};

template <typename... Args>
Refusal refuse(fmt::format_string<Args...> format, Args&&... args) {
  return {fmt::format(format, std::forward<Args>(args)...)};
}

// A value, or the reason why there is none.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : content_(std::move(value)) {}
  Result(Refusal refusal) : content_(std::move(refusal)) {}

  bool ok() const { return content_.index() == 0; }
  explicit operator bool() const { return ok(); }
  const Refusal& refusal() const { return std::get<Refusal>(content_); }
  const std::string& reason() const { return refusal().reason; }

  T& operator*() & { return *operator->(); }
  const T& operator*() const& { return *operator->(); }
  T operator*() && { return std::move(*operator->()); }
  T* operator->() { return const_cast<T*>(std::as_const(*this).operator->()); }
  const T* operator->() const {
    if (!ok()) broken(reason());
    return &std::get<0>(content_);
  }

 private:
  std::variant<T, Refusal> content_;
};

}  // namespace tilesmith
