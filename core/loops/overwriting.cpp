#include "loops/overwriting.h"

#include <algorithm>
#include <span>

namespace tilesmith {
namespace {

bool is_dense_float(const Tensor& tensor) {
  return tensor.dtype == DType::Float32 && element_span(tensor.shape, tensor.strides) == element_count(tensor.shape);
}

// A sum in passes keeps its partial sums in the result.
bool stores_once(const Stage& stage, const Nest& nest) {
  const auto is_pass = [&](const Loop& loop) { return loop.count > 1 && stage.axes[loop.ref.axis].reduction; };
  return !stage.ordered && std::ranges::none_of(std::span(nest.loops).first(nest.block_start(stage)), is_pass);
}

bool is_read_only_in_place(const State& state, StageId writer, TensorId tensor) {
  const Stage& stage = state.stage(writer);
  if (state.readers(tensor) != std::vector{writer} ||
      std::ranges::count(state.nest(writer).packs, tensor, &step::Pack::tensor) > 0) {
    return false;
  }
  const Affine stored = flat_offset(state.dag.tensor(stage.store.tensor), stage.store);
  return std::ranges::all_of(stage.loads(), [&](const Load* load) {
    const Access& access = load->access;
    return access.tensor != tensor || (access.is_affine() && flat_offset(state.dag.tensor(tensor), access) == stored);
  });
}

}  // namespace

std::vector<size_t> overwritable_arguments(const State& state) {
  const Dag& dag = state.dag;
  if (state.varies || std::ranges::count(dag.tensors, Role::Output, &Tensor::role) != 1) return {};
  const std::vector<TensorId> arguments = dag.arguments();
  const Tensor& result = dag.tensor(arguments.back());
  const std::vector<StageId> writers = state.writers(arguments.back());
  if (!is_dense_float(result) || writers.size() != 1 || !stores_once(state.stage(writers[0]), state.nest(writers[0]))) {
    return {};
  }
  std::vector<size_t> found;
  for (size_t position = 0; position < arguments.size(); ++position) {
    const Tensor& operand = dag.tensor(arguments[position]);
    if (operand.role == Role::Input && is_dense_float(operand) && operand.span_bytes() == result.span_bytes() &&
        is_read_only_in_place(state, writers[0], arguments[position])) {
      found.push_back(position);
    }
  }
  return found;
}

}  // namespace tilesmith
