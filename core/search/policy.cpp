#include "search/policy.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "schedule/steps_json.h"
#include "search/similarity.h"

namespace tilesmith {
namespace {

using Source = Proposal::Source;

constexpr double kEpsilon = 0.05;  // the share of trials that are random
constexpr size_t kParents = 8;
constexpr size_t kHints = 16;
// A child takes a millisecond or two, so few are born in a round, and the population lives on to the next.
constexpr int kGenerations = 2;
constexpr size_t kMostChildren = 64;  // in a generation
constexpr size_t kPopulation = 32;
constexpr double kCrossoverShare = 0.4;  // of the pairs of unlike parents
constexpr double kBestParentShare = 0.35;
constexpr double kTimedParentShare = 0.6;  // of the others
constexpr int kRandomAttempts = 60;

// Scores are logarithms, so each of these is about a share of the time.
constexpr double kNoise = 0.015;         // the model's errors repeat; this varies what is tried
constexpr double kCuriosity = 0.08;      // for changing the whole kernel by a decision that no trial has changed yet
constexpr double kNovelty = 0.12;        // for a structure that has not been timed, where the model is least sure
constexpr double kNewAlgorithm = 0.3;    // for one that no trial has had, since only a trial can price it
constexpr double kSlightShare = 0.15;    // of the time; a change to less than this has less to gain,
constexpr double kSlightPenalty = 0.06;  // and loses up to this
constexpr double kRepeatPenalty = 0.03;  // for changing the same decisions twice in a batch

// The first trial of another algorithm races a schedule that is already tuned. So one that came close gets a few more.
constexpr double kCloseToBest = 0.15;
constexpr int kTrialsOfAContender = 7;
constexpr size_t kContenderShare = 4;  // one in so many trials of a round

Picks algorithm_of(Picks choices) {
  std::erase_if(choices, [](const auto& choice) { return !is_algorithm(choice.first.kind); });
  return choices;
}

bool chance(double probability, std::mt19937_64& random) { return std::bernoulli_distribution(probability)(random); }

}  // namespace

size_t structure_of(const Steps& steps) {
  Steps structural;
  for (const Step& step : steps) {
    if (std::holds_alternative<step::Rewrite>(step)) structural.push_back(step);
    if (const auto* split = std::get_if<step::SplitReduction>(&step))
      structural.push_back(step::SplitReduction{split->stage});
    if (const auto* at = std::get_if<step::ComputeAt>(&step))
      structural.push_back(step::ComputeAt{at->stage, at->consumer});
  }
  return std::hash<std::string>()(steps_text(structural));
}

SearchPolicy::SearchPolicy(const Dag& dag, const Target& target, std::vector<Rule> rules, bool cold_weights,
                           uint64_t seed, bool winograd)
    : space_(dag, target, std::move(rules), winograd),
      target_(target),
      cold_weights_(cold_weights),
      random_(seed),
      least_flops_(dag.flops()) {
  Candidate standard = space_.default_candidate();
  fallback_ = standard.fallback;
  default_ = proposal_of(std::move(standard), Source::Random);
  structures_ = {default_.structure};
  fastest_ = {{default_.choices, 0}};
  best_ = default_.choices;
  tried_.insert(steps_text(default_.steps));
}

Proposal SearchPolicy::proposal_of(Candidate candidate, Source source) {
  const Features features = features_of(candidate.state, target_, cold_weights_);
  least_flops_ = std::min(least_flops_, features.flops);
  const size_t structure = structure_of(candidate.steps);
  return {source, std::move(candidate.steps), std::move(candidate.departures), features, structure};
}

void SearchPolicy::mark_tried(std::string_view steps) { tried_.insert(steps); }

void SearchPolicy::withdraw(const Proposal& proposal) {
  tried_.erase(steps_text(proposal.steps));
  add_hint({proposal.choices, true, proposal.source});
}

void SearchPolicy::observe(const Picks& choices, double speedup) {
  if (choices.empty() || speedup <= 0) return;
  const double score = std::log(speedup);
  const auto place = std::ranges::find_if(fastest_, [&](const Parent& parent) { return parent.score < score; });
  fastest_.insert(place, {choices, score});
  if (fastest_.size() > kParents) fastest_.pop_back();
  Line& line = by_algorithm_[algorithm_of(choices)];
  if (line.trials++ == 0 || score > line.fastest.score) line.fastest = {choices, score};
}

void SearchPolicy::set_best(const Picks& choices) {
  if (choices == best_) return;
  best_ = choices;
  neighbours_.reset();
  population_.clear();
  for (Hint& hint : hints_) {
    if (!hint.whole) hint.realized.reset();
  }
}

void SearchPolicy::hint_schedule(const Picks& choices) { add_hint({choices, true, Source::Transfer}); }
void SearchPolicy::hint_changes(const Picks& changes, Source source) { add_hint({changes, false, source}); }

void SearchPolicy::add_hint(Hint hint) {
  const auto is_same = [&](const Hint& other) { return other.whole == hint.whole && other.choices == hint.choices; };
  if (hint.choices.empty() || std::ranges::any_of(hints_, is_same)) return;
  hints_.push_back(std::move(hint));
  if (hints_.size() > kHints) hints_.pop_front();
}

// Gives a proposal for each hint, and forgets the hints that give nothing new.
std::vector<Proposal> SearchPolicy::realize_hints() {
  std::vector<Proposal> pool;
  for (Hint& hint : hints_) {
    if (!hint.realized) {
      Result<Candidate> candidate = space_.realize(hint.whole ? hint.choices : with_changes(best_, hint.choices));
      if (candidate) hint.realized = proposal_of(*std::move(candidate), hint.source);
    }
    if (hint.realized && tried_.contains(steps_text(hint.realized->steps))) hint.realized.reset();
    if (hint.realized) pool.push_back(*hint.realized);
  }
  std::erase_if(hints_, [](const Hint& hint) { return !hint.realized; });
  return pool;
}

SearchPolicy::Base SearchPolicy::base_of(const Picks& choices) {
  Result<Candidate> candidate = space_.realize(choices);
  return {choices, (candidate ? proposal_of(*std::move(candidate), Source::Descent) : default_).features.stage_cycles};
}

void SearchPolicy::find_neighbours() {
  best_base_ = base_of(best_);
  neighbours_.emplace();
  for (Candidate& next : space_.neighbours(best_))
    neighbours_->push_back(proposal_of(std::move(next), Source::Descent));
}

void SearchPolicy::score(std::vector<Proposal>& pool, const CostModel& model) const {
  std::vector<Features> features;
  for (const Proposal& proposal : pool) features.push_back(proposal.features);
  const std::vector<double> scores = model.predict(default_.features, features);
  for (size_t i = 0; i < pool.size(); ++i) pool[i].score = scores[i];
}

// Parents are the best, the fastest schedules timed, and the untimed ones that the model likes most.
void SearchPolicy::evolve(size_t children, const CostModel& model) {
  std::set<Picks> seen{best_};
  for (const auto* proposals : {&*neighbours_, &population_}) {
    for (const Proposal& proposal : *proposals) seen.insert(proposal.choices);
  }
  const auto among_first = [&](size_t count) {
    std::uniform_int_distribution<size_t> place(0, std::min(count, kParents) - 1);
    const size_t first = place(random_);
    return std::min(first, place(random_));
  };
  const auto parent = [&]() -> const Picks& {
    if (chance(kBestParentShare, random_)) return best_;
    if (population_.empty() || chance(kTimedParentShare, random_))
      return fastest_[among_first(fastest_.size())].choices;
    return population_[among_first(population_.size())].choices;
  };

  for (int generation = 0; generation < kGenerations; ++generation) {
    std::vector<Proposal> born;
    for (size_t i = 0; i < children; ++i) {
      const Picks& first = parent();
      const Picks& second = parent();
      const bool crossed = !first.empty() && !second.empty() && first != second && chance(kCrossoverShare, random_);
      Result<Candidate> child = crossed ? space_.cross(first, second, random_) : space_.mutate(first, random_);
      if (!child || !seen.insert(child->departures).second || tried_.contains(steps_text(child->steps))) continue;
      born.push_back(proposal_of(*std::move(child), crossed ? Source::Crossover : Source::Mutation));
    }
    std::ranges::move(born, std::back_inserter(population_));
    score(population_, model);
    std::ranges::stable_sort(population_, std::greater(), &Proposal::score);
    population_.resize(std::min(population_.size(), std::max(kPopulation, 2 * children)));
  }
}

// The share of the base's time in the stages that a proposal changes, which bounds what it can gain.
double SearchPolicy::Base::disturbed_share(const Proposal& proposal, const Picks& changes) const {
  const std::vector<float>& cycles = proposal.features.stage_cycles;
  double all = 0;
  double disturbed = 0;
  for (size_t stage = 0; stage < stage_cycles.size(); ++stage) {
    const auto decides_it = [&](const auto& change) { return change.first.stage == StageId(stage); };
    const bool differs = stage >= cycles.size() || cycles[stage] != stage_cycles[stage];
    all += stage_cycles[stage];
    if (differs || std::ranges::any_of(changes, decides_it)) disturbed += stage_cycles[stage];
  }
  return all > 0 ? disturbed / all : 1;
}

// Moves the most attractive of the pool's untried proposals to `picked`, until that holds `total`.
void SearchPolicy::pick(std::vector<Proposal>& pool, const Base& base, size_t total, std::vector<Proposal>& picked) {
  struct Entry {
    size_t index;
    std::vector<DecisionKey> decisions;  // where it differs from the base
    double appeal;
  };
  std::vector<Entry> entries;
  for (size_t i = 0; i < pool.size() && picked.size() < total; ++i) {
    Entry entry{i, {}, pool[i].score + std::normal_distribution(0.0, kNoise)(random_)};
    int rarest = INT32_MAX;
    const Picks changes = changes_from(base.choices, pool[i].choices);
    for (const auto& [decision, value] : changes) {
      entry.decisions.push_back(decision);
      rarest = std::min(rarest, times_changed_[decision]);
    }
    const double share = base.disturbed_share(pool[i], changes);
    entry.appeal +=
        kCuriosity * std::sqrt(share / (1.0 + rarest)) - kSlightPenalty * std::max(0.0, 1 - share / kSlightShare);
    entries.push_back(std::move(entry));
  }

  const auto is_new_algorithm = [&](const DecisionKey& key) {
    return is_algorithm(key.kind) && key.kind != DecisionKind::Winograd && times_changed_[key] == 0;
  };
  const auto appeal = [&](const Entry& entry) {
    return entry.appeal + (structures_.contains(pool[entry.index].structure) ? 0 : kNovelty) +
           (std::ranges::any_of(entry.decisions, is_new_algorithm) ? kNewAlgorithm : 0);
  };
  std::vector<size_t> taken;
  while (picked.size() < total && !entries.empty()) {
    const auto top = std::ranges::max_element(entries, {}, appeal);
    const Entry chosen = std::move(*top);
    entries.erase(top);
    taken.push_back(chosen.index);
    if (!tried_.insert(steps_text(pool[chosen.index].steps))) continue;
    structures_.insert(pool[chosen.index].structure);
    picked.push_back(std::move(pool[chosen.index]));
    for (const DecisionKey& decision : chosen.decisions) ++times_changed_[decision];
    for (Entry& entry : entries) {
      if (std::ranges::find_first_of(entry.decisions, chosen.decisions) != entry.decisions.end()) {
        entry.appeal -= kRepeatPenalty;
      }
    }
  }
  std::ranges::sort(taken, std::greater());
  for (const size_t index : taken) pool.erase(pool.begin() + static_cast<ptrdiff_t>(index));
}

void SearchPolicy::pick_contender(size_t total, const CostModel& model, std::vector<Proposal>& picked) {
  const Parent* contender = nullptr;
  for (const auto& [algorithm, line] : by_algorithm_) {
    const double least = contender != nullptr ? contender->score : fastest_.front().score - kCloseToBest;
    if (algorithm != algorithm_of(best_) && line.trials < kTrialsOfAContender && line.fastest.score > least) {
      contender = &line.fastest;
    }
  }
  if (contender == nullptr || picked.size() >= total) return;
  std::vector<Proposal> pool;
  for (Candidate& next : space_.neighbours(contender->choices)) {
    if (algorithm_of(next.departures) == algorithm_of(contender->choices))
      pool.push_back(proposal_of(std::move(next), Source::Descent));
  }
  score(pool, model);
  pick(pool, base_of(contender->choices), total, picked);
}

void SearchPolicy::pick_random(size_t total, std::vector<Proposal>& picked) {
  for (int misses = 0; picked.size() < total && misses < kRandomAttempts;) {
    Result<Candidate> candidate = space_.sample(random_);
    if (candidate && tried_.insert(steps_text(candidate->steps))) {
      picked.push_back(proposal_of(*std::move(candidate), Source::Random));
    } else {
      ++misses;
    }
  }
}

std::vector<Proposal> SearchPolicy::propose(size_t count, Mode mode, const CostModel& model) {
  std::vector<Proposal> picked;
  if (mode != Mode::Random) {
    if (!neighbours_) find_neighbours();
    std::vector<Proposal> hinted = realize_hints();
    score(hinted, model);
    score(*neighbours_, model);

    const bool evolves = mode == Mode::Evolve;
    const size_t guided = count - (evolves ? std::binomial_distribution<size_t>(count, kEpsilon)(random_) : 0);

    pick(hinted, best_base_, (guided + 1) / 2, picked);
    if (evolves) pick_contender(std::min(picked.size() + count / kContenderShare, guided), model, picked);
    pick(*neighbours_, best_base_, evolves ? (picked.size() + guided + 1) / 2 : guided, picked);
    if (picked.size() < guided) {
      evolve(std::min(2 * (guided - picked.size()), kMostChildren), model);
      pick(population_, best_base_, guided, picked);
      pick(*neighbours_, best_base_, guided, picked);
    }
  }
  pick_random(count, picked);
  score(picked, model);
  return picked;
}

}  // namespace tilesmith
