#include "onnx/size_names.h"

#include <charconv>

#include "base/error.h"

namespace tilesmith {
namespace {

constexpr size_t kLongestFormula = 200;
constexpr std::string_view kSigns = "+-*/() ";

// Throws UserError where the text is no formula.
class Reader {
 public:
  Reader(std::string_view text, const std::function<std::optional<Size>(std::string_view)>& size_of)
      : rest_(text), size_of_(size_of) {}

  Size whole() {
    const Size value = sum();
    if (take("") && !rest_.empty()) fail("a formula ends early");
    return value;
  }

 private:
  bool take(std::string_view sign) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(sign)) return false;
    rest_.remove_prefix(sign.size());
    return true;
  }

  Size sum() {
    for (Size value = product();;) {
      if (take("+")) {
        value += product();
      } else if (take("-")) {
        value -= product();
      } else {
        return value;
      }
    }
  }

  Size product() {
    for (Size value = operand();;) {
      if (take("*")) {
        value *= operand();
      } else if (take("//")) {
        value = floor_div(value, operand());
      } else {
        return value;
      }
    }
  }

  Size operand() {
    if (take("(")) {
      const Size value = sum();
      if (!take(")")) fail("a bracket is open");
      return value;
    }
    const std::string_view word = rest_.substr(0, rest_.find_first_of(kSigns));
    rest_.remove_prefix(word.size());
    int64_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (error == std::errc() && end == word.data() + word.size()) return number;
    const std::optional<Size> size = size_of_(word);
    if (!size) fail("no size has this name");
    return *size;
  }

  std::string_view rest_;
  const std::function<std::optional<Size>(std::string_view)>& size_of_;
};

}  // namespace

std::optional<Size> spelled_size(std::string_view name,
                                 const std::function<std::optional<Size>(std::string_view)>& size_of) {
  if (name.size() > kLongestFormula || name.find_first_of("+-*/") == std::string_view::npos) return std::nullopt;
  try {
    return Reader(name, size_of).whole();
  } catch (const UserError&) {
    return std::nullopt;
  }
}

}  // namespace tilesmith
