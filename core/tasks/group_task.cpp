#include "tasks/group_task.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "passes/patterns.h"
#include "passes/rewrite.h"
#include "passes/views.h"
#include "tasks/input_buffers.h"
#include "tasks/task_name.h"

namespace tilesmith {
namespace {

// The stride of a dimension of size 1 means nothing, so it must not tell two keys apart. It becomes the span of the
// dimensions after it, which leaves a row-major tensor as it is.
Dims canonical_strides(const Dims& shape, Dims strides) {
  Size span = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    if (shape[d] == 1) strides[d] = span;
    if (const Size own = shape[d] * strides[d]; own.high() > span.high()) span = own;
  }
  return strides;
}

Tensor placed_tensor(std::string name, Role role, const FlowTensor& source, const Location& location) {
  Tensor tensor{std::move(name), role, source.dtype};
  tensor.lay_out(source.shape, canonical_strides(source.shape, location.placement.strides));
  return tensor;
}

// Tensors and stages come in the order of a walk from the result, so the order of the model's nodes changes no key.
class DagWriter {
 public:
  DagWriter(const PlannedFlow& planned, TensorId result) : planned_(planned), flow_(planned.flow), result_(result) {}

  GroupTask run() && {
    add_member(result_);
    task_.arguments.push_back(planned_.layout.locations[result_.index()]);
    task_.name = task_name(flow_, std::move(members_));
    return std::move(task_);
  }

 private:
  bool is_member(TensorId id) const { return planned_.fusion.result_of[id.index()] == result_; }

  // conv + x and x + conv are one task.
  FlowTensor with_member_first(FlowTensor tensor) const {
    const std::optional<Binary> binary = as_binary(tensor);
    if (binary && (binary->op == Op::Add || binary->op == Op::Mul) && !is_member(binary->left->access.tensor) &&
        is_member(binary->right->access.tensor)) {
      Expr& body = std::get<flow::Computed>(tensor.definition).stages.front().body;
      body = compute(binary->op, {body.as<Apply>()->operands[1], body.as<Apply>()->operands[0]});
    }
    return tensor;
  }

  TensorId add_tensor(TensorId id, Role role, const std::string& stem) {
    const FlowTensor& source = flow_[id];
    std::string name = stem;
    for (int number = 2; !names_.insert(name).second; ++number) name = fmt::format("{}{}", stem, number);
    Tensor tensor = placed_tensor(name, role, source, planned_.layout.locations[id.index()]);
    // Trials should meet constant indices as they are, since those decide what memory a gather touches.
    const bool holds_indices = role == Role::Constant &&
                               (source.dtype == DType::Int64 || source.dtype == DType::Int32) &&
                               source.size().high() <= kMaxBufferElements;
    if (role == Role::Table || holds_indices) tensor.table = source.as<flow::Fixed>()->value();
    return local_[id] = task_.dag.add_tensor(std::move(tensor));
  }

  void add_operand(TensorId id) {
    if (const TensorId base = view_base(flow_, id); is_member(base)) return add_member(base);
    if (local_.contains(id)) return;
    const auto* fixed = flow_[id].as<flow::Fixed>();
    if (fixed != nullptr && fixed->is_table) {
      add_tensor(id, Role::Table, "table");
      return;
    }
    add_tensor(id, fixed != nullptr ? Role::Constant : Role::Input, fixed != nullptr ? "W" : "X");
    task_.arguments.push_back(planned_.layout.locations[id.index()]);
  }

  void add_member(TensorId id) {
    if (local_.contains(id)) return;
    const FlowTensor tensor = with_member_first(flow_[id]);
    for (const TensorId operand : tensor.operands()) add_operand(operand);
    const TensorId own = add_tensor(id, id == result_ ? Role::Output : Role::Temporary, tensor.name);
    const auto to_local = [&](Load load) {
      if (load.access.tensor.valid() && !local_.contains(load.access.tensor)) {
        load.access = access_to_base(flow_, load.access).value();
      }
      load.access.tensor = load.access.tensor.valid() ? local_.at(load.access.tensor) : own;
      return load;
    };
    for (const Stage& original : tensor.as<flow::Computed>()->stages) {
      Stage& stage = task_.dag.stages.emplace_back(with_loads(original, to_local));
      stage.store.tensor = own;
      if (stage.name == tensor.name) stage.name = task_.dag.tensor(own).name;
    }
    members_.push_back(id);
    task_.origins = merged_origins(task_.origins, tensor.origins);
  }

  const PlannedFlow& planned_;
  const Dataflow& flow_;
  const TensorId result_;
  GroupTask task_;
  std::map<TensorId, TensorId> local_;
  std::set<std::string> names_;
  std::vector<TensorId> members_;
};

}  // namespace

GroupTask group_task(const PlannedFlow& planned, TensorId result) { return DagWriter(planned, result).run(); }

GroupTask copy_task(const PlannedFlow& planned, const Copy& copy) {
  const Dataflow& flow = planned.flow;
  const FlowTensor& source = flow[copy.source];
  const Location& from = planned.layout.locations[copy.source.index()];
  GroupTask task{.name = "copy " + dims_text(source.shape), .arguments = {from, copy.target}};
  if (copy.whole.valid()) task.origins = flow[copy.whole].origins;
  for (TensorId view = copy.source; view_source(flow[view]).valid(); view = view_source(flow[view])) {
    task.origins = merged_origins(task.origins, flow[view].origins);
  }

  const auto add = [&](std::string name, Role role, const Location& location) {
    return task.dag.add_tensor(placed_tensor(std::move(name), role, source, location));
  };
  const TensorId input = add("X", is_fixed(flow, copy.source) ? Role::Constant : Role::Input, from);
  Stage stage{.name = "copy", .store = {.tensor = add("copy", Role::Output, copy.target)}};
  cover(stage, source.shape);
  stage.body = task.dag.load(input, stage.store.indices);
  task.dag.stages.push_back(std::move(stage));
  return task;
}

}  // namespace tilesmith
