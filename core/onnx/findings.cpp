#include "onnx/findings.h"

#include <set>
#include <tuple>

#include "onnx/unsupported_list.h"

namespace tilesmith {
namespace {

struct Needed {
  std::vector<bool> nodes;
  std::vector<bool> values;
};

Needed needed_parts(const Graph& graph, const std::multimap<ValueId, ValueId>& dependences) {
  Needed needed{std::vector<bool>(graph.nodes.size()), std::vector<bool>(graph.values.size())};
  for (std::vector<ValueId> pending = graph.outputs; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (!value.valid() || needed.values[value.index()]) continue;
    needed.values[value.index()] = true;
    for (auto [read, end] = dependences.equal_range(value); read != end; ++read) pending.push_back(read->second);
    const int node = graph[value].producer;
    if (node < 0 || needed.nodes[node]) continue;
    needed.nodes[node] = true;
    pending.insert(pending.end(), graph.nodes[node].inputs.begin(), graph.nodes[node].inputs.end());
  }
  return needed;
}

}  // namespace

void Findings::add_inputs_to_fix(int node, const std::vector<std::string>& names) {
  for (const std::string& name : names) inputs_to_fix_.emplace(node, name);
}

std::vector<std::string> Findings::conclude(ImportedModel& model) const {
  const Needed needed = needed_parts(model.graph, dependences_);
  UnsupportedList unsupported;
  UnsupportedList left_out;
  std::set<std::tuple<std::string, std::string, bool>> seen;
  for (const auto& [finding, node, value] : entries_) {
    const bool counts = node >= 0 ? needed.nodes[node] : !value.valid() || needed.values[value.index()];
    // A body that is lowered in part is surveyed too.
    if (!seen.emplace(finding.cause, finding.place, counts).second && finding.is_surveyed) continue;
    if (counts) unsupported.add(finding.cause, finding.place);
    if (!counts) left_out.add("unsupported parts that no output needs are left out", finding.place);
  }
  model.unsupported = unsupported.lines();
  for (const std::string& line : left_out.lines()) model.notices.push_back(line);
  for (size_t node = 0; node < needed.nodes.size(); ++node) {
    if (!needed.nodes[node]) model.graph.nodes[node].unsupported.clear();
  }
  std::erase_if(model.flow.checks, [&](const FlowCheck& check) { return !needed.nodes[check.node]; });

  std::set<std::string> names;
  for (const auto& [node, name] : inputs_to_fix_) {
    if (needed.nodes[node]) names.insert(name);
  }
  return {names.begin(), names.end()};
}

}  // namespace tilesmith
