// What names a task that is built around a tensor. Only people read its words.
#pragma once

#include <string>

#include "base/size.h"

namespace tilesmith {

// Printed as its parts in a row: "conv 3x3 64>64 56x56".
struct Title {
  // What the name of a task must know of an operation, beyond its formula.
  enum class Kind { Other, Softmax, Mean };

  std::string operation;  // "conv", "layer norm"
  std::string sizes;      // "3x3 64>64"
  Dims image;             // for a window: the result's height and width
  Kind kind = Kind::Other;

  bool empty() const { return operation.empty(); }
};

}  // namespace tilesmith
