// A whole model as tensors, each with its definition. Operators lower to this, and passes rewrite it.
//
//  1. A TensorId, also inside a stage's loads, is a position in Dataflow::tensors. In a stage, the invalid id means
//     the tensor that the stage fills.
//  2. A tensor is defined by earlier ones only.
//  3. Shapes are logical. Memory layouts are chosen later.
//  4. A tensor with no elements is Fixed, and no stage loads from it. One of its sizes is the constant 0, and the
//     others may vary: its value then has their bounds.
//  5. Any other tensor has elements in every run that the dataflow serves, and a Fixed one has a fixed shape. Sizes at
//     which that would not hold, or which need other tensors, have a dataflow of their own: see ImportedModel::cases.
//     A size that data decides is the exception, under the rules of graph/control.h.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "compute/dag.h"
#include "graph/control.h"
#include "graph/title.h"

namespace tilesmith {

namespace flow {

// An input of the model, what a cell holds, or the result of a node that could not be lowered.
struct Given {};

// Known before the model runs. Large values are computed on each call, so that they need not stay in memory.
struct Fixed {
  std::function<TensorData()> value;
  int deferred_steps = 0;    // how many other deferred values one call computes
  bool is_table = false;     // part of the structure, as Role::Table is
  double deferred_work = 0;  // the operations that one call takes
};

// Filled by stages, under the rules of compute/dag.h.
struct Computed {
  std::vector<Stage> stages;
};

// The same elements in row-major order.
struct Reshaped {
  TensorId source;
};

// A transposition, slice or broadcast. Each index is of this tensor's dimensions, and no coefficient is negative.
struct Indexed {
  TensorId source;
  std::vector<Affine> indices;
  Dims starts = {};  // added to the indices; empty unless one varies
};

// A concatenation.
struct Joined {
  std::vector<TensorId> parts;
  int axis = 0;
};

}  // namespace flow

struct FlowTensor {
  std::string name;  // the operator's word for it, such as "conv"; a model's names never come here
  DType dtype = DType::Float32;
  Dims shape;
  std::variant<flow::Given, flow::Fixed, flow::Computed, flow::Reshaped, flow::Indexed, flow::Joined> definition;
  std::vector<int> origins;    // the nodes of the imported graph that it computes, in ascending order
  Title title;                 // optional
  bool channels_last = false;  // asks for dimension 1 to be innermost in memory
  bool keeps_narrow = false;   // it widens weights, and is not folded, so that they stay narrow
  // The elements, in row-major order, of a small tensor that sizes alone decide and that is not Fixed. Else empty.
  Dims size_values = {};
  bool is_of_sizes = false;  // sizes that vary and constants alone decide it, however large it is

  template <typename T>
  const T* as() const {
    return std::get_if<T>(&definition);
  }
  int rank() const { return static_cast<int>(shape.size()); }
  Size size() const { return count_of(shape); }
  // The distinct tensors that define it, in the order of their first use.
  std::vector<TensorId> operands() const;
};

// A tensor that the caller sees.
struct FlowPort {
  std::string name;
  TensorId tensor;
};

// Indices that come from data, and the values that the model allows them. A run reports any other.
struct FlowCheck {
  TensorId tensor;
  Size low, high;  // both are allowed
  int node = 0;    // of the imported graph
};

// What is known of the sizes in the runs that a dataflow serves, beyond their variables' ranges.
struct FlowSizes {
  std::vector<Size> assumed;                  // conditions that hold, since other runs have another dataflow
  std::vector<SizeCheck> required;            // a run that fails one is refused
  bool settled = false;                       // the import is over, so nothing is left to decide
  std::map<Size, bool, Size::Before> proved;  // whether a condition was found to follow from those; it saves time
  bool model_varies = false;                  // a size varies in some case of the model, if not in this one
};

// An output that an instance keeps, and feeds to an input in its next run.
struct FlowState {
  int output = 0;  // a position in Dataflow::outputs
  int input = 0;   // in Dataflow::inputs
};

struct Dataflow {
  std::vector<FlowTensor> tensors;
  std::vector<FlowPort> inputs;
  std::vector<FlowPort> outputs;
  std::vector<FlowPort> watched;         // passes follow these as they do outputs, but do not keep them
  double folded_work = 0;                // the operations that folding has spent so far: see graph/folding.h
  std::vector<FlowCheck> checks;         // passes keep these tensors in memory
  std::map<int, std::string> fallbacks;  // by node of the imported graph: why a quantised product runs in float32
  FlowSizes sizes = {};
  std::vector<FlowState> states = {};
  FlowControl control = {};  // passes never see one: they take a dataflow block by block

  const FlowTensor& operator[](TensorId id) const { return tensors.at(id.index()); }
};

// What a Reshaped or Indexed tensor shows; invalid for any other.
TensorId view_source(const FlowTensor& tensor);

// Leaves out the variables that have an extent of 1, so that equal positions compare equal.
Affine without_unit_axes(const Affine& index, const Stage& stage);

// Copies with every load changed. Loads of the stage's own tensor are included.
Stage with_loads(Stage stage, const std::function<Load(Load)>& change);
FlowTensor with_operands(FlowTensor tensor, const std::function<TensorId(TensorId)>& change);

}  // namespace tilesmith
