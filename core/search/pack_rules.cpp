#include "search/pack_rules.h"

#include <algorithm>
#include <cmath>

#include "cost/machine_model.h"
#include "schedule/widening_pack.h"
#include "search/decisions.h"
#include "search/register_tile.h"

namespace tilesmith {
namespace {

constexpr double kMostIterationsAhead = 64;
constexpr double kReuseThatRepays = 48;   // a copy of panels whose lanes are already adjacent
constexpr double kReuseInAnItem = 200;    // enough to repeat the copy in each item
constexpr double kItemsToShare = 3;       // of a group, that would each repeat a copy
constexpr double kLeastRowsToWiden = 16;  // a register tile shares a widening among nearly as many
constexpr double kRowsThatRepayWidening = 24;
constexpr double kCostlyWidening = 3;  // instructions

class PackRule {
 public:
  PackRule(Sketch& sketch, const StageProfile& profile, const PackSite& site)
      : sketch_(sketch),
        machine_(sketch.target()),
        profile_(profile),
        site_(site),
        nest_(sketch.state().nest(profile.id)),
        block_(nest_.block_start(profile.stage)) {}

  void pack_constant(const Operand& operand) {
    if ((is_panels(operand) || is_spread(operand) || is_transformed(operand)) &&
        sketch_.apply(step::Pack{profile_.id, operand.access.tensor}))
      prefetch(operand);
    const bool widens = operand.growth > 1 && !profile_.is_paired;
    if (const std::optional<LoopRef> loop = widens ? loop_outside_reuse(operand) : std::nullopt) {
      sketch_.apply(step::Pack{profile_.id, operand.access.tensor, loop});
    }
  }

  // Packing an input costs time on each run, which enough rows repay.
  void pack_input(const Operand& operand) {
    // An input of the task can be copied once for all of a group's items. Where sizes vary, that copy would need room
    // for the bounds.
    const bool is_grouped = nest_.attachment || site_.has_producers;
    const bool is_shared = !is_grouped || (sketch_.state().dag.tensor(operand.access.tensor).role == Role::Input &&
                                           !sketch_.state().varies);
    Spans extents = profile_.extents;
    for (const int axis : is_shared ? profile_.spatial : std::vector<int>())
      extents[axis] = profile_.stage.axes[axis].extent;
    const double uses = reuse(operand, extents);
    if (uses < kLeastReuseToPack || !(is_spread(operand) || (is_panels(operand) && !profile_.columns.empty()))) return;
    for (const int axis : profile_.batch) extents[axis] = 1;
    const bool outgrows_cache = bytes(operand, extents) > machine_.l1_bytes;

    enum Place { kNone, kWhole, kInLoop };
    const double in_an_item = reuse(operand, nest_.spans(site_.item_start));
    const bool repeats = is_grouped ? kItemsToShare * in_an_item <= uses : in_an_item < uses;
    Place preferred = is_shared && repeats && in_an_item < kReuseInAnItem ? kWhole : kInLoop;
    // A dot product needs each lane's steps side by side.
    const Place least =
        is_panels(operand) && profile_.dot != nullptr && !profile_.panels_lie_in_words ? kInLoop : kNone;
    // A region of weights is made as panels.
    const State& state = sketch_.state();
    const bool lies_well = profile_.panels_lie_in_words ||
                           (operand.remade && state.nest(state.writers(operand.access.tensor).front()).attachment);
    const bool repays = uses >= kReuseThatRepays && outgrows_cache && !lies_well;
    if (least == kNone && !is_spread(operand) && !repays) preferred = kNone;
    const int64_t place =
        sketch_.decide({profile_.id, DecisionKind::Pack, operand.access.tensor.value},
                       {least, site_.has_producers && !is_shared ? least : kWhole, kInLoop}, preferred);
    if (place == kNone) return;
    const std::optional<LoopRef> loop = place == kInLoop ? loop_outside_reuse(operand) : std::nullopt;
    sketch_.apply(step::Pack{profile_.id, operand.access.tensor, loop, !loop && is_shared && nest_.attachment});
    if (!loop && is_shared) prefetch(operand);
  }

  // Weights that lie in panels already have no pack to fetch ahead. One row leaves the core waiting for them.
  void prefetch_next_panel() {
    const auto is_over_panels = [&](const Loop& loop) {
      return loop.count > 1 && !loop.in_registers() && std::ranges::count(profile_.columns, loop.ref.axis) > 0;
    };
    const auto loop = std::find_if(nest_.loops.rbegin(), nest_.loops.rend(), is_over_panels);
    if (loop == nest_.loops.rend() || reuse(profile_.body[profile_.panels], profile_.extents) > 1) return;
    const int64_t distance = sketch_.decide({profile_.id, DecisionKind::Prefetch}, {0, 1, 2}, 1);
    for (const Operand& operand : profile_.body) {
      if (distance > 0 && operand.constant)
        sketch_.apply(step::Prefetch{profile_.id, operand.access.tensor, loop->ref, distance, PrefetchKind::Rows});
    }
  }

