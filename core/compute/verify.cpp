// Checks the rules at the top of dag.h. Stored DAGs pass through here, so nothing is taken on trust.
#include <algorithm>
#include <array>
#include <cmath>

#include "compute/dag.h"

namespace tilesmith {
namespace {

using Fault = std::optional<Refusal>;

// Far above any real size, and low enough that sums of such products cannot overflow.
constexpr double kLargestIndex = 0x1p56;

Fault verify_tensor(const Tensor& tensor) {
  if (tensor.strides.size() != tensor.shape.size()) return refuse("has not one stride for each dimension");
  if (!tensor.varying_shape.empty() || !tensor.varying_strides.empty()) {
    if (typical_shape(tensor.varying_shape) != tensor.shape ||
        typical_shape(tensor.varying_strides) != tensor.strides) {
      return refuse("is not at its typical sizes");
    }
    if (tensor.role == Role::Constant || tensor.role == Role::Table) return refuse("is a constant whose shape varies");
  }
  double elements = 1;
  double span = 1;
  for (size_t d = 0; d < tensor.shape.size(); ++d) {
    if (tensor.shape[d] < 1 || tensor.strides[d] < 0) return refuse("has an empty dimension or a negative stride");
    elements *= static_cast<double>(tensor.shape[d]);
    span += static_cast<double>(tensor.shape[d]) * static_cast<double>(tensor.strides[d]);
  }
  if (std::max(elements, span) > kLargestIndex) return refuse("is too large");
  if (tensor.role == Role::Table &&
      (tensor.table.dtype() != tensor.dtype || tensor.table.size() < element_span(tensor.shape, tensor.strides))) {
    return refuse("does not hold its values");
  }
  return std::nullopt;
}

class StageVerifier {
 public:
  StageVerifier(const Dag& dag, const Stage& stage) : dag_(dag), stage_(stage) {}

  Fault run() {
    if (!stage_.body) return refuse("has no body");
    double points = 1;
    for (const Axis& axis : stage_.axes) {
      if (axis.extent < 1) return refuse("has the empty axis {}", axis.name);
      if (axis.size().typical() != axis.extent)
        return refuse("has the axis {} at a size that is not typical", axis.name);
      if (axis.reduction && !stage_.reducer) return refuse("has a reduction axis but no reducer");
      points *= static_cast<double>(axis.extent);
    }
    if (points > kLargestIndex) return refuse("is too large");
    if (stage_.reducer) {
      const Op op = *stage_.reducer;
      const bool known = op == Op::Add || op == Op::Mul || op == Op::Min || op == Op::Max;
      if (!known || !accepts(op, std::array{stage_.body, stage_.body}))
        return refuse("cannot reduce with {}", to_string(op));
    }
    if (stage_.reducer ? stage_.ordered : static_cast<bool>(stage_.epilogue)) {
      return refuse("is ordered with a reducer, or has an epilogue without one");
    }
    if (!stage_.ordered && !stage_.store.is_affine()) return refuse("stores at a loaded index but is not ordered");

    expression(stage_.body, false);
    expression(stage_.epilogue, true);
    for (const Index& index : stage_.store.indices) expression(index.loaded, false);
    access(stage_.store, (stage_.epilogue ? stage_.epilogue : stage_.body).dtype(), true);
    return fault_;
  }

 private:
  bool require(bool holds, std::string_view otherwise) {
    if (!holds && !fault_) fault_ = Refusal{std::string(otherwise)};
    return !fault_;
  }

  bool affine(const Affine& value, bool spatial_only) {
    double reach = std::abs(static_cast<double>(value.constant()));
    for (const auto [axis, coefficient] : value.terms()) {
      if (!require(axis >= 0 && axis < std::ssize(stage_.axes), "uses an axis that it lacks")) return false;
      require(!spatial_only || !stage_.axes[axis].reduction, "uses a reduction axis outside the reduction");
      reach += std::abs(static_cast<double>(coefficient)) * static_cast<double>(stage_.axes[axis].extent);
    }
    return require(reach <= kLargestIndex, "has an index that is too large");
  }

