// What one run of a kernel really does, counted from its loop IR: so after Winograd, and without the padding that its
// loops skip or the work that is done ahead of time.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "loops/kernel.h"

namespace tilesmith {

// What an ir::Dot multiplies.
struct DotForm {
  DType first, second;
  int steps = 0;
  auto operator<=>(const DotForm&) const = default;
};

struct KernelWork {
  // A multiply-add is two, and a function such as exp counts about as many as its instructions. Copies, casts and index
  // arithmetic are none.
  double flops = 0;
  // Of the cache lines that it touches in each of the DAG's arguments, and then in each prepared buffer. Where data
  // decides an index, one value of it is counted.
  std::vector<int64_t> bytes;
  std::vector<int64_t> items;  // of each phase
  std::set<DotForm> dots;
};

// The kernel is of fixed sizes, as lower() of a state gives it.
KernelWork count_work(const ir::Kernel& kernel);

}  // namespace tilesmith
