// DAGs as formulas for people to read.
#pragma once

#include <span>
#include <string>

#include "compute/dag.h"

namespace tilesmith {

std::string to_text(const Affine& affine, std::span<const std::string> variable_names);  // "2*h + r - 1"
std::string to_text(DType dtype, Scalar value);
// `axis_values` holds the text to write for each of the stage's axes, and `reduction` that for reduced().
std::string to_text(const Dag& dag, const Access& access, std::span<const std::string> axis_values);
std::string to_text(const Dag& dag, const Expr& expr, std::span<const std::string> axis_values,
                    std::string_view reduction = "acc");
std::string to_text(const Tensor& tensor);                // "x: float32[1x3x224x224]"
std::string to_text(const Dag& dag, const Stage& stage);  // "C[i, j] = sum(k) A[i, k] * B[k, j]"
std::string to_text(const Dag& dag);                      // the arguments, then a line for each stage

}  // namespace tilesmith
