// A task's arguments in a runner, with the answer that every kernel must give.
#pragma once

#include <string>
#include <vector>

#include "runner/loaded_kernel.h"
#include "runner/messages.h"

namespace tilesmith {

class TrialTask {
 public:
  TrialTask(const std::vector<message::TrialArgument>& arguments, bool keeps_subnormals);

  bool keeps_subnormals() const { return keeps_subnormals_; }
  std::span<void* const> pointers() const { return pointers_; }
  std::vector<ByteView> buffers() const;  // follows pointers()
  std::vector<ByteView> constants(const std::vector<uint8_t>& used) const;
  std::vector<ByteView> inputs() const;  // that are not constants

  // They start read-only, so that a kernel which writes to them fails its check and spoils no other's.
  void protect_inputs(bool read_only);

  // Runs a kernel, and keeps its outputs as the answer. Returns how they differ from `expected`, if they do.
  std::string adopt_answer(LoadedKernel& kernel, const std::vector<message::ExpectedValue>& expected);

  struct Checked {
    std::string wrong;
    double seconds = 0;
  };
  Checked check_answer(LoadedKernel& kernel);

 private:
  struct Argument {
    message::TrialArgument form;
    GuardedBuffer buffer;
    Bytes answer;
    double tolerance = 0;

    bool is_input() const { return !form.output && !form.constant; }
  };

  Checked run_on_poison(LoadedKernel& kernel);

  std::vector<Argument> arguments_;
  std::vector<void*> pointers_;
  bool keeps_subnormals_;
};

}  // namespace tilesmith
