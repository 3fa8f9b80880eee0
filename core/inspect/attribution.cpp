// Two schedules that the search made are joined by its decisions, since the rules then fit the other steps to each.
// Any others are joined by their steps, in the smallest groups that leave a legal schedule.
#include "inspect/attribution.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "base/cancel.h"
#include "base/overloaded.h"
#include "measure/measurer.h"
#include "schedule/text.h"
#include "search/decisions.h"
#include "search/space.h"

namespace tilesmith {
namespace {

constexpr size_t kMostChanges = 12;
constexpr int kTurns = 21;
constexpr size_t kLargestGroup = 3;  // short of a whole stage
constexpr const char* kRest = "the rest together";

// Decisions that make sense only together share their words, and change at once.
std::string words_for(const DecisionKey& key, const State& state) {
  switch (key.kind) {
    case DecisionKind::Inline: return "inlining";
    case DecisionKind::Winograd: return "Winograd";
    case DecisionKind::Parts: return "split of the sum";
    case DecisionKind::Producers: return "stages in its tiles";
    case DecisionKind::Span: return "size of its tiles";
    case DecisionKind::Vector:
    case DecisionKind::Unroll: return "register tile";
    case DecisionKind::UnrollReduction:
    case DecisionKind::Taps: return "unrolling of the sum";
    case DecisionKind::PanelFirst:
    case DecisionKind::Swap: return "order of the inner loops";
    case DecisionKind::ColumnsFirst: return "order of the outer loops";
    case DecisionKind::Block: return "cache tiles";
    case DecisionKind::Passes: return "passes over the sum";
    case DecisionKind::Parallel: return "threads";
    case DecisionKind::Pack: return "packing of " + state.dag.tensor(TensorId(key.number)).name;
    case DecisionKind::Prefetch:
    case DecisionKind::PrefetchRows:
    case DecisionKind::PrefetchResults: return "prefetch";
    case DecisionKind::Padding: return "padding of its rows";
    case DecisionKind::Widen: return "widening of its weights";
    case DecisionKind::AcrossGroups: return "lanes across its groups";
    case DecisionKind::Planar: return "lanes along its rows";
    case DecisionKind::Strassen: return "Strassen";
    case DecisionKind::Pairs: return "terms in pairs";
    case DecisionKind::Labelled: break;
  }
  const std::string name = to_text(key);
  return name.substr(name.find('.') + 1);
}

std::vector<Change> by_decisions(const Space& space, const Candidate& first, const Candidate& second) {
  struct Group {
    std::string title;
    Picks choices;
  };
  std::vector<DecisionKey> keys;
  for (const auto& entry : second.choices) keys.push_back(entry.first);
  // In the order in which the rules decide, since earlier decisions give the later ones their options.
  std::ranges::sort(keys, {}, [](const DecisionKey& key) { return std::pair(key.kind, key.stage); });
  std::vector<Group> groups;
  std::map<std::pair<StageId, std::string>, size_t> places;
  for (const DecisionKey& key : keys) {
    const std::string words = words_for(key, second.state);
    const auto [place, added] = places.try_emplace({key.stage, words}, groups.size());
    if (added) groups.push_back({fmt::format("{}: {}", second.state.stage(key.stage).name, words)});
    groups[place->second].choices[key] = second.choices.at(key);
  }

  std::vector<Change> path;
  Picks choices = first.choices;
  std::string waiting;  // decisions that are not legal without a later one
  for (const Group& group : groups) {
    for (const auto& [key, value] : group.choices) choices[key] = value;
    Result<Candidate> next = space.realize(choices);
    if (next) path.push_back({.title = std::exchange(waiting, "") + group.title, .steps = std::move(next->steps)});
    if (!next) waiting += group.title + "; ";
  }
  path.push_back({.title = waiting + kRest, .steps = second.steps});
  return path;
}

// The steps of a stage that change together. They sort as steps must follow one another.
struct Part {
  enum class Topic { Algorithm, Place, Fusion, Tiles, Order, Kind, Pack, Prefetch };

  StageId stage;
  Topic topic = Topic::Algorithm;
  int number = 0;  // the axis, kind of loop or tensor
  auto operator<=>(const Part&) const = default;
};

Part part_of(const Step& step) {
  using Topic = Part::Topic;
  return match(
      step, [](const step::ComputeAt& s) { return Part{s.stage, Topic::Place}; },
      [](const step::Fuse& s) { return Part{s.stage, Topic::Fusion}; },
      [](const step::Tile& s) { return Part{s.stage, Topic::Tiles, s.axis}; },
      [](const step::Reorder& s) { return Part{s.stage, Topic::Order}; },
      [](const step::Mark& s) { return Part{s.stage, Topic::Kind, static_cast<int>(s.kind)}; },
      [](const step::Pack& s) { return Part{s.stage, Topic::Pack, s.tensor.value}; },
      [](const step::Prefetch& s) { return Part{s.stage, Topic::Prefetch, s.tensor.value}; },
      [](const auto& s) { return Part{s.stage}; });
}

class StepPath {
 public:
  StepPath(const Dag& dag, const Steps& first, const Steps& second) : dag_(dag), first_(first), second_(second) {
    for (const Steps* steps : {&second, &first}) {
      for (const Step& step : *steps) {
        const Part part = part_of(step);
        if (part.topic != Part::Topic::Algorithm) ranks_.try_emplace(part.stage, ranks_.size() + 1);
        if (steps_in(first, part) != steps_in(second, part)) left_.insert(part);
      }
    }
  }

