#include "onnx/body_survey.h"

#include <algorithm>
#include <set>
#include <string_view>

namespace tilesmith {
namespace {

using onnx::NodeProto;
using Names = std::set<std::string_view>;

// Adds what they read to `wanted`.
std::vector<const NodeProto*> nodes_behind(Names& wanted, const NodeList& nodes) {
  const auto is_wanted = [&](const std::string& name) { return !name.empty() && wanted.contains(name); };
  std::vector<const NodeProto*> order = in_running_order(nodes);
  std::ranges::reverse(order);
  std::vector<const NodeProto*> needed;
  for (const NodeProto* node : order) {
    if (std::ranges::none_of(node->output(), is_wanted)) continue;
    needed.push_back(node);
    for (const std::string_view name : names_read(*node)) wanted.insert(name);
  }
  std::ranges::reverse(needed);
  return needed;
}

class Survey {
 public:
  Survey(const Functions& functions, const TensorSource& source) : functions_(functions), source_(source) {}

  void add_graphs_of(const NodeProto& node, const Scope& scope) {
    for (const auto& [name, attribute] : scope.attributes_of(node)) {
      if (attribute->has_g()) add_graph(attribute->g(), scope.for_subgraph());
    }
  }

  std::vector<ImportFinding> findings;

 private:
  void add_graph(const onnx::GraphProto& graph, const Scope& scope) {
    Names wanted;
    for (const auto& output : graph.output()) wanted.insert(output.name());
    const std::vector<const NodeProto*> nodes = nodes_behind(wanted, graph.node());
    for (const onnx::TensorProto& weights : graph.initializer()) {
      const OnnxType type = describe_onnx_type(weights.data_type());
      if (type.dtype || !wanted.contains(weights.name())) continue;
      findings.push_back({"weights of the type " + type.name, weights.name(), true});
    }
    add_nodes(nodes, scope);
  }

  void add_nodes(const std::vector<const NodeProto*>& nodes, const Scope& scope) {
    check_inlining(scope.depth, nodes_seen_ += std::ssize(nodes));
    for (const NodeProto* proto : nodes) {
      if (const Functions::Function* function = functions_.called_by(*proto)) {
        Names wanted(function->proto->output().begin(), function->proto->output().end());
        add_nodes(nodes_behind(wanted, function->proto->node()), scope.for_call(*proto, *function));
        continue;
      }
      const GraphNode node = scope.read_node(*proto, source_);
      if (!node.unsupported.empty()) findings.push_back({node.op + ": " + node.unsupported, scope.label(*proto), true});
      add_graphs_of(*proto, scope);
    }
  }

  const Functions& functions_;
  const TensorSource& source_;
  int64_t nodes_seen_ = 0;
};

}  // namespace

std::vector<ImportFinding> survey_bodies(const NodeProto& node, const Scope& scope, const Functions& functions,
                                         const TensorSource& source) {
  Survey survey(functions, source);
  survey.add_graphs_of(node, scope);
  return std::move(survey.findings);
}

}  // namespace tilesmith
