// A kernel's three limits as bare loops, which a runner times in turns with the kernel itself.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

namespace tilesmith {

struct BareWork {
  int64_t lanes = 0;           // of the multiply-adds; 0 asks for no bare loops
  std::vector<int64_t> bytes;  // to read of each of the kernel's arguments, and then of each prepared buffer
  std::vector<int64_t> items;  // of each phase
  int64_t dot = -1;            // a position in dot_products(), to time in the place of the multiply-adds
  bool float64 = false;        // the multiply-adds have half as many lanes, of this type

  bool is_wanted() const { return lanes > 0; }
  auto fields() { return std::tie(lanes, bytes, items, dot, float64); }
};

// Each has one value for each turn.
struct BareTimes {
  std::vector<double> flops_per_second;  // of the arithmetic on all threads; none if the CPU lacks it
  std::vector<double> reading_seconds;   // to touch each line of the bytes, with the caches as the kernel finds them
  std::vector<double> empty_seconds;     // to run the phases with nothing in them

  auto fields() { return std::tie(flops_per_second, reading_seconds, empty_seconds); }
};

}  // namespace tilesmith
