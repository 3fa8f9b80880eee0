#include "graph/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "graph/folding.h"

namespace tilesmith {
namespace {

// Far above any real layer, and low enough that no index arithmetic overflows.
constexpr double kMostPoints = 0x1p50;
// Passes walk from a view to its base, so a longer chain is cut by a copy.
constexpr int kLongestViewChain = 24;

std::string axis_name(size_t rank, size_t dimension) {
  constexpr std::array<std::string_view, 6> kNames = {"", "i", "ij", "bij", "nchw", "ncdhw"};
  return rank < kNames.size() ? std::string(1, kNames[rank][dimension]) : fmt::format("i{}", dimension);
}

Indices own_dimensions(int rank) {
  Indices indices;
  for (int d = 0; d < rank; ++d) indices.push_back(Affine::variable(d));
  return indices;
}

// Makes equal views compare equal.
Indices without_unit_dimensions(Indices indices, const Shape& shape) {
  Indices values = own_dimensions(static_cast<int>(shape.size()));
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] == 1) values[d] = 0;
  }
  for (Affine& index : indices) index = index.substitute(values);
  return indices;
}

void check_limits(const FlowTensor& tensor) {
  if (tensor.rank() > kMaxRank) fail("a tensor has {} dimensions, and the limit is {}", tensor.rank(), kMaxRank);
  Shape filled = tensor.shape;
  std::erase(filled, 0);
  if (element_count(filled) > kMaxTensorBytes / byte_size(tensor.dtype)) {
    fail("a tensor of shape {} is over the limit of {} GiB", shape_text(tensor.shape), kMaxTensorBytes >> 30);
  }
}

// A reduction over nothing gives its identity, and all that is read of an empty tensor is padding.
void remove_empty_parts(const Dataflow& flow, std::vector<Stage>& stages) {
  const auto has_empty_axis = [](const Stage& stage, bool reduction) {
    return std::ranges::any_of(stage.axes,
                               [&](const Axis& axis) { return axis.extent < 1 && axis.reduction == reduction; });
  };
  const auto fill_empty = [&](const Expr& part) {
    const auto* load = part.as<Load>();
    const bool empty = load != nullptr && load->access.tensor.valid() && flow[load->access.tensor].size() == 0;
    return empty ? literal(part.dtype(), load->fill) : part;
  };
  std::erase_if(stages, [&](const Stage& stage) { return has_empty_axis(stage, false); });
  for (Stage& stage : stages) {
    if (has_empty_axis(stage, true)) {
      stage.body = literal(stage.body.dtype(), identity_of(stage.reducer.value(), stage.body.dtype()));
      for (Axis& axis : stage.axes) axis.extent = axis.reduction ? 1 : axis.extent;
    }
    stage.body = transform(stage.body, fill_empty);
    stage.epilogue = transform(stage.epilogue, fill_empty);
    double points = 1;
    for (const Axis& axis : stage.axes) points *= static_cast<double>(axis.extent);
    if (points > kMostPoints) fail("it takes {:.0e} steps, and the limit is {:.0e}", points, kMostPoints);
  }
}

// Makes a view of a view into one view. Gives the source if that is all that remains.
TensorId simplify_view(const Dataflow& flow, FlowTensor& tensor) {
  if (auto* reshaped = std::get_if<flow::Reshaped>(&tensor.definition)) {
    if (const auto* inner = flow[reshaped->source].as<flow::Reshaped>()) reshaped->source = inner->source;
    if (flow[reshaped->source].shape == tensor.shape) return reshaped->source;
  } else if (auto* view = std::get_if<flow::Indexed>(&tensor.definition)) {
    if (const auto* inner = flow[view->source].as<flow::Indexed>()) {
      flow::Indexed both = *inner;
      for (Affine& index : both.indices) index = index.substitute(view->indices);
      *view = std::move(both);
    }
    view->indices = without_unit_dimensions(std::move(view->indices), tensor.shape);
    if (flow[view->source].shape == tensor.shape &&
        view->indices == without_unit_dimensions(own_dimensions(tensor.rank()), tensor.shape)) {
      return view->source;
    }
  } else if (auto* joined = std::get_if<flow::Joined>(&tensor.definition)) {
    std::erase_if(joined->parts, [&](TensorId part) { return flow[part].size() == 0; });
    if (joined->parts.size() == 1) return joined->parts.front();
  }
  return {};
}

