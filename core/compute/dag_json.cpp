// A stage's expressions are one flat list of nodes, each naming earlier ones by position. Equal nodes are written
// once, so the text does not depend on which parts happened to be shared in memory.
#include "compute/dag_json.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/hash.h"
#include "base/overloaded.h"
#include "compute/varying.h"

namespace tilesmith {
namespace {

using nlohmann::json;

constexpr std::array<std::string_view, 5> kRoles = {"input", "constant", "output", "temporary", "table"};
constexpr std::array<std::string_view, 7> kSizeSteps = {"", "", "+", "*", "/", "min", "max"};  // by SizeStep::Kind
constexpr size_t kMostSizeSteps = 2000;
constexpr size_t kMostNodes = 10'000;  // walks of an expression recurse

// JSON has no infinities or NaN, so those are strings.
json scalar_json(DType dtype, Scalar value) {
  if (dtype == DType::UInt64) return static_cast<uint64_t>(value.integer);
  if (!is_float(dtype)) return value.integer;
  const double real = to_double(dtype, value);
  if (std::isnan(real)) return "nan";
  return std::isfinite(real) ? json(real) : json(fmt::to_string(real));
}

Scalar read_scalar_json(DType dtype, const json& value) {
  if (!is_float(dtype)) return {.integer = value.get<int64_t>()};
  return make_scalar(dtype,
                     value.is_string() ? std::strtod(value.get<std::string>().c_str(), nullptr) : value.get<double>());
}

// [constant, axis, coefficient, axis, coefficient, ...]
json affine_json(const Affine& affine) {
  std::vector<int64_t> numbers{affine.constant()};
  for (const auto [axis, coefficient] : affine.terms()) numbers.insert(numbers.end(), {axis, coefficient});
  return numbers;
}

Affine read_affine(const json& numbers) {
  Affine affine = numbers.at(0).get<int64_t>();
  for (size_t i = 1; i < numbers.size(); i += 2) {
    const int axis = numbers.at(i).get<int>();
    if (affine.coefficient(axis) != 0) fail("an index names an axis twice");
    affine.add(Affine::variable(axis), numbers.at(i + 1).get<int64_t>());
  }
  return affine;
}

using Variables = std::vector<SizeVariable>;

// A formula is its steps: a constant as a number, a variable as [NUMBER], and an operation by its name.
json size_json(const Size& size) {
  json steps = json::array();
  for (const auto [kind, value] : size.steps()) {
    steps.push_back(kind == SizeStep::Kind::Constant   ? json(value)
                    : kind == SizeStep::Kind::Variable ? json::array({value})
                                                       : json(kSizeSteps.at(static_cast<size_t>(kind))));
  }
  return steps;
}

Size read_size(const json& stored, const Variables& variables) {
  if (stored.size() > kMostSizeSteps) fail("a size has more than {} steps", kMostSizeSteps);
  std::vector<SizeStep> steps;
  for (const json& step : stored) {
    if (!step.is_string()) {
      steps.push_back(step.is_array() ? SizeStep{SizeStep::Kind::Variable, step.at(0).get<int64_t>()}
                                      : SizeStep{SizeStep::Kind::Constant, step.get<int64_t>()});
      continue;
    }
    const auto kind = std::ranges::find(kSizeSteps, step.get<std::string>());
    if (kind == kSizeSteps.end() || kind->empty()) fail("{} is not an operation on sizes", step.dump());
    steps.push_back({static_cast<SizeStep::Kind>(kind - kSizeSteps.begin())});
  }
  return Size::of(steps, variables);
}

// A fixed size has no such field, so that its key is what it was before sizes could vary.
json with_varying(json object, const Size& varying) {
  if (!varying.is_fixed()) object["varying"] = size_json(varying);
  return object;
}

Size read_varying(const json& object, const Variables& variables) {
  if (!object.contains("varying")) return {};
  Size size = read_size(object["varying"], variables);
  if (size.is_fixed()) fail("{} does not vary", object["varying"].dump());
  return size;
}

template <typename T>
T known(const std::optional<T>& value, const json& name) {
  if (!value) fail("{} is not a known name", name.dump());
  return *value;
}

DType read_dtype(const json& name) { return known(parse_dtype(name.get<std::string>()), name); }

Op read_op(const json& name) { return known(parse_op(name.get<std::string>()), name); }

class NodeWriter {
 public:
  size_t add(const Expr& expr) {
    visit(expr, [&](const Expr& part) {
      json node = node_json(part);
      const auto [place, added] = by_text_.try_emplace(node.dump(), nodes_.size());
      if (added) nodes_.push_back(std::move(node));
      positions_[part.node()] = place->second;
    });
    return positions_.at(expr.node());
  }

  json access_json(const Access& access) {
    json result = {{"tensor", access.tensor.value}, {"indices", json::array()}};
    for (const Index& index : access.indices) {
      json affine = affine_json(index.affine);
      result["indices"].push_back(
          index.loaded ? json{{"affine", affine}, {"loaded", positions_.at(index.loaded.node())}} : affine);
    }
    for (const Guard& guard : access.guards) {
      result["guards"].push_back(
          with_varying({{"value", affine_json(guard.value)}, {"extent", guard.extent}}, guard.varying));
    }
    return result;
  }

