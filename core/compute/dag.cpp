#include "compute/dag.h"

#include <algorithm>

#include "compute/product.h"

namespace tilesmith {
namespace {

int64_t size_of(const std::vector<Axis>& axes, bool reduction) {
  int64_t size = 1;
  for (const Axis& axis : axes) size *= axis.reduction == reduction ? axis.extent : 1;
  return size;
}

double operations(const Expr& expr) {
  double count = 0;
  visit(expr, [&](const Expr& part) {
    const auto* apply = part.as<Apply>();
    if (apply == nullptr || apply->op == Op::Cast || apply->op == Op::BitCast || apply->op == Op::Select) return;
    count += apply->op == Op::DotNibbles ? 8 : apply->op == Op::MulAdd ? 2 : 1;
  });
  return count;
}

}  // namespace

void Tensor::lay_out(const Dims& new_shape, const Dims& new_strides) {
  shape = bound_shape(new_shape);
  strides = bound_shape(new_strides);
  const bool has_formulas = !is_fixed(new_shape) || !is_fixed(new_strides);
  varying_shape = has_formulas ? new_shape : Dims();
  varying_strides = has_formulas ? new_strides : Dims();
}

void Axis::resize(const Size& new_size) {
  extent = new_size.high();
  varying = new_size.is_fixed() ? Size() : new_size;
}

Affine Stage::add_axis(std::string axis_name, const Size& size) {
  Affine axis = add_axis(std::move(axis_name), int64_t{1});
  axes.back().resize(size);
  return axis;
}

Affine Stage::add_reduction(std::string axis_name, const Size& size) {
  Affine axis = add_axis(std::move(axis_name), size);
  axes.back().reduction = true;
  return axis;
}

bool Stage::stays_within(const Affine& index, const Size& size) const {
  Size least = index.constant();
  Size most = index.constant();
  for (const auto [axis, coefficient] : index.terms()) {
    (coefficient > 0 ? most : least) += (axes[axis].size() - 1) * coefficient;
  }
  return least.low() >= 0 && (size - most).low() > 0;
}

Affine Stage::add_axis(std::string axis_name, int64_t extent) {
  axes.push_back({std::move(axis_name), extent, false});
  return Affine::variable(static_cast<int>(axes.size()) - 1);
}

Affine Stage::add_reduction(std::string axis_name, int64_t extent) {
  Affine axis = add_axis(std::move(axis_name), extent);
  axes.back().reduction = true;
  return axis;
}

std::vector<Interval> Stage::axis_ranges() const {
  std::vector<Interval> ranges;
  ranges.reserve(axes.size());
  for (const Axis& axis : axes) ranges.push_back({0, axis.extent - 1});
  return ranges;
}

int64_t Stage::spatial_size() const { return size_of(axes, false); }

int64_t Stage::reduction_size() const { return size_of(axes, true); }

std::vector<const Load*> Stage::loads() const {
  std::vector<const Load*> found;
  const auto collect = [&](const Expr& part) {
    const auto* load = part.as<Load>();
    if (load != nullptr && std::ranges::find(found, load) == found.end()) found.push_back(load);
  };
  visit(body, collect);
  visit(epilogue, collect);
  for (const Index& index : store.indices) visit(index.loaded, collect);
  return found;
}

bool Stage::reads(TensorId tensor) const {
  return std::ranges::any_of(loads(), [&](const Load* load) { return load->access.tensor == tensor; });
}

TensorId Dag::add_tensor(Tensor tensor) {
  if (tensor.strides.empty()) tensor.strides = row_major_strides(tensor.shape);
  tensors.push_back(std::move(tensor));
  return TensorId(tensors.size() - 1);
}

Expr Dag::load(TensorId id, std::vector<Index> indices) const {
  check(indices.size() == tensor(id).shape.size(), "a load has an index for each dimension");
  return Expr({tensor(id).dtype, Load{{id, std::move(indices)}}});
}

Expr Dag::load_padded(const Stage& stage, TensorId id, std::vector<Index> indices, double fill) const {
  const Tensor& source = tensor(id);
  check(indices.size() == source.shape.size(), "a load has an index for each dimension");
  const Dims dims = source.dims();
  std::vector<Guard> guards;
  for (size_t d = 0; d < indices.size(); ++d) {
    if (!indices[d].loaded && !stage.stays_within(indices[d].affine, dims[d])) {
      guards.push_back(Guard::below(indices[d].affine, dims[d]));
    }
  }
  const Scalar value = guards.empty() ? Scalar{} : make_scalar(source.dtype, fill);
  return Expr({source.dtype, Load{{id, std::move(indices), std::move(guards)}, value}});
}

std::vector<TensorId> Dag::arguments() const {
  std::vector<TensorId> ids;
  for (const bool outputs : {false, true}) {
    for (size_t t = 0; t < tensors.size(); ++t) {
      if (tensors[t].is_argument() && (tensors[t].role == Role::Output) == outputs) ids.emplace_back(t);
    }
  }
  return ids;
}

bool Dag::has_reduction() const {
  return std::ranges::any_of(stages, [](const Stage& stage) { return stage.reducer.has_value(); });
}

double Dag::flops() const {
  double total = 0;
  for (const Stage& stage : stages) {
    // Widening an operand is a part of reading it.
    const std::optional<Product> product = match_product(stage);
    const double each_term =
        product && product->has_two_operands() ? 2 : operations(stage.body) + (stage.reducer ? 1 : 0);
    total += static_cast<double>(stage.spatial_size()) *
             (static_cast<double>(stage.reduction_size()) * each_term + operations(stage.epilogue));
  }
  return total;
}

Affine flat_offset(const Tensor& tensor, const Access& access) {
  Affine offset;
  for (size_t d = 0; d < access.indices.size(); ++d) offset.add(access.indices[d].affine, tensor.strides[d]);
  return offset;
}

}  // namespace tilesmith
