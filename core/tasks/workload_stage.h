// Gives one formula of a workload's text its meaning. Faults throw syntax::Fault.
#pragma once

#include <map>
#include <string>

#include "compute/dag.h"
#include "tasks/workload_syntax.h"

namespace tilesmith::syntax {

// What the lines so far have defined.
struct Scope {
  Dag dag;
  std::map<std::string, int64_t> dims;
  std::map<std::string, TensorId> tensors;

  void require_new(const Node& name) const;
  // Evaluates arithmetic on numbers and dims.
  int64_t size(const Node& node) const;
  TensorId add_tensor(const Node& name, Role role, DType dtype, const Shape& shape);
};

template <typename... Args>
[[noreturn]] void fault(const Node& node, fmt::format_string<Args...> format, Args&&... args) {
  throw Fault{node.place, fmt::format(format, std::forward<Args>(args)...)};
}

// Adds the tensor that `line` defines, as a temporary, and the stages that fill it.
void add_formula(Scope& scope, const Line& line);

}  // namespace tilesmith::syntax
