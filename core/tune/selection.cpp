#include "tune/selection.h"

#include <fmt/ranges.h>

#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "cost/estimate.h"
#include "measure/measurer.h"
#include "schedule/steps_json.h"
#include "schedule/winograd.h"
#include "tune/direct_standing.h"
#include "tune/history.h"
#include "tune/inheritance.h"

namespace tilesmith {
namespace {

using Source = Selection::Source;

constexpr std::string_view kOnlyTimed = "only its default schedule was timed";
constexpr size_t kLendersAsked = 3;
constexpr double kTolerableEstimate = 1.15;  // over the default's, for a schedule that nobody will time

std::string difference(const Platform& theirs, const Platform& ours) {
  std::vector<std::string> parts;
  if (theirs.target != ours.target) parts.push_back(theirs.target);
  if (theirs.threads != ours.threads) {
    parts.push_back(fmt::format("{} thread{}", theirs.threads, theirs.threads == 1 ? "" : "s"));
  }
  if (theirs.revision != ours.revision) parts.push_back(fmt::format("compiler revision {}", theirs.revision));
  return fmt::format("{}", fmt::join(parts, " with "));
}

std::string why_missed(const std::map<Platform, Standing>& standings, const Platform& platform) {
  std::vector<std::string> others;
  for (const auto& [other, standing] : standings) {
    if (other == platform && standing.failures < standing.trials) return "it has no direct trial";
    if (other == platform) return fmt::format("none of its {} trials succeeded", standing.trials);
    if (standing.chosen().valid()) others.push_back(difference(other, platform));
  }
  return others.empty() ? "never tuned" : fmt::format("tuned only for {}", fmt::join(others, " and for "));
}

class Selector {
 public:
  Selector(const Program& program, const Target& target, const Store& store, bool borrow, bool winograd)
      : target_(target),
        platform_(platform_of(target)),
        store_(store),
        borrow_(borrow),
        winograd_(winograd),
        cold_weights_(weights_are_cold(program, target)),
        ancestry_(store, target, winograd) {}

  Selection select(const Task& task) {
    const std::map<Platform, Standing> standings = usable_standings(store_, task.key, winograd_);
    const Standing standing = standings.contains(platform_) ? standings.at(platform_) : Standing();
    // A searched task has timed what its predecessor had, but an older trial of its own may be pinned at any time.
    const std::optional<Inheritance> inheritance =
        was_searched(standing) ? ancestry_.of_same_key(task) : ancestry_.of(task);
    if (inheritance) {
      if (std::optional<Selection> inherited = inherit(task, *inheritance, standing)) return *std::move(inherited);
    }
    std::string note;
    if (standing.chosen().valid()) {
      Steps steps = steps_of(*store_.trial(standing.chosen()));
      const Result<State> state = apply_steps(task.dag, steps);
      const Source source = standing.pinned.valid() ? Source::Pinned : Source::Tuned;
      const bool searched = was_searched(standing) || (inheritance && was_searched(inheritance->standing));
      if (source == Source::Tuned && !searched) note = kOnlyTimed;
      if (state) return {source, std::move(steps), standing.chosen(), standing.chosen_ms(), note, searched};
      note = fmt::format("trial {} does not fit the task: {}", standing.chosen().value, state.reason());
    } else {
      note = why_missed(standings, platform_);
    }

    const Space space(task.dag, target_, {}, winograd_);
    const Candidate standard = space.default_candidate();
    Selection selection{Source::Default, standard.steps, {}, analytic_ms(standard.state, target_, cold_weights_), note};
    selection.fallback = standard.fallback;
    if (borrow_) borrow(task, space, selection);
    return selection;
  }

 private:
  std::optional<Selection> inherit(const Task& task, const Inheritance& inheritance, const Standing& standing) const {
    const auto stands = [&](const std::optional<Heirloom>& heirloom) {
      if (!heirloom || standing.failures == 0) return heirloom.has_value();
      const std::optional<TrialRow> trial = find_trial(store_, task.key, platform_, heirloom->steps);
      return !trial || trial->status == TrialStatus::Ok;
    };
    const bool searched = was_searched(inheritance.standing);
    const auto selection = [&](Source source, const Heirloom& heirloom) {
      std::string note = "from " + heirloom.provenance;
      if (source == Source::Tuned && !searched) note += fmt::format("; {}", kOnlyTimed);
      return Selection{source, heirloom.steps, heirloom.trial, heirloom.ms, std::move(note), searched, true};
    };
    if (standing.pinned.valid()) return std::nullopt;
    if (stands(inheritance.pinned)) return selection(Source::Pinned, *inheritance.pinned);
    if (was_searched(standing) || !stands(inheritance.best)) return std::nullopt;
    // Only the default has been timed under this revision, which is enough if the older one found nothing else.
    if (standing.best.valid() && (!searched || steps_of(*store_.trial(standing.best)) == inheritance.best->steps)) {
      return std::nullopt;
    }
    return selection(Source::Tuned, *inheritance.best);
  }