int view_depth(const Dataflow& flow, const FlowTensor& tensor) {
  const TensorId source = view_source(tensor);
  return source.valid() ? 1 + view_depth(flow, flow[source]) : 0;
}

}  // namespace

Expr Array::at(const Indices& indices) const { return gather({indices.begin(), indices.end()}); }

Expr Array::gather(std::vector<Index> indices) const {
  check(indices.size() == shape.size(), "a load has an index for each dimension");
  return Expr({dtype, Load{{id, std::move(indices)}}});
}

Expr Array::padded(const Stage& stage, const Indices& indices, double fill) const {
  Load load = *at(indices).as<Load>();
  const std::vector<Interval> ranges = stage.axis_ranges();
  for (size_t d = 0; d < indices.size(); ++d) {
    const Interval reach = indices[d].bounds(ranges);
    if (reach.low < 0 || reach.high >= shape[d]) load.access.guards.push_back({indices[d], shape[d]});
  }
  if (!load.access.guards.empty()) load.fill = make_scalar(dtype, fill);
  return Expr({dtype, std::move(load)});
}

Expr Array::broadcast(const Indices& indices) const {
  check(indices.size() >= shape.size(), "broadcasting only adds dimensions");
  Indices own(indices.end() - rank(), indices.end());
  for (int d = 0; d < rank(); ++d) {
    if (shape[d] == 1) own[d] = 0;
  }
  return at(own);
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t d = 0; d < shorter.size(); ++d) {
    int64_t& size = result[result.size() - shorter.size() + d];
    if (size == 1) size = shorter[d];
    if (shorter[d] != 1 && shorter[d] != size) {
      fail("the shapes {} and {} do not match", shape_text(a), shape_text(b));
    }
  }
  return result;
}

Indices cover(Stage& stage, const Shape& shape) {
  Indices indices;
  for (size_t d = 0; d < shape.size(); ++d) indices.push_back(stage.add_axis(axis_name(shape.size(), d), shape[d]));
  stage.store.indices.assign(indices.begin(), indices.end());
  return indices;
}

Array FlowBuilder::array(TensorId id) const { return {id, flow_[id].dtype, flow_[id].shape}; }

Array FlowBuilder::constant(TensorData data) {
  return add({"constant", data.dtype(), data.shape(), flow::Fixed{[data] { return data; }}});
}

Array FlowBuilder::deferred_constant(DType dtype, Shape shape, std::function<TensorData()> value) {
  return add({"constant", dtype, std::move(shape), flow::Fixed{std::move(value), 1}});
}

Array FlowBuilder::scalar(DType dtype, double value) {
  Bytes bytes(byte_size(dtype));
  write_scalar(dtype, bytes.data(), 0, make_scalar(dtype, value));
  return constant({dtype, {}, std::move(bytes)});
}

Array FlowBuilder::filled(const TensorData& element, Shape shape) {
  if (element.size() != 1) fail("the value to fill with has {} elements instead of one", element.size());
  return add({"constant", element.dtype(), std::move(shape), flow::Indexed{constant(element.reshaped({})).id, {}}});
}

Array FlowBuilder::table(TensorData data) {
  return add({"table", data.dtype(), data.shape(), flow::Fixed{[data] { return data; }, 0, true}});
}

Array FlowBuilder::table(const std::vector<int64_t>& values) {
  return table(TensorData::of(DType::Int64, {std::ssize(values)}, values));
}

