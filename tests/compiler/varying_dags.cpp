// The text is read with a marker for each extent, and the numbers that follow from a marker are then recognised.
#include "compiler/varying_dags.h"

#include <algorithm>
#include <map>

#include "compiler/harness.h"
#include "graph/dataflow.h"

namespace tilesmith::test {
namespace {

const SizeValues kMarkers{211, 307, 401, 83};

Dag with_extents(const std::string& text, const SizeValues& extents) {
  return dag_of(fmt::format(fmt::runtime(text), extents[0], extents[1], extents[2], extents[3]));
}

// By padding, upsampling and a strided window.
Dims derived_sizes(const Size& n) { return {n, n + 2, n + 4, n + 6, 2 * n, floor_div(n + 1, 2) + 1}; }

bool shapes_a_constant(const std::string& text, const SizeValues& highs, size_t slot) {
  SizeValues others = highs;
  others[slot] *= 8;
  const Dag a = with_extents(text, highs), b = with_extents(text, others);
  for (size_t t = 0; t < a.tensors.size(); ++t) {
    const bool is_constant = a.tensors[t].role == Role::Constant || a.tensors[t].role == Role::Table;
    if (is_constant && a.tensors[t].shape != b.tensors[t].shape) return true;
  }
  return false;
}

}  // namespace

Dag varying_dag(const std::string& text, const SizeValues& highs) {
  SizeValues extents = highs;
  std::map<int64_t, Size> formulas;
  for (int slot = 0; slot < std::ssize(highs); ++slot) {
    if (shapes_a_constant(text, highs, slot)) continue;
    extents[slot] = kMarkers[slot];
    const Size n = Size::of({slot, std::string(1, "abcd"[slot]), 1, highs[slot], highs[slot]});
    const Dims numbers = derived_sizes(kMarkers[slot]), sizes = derived_sizes(n);
    for (size_t i = 0; i < sizes.size(); ++i) formulas[numbers[i].fixed()] = sizes[i];
  }
  const auto size_of = [&](int64_t number) { return formulas.contains(number) ? formulas[number] : Size(number); };
  Dag dag = with_extents(text, extents);
  for (Tensor& tensor : dag.tensors) {
    Dims shape;
    std::ranges::transform(tensor.shape, std::back_inserter(shape), size_of);
    tensor.lay_out(shape, dense_steps(shape, memory_order(tensor.strides)));
  }
  const auto vary_guards = [&](Access& access) {
    for (Guard& guard : access.guards) guard = Guard::below(guard.value, size_of(guard.extent));
  };
  for (Stage& stage : dag.stages) {
    for (Axis& axis : stage.axes) axis.resize(size_of(axis.extent));
    vary_guards(stage.store);
    stage = with_loads(stage, [&](Load load) {
      vary_guards(load.access);
      return load;
    });
  }
  return dag;
}

}  // namespace tilesmith::test
