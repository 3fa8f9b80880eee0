// A model or a task as boxes and arrows, for a viewer to lay out. All text is plain, and comes from users' files.
#pragma once

#include <string>
#include <vector>

#include "graph/model.h"
#include "inspect/fact.h"
#include "tasks/program.h"

namespace tilesmith {

struct Diagram {
  struct Node {
    enum class Kind { Input, Output, Constant, Operation };

    Kind kind = Kind::Operation;
    std::string title;   // an operator, a task's name, a stage's or a tensor's
    std::string detail;  // a node's name, a call's operators, a stage's formula or a tensor's type
    std::vector<Fact> attributes;
    std::vector<std::string> tasks;  // the keys of the tasks that compute it; none if it is a view or was folded
    std::vector<int> calls;          // their positions in Program::calls
    std::string unsupported;         // why it cannot be computed
    int origin = -1;                 // its position in Graph::nodes, if it stands for one of those
    std::string fallback = {};       // why it multiplies in float32, though it is quantised
    std::string names = {};          // what else a search finds it by
  };
  struct Edge {
    int from = 0;  // positions in `nodes`
    int to = 0;
    std::string label;  // the tensor's type and shape
  };
  // A Loop, a Scan or an If that runs decide, which is its last node, with the nodes of its graphs.
  struct Body {
    int first = 0;
    int end = 0;
    std::string title;  // "Loop, 12 trips"
  };

  std::vector<Node> nodes;  // each after those that it reads
  std::vector<Edge> edges;
  std::vector<Body> bodies = {};  // each after those inside it
};

// The nodes as the file has them. Weights, and nodes that only compute constants, are attributes of their readers.
// Loops have their trips at `sizes`, or else typical ones.
Diagram imported_diagram(const ImportedModel& model, const Program& program, const SizeValues& sizes = {});

// A node for each call, and one where a call reads a buffer that several have written. Where sizes vary, give
// both of these one run, from program_at().
Diagram fused_diagram(const Program& program);

// A node for each argument and stage.
Diagram task_diagram(const Task& task);

}  // namespace tilesmith