  const json& nodes() const { return nodes_; }

 private:
  json node_json(const Expr& part) {
    json node = match(
        part.node()->content,
        [&](const Literal& constant) { return json{{"literal", scalar_json(part.dtype(), constant.value)}}; },
        [&](const AxisValue& axis) { return with_varying({{"axis", affine_json(axis.value)}}, axis.varying); },
        [&](const Reduced&) { return json{{"reduced", true}}; },
        [&](const Load& load) {
          json result{{"load", access_json(load.access)}};
          if (!load.access.guards.empty()) result["fill"] = scalar_json(part.dtype(), load.fill);
          return result;
        },
        [&](const Apply& apply) {
          json result{{"op", to_string(apply.op)}};
          for (const Expr& operand : apply.operands) result["of"].push_back(positions_.at(operand.node()));
          return result;
        });
    node["dtype"] = to_string(part.dtype());
    return node;
  }

  json nodes_ = json::array();
  std::map<std::string, size_t> by_text_;
  std::unordered_map<const ExprNode*, size_t> positions_;
};

class NodeReader {
 public:
  NodeReader(const json& nodes, const Variables& variables) : variables_(variables) {
    if (nodes.size() > kMostNodes) fail("a stage has more than {} nodes", kMostNodes);
    for (const json& node : nodes) nodes_.push_back(read_node(node));
  }

  Expr at(const json& position) const {
    if (position.get<size_t>() >= nodes_.size()) fail("the node {} is used before it is defined", position.dump());
    return nodes_[position.get<size_t>()];
  }

  Access read_access(const json& stored) const {
    Access access{TensorId(stored.at("tensor").get<int>())};
    for (const json& index : stored.at("indices")) {
      access.indices.push_back(index.is_object() ? Index(read_affine(index.at("affine")), at(index.at("loaded")))
                                                 : Index(read_affine(index)));
    }
    for (const json& guard : stored.value("guards", json::array())) {
      access.guards.push_back(
          {read_affine(guard.at("value")), guard.at("extent").get<int64_t>(), read_varying(guard, variables_)});
    }
    return access;
  }

 private:
  Expr read_node(const json& node) const {
    const DType dtype = read_dtype(node.at("dtype"));
    if (node.contains("literal")) return literal(dtype, read_scalar_json(dtype, node["literal"]));
    if (node.contains("axis")) {
      return Expr({DType::Int64, AxisValue{read_affine(node["axis"]), read_varying(node, variables_)}});
    }
    if (node.contains("reduced")) return reduced(dtype);
    if (node.contains("load")) {
      return Expr({dtype, Load{read_access(node["load"]), read_scalar_json(dtype, node.value("fill", json(0)))}});
    }
    const Op op = read_op(node.at("op"));
    std::vector<Expr> operands;
    for (const json& position : node.at("of")) operands.push_back(at(position));
    if (!accepts(op, operands) || (op == Op::BitCast && !can_bit_cast(operands[0].dtype(), dtype)) ||
        (op == Op::Quantize && !can_quantize_to(dtype))) {
      fail("{} has the wrong operands", to_string(op));
    }
    // Built as stored: folding literals here would change the key.
    const DType result =
        op == Op::Cast || op == Op::BitCast || op == Op::Quantize ? dtype : compute(op, operands).dtype();
    return Expr({result, Apply{op, std::move(operands)}});
  }

