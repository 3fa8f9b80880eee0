#include "tasks/workload_stage.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include "tasks/workload.h"

namespace tilesmith::syntax {
namespace {

using Kind = Node::Kind;

constexpr size_t kMaxAxes = 16;
// With these, no index can overflow.
constexpr int64_t kMaxConstant = kMaxWorkloadElements;
constexpr int64_t kMaxCoefficient = int64_t{1} << 24;

template <typename Number>
std::optional<Number> number_of(const std::string& text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

std::optional<Affine> combine(const std::string& sign, const Affine& a, const Affine& b) {
  if (sign == "+") return a + b;
  if (sign == "-") return a - b;
  if (sign == "*" && a.is_constant()) return b * a.constant();
  if (!b.is_constant()) return std::nullopt;
  if (sign == "*") return a * b.constant();
  if (!a.is_constant() || b.constant() == 0) return std::nullopt;
  if (sign == "/") return a.constant() / b.constant();
  return sign == "%" ? std::optional<Affine>(a.constant() % b.constant()) : std::nullopt;
}

// The node as a constant plus multiples of axes, if it is one.
std::optional<Affine> affine_of(const Node& node, const Scope& scope, const std::vector<Axis>& axes) {
  std::optional<Affine> result;
  if (node.kind == Kind::Number) {
    if (const auto whole = number_of<int64_t>(node.text); whole && *whole <= kMaxConstant) result = *whole;
  } else if (node.kind == Kind::Name) {
    const auto axis = std::ranges::find(axes, node.text, &Axis::name);
    if (axis != axes.end()) return Affine::variable(static_cast<int>(axis - axes.begin()));
    if (const auto dim = scope.dims.find(node.text); dim != scope.dims.end()) return dim->second;
  } else if (node.kind == Kind::Operator) {
    const auto first = node.operands.size() == 1 ? Affine() : affine_of(node.operands.front(), scope, axes);
    const auto second = first ? affine_of(node.operands.back(), scope, axes) : std::nullopt;
    if (second) result = combine(node.text, *first, *second);
  }
  const auto is_huge = [](const Affine::Term& term) { return std::abs(term.coefficient) > kMaxCoefficient; };
  if (result && (std::abs(result->constant()) > kMaxConstant || std::ranges::any_of(result->terms(), is_huge))) {
    fault(node, "this number is too large");
  }
  return result;
}

bool is_pad(const Node& node) { return node.kind == Kind::Call && node.text == "pad"; }

class Formula {
 public:
  Formula(Scope& scope, const Line& line) : scope_(scope), target_(line.left.front()), body_(line.right.back()) {
    stage_.name = target_.text;
    scope_.require_new(target_);
    for (const Node& axis : target_.operands) stage_.store.indices.emplace_back(add_axis(axis, false));
    if (line.right.size() == 1) return;
    const Node& reducer = line.right.front();
    stage_.reducer = reducer.text == "sum" ? Op::Add : reducer.text == "product" ? Op::Mul : parse_op(reducer.text);
    if (reducer.operands.empty()) fault(reducer, "name the axes to reduce, as in {}(k)", reducer.text);
    for (const Node& axis : reducer.operands) add_axis(axis, true);
  }

  void add() {
    infer_extents();
    stage_.body = value(body_);
    if (stage_.reducer && stage_.body.dtype() == DType::Bool) fault(body_, "convert this to a number to reduce it");
    Shape shape;
    for (size_t d = 0; d < target_.operands.size(); ++d) shape.push_back(stage_.axes[d].extent);
    stage_.store.tensor = scope_.add_tensor(target_, Role::Temporary, stage_.body.dtype(), shape);
    scope_.dag.stages.push_back(stage_);
    if (const auto refusal = verify(scope_.dag)) fault(target_, "{}", refusal->reason);
  }

 private:
  struct Use {  // an affine index that must stay inside its dimension
    const Node* node;
    Affine index;
    int64_t size;
  };

  // An extent is 0 until it is known.
  Affine add_axis(const Node& node, bool reduction) {
    const bool bounded = node.kind == Kind::Operator && node.text == "<";
    const Node& name = bounded ? node.operands.front() : node;
    if (name.kind != Kind::Name) fault(name, "expected an axis, such as i or i < 64");
    scope_.require_new(name);
    if (std::ranges::count(stage_.axes, name.text, &Axis::name) > 0) fault(name, "{} is an axis already", name.text);
    if (stage_.axes.size() == kMaxAxes) fault(name, "a formula has at most {} axes", kMaxAxes);
    axis_nodes_.push_back(&name);
    stage_.axes.push_back({name.text, bounded ? scope_.size(node.operands.back()) : 0, reduction});
    return Affine::variable(static_cast<int>(stage_.axes.size()) - 1);
  }

  std::optional<Affine> affine(const Node& node) const { return affine_of(node, scope_, stage_.axes); }

  TensorId tensor_of(const Node& element) const {
    const auto found = scope_.tensors.find(element.text);
    if (found == scope_.tensors.end()) {
      fault(element, "{0} is not defined above; declare an input as in `input {0}[64, 64]`", element.text);
    }
    const size_t rank = scope_.dag.tensor(found->second).shape.size();
    if (element.operands.size() != rank) {
      fault(element, "{} takes {} indices, not {}", element.text, rank, element.operands.size());
    }
    return found->second;
  }

  void collect_uses(const Node& node, bool padded, std::vector<Use>& uses) const {
    for (size_t d = 0; d < node.operands.size(); ++d) {
      const Node& operand = node.operands[d];
      collect_uses(operand, is_pad(node), uses);
      if (node.kind != Kind::Element) continue;
      const int64_t size = scope_.dag.tensor(tensor_of(node)).shape[d];
      const std::optional<Affine> index = affine(operand);
      if (index && (!padded || operand.kind == Kind::Name)) uses.push_back({&operand, *index, size});
    }
  }

  // The largest extent of `axis` that keeps a use inside its dimension, if its other axes are known.
  std::optional<int64_t> room(const Use& use, int axis) const {
    const int64_t step = use.index.coefficient(axis);
    const Affine rest = use.index - Affine::variable(axis) * step;
    const auto is_unknown = [&](const Affine::Term& term) { return stage_.axes[term.variable].extent == 0; };
    if (step == 0 || std::ranges::any_of(rest.terms(), is_unknown)) return std::nullopt;
    const Interval reach = rest.bounds(stage_.axis_ranges());
    return std::max<int64_t>((step > 0 ? use.size - 1 - reach.high : reach.low) / std::abs(step) + 1, 1);
  }

  void infer_extents() {
    std::vector<Use> uses;
    collect_uses(body_, false, uses);
    for (size_t pass = 0; pass < stage_.axes.size(); ++pass) {
      for (size_t axis = 0; axis < stage_.axes.size(); ++axis) {
        if (stage_.axes[axis].extent == 0) stage_.axes[axis].extent = inferred_extent(uses, static_cast<int>(axis));
      }
    }
    for (size_t axis = 0; axis < stage_.axes.size(); ++axis) {
      if (stage_.axes[axis].extent > 0) continue;
      fault(*axis_nodes_[axis], "nothing gives the extent of {0}; write it here, as in {0} < 64",
            stage_.axes[axis].name);
    }
  }

  int64_t inferred_extent(const std::vector<Use>& uses, int axis) const {
    std::optional<int64_t> alone;
    std::optional<int64_t> least;
    for (const Use& use : uses) {
      const std::optional<int64_t> extent = room(use, axis);
      if (!extent) continue;
      least = std::min(least.value_or(*extent), *extent);
      if (use.node->kind != Kind::Name) continue;
      if (alone && *alone != *extent) {
        fault(*use.node, "{} runs over {} here, but over {} before", use.node->text, *extent, *alone);
      }
      alone = extent;
    }
    return std::min(least.value_or(0), kMaxConstant);
  }

  std::vector<Index> indices(const Node& element, bool padded) {
    const Shape shape = scope_.dag.tensor(tensor_of(element)).shape;
    std::vector<Index> result;
    for (size_t d = 0; d < shape.size(); ++d) {
      const Node& node = element.operands[d];
      if (const std::optional<Affine> index = affine(node)) {
        const Interval reach = index->bounds(stage_.axis_ranges());
        if (!padded && (reach.low < 0 || reach.high >= shape[d])) {
          fault(node, "this index runs from {} to {}, but {} has 0 to {}; pad({}[...], 0) reads zeros outside",
                reach.low, reach.high, element.text, shape[d] - 1, element.text);
        }
        result.emplace_back(*index);
        continue;
      }
      const Expr loaded = value(node, DType::Int64);
      if (!is_integer(loaded.dtype())) fault(node, "an index is a whole number");
      if (padded) fault(node, "inside pad(), an index is a sum of multiples of axes");
      result.emplace_back(Affine(), cast(DType::Int64, loaded));
    }
    return result;
  }

  // Under a reduction the padding gets a stage of its own, which is the form that the schedule rules know.
  Expr padded_load(const Node& call) {
    if (call.operands.size() != 2 || call.operands[0].kind != Kind::Element) fault(call, "write pad(X[i - 1], 0)");
    const TensorId source = tensor_of(call.operands[0]);
    const DType dtype = scope_.dag.tensor(source).dtype;
    const Expr fill = value(call.operands[1], dtype);
    if (fill.as<Literal>() == nullptr) fault(call.operands[1], "the padding is a number");
    const Scalar scalar = fill.as<Literal>()->value;
    const double number = to_double(fill.dtype(), scalar);
    std::vector<Index> at = indices(call.operands[0], true);
    if (!stage_.reducer) return scope_.dag.load_padded(stage_, source, at, number);

    Node name = call.operands[0];
    name.text = fmt::format("{}_padded", name.text);
    while (scope_.tensors.contains(name.text)) name.text += '_';
    Stage copy{.name = name.text};
    Shape shape;
    std::vector<Index> from;
    for (Index& index : at) {
      const Interval reach = index.affine.bounds(stage_.axis_ranges());
      shape.push_back(reach.high - reach.low + 1);
      const Affine axis = copy.add_axis(fmt::format("d{}", from.size()), shape.back());
      copy.store.indices.emplace_back(axis);
      from.emplace_back(axis + reach.low);
      index.affine += -reach.low;
    }
    copy.store.tensor = scope_.add_tensor(name, Role::Temporary, dtype, shape);
    copy.body = scope_.dag.load_padded(copy, source, from, number);
    scope_.dag.stages.push_back(copy);
    return scope_.dag.load(copy.store.tensor, at);
  }

  // Numbers, dims and arithmetic on them have no type of their own, and take that of what they meet.
  bool is_untyped(const Node& node) const {
    if (node.kind == Kind::Name) return node.text == "inf" || scope_.dims.contains(node.text);
    const bool is_arithmetic = node.kind == Kind::Operator && node.text.find_first_of("<>=") == std::string::npos;
    return node.kind == Kind::Number ||
           (is_arithmetic && std::ranges::all_of(node.operands, [&](const Node& part) { return is_untyped(part); }));
  }

  Expr apply(const Node& node, Op op, DType wanted) {
    if (std::ssize(node.operands) != operand_count(op) && node.kind == Kind::Call) {
      fault(node, "{} takes {} values, not {}", node.text, operand_count(op), node.operands.size());
    }
    std::vector<Expr> operands(node.operands.size());
    for (size_t i = 0; i < operands.size(); ++i) {
      const bool is_condition = op == Op::Select && i == 0;
      if (is_untyped(node.operands[i])) continue;
      operands[i] = value(node.operands[i]);
      if (!is_condition) wanted = operands[i].dtype();
    }
    std::string types;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!operands[i]) operands[i] = value(node.operands[i], wanted);
      types += fmt::format("{}{}", i > 0 ? " and " : "", to_string(operands[i].dtype()));
    }
    if (!accepts(op, operands)) fault(node, "{} does not take {}; convert with float32() or int64()", node.text, types);
    if (node.text.starts_with('>')) std::swap(operands[0], operands[1]);
    const Expr result = compute(op, operands);
    return node.text == "!=" ? compute(Op::Not, {result}) : result;
  }

