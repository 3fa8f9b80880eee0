// What a node of a model is called.
#pragma once

#include <string>

#include "graph/model.h"

namespace tilesmith {

// Many files leave their nodes nameless, and name only the values.
inline std::string shown_name(const Graph& graph, int position) {
  const GraphNode& node = graph.nodes.at(static_cast<size_t>(position));
  return node.name.empty() && !node.outputs.empty() && node.outputs[0].valid() ? graph[node.outputs[0]].name
                                                                               : node.name;
}

}  // namespace tilesmith
