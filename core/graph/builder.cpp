#include "graph/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "graph/control_builder.h"
#include "graph/emptiness.h"
#include "graph/folding.h"
#include "graph/size_values.h"

namespace tilesmith {
namespace {

// Passes walk from a view to its base, so a longer chain is cut by a copy.
constexpr int kLongestViewChain = 24;
constexpr int64_t kMaxBytesAtBounds = int64_t{1} << 35;
// Of the variables in a concatenation's length, where data decides it.
constexpr size_t kMostJoinedVariables = 3;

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
Indices without_unit_dimensions(Indices indices, const Dims& shape) {
  Indices values = own_dimensions(static_cast<int>(shape.size()));
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] == 1) values[d] = 0;
  }
  for (Affine& index : indices) index = index.substitute(values);
  return indices;
}

void check_limits(const FlowBuilder& builder, const FlowTensor& tensor) {
  if (tensor.rank() > kMaxRank) fail("a tensor has {} dimensions, and the limit is {}", tensor.rank(), kMaxRank);
  const bool has_data = std::ranges::any_of(tensor.shape, [&](const Size& size) { return builder.is_from_data(size); });
  const auto check_bytes = [&](Shape shape, int64_t limit, std::string_view where) {
    std::erase(shape, 0);
    if (element_count(shape) <= limit / byte_size(tensor.dtype)) return;
    throw UserError(
        fmt::format("a tensor of shape {} is over the limit of {} GiB{}", dims_text(tensor.shape), limit >> 30, where),
        has_data ? UserError::Kind::Unsupported : UserError::Kind::Failed);
  };
  if (is_fixed(tensor.shape)) return check_bytes(fixed_shape(tensor.shape), kMaxTensorBytes, "");
  // Such a tensor has all its room in every run, and so has the caller's buffer for it.
  check_bytes(bound_shape(tensor.shape), has_data ? kMaxBytesAtBounds : kMaxReservedBytes,
              has_data ? " at the bounds of its sizes; lower them with --bound" : " at the high ends of the ranges");
}

// With the constant 1 for each size that is 1 in every run, as broadcasting needs.
Dims with_plain_ones(const FlowBuilder& builder, Dims shape) {
  for (Size& size : shape) {
    if (!size.is_fixed() && size.low() <= 1 && builder.holds(equal(size, 1))) size = 1;
  }
  return shape;
}

// What `outer` shows of the source of `inner`, which it reads.
flow::Indexed composed(flow::Indexed inner, const flow::Indexed& outer) {
  if (!outer.starts.empty()) inner.starts.resize(inner.indices.size());
  for (size_t d = 0; d < inner.indices.size(); ++d) {
    for (const auto [dimension, coefficient] : inner.indices[d].terms()) {
      if (!outer.starts.empty()) inner.starts[d] += outer.starts[dimension] * coefficient;
    }
    inner.indices[d] = inner.indices[d].substitute(outer.indices);
  }
  return inner;
}

void move_fixed_starts(flow::Indexed& view) {
  for (size_t d = 0; d < view.starts.size(); ++d) {
    if (view.starts[d].is_fixed()) view.indices[d] = view.indices[d] + std::exchange(view.starts[d], 0).fixed();
  }
  if (is_fixed(view.starts)) view.starts.clear();
}

