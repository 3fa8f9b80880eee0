// Where each tensor and packed copy of a scheduled task lives.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "loops/kernel.h"
#include "schedule/state.h"

namespace tilesmith {

// The element at an index is sum((index - origin) * strides) into the memory. Origins are in the state's counters.
struct View {
  ir::Memory memory;
  Dims strides;
  std::vector<Affine> origin;
};

// A packed copy's elements are addressed by loop counters, not by indices.
struct PackedView {
  ir::Memory memory;
  Affine offset;
  std::vector<int> outer_counters;  // of loops around an attached stage, which a copy made before them also spans
};

// Serves the run phases in order, and then the prepare phases.
class Storage {
 public:
  Storage(const State& state, ir::Kernel& kernel);

  void begin_preparing();
  // The next phase has the thread's local memory to itself.
  void begin_phase() { local_bytes_ = 0; }
  // Frees the scratch that no stage after this root stage reads.
  void end_stage(StageId root);

  const View& view(TensorId tensor);
  const PackedView& packed(const step::Pack& pack);
  bool ahead_of_time(const step::Pack& pack) const;
  // More of the thread's own memory, until the phase ends.
  ir::Memory local(std::string name, DType dtype, int64_t elements);

  ir::Memory prepared(std::string name, DType dtype, int64_t elements);

 private:
  ir::Memory shared(std::string name, DType dtype, const Size& elements, bool is_prepared);
  View make_view(TensorId id);

  const State& state_;
  ir::Kernel& kernel_;
  ir::PhaseList* phases_;
  std::vector<TensorId> arguments_;
  std::map<TensorId, View> views_;
  std::map<std::pair<StageId, TensorId>, PackedView> packs_;
  std::vector<std::pair<Size, Size>> scratch_in_use_;  // starts and ends in bytes, in order
  int64_t local_bytes_ = 0;
};

}  // namespace tilesmith
