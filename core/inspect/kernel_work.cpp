// A loop is walked iteration by iteration only if a branch or a bound inside it depends on its counter. Otherwise its
// body is walked once and weighed by the count, so the cost is that of the kernel's edges and not of its volume.
#include "inspect/kernel_work.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <utility>

#include "base/overloaded.h"
#include "base/shape.h"
#include "cost/machine_model.h"

namespace tilesmith {
namespace {

constexpr int64_t kLineBytes = 64;
constexpr double kMostOperations = 20;  // of one function: a library's may take a short cut

double operations_of(const ir::Phase& phase, const ir::Compute& compute) {
  const DType dtype = phase.registers[compute.operands.back().index()].dtype;
  const Op op = compute.op;
  if (dtype == DType::Bool || dtype == DType::Int64 || op == Op::Cast || op == Op::BitCast || op == Op::Neg ||
      op == Op::Abs) {
    return 0;
  }
  const double each = op == Op::DotNibbles ? 8
                      : op == Op::MulAdd   ? 2
                                           : std::min(MachineModel::instructions(op), kMostOperations);
  // A vector holds more of a narrow type than of the floats that the ceiling is timed with.
  const double width = std::min(1.0, static_cast<double>(byte_size(dtype)) / sizeof(float));
  return each * width * phase.registers[compute.result.index()].lanes;
}

// The additions of a paired product, which give both factors of a multiply-add. They are worth having only where they
// run beside the multipliers, so they take none of the time that the bare loop stands for.
double paired_additions(const ir::Phase& phase, const ir::Block& block) {
  std::set<ir::Register> sums;
  double count = 0;
  for (const ir::Statement& statement : block) {
    const auto* compute = std::get_if<ir::Compute>(&statement.content);
    if (compute == nullptr) continue;
    if (compute->op == Op::Add) sums.insert(compute->result);
    if (compute->op != Op::MulAdd || compute->operands[0] == compute->operands[1]) continue;
    if (sums.contains(compute->operands[0]) && sums.contains(compute->operands[1])) {
      for (const ir::Register factor : {compute->operands[0], compute->operands[1]}) {
        count += phase.registers[factor.index()].lanes * static_cast<double>(sums.erase(factor));
      }
    }
  }
  return count;
}

// A block's own statements as sums, and the loops and branches among them.
struct Node {
  struct Touch {
    const ir::Address* address;
    int lanes;
  };
  struct Child {
    const ir::For* loop = nullptr;  // or else a branch
    const ir::If* branch = nullptr;
    size_t first = 0;  // nodes: the body, or the two sides
    size_t second = 0;
  };

  double flops = 0;
  std::vector<Touch> touches;
  std::vector<Child> children;
  std::vector<bool> steered_by;  // by counter: whether a branch or a bound inside depends on it
  bool runs = false;
  std::vector<Interval> reached;  // by counter: the hull of the values with which it runs
};

// The cache lines of one buffer that accesses touch.
class LineSet {
 public:
  struct Stride {
    int64_t step;  // in bytes, and positive
    int64_t count;
    auto operator<=>(const Stride&) const = default;
  };

  // Adds `run` bytes from each of the places that start at `first` and move by the strides.
  void add(int64_t buffer_bytes, int64_t first, int64_t run, std::vector<Stride> strides) {
    buffer_bytes_ = buffer_bytes;
    lines_.resize(static_cast<size_t>(ceil_div(buffer_bytes, kLineBytes)));
    std::ranges::sort(strides);
    std::vector<Stride> apart;
    for (const Stride& stride : strides) {
      Stride* last = apart.empty() ? nullptr : &apart.back();
      if (last == nullptr && stride.step < run + kLineBytes) {
        run += stride.step * (stride.count - 1);
      } else if (last != nullptr && stride.step % last->step == 0 && stride.step <= last->step * last->count) {
        last->count += stride.step / last->step * (stride.count - 1);
      } else {
        apart.push_back(stride);
      }
    }
    mark(first, run, apart, apart.size());
  }

  int64_t bytes() const { return std::min(buffer_bytes_, kLineBytes * std::ranges::count(lines_, uint8_t{1})); }

 private:
  void mark(int64_t first, int64_t run, const std::vector<Stride>& strides, size_t left) {
    if (left > 0) {
      const Stride& stride = strides[left - 1];
      for (int64_t i = 0; i < stride.count; ++i) mark(first + i * stride.step, run, strides, left - 1);
      return;
    }
    const int64_t begin = std::max<int64_t>(first, 0);
    const int64_t end = std::min(first + run, buffer_bytes_);
    if (begin < end) std::fill(lines_.begin() + begin / kLineBytes, lines_.begin() + ceil_div(end, kLineBytes), 1);
  }

  int64_t buffer_bytes_ = 0;
  std::vector<uint8_t> lines_;
};

class PhaseCount {
 public:
  explicit PhaseCount(const ir::Phase& phase)
      : phase_(phase), values_(phase.counter_names.size()), ranges_(values_.size()) {
    enter_parallel(summarise(phase.body), 0, 1);
  }

  double flops() const { return flops_; }
  const std::set<DotForm>& dots() const { return dots_; }

