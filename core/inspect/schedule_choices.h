// The decisions of a schedule other than its loops, each with the options that an editor offers. As with the edits of
// inspect/schedule_edit.h, an option gives new steps, which may be illegal.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "schedule/steps.h"
#include "target/target.h"

namespace tilesmith {

struct EditableChoice {
  struct Option {
    std::string text;
    std::function<Result<Steps>()> steps;
  };

  std::string name;  // "pack B"
  std::string help;
  std::vector<Option> options;  // at least two
  size_t chosen = 0;
  // Of a prefetch that a step states, in iterations. Any other choice has no `with_distance`.
  int64_t distance = 0;
  std::function<Result<Steps>(int64_t)> with_distance = {};
};

// Where a stage is computed and what is computed in it, the padding of its region, its packs and its prefetches.
std::vector<EditableChoice> stage_choices(const Dag& dag, const Target& target, const Steps& steps, StageId stage);

// What is inlined, each stage's algorithm and operands, and the parts of each reduction. These change the stages, so
// the rules then arrange all loops anew.
std::vector<EditableChoice> algorithm_choices(const Dag& dag, const Target& target, const Steps& steps, bool winograd);

}  // namespace tilesmith
