#include "loops/interpreter.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "compute/reducer.h"

namespace tilesmith {
namespace {

constexpr std::byte kUnwritten{0xff};  // as a float, a NaN

class Interpreter {
 public:
  Interpreter(const ir::Phase& phase, std::vector<std::span<std::byte>> memories, std::span<const int64_t> sizes)
      : phase_(phase),
        memories_(std::move(memories)),
        parallel_(shape_at(phase.parallel, sizes)),
        counters_(shape_at(phase.sizes, sizes)) {
    counters_.resize(phase.counter_names.size());
    for (const ir::RegisterType& type : phase.registers) registers_.emplace_back(type.lanes);
  }

  void run_item(int64_t item) {
    for (size_t level = parallel_.size(); level-- > 0; item /= parallel_[level]) {
      counters_[phase_.sizes.size() + level] = item % parallel_[level];
    }
    run(phase_.body);
  }

 private:
  using Lanes = std::vector<Scalar>;

  Lanes& at(ir::Register value) { return registers_[value.index()]; }
  DType dtype(ir::Register value) const { return phase_.registers[value.index()].dtype; }

  void run(const ir::Block& block) {
    for (const ir::Statement& statement : block) std::visit([&](const auto& any) { run(any); }, statement.content);
  }

  void run(const ir::SetLiteral& s) { std::ranges::fill(at(s.result), s.value); }

  void run(const ir::SetIndex& s) {
    int64_t value = s.value.evaluate(counters_);
    for (Scalar& lane : at(s.result)) lane = {.integer = std::exchange(value, value + s.lane_step)};
  }

  void run(const ir::Compute& s) {
    Lanes& result = at(s.result);
    std::array<const Scalar*, 3> rows{};
    for (size_t i = 0; i < s.operands.size(); ++i) {
      const Lanes& operand = at(s.operands[i]);
      if (operand.size() == result.size()) {
        rows[i] = operand.data();
      } else {
        check(operand.size() == 1, "an operand has one lane or all");
        broadcasts_[i].assign(result.size(), operand[0]);
        rows[i] = broadcasts_[i].data();
      }
    }
    const ir::RegisterType& type = phase_.registers[s.result.index()];
    if (type.accumulator && (s.op == Op::Min || s.op == Op::Max) && is_float(type.dtype)) {
      for (size_t i = 0; i < result.size(); ++i) result[i] = combine(s.op, dtype(s.result), rows[0][i], rows[1][i]);
      return;
    }
    apply_op(s.op, dtype(s.operands.back()), dtype(s.result), {rows.data(), s.operands.size()}, result);
  }

  void run(const ir::Resize& s) {
    const Lanes& source = at(s.source);
    Lanes& result = at(s.result);
    for (size_t i = 0; i < result.size(); ++i) result[i] = i < source.size() ? source[i] : s.fill.value_or(source[0]);
  }

  void run(const ir::ReduceLanes& s) {
    const Lanes& source = at(s.source);
    Lanes& result = at(s.result);
    result[0] = source[0];
    for (size_t i = 1; i < source.size(); ++i) result[0] = combine(s.op, dtype(s.source), result[0], source[i]);
  }

  void run(const ir::Dot& s) {
    const DType sum_type = dtype(s.result);
    Lanes& sums = at(s.result);
    for (size_t i = 0; i < sums.size() * s.steps; ++i) {
      const auto factor = [&](ir::Register operand) {
        const Scalar* element = &at(operand)[i % at(operand).size()];
        Scalar value;
        apply_op(Op::Cast, dtype(operand), sum_type, {&element, 1}, {&value, 1});
        return value;
      };
      Scalar& sum = sums[i / s.steps];
      sum = combine(Op::Add, sum_type, sum, combine(Op::Mul, sum_type, factor(s.first), factor(s.second)));
    }
  }

