#include "tune/inheritance.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "schedule/steps_json.h"
#include "tune/direct_standing.h"
#include "tune/selection.h"

namespace tilesmith {
namespace {

// Constants are left out, since a corrected formula may fold more or fewer of them.
std::multiset<std::pair<Role, Shape>> ports_of(const Dag& dag) {
  std::multiset<std::pair<Role, Shape>> ports;
  for (const Tensor& tensor : dag.tensors) {
    if (tensor.role == Role::Input || tensor.role == Role::Output) ports.emplace(tensor.role, tensor.shape);
  }
  return ports;
}

std::vector<int64_t> extents_of(const Stage& stage) {
  std::vector<int64_t> extents;
  for (const Axis& axis : stage.axes) extents.push_back(axis.reduction ? -axis.extent : axis.extent);
  return extents;
}

std::vector<Strides> layouts_of(const Dag& dag) {
  std::vector<Strides> layouts;
  for (const TensorId id : dag.arguments()) layouts.push_back(dag.tensor(id).strides);
  return layouts;
}

// The same operators between tensors of the same shapes. Where the main stages can be compared, they must also agree in
// their extents and strides, which tells a window of 3 from one of 5. A workload has only its name to go by.
bool same_layer(const Task& a, const Signature& of_a, const Task& b, const Signature& of_b) {
  if (!std::ranges::is_permutation(a.ops, b.ops) || (a.ops.empty() && a.name != b.name)) return false;
  return ports_of(a.dag) == ports_of(b.dag) && (of_a.family != of_b.family || of_a.extents == of_b.extents);
}

// Steps name stages, axes and tensors by number.
bool numbered_alike(const Dag& a, const Dag& b) {
  return std::ranges::equal(a.stages, b.stages, {}, extents_of, extents_of) &&
         std::ranges::equal(a.tensors, b.tensors, {}, &Tensor::shape, &Tensor::shape);
}

}  // namespace

bool same_machine(const Platform& a, const Platform& b) {
  return !a.from_tvm() && !b.from_tvm() && a.target == b.target && a.threads == b.threads;
}

bool precedes(const Platform& a, const Platform& b) { return same_machine(a, b) && a.revision < b.revision; }

bool was_searched(const Standing& standing) {
  return standing.best.valid() && (standing.trials > 1 || standing.best != standing.default_trial);
}

Ancestry::Ancestry(const Store& store, const Target& target, bool winograd)
    : store_(store), target_(target), platform_(platform_of(target)), winograd_(winograd) {}

std::optional<Heirloom> Ancestry::adapt(TrialId id, const Task& ancestor, const Task& heir) const {
  if (!id.valid()) return std::nullopt;
  const Trial trial = *store_.trial(id);
  Heirloom heirloom{id, trial.origin, trial.ms, steps_of(trial), read_choices(trial.choices)};
  heirloom.provenance = fmt::format("trial {} of compiler revision {}{}", id.value, trial.platform.revision,
                                    ancestor.key == heir.key ? "" : ", which had another formula");
  // A schedule made by hand has no choices to carry over.
  const bool by_hand = trial.origin == TrialOrigin::Manual;
  if ((by_hand || numbered_alike(ancestor.dag, heir.dag)) && apply_steps(heir.dag, heirloom.steps)) return heirloom;
  if (by_hand) return std::nullopt;

  Result<Candidate> candidate =
      Space(heir.dag, target_, {}, winograd_)
          .realize(translate(heirloom.choices, signature_of(ancestor.dag), signature_of(heir.dag)));
  if (!candidate) return std::nullopt;
  heirloom.steps = std::move(candidate->steps);
  heirloom.choices = std::move(candidate->departures);
  return heirloom;
}

std::optional<Inheritance> Ancestry::of_same_key(const Task& task) const {
  std::optional<Inheritance> found;
  for (const auto& [platform, standing] : usable_standings(store_, task.key, winograd_)) {  // the oldest revision first
    if (!precedes(platform, platform_) || !standing.best.valid()) continue;
    // A revision that timed only the default has not replaced what an older one found.
    if (!found || was_searched(standing) || !was_searched(found->standing)) {
      found = Inheritance{task.key, platform, standing, adapt(standing.best, task, task),
                          found ? found->pinned : std::nullopt};
    }
    if (standing.pinned.valid()) found->pinned = adapt(standing.pinned, task, task);
  }
  return found;
}

const std::vector<Ancestry::Elder>& Ancestry::elders() {
  if (elders_) return *elders_;
  elders_.emplace();
  for (const Platform& platform : store_.platforms()) {
    if (!precedes(platform, platform_)) continue;
    for (const auto& [key, stored] : store_.standings(platform)) {
      const Standing standing = winograd_ ? stored : usable_standing(store_, key, platform, winograd_);
      std::optional<Task> task = standing.best.valid() ? store_.task(key) : std::nullopt;
      if (task) elders_->push_back({*task, signature_of(task->dag), platform, standing});
    }
  }
  std::ranges::sort(*elders_, std::greater(),
                    [](const Elder& elder) { return std::pair(elder.platform.revision, elder.standing.best); });
  return *elders_;
}

std::optional<Inheritance> Ancestry::of(const Task& task) {
  if (std::optional<Inheritance> own = of_same_key(task)) return own;
  const Signature signature = signature_of(task.dag);
  const auto likeness = [&](const Elder& elder) {
    return std::tuple(elder.signature.family == signature.family, elder.task.name == task.name,
                      numbered_alike(elder.task.dag, task.dag), layouts_of(elder.task.dag) == layouts_of(task.dag));
  };
  const Elder* nearest = nullptr;
  for (const Elder& elder : elders()) {
    if (!same_layer(elder.task, elder.signature, task, signature)) continue;
    if (nearest == nullptr || likeness(elder) > likeness(*nearest)) nearest = &elder;
  }
  if (nearest == nullptr) return std::nullopt;
  return Inheritance{nearest->task.key, nearest->platform, nearest->standing,
                     adapt(nearest->standing.best, nearest->task, task),
                     adapt(nearest->standing.pinned, nearest->task, task)};
}

std::optional<TrialRow> find_trial(const Store& store, const std::string& task, const Platform& platform,
                                   const Steps& steps) {
  constexpr int64_t kPage = 64;  // an heirloom is among the first trials, however many follow
  const std::string text = steps_text(steps);
  std::optional<TrialRow> found;
  TrialFilter filter{.task = task, .platform = platform, .limit = kPage};
  for (int64_t read = kPage; read == kPage && !(found && found->status == TrialStatus::Ok);) {
    read = 0;
    store.for_each_trial(filter, [&](const Trial& trial) {
      ++read;
      filter.after = trial.id;
      const bool is_better = !found || (found->status != TrialStatus::Ok && trial.status == TrialStatus::Ok);
      if (is_better && trial.steps == text) found = static_cast<const TrialRow&>(trial);
    });
  }
  return found;
}

void pin_trial(Store& store, TrialId trial) {
  store.transaction([&] {
    store.pin(trial);
    const Trial pinned = *store.trial(trial);
    for (const auto& [platform, standing] : store.standings_of(pinned.task)) {
      if (precedes(pinned.platform, platform)) store.unpin(pinned.task, platform);
    }
  });
}

void unpin_task(Store& store, const std::string& task, const Platform& platform) {
  store.transaction([&] {
    for (const auto& [other, standing] : store.standings_of(task)) {
      if (same_machine(other, platform)) store.unpin(task, other);
    }
  });
}

}  // namespace tilesmith
