#include "onnx/body_survey.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "ops/data_sized.h"

namespace tilesmith {
namespace {

using onnx::NodeProto;
using IsData = std::function<bool(const std::string&)>;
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

  void add_graphs_of(const NodeProto& node, const Scope& scope, const IsData& is_data) {
    for (const auto& [name, attribute] : scope.attributes_of(node)) {
      if (attribute->has_g()) add_graph(attribute->g(), scope.for_subgraph(), is_data);
    }
  }

  std::vector<ImportFinding> findings;

 private:
  void add_graph(const onnx::GraphProto& graph, const Scope& scope, const IsData& is_outer_data) {
    Names wanted;
    for (const auto& output : graph.output()) wanted.insert(output.name());
    const std::vector<const NodeProto*> nodes = nodes_behind(wanted, graph.node());
    for (const onnx::TensorProto& weights : graph.initializer()) {
      const OnnxType type = describe_onnx_type(weights.data_type());
      if (type.dtype || !wanted.contains(weights.name())) continue;
      findings.push_back({"weights of the type " + type.name, weights.name()});
    }
    Names data;
    for (const auto& input : graph.input()) data.insert(input.name());
    add_nodes(nodes, scope, std::move(data), is_outer_data);
  }

  void add_call(const NodeProto& node, const Functions::Function& function, const Scope& scope, const IsData& is_data) {
    const onnx::FunctionProto& body = *function.proto;
    Names wanted(body.output().begin(), body.output().end());
    Names data;
    for (int i = 0; i < std::min(body.input_size(), node.input_size()); ++i) {
      if (is_data(node.input(i))) data.insert(body.input(i));
    }
    add_nodes(nodes_behind(wanted, body.node()), scope.for_call(node, function), std::move(data),
              [](const std::string&) { return false; });
  }

  void add_nodes(const std::vector<const NodeProto*>& nodes, const Scope& scope, Names data,
                 const IsData& is_outer_data) {
    check_inlining(scope.depth, nodes_seen_ += std::ssize(nodes));
    const IsData is_data = [&](const std::string& name) { return data.contains(name) || is_outer_data(name); };
    for (const NodeProto* node : nodes) {
      if (const Functions::Function* function = functions_.called_by(*node)) {
        add_call(*node, *function, scope, is_data);
      } else {
        add_operator(*node, scope, is_data);
      }
      const auto is_data_name = [&](std::string_view name) { return is_data(std::string(name)); };
      if (!reads_values(node->op_type()) || std::ranges::none_of(names_read(*node), is_data_name)) continue;
      for (const std::string& output : node->output()) {
        if (!output.empty()) data.insert(output);
      }
    }
  }

  void add_operator(const NodeProto& proto, const Scope& scope, const IsData& is_data) {
    GraphNode node = scope.read_node(proto, source_);
    for (int i = 0; i < proto.input_size() && node.unsupported.empty(); ++i) {
      if (decides_output_size(node.op, i) && is_data(proto.input(i))) node.unsupported = kSizeFromData;
    }
    if (!node.unsupported.empty()) findings.push_back({node.op + ": " + node.unsupported, scope.label(proto)});
    add_graphs_of(proto, scope, is_data);
  }

  const Functions& functions_;
  const TensorSource& source_;
  int64_t nodes_seen_ = 0;
};

}  // namespace

bool reads_values(const std::string& op) { return op != "Shape" && op != "Size" && op != "SequenceLength"; }

std::vector<ImportFinding> survey_bodies(const NodeProto& node, const Scope& scope, const Functions& functions,
                                         const TensorSource& source, const IsData& is_data) {
  Survey survey(functions, source);
  survey.add_graphs_of(node, scope, is_data);
  return std::move(survey.findings);
}

}  // namespace tilesmith