  void access(const Access& place, DType dtype, bool spatial_only) {
    if (!require(place.tensor.index() < dag_.tensors.size(), "uses a tensor that does not exist")) return;
    const Tensor& tensor = dag_.tensor(place.tensor);
    require(tensor.dtype == dtype, fmt::format("uses {} with the wrong type", tensor.name));
    require(place.indices.size() == tensor.shape.size(), fmt::format("uses {} with the wrong rank", tensor.name));
    for (const Guard& guard : place.guards) {
      affine(guard.value, spatial_only);
      require(guard.extent >= 0 && static_cast<double>(guard.extent) <= kLargestIndex, "has a guard out of range");
      require(guard.size().typical() == guard.extent, "has a guard at a size that is not typical");
    }
    const std::vector<Interval> ranges = stage_.axis_ranges();
    for (size_t d = 0; d < place.indices.size() && affine(place.indices[d].affine, spatial_only); ++d) {
      const Index& index = place.indices[d];
      if (index.loaded) {
        require(index.loaded.dtype() == DType::Int64, "has a loaded index that is not int64");
        continue;
      }
      Interval reach = index.affine.bounds(ranges);
      for (const Guard& guard : place.guards) {
        for (const int64_t sign : {1, -1}) {
          const Interval rest = (index.affine - guard.value * sign).bounds(ranges);
          const int64_t far = sign * (guard.extent - 1);
          reach = {std::max(reach.low, rest.low + std::min<int64_t>(far, 0)),
                   std::min(reach.high, rest.high + std::max<int64_t>(far, 0))};
        }
      }
      require(reach.low > reach.high || (reach.low >= 0 && reach.high < tensor.shape[d]),
              fmt::format("reaches {} to {} in dimension {} of {}, whose size is {}", reach.low, reach.high, d,
                          tensor.name, tensor.shape[d]));
    }
  }

  void expression(const Expr& expr, bool is_epilogue) {
    visit(expr, [&](const Expr& part) {
      if (const auto* load = part.as<Load>()) access(load->access, part.dtype(), is_epilogue);
      if (const auto* axis = part.as<AxisValue>()) affine(axis->value, is_epilogue);
      if (part.as<Reduced>() != nullptr) {
        require(is_epilogue && part.dtype() == stage_.body.dtype(), "misuses the reduction's result");
      }
    });
  }

  const Dag& dag_;
  const Stage& stage_;
  Fault fault_;
};

Fault verify_order(const Dag& dag) {
  std::vector<bool> written(dag.tensors.size());
  std::vector<bool> read(dag.tensors.size());
  const auto computed = [&](TensorId id) {
    return dag.tensor(id).role == Role::Output || dag.tensor(id).role == Role::Temporary;
  };
  for (const Stage& stage : dag.stages) {
    const TensorId result = stage.store.tensor;
    if (!computed(result)) return refuse("the stage {} writes {}", stage.name, dag.tensor(result).name);
    for (const Load* load : stage.loads()) {
      const TensorId source = load->access.tensor;
      if (stage.ordered && source == result) continue;
      if (computed(source) && !written[source.index()]) {
        return refuse("the stage {} reads {} before it is written", stage.name, dag.tensor(source).name);
      }
      read[source.index()] = true;
    }
    if (read[result.index()] && !stage.ordered) {
      return refuse("the stage {} writes {} after it was read", stage.name, dag.tensor(result).name);
    }
    written[result.index()] = true;
  }
  for (size_t t = 0; t < dag.tensors.size(); ++t) {
    if (dag.tensors[t].role == Role::Output && !written[t]) return refuse("nothing writes {}", dag.tensors[t].name);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Refusal> verify(const Dag& dag) {
  for (const Tensor& tensor : dag.tensors) {
    if (const Fault fault = verify_tensor(tensor)) return refuse("the tensor {} {}", tensor.name, fault->reason);
  }
  for (const Stage& stage : dag.stages) {
    if (const Fault fault = StageVerifier(dag, stage).run())
      return refuse("the stage {} {}", stage.name, fault->reason);
  }
  return verify_order(dag);
}

}  // namespace tilesmith
