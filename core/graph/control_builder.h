// Adds to a dataflow what graph/control.h describes: sizes from data, calls of routines, branches and loops.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "graph/builder.h"

namespace tilesmith {

// The values that data may give a size. A run that meets another ends with a status.
struct DataRange {
  int64_t low = 0;
  std::optional<Size> most = {};   // with none, the bound limits it
  bool is_also_bounded = false;    // the bound limits it even so
  std::optional<Size> usual = {};  // of a position or a flag, which no bound limits: see InnerVariable
  int64_t beyond = 0;              // what the general bound is added to
};

struct RoutineOutput {
  DType dtype = DType::Int64;
  int64_t elements = 0;  // the most
};

// One run of a loop's body.
struct Trip {
  std::optional<Array> goes_on;  // a Bool of one element
  std::vector<Array> carried;
  std::vector<Array> collected = {};  // each is stacked along a new first dimension
};

// A carried tensor's position, and one of its dimensions.
using CarriedSize = std::pair<int, int>;

struct LoopForm {
  std::optional<Size> most_trips;
  std::optional<Array> starts;  // a Bool of one element
  std::vector<Array> carried;
  std::vector<bool> collects_backwards = {};  // for each collected tensor; if so, only `most_trips` ends the loop
  std::set<CarriedSize> changing = {};        // the sizes that differ from trip to trip
};

// Thrown by ControlBuilder::repeat if LoopForm::changing lacks these.
struct SizesChange {
  std::set<CarriedSize> sizes;
};

// Whether an output reads a cell or has a size from data, however indirectly. If none does, no run needs the blocks.
bool outputs_need_control(const Dataflow& flow);

// By tensor: whether it is in no branch and no loop, so that every run computes it once.
std::vector<bool> outside_bodies(const Dataflow& flow);

// For a dataflow that has been written anew in the same order. `moved` follows the old tensors, and `starts` has where
// the new ones for each begin, and then their count.
FlowControl with_tensors(FlowControl control, const std::vector<TensorId>& moved, const std::vector<size_t>& starts);

class ControlBuilder {
 public:
  using Branch = std::function<std::vector<Array>()>;
  using Body = std::function<Trip(const Size& trip, const std::vector<Array>& carried)>;

  explicit ControlBuilder(FlowBuilder& builder) : builder_(builder), control_(builder.flow_.control) {}

  // The value of an integer of one element, as a size.
  Size read_size(const Array& value, const DataRange& range);
  // The high end that read_size() gives a size in this range.
  int64_t high_end(const DataRange& range) const;
  // The same elements, of which nothing is known any more.
  Array as_data(const Array& x);

  // Gives a cell for each output.
  std::vector<int> call_routine(ts_routine kind, const std::vector<Array>& inputs, Dims sizes,
                                const std::vector<RoutineOutput>& outputs);
  // What a cell holds from `place` on.
  Array held(const CellPlace& place, Dims shape);

  // The results of whichever branch a run takes. Their sizes may differ, but not their types or ranks. A branch that
  // throws a UserError because its shapes do not fit ends the runs that take it.
  std::vector<Array> choose(const Size& condition, const Branch& then, const Branch& otherwise);
  std::vector<Array> choose(const Array& condition, const Branch& then, const Branch& otherwise);

  // Gives the carried tensors after the last trip, and then the collected ones. `body` is called once.
  std::vector<Array> repeat(const LoopForm& form, const Body& body);

  // As FlowBuilder::concat, but the length is one new variable. So what follows need not know of its many terms.
  Array gather_parts(const std::vector<Array>& parts, int axis, Dims shape);

  // Has each run that gets here check the condition, which is then known until the branch or the trip ends.
  // If all runs need a size from data to be larger than its range says, this throws that LowEnd instead. The import
  // then starts again with the narrower range, in which formulas are simpler and nothing may be empty.
  void add_need(Need need);

  std::map<TensorId, TensorId>& nonzero_positions() { return control_.nonzero_positions; }

 private:
  class Region;
  class Loop;
  struct Taken;

  std::optional<int64_t> named_bound() const;
  std::string bound_text(int64_t bound) const;
  // Gives its number.
  int add_variable(int64_t low, int64_t high, InnerVariable form = {});
  Size variable(int number) const;
  int add_cell(DType dtype, int64_t elements);
  void store(const Array& source, const CellPlace& target);
  // Gives the position of the block that it ends.
  size_t end_block(Ending ending);
  void read_flag(int number, const Array& flag);

  std::vector<Array> choose(const Size& condition, bool tells_of_sizes, const Branch& then, const Branch& otherwise);
  Taken take(const Size& condition, const Size& fact, const Branch& branch, std::vector<int>& cells, const Taken* first,
             int first_inside);
  Size merged_size(const Taken& first, const Taken& second, size_t result, size_t dimension);

  FlowBuilder& builder_;
  FlowControl& control_;
};

}  // namespace tilesmith