  void add_lines(std::map<int64_t, LineSet>& arguments) const {
    for (const Node& node : nodes_) {
      if (!node.runs) continue;
      for (const auto& [address, lanes] : node.touches) {
        const ir::Memory& memory = phase_.memories[address->memory.index()];
        const int64_t size = byte_size(memory.dtype);
        const int64_t first =
            address->offset.bounds(node.reached).low + std::min<int64_t>(0, address->lane_step * (lanes - 1));
        std::vector<LineSet::Stride> strides;
        if (address->lane_step != 0) strides.push_back({std::abs(address->lane_step) * size, lanes});
        for (const auto& [counter, coefficient] : address->offset.terms()) {
          strides.push_back({std::abs(coefficient) * size, node.reached[counter].high - node.reached[counter].low + 1});
        }
        arguments[memory.place].add(memory.elements * size, first * size, size, std::move(strides));
      }
    }
  }

 private:
  size_t summarise(const ir::Block& block) {
    Node node{.flops = -paired_additions(phase_, block), .steered_by = std::vector<bool>(values_.size())};
    const auto steer = [&](const Affine& value) {
      for (const Affine::Term& term : value.terms()) node.steered_by[term.variable] = true;
    };
    const auto inner = [&](const ir::Block& body) {
      const size_t number = summarise(body);
      for (size_t i = 0; i < values_.size(); ++i)
        node.steered_by[i] = node.steered_by[i] || nodes_[number].steered_by[i];
      return number;
    };
    const auto touch = [&](const ir::Address& address, ir::Register value) {
      if (phase_.memories[address.memory.index()].scope != ir::Scope::Argument) return;
      node.touches.push_back({&address, phase_.registers[value.index()].lanes});
    };
    for (const ir::Statement& statement : block) {
      match(
          statement.content, [&](const ir::Compute& s) { node.flops += operations_of(phase_, s); },
          [&](const ir::ReduceLanes& s) { node.flops += phase_.registers[s.source.index()].lanes - 1; },
          [&](const ir::Dot& s) {
            node.flops += 2 * s.steps * phase_.registers[s.result.index()].lanes;
            dots_.insert({phase_.registers[s.first.index()].dtype, phase_.registers[s.second.index()].dtype, s.steps});
          },
          [&](const ir::Read& s) { touch(s.address, s.result); },
          [&](const ir::Write& s) { touch(s.address, s.source); },
          [&](const ir::For& s) {
            for (const ir::For::Clamp& clamp : s.clamps) steer(clamp.origin);
            node.children.push_back({.loop = &s, .first = inner(s.body)});
          },
          [&](const ir::If& s) {
            for (const Guard& guard : s.conditions) steer(guard.value);
            node.children.push_back({.branch = &s, .first = inner(s.then), .second = inner(s.otherwise)});
          },
          [](const auto&) {});
    }
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  // Calls `body(times)` for the counter's values from `begin` to `end - 1`: for each, or for all at once.
  template <typename Body>
  void iterate(size_t counter, int64_t begin, int64_t end, const Node& inside, double times, const Body& body) {
    if (begin >= end) return;
    if (!inside.steered_by[counter]) {
      ranges_[counter] = {begin, end - 1};
      return body(times * static_cast<double>(end - begin));
    }
    for (int64_t value = begin; value < end; ++value) {
      values_[counter] = value;
      ranges_[counter] = {value, value};
      body(times);
    }
  }

  void enter_parallel(size_t root, size_t counter, double times) {
    if (counter == phase_.parallel.size()) return enter(root, times);
    iterate(counter, 0, phase_.parallel[counter].fixed(), nodes_[root], times,
            [&](double more) { enter_parallel(root, counter + 1, more); });
  }

  void enter(size_t number, double times) {
    Node& node = nodes_[number];
    flops_ += node.flops * times;
    if (!node.touches.empty()) widen(node);
    for (const Node::Child& child : node.children) {
      if (child.branch != nullptr) {
        const bool holds = std::ranges::all_of(child.branch->conditions, [&](const Guard& guard) {
          const int64_t value = guard.value.evaluate(values_);
          return value >= 0 && value < guard.extent;
        });
        enter(holds ? child.first : child.second, times);
        continue;
      }
      int64_t begin = 0;
      int64_t end = child.loop->count;
      for (const ir::For::Clamp& clamp : child.loop->clamps) {
        const int64_t origin = clamp.origin.evaluate(values_);
        begin = std::max(begin, ceil_div(-origin, clamp.step));
        end = std::min(end, ceil_div(clamp.extent - origin, clamp.step));
      }
      iterate(child.loop->counter, begin, end, nodes_[child.first], times,
              [&](double more) { enter(child.first, more); });
    }
  }

  void widen(Node& node) const {
    if (!std::exchange(node.runs, true)) node.reached = ranges_;
    for (size_t i = 0; i < ranges_.size(); ++i) {
      node.reached[i] = {std::min(node.reached[i].low, ranges_[i].low),
                         std::max(node.reached[i].high, ranges_[i].high)};
    }
  }

  const ir::Phase& phase_;
  std::vector<Node> nodes_;
  std::vector<int64_t> values_;   // of the counters that steer
  std::vector<Interval> ranges_;  // of all
  double flops_ = 0;
  std::set<DotForm> dots_;
};

}  // namespace

KernelWork count_work(const ir::Kernel& kernel) {
  KernelWork work;
  std::map<int64_t, LineSet> arguments;
  for (const ir::Phase& phase : kernel.run.phases) {
    const PhaseCount count(phase);
    work.flops += count.flops();
    work.dots.insert(count.dots().begin(), count.dots().end());
    count.add_lines(arguments);
    work.items.push_back(phase.items().fixed());
  }
  work.bytes.resize(kernel.run_uses.size() + kernel.prepared_bytes.size());
  for (const auto& [place, lines] : arguments) work.bytes.at(static_cast<size_t>(place)) = lines.bytes();
  return work;
}

}  // namespace tilesmith
