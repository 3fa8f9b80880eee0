#include "tasks/block_writer.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/overloaded.h"

namespace tilesmith {
namespace {

struct Port {
  TensorId tensor;
  Argument place;
};

// What one block computes, in the tensors of the whole dataflow.
struct Share {
  std::vector<Port> outputs;
  std::map<TensorId, Argument> inputs;
  std::set<TensorId> tensors;  // with the inputs
  std::vector<FlowCheck> checks;
};

Argument argument_at(BufferId buffer, const Size& start) {
  return start.is_fixed() ? Argument{buffer, start.fixed()} : Argument{buffer, 0, start};
}

bool is_repeated_where_read(const FlowTensor& tensor) {
  return tensor.as<flow::Fixed>() != nullptr || view_source(tensor).valid() || tensor.keeps_narrow ||
         !tensor.size_values.empty();
}

class BlockWriter {
 public:
  BlockWriter(Program& program, ControlPlan& plan, int size_case, const Dataflow& flow)
      : program_(program),
        plan_(plan),
        own_(plan.cases.at(size_case)),
        flow_(flow),
        blocks_(flow.control.blocks),
        shares_(blocks_.size()) {
    for (size_t i = 0; i < flow.inputs.size(); ++i) places_[flow.inputs[i].tensor] = {BufferId(i)};
    for (const FlowPort& port : flow.watched) names_.emplace(port.tensor, port.name);
    for (const FlowCheck& indices : flow.checks) checks_.emplace(indices.node, indices);
    own_ = {flow.control.variables, std::vector<ProgramBlock>(blocks_.size())};
    plan.inner_count = std::max(plan.inner_count, static_cast<int>(own_.variables.size()));
  }

  void write(CaseWriter& writer, int size_case, const Graph& graph, const PlanBlock& plan_block) {
    add_outputs();
    add_actions();
    // Backwards, so that a block knows all that later ones want of it.
    for (size_t b = blocks_.size(); b-- > 0;) gather(b);
    for (size_t b = 0; b < blocks_.size(); ++b) {
      if (shares_[b].outputs.empty()) continue;
      BlockPorts ports{static_cast<int>(b)};
      const PlannedFlow planned = plan_block(dataflow_of(b, ports));
      writer.write(size_case, graph, planned, &ports);
      std::ranges::move(ports.needs, std::back_inserter(own_.blocks[b].needs));
    }
  }

 private:
  size_t block_of(TensorId id) const {
    return std::ranges::upper_bound(blocks_, id.index(), {}, &FlowBlock::first_tensor) - blocks_.begin() - 1;
  }

  BufferId add_buffer(std::string name, DType dtype, const Dims& shape) {
    const BufferId id(program_.buffers.size());
    program_.buffers.push_back(
        {std::move(name), Buffer::Kind::Temporary, dtype, bound_shape(shape), {}, is_fixed(shape) ? Dims() : shape});
    plan_.kept.insert(id);
    return id;
  }

  Argument place_of(const CellPlace& place) {
    const Cell& cell = flow_.control.cells.at(place.cell);
    if (!cells_.contains(place.cell)) cells_[place.cell] = add_buffer(cell.name, cell.dtype, {cell.elements});
    return argument_at(cells_.at(place.cell), place.offset);
  }

  // Where it lies, dense, once `reader` or an earlier block is over.
  Argument stored(TensorId id, size_t reader) {
    while (const auto* view = flow_[id].as<flow::Reshaped>()) id = view->source;
    return stored_as_it_is(id, reader);
  }

  Argument stored_as_it_is(TensorId id, size_t reader) {
    if (const auto known = places_.find(id); known != places_.end()) return known->second;
    if (flow_.control.places.contains(id)) return place_of(flow_.control.places.at(id));
    const FlowTensor& tensor = flow_[id];
    const auto name = names_.find(id);
    const Argument place{add_buffer(name != names_.end() ? name->second : tensor.name, tensor.dtype, tensor.shape)};
    if (is_repeated_where_read(tensor)) {
      shares_[reader].outputs.push_back({id, place});
      return place;
    }
    if (tensor.as<flow::Given>() == nullptr) shares_[block_of(id)].outputs.push_back({id, place});
    return places_[id] = place;
  }

  void add_outputs() {
    for (size_t i = 0; i < flow_.outputs.size(); ++i) {
      const TensorId id = flow_.outputs[i].tensor;
      const Argument place{BufferId(flow_.inputs.size() + i)};
      const bool is_made_there = flow_[id].as<flow::Given>() == nullptr && !is_repeated_where_read(flow_[id]) &&
                                 places_.emplace(id, place).second;
      shares_[is_made_there ? block_of(id) : blocks_.size() - 1].outputs.push_back({id, place});
    }
  }

