// Adds tensors to a Dataflow. What depends only on constants becomes a constant, and empty tensors are dealt with
// here, so a caller needs no case for either. Shapes that do not fit together throw UserError.
//
// Shapes may vary between runs. `==` on sizes compares formulas, which suits a shortcut that is optional. Where the
// answer changes the result, ask decide(), and where only one answer is valid, call require().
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
// Memory is reserved at the bound and touched only as it is used, so one that varies may be larger there.
constexpr int64_t kMaxReservedBytes = int64_t{1} << 38;

// An index for each dimension.
using Indices = std::vector<Affine>;

// A tensor of a Dataflow, as operators handle it.
struct Array {
  TensorId id;  // invalid for the tensor that is being defined: an ordered stage loads from it
  DType dtype = DType::Float32;
  Dims shape;

  int rank() const { return static_cast<int>(shape.size()); }
  Size size() const { return count_of(shape); }

  Expr at(const Indices& indices) const;
  // With loaded parts, which are clamped into their dimensions.
  Expr gather(std::vector<Index> indices) const;
  // Gives `fill` wherever an index leaves its dimension over the axes that `stage` has so far.
  Expr padded(const Stage& stage, const Indices& indices, double fill) const;
  // The element that NumPy's broadcasting pairs with `indices`, which are at least as many as the dimensions.
  Expr broadcast(const Indices& indices) const;
};

// Thrown by decide(). The importer starts again, once for each answer.
struct Undecided {
  Size condition;
};

// Gives `stage` a spatial axis for each dimension, and makes it store there.
Indices cover(Stage& stage, const Dims& shape);

class FlowBuilder {
 public:
  explicit FlowBuilder(Dataflow& flow) : flow_(flow) {}

  // New tensors get these origins.
  void set_origins(std::vector<int> origins) { origins_ = std::move(origins); }
  const Dataflow& flow() const { return flow_; }  // adding a tensor moves the others
  Array array(TensorId id) const;
  const FlowTensor& definition(const Array& array) const { return flow_[array.id]; }

  // Whether a condition on sizes holds in the runs that this dataflow serves. Each open one doubles the import.
  // One that data decides gets its typical answer, and runs that would need the other are refused.
  bool decide(const Size& condition) const;
  // Whether data has a say in it. Such a size may be 0 in one run and not in the next.
  bool is_from_data(const Size& size) const { return flow_.control.has_inner_variable(size); }
  // Whether it is proved to hold in all of them. This never splits the import.
  bool holds(const Size& condition) const;
  // As min() and max(), but one of the two where holds() can tell which.
  Size least(const Size& a, const Size& b) const;
  Size greatest(const Size& a, const Size& b) const;
  // Runs whose sizes fail the condition are refused, with the node's name and `need`: "needs a width of at least 3".
  // If none can meet it, this throws UserError with `otherwise` as the message.
  void require(const Size& condition, const std::function<std::string()>& need,
               const std::function<std::string()>& otherwise);
  // The same for two sizes or shapes. Gives the simpler formula of each pair, or nothing if they can never be equal.
  std::optional<Size> unify(const Size& a, const Size& b);
  std::optional<Dims> unify_shapes(const Dims& a, const Dims& b);
  // NumPy's rule. A size that may be 1 beside another is decided.
  Dims broadcast_shapes(const Dims& a, const Dims& b);

  // Constants.
  Array constant(TensorData data);
  Array deferred_constant(DType dtype, Shape shape, std::function<TensorData()> value);
  Array scalar(DType dtype, double value);
  Array filled(const TensorData& element, Dims shape);
  Array table(TensorData data);  // structure rather than weights: it is compiled in, and is part of the key
  Array table(const std::vector<int64_t>& values);
  bool is_constant(const Array& array) const;
  std::optional<TensorData> known(const Array& array) const;
  // The elements of a small tensor of whole numbers that is a constant at hand, or that has size_values.
  std::optional<Dims> known_sizes(const Array& array) const;
  // An Int64 tensor of sizes, in row-major order. It is a constant if all are fixed.
  Array sizes(const Shape& shape, const Dims& values);

  // One stage over the whole of `shape`. `body` may add reduction axes, a reducer and an epilogue to the stage.
  Array compute(std::string name, Dims shape, const std::function<Expr(Stage&, const Indices&)>& body);
  // Element by element, with broadcasting.
  Array map(std::string name, const std::vector<Array>& operands,
            const std::function<Expr(const std::vector<Expr>&)>& body);
  Array apply(Op op, const std::vector<Array>& operands);  // named after `op`
  // Combines `x` over `axes`, which stay with a size of 1. `element` and `epilogue` are optional.
  Array reduce(std::string name, const Array& x, const std::vector<int>& axes, Op reducer,
               const std::function<Expr(const Expr&)>& element = {},
               const std::function<Expr(const Expr&)>& epilogue = {});
  // Any stages: several that write disjoint parts, or ordered ones. They leave store.tensor invalid.
  Array define(std::string name, DType dtype, Dims shape, std::vector<Stage> stages);

  // These usually cost nothing at run time.
  Array reshape(const Array& x, Dims shape);
  Array transpose(const Array& x, const std::vector<int>& permutation);
  // The step may be negative.
  Array slice(const Array& x, int axis, const Size& start, const Size& count, int64_t step = 1);
  Array expand(const Array& x, const Dims& shape);
  Array concat(const std::vector<Array>& parts, int axis);

  // Hints on a computed tensor: see FlowTensor. Both return `x`.
  Array titled(const Array& x, Title title);
  Array channels_last(const Array& x);

  // Has each run report an element of `indices` outside low..high, as a fault of the node that is being lowered.
  void check_in_each_run(const Array& indices, const Size& low, const Size& high);

  // What all the above come to.
  Array add(FlowTensor tensor);

 private:
  friend class ControlBuilder;

  Dataflow& flow_;
  std::vector<int> origins_;
};

}  // namespace tilesmith
