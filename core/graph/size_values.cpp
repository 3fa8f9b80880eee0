#include "graph/size_values.h"

#include <algorithm>
#include <map>

#include "base/overloaded.h"
#include "compute/varying.h"
#include "graph/folding.h"
#include "graph/size_element.h"

namespace tilesmith {
namespace {

constexpr int kMostOperations = 1 << 13;
constexpr int kDeepestChain = 32;
constexpr int64_t kLargestReadConstant = 1 << 16;

Size value_at(const Affine& index, const Dims& point) {
  Size value = index.constant();
  for (const auto [axis, coefficient] : index.terms()) value += point[axis] * coefficient;
  return value;
}

Size flat_position(const Dims& indices, const Dims& shape) {
  Size position;
  for (size_t d = 0; d < shape.size(); ++d) position = position * shape[d] + indices[d];
  return position;
}

Dims indices_at(Size position, const Dims& shape) {
  Dims indices(shape.size());
  for (size_t d = shape.size(); d-- > 0;) {
    indices[d] = d == 0 ? position : remainder(position, shape[d]);
    position = floor_div(position, shape[d]);
  }
  return indices;
}

int64_t fixed_or_give_up(const Size& size) {
  if (!size.is_fixed()) throw NoFormula{};
  return size.fixed();
}

// Follows one element back through the definitions. Those behind it may be large, as a Range is.
class Interpreter {
 public:
  explicit Interpreter(const FlowBuilder& builder) : builder_(builder), flow_(builder.flow()) {}

  SizeElement element(const FlowTensor& tensor, const Dims& at, int depth = 0) {
    if (depth > kDeepestChain) throw NoFormula{};
    if (!tensor.size_values.empty()) {
      const Size& value = tensor.size_values.at(fixed_or_give_up(flat_position(at, tensor.shape)));
      const bool is_plain = value.is_fixed() && !is_float(tensor.dtype);
      return is_plain ? SizeElement(tensor.dtype, Scalar{.integer = value.fixed()}) : SizeElement(tensor.dtype, value);
    }
    return match(
        tensor.definition, [](const flow::Given&) -> SizeElement { throw NoFormula{}; },
        [&](const flow::Fixed&) { return of_constant(tensor, at); },
        [&](const flow::Computed& computed) { return of_stages(computed.stages, at, depth); },
        [&](const flow::Reshaped& view) {
          const FlowTensor& source = flow_[view.source];
          return element(source, indices_at(flat_position(at, tensor.shape), source.shape), depth + 1);
        },
        [&](const flow::Indexed& view) {
          Dims indices = view.starts.empty() ? Dims(view.indices.size()) : view.starts;
          for (size_t d = 0; d < indices.size(); ++d) indices[d] += value_at(view.indices[d], at);
          return element(flow_[view.source], indices, depth + 1);
        },
        [&](const flow::Joined& joined) { return of_parts(joined, at, depth); });
  }

 private:
  // One point of a stage.
  struct Point {
    Dims axes;
    int depth = 0;
    std::optional<SizeElement> reduced;
    std::map<const ExprNode*, SizeElement> known;
  };

  bool answer(const Size& condition) const {
    if (builder_.holds(condition)) return true;
    if (builder_.holds(1 - condition)) return false;
    throw NoFormula{};
  }

  SizeElement of_constant(const FlowTensor& tensor, const Dims& at) {
    if (!is_at_hand(tensor) || tensor.size().high() > kLargestReadConstant) throw NoFormula{};
    const int64_t position = fixed_or_give_up(flat_position(at, tensor.shape));
    auto found = constants_.find(&tensor);
    if (found == constants_.end()) found = constants_.emplace(&tensor, tensor.as<flow::Fixed>()->value()).first;
    if (position < 0 || position >= found->second.size()) throw NoFormula{};
    return {tensor.dtype, read_scalar(tensor.dtype, found->second.bytes().data(), position)};
  }

  SizeElement of_parts(const flow::Joined& joined, Dims at, int depth) {
    for (const TensorId id : joined.parts) {
      const Size& length = flow_[id].shape[joined.axis];
      if (answer(less(at[joined.axis], length))) return element(flow_[id], at, depth + 1);
      at[joined.axis] -= length;
    }
    throw NoFormula{};
  }

  SizeElement of_stages(const std::vector<Stage>& stages, const Dims& at, int depth) {
    if (stages.size() != 1 || stages[0].ordered || !stages[0].store.guards.empty()) throw NoFormula{};
    const Stage& stage = stages[0];
    Dims reductions;
    for (size_t a = 0; a < stage.axes.size(); ++a) {
      const Axis& axis = stage.axes[a];
      if (axis.reduction != (a >= at.size())) throw NoFormula{};
      if (axis.reduction) reductions.emplace_back(fixed_or_give_up(axis.size()));
    }
    for (size_t d = 0; d < at.size(); ++d) {
      const Index& index = stage.store.indices[d];
      if (index.loaded || index.affine != Affine::variable(static_cast<int>(d))) throw NoFormula{};
    }
    std::optional<SizeElement> result;
    for (int64_t step = 0; step < count_of(reductions).fixed(); ++step) {
      Point point{at, depth};
      std::ranges::copy(indices_at(step, reductions), std::back_inserter(point.axes));
      const SizeElement term = value(stage.body, point);
      result = result ? SizeElement::apply(builder_, *stage.reducer, stage.body.dtype(), {{*result, term}}) : term;
    }
    Point end{at, depth, result};
    return stage.epilogue ? value(stage.epilogue, end) : result.value();
  }

