// Passes what has been learned about one task to the others of a run.
#pragma once

#include <deque>

#include "tune/task_tuner.h"

namespace tilesmith {

// Warms the model with the stored trials of these tasks and then of their nearest precedents. With
// TuneOptions::transfer, the precedents' schedules also become hints.
void recall_history(std::deque<TaskTuner>& tuners, CostModel& model, const Store& store, const Target& target,
                    const TuneOptions& options);

// Tells `winner`'s other regimes, and the tasks nearest to it, of the changes that made its new best.
void share_win(std::deque<TaskTuner>& tuners, size_t winner, const Picks& changes);

}  // namespace tilesmith
