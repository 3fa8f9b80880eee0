#include "deploy/model_plan.h"

#include <algorithm>
#include <numeric>

#include "base/overloaded.h"
#include "runtime/status.h"
#include "tasks/control_plan.h"

namespace tilesmith {
namespace {

// The order of a check's work does not matter, so its dimensions become as few and as long as they can. Gives each
// one's extent and stride, innermost first.
std::vector<std::pair<Size, Size>> merged_dimensions(const CheckedView& view) {
  std::vector<size_t> order(view.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t d) { return view.strides[d].high(); });
  std::vector<std::pair<Size, Size>> merged;
  for (const size_t d : order) {
    if (view.shape[d] == 1 || view.strides[d] == 0) continue;
    if (!merged.empty() && view.strides[d] == merged.back().first * merged.back().second) {
      merged.back().first *= view.shape[d];
    } else {
      merged.emplace_back(view.shape[d], view.strides[d]);
    }
  }
  if (merged.empty()) merged.emplace_back(1, 1);
  return merged;
}

// The dimensions of the outputs, and then of the states after a run.
Dims final_sizes(const ProgramCase& part) {
  Dims sizes;
  for (const auto* shapes : {&part.output_shapes, &part.state_shapes}) {
    for (const Dims& shape : *shapes) sizes.insert(sizes.end(), shape.begin(), shape.end());
  }
  return sizes;
}

class Planner {
 public:
  Planner(const Program& program, const std::vector<ModelKernel>& kernels, const PackedWeights& weights)
      : program_(program),
        kernels_(kernels),
        weights_(weights),
        table_(std::ssize(program.variables) + inner_count()) {}

  ModelPlan plan(const std::vector<CaseMemory>& memories) && {
    add_tensors();
    for (const SizeVariable& variable : program_.variables) add_variable(variable);
    for (const ProgramState& state : program_.states) add_state(state);
    for (const ProgramCase& part : cases_of(program_)) add_case(part);
    ts_plan& totals = plan_.totals;
    totals.shape_formula_count = std::ssize(table_.formulas());
    plan_.calls.resize(program_.calls.size());
    for (size_t part = 0; part < memories.size(); ++part) {
      table_.forget_from(totals.shape_formula_count);
      add_work(static_cast<int>(part), memories[part]);
    }
    for (const ModelKernel& kernel : kernels_) plan_.kernel_symbols.push_back(kernel.symbol);
    plan_.formulas = table_.formulas();
    totals.variable_count = std::ssize(plan_.variables);
    totals.inner_count = inner_count();
    totals.block_count = std::ssize(plan_.blocks);
    totals.data_has_a_say = data_decides_outputs(program_);
    totals.formula_count = std::ssize(plan_.formulas);
    totals.case_count = std::ssize(plan_.cases);
    totals.call_count = std::ssize(plan_.calls);
    totals.place_count = std::ssize(plan_.places);
    totals.check_count = std::ssize(plan_.checks);
    totals.weights_bytes = weights_.bytes();
    return std::move(plan_);
  }

 private:
  int64_t inner_count() const { return program_.control ? program_.control->inner_count : 0; }

  int64_t add_text(const std::string& text) {
    const auto [known, is_new] = texts_.try_emplace(text, std::ssize(plan_.texts));
    if (is_new) plan_.texts.append(text).push_back('\0');
    return known->second;
  }

  // Returns where they start.
  int64_t add_sizes(const Dims& sizes) {
    for (const Size& size : sizes) plan_.sizes.push_back(table_.add(size));
    return std::ssize(plan_.sizes) - std::ssize(sizes);
  }

  void add_given(BufferId id, const char* kind, const char* hint) {
    const Buffer& buffer = program_.buffer(id);
    const Dims dims = buffer.dims();
    const std::string name = fmt::format("{} '{}'", kind, buffer.name);
    plan_.tensors.push_back(
        {std::ssize(dims), add_sizes(dims), byte_size(buffer.dtype),
         add_text(fmt::format("{} must be {}{}", name, dims_text(dims), is_fixed(dims) ? "" : hint))});
    for (size_t d = 0; d < dims.size(); ++d) given_.emplace_back(dims[d], fmt::format("dimension {} of {}", d, name));
  }