 private:
  bool is_panels(const Operand& operand) const {
    const auto is_it = [&](const Operand& one) { return &one == &operand; };
    if (profile_.is_paired && operand.constant) return std::ranges::any_of(profile_.body, is_it);
    return profile_.panels >= 0 && is_it(profile_.body[profile_.panels]);
  }
  bool is_transformed(const Operand& operand) const { return profile_.has_table && &operand == &profile_.body.front(); }
  bool is_spread(const Operand& operand) const {
    const Loop* vector = nest_.loop_of(LoopKind::Vector);
    return vector != nullptr && operand.is_spread(vector->ref.axis);
  }
  double bytes(const Operand& operand, const Spans& spans) const {
    return footprint_bytes(sketch_.state().dag, operand.access, spans);
  }

  double reuse(const Operand& operand, const Spans& spans) const {
    double uses = 1;
    for (const int axis : profile_.spatial) uses *= operand.varies(axis) ? 1 : static_cast<double>(spans[axis]);
    return uses;
  }

  // Just outside the innermost loops that use the same elements again.
  std::optional<LoopRef> loop_outside_reuse(const Operand& operand) const {
    size_t end = block_;
    for (const bool varying : {true, false}) {
      while (end > site_.item_start && operand.varies(nest_.loops[end - 1].ref.axis) == varying) --end;
    }
    return end > 0 ? std::optional(nest_.loops[end - 1].ref) : std::nullopt;
  }

  void prefetch(const Operand& operand) {
    const double whole = profile_.parts_of_weights() *
                         static_cast<double>(sketch_.state().dag.tensor(operand.access.tensor).span_bytes());
    const bool is_streamed = profile_.store.remade || (is_panels(operand) && !profile_.columns.empty());
    if (!is_streamed || whole < machine_.l1_bytes) return;
    size_t end = block_;
    while (end > 0 && (nest_.loops[end - 1].count == 1 || !operand.varies(nest_.loops[end - 1].ref.axis))) --end;
    if (end == 0) return;
    const auto near = static_cast<int64_t>(
        std::min(std::ceil(machine_.prefetch_bytes / bytes(operand, nest_.spans(end))), kMostIterationsAhead));
    const bool streams = site_.panel_first || whole > machine_.l2_weights_share * machine_.l2_bytes;
    if (!distance_)
      distance_ = sketch_.decide({profile_.id, DecisionKind::Prefetch}, {0, near, 2 * near}, streams ? near : 0);
    if (*distance_ > 0)
      sketch_.apply(step::Prefetch{profile_.id, operand.access.tensor, nest_.loops[end - 1].ref, *distance_});
  }

  Sketch& sketch_;
  const MachineModel machine_;
  const StageProfile& profile_;
  const PackSite& site_;
  const Nest& nest_;
  size_t block_;
  std::optional<int64_t> distance_;  // of the prefetches, which is one decision for all panels
};

}  // namespace

StageProfile choose_widening(Sketch& sketch, StageProfile profile) {
  if (profile.panels < 0 || profile.columns.empty()) return profile;
  Operand& panels = profile.body[profile.panels];
  const Expr factor = panels.packable ? factor_to_widen(sketch.state(), profile.id, panels.access.tensor) : Expr();
  double rows = 1;
  for (const int axis : profile.rows) rows *= static_cast<double>(profile.extents[axis]);
  if (!factor || rows < kLeastRowsToWiden || byte_size(panels.load.dtype()) >= byte_size(DType::Float32))
    return profile;
  const bool repays = panels.widening_ops >= kCostlyWidening && rows >= kRowsThatRepayWidening;
  if (!sketch.decide({profile.id, DecisionKind::Widen}, repays)) return profile;
  panels.widening_ops = 0;
  panels.growth = static_cast<double>(byte_size(DType::Float32)) / static_cast<double>(byte_size(panels.load.dtype()));
  for (const int axis : profile.reductions) {
    if (!panels.varies(axis) && changes_along(factor, axis))
      panels.growth *= static_cast<double>(profile.extents[axis]);
  }
  return profile;
}

void choose_packs(Sketch& sketch, const StageProfile& profile, const PackSite& site) {
  if (profile.store.constant) return;
  PackRule rule(sketch, profile, site);
  for (const Operand& operand : profile.body) {
    if (operand.packable) operand.constant ? rule.pack_constant(operand) : rule.pack_input(operand);
  }
  if (profile.nibble_dots > 0) rule.prefetch_next_panel();
  for (const Operand& operand : profile.epilogue) {
    if (operand.packable && operand.constant) rule.pack_constant(operand);
  }
}

}  // namespace tilesmith
