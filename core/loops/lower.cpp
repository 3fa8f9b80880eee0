#include "loops/lower.h"

#include <functional>
#include <set>

#include "compute/varying.h"
#include "loops/nest_lowering.h"
#include "loops/overwriting.h"

namespace tilesmith {
namespace {

// The products that the DAG's formulas are sums of.
Dims size_products(const Dag& dag) {
  std::set<Size, Size::Before> formulas, products;
  visit_sizes(dag, [&](const Size& size) { formulas.insert(size); });
  for (const Size& size : formulas) {
    for (const auto& [product, factor] : size.products()) products.insert(product);
  }
  return {products.begin(), products.end()};
}

class KernelLowering {
 public:
  explicit KernelLowering(const State& state)
      : state_(state), storage_(state, kernel_), sizes_(size_products(state.dag)) {}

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
    if (!sizes_.empty()) add_sizes();
    kernel_.overwritable = overwritable_arguments(state_);
    return std::move(kernel_);
  }

 private:
  void add_sizes() {
    const std::vector<SizeVariable> variables = size_variables(state_.dag);
    const ir::Memory values = storage_.prepared("sizes", DType::Int64, variables.back().number + 1);
    kernel_.takes_sizes = true;
    for (ir::Phase& phase : kernel_.run.phases) phase.sizes_argument = values.place;
    add_phase(kernel_.prepare, "sizes", [&](PhaseContext& context) {
      PhaseBuilder& builder = context.builder;
      for (const SizeVariable& variable : variables) {
        builder.write({builder.memory(values), variable.number}, builder.index(variable.typical, 0, 1), 1);
      }
    });
  }

  std::vector<StageId> roots(bool constant) const {
    std::vector<StageId> found = state_.order;
    std::erase_if(found, [&](StageId id) {
      return state_.nest(id).attachment || state_.is_constant(state_.stage(id).store.tensor) != constant;
    });
    return found;
  }

  void add_phase(ir::PhaseList& list, std::string name, const std::function<void(PhaseContext&)>& fill) {
    storage_.begin_phase();
    PhaseContext context{state_, storage_, PhaseBuilder(std::move(name), &list == &kernel_.run ? sizes_ : Dims()),
                         std::vector<Affine>(state_.counts.size())};
    fill(context);
    list.phases.push_back(context.builder.finish());
  }

  void add_pack(ir::PhaseList& list, const step::Pack& pack) {
    add_phase(list, "pack_" + state_.dag.tensor(pack.tensor).name,
              [&](PhaseContext& context) { lower_pack(context, pack); });
  }

  void add_stage(ir::PhaseList& list, StageId id) {
    for (const StageId inner : state_.order) {
      for (const step::Pack& pack : state_.nest(inner).packs) {
        if (pack.shared && state_.root_of(inner) == id) add_pack(list, pack);
      }
    }
    for (const step::Pack& pack : state_.nest(id).packs) {
      if (!pack.loop && !storage_.ahead_of_time(pack)) add_pack(list, pack);
    }
    add_phase(list, state_.stage(id).name, [&](PhaseContext& context) { lower_stage(context, id); });
  }

  const State& state_;
  ir::Kernel kernel_;
  Storage storage_;
  Dims sizes_;
};

}  // namespace

ir::Kernel lower(const State& state) {
  if (!state.varies || state.at_bound) return KernelLowering(state).run();
  SizeValues typical(kMostSizeVariables);
  for (const SizeVariable& variable : size_variables(state.dag)) typical[variable.number] = variable.typical;
  State fixed = state;
  fixed.dag = fixed_at(std::move(fixed.dag), typical);
  return KernelLowering(fixed).run();
}

Result<ir::Kernel> lower(const Dag& dag, const Steps& steps) {
  const Result<State> state = apply_steps_at_bound(dag, steps);
  if (!state) return state.refusal();
  return lower(*state);
}

}  // namespace tilesmith