  Expr call(const Node& node, DType wanted) {
    if (is_pad(node)) return padded_load(node);
    if (const std::optional<DType> dtype = parse_dtype(node.text)) {
      if (node.operands.size() != 1) fault(node, "{} takes one value", node.text);
      return cast(*dtype, value(node.operands[0], computed_in(*dtype)));
    }
    if (node.text == "sum" || node.text == "product") {
      fault(node, "a reduction comes straight after the '='; give this one a line of its own");
    }
    const std::optional<Op> op = parse_op(node.text);
    if (!op || *op == Op::Cast || *op == Op::BitCast || *op == Op::MulAdd || *op == Op::Quantize)
      fault(node, "there is no function {}", node.text);
    return apply(node, *op, wanted);
  }

  Expr name(const Node& node, DType wanted) const {
    if (const std::optional<Affine> known = affine(node)) {
      return known->is_constant() ? literal(wanted, static_cast<double>(known->constant())) : axis_value(*known);
    }
    if (node.text == "inf") return literal(wanted, std::numeric_limits<double>::infinity());
    if (scope_.tensors.contains(node.text)) return scope_.dag.load(tensor_of(node), {});
    fault(node, "{0} is not an axis or a dim; put it on the left, or reduce it with sum({0})", node.text);
  }

  Expr value(const Node& node, DType wanted = DType::Float32) {
    static const std::map<std::string, Op> kSigns{{"+", Op::Add},    {"-", Op::Sub},        {"*", Op::Mul},
                                                  {"/", Op::Div},    {"%", Op::Rem},        {"<", Op::Less},
                                                  {">", Op::Less},   {"<=", Op::LessEqual}, {">=", Op::LessEqual},
                                                  {"==", Op::Equal}, {"!=", Op::Equal}};
    switch (node.kind) {
      case Kind::Name: return name(node, wanted);
      case Kind::Element: return scope_.dag.load(tensor_of(node), indices(node, false));
      case Kind::Call: return call(node, wanted);
      case Kind::Operator: return apply(node, node.operands.size() == 1 ? Op::Neg : kSigns.at(node.text), wanted);
      case Kind::Number: break;
    }
    const std::optional<double> number = number_of<double>(node.text);
    if (!number) fault(node, "{} is not a number", node.text);
    return literal(number_of<int64_t>(node.text) || is_float(wanted) ? wanted : DType::Float32, *number);
  }

