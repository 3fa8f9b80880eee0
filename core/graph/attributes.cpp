#include "graph/attributes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "base/overloaded.h"

namespace tilesmith {
namespace {

constexpr size_t kLongestList = 12;

template <typename T>
std::string list_text(const std::vector<T>& values) {
  const std::span shown(values.data(), std::min(values.size(), kLongestList));
  return fmt::format("[{}{}]", fmt::join(shown, ", "), shown.size() < values.size() ? ", ..." : "");
}

}  // namespace

std::string attribute_text(const Attribute& attribute) {
  return match(
      attribute, [](int64_t value) { return fmt::to_string(value); }, [](float value) { return fmt::to_string(value); },
      [](const std::string& text) { return text; },
      [](const TensorData& data) { return fmt::format("{}[{}]", to_string(data.dtype()), shape_text(data.shape())); },
      [](const OpaqueAttribute& opaque) { return opaque.description; },
      []<typename T>(const std::vector<T>& values) { return list_text(values); });
}

}  // namespace tilesmith
