// Decides which schedules of one task to time next.
//
// The default schedule is good and a task gets few trials, so the search stays near what is known to be fast. The cost
// model ranks candidates from three sources: hints, the best schedule's neighbours, and evolution from the fastest few.
#pragma once

#include <deque>
#include <random>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/fingerprint_set.h"
#include "cost/model.h"
#include "search/space.h"

namespace tilesmith {

struct Proposal {
  enum class Source { Random, Mutation, Crossover, Descent, Transfer };

  Source source = Source::Random;
  Steps steps;
  Picks choices;  // Candidate::departures: the other decisions follow the rules, in any task
  Features features;
  size_t structure = 0;  // a hash of its algorithms, and of where its stages are computed
  double score = 0;      // the logarithm of the expected speedup over the default
};

// Tells apart the schedules that rewrite or place their stages differently.
size_t structure_of(const Steps& steps);

class SearchPolicy {
 public:
  enum class Mode {
    Evolve,
    Descend,  // the best's neighbours come before evolution
    Random,
  };

  SearchPolicy(const Dag& dag, const Target& target, std::vector<Rule> rules, bool cold_weights, uint64_t seed,
               bool winograd = true);

  const Proposal& default_schedule() const { return default_; }
  const Picks& best_choices() const { return best_; }
  const Picks& fastest_choices() const { return fastest_.front().choices; }
  // Of the cheapest algorithm that the search has come across.
  double least_flops() const { return least_flops_; }

  // Why the default schedule is plain loops, if it is.
  const std::string& fallback() const { return fallback_; }
  const RefusalCounts& refusals() const { return space_.refusals(); }

  // Up to `count` schedules that have not been tried, and count as tried from now on. None, if it can find no more.
  std::vector<Proposal> propose(size_t count, Mode mode, const CostModel& model);
  // Takes back a proposal that was not measured after all.
  void withdraw(const Proposal& proposal);

  // `steps` is what steps_text() gives.
  void mark_tried(std::string_view steps);
  // A schedule's time, as the default's over it.
  void observe(const Picks& choices, double speedup);
  void set_best(const Picks& choices);

  // Hints: a schedule that won on a similar task, and changes that helped there or here, to be made to the best.
  void hint_schedule(const Picks& choices);
  void hint_changes(const Picks& changes, Proposal::Source source);

 private:
  struct Hint {
    Picks choices;
    bool whole = false;
    Proposal::Source source;
    std::optional<Proposal> realized;
  };
  // A schedule that proposals are changes to.
  struct Base {
    Picks choices;
    std::vector<float> stage_cycles;

    double disturbed_share(const Proposal& proposal, const Picks& changes) const;
  };
  struct Parent {
    Picks choices;
    double score = 0;
  };
  // The trials of one algorithm.
  struct Line {
    Parent fastest;
    int trials = 0;
  };

  Proposal proposal_of(Candidate candidate, Proposal::Source source);
  void score(std::vector<Proposal>& pool, const CostModel& model) const;
  void add_hint(Hint hint);
  std::vector<Proposal> realize_hints();
  Base base_of(const Picks& choices);
  void find_neighbours();
  void evolve(size_t children, const CostModel& model);
  void pick(std::vector<Proposal>& pool, const Base& base, size_t total, std::vector<Proposal>& picked);
  void pick_contender(size_t total, const CostModel& model, std::vector<Proposal>& picked);
  void pick_random(size_t total, std::vector<Proposal>& picked);

  Space space_;
  Target target_;
  bool cold_weights_;
  std::mt19937_64 random_;
  double least_flops_;
  std::string fallback_;
  Proposal default_;

  FingerprintSet tried_;                   // steps
  std::unordered_set<size_t> structures_;  // that this run has tried
  std::vector<Parent> fastest_;            // fastest first
  std::map<Picks, Line> by_algorithm_;
  Picks best_;
  Base best_base_;                                   // follows the neighbours
  std::optional<std::vector<Proposal>> neighbours_;  // of the best: those that are left
  std::vector<Proposal> population_;
  std::deque<Hint> hints_;
  std::map<DecisionKey, int> times_changed_;
};

}  // namespace tilesmith