  std::vector<Change> walk() {
    while (!left_.empty() && take_any()) continue;
    path_.push_back({.title = kRest, .steps = second_});
    return std::move(path_);
  }

 private:
  using Parts = std::vector<Part>;

  static Steps steps_in(const Steps& steps, const Part& part) {
    Steps found;
    std::ranges::copy_if(steps, std::back_inserter(found), [&](const Step& step) { return part_of(step) == part; });
    return found;
  }

  bool take_any() {
    std::map<StageId, Parts> by_stage;
    for (const Part& part : left_) by_stage[part.stage].push_back(part);
    for (size_t size = 1; size <= kLargestGroup; ++size) {
      for (const auto& [stage, parts] : by_stage) {
        if (take_some({}, parts, size)) return true;
      }
    }
    return std::ranges::any_of(by_stage, [&](const auto& entry) { return take(entry.second); });
  }

  bool take_some(const Parts& group, std::span<const Part> others, size_t size) {
    if (group.size() == size) return take(group);
    for (size_t i = 0; i < others.size(); ++i) {
      Parts larger = group;
      larger.push_back(others[i]);
      if (take_some(larger, others.subspan(i + 1), size)) return true;
    }
    return false;
  }

  bool take(const Parts& group) {
    const auto stays = [&](const Step& step) {
      return left_.contains(part_of(step)) && std::ranges::count(group, part_of(step)) == 0;
    };
    Steps steps;
    std::ranges::remove_copy_if(second_, std::back_inserter(steps), stays);
    std::ranges::copy_if(first_, std::back_inserter(steps), stays);
    std::ranges::stable_sort(steps, {}, [&](const Step& step) {
      const Part part = part_of(step);
      return std::pair(part.topic == Part::Topic::Algorithm ? 0 : ranks_.at(part.stage), part.topic);
    });
    const Result<State> state = apply_steps(dag_, steps);
    if (!state || group.front().stage.index() >= state->dag.stages.size()) return false;
    std::vector<std::string> words;
    for (const Part& part : group) {
      words.push_back(words_of(part, *state));
      left_.erase(part);
    }
    const std::string& name = state->stage(group.front().stage).name;
    path_.push_back({.title = fmt::format("{}: {}", name, fmt::join(words, ", ")), .steps = std::move(steps)});
    return true;
  }

  static std::string words_of(const Part& part, const State& state) {
    const auto number = static_cast<size_t>(part.number);
    const std::vector<Axis>& axes = state.stage(part.stage).axes;
    const std::string tensor = number < state.dag.tensors.size() ? " of " + state.dag.tensors[number].name : "";
    switch (part.topic) {
      case Part::Topic::Algorithm: return "algorithm";
      case Part::Topic::Place: return "where it is computed";
      case Part::Topic::Fusion: return "fused axes";
      case Part::Topic::Tiles: return number < axes.size() ? "tiles of " + axes[number].name : "tiles";
      case Part::Topic::Order: return "loop order";
      case Part::Topic::Kind: return fmt::format("{} loops", to_string(static_cast<LoopKind>(part.number)));
      case Part::Topic::Pack: return "packing" + tensor;
      case Part::Topic::Prefetch: break;
    }
    return "prefetch" + tensor;
  }

