#include "inspect/model_facts.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <set>

#include "inspect/units.h"

namespace tilesmith {
namespace {

constexpr int64_t kMostValuesShown = 12;
constexpr size_t kLongestProperty = 400;

std::string first_values(const TensorData& tensor) {
  std::vector<std::string> texts;
  for (int64_t i = 0; i < std::min(tensor.size(), kMostValuesShown); ++i) {
    texts.push_back(is_float(tensor.dtype())          ? fmt::format("{:.6g}", tensor.real_at(i))
                    : tensor.dtype() == DType::UInt64 ? fmt::to_string(tensor.values<uint64_t>()[i])
                                                      : fmt::to_string(tensor.integer_at(i)));
  }
  if (tensor.size() > kMostValuesShown) texts.emplace_back("...");
  return fmt::to_string(fmt::join(texts, ", "));
}

// Float32 is most of what there is, and is read without a call for each element.
template <typename Function>
void for_each_value(const TensorData& tensor, Function function) {
  if (tensor.dtype() == DType::Float32) return void(std::ranges::for_each(tensor.values<float>(), function));
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) function(tensor.real_at(i));
}

bool contains(std::string_view text, std::string_view part) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return part.empty() || !std::ranges::search(text, part, {}, lower, lower).empty();
}

std::string port_text(const ImportedModel& model, ValueId value) {
  const std::string& name = model.graph[value].name;
  const auto open = std::ranges::find(model.unbound, name, &UnboundSize::input);
  const bool is_declared = open != model.unbound.end() && open->axis >= 0;
  return fmt::format("{}: {}", name, is_declared ? open->declared : model.type_text(value));
}

}  // namespace

ValueSummary summarise_values(const TensorData& tensor, int most_bins) {
  ValueSummary summary{.count = tensor.size(), .first_values = first_values(tensor)};
  double low = HUGE_VAL, high = -HUGE_VAL;
  long double sum = 0;
  for_each_value(tensor, [&](double value) {
    if (!std::isfinite(value)) return void(++summary.not_finite);
    summary.zeros += value == 0 ? 1 : 0;
    low = std::min(low, value);
    high = std::max(high, value);
    sum += value;
  });
  if (summary.not_finite == summary.count) return summary;
  const auto finite = static_cast<long double>(summary.count - summary.not_finite);
  summary.low = low;
  summary.high = high;
  summary.mean = static_cast<double>(sum / finite);

  // Each bin of integers holds equally many of them, or the histogram would look like a comb.
  const long double range = static_cast<long double>(high) - low;
  const bool is_whole = !is_float(tensor.dtype());
  const long double width = is_whole ? std::ceil((range + 1) / most_bins) : range > 0 ? range / most_bins : 1;
  const int bins = is_whole    ? static_cast<int>(std::min<long double>(range / width + 1, most_bins))
                   : range > 0 ? most_bins
                               : 1;
  summary.histogram.resize(static_cast<size_t>(bins));
  long double squares = 0;
  for_each_value(tensor, [&](double value) {
    if (!std::isfinite(value)) return;
    const long double wide = value;
    ++summary.histogram[std::min(static_cast<size_t>((wide - low) / width), summary.histogram.size() - 1)];
    squares += (wide - summary.mean) * (wide - summary.mean);
  });
  summary.deviation = static_cast<double>(std::sqrt(squares / finite));
  return summary;
}

ValueSummary summarise_values(const ImportedModel& model, ValueId constant, int most_bins) {
  return summarise_values(model.flow[model.graph[constant].tensor].as<flow::Fixed>()->value(), most_bins);
}

std::vector<Fact> summary_facts(const ValueSummary& summary) {
  if (summary.count == 0) return {{"Values", "none"}};
  std::vector<Fact> facts{{"Values", summary.first_values}};
  if (summary.count <= kMostValuesShown) return facts;
  if (!summary.histogram.empty()) {
    facts.push_back({"Range", fmt::format("{:.6g} to {:.6g}", summary.low, summary.high)});
    facts.push_back({"Mean", fmt::format("{:.4g}, deviation {:.4g}", summary.mean, summary.deviation)});
  }
  facts.push_back({"Zeros", fmt::format("{} of {}", summary.zeros, summary.count)});
  if (summary.not_finite > 0) facts.push_back({"Not finite", fmt::to_string(summary.not_finite)});
  return facts;
}