  // Calls `touch(lane, element)` for each lane that passes the guards.
  template <typename Touch>
  void each_lane(const ir::Address& address, int64_t lanes, Touch touch) {
    const ir::Memory& memory = phase_.memories[address.memory.index()];
    const std::span<std::byte> bytes = memories_[address.memory.index()];
    int64_t first = address.offset.evaluate(counters_);
    for (const ir::Scaled& part : address.scaled) first += counters_[part.size] * part.index.evaluate(counters_);
    with_element_type(memory.dtype, [&]<typename T>(T) {
      const int64_t elements = std::min<int64_t>(memory.elements, bytes.size() / sizeof(T));
      const int64_t step = address.lane_step, last = first + (lanes - 1) * step;
      if (address.guards.empty() && !address.loaded.valid() && std::min(first, last) >= 0 &&
          std::max(first, last) < elements) {  // as nearly all do that pack weights
        T* const start = reinterpret_cast<T*>(bytes.data()) + first;
        for (int64_t lane = 0; lane < lanes; ++lane) touch(lane, start[lane * step]);
        return;
      }
      for (int64_t lane = 0; lane < lanes; ++lane) {
        const auto fails = [&](const ir::LaneGuard& guard) { return !holds(guard.guard, lane * guard.lane_step); };
        if (std::ranges::any_of(address.guards, fails)) continue;
        int64_t position = first + lane * address.lane_step;
        if (address.loaded.valid()) position += at(address.loaded)[at(address.loaded).size() > 1 ? lane : 0].integer;
        if (position < 0 || position >= elements) {
          broken(
              fmt::format("{} touches element {} of {}, which has {}", phase_.name, position, memory.name, elements));
        }
        touch(lane, reinterpret_cast<T*>(bytes.data())[position]);
      }
    });
  }

  void run(const ir::Read& s) {
    Lanes& result = at(s.result);
    if (!s.address.guards.empty()) std::ranges::fill(result, s.fill);
    each_lane(s.address, std::ssize(result), [&]<typename T>(int64_t lane, T& element) {
      if constexpr (std::is_same_v<T, float>) {
        result[lane] = {.real = element};
      } else {
        result[lane] = read_scalar(dtype(s.result), &element, 0);
      }
    });
  }

  void run(const ir::Write& s) {
    const Lanes& source = at(s.source);
    each_lane(s.address, std::ssize(source), [&]<typename T>(int64_t lane, T& element) {
      if constexpr (std::is_same_v<T, float>) {
        element = source[lane].real;
      } else {
        write_scalar(dtype(s.source), &element, 0, source[lane]);
      }
    });
  }

  void run(const ir::Prefetch&) {}
  void run(const ir::Fence&) {}

  bool holds(const Guard& guard, int64_t shift = 0) const {
    const int64_t value = guard.value.evaluate(counters_) + shift;
    return value >= 0 && value < guard.extent;
  }

  void run(const ir::For& s) {
    int64_t begin = 0;
    int64_t end = s.count;
    for (const ir::For::Clamp& clamp : s.clamps) {
      const int64_t origin = clamp.origin.evaluate(counters_);
      begin = std::max(begin, ceil_div(-origin, clamp.step));
      end = std::min(end, ceil_div(clamp.extent - origin, clamp.step));
    }
    for (counters_[s.counter] = begin; counters_[s.counter] < end; ++counters_[s.counter]) run(s.body);
  }

  void run(const ir::If& s) {
    run(std::ranges::all_of(s.conditions, [&](const Guard& guard) { return holds(guard); }) ? s.then : s.otherwise);
  }

  const ir::Phase& phase_;
  std::vector<std::span<std::byte>> memories_;
  Shape parallel_;
  std::vector<int64_t> counters_;
  std::vector<Lanes> registers_;
  std::array<Lanes, 3> broadcasts_;
};

}  // namespace

void interpret(const ir::PhaseList& phases, std::span<const std::span<std::byte>> arguments) {
  std::span<const int64_t> sizes;
  if (!phases.phases.empty() && phases.phases[0].sizes_argument >= 0) {
    const std::span<std::byte> bytes = arguments[phases.phases[0].sizes_argument];
    sizes = {reinterpret_cast<const int64_t*>(bytes.data()), bytes.size() / sizeof(int64_t)};
  }
  Bytes scratch(phases.scratch_bytes.at(sizes), kUnwritten);
  Bytes local(phases.local_bytes);
  for (const ir::Phase& phase : phases.phases) {
    std::vector<std::span<std::byte>> memories;
    for (const ir::Memory& memory : phase.memories) {
      switch (memory.scope) {
        case ir::Scope::Argument:
          check(memory.place < std::ssize(arguments), "every argument is given");
          memories.push_back(arguments[memory.place]);
          break;
        case ir::Scope::Scratch: memories.push_back(std::span(scratch).subspan(memory.start().at(sizes))); break;
        case ir::Scope::Local: memories.push_back(std::span(local).subspan(memory.place)); break;
        case ir::Scope::Table:
          memories.emplace_back(const_cast<std::byte*>(memory.table.bytes().data()), memory.table.bytes().size());
      }
    }
    Interpreter interpreter(phase, std::move(memories), sizes);
    const int64_t items = phase.items().at(sizes);
    for (int64_t item = 0; item < items; ++item) {
      std::ranges::fill(local, kUnwritten);  // an item may run on any thread
      interpreter.run_item(item);
    }
  }
}

}  // namespace tilesmith
