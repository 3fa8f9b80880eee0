// Whether a tensor is what it should be.
#pragma once

#include <string>

#include "base/tensor_data.h"

namespace tilesmith {

// A float may be off by absolute + relative * the largest finite expected magnitude. Other types must be equal.
struct Tolerance {
  double relative = 1e-3;
  double absolute = 1e-5;
};

struct TensorCheck {
  std::string name;
  double error = 0;  // the largest; infinite if the types or shapes differ, or only one side is NaN
  double allowed = 0;
  std::string fault;      // empty if it passed: "3 of 1000 elements differ, most at [0, 7]: 0.25, expected 0.5"
  std::string note = {};  // why it passed, if the error is more than is allowed

  bool passed() const { return fault.empty(); }
};

TensorCheck check_tensor(const std::string& name, const TensorData& actual, const TensorData& reference,
                         const Tolerance& tolerance = {});

}  // namespace tilesmith
