// What a task's arithmetic is done in, which decides the instructions that bound its speed.
#pragma once

#include <string_view>

#include "compute/dag.h"

namespace tilesmith {

enum class ArithmeticKind {
  Float32,
  Float64,
  BFloat16,  // products of two bfloat16 operands, summed in float32
  Int8,      // products of two narrow integers, summed in int32
  Integer,   // any other work on integers
};

ArithmeticKind arithmetic_of(const Stage& stage);
// That of the stage with the most points.
ArithmeticKind arithmetic_of(const Dag& dag);

std::string_view to_string(ArithmeticKind kind);  // "float32", "int8", ...

}  // namespace tilesmith
