// Writes the planned dataflows of a model's cases as the calls, tasks and inner buffers of one program.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/model.h"
#include "tasks/group_task.h"
#include "tasks/program.h"

namespace tilesmith {

// Where the inputs and outputs of one block's dataflow lie. See tasks/block_writer.h.
struct BlockPorts {
  int block = 0;
  std::vector<Argument> inputs = {}, outputs = {};
  std::vector<Need> needs = {};  // the writer adds those of the calls
};

// Calls of one formula get one task, in whichever case they are. Where its sizes vary, its numbers are the bounds and
// its key is that of its family, until choose_regimes() has given it sizes.
class CaseWriter {
 public:
  // The program starts with a buffer for each input of the dataflows, and then for each output. Its origins are nodes
  // of `main`.
  CaseWriter(Program& program, const Graph& main) : program_(program), main_(main) {}

  // Gives the buffer of each storage that is used.
  std::vector<BufferId> write(int size_case, const Graph& graph, const PlannedFlow& planned,
                              BlockPorts* ports = nullptr);

 private:
  // What is known of the case that is being written.
  struct Current {
    int number = 0;
    const Graph* graph = nullptr;
    const PlannedFlow* planned = nullptr;
    BlockPorts* ports = nullptr;
    std::vector<BufferId> buffers;  // by storage, once something uses it
    Dims starts;                    // likewise: where in its buffer it lies
    std::map<TensorId, std::string> names;
    std::vector<IndexCheck> waiting_checks;
  };

  void add_calls();
  void add_call(GroupTask group);
  void add_check(const FlowCheck& indices);
  void bind(StorageId storage, const Argument& place);
  Size has_work(const Dag& dag);
  TaskId task_for(GroupTask& group, int& shift);
  BufferId buffer(StorageId storage);
  Argument argument(const Location& location);

  Program& program_;
  const Graph& main_;
  Current current_;
  std::vector<int> main_nodes_;              // by node of its graph; -1 for one of a branch that the main graph lacks
  std::map<std::string, BufferId> weights_;  // by the name of an initializer that all cases have
  std::unordered_map<std::string, TaskId> tasks_;  // by key
  std::unordered_map<std::string, int> name_counts_;
};

}  // namespace tilesmith
