#include "search/space.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "search/dag_rules.h"
#include "search/decisions.h"
#include "search/loop_rules.h"
#include "search/memory_rules.h"

namespace tilesmith {
namespace {

constexpr double kKeepPreferred = 0.55;  // in a random sample
constexpr double kMutateAgain = 0.3;

Sketch::Chooser following(const Picks& choices) {
  return [&choices](const Decision& decision) {
    const auto found = choices.find(decision.key);
    if (found == choices.end()) return decision.preferred;
    const auto wanted = static_cast<double>(found->second);
    return std::ranges::min(decision.options, {},
                            [&](int64_t option) { return std::abs(static_cast<double>(option) - wanted); });
  };
}

Picks departures(const Sketch& sketch) {
  Picks choices;
  for (const Decision& decision : sketch.decisions()) {
    if (decision.chosen != decision.preferred) choices[decision.key] = decision.chosen;
  }
  return choices;
}

// Decisions on the stages with the most work matter most, and those that shape several stages matter as much.
std::vector<double> importance(const Sketch& sketch) {
  const State& state = sketch.state();
  const auto points = [&](StageId id) {
    return static_cast<double>(state.stage(id).spatial_size()) * static_cast<double>(state.stage(id).reduction_size());
  };
  double most = 1;
  for (const Decision& decision : sketch.decisions()) most = std::max(most, points(decision.stage));
  std::vector<double> weights;
  for (const Decision& decision : sketch.decisions()) {
    weights.push_back(is_structural(decision.key.kind) ? 1 : std::sqrt(points(decision.stage) / most));
  }
  return weights;
}

bool happens(double probability, std::mt19937_64& random) { return std::bernoulli_distribution(probability)(random); }

}  // namespace

Space::Space(Dag dag, Target target, std::vector<Rule> rules, bool winograd)
    : start_(std::move(dag), std::move(target)), rules_(std::move(rules)) {
  if (start_.state().varies) varying_ = start_.state().dag;
  if (!winograd) start_.forbid_winograd();
  merge_elementwise(start_);
  for (const RefusedStep& refused : start_.refusals()) refusals_.add(refused);
  rules_.insert(rules_.end(), {tile_sparse_product, tile_stage});
}

Sketch Space::run(Sketch::Chooser chooser) const {
  Sketch sketch = start_;
  sketch.set_chooser(std::move(chooser));
  inline_cheap_stages(sketch);
  choose_algorithms(sketch);
  prepare_dot_products(sketch);
  split_reductions(sketch);
  for (const std::vector<StageId> order = sketch.state().order; const StageId id : order | std::views::reverse) {
    if (sketch.state().stage(id).ordered || sketch.state().nest(id).attachment) continue;
    for (const Rule& rule : rules_) {
      if (rule(sketch, id)) break;
    }
  }
  for (const StageId id : sketch.state().order) choose_direct_prefetches(sketch, id);
  sketch.set_chooser({});
  return sketch;
}

Result<Candidate> Space::finish(const Sketch& sketch) const {
  for (const RefusedStep& refused : sketch.refusals() | std::views::drop(start_.refusals().size()))
    refusals_.add(refused);
  std::optional<Refusal> refusal = check_legal(sketch.state());
  if (!refusal && varying_) {
    if (const Result<State> longest = apply_steps_at_bound(*varying_, sketch.steps()); !longest)
      refusal = longest.refusal();
  }
  if (refusal) {
    refusals_.add_schedule(refusal->reason);
    return *refusal;
  }
  Candidate candidate{.steps = sketch.steps(), .state = sketch.state(), .departures = departures(sketch)};
  for (const Decision& decision : sketch.decisions()) candidate.choices[decision.key] = decision.chosen;
  return candidate;
}

Candidate Space::default_candidate() const {
  Result<Candidate> preferred = finish(run({}));
  if (preferred) return *std::move(preferred);
  // A user's rule, or a pack beyond the size limit, can make that illegal. Plain loops never are.
  Candidate plain = *finish(start_);
  plain.fallback = preferred.reason();
  return plain;
}

Result<Candidate> Space::realize(const Picks& choices) const { return finish(run(following(choices))); }

Result<Candidate> Space::sample(std::mt19937_64& random) const {
  return finish(run([&](const Decision& decision) {
    return happens(kKeepPreferred, random) ? decision.preferred : decision.options[random() % decision.options.size()];
  }));
}

Result<Candidate> Space::mutate(const Picks& choices, std::mt19937_64& random) const {
  Sketch sketch = run(following(choices));
  do {
    if (sketch.decisions().empty()) break;
    const std::vector<double> weights = importance(sketch);
    const Decision& decision =
        sketch.decisions()[std::discrete_distribution<size_t>(weights.begin(), weights.end())(random)];
    const auto now = std::ranges::find(decision.options, decision.chosen) - decision.options.begin();
    std::vector<double> odds;  // near options are likelier
    for (int64_t option = 0; option < std::ssize(decision.options); ++option) {
      odds.push_back(option == now ? 0 : 1 / static_cast<double>(std::abs(option - now)));
    }
    Picks changed = departures(sketch);
    changed[decision.key] = decision.options[std::discrete_distribution<size_t>(odds.begin(), odds.end())(random)];
    sketch = run(following(changed));
  } while (happens(kMutateAgain, random));
  return finish(sketch);
}

Result<Candidate> Space::cross(const Picks& a, const Picks& b, std::mt19937_64& random) const {
  std::map<StageId, bool> from_a;
  return finish(run([&](const Decision& decision) {
    const bool first = from_a.try_emplace(decision.stage, happens(0.5, random)).first->second;
    // With one stage to decide, its decisions are mixed one by one.
    return following((start_.state().order.size() > 2 ? first : happens(0.5, random)) ? a : b)(decision);
  }));
}

std::vector<Candidate> Space::neighbours(const Picks& choices) const {
  const Sketch sketch = run(following(choices));
  std::vector<Candidate> found;
  for (const Decision& decision : sketch.decisions()) {
    const auto now = std::ranges::find(decision.options, decision.chosen) - decision.options.begin();
    for (const int64_t option : {now - 1, now + 1}) {
      if (option < 0 || option >= std::ssize(decision.options)) continue;
      Picks changed = departures(sketch);
      changed[decision.key] = decision.options[option];
      if (Result<Candidate> candidate = realize(changed)) found.push_back(*std::move(candidate));
    }
  }
  return found;
}

}  // namespace tilesmith
