#include "passes/fusion.h"

#include <algorithm>

#include "compute/nibble_product.h"
#include "compute/product.h"
#include "passes/patterns.h"
#include "passes/quantized_forms.h"
#include "passes/views.h"

namespace tilesmith {
namespace {

// Keeps a task quick to compile, and its expressions shallow.
constexpr size_t kMostMembers = 40;
// A chain of convolutions is one task only where the tensor between them is too large to stay in a core's cache.
constexpr int64_t kLargestUnchainedSize = 1 << 17;
constexpr int kLongestChain = 3;

// The costliest kind of stage in a group.
enum class Work {
  Elementwise,
  Light,    // a plain reduction, or stages that rearrange
  Heavy,    // a convolution, matrix product or pooling window
  Ordered,  // no schedule changes it
};

Work work_of(const FlowTensor& tensor) {
  const std::vector<Stage>& stages = tensor.as<flow::Computed>()->stages;
  if (elementwise_stage(tensor) != nullptr) return Work::Elementwise;
  if (std::ranges::any_of(stages, &Stage::ordered)) return Work::Ordered;
  return is_contraction(tensor) || (tensor.channels_last && stages.front().reducer) ? Work::Heavy : Work::Light;
}

// What a heavy tensor is.
enum class Form {
  Other,
  Scores,  // a product of two matrices, neither of them constant
  Convolution,
  Pointwise,
  Depthwise,
  Pooling,
};

Form form_of(const Dataflow& flow, const FlowTensor& tensor) {
  const std::vector<Stage>& stages = tensor.as<flow::Computed>()->stages;
  if (work_of(tensor) != Work::Heavy || stages.size() > 1 || match_nibble_product(stages[0])) return Form::Other;
  const std::optional<Product> product = match_product(stages.front());
  if (!product || !product->has_two_operands()) return Form::Pooling;
  const Access& first = product->factors[0].load()->access;
  if (!tensor.channels_last) {
    const bool has_weights = is_fixed(flow, first.tensor) || is_fixed(flow, product->factors[1].load()->access.tensor);
    return has_weights ? Form::Other : Form::Scores;
  }
  int64_t channels = 1;
  for (const Affine::Term& term : first.indices.at(1).affine.terms()) {
    if (const Axis& axis = stages.front().axes[term.variable]; axis.reduction) channels *= axis.extent;
  }
  if (channels == stages.front().reduction_size()) return Form::Pointwise;
  return channels == 1 ? Form::Depthwise : Form::Convolution;
}

struct Group {
  TensorId result;
  TensorId joined;  // the group that took it in, if one has
  Work work = Work::Elementwise;
  size_t members = 1;
  bool has_light_work = false;
  int heavy_count = 0;
  Form form = Form::Other;  // of its first heavy tensor, as is the next
  bool narrows = false;     // it has fewer elements than what it reads
  // About the result.
  int64_t size = 0;  // at the typical sizes
  std::vector<TensorId> readers;
  bool read_in_place = true;
  bool escapes = false;  // to an output, a concatenation, or a view that no affine index sees through
  bool is_border = false;
  bool serves_reader = false;  // it widens integers, or makes up for the zero points of their product
  TensorId lead;  // the latest tensor that is not element-wise and that it follows from, position by position
  Form lead_form = Form::Other;
};

using Rule = bool (*)(const Group& producer, const Group& consumer);

bool is_border(const Group& producer, const Group& consumer) {
  return producer.is_border && consumer.work == Work::Heavy;
}

bool serves_reader(const Group& producer, const Group&) { return producer.serves_reader; }

// Bias, residual and activation follow the reduction that leads them. Of two that meet in an addition, each keeps its
// own bias and the later one takes the sum.
bool is_epilogue(const Group& producer, const Group& consumer) {
  return producer.read_in_place && producer.work != Work::Ordered &&
         (!producer.lead.valid() || producer.lead == consumer.lead) &&
         (producer.work == Work::Elementwise || consumer.work == Work::Elementwise);
}

// Where the later reduction had other readers, the earlier one may still take the sum.
bool is_unclaimed_epilogue(const Group& producer, const Group& consumer) {
  return producer.read_in_place && producer.work != Work::Ordered && consumer.work == Work::Elementwise;
}

// Softmax and the normalisations, whether they come whole or in pieces.
bool is_light_chain(const Group& producer, const Group& consumer) {
  return producer.work <= Work::Light && consumer.work <= Work::Light;
}

bool is_prologue(const Group& producer, const Group&) { return producer.work == Work::Elementwise; }

// The softmax, and then the scores, join the product with the values.
bool is_attention(const Group& producer, const Group& consumer) {
  return producer.lead_form == Form::Scores && consumer.form == Form::Scores && consumer.heavy_count == 1 &&
         (producer.work == Work::Light || consumer.has_light_work);
}

// Depthwise convolution and pooling do little for each element, so they wait on memory unless they run in the tiles
// of a neighbour.
bool is_window_chain(const Group& producer, const Group& consumer) {
  if (producer.size <= kLargestUnchainedSize || producer.heavy_count + consumer.heavy_count > kLongestChain)
    return false;
  if (producer.form == Form::Depthwise) return consumer.form == Form::Pointwise || consumer.form == Form::Pooling;
  if (producer.form != Form::Convolution && producer.form != Form::Pointwise) return false;
  return consumer.form == Form::Pooling || (consumer.form == Form::Depthwise && !producer.narrows);
}

class Fuser {
 public:
  Fuser(const Dataflow& flow, bool across_nodes)
      : flow_(flow), across_nodes_(across_nodes), is_quantized_(is_quantized(flow)), groups_(flow.tensors.size()) {
    for (size_t t = 0; t < groups_.size(); ++t) {
      const FlowTensor& tensor = flow.tensors[t];
      if (tensor.as<flow::Computed>() != nullptr) start_group(TensorId(t));
      if (tensor.as<flow::Joined>() == nullptr) continue;
      for (const TensorId part : tensor.operands()) groups_[view_base(flow, part).index()].escapes = true;
    }
    for (const FlowPort& port : flow.outputs) groups_[view_base(flow, port.tensor).index()].escapes = true;
    for (const FlowCheck& indices : flow.checks) groups_[view_base(flow, indices.tensor).index()].escapes = true;
  }

