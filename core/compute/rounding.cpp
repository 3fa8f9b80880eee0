#include "compute/rounding.h"

#include <algorithm>
#include <cmath>

namespace tilesmith {

float rounding_step(const Dag& dag) {
  float step = 0;
  const auto note = [&](const Expr& part) {
    const auto* apply = part.as<Apply>();
    if (apply == nullptr || apply->op != Op::Cast || !is_storage_float(part.dtype())) return;
    step = std::max(step, std::ldexp(1.0F, -traits_of(part.dtype()).fraction_bits));
  };
  for (const Stage& stage : dag.stages) {
    visit(stage.body, note);
    visit(stage.epilogue, note);
  }
  return step;
}

}  // namespace tilesmith