std::vector<ValueId> weights_of(const ImportedModel& model, const GraphNode& node) {
  std::vector<ValueId> weights;
  for (const ValueId value : node.inputs.empty() ? node.outputs : node.inputs) {
    if (value.valid() && model.is_constant(value) && std::ranges::count(weights, value) == 0) weights.push_back(value);
  }
  return weights;
}

std::vector<Fact> node_facts(const ImportedModel& model, const GraphNode& node) {
  std::vector<Fact> facts;
  for (const auto& [name, value] : node.attributes) facts.push_back({name, attribute_text(value)});
  const auto add_values = [&](const std::vector<ValueId>& values, std::string_view side) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (!values[i].valid()) continue;
      facts.push_back({fmt::format("{} {}", side, i),
                       port_text(model, values[i]) + (model.is_constant(values[i]) ? ", constant" : "")});
    }
  };
  add_values(node.inputs, "input");
  add_values(node.outputs, "output");
  return facts;
}

std::string node_label(const Graph& graph, const GraphNode& node) {
  return node.name.empty() && !node.outputs.empty() && node.outputs[0].valid() ? graph[node.outputs[0]].name
                                                                               : node.name;
}

std::string node_names(const ImportedModel& model, const GraphNode& node) {
  const Graph& graph = model.graph;
  std::string names = node.op + '\n' + node.name;
  for (const ValueId output : node.outputs) {
    if (output.valid()) names += '\n' + graph[output].name;
  }
  for (const ValueId input : node.inputs) {
    if (input.valid() && (graph[input].producer < 0 || model.is_constant(input))) names += '\n' + graph[input].name;
  }
  return names;
}

std::vector<int> find_nodes(const ImportedModel& model, std::string_view text) {
  std::vector<int> found;
  for (int position = 0; position < std::ssize(model.graph.nodes); ++position) {
    if (contains(node_names(model, model.graph.nodes[position]), text)) found.push_back(position);
  }
  return found;
}

std::string fallback_reason(const Program& program, int node) {
  const auto found = std::ranges::find(program.fallbacks, node, &Fallback::node);
  return found == program.fallbacks.end() ? "" : found->reason;
}

std::vector<std::pair<std::string, int64_t>> operator_counts(const Graph& graph) {
  std::map<std::string, int64_t> counts;
  for (const GraphNode& node : graph.nodes) ++counts[node.op];
  std::vector<std::pair<std::string, int64_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string, int64_t>::second);
  return sorted;
}

WeightTotals weight_totals(const ImportedModel& model) {
  const Graph& graph = model.graph;
  std::set<ValueId> seen(graph.inputs.begin(), graph.inputs.end());
  WeightTotals totals;
  for (const GraphNode& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (!id.valid() || !model.is_constant(id) || !seen.insert(id).second) continue;
      if (graph[id].producer >= 0 && graph.nodes[graph[id].producer].op != "Constant") continue;
      const FlowTensor& tensor = model.flow[graph[id].tensor];
      totals.values += tensor.size().high();
      totals.bytes += ceil_div(tensor.size().high() * traits_of(tensor.dtype).bits, 8);
    }
  }
  return totals;
}

std::vector<Fact> model_facts(const ImportedModel& model) {
  std::vector<Fact> facts;
  if (!model.producer.empty()) facts.push_back({"Producer", model.producer});
  std::vector<std::string> words;
  for (const auto& [domain, version] : model.opsets) words.push_back(fmt::format("{} {}", domain, version));
  if (!words.empty()) facts.push_back({"Opsets", fmt::to_string(fmt::join(words, ", "))});
  for (const auto& [name, value] : model.properties) {
    facts.push_back({name, value.size() > kLongestProperty ? value.substr(0, kLongestProperty) + "..." : value});
  }
  for (const ValueId input : model.graph.inputs) facts.push_back({"Input", port_text(model, input)});
  for (const ValueId output : model.graph.outputs) facts.push_back({"Output", port_text(model, output)});
  for (const SizeVariable& size : model.variables) {
    facts.push_back({"Size", fmt::format("{}: {} to {}", size.name, size.low, size.high)});
  }
  const WeightTotals weights = weight_totals(model);
  facts.push_back(
      {"Weights", fmt::format("{} values, {}", weights.values, bytes_text(static_cast<double>(weights.bytes)))});
  words.clear();
  for (const auto& [op, count] : operator_counts(model.graph)) words.push_back(fmt::format("{} {}", count, op));
  facts.push_back(
      {"Nodes", fmt::format("{}{}{}", model.graph.nodes.size(), words.empty() ? "" : ": ", fmt::join(words, ", "))});
  return facts;
}

}  // namespace tilesmith