bool FlowBuilder::is_constant(const Array& array) const { return definition(array).as<flow::Fixed>() != nullptr; }

std::optional<TensorData> FlowBuilder::known(const Array& array) const {
  const auto* fixed = definition(array).as<flow::Fixed>();
  return fixed == nullptr ? std::nullopt : std::optional(fixed->value());
}

Array FlowBuilder::compute(std::string name, Shape shape, const std::function<Expr(Stage&, const Indices&)>& body) {
  Stage stage{.name = name};
  const Indices indices = cover(stage, shape);
  stage.body = body(stage, indices);
  const DType dtype = (stage.epilogue ? stage.epilogue : stage.body).dtype();
  return define(std::move(name), dtype, std::move(shape), {std::move(stage)});
}

Array FlowBuilder::map(std::string name, const std::vector<Array>& operands,
                       const std::function<Expr(const std::vector<Expr>&)>& body) {
  Shape shape;
  for (const Array& operand : operands) shape = broadcast_shapes(shape, operand.shape);
  return compute(std::move(name), std::move(shape), [&](Stage&, const Indices& at) {
    std::vector<Expr> elements;
    for (const Array& operand : operands) elements.push_back(operand.broadcast(at));
    return body(elements);
  });
}

Array FlowBuilder::apply(Op op, const std::vector<Array>& operands) {
  return map(std::string(to_string(op)), operands, [&](const std::vector<Expr>& elements) {
    if (!accepts(op, elements)) {
      fail("{} does not apply to {} and {}", to_string(op), to_string(operands.front().dtype),
           to_string(operands.back().dtype));
    }
    return tilesmith::compute(op, elements);
  });
}

Array FlowBuilder::reduce(std::string name, const Array& x, const std::vector<int>& axes, Op reducer,
                          const std::function<Expr(const Expr&)>& element,
                          const std::function<Expr(const Expr&)>& epilogue) {
  Shape shape = x.shape;
  for (const int axis : axes) shape.at(axis) = 1;
  return compute(std::move(name), std::move(shape), [&](Stage& stage, Indices at) {
    for (int d = 0; d < x.rank(); ++d) {
      if (std::ranges::find(axes, d) != axes.end()) at[d] = stage.add_reduction("r" + stage.axes[d].name, x.shape[d]);
    }
    Expr term = element ? element(x.at(at)) : x.at(at);
    if (!accepts(reducer, std::array{term, term})) {
      fail("{} does not apply to {}", to_string(reducer), to_string(term.dtype()));
    }
    stage.reducer = reducer;
    if (epilogue) stage.epilogue = epilogue(reduced(term.dtype()));
    return term;
  });
}

Array FlowBuilder::define(std::string name, DType dtype, Shape shape, std::vector<Stage> stages) {
  for (Stage& stage : stages) {
    if (stage.name.empty()) stage.name = name;
  }
  return add({std::move(name), dtype, std::move(shape), flow::Computed{std::move(stages)}});
}

Array FlowBuilder::reshape(const Array& x, Shape shape) {
  if (element_count(shape) != x.size()) fail("{} cannot be reshaped to {}", shape_text(x.shape), shape_text(shape));
  return add({"reshape", x.dtype, std::move(shape), flow::Reshaped{x.id}});
}

Array FlowBuilder::transpose(const Array& x, const std::vector<int>& permutation) {
  if (std::ssize(permutation) != x.rank()) {
    fail("a permutation of {} axes does not fit the shape {}", permutation.size(), shape_text(x.shape));
  }
  Shape shape;
  Indices indices(x.rank());
  for (int d = 0; d < x.rank(); ++d) {
    shape.push_back(x.shape.at(permutation[d]));
    indices[permutation[d]] = Affine::variable(d);
  }
  return add({"transpose", x.dtype, std::move(shape), flow::Indexed{x.id, std::move(indices)}});
}

