// Whether a machine was too disturbed for its times to be trusted.
#pragma once

#include <string_view>
#include <vector>

#include "deploy/loaded_model.h"

namespace tilesmith {

// A share of the time, as ContentionMeter gives it. A quiet machine stays under 3%.
constexpr double kBusyContention = 0.1;

constexpr std::string_view kBusyNotice =
    "The machine was busy, or its speed kept changing: trust the ratios, which were taken in turns, more than the "
    "times.";

// Whether the middle half of some times of one thing spreads over more than a fifth.
bool is_unsteady(std::vector<double> times);

bool was_busy(const ModelTiming& timing);

}  // namespace tilesmith
