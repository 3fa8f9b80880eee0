// What a run decides beyond its inputs' shapes: sizes that data gives, branches and loops.
//
//  1. A dataflow's tensors are cut into blocks, in their order. A block is straight code, and is planned by itself. A
//     run checks its needs, computes it, makes its stores, and then does what its ending says.
//  2. Only an ending changes an inner variable. So sizes are constant within a block, and no kernel knows of control.
//  3. A value leaves a branch or a trip only through a cell: one block stores there, and a later one has a Given
//     tensor that lies there. Both are dense and row-major.
//  4. A size with an inner variable may be 0, unlike any other. A computed tensor that has elements still reads no
//     tensor and has no axis without any, so a run skips exactly the tensors that are empty.
#pragma once

#include <limits>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compute/expr.h"
#include "runtime/routines.h"

namespace tilesmith {

constexpr int64_t kDefaultBound = 4096;

// --bound: the most that a size can be where data decides it and nothing else limits it.
struct Bounds {
  int64_t general = kDefaultBound;
  std::map<std::string, int64_t> by_tensor = {};  // these hold also where something else limits it
  bool operator==(const Bounds&) const = default;
};

// A size variable that a run sets on its way. These are numbered after the model's own.
struct InnerVariable {
  enum class Kind {
    Plain,
    Counter,  // of a loop's trips so far
    Total,    // always its `usual` value
  };

  SizeVariable variable;           // named after the tensor that it is a size of
  Size most;                       // in earlier variables
  std::optional<Size> usual = {};  // likewise: its value in a typical run, if that is not a spread over its range
  bool is_bounded = false;         // its high end is a bound, which more data may exceed
  Kind kind = Kind::Plain;
};

// A run that reaches it and fails it ends there.
struct Need {
  Size holds;
  std::string text;
  bool is_bound = false;  // with status 12, and not 10
};

struct Cell {
  DType dtype = DType::Float32;
  int64_t elements = 0;
  std::string name;
};

struct CellPlace {
  int cell = 0;
  Size offset = {};  // in elements
};

struct CellStore {
  TensorId source;
  CellPlace target;
};

namespace ending {

// A variable takes the value of an Int64 scalar.
struct Read {
  int variable = 0;
  TensorId source;
  std::string too_small, too_large;  // why a run ends, if that is out of its range
};

// Variables take these values, all at once.
struct Set {
  std::vector<std::pair<int, Size>> values;
};

// One of the runtime's own routines, whose outputs are the starts of cells.
struct Routine {
  ts_routine kind = TS_NON_ZERO;
  std::vector<TensorId> inputs;
  std::vector<int> cells;
  Dims sizes;
};

// The blocks up to the matching Leave run if the condition holds, or in a loop for as long as it does.
struct Enter {
  Size condition;
  std::optional<Size> trips = {};  // of a loop, once it is over
  bool may_not_end = false;
};

struct Leave {};

}  // namespace ending

using Ending = std::variant<std::monostate, ending::Read, ending::Set, ending::Routine, ending::Enter, ending::Leave>;

struct FlowBlock {
  size_t first_tensor = 0;
  std::vector<Size> facts = {};  // all that is known there of the sizes, beyond FlowSizes
  std::vector<Need> needs = {};
  std::vector<CellStore> stores = {};
  Ending ending = {};
};

// A size from data that every run needs to be at least this, as an earlier attempt at the import has found.
struct LowEnd {
  std::string key;  // of the size
  int64_t low = 0;
  std::string text;
};

struct FlowControl {
  int first_variable = std::numeric_limits<int>::max();
  std::vector<InnerVariable> variables;
  std::vector<Cell> cells;
  std::map<TensorId, CellPlace> places;  // of Given tensors
  std::vector<FlowBlock> blocks = {{}};  // the last is the one that tensors are added to

  // The rest serves the import.
  Bounds bounds;
  std::string node;                  // that is being lowered: "the Range node 'steps'"
  std::vector<std::string> outputs;  // its outputs' names
  int depth = 0;                     // of the branches and loops around it
  std::vector<LowEnd> low_ends;
  std::map<int, std::string> keys;  // of the variables whose low ends may still rise
  // What is in reach there, and need not be worked out again.
  std::map<TensorId, TensorId> nonzero_positions;
  std::map<Size, Size, Size::Before> totals;

  bool is_straight() const { return blocks.size() == 1; }
  bool has_inner_variable(const Size& size) const;
};

}  // namespace tilesmith
