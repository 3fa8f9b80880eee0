// What the estimate and the rules believe about a machine. It is the only place that says what something costs.
//
// Each quantity names its source:
//   target   the Target gives it
//   assumed  a round figure for server and desktop cores of the last ten years, the same for every target
//   fitted   chosen because the schedules that it favours timed well on x86 machines; never measured by itself
// Cycles, ports and rates are those of one core, and an instruction works on a whole vector.
#pragma once

#include <algorithm>
#include <cstdint>

#include "compute/op.h"
#include "target/dot_products.h"
#include "target/target.h"

namespace tilesmith {

struct MachineModel {
  explicit MachineModel(const Target& target);

  // Sizes.
  int lanes;                  // floats in a vector; target
  int vector_registers;       // target
  int threads;                // target
  double l1_bytes;            // target
  double l2_bytes;            // target
  double l3_bytes;            // for all cores; target
  double line_bytes = 64;     // assumed
  int64_t page_bytes = 4096;  // addresses this far apart share a set of the first level; assumed
  int64_t l1_ways = 7;        // that one operand's rows may take, of a set with 8 or 12; assumed

  // The core.
  double cycles_per_ms = 3.2e6;       // assumed
  double arithmetic_ports = 2;        // instructions a cycle; assumed
  bool has_spare_adders;              // as many again, which only add; target: AMD's cores from Zen 3
  double load_ports = 2;              // loads a cycle; assumed
  double store_cycles = 1;            // assumed
  double broadcasts_per_cycle = 1.4;  // loads of one element into every lane; fitted
  double issue_width = 4;             // instructions of all kinds a cycle; assumed
  double sum_latency_cycles = 4;      // from one term of a sum to the next; assumed
  double latency_slack = 1.15;        // times that, for a tile with barely enough sums to hide it; fitted
  double sums_to_fill_ports = 9;      // independent vector sums; about ports x latency x slack; fitted
  double rows_to_fill_ports = 4;      // of a product, for its loads to keep up; fitted
  double short_sum_terms = 16;        // below this many, the core runs the sums of two tiles at once; fitted
  int early_load_registers;           // that LLVM fills ahead of their use: 2 on NEON; fitted

  // What code costs beyond its arithmetic.
  double loop_instructions = 2;          // in each iteration: a count and a branch; assumed
  double loop_entry_cycles = 2;          // fitted
  double sum_start_cycles = 10;          // to clear a tile's sums, and for their last terms to drain; fitted
  double sum_start_terms = 8;            // the same with the stores, as more terms of each sum; fitted
  double stage_start_cycles = 30;        // of each stage of a group, in each item; fitted
  double call_cycles = 50;               // of a kernel; assumed
  double gather_loads_per_lane = 2;      // where a vector's lanes lie apart; assumed
  double scatter_cycles_per_lane = 3;    // likewise for a store; fitted
  double transposed_share = 0.15;        // of either, for each of several vectors that move as one block; fitted
  double lane_sum_cycles = 5;            // to combine the lanes of a vector; fitted
  double loaded_index_instructions = 8;  // to clamp an index and load through it; assumed
  double widening_instructions = 0.5;    // of a vector of bytes, on ports that only in part multiply; assumed
  double spill_instructions = 2;         // a store and a load; assumed
  double guarded_load_factor = 1.2;      // times a plain load, with a guard along the lanes; fitted
  double table_density = 0.7;            // the share of a small table's terms that are not 0, on average; fitted

  // How a register tile falls short of the ports' pace. All are fitted.
  double cycles_lost_per_load = 0.02;
  double cycles_lost_per_streamed_load = 0.07;  // more for a whole vector, which may come from beyond the first level
  double few_rows_slowdown = 0.3;               // the share of its time that a product loses with one row
  double few_columns_slowdown = 0.1;            // and with one vector of columns
  double edge_tile_factor = 1.02;               // these multiply the time: of a partial tile
  double crowded_set_factor = 1.15;             // of more rows in a set than l1_ways,
  int64_t crowded_rows = 3;                     // and again for each so many more
  double unrolled_axis_factor = 1.005;          // of each unrolled axis, for its versions of code and its streams
  double outer_axis_increment = 0.005;          // added to that for each axis further out
  double unrolled_map_factor = 1.3;             // and again, in a stage with no sums to share loads among
  double tested_guard_factor = 1.2;             // of guards that are tested as the tile runs
  double tested_guard_product_factor = 1.04;    // the same in a product, which has more work for each test
  double function_registers = 16;  // that an epilogue such as SiLU fills with constants and partial results
  double crowded_out_cycles = 6;   // for each sum that waits in memory to make room for those