  void add_actions() {
    std::vector<size_t> entries;
    for (size_t b = 0; b < blocks_.size(); ++b) {
      ProgramBlock& block = own_.blocks[b] = {blocks_[b].needs, blocks_[b].facts};
      bool is_reached = true;
      for (const size_t entry : entries) {
        const auto& region = std::get<ending::Enter>(blocks_[entry].ending);
        is_reached &= !never(region.condition);
        (region.trips ? block.trips : block.taken) *= region.trips.value_or(region.condition);
      }
      for (const CellStore& store : blocks_[b].stores) {
        if (is_reached) shares_[b].outputs.push_back({store.source, place_of(store.target)});
      }
      match(
          blocks_[b].ending, [](std::monostate) {}, [&](const ending::Set& set) { block.action = set; },
          [&](const ending::Read& read) {
            if (is_reached)
              block.action = action::Read{read.variable, stored(read.source, b), read.too_small, read.too_large};
          },
          [&](const ending::Routine& routine) {
            if (is_reached) block.action = routine_of(routine, b);
          },
          [&](const ending::Enter&) { entries.push_back(b); },
          [&](const ending::Leave&) {
            const auto& region = std::get<ending::Enter>(blocks_[entries.back()].ending);
            own_.blocks[entries.back()].action = action::Jump{region.condition, static_cast<int>(b + 1)};
            if (region.trips) block.action = action::Jump{0, static_cast<int>(entries.back())};
            plan_.may_not_end |= region.may_not_end;
            entries.pop_back();
          });
    }
  }

  action::Routine routine_of(const ending::Routine& routine, size_t block) {
    action::Routine call{.kind = routine.kind, .sizes = routine.sizes};
    for (const TensorId input : routine.inputs) call.tensors.push_back(stored(input, block));
    for (const int cell : routine.cells) call.tensors.push_back(place_of({cell}));
    return call;
  }

  void gather(size_t block) {
    Share& share = shares_[block];
    std::vector<TensorId> pending;
    for (const Port& output : share.outputs) pending.push_back(output.tensor);
    for (std::set<int> nodes; !pending.empty();) {
      const TensorId id = pending.back();
      pending.pop_back();
      if (!share.tensors.insert(id).second) continue;
      const FlowTensor& tensor = flow_[id];
      if (tensor.as<flow::Given>() != nullptr || (block_of(id) != block && !is_repeated_where_read(tensor))) {
        share.inputs[id] = stored_as_it_is(id, block);
        continue;
      }
      std::ranges::copy(tensor.operands(), std::back_inserter(pending));
      for (const int node : tensor.as<flow::Computed>() != nullptr ? tensor.origins : std::vector<int>()) {
        if (!nodes.insert(node).second) continue;
        for (auto [found, end] = checks_.equal_range(node); found != end; ++found) {
          if (block_of(found->second.tensor) > block) continue;
          share.checks.push_back(found->second);
          pending.push_back(found->second.tensor);
        }
      }
    }
  }

  Dataflow dataflow_of(size_t block, BlockPorts& ports) const {
    const Share& share = shares_[block];
    const FlowSizes& sizes = flow_.sizes;
    Dataflow part{.folded_work = flow_.folded_work,
                  .fallbacks = flow_.fallbacks,
                  .sizes = {sizes.assumed, sizes.required, true, {}, sizes.model_varies}};
    std::ranges::copy(blocks_[block].facts, std::back_inserter(part.sizes.assumed));
    std::map<TensorId, TensorId> moved;
    for (const TensorId id : share.tensors) {
      const FlowTensor& tensor = flow_[id];
      const TensorId own = moved[id] = TensorId(part.tensors.size());
      if (share.inputs.contains(id)) {
        part.tensors.push_back({"input", tensor.dtype, tensor.shape, flow::Given{}});
        part.inputs.push_back({"", own});
        ports.inputs.push_back(share.inputs.at(id));
        continue;
      }
      part.tensors.push_back(with_operands(tensor, [&](TensorId operand) { return moved.at(operand); }));
      for (auto [name, end] = names_.equal_range(id); name != end; ++name) part.watched.push_back({name->second, own});
    }
    for (const Port& output : share.outputs) {
      part.outputs.push_back({"", moved.at(output.tensor)});
      ports.outputs.push_back(output.place);
    }
    for (FlowCheck indices : share.checks) {
      indices.tensor = moved.at(indices.tensor);
      part.checks.push_back(indices);
    }
    return part;
  }

  Program& program_;
  ControlPlan& plan_;
  CaseControl& own_;
  const Dataflow& flow_;
  const std::vector<FlowBlock>& blocks_;
  std::vector<Share> shares_;
  std::map<TensorId, Argument> places_;  // of the inputs, and of what blocks pass on
  std::map<int, BufferId> cells_;
  std::multimap<TensorId, std::string> names_;
  std::multimap<int, FlowCheck> checks_;  // by node
};

}  // namespace

void write_blocks(Program& program, ControlPlan& plan, CaseWriter& writer, int size_case, const Graph& graph,
                  const Dataflow& flow, const PlanBlock& plan_block) {
  BlockWriter(program, plan, size_case, flow).write(writer, size_case, graph, plan_block);
}

}  // namespace tilesmith