  const Dag& dag_;
  const Steps& first_;
  const Steps& second_;
  std::map<StageId, size_t> ranks_;  // the order in which stages are arranged
  std::set<Part> left_;              // that still differ from the second's
  std::vector<Change> path_;
};

// Makes the change at `position` a part of the next.
void join_with_next(std::vector<Change>& path, size_t position) {
  path[position + 1].title.insert(0, path[position].title + "; ");
  path.erase(path.begin() + static_cast<ptrdiff_t>(position));
}

// Fills in the differences, and drops the changes that make none.
void describe(const Dag& dag, const Steps& first, std::vector<Change>& path) {
  State before = *apply_steps(dag, first);
  Steps steps = first;
  std::vector<Change> kept;
  for (Change& change : path) {
    State after = *apply_steps(dag, change.steps);
    change.differences = differences(schedule_decisions(before, steps), schedule_decisions(after, change.steps));
    const bool differs = !change.differences.empty() || to_text(before) != to_text(after);
    before = std::move(after);
    steps = change.steps;
    if (differs) {
      kept.push_back(std::move(change));
    } else if (!kept.empty()) {
      kept.back().steps = steps;  // so that the path ends on the second schedule itself
    }
  }
  path = std::move(kept);
}

std::vector<double> samples_ms(const Measurement& measurement) {
  std::vector<double> samples = measurement.samples;
  for (double& sample : samples) sample *= 1e3;
  return samples;
}

}  // namespace

std::vector<Change> path_between(const Dag& dag, const Target& target, const PathEnd& first, const PathEnd& second) {
  const Space space(dag, target);
  const Result<Candidate> from = space.realize(read_choices(first.choices));
  const Result<Candidate> to = space.realize(read_choices(second.choices));
  const bool searched = from && to && from->steps == first.steps && to->steps == second.steps;
  std::vector<Change> path =
      searched ? by_decisions(space, *from, *to) : StepPath(dag, first.steps, second.steps).walk();
  describe(dag, first.steps, path);
  if (path.size() <= kMostChanges) return path;
  // The later changes are the finer ones.
  for (size_t position = path.size(); path.size() > kMostChanges;) {
    position = (position >= 2 ? position : path.size()) - 2;
    join_with_next(path, position);
  }
  describe(dag, first.steps, path);
  return path;
}

Attribution attribute(const Subject& subject, const PathEnd& first, const PathEnd& second, Measurer& measurer,
                      const std::stop_token& stop) {
  const Dag& dag = subject.task.dag;
  for (const PathEnd* end : {&first, &second}) {
    const Result<State> state = apply_steps(dag, end->steps);
    if (!state) fail("the {} schedule is not legal: {}", end == &first ? "first" : "second", state.reason());
  }
  Attribution result{.changes = path_between(dag, measurer.target(), first, second)};
  std::vector<Change>& path = result.changes;
  std::vector<Steps> schedules{first.steps};
  for (const Change& change : path) schedules.push_back(change.steps);
  const std::vector<Measurement> timed = measurer.compare(subject, schedules, kTurns, stop);
  throw_if_stopped(stop);
  if (!timed.front().ok()) fail("the first schedule failed: {}", timed.front().reason);
  if (!timed.back().ok()) fail("the second schedule failed: {}", timed.back().reason);

  const double now = unix_seconds();
  std::vector<double> before = samples_ms(timed.front());
  result.start = measured_time(before, now);
  if (!path.empty()) result.speedup = speedup_in_turns(before, samples_ms(timed.back()), now);
  size_t position = 0;
  for (const Measurement& measurement : std::span(timed).subspan(1)) {
    if (!measurement.ok()) {
      join_with_next(path, position);
      continue;
    }
    const std::vector<double> after = samples_ms(measurement);
    path[position].time = measured_time(after, now);
    path[position++].speedup = speedup_in_turns(std::exchange(before, after), after, now);
  }
  describe(dag, first.steps, path);
  return result;
}

std::string summary_text(const Attribution& attribution) {
  const std::vector<Change>& changes = attribution.changes;
  if (changes.empty()) return "The two schedules make the same decisions.";
  if (!attribution.speedup) return "The schedules could not be timed in turns.";
  const std::string whole = fmt::format("In all: {}.", interval_text(attribution.speedup));
  if (changes.size() == 1) return fmt::format("{} The one change is {}.", whole, changes.front().title);
  const bool lost = attribution.speedup->is_loss();
  const auto effect = [&](const Change& change) {
    return change.speedup && change.speedup->differs() ? std::log(change.speedup->value) * (lost ? -1 : 1) : 0;
  };
  const Change& most = *std::ranges::max_element(changes, {}, effect);
  if (effect(most) <= 0) {
    return fmt::format("{} None of the {} changes {} time by itself.", whole, changes.size(), lost ? "costs" : "buys");
  }
  return fmt::format("{} Of the {} changes, the one that {} the most, {}, is {}.", whole, changes.size(),
                     lost ? "cost" : "bought", brief_text(most.speedup), most.title);
}

std::string differences_text(std::vector<Difference> differences, size_t most) {
  // An order is long to read, and mostly follows from the tiles.
  std::ranges::stable_partition(differences, [](const Difference& d) { return !d.name.ends_with("loop order"); });
  std::vector<std::string> parts;
  for (const Difference& d : std::span(differences).first(std::min(most, differences.size()))) {
    parts.push_back(d.first == "-"    ? fmt::format("{} {}", d.name, d.second)
                    : d.second == "-" ? fmt::format("{} no longer {}", d.name, d.first)
                                      : fmt::format("{} from {} to {}", d.name, d.first, d.second));
  }
  if (differences.size() > most) parts.push_back(fmt::format("and {} more", differences.size() - most));
  return fmt::to_string(fmt::join(parts, "; "));
}

}  // namespace tilesmith
