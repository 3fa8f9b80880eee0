// The blocks of a program whose runs decide something, and what they mean at some sizes. See graph/control.h.
//
// The list of calls stays flat: a block names a stretch of it, and a branch or a loop is a jump between blocks. Values
// of the inner variables follow those of the model's own in a SizeValues. Until a run is observed they are guesses,
// which serve to tune each task at sizes that it can have.
#pragma once

#include <set>
#include <span>
#include <variant>
#include <vector>

#include "graph/control.h"
#include "tasks/program.h"

namespace tilesmith {

namespace action {

struct Read {
  int variable = 0;
  Argument source;
  std::string too_small, too_large;
};

using Set = ending::Set;

struct Jump {
  Size unless;
  int target = 0;  // a block
};

struct Routine {
  ts_routine kind = TS_NON_ZERO;
  std::vector<Argument> tensors;
  Dims sizes;
};

}  // namespace action

struct ProgramBlock {
  std::vector<Need> needs;
  std::vector<Size> facts;
  Size trips = 1;  // how often the loops around it repeat it
  Size taken = 1;  // whether the branches around it are taken
  std::variant<std::monostate, action::Read, action::Set, action::Jump, action::Routine> action = {};

  std::vector<Argument> action_tensors() const;
};

struct CaseControl {
  std::vector<InnerVariable> variables;
  std::vector<ProgramBlock> blocks;  // none in a case that is refused
};

struct ControlPlan {
  std::vector<CaseControl> cases;  // one if the inputs' sizes are fixed
  int inner_count = 0;             // the most variables of any case
  std::set<BufferId> kept;         // the temporaries that outlive a block
  bool may_not_end = false;        // only data limits some loop

  std::vector<TensorData> sample = {};  // follows Program::inputs: what stands in for random values of the same shapes
  SizeValues observed = {};             // in a run on that
};

bool has_inner_variable(const Program& program, const Size& size);
const InnerVariable& inner_variable(const Program& program, int size_case, int number);
// Whether an output's shape is known only after a run.
bool data_decides_outputs(const Program& program);
// The most that a size can be in a run of this case, in the model's own variables.
Size most_of(const Program& program, int size_case, const Size& size);

// The model's own values, which the program takes, with guesses for the rest. `place` is where those lie in their
// ranges, on a logarithmic scale from 0 to 1. Values that are whole come back as they are.
SizeValues with_inner_sizes(const Program& program, std::span<const int64_t> values, double place = 0.65);
// Small, middling and large ones, beside the typical runs of the model's own variables.
std::vector<SizeValues> with_typical_inner_sizes(const Program& program, std::vector<SizeValues> runs);
// From the values that a run has left.
SizeValues observed_sizes(const Program& program, SizeValues left);

// How often a run of the call's case makes it. Unless the sizes were observed, both sides of a branch on data count.
int64_t times_called(const Program& program, const Call& call, const SizeValues& sizes);
// The values that its task gets then: see Call::shift.
SizeValues sizes_for_task(const Program& program, const Call& call, SizeValues sizes);

// The inner variable that the largest temporary grows with, if any does.
std::optional<InnerVariable> driving_size(const Program& program);

}  // namespace tilesmith
