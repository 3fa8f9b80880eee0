#include "loops/storage.h"

#include <algorithm>
#include <set>

#include "loops/common_packing.h"
#include "schedule/widening_pack.h"

namespace tilesmith {
namespace {

constexpr int64_t kLine = 64;

Size padded_bytes(DType dtype, const Size& elements) { return round_up(elements * byte_size(dtype), kLine); }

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
    if (memory.scope != ir::Scope::Scratch) return;
    std::erase_if(scratch_in_use_, [&](const auto& block) { return block.first == memory.start(); });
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
    if (state_.root_of(key.first) == root) release(copy.memory);
  }
}

ir::Memory Storage::prepared(std::string name, DType dtype, int64_t elements) {
  const int64_t place = std::ssize(arguments_) + std::ssize(kernel_.prepared_bytes);
  kernel_.prepared_bytes.push_back(padded_bytes(dtype, elements).fixed());
  return {std::move(name), dtype, elements, ir::Scope::Argument, place, {}, true};
}

ir::Memory Storage::shared(std::string name, DType dtype, const Size& elements, bool is_prepared) {
  if (is_prepared) return prepared(std::move(name), dtype, elements.fixed());
  const Size bytes = padded_bytes(dtype, elements);
  Size start;
  auto next = scratch_in_use_.begin();
  while (next != scratch_in_use_.end() && !always(at_most(start + bytes, next->first))) start = next++->second;
  scratch_in_use_.insert(next, {start, start + bytes});
  phases_->scratch_bytes = max(phases_->scratch_bytes, start + bytes);
  return {std::move(name),
          dtype,
          elements.high(),
          ir::Scope::Scratch,
          start.high(),
          {},
          true,
          start.is_fixed() ? 0 : start};
}

ir::Memory Storage::local(std::string name, DType dtype, int64_t elements) {
  const ir::Memory memory{std::move(name), dtype, elements, ir::Scope::Local, local_bytes_, {}, true};
  local_bytes_ += padded_bytes(dtype, elements).fixed();
  phases_->local_bytes = std::max(phases_->local_bytes, local_bytes_);
  return memory;
}

View Storage::make_view(TensorId id) {
  const Tensor& tensor = state_.dag.tensor(id);
  const int64_t elements = element_span(tensor.shape, tensor.strides);
  const bool running = phases_ == &kernel_.run;
  View view{{tensor.name, tensor.dtype, elements}, tensor.steps(), std::vector<Affine>(tensor.shape.size())};
  if (tensor.is_argument()) {
    view.memory.place = std::ranges::find(arguments_, id) - arguments_.begin();
    if (running) kernel_.run_uses[view.memory.place] = true;
  } else if (tensor.role == Role::Table) {
    view.memory = {tensor.name, tensor.dtype, elements, ir::Scope::Table, id.value, tensor.table};
  } else if (const auto& attachment = state_.nest(state_.writers(id).at(0)).attachment) {
    view.strides = dims_of(attachment->strides);
    view.origin = attachment->origin;
    view.memory = local(tensor.name, tensor.dtype, element_span(attachment->shape, attachment->strides));
  } else {
    view.memory =
        shared(tensor.name, tensor.dtype, span_of(tensor.dims(), tensor.steps()), running && state_.is_constant(id));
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
  const bool is_prepared = ahead_of_time(pack);
  std::set<int> outer;
  for (int axis = 0; (is_prepared || pack.shared) && axis < std::ssize(nest.origins); ++axis) {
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
  if (const auto common = is_prepared && state_.is_shared(pack.tensor) ? common_packing(state_, pack) : std::nullopt) {
    std::tie(copy.offset, elements) = *common;
  }
  const Tensor& tensor = state_.dag.tensor(pack.tensor);
  const std::string name = tensor.name + (widens ? "_widened" : "_packed");
  const DType dtype = widens ? DType::Float32 : tensor.dtype;
  copy.memory = is_prepared || pack.shared || (!pack.loop && !nest.attachment)
                    ? shared(name, dtype, elements, is_prepared)
                    : local(name, dtype, elements);
  return copy;
}

}  // namespace tilesmith
