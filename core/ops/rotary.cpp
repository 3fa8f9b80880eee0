#include "ops/rotary.h"

#include <vector>

namespace tilesmith {

Array rotated(OpContext& op, const Array& x, const Rotation& rotation) {
  if (x.size() == 0) return x;
  std::vector<Stage> stages;
  for (const bool imaginary : {false, true}) {
    Stage& stage = stages.emplace_back(Stage{.name = imaginary ? "imaginary" : "real"});
    const Indices at = cover(stage, {x.shape[0], x.shape[1], x.shape[2], rotation.pairs});
    Indices first = at;
    first[3] = at[3] * (rotation.interleaved ? 2 : 1);
    Indices second = first;
    second[3] += rotation.interleaved ? 1 : rotation.pairs;
    const Expr cosine = rotation.factor(rotation.cosines, at);
    const Expr sine = rotation.factor(rotation.sines, at);
    stage.store.indices[3] = imaginary ? second[3] : first[3];
    stage.body = imaginary ? sine * x.at(first) + cosine * x.at(second) : cosine * x.at(first) - sine * x.at(second);
  }
  if (const int64_t rest = x.shape[3].fixed() - 2 * rotation.pairs; rest > 0) {
    Stage& stage = stages.emplace_back(Stage{.name = "rest"});
    Indices at = cover(stage, {x.shape[0], x.shape[1], x.shape[2], rest});
    stage.store.indices[3] = at[3] += 2 * rotation.pairs;
    stage.body = x.at(at);
  }
  return op.titled(op.define("rotary", x.dtype, x.shape, stages), {"rotary", dims_text(x.shape)});
}

}  // namespace tilesmith
