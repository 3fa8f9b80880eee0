#include "loops/lower.h"

#include <functional>

#include "loops/nest_lowering.h"

namespace tilesmith {
namespace {

class KernelLowering {
 public:
  explicit KernelLowering(const State& state) : state_(state), storage_(state, kernel_) {}

  ir::Kernel run() {
    // The run phases go first, because what they read of the constants decides what is kept after preparing.
    for (const StageId id : roots(false)) {
      add_stage(kernel_.run, id);
      storage_.end_stage(id);
    }
    storage_.begin_preparing();
    for (const StageId id : roots(true)) add_stage(kernel_.prepare, id);
    for (const StageId id : state_.order) {
      for (const step::Pack& pack : state_.nest(id).packs) {
        if (storage_.ahead_of_time(pack)) add_pack(kernel_.prepare, pack);
      }
    }
    return std::move(kernel_);
  }

 private:
  std::vector<StageId> roots(bool constant) const {
    std::vector<StageId> found = state_.order;
    std::erase_if(found, [&](StageId id) {
      return state_.nest(id).attachment || state_.is_constant(state_.stage(id).store.tensor) != constant;
    });
    return found;
  }

  void add_phase(ir::PhaseList& list, std::string name, const std::function<void(PhaseContext&)>& fill) {
    storage_.begin_phase();
    PhaseContext context{state_, storage_, PhaseBuilder(std::move(name)), std::vector<Affine>(state_.counts.size())};
    fill(context);
    list.phases.push_back(context.builder.finish());
  }

  void add_pack(ir::PhaseList& list, const step::Pack& pack) {
    add_phase(list, "pack_" + state_.dag.tensor(pack.tensor).name,
              [&](PhaseContext& context) { lower_pack(context, pack); });
  }

  void add_stage(ir::PhaseList& list, StageId id) {
    for (const step::Pack& pack : state_.nest(id).packs) {
      if (!pack.loop && !storage_.ahead_of_time(pack)) add_pack(list, pack);
    }
    add_phase(list, state_.stage(id).name, [&](PhaseContext& context) { lower_stage(context, id); });
  }

  const State& state_;
  ir::Kernel kernel_;
  Storage storage_;
};

}  // namespace

ir::Kernel lower(const State& state) { return KernelLowering(state).run(); }

}  // namespace tilesmith