  // From the outputs back, so that a consumer is whole by the time that its producer asks to join.
  void apply(Rule rule) {
    for (auto producer = groups_.rbegin(); producer != groups_.rend(); ++producer) {
      if (!producer->result.valid() || producer->joined.valid() || producer->escapes) continue;
      Group& consumer = group_of(producer->readers.at(0));
      const auto is_inside = [&](TensorId reader) { return &group_of(reader) == &consumer; };
      if (!std::ranges::all_of(producer->readers, is_inside) || producer->members + consumer.members > kMostMembers)
        continue;
      if (!across_nodes_ && flow_[producer->result].origins != flow_[consumer.result].origins) continue;
      if (!rule(*producer, consumer)) continue;
      join(*producer, consumer);
    }
  }

  Fusion finish() {
    Fusion fusion;
    for (const Group& group : groups_) {
      fusion.result_of.push_back(group.result.valid() ? group_of(group.result).result : TensorId());
      fusion.is_heavy.push_back(group.work == Work::Heavy);
    }
    return fusion;
  }

 private:
  static void join(Group& producer, Group& consumer) {
    producer.joined = consumer.result;
    consumer.work = std::max(consumer.work, producer.work);
    consumer.members += producer.members;
    consumer.has_light_work = consumer.has_light_work || producer.has_light_work;
    consumer.heavy_count += producer.heavy_count;
    if (producer.heavy_count == 0) return;
    consumer.form = producer.form;
    consumer.narrows = producer.narrows;
  }

  Group& group_of(TensorId id) {
    while (groups_[id.index()].joined.valid()) id = groups_[id.index()].joined;
    return groups_[id.index()];
  }

  void start_group(TensorId id) {
    const FlowTensor& tensor = flow_[id];
    const std::vector<Stage>& stages = tensor.as<flow::Computed>()->stages;
    Group& group = groups_[id.index()];
    group.result = id;
    group.work = work_of(tensor);
    group.has_light_work = group.work == Work::Light;
    group.heavy_count = group.work == Work::Heavy ? 1 : 0;
    group.form = form_of(flow_, tensor);
    group.size = typical_count(tensor);
    group.narrows =
        group.heavy_count > 0 && !tensor.operands().empty() && group.size < typical_count(flow_[tensor.operands()[0]]);
    if (group.work != Work::Elementwise) group.lead = id;
    group.serves_reader = is_quantized_ && as_widening(flow_, tensor);
    for (const Stage& stage : stages) {
      visit(tensor.dtype == DType::Int32 && group.work == Work::Heavy ? stage.epilogue : Expr(), [&](const Expr& part) {
        const auto* load = part.as<Load>();
        if (load != nullptr && part.dtype() == DType::Int32) groups_[load->access.tensor.index()].serves_reader = true;
      });
      for (const Load* load : stage.loads()) {
        if (!load->access.tensor.valid()) continue;
        Group& source = groups_[view_base(flow_, load->access.tensor).index()];
        const bool in_place = source.result == load->access.tensor && reads_in_place(flow_, tensor, *load);
        source.readers.push_back(id);
        source.read_in_place = source.read_in_place && in_place;
        source.escapes = source.escapes || !access_to_base(flow_, load->access);
        if (in_place) group.lead = std::max(group.lead, source.lead);
        group.is_border = group.is_border || (group.work == Work::Elementwise && !load->access.guards.empty());
      }
    }
    if (group.lead.valid()) group.lead_form = form_of(flow_, flow_[group.lead]);
  }

  const Dataflow& flow_;
  bool across_nodes_;
  bool is_quantized_;
  std::vector<Group> groups_;  // by the tensor that started each
};

}  // namespace

Fusion fuse(const Dataflow& flow, bool across_nodes) {
  Fuser fuser(flow, across_nodes);
  fuser.apply(serves_reader);  // first, so that the integers are what is stored
  fuser.apply(is_border);      // early, or a normalisation before it would take it
  fuser.apply(is_epilogue);    // before the rest, since an epilogue costs no pass over memory and a prologue may
  fuser.apply(is_unclaimed_epilogue);
  fuser.apply(is_light_chain);  // before prologues, or a product would take the last step of a softmax
  fuser.apply(is_prologue);
  fuser.apply(is_attention);
  fuser.apply(is_window_chain);
  return fuser.finish();
}

}  // namespace tilesmith
