#include "onnx/structure.h"

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "onnx/import.h"

namespace tilesmith {
namespace {

// These fields are newer than the schema that we compile against.
constexpr int kNodeOverload = 8;
constexpr int kFunctionDefaults = 11;
constexpr int kFunctionOverload = 13;

std::vector<std::string> newer_field(const google::protobuf::UnknownFieldSet& fields, int number) {
  std::vector<std::string> values;
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
      values.push_back(field.length_delimited());
    }
  }
  return values;
}

std::vector<std::string> function_key(const std::string& domain, const std::string& name,
                                      const std::vector<std::string>& overload) {
  return {is_onnx_domain(domain) ? "" : domain, name, overload.empty() ? "" : overload.back()};
}

// Measures a model as it would be with every function inlined, without inlining any.
class InlinedSize {
 public:
  explicit InlinedSize(const Functions& functions) : functions_(functions) {}

  int64_t count(const NodeList& nodes, int depth) {
    check_inlining(depth, 0);
    const auto [known, is_new] = counts_.try_emplace({&nodes, depth}, 0);
    if (!is_new) return known->second;
    for (const onnx::NodeProto& node : nodes) {
      known->second += 1;
      if (const auto* function = functions_.called_by(node)) known->second += count(function->proto->node(), depth + 1);
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) known->second += count(attribute.g().node(), depth + 1);
      }
      check_inlining(depth, known->second);
    }
    return known->second;
  }

 private:
  const Functions& functions_;
  std::map<std::pair<const NodeList*, int>, int64_t> counts_;
};

}  // namespace

bool is_onnx_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::vector<std::string_view> names_read(const onnx::NodeProto& node) {
  std::vector<std::string_view> names(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const onnx::GraphProto& graph = attribute.g();
    std::unordered_set<std::string_view> own;
    for (const auto& input : graph.input()) own.insert(input.name());
    for (const auto& initializer : graph.initializer()) own.insert(initializer.name());
    for (const auto& inner : graph.node()) own.insert(inner.output().begin(), inner.output().end());
    const auto add = [&](std::string_view name) {
      if (!own.contains(name)) names.push_back(name);
    };
    for (const auto& inner : graph.node()) std::ranges::for_each(names_read(inner), add);
    for (const auto& output : graph.output()) add(output.name());
  }
  return names;
}

void check_inlining(int depth, int64_t nodes) {
  if (depth > kMaxNesting) fail("its subgraphs and functions are nested more than {} deep", kMaxNesting);
  if (nodes > kMaxNodes) fail("it has more nodes than the limit of {}", kMaxNodes);
}

std::vector<const onnx::NodeProto*> in_running_order(const NodeList& nodes) {
  std::unordered_map<std::string_view, int> producers;
  for (int n = 0; n < nodes.size(); ++n) {
    for (const std::string& name : nodes[n].output()) {
      if (!name.empty() && !producers.emplace(name, n).second) fail("the value '{}' is computed twice", name);
    }
  }
  enum class Progress { Unseen, Open, Done };
  struct Visit {
    int node;
    std::vector<std::string_view> pending;
  };
  std::vector<Progress> progress(nodes.size(), Progress::Unseen);
  std::vector<Visit> path;
  const auto open = [&](int node) {
    if (progress[node] != Progress::Unseen) return;
    progress[node] = Progress::Open;
    path.push_back({node, names_read(nodes[node])});
    std::ranges::reverse(path.back().pending);
  };
  std::vector<const onnx::NodeProto*> order;
  for (int n = 0; n < nodes.size(); ++n) {
    for (open(n); !path.empty();) {
      Visit& visit = path.back();
      if (visit.pending.empty()) {
        progress[visit.node] = Progress::Done;
        order.push_back(&nodes[visit.node]);
        path.pop_back();
        continue;
      }
      const auto producer = producers.find(visit.pending.back());
      visit.pending.pop_back();
      if (producer == producers.end()) continue;
      if (progress[producer->second] == Progress::Open) fail("its graph has a cycle through '{}'", producer->first);
      open(producer->second);
    }
  }
  return order;
}

Functions::Functions(const onnx::ModelProto& model) {
  for (const onnx::FunctionProto& proto : model.functions()) {
    Function function{&proto};
    for (const std::string& bytes : newer_field(proto.unknown_fields(), kFunctionDefaults)) {
      if (!function.defaults.emplace_back().ParseFromString(bytes)) fail("the function {} is damaged", proto.name());
    }
    const std::vector<std::string> overload = newer_field(proto.unknown_fields(), kFunctionOverload);
    functions_.emplace(function_key(proto.domain(), proto.name(), overload), std::move(function));
  }
  InlinedSize(*this).count(model.graph().node(), 0);
}

const Functions::Function* Functions::called_by(const onnx::NodeProto& node) const {
  if (functions_.empty()) return nullptr;
  const auto found =
      functions_.find(function_key(node.domain(), node.op_type(), newer_field(node.unknown_fields(), kNodeOverload)));
  return found == functions_.end() ? nullptr : &found->second;
}

}  // namespace tilesmith
