// Writes a phase's statements. It knows the range of every counter, so it drops the clamps, branches and guards that
// are already decided, and it gives equal values one register.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "loops/kernel.h"

namespace tilesmith {

class PhaseBuilder {
 public:
  using Register = ir::Register;
  using Body = std::function<void()>;

  // While one lives, statements come from its site.
  class Inside {
   public:
    Inside(PhaseBuilder& builder, ir::Site site);
    Inside(const Inside&) = delete;
    Inside& operator=(const Inside&) = delete;
    ~Inside() { builder_.site_ = outer_; }

   private:
    PhaseBuilder& builder_;
    int outer_;
  };

  explicit PhaseBuilder(std::string name, Dims sizes = {});  // see ir::Phase::sizes
  ir::Phase finish() { return std::move(phase_); }

  ir::MemoryId memory(const ir::Memory& memory);

  Affine size(const Size& formula) const;
  // The guard as conditions on counters alone: itself, or one for each end if its extent varies.
  std::vector<Guard> conditions(const Guard& guard) const;

  // Adds a dimension to the phase's items.
  Affine parallel_counter(const std::string& name, const Size& count);
  void loop(const std::string& name, int64_t count, std::vector<ir::For::Clamp> clamps,
            const std::function<void(const Affine&)>& body);
  void branch(std::vector<Guard> conditions, const Body& then, const Body& otherwise = {});

  // These may overestimate. The second gives up, with nothing, beyond `most` values.
  Interval bounds(const Affine& value) const;
  std::optional<std::vector<int64_t>> values_within(const Affine& value, Interval window, size_t most) const;
  // Whether a guard holds, if that is known. `reach` is how far the last lane's value is from the first's.
  std::optional<bool> decide(const Guard& guard, int64_t reach = 0) const;

  ir::RegisterType type(Register value) const { return phase_.registers[value.index()]; }
  std::optional<Scalar> known_value(Register value) const;

  Register literal(DType dtype, Scalar value);
  Register index(const Affine& value, int64_t lane_step, int lanes);
  Register compute(Op op, DType dtype, std::vector<Register> operands);
  Register resize(Register source, int lanes, std::optional<Scalar> fill = std::nullopt);
  Register reduce_lanes(Op op, Register source);
  // The result has one lane if all would be equal.
  Register read(ir::Address address, int lanes, Scalar fill);
  void write(ir::Address address, Register source, int lanes);
  void prefetch(const ir::Address& place);  // once, while values are remembered
  void prefetch(ir::Prefetch statement) { emit({std::move(statement)}); }

  Register accumulator(DType dtype, int lanes) { return add_register({dtype, lanes, true}); }
  void assign(Register accumulator, Register source, std::optional<Scalar> fill = std::nullopt);
  void update(Register accumulator, Op op, std::vector<Register> operands);
  void dot(Register accumulator, Register first, Register second, int steps) {
    emit({ir::Dot{accumulator, first, second, steps}});
  }

  // Memory may have changed, so earlier reads are not reused.
  void forget_values() { values_.clear(); }
  void fence();

 private:
  using Key = std::variant<std::vector<int64_t>, std::pair<ir::Address, std::vector<int64_t>>>;
  struct Fact {
    Affine value;
    Interval range;
  };

  void emit(ir::Statement statement) { block_->emplace_back(std::move(statement)).site = site_; }
  Register add_register(ir::RegisterType type);
  int add_counter(const std::string& name, int64_t count);
  // Emits `make(result)` unless a register in scope holds the value already.
  Register numbered(Key key, ir::RegisterType type, const std::function<ir::Statement(Register)>& make);
  ir::Block nested(const std::vector<Guard>& known, const Body& body);
  // Drops the guards that hold, and returns false if no lane can pass.
  bool simplify(ir::Address& address, int lanes) const;

  ir::Phase phase_;
  ir::Block* block_ = &phase_.body;
  int site_ = -1;
  std::vector<Interval> ranges_;  // by counter
  std::vector<Fact> facts_;
  std::map<Key, Register> values_;
  std::map<Register, Scalar> literals_;
};

}  // namespace tilesmith
