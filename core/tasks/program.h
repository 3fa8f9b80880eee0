// A model or a named workload as tasks, calls and buffers: all that tuning and export see.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "compute/dag.h"

namespace tilesmith {

using TaskId = Id<struct TaskTag>;
using BufferId = Id<struct BufferTag>;
struct ControlPlan;

// One distinct fused subgraph.
struct Task {
  std::string key;   // structural_key(dag)
  std::string name;  // for people: "conv 3x3 64>64 56x56 +add +relu"
  Dag dag;
  std::vector<std::string> ops;  // the type of each ONNX node that one call computes
  int64_t weight = 0;            // the number of calls

  // Where sizes vary, a call runs only at some, and not at the task's own. This many runs of the task at its own sizes
  // stand for one call, on average over the typical sizes.
  double share = 1;
  // Tasks of one formula that are tuned at different sizes are regimes, and have the same family. Else it is empty.
  std::string family = {};

  double runs() const { return static_cast<double>(weight) * share; }
};

struct Buffer {
  enum class Kind {
    Input,   // the caller's: dense and row-major
    Output,  // likewise; later calls may read it
    Constant,
    Temporary,  // part of the planned workspace
    State,      // the instance keeps it between runs: see Program::states
  };

  std::string name;
  Kind kind = Kind::Temporary;
  DType dtype = DType::Float32;
  Shape shape;
  // A constant's value. It is computed on each call, so that only one large weight need be in memory at a time.
  std::function<TensorData()> value;
  Dims varying = {};  // the shape's formulas, if it has any; `shape` is then the bound

  Dims dims() const { return varying.empty() ? dims_of(shape) : varying; }
  int64_t bytes() const { return element_count(shape) * byte_size(dtype); }
};

struct Argument {
  BufferId buffer;
  int64_t offset = 0;  // in elements; the task's tensor has the strides
  Size varying = {};   // added to it; 0 unless it varies

  Size start() const { return varying + offset; }
};

// Indices that come from data. Kernels clamp them, and a run reports one that is not `allowed`.
struct IndexCheck {
  std::string node;  // for people: "the Gather node 'embedding'"
  Argument indices;  // Int32 or Int64
  Shape shape;
  Strides strides;
  Interval allowed;
  // If one of those three varies, these are all their formulas, and the numbers are the bounds.
  Dims varying_shape = {}, varying_strides = {}, varying_allowed = {};  // the last is low and high
};

struct Call {
  TaskId task;
  std::vector<Argument> arguments;  // follows Dag::arguments(); a Role::Constant tensor gets a constant buffer
  std::vector<int> origins;         // the nodes of the imported graph that this call computes
  bool keeps_subnormals = false;    // otherwise they are flushed to zero, which some cores need to stay fast
  std::vector<IndexCheck> checks;   // made before it runs
  int size_case = 0;                // it runs in this one of Program::cases, if there are any,
  Size when = 1;                    // and there at the sizes that meet this condition: those of its regime
  int block = 0;                    // of its case, if there is a Program::control
  int shift = 0;                    // it gives its task's only variable the value of the one so many places further on
};

// A node that reads quantised operands, and multiplies them in float32.
struct Fallback {
  int node = 0;  // of the imported graph
  std::string reason;
};

// The runs whose sizes meet one condition. Formulas in its calls and temporaries mean nothing in other runs.
struct ProgramCase {
  Size when;                        // no two hold at once, and a run that meets none is refused
  std::vector<SizeCheck> checks;    // a run that fails one is refused; the first, if the case has no calls
  std::vector<Dims> output_shapes;  // follows Program::outputs
  std::vector<Dims> state_shapes;   // follows Program::states: each one's shape after the run
};

// An output that the instance keeps, and feeds to an input in the next run. Neither is among the caller's tensors.
struct ProgramState {
  BufferId past;     // named after the input, and with its shape in Buffer::dims()
  BufferId present;  // named after the output
  // If so, the two are one memory, with the row-major strides of the bound of `present`, and a run only appends to it.
  // Otherwise each is dense at its shape of the run, and they change places after a run that succeeds.
  bool in_place = false;
};

struct Program {
  std::string name;
  std::vector<Task> tasks;
  std::vector<Buffer> buffers;
  std::vector<Call> calls;        // in the order in which they run; several may write disjoint parts of a buffer
  std::vector<BufferId> inputs;   // in the model's order
  std::vector<BufferId> outputs;  // likewise, and all distinct
  std::vector<Fallback> fallbacks = {};

  // Empty unless sizes vary. Each variable is a whole dimension of some input or state, and other dimensions of those
  // may be formulas. An output's Buffer::shape is the most of any case, and its formulas are those of the first.
  std::vector<SizeVariable> variables = {};
  std::vector<ProgramCase> cases = {};
  std::vector<SizeValues> typical = {};   // the runs that tuning weighs, least work first; the program takes each
  std::vector<ProgramState> states = {};  // a model of fixed sizes may have these too
  // Null unless a run has branches, loops, random values or sizes that data decides. Formulas may then have further
  // variables, which a run sets on its way, and each of `typical` has values for those too.
  std::shared_ptr<const ControlPlan> control = {};

  const Task& task(TaskId id) const { return tasks.at(id.index()); }
  const Buffer& buffer(BufferId id) const { return buffers.at(id.index()); }
};

}  // namespace tilesmith
