#include "compute/printer.h"

#include <fmt/ranges.h>

#include <unordered_map>

#include "base/overloaded.h"

namespace tilesmith {
namespace {

// Shared parts are written out at each use, so a long one is cut short lest the text grow exponentially.
constexpr size_t kLongestPart = 2000;

struct Text {
  std::string text;
  int precedence = 9;

  std::string at_least(int needed) const { return precedence < needed ? "(" + text + ")" : text; }
};

Text infix(const Text& a, std::string_view symbol, const Text& b, int precedence) {
  return {fmt::format("{} {} {}", a.at_least(precedence), symbol, b.at_least(precedence + 1)), precedence};
}

Text application(Op op, DType dtype, const std::vector<Text>& operands) {
  switch (op) {
    case Op::Neg: return {"-" + operands[0].at_least(9), 4};
    case Op::Mul: return infix(operands[0], "*", operands[1], 3);
    case Op::Div: return infix(operands[0], "/", operands[1], 3);
    case Op::Add: return infix(operands[0], "+", operands[1], 2);
    case Op::Sub: return infix(operands[0], "-", operands[1], 2);
    case Op::Equal: return infix(operands[0], "==", operands[1], 1);
    case Op::Less: return infix(operands[0], "<", operands[1], 1);
    case Op::LessEqual: return infix(operands[0], "<=", operands[1], 1);
    case Op::BitCast: return {fmt::format("bit_cast<{}>({})", to_string(dtype), operands[0].text)};
    case Op::Quantize:
      return {fmt::format("quantize<{}>({}, {})", to_string(dtype), operands[0].text, operands[1].text)};
    default: break;
  }
  std::vector<std::string> texts;
  for (const Text& operand : operands) texts.push_back(operand.text);
  return {fmt::format("{}({})", op == Op::Cast ? to_string(dtype) : to_string(op), fmt::join(texts, ", "))};
}

std::string guards_text(const Access& access, std::span<const std::string> names) {
  std::vector<std::string> texts;
  for (const Guard& guard : access.guards) {
    texts.push_back(fmt::format("0 <= {} < {}", to_text(guard.value, names), guard.size()));
  }
  return fmt::format("{}", fmt::join(texts, " and "));
}

}  // namespace

std::string to_text(const Affine& affine, std::span<const std::string> variable_names) {
  std::string text;
  const auto append = [&](bool negative, const std::string& part) {
    text += text.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ");
    text += part;
  };
  for (const auto [variable, coefficient] : affine.terms()) {
    const std::string& name = variable_names[variable];
    append(coefficient < 0, std::abs(coefficient) == 1 ? name : fmt::format("{}*{}", std::abs(coefficient), name));
  }
  if (affine.constant() != 0 || text.empty())
    append(affine.constant() < 0, fmt::to_string(std::abs(affine.constant())));
  return text;
}

std::string to_text(DType dtype, Scalar value) {
  if (dtype == DType::Bool) return fmt::to_string(value.integer != 0);
  if (dtype == DType::Float32) return fmt::to_string(value.real);
  if (is_float(dtype)) return fmt::to_string(to_double(dtype, value));
  return dtype == DType::UInt64 ? fmt::to_string(static_cast<uint64_t>(value.integer)) : fmt::to_string(value.integer);
}

std::string to_text(const Dag& dag, const Access& access, std::span<const std::string> axis_values) {
  std::vector<std::string> indices;
  for (const Index& index : access.indices) {
    std::string text = to_text(index.affine, axis_values);
    if (index.loaded) text = (text == "0" ? "" : text + " + ") + to_text(dag, index.loaded, axis_values);
    indices.push_back(std::move(text));
  }
  return fmt::format("{}[{}]", dag.tensor(access.tensor).name, fmt::join(indices, ", "));
}

std::string to_text(const Dag& dag, const Expr& expr, std::span<const std::string> axis_values,
                    std::string_view reduction) {
  std::unordered_map<const ExprNode*, Text> texts;
  visit(expr, [&](const Expr& part) {
    Text text = match(
        part.node()->content, [&](const Literal& constant) { return Text{to_text(part.dtype(), constant.value)}; },
        [&](const Reduced&) { return Text{std::string(reduction)}; },
        [&](const AxisValue& axis) {
          const std::string position = to_text(axis.value, axis_values);
          if (axis.varying == 0) return Text{position, 2};
          return Text{(position == "0" ? "" : position + " + ") + axis.varying.text(), 2};
        },
        [&](const Load& load) {
          const std::string element = to_text(dag, load.access, axis_values);
          if (load.access.guards.empty()) return Text{element};
          return Text{fmt::format("{} if {} else {}", element, guards_text(load.access, axis_values),
                                  to_text(part.dtype(), load.fill)),
                      0};
        },
        [&](const Apply& apply) {
          std::vector<Text> operands;
          for (const Expr& operand : apply.operands) operands.push_back(texts[operand.node()]);
          return application(apply.op, part.dtype(), operands);
        });
    if (text.text.size() > kLongestPart) text.text.replace(kLongestPart, std::string::npos, "...");
    texts[part.node()] = std::move(text);
  });
  return texts[expr.node()].text;
}

std::string to_text(const Tensor& tensor) {
  return fmt::format("{}: {}[{}]", tensor.name, to_string(tensor.dtype), dims_text(tensor.dims()));
}

std::string to_text(const Dag& dag, const Stage& stage) {
  std::vector<std::string> names;
  std::vector<std::string> reductions;
  for (const Axis& axis : stage.axes) {
    names.push_back(axis.name);
    if (axis.reduction) reductions.push_back(axis.name);
  }
  std::string value = to_text(dag, stage.body, names);
  if (stage.reducer) {
    const Op op = *stage.reducer;
    const std::string_view word = op == Op::Add ? "sum" : op == Op::Mul ? "product" : to_string(op);
    value = fmt::format("{}({}) {}", word, fmt::join(reductions, ", "), value);
  }
  if (stage.epilogue) value = to_text(dag, stage.epilogue, names, "(" + value + ")");
  if (!stage.store.guards.empty()) value += ", where " + guards_text(stage.store, names);
  return to_text(dag, stage.store, names) + " = " + value;
}

std::string to_text(const Dag& dag) {
  std::string text;
  for (const TensorId id : dag.arguments()) {
    const Tensor& tensor = dag.tensor(id);
    const char* role = tensor.role == Role::Input ? "input" : tensor.role == Role::Constant ? "const" : "output";
    text += fmt::format("{} {}\n", role, to_text(tensor));
  }
  for (const Stage& stage : dag.stages) text += to_text(dag, stage) + "\n";
  return text;
}

}  // namespace tilesmith
