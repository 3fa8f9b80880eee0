#include "inspect/narrow_types.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "compute/arithmetic_kind.h"
#include "compute/nibble_product.h"
#include "compute/product.h"
#include "graph/model.h"
#include "inspect/node_names.h"
#include "target/dot_products.h"

namespace tilesmith {

std::vector<FloatFallback> float_fallbacks(const Program& program, const Graph* graph) {
  if (graph == nullptr || program.fallbacks.empty()) return {};
  std::vector<double> flops;
  for (const Task& task : program.tasks) flops.push_back(task.dag.flops());
  std::map<int, TaskId> tasks;
  for (const Call& call : program.calls) {
    for (const int node : call.origins) {
      TaskId& kept = tasks[node];
      if (!kept.valid() || flops[call.task.index()] > flops[kept.index()]) kept = call.task;
    }
  }
  std::vector<FloatFallback> named;
  for (const auto& [node, reason] : program.fallbacks) {
    named.push_back({shown_name(*graph, node), graph->nodes.at(node).op, reason,
                     tasks.contains(node) ? program.task(tasks[node]).key : ""});
  }
  return named;
}

std::string to_text(const FloatFallback& fallback) {
  return fmt::format("The {} node '{}' has quantised operands, but multiplies in float32: {}.", fallback.op,
                     fallback.node, fallback.reason);
}

nlohmann::ordered_json to_json(const std::vector<FloatFallback>& fallbacks) {
  using Json = nlohmann::ordered_json;
  Json list = Json::array();
  for (const auto& [node, op, reason, task] : fallbacks) {
    list.push_back({{"node", node}, {"op", op}, {"reason", reason}, {"task", task.empty() ? Json() : Json(task)}});
  }
  return list;
}

const DotProduct* dot_product_for(const Stage& stage, const Target& target) {
  if (match_nibble_product(stage)) return best_dot_product(target, DType::UInt8, DType::Int8);
  const ArithmeticKind kind = arithmetic_of(stage);
  const std::optional<Product> product = match_product(stage);
  if (!product || (kind != ArithmeticKind::Int8 && kind != ArithmeticKind::BFloat16)) return nullptr;
  return best_dot_product(target, product->factors[0].stored_type(), product->factors[1].stored_type());
}

std::string instructions_text(const DotProduct& dot) {
  return std::string(dot.name) + (dot.instructions > 1 ? " + vpaddd" : "");
}

bool peers_may_saturate(const Target& cpu) {
  return cpu.isa != Isa::Neon && !cpu.features.has(CpuFeature::AvxVnni) && !cpu.features.has(CpuFeature::Avx512Vnni);
}

bool peers_may_saturate(const Program& program, const Target& cpu) {
  return peers_may_saturate(cpu) && has_int8_tasks(program);
}

bool has_int8_tasks(const Program& program) {
  return std::ranges::any_of(program.tasks,
                             [](const Task& task) { return arithmetic_of(task.dag) == ArithmeticKind::Int8; });
}

}  // namespace tilesmith
