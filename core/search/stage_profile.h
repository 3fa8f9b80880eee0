// What the rules need to know of a stage: how each access moves along each axis, and how much arithmetic it does.
#pragma once

#include <vector>

#include "schedule/state.h"
#include "target/dot_products.h"

namespace tilesmith {

using Spans = std::vector<int64_t>;  // by axis

struct Operand {
  Access access;
  std::vector<int64_t> steps;  // in elements, by axis; kIrregular where a loaded index changes
  bool constant = false;
  bool remade = false;  // float weights that each run transforms: like constants, all items read the same ones
  bool packable = false;
  Expr load;  // empty for the store
  // In a float product: the instructions that widen a vector of it, which all the sums that use that vector share.
  double widening_ops = 0;
  bool is_parameter = false;  // a scale or a zero point there, which waits in no register
  double growth = 1;          // if a second pack widens it: the bytes of that, for each that is stored;
                              // in a product of nibbles: the words of a term, of which this is the first;
                              // in a paired product: its three parts, likewise

  static constexpr int64_t kIrregular = int64_t{1} << 40;
  bool varies(int axis) const { return steps[axis] != 0; }
  // Whether the lanes of a vector along the axis would lie apart.
  bool is_spread(int axis) const { return varies(axis) && steps[axis] != 1; }
  bool guarded_along(int axis) const;
};

struct StageProfile {
  StageProfile(const State& state, StageId stage);
  // Also finds `dot` and `lanes`.
  StageProfile(const State& state, StageId stage, const Target& target);

  bool is_reduction(int axis) const { return stage.axes[axis].reduction; }
  bool varies(int axis) const { return stage.axes[axis].varies(); }
  // What the loops cover of an axis, or for one that varies, at most.
  int64_t longest(int axis) const { return varies(axis) ? stage.axes[axis].varying.high() : extents[axis]; }
  // The product of the spans of the spatial, or of the reduction, axes.
  double size(const Spans& spans, bool reduction) const;

  StageId id;
  Stage stage;
  Spans extents;
  std::vector<Operand> body, epilogue;
  Operand store;
  double body_ops = 0;  // vector instructions for a term, its accumulation included
  double epilogue_ops = 0;
  std::vector<int> spatial;     // axes that can be longer than 1, from the largest step in the store to the smallest
  std::vector<int> reductions;  // likewise in the operand that is not constant
  // Axes along which a small table is read. Unrolled, its entries become literals, and its zeros and ones vanish.
  std::vector<bool> in_table;
  bool has_table = false;
  // In a product with reuse, the positions in `body` of the operand that is read in panels (the weights), and of the
  // other. Rows are the spatial axes that only the other has, and columns those that only the panels have.
  int panels = -1;
  int other = -1;
  std::vector<int> batch, rows, columns;
  bool shares_panels = false;  // with the tasks for other sizes, so all must read panels of one width
  int nibble_dots = 0;         // in a term of a product as compute/nibble_product.h has it, which needs no pack
  bool is_paired = false;      // as compute/paired_product.h has it; each of its constants is then read in panels
  // The instruction that takes several steps of the last reduction at once, with vectors along a column.
  const DotProduct* dot = nullptr;
  bool panels_lie_in_words = false;  // as it reads them, so they need no pack; their step along the column counts words
  int64_t lanes = 1;                 // in a full vector of its values

  // A group's region is a multiple of this many vectors along its last axis, so that it cuts no shared panel.
  int64_t vectors_in_a_region(const State& state, int64_t vector_registers) const;
  // The tensors that the weights lie in, each of the size of `panels`.
  double parts_of_weights() const { return is_paired ? body[panels].growth : 1; }
  // Whether there are columns for vectors, and panels that are worth a pack.
  bool suits_dot_products() const;
};

// The width of panels that are shared, in vectors. It leaves registers for six rows.
inline int64_t shared_panel_vectors(int64_t vector_registers) { return vector_registers / 8; }

// An input whose elements are used fewer times than this is never packed.
constexpr double kLeastReuseToPack = 8;

// The extent in each dimension that an access covers.
Shape footprint(const Tensor& tensor, const Access& access, const Spans& spans);
double footprint_bytes(const Dag& dag, const Access& access, const Spans& spans);

// Roughly the vector instructions that an expression takes, without its loads.
double instruction_count(const Expr& expr);

}  // namespace tilesmith
