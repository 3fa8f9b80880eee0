// The workspace of one case of a program: its temporaries and each call's scratch. It is planned at the bound, and in a
// run its blocks move down as far as that run's sizes allow, so that only the start of the workspace is touched.
#pragma once

#include <map>
#include <vector>

#include "deploy/workspace.h"
#include "tasks/program.h"

namespace tilesmith {

class CaseMemory {
 public:
  // `scratch_bytes` follows Program::tasks, as does `overwritable` (see ir::Kernel) unless it is empty. Throws
  // UserError if the bound is beyond any machine's addresses.
  CaseMemory(const Program& program, int size_case, const std::vector<Size>& scratch_bytes,
             const std::vector<std::vector<size_t>>& overwritable = {});

  const std::vector<int64_t>& calls() const { return calls_; }  // positions in Program::calls

  // Blocks are numbered as `offsets` are in the results below. `call` is a position in calls().
  size_t block_of(BufferId temporary) const { return temporaries_.at(temporary); }
  // Whether two buffers are temporaries of which one takes over the other's memory.
  bool are_one_block(BufferId a, BufferId b) const {
    return a != b && temporaries_.contains(a) && temporaries_.contains(b) && block_of(a) == block_of(b);
  }
  size_t scratch_of(size_t call) const { return lifetimes_.size() - calls_.size() + call; }

  const WorkspacePlan& at_bound() const { return plan_; }
  WorkspacePlan at(const SizeValues& sizes) const;
  Restacked in_any_run(FormulaTable& table) const;

 private:
  struct Use {
    Size bytes;
    Size when = 1;
  };

  std::vector<int64_t> calls_;
  std::map<BufferId, size_t> temporaries_;
  std::vector<Lifetime> lifetimes_;  // at the bound
  std::vector<Use> uses_;
  WorkspacePlan plan_;
};

}  // namespace tilesmith
