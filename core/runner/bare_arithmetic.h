// Loops that do nothing but one arithmetic instruction on registers, as fast as a core can.
#pragma once

#include <optional>

#include "runner/bare_work.h"
#include "runtime/kernel.h"

namespace tilesmith {

struct BareArithmetic {
  ts_phase_function function;
  double operations;  // of one item; a product and its addition are two
};

// Nothing if this CPU lacks the instruction.
std::optional<BareArithmetic> bare_arithmetic(const BareWork& work);

}  // namespace tilesmith
