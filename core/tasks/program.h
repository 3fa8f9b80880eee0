// A model or a named workload as tasks, calls and buffers: all that tuning and export see.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compute/dag.h"

namespace tilesmith {

using TaskId = Id<struct TaskTag>;
using BufferId = Id<struct BufferTag>;

// One distinct fused subgraph.
struct Task {
  std::string key;   // structural_key(dag)
  std::string name;  // for people: "conv 3x3 64>64 56x56 +add +relu"
  Dag dag;
  std::vector<std::string> ops;  // the type of each ONNX node that one call computes
  int64_t weight = 0;            // the number of calls
};

struct Buffer {
  enum class Kind {
    Input,   // the caller's: dense and row-major
    Output,  // likewise; later calls may read it
    Constant,
    Temporary,  // part of the planned workspace
  };

  std::string name;
  Kind kind = Kind::Temporary;
  DType dtype = DType::Float32;
  Shape shape;
  // A constant's value. It is computed on each call, so that only one large weight need be in memory at a time.
  std::function<TensorData()> value;

  int64_t bytes() const { return element_count(shape) * byte_size(dtype); }
};

struct Argument {
  BufferId buffer;
  int64_t offset = 0;  // in elements; the task's tensor has the strides
};

// Indices that come from data. Kernels clamp them, and a run reports one that is not `allowed`.
struct IndexCheck {
  std::string node;  // for people: "the Gather node 'embedding'"
  Argument indices;  // Int32 or Int64
  Shape shape;
  Strides strides;
  Interval allowed;
};

struct Call {
  TaskId task;
  std::vector<Argument> arguments;  // follows Dag::arguments(); a Role::Constant tensor gets a constant buffer
  std::vector<int> origins;         // the nodes of the imported graph that this call computes
  bool keeps_subnormals = false;    // otherwise they are flushed to zero, which some cores need to stay fast
  std::vector<IndexCheck> checks;   // made before it runs
};

// A node that reads quantised operands, and multiplies them in float32.
struct Fallback {
  int node = 0;  // of the imported graph
  std::string reason;
};

struct Program {
  std::string name;
  std::vector<Task> tasks;
  std::vector<Buffer> buffers;
  std::vector<Call> calls;        // in the order in which they run; several may write disjoint parts of a buffer
  std::vector<BufferId> inputs;   // in the model's order
  std::vector<BufferId> outputs;  // likewise, and all distinct
  std::vector<Fallback> fallbacks = {};

  const Task& task(TaskId id) const { return tasks.at(id.index()); }
  const Buffer& buffer(BufferId id) const { return buffers.at(id.index()); }
};

}  // namespace tilesmith
