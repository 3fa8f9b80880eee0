// What holds a task's schedule back, read from its loops and its code, in plain words and each with something to do.
#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/narrow_types.h"
#include "inspect/roofline.h"
#include "search/sketch.h"
#include "tasks/program.h"

namespace tilesmith {

struct Finding {
  enum class Kind {
    NeverTuned,
    IdleLanes,
    NoDotProduct,  // in a product of narrow operands
    Spills,
    FewSums,  // too few in flight to hide the latency of adding
    Gathers,
    CacheOverflow,
    OneThread,
    UnequalThreads,
    Recomputation,
    Packing,
    Winograd,  // it would need fewer operations
    FloatFallback,
    LayoutCopy,
    InOrder,
    StreamsWeights,
    TooSmall,  // to share among threads
  };
  enum class Action {
    Tune,       // this task
    TryEdit,    // build, check and time `edit` as a trial
    ShowNodes,  // no schedule cures it, so the remedy is in the model
  };

  Kind kind = Kind::NeverTuned;
  std::string text;  // whole sentences
  Action action = Action::Tune;
  Steps edit;             // legal, untried, and without the fault
  std::string edit_text;  // what it changes: "C: tiles of i from 8 x 8 to 11 x 6"
};

std::span<const std::string_view> finding_names();  // by Finding::Kind: "never_tuned", "idle_lanes", ...
std::string_view to_string(Finding::Kind kind);
std::string_view title_of(Finding::Kind kind);       // "Idle lanes"
std::string_view to_string(Finding::Action action);  // "tune", "try_edit", "show_nodes"

// A schedule, and what is known of its task.
struct Examined {
  Steps steps;                           // legal
  Choices choices;                       // from which the search made them, if it did
  bool tuned = true;                     // a search or a user has chosen them
  bool cold_weights = false;             // see weights_are_cold()
  bool winograd = true;                  // whether an edit may use it
  std::set<std::string> tried;           // the steps_text() of the task's trials, which no edit repeats
  Roofline roofline;                     // if it has been timed
  std::vector<FloatFallback> fallbacks;  // among its nodes
};

// In the order of Finding::Kind. It compiles the schedule and perhaps some edits, at some tens of milliseconds each.
std::vector<Finding> find_faults(const Task& task, const Examined& schedule, const Target& target);

}  // namespace tilesmith
