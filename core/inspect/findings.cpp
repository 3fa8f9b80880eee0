// A check reads one schedule and says what is wrong with it, or nothing. The same check then picks the edit: of the
// schedules that are one decision away, the one with the lowest estimate about which it says nothing.
#include "inspect/findings.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "inspect/attribution.h"
#include "inspect/kernel_work.h"
#include "inspect/schedule_analysis.h"
#include "inspect/units.h"
#include "loops/lower.h"
#include "schedule/steps_json.h"
#include "schedule/winograd.h"
#include "search/space.h"

namespace tilesmith {
namespace {

using faults::Analysis;
using faults::Setting;
using Kind = Finding::Kind;

constexpr double kWinogradsWorth = 0.8;  // of the operations, at most
constexpr double kSlowestEdit = 1.15;    // by the estimate, which is rough
constexpr int kMostEditsCompiled = 5;

// The schedules that an edit may give, which are made only if one is needed.
class Edits {
 public:
  Edits(const Analysis& own, const Setting& setting) : own_(own), setting_(setting) {}

  template <typename Test>
  const Analysis* first_that(const Test& passes, int most_tries) {
    if (!list_) list_ = gather();
    for (const Analysis& edit : *list_) {
      if (most_tries-- == 0) break;
      if (passes(edit)) return &edit;
    }
    return nullptr;
  }

  void offer(Finding& finding, const Analysis& edit) const {
    finding.action = Finding::Action::TryEdit;
    finding.edit = edit.steps;
    finding.edit_text = differences_text(
        differences(schedule_decisions(own_.state, own_.steps), schedule_decisions(edit.state, edit.steps)), 3);
  }

 private:
  // A schedule that was made by hand has no choices, and so gets the default and its neighbours.
  std::vector<Analysis> gather() const {
    const Examined& examined = setting_.examined;
    const Space space(setting_.task.dag, setting_.target, {}, examined.winograd);
    std::vector<Candidate> candidates = space.neighbours(read_choices(examined.choices));
    candidates.push_back(space.default_candidate());
    std::set<std::string> seen = examined.tried;
    seen.insert(steps_text(own_.steps));
    std::vector<Analysis> list;
    for (Candidate& candidate : candidates) {
      if (!seen.insert(steps_text(candidate.steps)).second) continue;
      Analysis edit(std::move(candidate.steps), std::move(candidate.state), setting_.target, examined.cold_weights);
      if (edit.cycles <= kSlowestEdit * own_.cycles) list.push_back(std::move(edit));
    }
    std::ranges::stable_sort(list, {}, &Analysis::cycles);
    return list;
  }

  const Analysis& own_;
  const Setting& setting_;
  std::optional<std::vector<Analysis>> list_;
};

std::optional<Finding> winograd(const Analysis& own, const Setting& setting, Edits& edits) {
  const auto has_windows = [&](StageId id) { return !all_windows(own.state, id).empty(); };
  if (!setting.examined.winograd || uses_winograd(own.steps) || std::ranges::none_of(own.state.order, has_windows)) {
    return std::nullopt;
  }
  const Analysis* edit = edits.first_that([](const Analysis& other) { return uses_winograd(other.steps); }, INT32_MAX);
  if (edit == nullptr) return std::nullopt;
  const double direct = count_work(lower(own.state)).flops;
  const double fewer = count_work(lower(edit->state)).flops;
  if (fewer > kWinogradsWorth * direct) return std::nullopt;
  Finding finding{Kind::Winograd, fmt::format("Winograd's algorithm would need {} in the place of {}, at the cost of "
                                              "larger weights and more rounding.",
                                              flops_text(fewer), flops_text(direct))};
  edits.offer(finding, *edit);
  return finding;
}

constexpr size_t kKinds = static_cast<size_t>(Kind::TooSmall) + 1;

}  // namespace

std::span<const std::string_view> finding_names() {
  static constexpr std::array<std::string_view, kKinds> kNames{
      "never_tuned",    "idle_lanes",  "no_dot_product",  "spills",          "few_sums", "gathers",
      "cache_overflow", "one_thread",  "unequal_threads", "recomputation",   "packing",  "winograd",
      "float_fallback", "layout_copy", "in_order",        "streams_weights", "too_small"};
  return kNames;
}

std::string_view to_string(Kind kind) { return finding_names()[static_cast<size_t>(kind)]; }

std::string_view title_of(Kind kind) {
  constexpr std::array<std::string_view, kKinds> kTitles{
      "Never tuned",       "Idle lanes",      "No dot product", "Spills",
      "Too few sums",      "Scattered lanes", "Cache overflow", "One thread",
      "Unequal threads",   "Recomputation",   "Packing",        "No Winograd",
      "Runs in float32",   "Layout copy",     "In order",       "Weights from memory",
      "Too small to share"};
  return kTitles.at(static_cast<size_t>(kind));
}

std::string_view to_string(Finding::Action action) {
  constexpr std::array<std::string_view, 3> kNames{"tune", "try_edit", "show_nodes"};
  return kNames.at(static_cast<size_t>(action));
}

std::vector<Finding> find_faults(const Task& task, const Examined& schedule, const Target& target) {
  const Setting setting{task, schedule, target};
  const Analysis own(schedule.steps, *apply_steps(task.dag, schedule.steps), target, schedule.cold_weights);
  Edits edits(own, setting);
  std::vector<Finding> findings;
  if (!schedule.tuned && !std::ranges::all_of(task.dag.stages, &Stage::ordered)) {
    findings.push_back({Kind::NeverTuned, "No search has looked for a faster schedule on this machine."});
  }
  for (const auto& [kind, check] : faults::schedule_checks()) {
    Finding finding{kind, check(own, setting)};
    if (finding.text.empty()) continue;
    const auto cures = [&, fault = check](const Analysis& edit) {
      // Values that move from a thread's buffer to a shared one overflow the cache as much.
      return fault(edit, setting).empty() &&
             (finding.kind != Kind::CacheOverflow ||
              lower(edit.state).run.scratch_bytes.typical() <= lower(own.state).run.scratch_bytes.typical());
    };
    const Analysis* edit = edits.first_that(cures, kind == Kind::Spills ? kMostEditsCompiled : INT32_MAX);
    if (edit != nullptr) edits.offer(finding, *edit);
    findings.push_back(std::move(finding));
  }
  if (std::optional<Finding> finding = winograd(own, setting, edits)) findings.push_back(std::move(*finding));
  for (const auto& [kind, check] : faults::model_checks()) {
    Finding finding{kind, check(own, setting), Finding::Action::ShowNodes};
    if (!finding.text.empty()) findings.push_back(std::move(finding));
  }
  std::ranges::stable_sort(findings, {}, &Finding::kind);
  return findings;
}

}  // namespace tilesmith
