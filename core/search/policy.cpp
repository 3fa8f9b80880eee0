#include "search/policy.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "schedule/steps_json.h"
#include "search/similarity.h"

namespace tilesmith {
namespace {

using Source = Proposal::Source;

constexpr double kEpsilon = 0.05;  // the share of trials that are random
constexpr size_t kParents = 8;
constexpr size_t kHints = 16;
constexpr int kGenerations = 3;
constexpr size_t kChildrenPerTrial = 4;  // in each generation
constexpr size_t kMostChildren = 256;
constexpr double kCrossoverShare = 0.2;
constexpr int kRandomAttempts = 200;

// Scores are logarithms, so each of these is about a share of the time.
constexpr double kNoise = 0.015;         // the model's errors repeat; this varies what is tried
constexpr double kCuriosity = 0.04;      // for a decision that no trial has changed yet
constexpr double kRepeatPenalty = 0.03;  // for changing the same decisions twice in a batch

size_t hash_of(std::string_view text) { return std::hash<std::string_view>()(text); }
size_t hash_of(const Steps& steps) { return hash_of(steps_to_json(steps).dump()); }

bool chance(double probability, std::mt19937_64& random) { return std::bernoulli_distribution(probability)(random); }

}  // namespace

SearchPolicy::SearchPolicy(const Dag& dag, const Target& target, bool cold_weights, uint64_t seed)
    : space_(dag, target),
      target_(target),
      cold_weights_(cold_weights),
      random_(seed),
      least_flops_(dag.flops()),
      default_(proposal_of(space_.default_candidate(), Source::Random)),
      tried_{hash_of(default_.steps)},
      fastest_{{default_.choices, 0}},
      best_(default_.choices) {}

Proposal SearchPolicy::proposal_of(Candidate candidate, Source source) {
  const Features features = features_of(candidate.state, target_, cold_weights_);
  least_flops_ = std::min(least_flops_, features.flops);
  return {source, std::move(candidate.steps), std::move(candidate.choices), features};
}

void SearchPolicy::mark_tried(std::string_view steps) { tried_.insert(hash_of(steps)); }

void SearchPolicy::withdraw(const Proposal& proposal) {
  tried_.erase(hash_of(proposal.steps));
  add_hint({proposal.choices, true, proposal.source});
}

void SearchPolicy::observe(const Choices& choices, double speedup) {
  if (choices.empty() || speedup <= 0) return;
  const double score = std::log(speedup);
  const auto place = std::ranges::find_if(fastest_, [&](const Parent& parent) { return parent.score < score; });
  fastest_.insert(place, {choices, score});
  if (fastest_.size() > kParents) fastest_.pop_back();
}

void SearchPolicy::set_best(const Choices& choices) {
  const Choices& known = choices.empty() ? fastest_.front().choices : choices;  // a schedule made by hand has none
  if (known == best_) return;
  best_ = known;
  neighbours_.reset();
}

void SearchPolicy::hint_schedule(const Choices& choices) { add_hint({choices, true, Source::Transfer}); }
void SearchPolicy::hint_changes(const Choices& changes, Source source) { add_hint({changes, false, source}); }

void SearchPolicy::add_hint(Hint hint) {
  if (hint.choices.empty() || std::ranges::find(hints_, hint) != hints_.end()) return;
  hints_.push_back(std::move(hint));
  if (hints_.size() > kHints) hints_.pop_front();
}

// Gives a proposal for each hint, and forgets the hints that give nothing new.
std::vector<Proposal> SearchPolicy::realize_hints() {
  std::vector<Proposal> pool;
  std::erase_if(hints_, [&](const Hint& hint) {
    Result<Candidate> candidate = space_.realize(hint.whole ? hint.choices : with_changes(best_, hint.choices));
    if (!candidate || tried_.contains(hash_of(candidate->steps))) return true;
    pool.push_back(proposal_of(*std::move(candidate), hint.source));
    return false;
  });
  return pool;
}

void SearchPolicy::score(std::vector<Proposal>& pool, const CostModel& model) const {
  std::vector<Features> features;
  for (const Proposal& proposal : pool) features.push_back(proposal.features);
  const std::vector<double> scores = model.predict(default_.features, features);
  for (size_t i = 0; i < pool.size(); ++i) pool[i].score = scores[i];
}

// Parents are the best, the fastest schedules timed, and the candidates so far that the model likes most.
std::vector<Proposal> SearchPolicy::evolve(const std::vector<Proposal>& seeds, size_t children,
                                           const CostModel& model) {
  std::set<Choices> seen;
  std::vector<Parent> promising;
  const auto consider = [&](const std::vector<Proposal>& proposals) {
    for (const Proposal& proposal : proposals) promising.push_back({proposal.choices, proposal.score});
    std::ranges::stable_sort(promising, std::greater(), &Parent::score);
    promising.resize(std::min(promising.size(), kParents));
  };
  const auto parent = [&]() -> const Choices& {
    if (chance(0.3, random_)) return best_;
    const std::vector<Parent>& from = promising.empty() || chance(0.4, random_) ? fastest_ : promising;
    std::uniform_int_distribution<size_t> place(0, from.size() - 1);
    const size_t first = place(random_);
    return from[std::min(first, place(random_))].choices;
  };
  consider(seeds);

  std::vector<Proposal> pool;
  for (int generation = 0; generation < kGenerations; ++generation) {
    std::vector<Proposal> born;
    for (size_t i = 0; i < children; ++i) {
      const bool crossed = chance(kCrossoverShare, random_);
      const Choices& first = parent();
      Result<Candidate> child = crossed ? space_.cross(first, parent(), random_) : space_.mutate(first, random_);
      if (!child || child->choices == first || !seen.insert(child->choices).second) continue;
      born.push_back(proposal_of(*std::move(child), crossed ? Source::Crossover : Source::Mutation));
    }
    score(born, model);
    consider(born);
    std::ranges::move(born, std::back_inserter(pool));
  }
  return pool;
}

// Moves the most attractive of the pool's untried proposals to `picked`, until that holds `total`.
void SearchPolicy::pick(std::vector<Proposal>& pool, size_t total, std::vector<Proposal>& picked) {
  struct Entry {
    size_t index;
    std::vector<std::string> decisions;  // where it differs from the best
    double appeal;
  };
  std::vector<Entry> entries;
  for (size_t i = 0; i < pool.size() && picked.size() < total; ++i) {
    Entry entry{i, {}, pool[i].score + std::normal_distribution(0.0, kNoise)(random_)};
    int rarest = INT32_MAX;
    for (const auto& [decision, value] : changes_from(best_, pool[i].choices)) {
      entry.decisions.push_back(decision);
      rarest = std::min(rarest, times_changed_[decision]);
    }
    entry.appeal += kCuriosity / (1.0 + rarest);
    entries.push_back(std::move(entry));
  }

  std::vector<size_t> taken;
  while (picked.size() < total && !entries.empty()) {
    const auto top = std::ranges::max_element(entries, {}, &Entry::appeal);
    const Entry chosen = std::move(*top);
    entries.erase(top);
    taken.push_back(chosen.index);
    if (!tried_.insert(hash_of(pool[chosen.index].steps)).second) continue;
    picked.push_back(std::move(pool[chosen.index]));
    for (const std::string& decision : chosen.decisions) ++times_changed_[decision];
    for (Entry& entry : entries) {
      if (std::ranges::find_first_of(entry.decisions, chosen.decisions) != entry.decisions.end()) {
        entry.appeal -= kRepeatPenalty;
      }
    }
  }
  std::ranges::sort(taken, std::greater());
  for (const size_t index : taken) pool.erase(pool.begin() + static_cast<ptrdiff_t>(index));
}

void SearchPolicy::pick_random(size_t total, std::vector<Proposal>& picked) {
  for (int misses = 0; picked.size() < total && misses < kRandomAttempts;) {
    Result<Candidate> candidate = space_.sample(random_);
    if (candidate && tried_.insert(hash_of(candidate->steps)).second) {
      picked.push_back(proposal_of(*std::move(candidate), Source::Random));
    } else {
      ++misses;
    }
  }
}

std::vector<Proposal> SearchPolicy::propose(size_t count, Mode mode, const CostModel& model) {
  std::vector<Proposal> picked;
  if (mode != Mode::Random) {
    if (!neighbours_) {
      neighbours_.emplace();
      for (Candidate& next : space_.neighbours(best_))
        neighbours_->push_back(proposal_of(std::move(next), Source::Descent));
    }
    std::vector<Proposal> hinted = realize_hints();
    score(hinted, model);
    score(*neighbours_, model);

    const bool evolves = mode == Mode::Evolve;
    const size_t guided = count - (evolves ? std::binomial_distribution<size_t>(count, kEpsilon)(random_) : 0);
    const std::vector<Proposal> seeds = *neighbours_;
    pick(hinted, (guided + 1) / 2, picked);
    pick(*neighbours_, evolves ? (picked.size() + guided + 1) / 2 : guided, picked);
    if (picked.size() < guided) {
      std::vector<Proposal> pool = evolve(seeds, std::min(kChildrenPerTrial * count, kMostChildren), model);
      pick(pool, guided, picked);
      pick(*neighbours_, guided, picked);
    }
  }
  pick_random(count, picked);
  score(picked, model);
  return picked;
}

}  // namespace tilesmith
