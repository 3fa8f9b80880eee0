// Whether more tuning is worth its time, from what the latest trials gained and the room that is left.
//
// A search gains about as much from each doubling of its trials, or less. So what the later half of the trials gained
// is the most to expect from as many again, and no search can gain more than the room under the tasks' limits.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "tune/tuner.h"

namespace tilesmith {

class Measurer;

// Shares are of the time of the tasks that the run searched.
struct Outlook {
  bool worth_it = true;
  std::string reason;  // whole sentences

  int64_t trials = 0;          // of those tasks, earlier runs included
  int64_t recent_trials = 0;   // the later half of them
  double recent_gain = 0;      // the share by which they lowered the time
  std::optional<double> room;  // the share that lies above the tasks' limits, if those were timed
};

// Times the limits of a finished run's heaviest tasks, for a small part of its length. The others are taken to be like
// them. There is none if the runner gives no limits, fails or is stopped.
std::optional<double> time_room(std::span<const Program> programs, const TuneProgress& progress, const Store& store,
                                Measurer& measurer, const std::stop_token& stop = {});

Outlook tuning_outlook(const TuneProgress& progress, const Store& store, const Platform& platform,
                       std::optional<double> room);

std::string_view verdict_text(const Outlook& outlook);  // "More tuning is not worth it."
nlohmann::ordered_json to_json(const Outlook& outlook);

}  // namespace tilesmith