  const Variables& variables_;
  std::vector<Expr> nodes_;
};

json tensor_json(const Tensor& tensor, bool with_names) {
  json result = {{"role", kRoles.at(static_cast<size_t>(tensor.role))},
                 {"dtype", to_string(tensor.dtype)},
                 {"shape", tensor.shape},
                 {"strides", tensor.strides}};
  if (with_names) result["name"] = tensor.name;
  if (tensor.shared) result["shared"] = true;
  for (const Size& size : tensor.varying_shape) result["varying_shape"].push_back(size_json(size));
  for (const Size& size : tensor.varying_strides) result["varying_strides"].push_back(size_json(size));
  for (size_t d = 0; !with_names && d < tensor.shape.size(); ++d) {
    if (tensor.shape[d] == 1) result["strides"][d] = 0;  // such a stride means nothing
  }
  // An argument's values are only what its trials run on, so they stay out of the key.
  for (int64_t i = 0; (with_names || tensor.role == Role::Table) && i < tensor.table.size(); ++i) {
    result["values"].push_back(scalar_json(tensor.dtype, read_scalar(tensor.dtype, tensor.table.bytes().data(), i)));
  }
  return result;
}

Tensor read_tensor(const json& stored, const Variables& variables) {
  const auto role = std::ranges::find(kRoles, stored.at("role").get<std::string>());
  if (role == kRoles.end()) fail("{} is not a role", stored["role"].dump());
  Tensor tensor{stored.at("name").get<std::string>(), static_cast<Role>(role - kRoles.begin()),
                read_dtype(stored.at("dtype")), stored.at("shape").get<Shape>(), stored.at("strides").get<Strides>()};
  tensor.shared = stored.value("shared", false);
  for (const json& size : stored.value("varying_shape", json::array())) {
    tensor.varying_shape.push_back(read_size(size, variables));
  }
  for (const json& size : stored.value("varying_strides", json::array())) {
    tensor.varying_strides.push_back(read_size(size, variables));
  }
  if (tensor.role == Role::Table || stored.contains("values")) {
    const json& values = stored.at("values");
    const int64_t count = std::ssize(values);
    Bytes bytes(count * byte_size(tensor.dtype));
    for (int64_t i = 0; i < count; ++i) {
      write_scalar(tensor.dtype, bytes.data(), i, read_scalar_json(tensor.dtype, values.at(i)));
    }
    tensor.table = {tensor.dtype, count == element_count(tensor.shape) ? tensor.shape : Shape{count}, std::move(bytes)};
  }
  return tensor;
}

json stage_json(const Stage& stage, bool with_names) {
  json result = {{"axes", json::array()}};
  if (with_names) result["name"] = stage.name;
  for (const Axis& axis : stage.axes) {
    json& stored = result["axes"].emplace_back(with_varying({{"extent", axis.extent}}, axis.varying));
    if (with_names) stored["name"] = axis.name;
    if (axis.reduction) stored["reduction"] = true;
  }
  NodeWriter writer;
  result["body"] = writer.add(stage.body);
  if (stage.reducer) result["reducer"] = to_string(*stage.reducer);
  if (stage.epilogue) result["epilogue"] = writer.add(stage.epilogue);
  if (stage.ordered) result["ordered"] = true;
  for (const Index& index : stage.store.indices) {
    if (index.loaded) writer.add(index.loaded);
  }
  result["store"] = writer.access_json(stage.store);
  result["nodes"] = writer.nodes();
  return result;
}

Stage read_stage(const json& stored, const Variables& variables) {
  const NodeReader nodes(stored.at("nodes"), variables);
  Stage stage{.name = stored.at("name").get<std::string>(),
              .store = nodes.read_access(stored.at("store")),
              .body = nodes.at(stored.at("body")),
              .ordered = stored.value("ordered", false)};
  for (const json& axis : stored.at("axes")) {
    stage.axes.push_back({axis.at("name").get<std::string>(), axis.at("extent").get<int64_t>(),
                          axis.value("reduction", false), read_varying(axis, variables)});
  }
  if (stored.contains("reducer")) stage.reducer = read_op(stored["reducer"]);
  if (stored.contains("epilogue")) stage.epilogue = nodes.at(stored["epilogue"]);
  return stage;
}

json whole_json(const Dag& dag, bool with_names) {
  json result = {{"tensors", json::array()}, {"stages", json::array()}};
  for (const Tensor& tensor : dag.tensors) result["tensors"].push_back(tensor_json(tensor, with_names));
  for (const Stage& stage : dag.stages) result["stages"].push_back(stage_json(stage, with_names));
  for (const auto& [number, name, low, high, typical] : size_variables(dag)) {
    json& stored =
        result["sizes"].emplace_back(json{{"number", number}, {"low", low}, {"high", high}, {"typical", typical}});
    if (with_names) stored["name"] = name;
  }
  return result;
}

SizeVariable read_variable(const json& stored) {
  SizeVariable variable{stored.at("number").get<int>(), stored.at("name").get<std::string>(),
                        stored.at("low").get<int64_t>(), stored.at("high").get<int64_t>(),
                        stored.at("typical").get<int64_t>()};
  if (variable.number < 0 || variable.number >= kMostSizeVariables || variable.low < 0 ||
      variable.typical < variable.low || variable.typical > variable.high || variable.high > kLargestSizeVariable) {
    fail("the size '{}' has a number or a value out of range", variable.name);
  }
  return variable;
}

}  // namespace

json dag_to_json(const Dag& dag) { return whole_json(dag, true); }

Dag dag_from_json(const json& stored) {
  Dag dag;
  try {
    Variables variables;
    for (const json& size : stored.value("sizes", json::array())) variables.push_back(read_variable(size));
    for (const json& tensor : stored.at("tensors")) dag.tensors.push_back(read_tensor(tensor, variables));
    for (const json& stage : stored.at("stages")) dag.stages.push_back(read_stage(stage, variables));
  } catch (const json::exception& error) {
    const std::string_view what = error.what();  // "[json.exception.KIND] CAUSE"
    fail("malformed compute DAG: {}", what.substr(what.find(' ') + 1));
  } catch (const UserError& error) {
    fail("malformed compute DAG: {}", error.what());
  }
  if (const auto fault = verify(dag)) fail("malformed compute DAG: {}", fault->reason);
  return dag;
}

std::string structural_key(const Dag& dag) { return digest(whole_json(dag, false).dump()); }

}  // namespace tilesmith
