#include "base/dtype.h"

#include <algorithm>
#include <array>

namespace tilesmith {
namespace {

constexpr std::array<std::string_view, 6> kNames = {"float32", "int32", "int64", "bool", "uint8", "int8"};

}  // namespace

int64_t byte_size(DType dtype) {
  return with_element_type(dtype, [](auto element) { return int64_t{sizeof(element)}; });
}

std::string_view to_string(DType dtype) { return kNames.at(static_cast<size_t>(dtype)); }

std::optional<DType> parse_dtype(std::string_view name) {
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<DType>(found - kNames.begin());
}

}  // namespace tilesmith
