// Adds tensors to a Dataflow. What depends only on constants becomes a constant, and empty tensors are dealt with
// here, so a caller needs no case for either. Shapes that do not fit together throw UserError.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/dataflow.h"

namespace tilesmith {

// The limits on one tensor.
constexpr int kMaxRank = 16;
constexpr int64_t kMaxTensorBytes = int64_t{1} << 33;

// An index for each dimension.
using Indices = std::vector<Affine>;

// A tensor of a Dataflow, as operators handle it.
struct Array {
  TensorId id;  // invalid for the tensor that is being defined: an ordered stage loads from it
  DType dtype = DType::Float32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return element_count(shape); }

  Expr at(const Indices& indices) const;
  // With loaded parts, which are clamped into their dimensions.
  Expr gather(std::vector<Index> indices) const;
  // Gives `fill` wherever an index leaves its dimension over the axes that `stage` has so far.
  Expr padded(const Stage& stage, const Indices& indices, double fill) const;
  // The element that NumPy's broadcasting pairs with `indices`, which are at least as many as the dimensions.
  Expr broadcast(const Indices& indices) const;
};

// NumPy's rule.
Shape broadcast_shapes(const Shape& a, const Shape& b);

// Gives `stage` a spatial axis for each dimension, and makes it store there.
Indices cover(Stage& stage, const Shape& shape);

class FlowBuilder {
 public:
  explicit FlowBuilder(Dataflow& flow) : flow_(flow) {}

  // New tensors get these origins.
  void set_origins(std::vector<int> origins) { origins_ = std::move(origins); }
  const Dataflow& flow() const { return flow_; }  // adding a tensor moves the others
  Array array(TensorId id) const;
  const FlowTensor& definition(const Array& array) const { return flow_[array.id]; }

  // Constants.
  Array constant(TensorData data);
  Array deferred_constant(DType dtype, Shape shape, std::function<TensorData()> value);
  Array scalar(DType dtype, double value);
  Array filled(const TensorData& element, Shape shape);
  Array table(TensorData data);  // structure rather than weights: it is compiled in, and is part of the key
  Array table(const std::vector<int64_t>& values);
  bool is_constant(const Array& array) const;
  std::optional<TensorData> known(const Array& array) const;

  // One stage over the whole of `shape`. `body` may add reduction axes, a reducer and an epilogue to the stage.
  Array compute(std::string name, Shape shape, const std::function<Expr(Stage&, const Indices&)>& body);
  // Element by element, with broadcasting.
  Array map(std::string name, const std::vector<Array>& operands,
            const std::function<Expr(const std::vector<Expr>&)>& body);
  Array apply(Op op, const std::vector<Array>& operands);  // named after `op`
  // Combines `x` over `axes`, which stay with a size of 1. `element` and `epilogue` are optional.
  Array reduce(std::string name, const Array& x, const std::vector<int>& axes, Op reducer,
               const std::function<Expr(const Expr&)>& element = {},
               const std::function<Expr(const Expr&)>& epilogue = {});
  // Any stages: several that write disjoint parts, or ordered ones. They leave store.tensor invalid.
  Array define(std::string name, DType dtype, Shape shape, std::vector<Stage> stages);

  // These usually cost nothing at run time.
  Array reshape(const Array& x, Shape shape);
  Array transpose(const Array& x, const std::vector<int>& permutation);
  Array slice(const Array& x, int axis, int64_t start, int64_t count, int64_t step = 1);  // the step may be negative
  Array expand(const Array& x, const Shape& shape);
  Array concat(const std::vector<Array>& parts, int axis);

  // Hints on a computed tensor: see FlowTensor. Both return `x`.
  Array titled(const Array& x, Title title);
  Array channels_last(const Array& x);

  // Has each run report an element of `indices` that is not `allowed`, as a fault of the node that is being lowered.
  void check_in_each_run(const Array& indices, Interval allowed);

  // What all the above come to.
  Array add(FlowTensor tensor);

 private:
  Dataflow& flow_;
  std::vector<int> origins_;
};

}  // namespace tilesmith
