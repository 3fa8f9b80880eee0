#include "runner/trial_task.h"

#include <algorithm>

#include "base/error.h"
#include "base/shape.h"
#include "runner/trial_data.h"
#include "runtime/plan.h"

namespace tilesmith {

TrialTask::TrialTask(const std::vector<message::TrialArgument>& arguments, bool keeps_subnormals)
    : keeps_subnormals_(keeps_subnormals) {
  for (const message::TrialArgument& form : arguments) {
    if (form.span < 1 || form.span > int64_t{1} << 40) fail("an argument has {} elements", form.span);
    // A constant fills whole lines, as in an export. Idle lanes that reach the guard page take hundreds of cycles.
    const int64_t room = form.constant ? round_up(form.bytes(), TS_ALIGNMENT) : form.bytes();
    Argument& argument = arguments_.emplace_back(Argument{form, GuardedBuffer(room)});
    pointers_.push_back(argument.buffer.data());
    if (form.output) continue;
    fill_argument(form, argument.buffer.bytes().first(static_cast<size_t>(form.bytes())));
    argument.buffer.set_read_only(true);
    argument.form.data = Bytes();
  }
}

std::vector<ByteView> TrialTask::buffers() const {
  std::vector<ByteView> result;
  for (const Argument& argument : arguments_) result.emplace_back(argument.buffer.bytes());
  return result;
}

std::vector<ByteView> TrialTask::constants(const std::vector<uint8_t>& used) const {
  std::vector<ByteView> result;
  for (size_t position = 0; position < arguments_.size(); ++position) {
    const Argument& argument = arguments_[position];
    if (argument.form.constant && used.at(position) != 0) result.emplace_back(argument.buffer.bytes());
  }
  return result;
}

std::vector<ByteView> TrialTask::inputs() const {
  std::vector<ByteView> result;
  for (const Argument& argument : arguments_) {
    if (argument.is_input()) result.emplace_back(argument.buffer.bytes());
  }
  return result;
}

void TrialTask::protect_inputs(bool read_only) {
  for (Argument& argument : arguments_) {
    if (argument.is_input()) argument.buffer.set_read_only(read_only);
  }
}

std::string TrialTask::adopt_answer(LoadedKernel& kernel, const std::vector<message::ExpectedValue>& expected) {
  if (Checked run = run_on_poison(kernel); !run.wrong.empty()) return run.wrong;
  for (Argument& argument : arguments_) {
    if (!argument.form.output) continue;
    argument.answer = to_bytes(argument.buffer.bytes());
    const DType dtype = argument.form.dtype;
    argument.tolerance = tolerance_for(dtype, argument.answer, argument.form.rounding);
    if (!is_float(dtype)) continue;
    if (const int64_t written = written_floats(dtype, argument.answer); written != argument.form.elements) {
      return fmt::format("{} elements of an output were written, not {}", written, argument.form.elements);
    }
  }
  for (const message::ExpectedValue& sample : expected) {
    const Argument& argument = arguments_.at(static_cast<size_t>(sample.argument));
    const DType dtype = argument.form.dtype;
    if (!argument.form.output || sample.offset < 0 || sample.offset >= argument.form.span) fail("a sample is astray");
    const ByteView actual = ByteView(argument.answer).subspan(sample.offset * byte_size(dtype), byte_size(dtype));
    const std::string wrong = first_difference(dtype, actual, sample.value, argument.tolerance, sample.offset);
    if (!wrong.empty()) return wrong;
  }
  return {};
}

TrialTask::Checked TrialTask::check_answer(LoadedKernel& kernel) {
  Checked run = run_on_poison(kernel);
  for (const Argument& argument : arguments_) {
    if (!run.wrong.empty() || !argument.form.output) continue;
    run.wrong = first_difference(argument.form.dtype, argument.buffer.bytes(), argument.answer, argument.tolerance);
  }
  return run;
}

TrialTask::Checked TrialTask::run_on_poison(LoadedKernel& kernel) {
  for (Argument& argument : arguments_) {
    if (argument.form.output) argument.buffer.poison();
  }
  Checked run{.seconds = kernel.run().front()};
  if (kernel.underrun() || std::ranges::any_of(arguments_, [](const Argument& one) { return one.buffer.underrun(); })) {
    run.wrong = "the kernel wrote before the start of a buffer";
  }
  return run;
}

}  // namespace tilesmith
