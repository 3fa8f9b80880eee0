// What an import could not do, and which of it matters: a node or a value counts only if an output needs it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/model.h"

namespace tilesmith {

struct ImportFinding {
  std::string cause;
  std::string place;  // the node or value that has it
  bool is_surveyed = false;
};

class Findings {
 public:
  void add(ImportFinding finding) { entries_.push_back({std::move(finding)}); }  // it always counts
  void add_for_node(int node, ImportFinding finding) { entries_.push_back({std::move(finding), node}); }
  void add_for_value(ValueId value, ImportFinding finding) { entries_.push_back({std::move(finding), -1, value}); }
  // The node could be lowered if these inputs of the model were fixed.
  void add_inputs_to_fix(int node, const std::vector<std::string>& names);
  // Besides the inputs of its node: the condition that chose its branch, say.
  void add_dependence(ValueId value, ValueId on) { dependences_.emplace(value, on); }

  // Lists what counts in `unsupported` and the rest in `notices`, and drops the run-time checks of nodes that do not.
  // Returns the inputs to fix for those that do.
  std::vector<std::string> conclude(ImportedModel& model) const;

 private:
  struct Entry {
    ImportFinding finding;
    int node = -1;
    ValueId value;
  };

  std::vector<Entry> entries_;
  std::multimap<int, std::string> inputs_to_fix_;
  std::multimap<ValueId, ValueId> dependences_;
};

}  // namespace tilesmith