  SizeElement of_load(const Load& load, DType dtype, Point& point) {
    for (const Guard& guard : load.access.guards) {
      const Size position = value_at(guard.value, point.axes);
      if (!answer(at_most(0, position)) || !answer(less(position, guard.size()))) return {dtype, load.fill};
    }
    const FlowTensor& source = flow_[load.access.tensor];
    Dims indices;
    for (const Index& index : load.access.indices) {
      Size position = value_at(index.affine, point.axes);
      if (index.loaded) {
        position += value(index.loaded, point).whole();
        position = builder_.least(builder_.greatest(position, 0), source.shape[indices.size()] - 1);
      }
      indices.push_back(position);
    }
    return element(source, indices, point.depth + 1);
  }

  SizeElement value(const Expr& expr, Point& point) {
    if (const auto found = point.known.find(expr.node()); found != point.known.end()) return found->second;
    if (++operations_ > kMostOperations) throw NoFormula{};
    const DType dtype = expr.dtype();
    const SizeElement result = match(
        expr.node()->content, [&](const Literal& literal) { return SizeElement(dtype, literal.value); },
        [&](const AxisValue& axis) { return SizeElement(dtype, value_at(axis.value, point.axes) + axis.varying); },
        [&](const Load& load) { return of_load(load, dtype, point); },
        [&](const Reduced&) { return point.reduced.value(); },
        [&](const Apply& apply) {
          std::vector<SizeElement> operands;
          for (const Expr& operand : apply.operands) operands.push_back(value(operand, point));
          return SizeElement::apply(builder_, apply.op, dtype, operands);
        });
    return point.known.emplace(expr.node(), result).first->second;
  }

  const FlowBuilder& builder_;
  const Dataflow& flow_;
  std::map<const FlowTensor*, TensorData> constants_;
  int operations_ = 0;
};

TensorData constant_of(DType dtype, const Shape& shape, const Shape& values) {
  Bytes bytes(values.size() * byte_size(dtype));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    write_scalar(dtype, bytes.data(), i, cast(dtype, size_value(values[i])).as<Literal>()->value);
  }
  return {dtype, shape, std::move(bytes)};
}

}  // namespace

bool has_formulas(const FlowTensor& tensor) {
  if (!is_fixed(tensor.shape)) return true;
  if (const auto* view = tensor.as<flow::Indexed>()) return !view->starts.empty();
  const auto* computed = tensor.as<flow::Computed>();
  return computed != nullptr && std::ranges::any_of(computed->stages, [](const Stage& each) { return varies(each); });
}

bool is_of_sizes(const Dataflow& flow, const FlowTensor& tensor) {
  if (tensor.as<flow::Given>() != nullptr || tensor.as<flow::Fixed>() != nullptr) return false;
  bool reads_sizes = false;
  for (const TensorId id : tensor.operands()) {
    if (!flow[id].is_of_sizes && flow[id].as<flow::Fixed>() == nullptr) return false;
    reads_sizes |= flow[id].is_of_sizes;
  }
  return reads_sizes || has_formulas(tensor);
}

std::optional<Dims> find_size_values(const FlowBuilder& builder, const FlowTensor& tensor) {
  if (!is_fixed(tensor.shape) || tensor.size().fixed() > kMostSizeValues || is_storage(tensor.dtype)) {
    return std::nullopt;
  }
  Interpreter interpreter(builder);
  Dims values;
  try {
    for (int64_t i = 0; i < tensor.size().fixed(); ++i) {
      values.push_back(interpreter.element(tensor, indices_at(i, tensor.shape)).whole());
    }
  } catch (const NoFormula&) {
    return std::nullopt;
  } catch (const UserError&) {  // a formula overflows, or is too long
    return std::nullopt;
  }
  return values;
}

std::optional<Size> find_size_value(const FlowBuilder& builder, const FlowTensor& tensor, int64_t position) {
  try {
    return Interpreter(builder).element(tensor, indices_at(position, tensor.shape)).whole();
  } catch (const NoFormula&) {
    return std::nullopt;
  } catch (const UserError&) {
    return std::nullopt;
  }
}

void define_by_size_values(FlowTensor& tensor) {
  const Shape shape = fixed_shape(tensor.shape);
  tensor.is_of_sizes = !is_fixed(tensor.size_values);
  if (!tensor.is_of_sizes) {
    const Shape values = fixed_shape(std::exchange(tensor.size_values, {}));
    tensor.definition = flow::Fixed{[value = constant_of(tensor.dtype, shape, values)] { return value; }};
    return;
  }
  Stage stage{.name = tensor.name = "sizes"};
  const Indices at = cover(stage, tensor.shape);
  const Strides strides = row_major_strides(shape);
  Affine position;
  for (size_t d = 0; d < at.size(); ++d) position.add(at[d], strides[d]);
  Expr value = size_value(tensor.size_values.back());
  for (int64_t i = std::ssize(tensor.size_values) - 2; i >= 0; --i) {
    if (tensor.size_values[i] == tensor.size_values[i + 1]) continue;
    const Expr is_reached = compute(Op::LessEqual, {axis_value(position), size_value(i)});
    value = select(is_reached, size_value(tensor.size_values[i]), value);
  }
  stage.body = cast(tensor.dtype, value);
  tensor.definition = flow::Computed{{std::move(stage)}};
}

}  // namespace tilesmith
