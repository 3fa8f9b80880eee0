// The named settings of a node.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "base/tensor_data.h"

namespace tilesmith {

// A subgraph, or anything else that operators cannot read: it is only shown.
struct OpaqueAttribute {
  std::string description;
};

using Attribute = std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                               std::vector<std::string>, TensorData, OpaqueAttribute>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

// One line for people: "[1, 1]", "float32[64x3x7x7]". Long lists are cut short.
std::string attribute_text(const Attribute& attribute);

}  // namespace tilesmith
