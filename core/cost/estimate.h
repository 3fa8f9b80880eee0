// What a schedule should cost on the MachineModel, worked out from its loops alone. It ranks schedules before
// anything has been timed, and is only a rough guide to real times.
#pragma once

#include <vector>

#include "schedule/state.h"
#include "target/target.h"

namespace tilesmith {

// Counts are for one run of the kernel, over all threads. Instructions are vector ones where the stage has a vector.
struct StageCost {
  StageId stage;
  double flops = 0;  // the operations that the stage's loops cover, recomputed ones included
  double arithmetic = 0;
  double loads = 0;
  double gathers = 0;  // of `loads`: those that fill a vector one element at a time
  double guarded_loads = 0;
  double stores = 0;

  // The register tile, and the loops around it.
  double vectors = 0;  // along the vector axis
  double rows = 1;     // the other unrolled spatial loops together
  double reduction_unroll = 1;
  double lane_use = 0;   // the share of a vector's lanes that do useful work
  double tile_fill = 1;  // the share of the tiles' area that lies inside the extents
  double registers = 0;
  double tile_instructions = 0;  // of one pass over the tile
  double inner_trips = 1;        // of the innermost loop that is not unrolled
  double block_trips = 1;        // passes over the tile while the accumulators stay in registers
  double reduction_passes = 1;   // how often each partial sum goes through memory

  double l1_traffic = 0;  // bytes that miss each cache
  double l2_traffic = 0;
  double constant_traffic = 0;  // the constants' part of l2_traffic
  double constant_bytes = 0;
  double constant_run = 0;  // the bytes of constants that are read between two returns to the same one
  double packed_bytes = 0;  // copied at run time
  double prefetches = 0;
  double prefetch_distance = 0;

  double invocations = 1;   // above 1 for an attached stage
  double chunks = 1;        // of parallel work
  double thread_use = 1;    // the share of the threads' time that is not spent waiting
  double shared_bytes = 0;  // read by every thread

  double core_cycles = 0;
  double cycles = 0;  // elapsed, with memory and threads
};

// One for each stage that runs when the kernel does. With `cold_weights`, constants come from memory.
std::vector<StageCost> stage_costs(const State& state, const Target& target, bool cold_weights);

double analytic_ms(const std::vector<StageCost>& costs, const Target& target);
double analytic_ms(const State& state, const Target& target, bool cold_weights = false);

}  // namespace tilesmith
