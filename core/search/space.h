// The schedules that the rules can give a DAG.
//
// Rules make each decision, such as a tile size, under a key and from a list of options, one of which they prefer.
// A set of choices therefore stands for a schedule, and a choice that is missing or does not fit becomes the
// preferred or the nearest option. So choices can be mutated, crossed, or borrowed from another shape.
#pragma once

#include <random>
#include <string>
#include <vector>

#include "search/decisions.h"
#include "search/refusals.h"
#include "search/sketch.h"

namespace tilesmith {

struct Candidate {
  Steps steps;
  Picks choices;         // every decision that had more than one option
  State state;           // legal
  Picks departures;      // those of `choices` that are not the preferred option, and give the same steps
  std::string fallback;  // for a default that is plain loops: why the rules' schedule was not legal
};

// For one thread at a time, as it counts refusals. Making one candidate takes about 1 ms. Different choices can give
// the same steps.
class Space {
 public:
  // `rules` are tried before the built-in ones.
  Space(Dag dag, Target target, std::vector<Rule> rules = {}, bool winograd = true);

  // Every preferred option. There is one for every DAG that verifies: see Candidate::fallback.
  Candidate default_candidate() const;

  Result<Candidate> realize(const Picks& choices) const;
  Result<Candidate> sample(std::mt19937_64& random) const;
  // Changes one decision, or now and then a few. Those that were at their preferred option follow it.
  Result<Candidate> mutate(const Picks& choices, std::mt19937_64& random) const;
  // Takes each stage's decisions from one parent or the other.
  Result<Candidate> cross(const Picks& a, const Picks& b, std::mt19937_64& random) const;
  // Every legal candidate with one decision moved to an adjacent option.
  std::vector<Candidate> neighbours(const Picks& choices) const;

  // Of all the calls so far.
  const RefusalCounts& refusals() const { return refusals_; }

 private:
  Sketch run(Sketch::Chooser chooser) const;
  Result<Candidate> finish(const Sketch& sketch) const;

  Sketch start_;                // after the rules that take no decisions
  std::optional<Dag> varying_;  // the DAG, if its sizes vary: its schedules must be legal at their bounds too
  std::vector<Rule> rules_;
  mutable RefusalCounts refusals_;
};

}  // namespace tilesmith
