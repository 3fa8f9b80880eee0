// An exported library inside a runner, used through its C functions.
#pragma once

#include <future>
#include <string>
#include <vector>

#include "runner/memory.h"
#include "runner/messages.h"

namespace tilesmith {

class HostedModel {
 public:
  // The library reads its weights from a pipe as they arrive, so they are never in memory twice.
  explicit HostedModel(const message::BeginModel& request);
  ~HostedModel();

  void append_weights(ByteView piece);
  void finish();

  void set_inputs(const message::SetInputs& request);
  void reset();
  message::Tensors run();
  message::Tensors run_calls(const message::RunCalls& request);
  message::ModelTimes time(double seconds);
  RunTrace trace(double seconds);

 private:
  // These call one of the library's functions, and throw UserError if it refuses. Each takes the model first.
  template <typename... Rest>
  void invoke(const char* name, Rest... rest);
  // This one then takes the tensors.
  template <typename... Rest>
  void call(const char* name, Rest... rest);
  void expect_success(int status) const;
  std::vector<int64_t> last_sizes() const;

  SharedLibrary library_;
  std::string prefix_;
  size_t calls_;
  std::vector<message::OutputForm> output_forms_;
  MemoryAllowance allowance_;
  void* model_ = nullptr;
  Descriptor weights_;
  std::future<int> creation_;
  std::vector<GuardedBuffer> inputs_, outputs_;
  std::vector<void*> input_pointers_, output_pointers_;
  std::vector<Shape> input_shapes_, output_shapes_;
  double last_run_seconds_ = 0;
};

}  // namespace tilesmith