  void add_tensors() {
    ts_plan& totals = plan_.totals;
    for (const BufferId id : program_.inputs) {
      starts_[id] = {TS_INPUT, totals.input_count++};
      add_given(id, "input", "");
    }
    totals.input_dimensions = std::ssize(plan_.sizes);
    for (const ProgramState& state : program_.states) {
      starts_[state.past] = {TS_STATE, 2 * totals.state_count};
      starts_[state.present] = {TS_STATE, 2 * totals.state_count++ + 1};
      add_given(state.past, "state", "; a size that it shares with the inputs can change only after a reset");
    }
    totals.state_dimensions = std::ssize(plan_.sizes) - totals.input_dimensions;
    for (const BufferId id : program_.outputs) {
      const Buffer& buffer = program_.buffer(id);
      starts_[id] = {TS_OUTPUT, totals.output_count++};
      plan_.tensors.push_back({std::ssize(buffer.shape), totals.output_dimensions, byte_size(buffer.dtype)});
      totals.output_dimensions += std::ssize(buffer.shape);
    }
  }

  void add_variable(const SizeVariable& variable) {
    const auto source = std::ranges::find_if(given_, [&](const auto& dimension) {
      const ts_size size = table_.add(dimension.first);
      return size.constant == 0 && size.slot == TS_FIRST_VARIABLE + variable.number;
    });
    check(variable.number == std::ssize(plan_.variables) && source != given_.end(),
          "each variable is a dimension of an input or a state");
    plan_.variables.push_back({variable.low, variable.high, source - given_.begin(),
                               add_text(fmt::format("{}, which is {}, must be from {} to {}", variable.name,
                                                    source->second, variable.low, variable.high))});
  }

  void add_state(const ProgramState& state) {
    const Buffer &past = program_.buffer(state.past), &present = program_.buffer(state.present);
    check(past.dtype == present.dtype && past.shape.size() == present.shape.size(), "a state keeps its type and rank");
    check(!state.in_place || std::ranges::equal(past.shape, present.shape, std::less_equal()),
          "a state that grows in place has room for its past");
    const auto reserve = [&] {
      const int64_t bytes = round_up(std::max(past.bytes(), present.bytes()), TS_ALIGNMENT);
      return std::exchange(plan_.totals.state_bytes, plan_.totals.state_bytes + bytes);
    };
    const int64_t first = reserve();
    plan_.states.push_back({first, state.in_place ? first : reserve(), add_sizes(dims_of(past.shape)),
                            add_text(fmt::format("state '{}' has outgrown {}, the most that a run takes", past.name,
                                                 shape_text(past.shape)))});
    add_sizes(dims_of(present.shape));
  }

  void add_case(const ProgramCase& part) {
    ts_case& entry = plan_.cases.emplace_back(
        ts_case{.when = table_.add(part.when), .first_condition = std::ssize(plan_.conditions)});
    for (const SizeCheck& condition : part.checks) {
      plan_.conditions.push_back({table_.add(condition.holds), add_text(condition.text), TS_BAD_SIZE});
    }
    entry.end_condition = std::ssize(plan_.conditions);
    entry.first_shape = entry.first_true_shape = std::ssize(plan_.sizes);
    if (std::ranges::any_of(part.checks, never, &SizeCheck::holds)) return;
    const int number = static_cast<int>(plan_.cases.size()) - 1;
    for (const Size& size : final_sizes(part)) add_sizes({most_of(program_, number, size)});
    check(std::ssize(plan_.sizes) - entry.first_shape == plan_.totals.output_dimensions + plan_.totals.state_dimensions,
          "outputs and states have the same ranks in each case");
  }

  void add_work(int number, const CaseMemory& memory) {
    ts_case& entry = plan_.cases[number];
    entry.first_formula = std::ssize(table_.formulas());
    const Restacked workspace = memory.in_any_run(table_);
    entry.workspace_bytes = workspace.bytes;
    plan_.totals.workspace_bytes = std::max(plan_.totals.workspace_bytes, memory.at_bound().bytes);
    const std::vector<int64_t>& calls = memory.calls();
    if (!calls.empty()) std::tie(entry.first_call, entry.end_call) = std::pair(calls.front(), calls.back() + 1);
    check(entry.end_call - entry.first_call == std::ssize(calls), "the calls of a case are adjacent");
    for (size_t position = 0; !program_.control && position < calls.size(); ++position) {
      add_call(position, memory, workspace);
    }
    entry.end_formula = std::ssize(table_.formulas());
    if (program_.control) add_blocks(number, memory, workspace);
  }

