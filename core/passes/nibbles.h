// Stores 4-bit weights two to a byte. The stage that reads them gains an axis of 2, which picks a half of the byte:
//
//   sum(k) A[i, k] * float32(Q[k, j])   ->   sum(ko, ki) A[i, 2 * ko + ki] * float32(int32(P[ko, j]) >> 4 * ki & 15)
//
// So tensors, packs and addresses still count whole bytes, and the shifts become literals when that axis is unrolled.
#pragma once

#include <map>
#include <tuple>

#include "graph/builder.h"

namespace tilesmith {

class NibblePacker {
 public:
  // `stage` reads the 4-bit constant `weights` in one place: under a cast, or as its whole body. It stays as it is if
  // no axis suits.
  Stage packed(FlowBuilder& builder, Stage stage, TensorId weights);

 private:
  std::map<std::tuple<TensorId, int, bool>, Array> made_;  // by weights, dimension and whether neighbours pair up
};

}  // namespace tilesmith
