#include "deploy/call_check.h"

#include <algorithm>
#include <cmath>

#include "base/conversion.h"
#include "compute/evaluator.h"
#include "compute/rounding.h"
#include "runner/trial_data.h"

namespace tilesmith {
namespace {

constexpr int kCheckedPoints = 16;

bool holds_nan(const Tensor& tensor, ByteView bytes) {
  const int64_t size = element_count(tensor.shape);
  if (!is_float(tensor.dtype) || tensor.span_bytes() != size * byte_size(tensor.dtype)) return false;
  const TensorData wide = converted_floats({tensor.dtype, {size}, bytes, {}}, computed_in(tensor.dtype));
  const auto is_nan = [](auto value) { return std::isnan(value); };
  return wide.dtype() == DType::Float32 ? std::ranges::any_of(wide.values<float>(), is_nan)
                                        : std::ranges::any_of(wide.values<double>(), is_nan);
}

}  // namespace

std::string difference_in(const Program& program, const Call& call, const Dag& dag, const std::vector<Bytes>& fetched) {
  const std::vector<TensorId> tensors = dag.arguments();
  std::vector<TensorData> constants;
  std::vector<const void*> inputs;
  std::vector<double> tolerances;
  for (size_t position = 0; position < tensors.size(); ++position) {
    const Tensor& tensor = dag.tensor(tensors[position]);
    const Buffer& buffer = program.buffer(call.arguments[position].buffer);
    tolerances.push_back(tensor.role == Role::Output
                             ? tolerance_for(tensor.dtype, fetched[position], allowed_rounding(dag, tensor.dtype))
                             : 0);
    if (buffer.kind == Buffer::Kind::Constant) {
      const int64_t start = call.arguments[position].offset * byte_size(buffer.dtype);
      inputs.push_back(constants.emplace_back(buffer.value()).bytes().data() + start);
    } else if (tensor.role != Role::Output) {
      if (holds_nan(tensor, fetched[position])) return {};  // random inputs have left the model's domain
      inputs.push_back(fetched[position].data());
    }
  }
  for (const OutputSample& sample : sample_outputs(dag, inputs, kCheckedPoints, 0)) {
    const DType dtype = dag.tensor(tensors[sample.argument]).dtype;
    if (!std::isfinite(to_double(dtype, sample.value))) continue;
    Bytes expected(byte_size(dtype));
    write_scalar(dtype, expected.data(), 0, sample.value);
    const ByteView actual =
        ByteView(fetched[sample.argument]).subspan(sample.offset * expected.size(), expected.size());
    std::string difference = first_difference(dtype, actual, expected, tolerances[sample.argument], sample.offset);
    if (!difference.empty()) return difference;
  }
  return {};
}

}  // namespace tilesmith
