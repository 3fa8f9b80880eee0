// The packing of a constant that the tasks for several sizes read.
#pragma once

#include <optional>
#include <utility>

#include "schedule/state.h"

namespace tilesmith {

// Panel after panel, each with all its terms, however the loops around the register tile are cut and ordered. So two
// schedules whose tiles are equally wide pack the same bytes. Gives an element's offset in the state's counters, and
// the number of elements; or nothing if a region starts inside a panel.
std::optional<std::pair<Affine, int64_t>> common_packing(const State& state, const step::Pack& pack);

}  // namespace tilesmith
