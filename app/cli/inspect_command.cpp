// `inspect`: what an ONNX file holds. It needs neither a store nor a model that is complete.
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "inspect/model_facts.h"
#include "opening.h"
#include "terminal.h"

namespace tilesmith::cli {
namespace {

constexpr int kBins = 48;

Json json_of(const ImportedModel& model, ValueId value) {
  if (!value.valid()) return nullptr;
  const TensorId tensor = model.graph[value].tensor;
  Json json{{"name", model.graph[value].name},
            {"dtype", tensor.valid() ? Json(to_string(model.flow[tensor].dtype)) : Json()},
            {"shape", tensor.valid() ? Json(bound_shape(model.flow[tensor].shape)) : Json()},
            {"constant", model.is_constant(value)}};
  if (!tensor.valid() || is_fixed(model.flow[tensor].shape)) return json;
  for (const Size& size : model.flow[tensor].shape)
    json["dims"].push_back(size.is_fixed() ? Json() : Json(size.text()));
  return json;
}

Json json_of(const ImportedModel& model, const std::vector<ValueId>& values) {
  Json list = Json::array();
  for (const ValueId value : values) list.push_back(json_of(model, value));
  return list;
}

Json json_of(const Attribute& attribute) {
  return std::visit(
      [&]<typename T>(const T& value) -> Json {
        if constexpr (std::is_same_v<T, TensorData> || std::is_same_v<T, OpaqueAttribute>) {
          return attribute_text(attribute);
        } else {
          return value;
        }
      },
      attribute);
}

Json node_json(const Model& opened, int position, bool with_weights) {
  const ImportedModel& model = *opened.imported;
  const GraphNode& node = model.graph.nodes[position];
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json json{{"name", node.name},
            {"op", node.op},
            {"attributes", Json::object()},
            {"inputs", json_of(model, node.inputs)},
            {"outputs", json_of(model, node.outputs)},
            {"unsupported", or_null(node.unsupported)},
            {"fallback", or_null(fallback_reason(opened.program, position))}};
  for (const auto& [name, value] : node.attributes) json["attributes"][name] = json_of(value);
  if (!with_weights) return json;
  json["weights"] = Json::array();
  for (const ValueId weight : weights_of(model, node)) {
    const ValueSummary summary = summarise_values(model, weight, kBins);
    json["weights"].push_back({{"name", model.graph[weight].name},
                               {"count", summary.count},
                               {"zeros", summary.zeros},
                               {"not_finite", summary.not_finite},
                               {"low", summary.low},
                               {"high", summary.high},
                               {"mean", summary.mean},
                               {"deviation", summary.deviation},
                               {"histogram", summary.histogram}});
  }
  return json;
}

Json model_json(const ImportedModel& model) {
  const auto object_of = [](const auto& pairs) {
    Json object = Json::object();
    for (const auto& [name, value] : pairs) object[name] = value;
    return object;
  };
  const WeightTotals weights = weight_totals(model);
  return {{"producer", model.producer},
          {"opsets", object_of(model.opsets)},
          {"properties", object_of(model.properties)},
          {"inputs", json_of(model, model.graph.inputs)},
          {"outputs", json_of(model, model.graph.outputs)},
          {"weight_count", weights.values},
          {"weight_bytes", weights.bytes},
          {"operators", object_of(operator_counts(model.graph))},
          {"unsupported", model.unsupported}};
}

// Only an empty bin is blank.
std::string histogram_text(const std::vector<int64_t>& bins) {
  constexpr std::string_view kLevels = " .:-=+*#%@";
  const int64_t most = std::ranges::max(bins);
  std::string text;
  for (const int64_t count : bins) text += kLevels[ceil_div(count * (std::ssize(kLevels) - 1), most)];
  return "|" + text + "|";
}

void print_facts(const std::vector<Fact>& facts) {
  Table table({"", ""});
  for (const Fact& fact : facts) table.add({fact.name, fact.value});
  for (const std::string& line : table.lines(std::string::npos)) print_result(line);
}

void print_node(const Model& opened, int position) {
  const ImportedModel& model = *opened.imported;
  const GraphNode& node = model.graph.nodes[position];
  std::vector<Fact> facts{{node.op, node_label(model.graph, node)}};
  const auto add = [&](const std::vector<Fact>& more, const std::string& indent) {
    for (const Fact& fact : more) {
      if (!fact.value.empty()) facts.push_back({indent + fact.name, fact.value});
    }
  };
  add({{"unsupported", node.unsupported}, {"in float32", fallback_reason(opened.program, position)}}, "  ");
  add(node_facts(model, node), "  ");
  for (const ValueId weight : weights_of(model, node)) {
    const ValueSummary summary = summarise_values(model, weight, kBins);
    const std::vector<Fact> figures = summary_facts(summary);
    add({{"weights", model.graph[weight].name}}, "  ");
    add(figures, "    ");
    if (figures.size() > 1 && summary.histogram.size() > 1)
      add({{"Histogram", histogram_text(summary.histogram)}}, "    ");
  }
  print_facts(facts);
}

void print_nodes(const ImportedModel& model) {
  Table table({"operator", "node", "output", "type"});
  for (const GraphNode& node : model.graph.nodes) {
    Lines start{node.op, node.name};
    for (const ValueId output : node.outputs) {
      if (!output.valid()) continue;
      start.insert(start.end(), {model.graph[output].name, model.type_text(output)});
      table.add(std::exchange(start, Lines(2)));
    }
  }
  for (const std::string& line : table.lines(std::string::npos)) print_result(line);
}

void print_model(const Model& opened) {
  const ImportedModel& model = *opened.imported;
  std::vector<Fact> facts = model_facts(model);
  for (const std::string& line : model.unsupported) facts.push_back({"Unsupported", line});
  for (const Fallback& fallback : opened.program.fallbacks) {
    facts.push_back(
        {"In float32", node_label(model.graph, model.graph.nodes.at(fallback.node)) + ": " + fallback.reason});
  }
  print_facts(facts);
}

}  // namespace

int inspect_command(const Arguments& arguments) {
  const ModelPtr opened = open_as_it_is(arguments);
  if (!opened->imported) misuse("{} is no ONNX file; `tilesmith tasks --formulas` describes it", opened->name());
  const ImportedModel& model = *opened->imported;
  const bool searches = !arguments.node.empty();
  const std::vector<int> nodes = searches || arguments.all ? find_nodes(model, arguments.node) : std::vector<int>();
  if (searches && nodes.empty())
    fail("{} has no node, operator or tensor with '{}' in its name", model.path, arguments.node);
  if (!model.unbound.empty()) print_notice(arguments, "Shapes that wait for --dim or --shape are shown as ?.");
  if (arguments.json) {
    Json json = model_json(model);
    json["nodes"] = Json::array();
    for (const int position : nodes) json["nodes"].push_back(node_json(*opened, position, searches));
    print_json(json);
  } else if (searches) {
    for (const int position : nodes) {
      if (position != nodes.front()) print_result("\n");
      print_node(*opened, position);
    }
  } else {
    print_model(*opened);
    if (arguments.all) print_result("\n");
    if (arguments.all) print_nodes(model);
  }
  return 0;
}

}  // namespace tilesmith::cli
