#include "peers/matching.h"

#include <cctype>
#include <optional>
#include <string_view>

namespace tilesmith {
namespace {

using NodesByName = std::map<std::string, int, std::less<>>;

// A node's name outranks a value's.
NodesByName nodes_by_name(const Graph& graph) {
  NodesByName nodes;
  int counted = 0;  // ONNX Runtime calls a nameless node by its place among those that are not constants
  for (int position = 0; position < std::ssize(graph.nodes); ++position) {
    const GraphNode& node = graph.nodes[position];
    if (node.op == "Constant") continue;
    nodes.try_emplace(node.name.empty() ? fmt::format("{}_{}", node.op, counted) : node.name, position);
    ++counted;
  }
  for (const GraphValue& value : graph.values) {
    if (value.producer >= 0) nodes.try_emplace(value.name, value.producer);
  }
  return nodes;
}

// The longest known name that `name` starts with, as whole words.
std::optional<int> node_named(std::string_view name, const NodesByName& nodes) {
  if (constexpr std::string_view kFused = "fused "; name.starts_with(kFused)) name.remove_prefix(kFused.size());
  for (size_t length = name.size(); length > 0; --length) {
    if (length < name.size() && std::isalnum(static_cast<unsigned char>(name[length])) != 0) continue;
    if (const auto found = nodes.find(name.substr(0, length)); found != nodes.end()) return found->second;
  }
  return std::nullopt;
}

}  // namespace

std::map<std::string, double> shares_by_task(const std::vector<PeerKernel>& kernels, const Graph& graph,
                                             const Program& program) {
  std::vector<double> flops;
  for (const Task& task : program.tasks) flops.push_back(task.dag.flops());
  // Of the tasks that compute part of a node, or of a fused kernel, the one with the most work stands for it.
  const auto keep_heavier = [&](TaskId& kept, TaskId other) {
    if (other.valid() && (!kept.valid() || flops[other.index()] > flops[kept.index()])) kept = other;
  };
  std::vector<TaskId> tasks(graph.nodes.size());
  for (const Call& call : program.calls) {
    for (const int origin : call.origins) keep_heavier(tasks.at(origin), call.task);
  }

  const NodesByName nodes = nodes_by_name(graph);
  double total = 0;
  for (const PeerKernel& kernel : kernels) total += kernel.seconds;
  std::map<std::string, double> shares;
  for (const PeerKernel& kernel : kernels) {
    TaskId task;
    for (const std::string& name : kernel.names) {
      if (const std::optional<int> node = node_named(name, nodes)) keep_heavier(task, tasks[*node]);
    }
    if (task.valid() && kernel.seconds > 0) shares[program.task(task).key] += kernel.seconds / total;
  }
  return shares;
}

}  // namespace tilesmith
