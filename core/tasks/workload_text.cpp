#include "tasks/workload_text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "tasks/workload_stage.h"

namespace tilesmith {
namespace {

using syntax::fault;
using syntax::Line;
using syntax::Node;
using syntax::Scope;
using NamedExtents = std::map<std::string, int64_t>;

bool is_tensor(const Node& node) { return node.kind == Node::Kind::Element || node.kind == Node::Kind::Name; }

void add_dim(Scope& scope, const Line& line, const NamedExtents& overrides) {
  const Node& name = line.left.back();
  if (line.left.size() != 2 || name.kind != Node::Kind::Name || line.right.size() != 1)
    fault(name, "write `dim n = 64`");
  scope.require_new(name);
  const auto given = overrides.find(name.text);
  const int64_t size = given != overrides.end() ? given->second : scope.size(line.right.front());
  if (size < 1 || size > kMaxWorkloadElements) fault(name, "{} cannot be {}", name.text, size);
  scope.dims[name.text] = size;
}

void add_argument(Scope& scope, const Line& line, Role role) {
  const Node& tensor = line.left.back();
  if (line.left.size() > 3 || !line.right.empty() || tensor.kind != Node::Kind::Element) {
    fault(tensor, "write `{0} A[64, 64]` or `{0} int64 A[64]`, one to a line", line.left.front().text);
  }
  const std::optional<DType> dtype = line.left.size() == 3 ? parse_dtype(line.left[1].text) : DType::Float32;
  if (!dtype) {
    std::vector<std::string_view> names;
    for (const TypeTraits& type : all_types()) names.push_back(type.name);
    fault(line.left[1], "the types are {}", fmt::join(names, ", "));
  }
  Shape shape;
  for (const Node& size : tensor.operands) shape.push_back(scope.size(size));
  scope.add_tensor(tensor, role, *dtype, shape);
}

void mark_output(Scope& scope, const Line& line) {
  const Node& name = line.left.back();
  if (line.left.size() != 2 || name.kind != Node::Kind::Name || !line.right.empty()) fault(name, "write `output C`");
  const auto found = scope.tensors.find(name.text);
  Tensor* tensor = found == scope.tensors.end() ? nullptr : &scope.dag.tensors[found->second.index()];
  if (tensor == nullptr || tensor->role == Role::Input || tensor->role == Role::Constant) {
    fault(name, "no formula above defines {}", name.text);
  }
  tensor->role = Role::Output;
}

void add_line(Scope& scope, const Line& line, const NamedExtents& overrides) {
  const Node& first = line.left.front();
  const std::string word = first.kind == Node::Kind::Name ? first.text : "";
  if (word == "dim") return add_dim(scope, line, overrides);
  if (word == "input") return add_argument(scope, line, Role::Input);
  if (word == "const") return add_argument(scope, line, Role::Constant);
  if (word == "output") return mark_output(scope, line);
  if (line.left.size() != 1 || line.right.empty() || !is_tensor(first)) {
    fault(first, "a line starts with dim, input, const or output, or is a formula such as C[i] = A[i] + B[i]");
  }
  syntax::add_formula(scope, line);
}

Dag dag_of(std::string_view text, const std::string& file, const NamedExtents& overrides) {
  Scope scope;
  for (const Line& line : syntax::parse_lines(text)) add_line(scope, line, overrides);
  Dag& dag = scope.dag;
  if (dag.stages.empty()) throw syntax::Fault{{}, "there is no formula, such as C[i, j] = sum(k) A[i, k] * B[k, j]"};
  for (const auto& given : overrides) {
    if (scope.dims.contains(given.first)) continue;
    throw UserError(fmt::format("{} has no dim '{}'", file, given.first), UserError::Kind::Usage);
  }
  for (const Stage& stage : dag.stages) {
    const TensorId result = stage.store.tensor;
    const bool is_read = std::ranges::any_of(dag.stages, [&](const Stage& other) { return other.reads(result); });
    if (!is_read) dag.tensors[result.index()].role = Role::Output;
  }
  return dag;
}

}  // namespace

Workload parse_workload(std::string_view text, const std::string& file, const NamedExtents& dims) {
  try {
    return {.name = std::filesystem::path(file).stem().string(), .dag = dag_of(text, file, dims)};
  } catch (const syntax::Fault& error) {
    throw WorkloadTextError(file, error.place.line, error.place.column, error.text);
  }
}

}  // namespace tilesmith
