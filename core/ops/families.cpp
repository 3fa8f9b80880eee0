#include "ops/families.h"

namespace tilesmith {

std::span<const OperatorFamily> operator_families() {
  static const OperatorFamily kFamilies[] = {
      {"Softmax", softmax_operators()},
  };
  return kFamilies;
}

const Operator* find_operator(std::string_view name) {
  for (const OperatorFamily& family : operator_families()) {
    for (const Operator& op : family.operators) {
      if (op.name == name) return &op;
    }
  }
  return nullptr;
}

}  // namespace tilesmith