  // Steps carry over to the same task on the same CPU with as many threads. Anywhere else, only choices do.
  Result<Candidate> adapt(const Precedent& lender, const Task& task, const Signature& signature, const Space& space) {
    if (lender.task == task.key && lender.platform.target == platform_.target &&
        lender.platform.threads == platform_.threads) {
      Steps steps = steps_of(*store_.trial(lender.trial));
      if (Result<State> state = apply_steps(task.dag, steps)) return Candidate{std::move(steps), {}, *std::move(state)};
    }
    if (lender.choices.empty()) return refuse("it was made by hand");
    return space.realize(translate(lender.choices, lender.signature, signature));
  }

  void borrow(const Task& task, const Space& space, Selection& selection) {
    if (!precedents_) precedents_ = load_precedents(store_, winograd_);
    const Signature signature = signature_of(task.dag);
    for (const Precedent* lender : nearest_precedents(*precedents_, task.key, signature, platform_, kLendersAsked)) {
      Result<Candidate> candidate = adapt(*lender, task, signature, space);
      if (!candidate) continue;
      const double ms = analytic_ms(candidate->state, target_, cold_weights_);
      if (lender->task != task.key && ms > kTolerableEstimate * selection.ms) continue;
      std::string note =
          fmt::format("{}; borrowed from trial {} of {}", selection.note, lender->trial.value, lender->name);
      if (lender->platform != platform_) note += " for " + difference(lender->platform, platform_);
      selection = {Source::Borrowed, std::move(candidate->steps), lender->trial, ms, std::move(note)};
      return;
    }
  }

  const Target& target_;
  Platform platform_;
  const Store& store_;
  bool borrow_;
  bool winograd_;
  bool cold_weights_;
  Ancestry ancestry_;
  std::optional<std::vector<Precedent>> precedents_;
};

}  // namespace

std::string_view to_string(Source source) {
  constexpr std::array<std::string_view, 4> kNames = {"pinned", "tuned", "borrowed", "default"};
  return kNames.at(static_cast<size_t>(source));
}

ScheduleStatus status_of(const Selection& selection) {
  switch (selection.source) {
    case Source::Pinned: return ScheduleStatus::Pinned;
    case Source::Tuned: return selection.searched ? ScheduleStatus::Tuned : ScheduleStatus::TimedDefault;
    case Source::Borrowed: return ScheduleStatus::Borrowed;
    case Source::Default: break;
  }
  return ScheduleStatus::Default;
}

std::string_view to_string(ScheduleStatus status) {
  constexpr std::array<std::string_view, 5> kNames = {"pinned", "tuned", "borrowed", "timed default", "default"};
  return kNames.at(static_cast<size_t>(status));
}

std::vector<Selection> select_schedules(const Program& program, const Target& target, const Store& store, bool borrow,
                                        bool winograd) {
  Selector any(program, target, store, borrow, true);
  Selector direct(program, target, store, borrow, false);
  std::vector<Selection> selections;
  for (const Task& task : program.tasks) {
    Selection& selection = selections.emplace_back(any.select(task));
    if ((winograd && !task.dag.needs_exact_sums) || !uses_winograd(selection.steps)) continue;
    const Selection usual = std::exchange(selection, direct.select(task));
    if (usual.missed()) continue;
    selection.passed_over = usual.trial;
    selection.note += fmt::format("{}its {} trial uses Winograd, which {}", selection.note.empty() ? "" : "; ",
                                  usual.source == Source::Pinned ? "pinned" : "best",
                                  winograd ? "would round its exact sums" : "is turned off");
  }
  return selections;
}

std::vector<Steps> selected_steps(const std::vector<Selection>& selections) {
  std::vector<Steps> schedules;
  for (const Selection& selection : selections) schedules.push_back(selection.steps);
  return schedules;
}

Steps steps_of(const Trial& trial) {
  if (trial.platform.from_tvm()) fail("trial {} comes from a TVM log, whose steps cannot be replayed", trial.id.value);
  const auto json = nlohmann::json::parse(trial.steps, nullptr, false);
  if (json.is_discarded()) fail("the steps of trial {} are damaged", trial.id.value);
  return steps_from_json(json);
}

}  // namespace tilesmith
