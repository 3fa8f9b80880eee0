// A computation as tensors and the stages that fill them.
//
// A stage visits every point of its spatial axes, and stores `body` there. With a reducer, it stores the body
// combined over its reduction axes, passed through `epilogue` if there is one. What verify() checks:
//  1. Stages are in the order in which they run, and read only what is complete. Several stages may write
//     disjoint parts of one tensor; together they write all of it.
//  2. Every extent is at least 1. Where its guards hold, every affine index is inside its dimension.
//  3. Inputs, constants and tables are never written. Arguments that are written overlap no other argument.
//  4. An `ordered` stage is the exception to 1: it visits its axes in order on one thread, may overwrite and read
//     its own tensor, and may store at loaded indices. It has no reducer, and no schedule changes it.
//
// An extent, a shape or a stride that varies between runs has its formula in `varying`, beside a number. The number is
// the bound while a model is imported and while a kernel is lowered. In a task it is the value at the typical sizes,
// where the task is searched and timed. compute/varying.h goes from one to the other. The rules above hold in each run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/shape.h"
#include "base/tensor_data.h"
#include "compute/expr.h"

namespace tilesmith {

using StageId = Id<struct StageTag>;

enum class Role {
  Input,
  Constant,  // an argument whose value is known at export, so it may be packed ahead of time
  Output,
  Temporary,  // dense, with its dimensions in the order of its strides
  Table,      // values that are part of the structure, such as a resize's source rows; compiled into the kernel
};

struct Tensor {
  std::string name;
  Role role = Role::Temporary;
  DType dtype = DType::Float32;
  Shape shape;
  Strides strides;                                // never negative; row-major if left empty in add_tensor
  TensorData table;                               // for Role::Table
  Dims varying_shape = {}, varying_strides = {};  // both are empty unless one varies
  bool shared = false;  // a constant that tasks for other sizes read too, so that its packing must not depend on sizes

  Dims dims() const { return varying_shape.empty() ? dims_of(shape) : varying_shape; }
  Dims steps() const { return varying_shape.empty() ? dims_of(strides) : varying_strides; }
  // Sets the shape and the strides, with their numbers at the bound.
  void lay_out(const Dims& new_shape, const Dims& new_strides);
  bool is_argument() const { return role == Role::Input || role == Role::Constant || role == Role::Output; }
  int64_t span_bytes() const { return element_span(shape, strides) * byte_size(dtype); }
};

struct Axis {
  std::string name;
  int64_t extent = 1;
  bool reduction = false;
  Size varying = {};

  bool varies() const { return !varying.is_fixed(); }
  Size size() const { return varies() ? varying : extent; }
  void resize(const Size& new_size);  // the number becomes the bound
};

struct Stage {
  std::string name;
  std::vector<Axis> axes;  // an Affine's variables number these
  Access store;            // uses spatial axes only
  Expr body;
  std::optional<Op> reducer;  // Add, Mul, Min or Max
  Expr epilogue;              // optional: of reduced() and spatial axes
  bool ordered = false;

  Affine add_axis(std::string axis_name, int64_t extent);
  Affine add_reduction(std::string axis_name, int64_t extent);
  Affine add_axis(std::string axis_name, const Size& size);
  Affine add_reduction(std::string axis_name, const Size& size);

  std::vector<Interval> axis_ranges() const;
  // Whether 0 <= index < size at every point of the axes, in every run.
  bool stays_within(const Affine& index, const Size& size) const;
  int64_t spatial_size() const;
  int64_t reduction_size() const;
  // Every distinct load: the body's, the epilogue's, and those inside indices.
  std::vector<const Load*> loads() const;
  bool reads(TensorId tensor) const;
};

struct Dag {
  std::vector<Tensor> tensors;
  std::vector<Stage> stages;
  // These follow from the model around it, and no key includes them.
  std::optional<double> spare_bytes = {};  // of the model's budget: what the rules' algorithms may add to its constants
  bool needs_exact_sums = false;           // they reach a step, so neither Winograd nor Strassen may round them

  TensorId add_tensor(Tensor tensor);
  const Tensor& tensor(TensorId id) const { return tensors.at(id.index()); }

  Expr load(TensorId id, std::vector<Index> indices) const;
  // Guards each affine index that can leave its dimension over `stage`'s axes, and gives `fill` there.
  Expr load_padded(const Stage& stage, TensorId id, std::vector<Index> indices, double fill) const;

  // A kernel's arguments: inputs and constants in the order of `tensors`, then outputs likewise.
  std::vector<TensorId> arguments() const;
  bool has_reduction() const;
  // Arithmetic operations in one run. A multiply-add is two; copies and index arithmetic are none.
  double flops() const;
};

// The position in memory, in elements, that the affine parts of an access's indices give.
Affine flat_offset(const Tensor& tensor, const Access& access);

// The first broken rule, if any. Where sizes vary, the numbers must be those of the typical sizes.
std::optional<Refusal> verify(const Dag& dag);

}  // namespace tilesmith
