// The loop IR: a scheduled task as counted loops over straight-line vector code.
//
// Addresses are affine in the loop counters, which are numbered within a phase. Values live in numbered registers
// with a fixed type and lane count. A register is assigned once, before its uses, unless it is an accumulator.
// There are no threads here: a phase's outer loops are flattened into items, which the runtime shares out.
// A size that varies is a sum of counters that keep their values throughout a run, so guards and clamps stay affine.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/tensor_data.h"
#include "compute/dag.h"

namespace tilesmith::ir {

using MemoryId = Id<struct MemoryTag>;
using Register = Id<struct RegisterTag>;

enum class Scope {
  Argument,  // args[place]: the DAG's arguments, then the prepared buffers
  Scratch,   // `place` bytes into the scratch that all threads share
  Local,     // `place` bytes into the thread's own scratch
  Table,     // compiled in
};

struct Memory {
  std::string name;
  DType dtype = DType::Float32;
  int64_t elements = 0;
  Scope scope = Scope::Argument;
  int64_t place = 0;
  TensorData table;
  bool aligned = false;     // it starts at a multiple of 64 bytes, and the bytes up to the next one may be read
  Size varying_place = {};  // in the scratch, the formula of `place`, if it varies

  Size start() const { return varying_place.is_fixed() ? place : varying_place; }
};

// Guards with one end, for sizes that vary. The other end is further than any index goes.
constexpr int64_t kFar = int64_t{1} << 40;
inline Guard negative(const Affine& value) { return {value + kFar, kFar}; }
inline Guard not_negative(const Affine& value) { return {value, 2 * kFar}; }

// The part of an offset that has a stride which varies: the index times a size's counter.
struct Scaled {
  int size = 0;
  Affine index;
  auto operator<=>(const Scaled&) const = default;
};

struct RegisterType {
  DType dtype = DType::Float32;
  int lanes = 1;
  bool accumulator = false;
};

// Lane i passes when 0 <= value + i * lane_step < extent.
struct LaneGuard {
  Guard guard;
  int64_t lane_step = 0;
  auto operator<=>(const LaneGuard&) const = default;
};

// Lane i is at offset + scaled + i * lane_step + loaded[i]. A lane that fails a guard does not touch memory.
struct Address {
  MemoryId memory;
  Affine offset;
  int64_t lane_step = 0;
  Register loaded;  // optional; Int64, with one lane or all
  std::vector<LaneGuard> guards;
  std::vector<Scaled> scaled = {};
  auto operator<=>(const Address&) const = default;
};

struct Statement;
using Block = std::vector<Statement>;

struct SetLiteral {  // in every lane
  Register result;
  Scalar value;
};
struct SetIndex {  // lane i gets value + i * lane_step
  Register result;
  Affine value;
  int64_t lane_step = 0;
};
struct Compute {  // an operand with one lane is broadcast; into an accumulator, Min and Max are the reducers
  Register result;
  Op op;
  std::vector<Register> operands;
};
struct Resize {  // copies; one lane is broadcast unless there is a `fill`, which any extra lanes get
  Register result;
  Register source;
  std::optional<Scalar> fill;
};
struct ReduceLanes {
  Register result;
  Op op;
  Register source;
};
// Each lane of the accumulator gains the sum of `steps` products. An operand has that many adjacent lanes for each of
// the accumulator's, or that many in all, which every lane uses. It is cast to the accumulator's type.
struct Dot {
  Register result;
  Register first, second;
  int steps = 0;
};
struct Read {
  Register result;
  Address address;
  Scalar fill;
};
struct Write {
  Address address;
  Register source;
};
struct Prefetch {  // may point anywhere
  MemoryId memory;
  Affine offset;
  std::vector<Scaled> scaled = {};
  std::vector<std::pair<Size, Affine>> spread = {};  // like `scaled`, for sizes that have no counter
};
struct Fence {};  // what was read before is read again, not kept in registers
// The counter runs from 0 to count - 1, but skips the iterations in which counter * step + origin is outside
// [0, extent) for any clamp.
struct For {
  struct Clamp {
    Affine origin;
    int64_t step = 1;  // positive
    int64_t extent = 0;
  };
  int counter = 0;
  int64_t count = 0;
  std::vector<Clamp> clamps;
  Block body;
};
struct If {  // all conditions hold
  std::vector<Guard> conditions;
  Block then;
  Block otherwise;
};

struct Statement {
  std::variant<SetLiteral, SetIndex, Compute, Resize, ReduceLanes, Dot, Read, Write, Prefetch, Fence, For, If> content;
  int site = 0;  // a position in Phase::sites
};

// The part of the schedule that a statement comes from: a stage, one of its loops, or the copy that fills one of its
// packs. Sites change no code.
struct Site {
  StageId stage;
  int loop = -1;  // a Loop::counter
  TensorId packed = {};
  int parent = -1;  // the site around it
  auto operator<=>(const Site&) const = default;
};

struct Phase {
  std::string name;
  Dims parallel;  // the counts of counters 0, 1, ..., outermost first
  std::vector<std::string> counter_names;
  std::vector<RegisterType> registers;
  std::vector<Memory> memories;
  Block body;
  std::vector<Site> sites;

  // Where sizes vary, the first counters stand for these products of them, and `parallel` is of the next ones.
  Dims sizes = {};
  int64_t sizes_argument = -1;  // where the values of the model's variables are, if the phase needs them

  Size items() const { return count_of(parallel); }
};

struct PhaseList {
  std::vector<Phase> phases;
  Size scratch_bytes;
  int64_t local_bytes = 0;
};

// runtime/kernel.h describes the compiled form.
struct Kernel {
  PhaseList run;
  PhaseList prepare;
  std::vector<int64_t> prepared_bytes;
  // For each of the DAG's arguments, whether `run` touches it. A constant that was packed is not needed again.
  std::vector<bool> run_uses;
  // If so, the last prepared buffer holds an int64 for each of the model's size variables. The last phase of `prepare`
  // writes their typical values there, for a trial. An export passes each run's instead, and packs nothing for it.
  // The compiled kernel's item counts and scratch are those of the typical sizes.
  bool takes_sizes = false;
  std::vector<size_t> overwritable = {};  // the arguments of which one may be the result's memory too
};

}  // namespace tilesmith::ir