  Scope& scope_;
  const Node& target_;
  const Node& body_;
  Stage stage_;
  std::vector<const Node*> axis_nodes_;
};

}  // namespace

void Scope::require_new(const Node& name) const {
  if (dims.contains(name.text) || tensors.contains(name.text)) fault(name, "{} is defined already", name.text);
}

int64_t Scope::size(const Node& node) const {
  const std::optional<Affine> value = affine_of(node, *this, {});
  if (!value && node.kind == Kind::Name) fault(node, "{0} has no size; write `dim {0} = 64` above", node.text);
  if (!value || value->constant() < 1) fault(node, "a size is a whole number from 1 to {}", kMaxConstant);
  return value->constant();
}

TensorId Scope::add_tensor(const Node& name, Role role, DType dtype, const Shape& shape) {
  require_new(name);
  double elements = 1;
  for (const int64_t extent : shape) elements *= static_cast<double>(extent);
  if (shape.size() > kMaxAxes || elements > static_cast<double>(kMaxWorkloadElements)) {
    fault(name, "a tensor has at most {} dimensions and {} elements", kMaxAxes, kMaxWorkloadElements);
  }
  return tensors[name.text] = dag.add_tensor({.name = name.text, .role = role, .dtype = dtype, .shape = shape});
}

void add_formula(Scope& scope, const Line& line) { Formula(scope, line).add(); }

}  // namespace tilesmith::syntax
