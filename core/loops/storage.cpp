#include "loops/storage.h"

#include <algorithm>
#include <set>

#include "schedule/widening_pack.h"

namespace tilesmith {
namespace {

constexpr int64_t kLine = 64;

int64_t padded_bytes(DType dtype, int64_t elements) { return round_up(elements * byte_size(dtype), kLine); }

}  // namespace

Storage::Storage(const State& state, ir::Kernel& kernel)
    : state_(state), kernel_(kernel), phases_(&kernel.run), arguments_(state.dag.arguments()) {
  kernel.run_uses.assign(arguments_.size(), false);
}

void Storage::begin_preparing() {
  phases_ = &kernel_.prepare;
  scratch_in_use_.clear();
}

void Storage::end_stage(StageId root) {
  const auto later = std::ranges::subrange(std::ranges::find(state_.order, root) + 1, state_.order.end());
  const auto release = [&](const ir::Memory& memory) {
    if (memory.scope == ir::Scope::Scratch) scratch_in_use_.erase(memory.place);
  };
  const auto root_is_later = [&](StageId id) { return std::ranges::count(later, state_.root_of(id)) > 0; };
  std::erase_if(views_, [&](const auto& entry) {
    if (entry.second.memory.scope != ir::Scope::Scratch ||
        std::ranges::any_of(state_.readers(entry.first), root_is_later) ||
        std::ranges::any_of(state_.writers(entry.first), root_is_later)) {
      return false;
    }
    release(entry.second.memory);
    return true;
  });
  for (const auto& [key, copy] : packs_) {
    if (key.first == root) release(copy.memory);
  }
}

ir::Memory Storage::shared(std::string name, DType dtype, int64_t elements, bool prepared) {
  const int64_t bytes = padded_bytes(dtype, elements);
  ir::Memory memory{.name = std::move(name), .dtype = dtype, .elements = elements, .aligned = true};
  if (prepared) {
    memory.place = std::ssize(arguments_) + std::ssize(kernel_.prepared_bytes);
    kernel_.prepared_bytes.push_back(bytes);
    return memory;
  }
  memory.scope = ir::Scope::Scratch;
  for (const auto [start, end] : scratch_in_use_) {
    if (memory.place + bytes <= start) break;
    memory.place = end;
  }
  scratch_in_use_[memory.place] = memory.place + bytes;
  phases_->scratch_bytes = std::max(phases_->scratch_bytes, memory.place + bytes);
  return memory;
}

ir::Memory Storage::local(std::string name, DType dtype, int64_t elements) {
  const ir::Memory memory{std::move(name), dtype, elements, ir::Scope::Local, local_bytes_, {}, true};
  local_bytes_ += padded_bytes(dtype, elements);
  phases_->local_bytes = std::max(phases_->local_bytes, local_bytes_);
  return memory;
}

View Storage::make_view(TensorId id) {
  const Tensor& tensor = state_.dag.tensor(id);
  const int64_t elements = element_span(tensor.shape, tensor.strides);
  const bool running = phases_ == &kernel_.run;
  View view{{tensor.name, tensor.dtype, elements}, tensor.strides, std::vector<Affine>(tensor.shape.size())};
  if (tensor.is_argument()) {
    view.memory.place = std::ranges::find(arguments_, id) - arguments_.begin();
    if (running) kernel_.run_uses[view.memory.place] = true;
  } else if (tensor.role == Role::Table) {
    view.memory = {tensor.name, tensor.dtype, elements, ir::Scope::Table, id.value, tensor.table};
  } else if (const auto& attachment = state_.nest(state_.writers(id).at(0)).attachment) {
    view.strides = attachment->strides;
    view.origin = attachment->origin;
    view.memory = local(tensor.name, tensor.dtype, element_span(attachment->shape, view.strides));
  } else {
    view.memory = shared(tensor.name, tensor.dtype, elements, running && state_.is_constant(id));
  }
  return view;
}

const View& Storage::view(TensorId tensor) {
  const auto found = views_.find(tensor);
  return found != views_.end() ? found->second : views_.emplace(tensor, make_view(tensor)).first->second;
}

bool Storage::ahead_of_time(const step::Pack& pack) const {
  return !pack.loop && state_.is_constant(pack.tensor) && !state_.is_constant(state_.stage(pack.stage).store.tensor);
}

const PackedView& Storage::packed(const step::Pack& pack) {
  const bool widens = static_cast<bool>(widened_by(state_, pack));
  const auto [entry, is_new] = packs_.try_emplace({pack.stage, widens ? TensorId() : pack.tensor});
  PackedView& copy = entry->second;
  if (!is_new) return copy;

  const Nest& nest = state_.nest(pack.stage);
  const bool prepared = ahead_of_time(pack);
  std::set<int> outer;
  for (int axis = 0; prepared && axis < std::ssize(nest.origins); ++axis) {
    if (!depends_on(packed_load(state_, pack).access, axis)) continue;
    for (const Affine::Term& term : nest.origins[axis].terms()) outer.insert(term.variable);
  }
  copy.outer_counters.assign(outer.begin(), outer.end());
  std::vector<int> counters = copy.outer_counters;
  for (const Loop& loop : packed_loops(state_, pack)) counters.push_back(loop.counter);
  int64_t elements = 1;
  for (const int counter : counters) {
    copy.offset = copy.offset * state_.counts[counter] + Affine::variable(counter);
    elements *= state_.counts[counter];
  }
  const Tensor& tensor = state_.dag.tensor(pack.tensor);
  const std::string name = tensor.name + (widens ? "_widened" : "_packed");
  const DType dtype = widens ? DType::Float32 : tensor.dtype;
  copy.memory = prepared || (!pack.loop && !nest.attachment) ? shared(name, dtype, elements, prepared)
                                                             : local(name, dtype, elements);
  return copy;
}

}  // namespace tilesmith