  void add_call(size_t position, const CaseMemory& memory, const Restacked& workspace) {
    const int64_t number = memory.calls()[position];
    const Call& call = program_.calls[number];
    ts_call& planned = plan_.calls[number];
    planned = {.kernel = call.task.value,
               .when = table_.add(call.when),
               .first_check = std::ssize(plan_.checks),
               .scratch_offset = workspace.offsets[memory.scratch_of(position)],
               .keeps_subnormals = call.keeps_subnormals};
    const auto place = [&](const Argument& argument) { return place_of(argument, memory, workspace); };
    const auto own_variable = [&](SizeVariable variable) {
      variable.number += call.shift;
      return Size::of(variable);
    };
    const ir::Kernel& kernel = kernels_[call.task.index()].loops;
    check(call.checks.empty() || !kernel.run.phases.empty(), "a check has a phase to run in");
    for (const IndexCheck& indices : call.checks) add_check(indices, place(indices.indices));
    planned.end_check = std::ssize(plan_.checks);
    planned.first_items = std::ssize(plan_.sizes);
    for (const ir::Phase& phase : kernel.run.phases) {
      add_sizes({call.shift == 0 ? phase.items() : phase.items().substitute(own_variable)});
    }
    planned.first_place = std::ssize(plan_.places);
    for (size_t argument = 0; argument < call.arguments.size(); ++argument) {
      plan_.places.push_back(kernel.run_uses[argument] ? place(call.arguments[argument]) : ts_place{TS_NOWHERE});
    }
    for (const size_t argument : kernel.overwritable) {
      if (!memory.are_one_block(call.arguments[argument].buffer, call.arguments.back().buffer)) continue;
      planned.overwritten = static_cast<int64_t>(argument);
      planned.overwritten_bytes = program_.buffer(call.arguments[argument].buffer).bytes();
    }
    for (const int64_t offset : weights_.prepared(number)) plan_.places.push_back({TS_WEIGHTS, 0, {offset}});
    if (kernel.takes_sizes) plan_.places.push_back({TS_VARIABLES, call.shift});
    planned.end_place = std::ssize(plan_.places);
  }

  // A block shares no formula with another, which a run may have skipped or evaluated with other values.
  void add_blocks(int number, const CaseMemory& memory, const Restacked& workspace) {
    ts_case& entry = plan_.cases[number];
    const std::vector<ProgramBlock>& blocks = program_.control->cases[number].blocks;
    entry.first_block = std::ssize(plan_.blocks);
    size_t position = 0;
    for (int b = 0; b < std::ssize(blocks); ++b) {
      table_.forget_from(entry.end_formula);
      ts_block block{.first_formula = std::ssize(table_.formulas()),
                     .first_condition = std::ssize(plan_.conditions),
                     .first_call = entry.first_call + static_cast<int64_t>(position)};
      for (const Need& need : blocks[b].needs) {
        plan_.conditions.push_back(
            {table_.add(need.holds), add_text(need.text), need.is_bound ? TS_OVER_BOUND : TS_BAD_SIZE});
      }
      block.end_condition = std::ssize(plan_.conditions);
      while (position < memory.calls().size() && program_.calls[memory.calls()[position]].block == b) {
        add_call(position++, memory, workspace);
      }
      block.end_call = entry.first_call + static_cast<int64_t>(position);
      block.first_place = std::ssize(plan_.places);
      for (const Argument& tensor : blocks[b].action_tensors())
        plan_.places.push_back(place_of(tensor, memory, workspace));
      block.end_place = std::ssize(plan_.places);
      add_action(number, blocks[b], block);
      if (b + 1 == std::ssize(blocks)) entry.first_true_shape = add_sizes(final_sizes(cases_of(program_)[number]));
      block.end_formula = std::ssize(table_.formulas());
      plan_.blocks.push_back(block);
    }
    check(position == memory.calls().size(), "calls are in the order of their blocks");
    entry.end_block = std::ssize(plan_.blocks);
  }

