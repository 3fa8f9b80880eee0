// Activation functions of up to two parameters, which are operators and also serve inside recurrent layers.
#pragma once

#include <string_view>

#include "compute/expr.h"

namespace tilesmith {

struct Activation {
  struct Parameter {
    std::string_view attribute;  // empty if the function has no such parameter
    float fallback = 0;
  };

  std::string_view name;  // of its stage
  Expr (*formula)(const Expr& x, double first, double second);
  Parameter first = {};
  Parameter second = {};
};

// One that a recurrent layer may name, in any case of letters. Any other is unsupported.
const Activation& recurrent_activation(std::string_view name);

}  // namespace tilesmith