// Makes a view of a view into one view. Gives the source if that is all that remains.
TensorId simplify_view(const Dataflow& flow, FlowTensor& tensor) {
  if (auto* reshaped = std::get_if<flow::Reshaped>(&tensor.definition)) {
    if (const auto* inner = flow[reshaped->source].as<flow::Reshaped>()) reshaped->source = inner->source;
    if (flow[reshaped->source].shape == tensor.shape) return reshaped->source;
  } else if (auto* view = std::get_if<flow::Indexed>(&tensor.definition)) {
    if (const auto* inner = flow[view->source].as<flow::Indexed>()) *view = composed(*inner, *view);
    move_fixed_starts(*view);
    view->indices = without_unit_dimensions(std::move(view->indices), tensor.shape);
    if (flow[view->source].shape == tensor.shape && view->starts.empty() &&
        view->indices == without_unit_dimensions(own_dimensions(tensor.rank()), tensor.shape)) {
      return view->source;
    }
  } else if (auto* joined = std::get_if<flow::Joined>(&tensor.definition)) {
    std::erase_if(joined->parts, [&](TensorId part) { return is_empty(flow[part]); });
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
  for (size_t d = 0; d < indices.size(); ++d) {
    if (!stage.stays_within(indices[d], shape[d])) load.access.guards.push_back(Guard::below(indices[d], shape[d]));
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

Indices cover(Stage& stage, const Dims& shape) {
  Indices indices;
  for (size_t d = 0; d < shape.size(); ++d) indices.push_back(stage.add_axis(axis_name(shape.size(), d), shape[d]));
  stage.store.indices.assign(indices.begin(), indices.end());
  return indices;
}

Array FlowBuilder::array(TensorId id) const { return {id, flow_[id].dtype, flow_[id].shape}; }

Array FlowBuilder::constant(TensorData data) {
  return add({"constant", data.dtype(), dims_of(data.shape()), flow::Fixed{[data] { return data; }}});
}

Array FlowBuilder::deferred_constant(DType dtype, Shape shape, std::function<TensorData()> value) {
  return add({"constant", dtype, dims_of(shape), flow::Fixed{std::move(value), 1}});
}

Array FlowBuilder::scalar(DType dtype, double value) {
  Bytes bytes(byte_size(dtype));
  write_scalar(dtype, bytes.data(), 0, make_scalar(dtype, value));
  return constant({dtype, {}, std::move(bytes)});
}

Array FlowBuilder::filled(const TensorData& element, Dims shape) {
  if (element.size() != 1) fail("the value to fill with has {} elements instead of one", element.size());
  return add({"constant", element.dtype(), std::move(shape), flow::Indexed{constant(element.reshaped({})).id, {}}});
}

Array FlowBuilder::table(TensorData data) {
  return add({"table", data.dtype(), dims_of(data.shape()), flow::Fixed{[data] { return data; }, 0, true}});
}

Array FlowBuilder::table(const std::vector<int64_t>& values) {
  return table(TensorData::of(DType::Int64, {std::ssize(values)}, values));
}

bool FlowBuilder::is_constant(const Array& array) const { return definition(array).as<flow::Fixed>() != nullptr; }

std::optional<TensorData> FlowBuilder::known(const Array& array) const {
  const auto* fixed = definition(array).as<flow::Fixed>();
  return fixed == nullptr ? std::nullopt : std::optional(fixed->value());
}

std::optional<Dims> FlowBuilder::known_sizes(const Array& array) const {
  const FlowTensor& tensor = definition(array);
  if (!tensor.size_values.empty()) return tensor.size_values;
  if (is_empty(tensor)) return Dims();
  return is_at_hand(tensor) ? find_size_values(*this, tensor) : std::nullopt;
}

Array FlowBuilder::sizes(const Shape& shape, const Dims& values) {
  if (is_fixed(values)) return constant(TensorData::of(DType::Int64, shape, fixed_shape(values)));
  FlowTensor tensor{.dtype = DType::Int64, .shape = dims_of(shape), .size_values = values};
  define_by_size_values(tensor);
  return add(std::move(tensor));
}

Array FlowBuilder::compute(std::string name, Dims shape, const std::function<Expr(Stage&, const Indices&)>& body) {
  Stage stage{.name = name};
  const Indices indices = cover(stage, shape);
  stage.body = body(stage, indices);
  const DType dtype = (stage.epilogue ? stage.epilogue : stage.body).dtype();
  return define(std::move(name), dtype, std::move(shape), {std::move(stage)});
}

Array FlowBuilder::map(std::string name, const std::vector<Array>& operands,
                       const std::function<Expr(const std::vector<Expr>&)>& body) {
  Dims shape;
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
  Dims shape = x.shape;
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

Array FlowBuilder::define(std::string name, DType dtype, Dims shape, std::vector<Stage> stages) {
  for (Stage& stage : stages) {
    if (stage.name.empty()) stage.name = name;
  }
  return add({std::move(name), dtype, std::move(shape), flow::Computed{std::move(stages)}});
}

Array FlowBuilder::reshape(const Array& x, Dims shape) {
  if (!flow_.sizes.settled) decide_emptiness(*this, shape);
  const auto text = [&](std::string_view form) {
    return [&, form] { return fmt::format(fmt::runtime(form), dims_text(x.shape), dims_text(shape)); };
  };
  require(equal(count_of(shape), x.size()), text("needs as many elements in {} as in {}"),
          text("{} cannot be reshaped to {}"));
  return add({"reshape", x.dtype, std::move(shape), flow::Reshaped{x.id}});
}

Array FlowBuilder::transpose(const Array& x, const std::vector<int>& permutation) {
  if (std::ssize(permutation) != x.rank()) {
    fail("a permutation of {} axes does not fit the shape {}", permutation.size(), dims_text(x.shape));
  }
  Dims shape;
  Indices indices(x.rank());
  for (int d = 0; d < x.rank(); ++d) {
    shape.push_back(x.shape.at(permutation[d]));
    indices[permutation[d]] = Affine::variable(d);
  }
  return add({"transpose", x.dtype, std::move(shape), flow::Indexed{x.id, std::move(indices)}});
}

Array FlowBuilder::slice(const Array& x, int axis, const Size& start, const Size& count, int64_t step) {
  if (count.high() <= 1) step = 1;
  const auto text = [&](std::string_view form) {
    return [&, form] { return fmt::format(fmt::runtime(form), count, start, axis, dims_text(x.shape)); };
  };
  const auto require_fit = [&](const Size& condition) {
    require(condition, text("needs {} elements from {} to fit axis {} of {}"),
            text("{} elements from {} do not fit axis {} of {}"));
  };
  require_fit(at_most(0, count));
  Dims shape = x.shape;
  shape.at(axis) = count;
  if (!flow_.sizes.settled) decide_emptiness(*this, shape);
  if (shape[axis] != 0) {
    const Size last = start + (count - 1) * step;
    // A tensor that is empty on another axis leaves it open whether this slice takes anything.
    const Size takes_none = count_of(shape) == 0 || is_from_data(count) ? less(count, 1) : 0;
    require_fit(max(takes_none, at_most(0, step > 0 ? start : last)));
    require_fit(max(takes_none, less(step > 0 ? last : start, x.shape[axis])));
  }
  flow::Indexed view{x.id, own_dimensions(x.rank()), Dims(x.rank())};
  view.indices[axis] = view.indices[axis] * step;
  view.starts[axis] = start;
  if (step > 0) return add({"slice", x.dtype, std::move(shape), std::move(view)});
  move_fixed_starts(view);
  std::vector<Index> indices(view.indices.begin(), view.indices.end());
  if (!start.is_fixed()) indices[axis].loaded = size_value(start);
  return compute("reverse", std::move(shape), [&](Stage&, const Indices&) { return x.gather(indices); });
}

Array FlowBuilder::expand(const Array& x, const Dims& shape) {
  const Dims result = broadcast_shapes(x.shape, shape);
  const int added = static_cast<int>(result.size()) - x.rank();
  Indices indices;
  for (int d = 0; d < x.rank(); ++d) indices.push_back(x.shape[d] == 1 ? Affine() : Affine::variable(added + d));
  return add({"expand", x.dtype, result, flow::Indexed{x.id, std::move(indices)}});
}

Array FlowBuilder::concat(const std::vector<Array>& parts, int axis) {
  const Array& first = parts.at(0);
  Dims shape = first.shape;
  flow::Joined joined{.axis = axis};
  Size length;
  for (const Array& part : parts) {
    if (part.rank() == first.rank()) shape.at(axis) = part.shape[axis];
    const std::optional<Dims> both = part.dtype == first.dtype ? unify_shapes(shape, part.shape) : std::nullopt;
    if (!both) {
      fail("{}[{}] and {}[{}] cannot be joined along axis {}", to_string(first.dtype), dims_text(first.shape),
           to_string(part.dtype), dims_text(part.shape), axis);
    }
    shape = *both;
    length += part.shape[axis];
    joined.parts.push_back(part.id);
  }
  shape[axis] = length;
  if (is_from_data(length) && length.variables().size() > kMostJoinedVariables) {
    return ControlBuilder(*this).gather_parts(parts, axis, std::move(shape));
  }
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

void FlowBuilder::check_in_each_run(const Array& indices, const Size& low, const Size& high) {
  flow_.checks.push_back({indices.id, low, high, origins_.at(0)});
}

Array FlowBuilder::add(FlowTensor tensor) {
  const bool is_importing = !flow_.sizes.settled;
  if (is_importing) decide_emptiness(*this, tensor.shape);
  check_limits(*this, tensor);
  if (tensor.origins.empty()) tensor.origins = origins_;
  if (is_empty(tensor)) {
    const TensorData value(tensor.dtype, bound_shape(tensor.shape), Bytes());
    tensor.definition = flow::Fixed{[value] { return value; }};
  }
  if (auto* computed = std::get_if<flow::Computed>(&tensor.definition)) {
    if (const std::optional<Size> size = is_importing ? size_that_may_vanish(*this, tensor) : std::nullopt) {
      const auto as_it_is_there = [&] { return std::vector{add(tensor)}; };
      return ControlBuilder(*this).choose(less(0, *size), as_it_is_there, as_it_is_there).front();
    }
    if (is_importing) decide_empty_axes(*this, computed->stages);
    remove_empty_parts(*this, computed->stages);
  }
  if (const TensorId same = simplify_view(flow_, tensor); same.valid()) return array(same);
  if (view_depth(flow_, tensor) > kLongestViewChain) {
    const TensorId copy = map("copy", {array(view_source(tensor))}, [](const auto& e) { return e[0]; }).id;
    tensor = with_operands(std::move(tensor), [&](TensorId) { return copy; });
  }
  if (tensor.as<flow::Given>() == nullptr && tensor.as<flow::Fixed>() == nullptr && !tensor.keeps_narrow) {
    if (std::optional<flow::Fixed> value = folded(flow_, tensor)) tensor.definition = std::move(*value);
  }
  tensor.is_of_sizes = is_of_sizes(flow_, tensor);
  if (is_importing && tensor.is_of_sizes && tensor.size_values.empty()) {
    tensor.size_values = find_size_values(*this, tensor).value_or(Dims());
    if (!tensor.size_values.empty()) define_by_size_values(tensor);
  }
  flow_.tensors.push_back(std::move(tensor));
  const Array added = array(TensorId(flow_.tensors.size() - 1));
  const Dims shape = is_importing ? with_plain_ones(*this, added.shape) : added.shape;
  if (shape == added.shape) return added;
  return add({"slice", added.dtype, shape, flow::Indexed{added.id, own_dimensions(added.rank())}});
}

}  // namespace tilesmith
