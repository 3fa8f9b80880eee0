#include "measure/measurer.h"

#include "tasks/sized_program.h"

namespace tilesmith {

std::vector<std::vector<ModelTiming>> Measurer::time_models_at(const Program& program,
                                                               const std::vector<std::vector<Steps>>& variants,
                                                               const std::vector<SizeValues>& sizes, double seconds,
                                                               std::stop_token stop, const RivalsAt& rivals) {
  std::vector<std::vector<ModelTiming>> timings;
  for (const SizeValues& values : sizes) {
    const std::vector<RivalTurn> turns = rivals ? rivals(timings.size()) : std::vector<RivalTurn>();
    timings.push_back(time_models(program_at(program, values).program, variants, seconds, stop, turns));
    for (ModelTiming& timing : timings.back()) timing.sizes = values;
  }
  return timings;
}

// Between two uses of a layer's weights, the other layers' activations pass through the same cache, and so does all
// else that the machine runs. On a shared server, a 32 MB cache kept nothing for 3 ms.
bool weights_are_cold(const Program& program, const Target& target) {
  int64_t bytes = 0;
  for (const Buffer& buffer : program.buffers) {
    if (buffer.kind == Buffer::Kind::Constant) bytes += buffer.bytes();
  }
  return weights_are_cold(bytes, std::ssize(program.calls), target);
}

bool weights_are_cold(int64_t constant_bytes, int64_t calls, const Target& target) {
  return constant_bytes > target.l3_bytes / (calls > 1 ? 8 : 2);
}

}  // namespace tilesmith
