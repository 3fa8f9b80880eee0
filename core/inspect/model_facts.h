// What a model's file holds, for people: its origin, its nodes and its weights. All text comes from users' files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/model.h"
#include "inspect/fact.h"
#include "tasks/program.h"

namespace tilesmith {

struct ValueSummary {
  int64_t count = 0;
  int64_t zeros = 0;
  int64_t not_finite = 0;  // these count in nothing below
  double low = 0;
  double high = 0;
  double mean = 0;
  double deviation = 0;
  std::vector<int64_t> histogram;  // equal bins from `low` to `high`; no more than an integer type has values there
  std::string first_values;        // "0.5, 1, 2, ..."
};

ValueSummary summarise_values(const TensorData& tensor, int most_bins);
// Of a value for which is_constant() holds. It reads or computes the tensor.
ValueSummary summarise_values(const ImportedModel& model, ValueId constant, int most_bins);
std::vector<Fact> summary_facts(const ValueSummary& summary);

// The constants that a node reads, each once. For a node that makes one from nothing, that one.
std::vector<ValueId> weights_of(const ImportedModel& model, const GraphNode& node);

// Its attributes, inputs and outputs.
std::vector<Fact> node_facts(const ImportedModel& model, const GraphNode& node);

// Its name, or else that of its first output.
std::string node_label(const Graph& graph, const GraphNode& node);

// What a search finds it by, a line each: its operator, its name, and those of its results, its weights and the model's
// inputs that it reads.
std::string node_names(const ImportedModel& model, const GraphNode& node);

// The positions of the nodes with the text among those names, in either case.
std::vector<int> find_nodes(const ImportedModel& model, std::string_view text);

// Empty unless the node is one of Program::fallbacks.
std::string fallback_reason(const Program& program, int node);

// Each operator with its number of nodes, commonest first.
std::vector<std::pair<std::string, int64_t>> operator_counts(const Graph& graph);

struct WeightTotals {
  int64_t values = 0;
  int64_t bytes = 0;
};

// Of the initializers and Constant nodes that nodes read.
WeightTotals weight_totals(const ImportedModel& model);

// Its producer, opsets and properties, its inputs and outputs, and its totals.
std::vector<Fact> model_facts(const ImportedModel& model);

}  // namespace tilesmith
