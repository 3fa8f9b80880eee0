// Why each task of a model takes the time that it does, and what to do about it.
#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/attribution.h"
#include "inspect/breakdown.h"
#include "inspect/findings.h"
#include "inspect/roofline.h"
#include "session/session.h"
#include "tune/selection.h"

namespace tilesmith {

struct TaskExplanation {
  std::string key;
  std::string name;
  int64_t weight = 0;
  std::vector<std::string> ops;
  Selection selection;  // the schedule that is explained: the one that export would use
  Roofline roofline;
  std::vector<Finding> findings;
  std::vector<KernelPhase> phases;

  double total_ms() const { return static_cast<double>(weight) * roofline.time.ms; }
  // What the model would gain if every call ran at the limit.
  double most_to_gain_ms() const { return static_cast<double>(weight) * roofline.room_ms(); }
};

struct Explanation {
  Platform platform;
  std::vector<TaskExplanation> tasks;    // by most_to_gain_ms(), the largest first
  Time total;                            // the sum of the tasks' total_ms()
  Time most_to_gain;                     // likewise
  bool busy = false;                     // the machine disturbed much of that time
  std::vector<FloatFallback> fallbacks;  // of those tasks
  NamedSizes sizes = {};                 // if they vary: the tasks are those that run at these, and are timed there
};

constexpr std::string_view kBusyExplanation =
    "The machine was busy, so the tasks may be nearer their limits than these shares say.";
constexpr std::string_view kNoFindings = "Its schedule and its code show no fault.";

// Times each task beside its limits and samples it, at about a fifth of a second each, and stores nothing. `keys` may
// be empty for all.
Explanation explain_model(const Session& session, const Model& model, const std::vector<std::string>& keys = {},
                          std::stop_token stop = {}, const ProgressFunction& progress = {});

// "Bound by compute, at 62% of that limit. Its 231 MFLOP need ... At the limit, the model would gain 1.20 ms."
std::string summary_text(const TaskExplanation& task);
// "The 24 tasks take ~19.8 ms alone. At their limits they would take ~6.10 ms less."
std::string summary_text(const Explanation& explanation);

struct TriedEdit {
  Trial trial;                   // which may have failed
  std::optional<Ratio> speedup;  // over the schedule that was explained
};

// Records a finding's edit as a trial, which becomes the best if it is confirmed to be.
TriedEdit try_edit(const Session& session, const Model& model, const TaskExplanation& task, const Finding& finding,
                   std::stop_token stop = {});
// "Trial 12: 1.31x (1.25x to 1.40x), and the task's new best."
std::string summary_text(const TriedEdit& edit);

// Times the steps between two trials of one task in turns, and stores nothing. `model` is as for retime_trials().
Attribution attribute_trials(const Session& session, TrialId first, TrialId second, const ModelPtr& model = nullptr,
                             std::stop_token stop = {});

}  // namespace tilesmith