  void add_action(int number, const ProgramBlock& source, ts_block& block) {
    const auto end_with = [&](ts_ending ending, int64_t target, const Dims& sizes) {
      block.ending = ending;
      block.target = target;
      block.first_size = add_sizes(sizes);
      block.end_size = std::ssize(plan_.sizes);
    };
    match(
        source.action, [](std::monostate) {},
        [&](const action::Read& read) {
          const InnerVariable& inner = inner_variable(program_, number, read.variable);
          plan_.conditions.push_back({{inner.variable.low}, add_text(read.too_small), TS_BAD_SIZE});
          plan_.conditions.push_back(
              {{inner.variable.high}, add_text(read.too_large), inner.is_bounded ? TS_OVER_BOUND : TS_BAD_SIZE});
          end_with(TS_READ, read.variable, {});
        },
        [&](const action::Set& set) {
          Dims pairs;
          for (const auto& [variable, value] : set.values) pairs.insert(pairs.end(), {variable, value});
          end_with(TS_SET, 0, pairs);
        },
        [&](const action::Jump& jump) {
          end_with(TS_JUMP, plan_.cases[number].first_block + jump.target, {jump.unless});
        },
        [&](const action::Routine& routine) { end_with(TS_ROUTINE, routine.kind, routine.sizes); });
  }

  ts_place place_of(const Argument& argument, const CaseMemory& memory, const Restacked& workspace) {
    const Buffer& buffer = program_.buffer(argument.buffer);
    ts_place place = buffer.kind == Buffer::Kind::Constant
                         ? ts_place{TS_WEIGHTS, 0, {weights_.constant(argument.buffer)}}
                     : buffer.kind == Buffer::Kind::Temporary
                         ? ts_place{TS_WORKSPACE, 0, workspace.offsets[memory.block_of(argument.buffer)]}
                         : starts_.at(argument.buffer);
    place.offset =
        table_.combine(SizeStep::Kind::Add, place.offset, table_.add(argument.start() * byte_size(buffer.dtype)));
    return place;
  }

  void add_check(const IndexCheck& indices, ts_place place) {
    const CheckedView view = view_of(indices);
    const std::vector<std::pair<Size, Size>> dimensions = merged_dimensions(view);
    plan_.checks.push_back(
        {.place = std::ssize(plan_.places),
         .element_bytes = byte_size(program_.buffer(indices.indices.buffer).dtype),
         .low = table_.add(view.low),
         .high = table_.add(view.high),
         .text = add_text(fmt::format("{} takes indices from {} to {}", indices.node, view.low, view.high)),
         .rank = std::ssize(dimensions),
         .first_size = std::ssize(plan_.sizes)});
    plan_.places.push_back(place);
    for (const auto& [extent, stride] : dimensions) add_sizes({extent, stride});
  }

  const Program& program_;
  const std::vector<ModelKernel>& kernels_;
  const PackedWeights& weights_;
  FormulaTable table_;
  ModelPlan plan_;
  std::map<std::string, int64_t> texts_;
  std::map<BufferId, ts_place> starts_;              // of the caller's tensors and the states
  std::vector<std::pair<Size, std::string>> given_;  // each dimension of the inputs and the states, and its name
};

}  // namespace

std::vector<ProgramCase> cases_of(const Program& program) {
  if (!program.cases.empty()) return program.cases;
  ProgramCase only{.when = 1};
  for (const BufferId id : program.outputs) only.output_shapes.push_back(program.buffer(id).dims());
  for (const ProgramState& state : program.states) only.state_shapes.push_back(program.buffer(state.present).dims());
  return {only};
}

CheckedView view_of(const IndexCheck& indices) {
  if (indices.varying_allowed.empty()) {
    return {dims_of(indices.shape), dims_of(indices.strides), indices.allowed.low, indices.allowed.high};
  }
  return {indices.varying_shape, indices.varying_strides, indices.varying_allowed[0], indices.varying_allowed[1]};
}

ModelPlan plan_model(const Program& program, const std::vector<ModelKernel>& kernels,
                     const std::vector<CaseMemory>& memories, const PackedWeights& weights) {
  return Planner(program, kernels, weights).plan(memories);
}

}  // namespace tilesmith