  // Winograd. All are fitted.
  double weight_transform_cycles = 3;      // for each vector of integer weights that a run makes, and reads back
  double float_transform_cycles = 12;      // likewise of floats, whose stages wait for memory by themselves
  double transform_cycles_per_window = 2;  // for each vector that is transformed
  double transform_move_cycles = 2;        // to load and store that vector
  double large_transform_factor = 1.7;     // times the first of those, with over six points
  double strided_transform_factor = 0.6;   // and with a stride, whose matrices are mostly zeros

  // Products with fewer multiplications. All are fitted.
  double paired_share = 0.75;         // of a plain product's time, with spare adders
  double paired_input_cycles = 6;     // to scale a vector of the input, and add up its pairs
  double paired_result_cycles = 2;    // to correct a vector of the result
  double strassen_vector_cycles = 4;  // to combine a vector of the input or of the result with its likes
  double across_groups_share = 0.75;  // of the time, that is left for the sums beside the copy and the stores

  // Transfers, in bytes a cycle.
  double l2_bytes_per_cycle = 32;     // assumed
  double l3_bytes_per_cycle;          // target: low where the third level lies on a mesh; fitted
  double memory_bytes_per_cycle = 4;  // with all cores reading; assumed
  double copy_bytes_per_cycle = 12;   // of a pack; assumed
  double prefetched_share = 0.8;      // of the wait for memory that remains with prefetches; assumed
  double unhidden_share = 0.3;        // of the shorter of arithmetic and transfers, when both run at once; fitted
  double prefetch_bytes = 2048;       // ahead of the reads, to cover the latency of memory; fitted

  // What is left of a transfer once arithmetic has hidden its part, in cycles a byte. All are fitted. Constants are
  // packed and prefetched, so the third level costs them no more than the second, within its bandwidth.
  double exposed_l2_cycles = 0.008;
  double exposed_l3_cycles = 0.05;
  double exposed_remade_cycles = 0.035;  // of weights that a run has made, which nothing prefetches
  double exposed_other_core_cycles = 0.13;
  double exposed_memory_cycles = 0.15;
  double buffer_l3_share = 2;  // times exposed_l3_cycles, for a group's buffers, which nothing prefetches

  // The bytes that stay in a cache, as shares of it.
  double nest_share = 0.75;       // of either private level, for all that a nest of loops touches; assumed
  double l1_kept_share = 0.5;     // for what is reused while the rest streams past; fitted
  double l2_kept_share = 0.6;     // likewise; fitted
  double l2_buffer_share = 0.55;  // for a group's buffers; fitted
  double l3_buffer_share = 0.1;   // likewise, for each core; fitted
  double tensor_share = 0.25;     // of the second or third level, for a tensor to stay whole among others; fitted
  double l2_panel_share = 0.25;   // for one panel, beside the next one and the rows; fitted
  double l2_weights_share = 0.5;  // for all of a stage's panels, which then need no prefetch; fitted
  double l2_remade_share = 2.5;   // for weights that a run has made to cost no more than constants; fitted

  // Threads.
  double barrier_cycles = 800;          // to open a parallel phase and see its end; fitted
  double item_cycles = 12;              // to start an item; assumed
  double drift_items = 0.2;             // for which the last thread keeps the others waiting; fitted
  double least_parallel_cycles = 4000;  // of a stage that repays a barrier and the move of its data; fitted
  double serial_barriers = 4;      // in weighing a group, a stage with less work than these is taken as serial; fitted
  double least_item_cycles = 400;  // of an item that repays its start; fitted

  // The instructions of one operation on a whole vector; assumed.
  static double instructions(Op op);
  // Of a dot product. An addition that it needs runs mostly on ports that do not multiply.
  static double instructions(const DotProduct& dot);
  // Of the three terms of a paired product: two multiply-adds, and two additions unless those run beside them.
  double paired_instructions() const { return has_spare_adders ? 2 : 4; }
  // That its tile takes. Two values wait for each of the `fewer` rows or vectors, and two of the other operand pass
  // through, with their sums.
  static double paired_registers(double sums, double fewer) { return sums + 2 * fewer + 4; }
  // Of an operation on `used` lanes. It is less for a function that is called once for each lane.
  double instructions(Op op, double used) const;

  // The cycles of arithmetic and of the transfers that run beside it.
  double overlapped(double a, double b) const { return std::max(a, b) + unhidden_share * std::min(a, b); }
};

}  // namespace tilesmith
