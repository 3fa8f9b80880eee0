// Each family's table, from the file of that name.
#pragma once

#include "ops/operator.h"

namespace tilesmith {

std::span<const Operator> softmax_operators();

}  // namespace tilesmith