Array FlowBuilder::slice(const Array& x, int axis, int64_t start, int64_t count, int64_t step) {
  if (count <= 1) step = 1;
  const auto inside = [&](int64_t position) { return position >= 0 && position < x.shape.at(axis); };
  if (count < 0 || (count > 0 && !(inside(start) && inside(start + (count - 1) * step)))) {
    fail("{} elements from {} do not fit axis {} of {}", count, start, axis, shape_text(x.shape));
  }
  Shape shape = x.shape;
  shape.at(axis) = count;
  Indices indices = own_dimensions(x.rank());
  indices[axis] = indices[axis] * step + start;
  if (step < 0) return compute("reverse", std::move(shape), [&](Stage&, const Indices&) { return x.at(indices); });
  return add({"slice", x.dtype, std::move(shape), flow::Indexed{x.id, std::move(indices)}});
}

Array FlowBuilder::expand(const Array& x, const Shape& shape) {
  const Shape result = broadcast_shapes(x.shape, shape);
  const int added = static_cast<int>(result.size()) - x.rank();
  Indices indices;
  for (int d = 0; d < x.rank(); ++d) indices.push_back(x.shape[d] == 1 ? Affine() : Affine::variable(added + d));
  return add({"expand", x.dtype, result, flow::Indexed{x.id, std::move(indices)}});
}

Array FlowBuilder::concat(const std::vector<Array>& parts, int axis) {
  const Array& first = parts.at(0);
  Shape shape = first.shape;
  flow::Joined joined{.axis = axis};
  int64_t length = 0;
  for (const Array& part : parts) {
    if (part.rank() == first.rank()) shape.at(axis) = part.shape[axis];
    if (part.shape != shape || part.dtype != first.dtype) {
      fail("{}[{}] and {}[{}] cannot be joined along axis {}", to_string(first.dtype), shape_text(first.shape),
           to_string(part.dtype), shape_text(part.shape), axis);
    }
    length += part.shape[axis];
    joined.parts.push_back(part.id);
  }
  shape[axis] = length;
  return add({"concat", first.dtype, std::move(shape), std::move(joined)});
}

Array FlowBuilder::titled(const Array& x, Title title) {
  FlowTensor& tensor = flow_.tensors.at(x.id.index());
  if (tensor.as<flow::Computed>() != nullptr) tensor.title = std::move(title);
  return x;
}

Array FlowBuilder::channels_last(const Array& x) {
  FlowTensor& tensor = flow_.tensors.at(x.id.index());
  if (tensor.as<flow::Computed>() != nullptr && tensor.rank() > 2) tensor.channels_last = true;
  return x;
}

void FlowBuilder::check_in_each_run(const Array& indices, Interval allowed) {
  flow_.checks.push_back({indices.id, allowed, origins_.at(0)});
}

Array FlowBuilder::add(FlowTensor tensor) {
  check_limits(tensor);
  if (tensor.origins.empty()) tensor.origins = origins_;
  if (tensor.size() == 0) {
    tensor.definition = flow::Fixed{[value = TensorData(tensor.dtype, tensor.shape, Bytes())] { return value; }};
  }
  if (auto* computed = std::get_if<flow::Computed>(&tensor.definition)) remove_empty_parts(flow_, computed->stages);
  if (const TensorId same = simplify_view(flow_, tensor); same.valid()) return array(same);
  if (view_depth(flow_, tensor) > kLongestViewChain) {
    const TensorId copy = map("copy", {array(view_source(tensor))}, [](const auto& e) { return e[0]; }).id;
    tensor = with_operands(std::move(tensor), [&](TensorId) { return copy; });
  }
  if (tensor.as<flow::Given>() == nullptr && tensor.as<flow::Fixed>() == nullptr && !tensor.keeps_narrow) {
    if (std::optional<flow::Fixed> value = folded(flow_, tensor)) tensor.definition = std::move(*value);
  }
  flow_.tensors.push_back(std::move(tensor));
  return array(TensorId(flow_.tensors.size() - 1));
}

}  // namespace tilesmith
