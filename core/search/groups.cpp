// A group's cost is its arithmetic, what it repeats where tiles overlap included, plus its traffic to each cache.
#include "search/groups.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "cost/machine_model.h"
#include "search/decisions.h"

namespace tilesmith {
namespace {

// The limits of the space.
constexpr size_t kMostMembers = 24;
constexpr double kWorstOfferedDepth = 1.5;  // times the best plan's cycles
constexpr double kWorstTileTried = 1.6;     // likewise: tiles stop shrinking here
constexpr int64_t kSpanRange = 4;           // spans are offered within this factor of the preferred one

constexpr int64_t kLargestScratchBytes = 16 << 20;  // of an algorithm's own tensor, which the model's memory would gain

constexpr double kLongSum = 32;           // terms
constexpr double kShortestVectorSum = 2;  // in vectors; a longer sum can take the lanes, and waste none on a short row

class Planner {
 public:
  Planner(const State& state, const Target& target) : state_(state), target_(target), machine_(target) {}

  const StageProfile& profile(StageId id) { return profiles_.try_emplace(id, state_, id, target_).first->second; }

  // Every producer that could join a root's group, in the order in which they can.
  std::vector<Member> candidates(StageId root) {
    std::vector<Member> members;
    const bool constant = state_.is_constant(state_.stage(root).store.tensor);
    const auto inside = [&](StageId id) { return id == root || std::ranges::count(members, id, &Member::stage) > 0; };
    for (auto id = std::ranges::find(state_.order, root);
         id-- != state_.order.begin() && members.size() < kMostMembers;) {
      const TensorId tensor = state_.stage(*id).store.tensor;
      if (state_.dag.tensor(tensor).role != Role::Temporary || state_.stage(*id).ordered) continue;
      const std::vector<StageId> readers = state_.readers(tensor);
      if (readers.empty() || !std::ranges::all_of(readers, inside) || state_.writers(tensor).size() > 1 ||
          state_.is_constant(tensor) != constant) {
        continue;
      }
      Member member{*id};
      if (readers.size() == 1 && profile(*id).has_table && profile(readers[0]).has_table) {
        const auto reader = std::ranges::find(members, readers[0], &Member::stage);
        member.head = reader != members.end() && reader->head ? reader->head : readers[0];
      }
      members.push_back(member);
    }
    return members;
  }

  // The first `depth` members that have no head, with their followers and the root's.
  static std::vector<Member> first(const std::vector<Member>& all, StageId root, int64_t depth) {
    std::vector<Member> members;
    for (const Member& member : all) {
      const bool taken = member.head
                             ? member.head == root || std::ranges::count(members, member.head, &Member::stage) > 0
                             : depth-- > 0;
      if (taken) members.push_back(member);
    }
    return members;
  }

  // The sizes that a root's tile may have along an axis, descending.
  std::vector<int64_t> span_options(StageId root, int axis) {
    const StageProfile& own = profile(root);
    const int64_t unit =
        axis == own.spatial.back() ? machine_.lanes * own.vectors_in_a_region(state_, machine_.vector_registers) : 1;
    std::vector<int64_t> spans = part_sizes(ceil_div(own.extents[axis], unit));
    for (int64_t& span : spans) span = std::min(span * unit, own.extents[axis]);
    return spans;
  }

  struct Plan {
    Spans spans;
    double cycles = 0;
  };

  // Shrinks the tile along the axis that costs least, step by step, and keeps the best that it meets.
  Plan best_tile(StageId root, const std::vector<Member>& members, const std::vector<int>& axes) {
    Plan now{profile(root).extents, cycles(root, members, profile(root).extents)};
    std::vector<std::vector<int64_t>> options;
    for (const int axis : axes) options.push_back(span_options(root, axis));
    for (Plan best = now;;) {
      std::optional<Plan> next;
      for (size_t a = 0; a < axes.size(); ++a) {
        const auto smaller = std::ranges::find(options[a], now.spans[axes[a]]) + 1;
        if (smaller == options[a].end()) continue;
        Plan trial = now;
        trial.spans[axes[a]] = *smaller;
        trial.cycles = cycles(root, members, trial.spans);
        // An uneven cut can leave a producer no region at all, where the next even one gives it a smaller.
        const auto is_even = [&](int64_t span) { return profile(root).extents[axes[a]] % span == 0; };
        if (const auto even = std::find_if(smaller, options[a].end(), is_even);
            even != options[a].end() && trial.cycles > kWorstTileTried * now.cycles) {
          trial.spans[axes[a]] = *even;
          trial.cycles = cycles(root, members, trial.spans);
        }
        if (!next || trial.cycles < next->cycles) next = std::move(trial);
      }
      if (!next || next->cycles > kWorstTileTried * best.cycles) return regrown(root, members, axes, best);
      now = *next;
      if (now.cycles < best.cycles) best = now;
    }
  }

  // A stage at the root with no producer but its followers, whose own tiles will suit its caches.
  double alone(StageId id, const std::vector<Member>& all) {
    double total = paced_work(profile(id), profile(id).extents) + traffic(profile(id).store, profile(id).extents);
    total += first_wait(profile(id), profile(id).extents);
    std::vector<Member> members = first(all, id, 0);
    total += reads(profile(id), profile(id).extents, members);
    for (const Member& member : members) {
      const StageProfile& follower = profile(member.stage);
      total += work(follower, follower.extents) + reads(follower, follower.extents, members);
    }
    return total < machine_.serial_barriers * machine_.barrier_cycles
               ? total
               : total / machine_.threads + machine_.barrier_cycles;
  }

 private:
  // A cut that helped while the tile was large may only repeat work once another has made it small.
  Plan regrown(StageId root, const std::vector<Member>& members, const std::vector<int>& axes, Plan best) {
    for (const int axis : axes) {
      Plan whole = best;
      whole.spans[axis] = profile(root).extents[axis];
      if (whole.spans != best.spans && (whole.cycles = cycles(root, members, whole.spans)) < best.cycles) best = whole;
    }
    return best;
  }

  double work(const StageProfile& stage, const Spans& spans) const {
    const auto lanes = static_cast<double>(stage.lanes);
    const double width = stage.spatial.empty() ? 1 : static_cast<double>(spans[stage.spatial.back()]);
    const double rows = stage.size(spans, false) / width;
    const double depth = stage.size(spans, true);
    const double epilogue = stage.epilogue_ops / machine_.arithmetic_ports;
    if (stage.panels < 0 || stage.columns.empty()) {
      const double each = std::max(stage.body_ops / machine_.arithmetic_ports,
                                   static_cast<double>(stage.body.size()) / machine_.load_ports) *
                          (stage.has_table ? machine_.table_density : 1);
      const double vectors = depth > kShortestVectorSum * lanes && !stage.has_table ? rows * width / lanes
                                                                                    : rows * std::ceil(width / lanes);
      const double waiting = depth > 1 ? std::max(1.0, machine_.sum_latency_cycles / (rows * width)) : 1;
      return vectors * (depth * each * waiting + machine_.store_cycles + epilogue);
    }
    double tile_rows = 1;
    for (const int axis : stage.rows) tile_rows *= static_cast<double>(spans[axis]);
    const double columns = std::ceil(width / lanes);
    // A small region leaves the register tile short of sums, and of reuse.
    // With one vector of columns, each term of a long sum waits for a broadcast.
    const double broadcasts =
        depth > kLongSum ? machine_.arithmetic_ports / machine_.broadcasts_per_cycle / columns : 0;
    const double slowdown =
        std::max({1 + machine_.few_rows_slowdown / tile_rows + machine_.few_columns_slowdown / columns,
                  machine_.sums_to_fill_ports / (tile_rows * columns), broadcasts});
    return rows * columns *
           (depth * stage.body_ops / machine_.arithmetic_ports * slowdown + machine_.store_cycles + epilogue);
  }

  // Arithmetic goes no faster than the weights arrive, if they are too many to stay in the second level.
  double paced_work(const StageProfile& stage, const Spans& spans) const {
    const double arithmetic = work(stage, spans);
    if (stage.panels < 0 || !stage.body[stage.panels].constant) return arithmetic;
    const Access& weights = stage.body[stage.panels].access;
    const double parts = stage.parts_of_weights();
    if (parts * static_cast<double>(state_.dag.tensor(weights.tensor).span_bytes()) < machine_.l2_bytes)
      return arithmetic;
    return machine_.overlapped(arithmetic,
                               parts * footprint_bytes(state_.dag, weights, spans) / machine_.l3_bytes_per_cycle);
  }

  // The first pass over a stage's weights finds them in memory. This is how long it waits beyond its arithmetic, if so
  // many threads fetch the same ones.
  double first_wait(const StageProfile& stage, const Spans& spans, double readers = 1) const {
    if (stage.panels < 0 || !stage.body[stage.panels].constant) return 0;
    const Operand& weights = stage.body[stage.panels];
    const double bytes = stage.parts_of_weights() * footprint_bytes(state_.dag, weights.access, spans);
    return std::max(0.0, bytes / readers / machine_.memory_bytes_per_cycle - paced_work(stage, spans));
  }

  double traffic(const Operand& operand, const Spans& spans) const {
    const Tensor& tensor = state_.dag.tensor(operand.access.tensor);
    const auto whole = static_cast<double>(tensor.span_bytes());
    const bool is_weights = operand.constant || (operand.remade && operand.load);
    double rate = whole > machine_.tensor_share * machine_.l2_bytes && !is_weights ? machine_.exposed_l3_cycles
                                                                                   : machine_.exposed_l2_cycles;
    if (is_weights && operand.remade && whole > machine_.l2_remade_share * machine_.l2_bytes)
      rate = machine_.exposed_remade_cycles;
    if (tensor.role == Role::Temporary && !is_weights && machine_.threads > 1)
      rate = machine_.exposed_other_core_cycles;
    if (whole > machine_.tensor_share * machine_.l3_bytes) rate = machine_.exposed_memory_cycles;
    double bytes = footprint_bytes(state_.dag, operand.access, spans);
    if (!is_weights && !tensor.shape.empty()) {
      // Each short run of memory costs about one more cache line.
      const size_t inner = memory_order(tensor.strides).back();
      const int64_t run = footprint(tensor, operand.access, spans)[inner];
      if (run < tensor.shape[inner])
        bytes *= 1 + machine_.line_bytes / static_cast<double>(run * byte_size(tensor.dtype));
    }
    return bytes * rate;
  }

  double reads(const StageProfile& stage, const Spans& spans, const std::vector<Member>& members) const {
    double total = 0;
    for (const auto* operands : {&stage.body, &stage.epilogue}) {
      for (const Operand& operand : *operands) {
        const auto writes = [&](const Member& member) {
          return state_.stage(member.stage).store.tensor == operand.access.tensor;
        };
        if (std::ranges::none_of(members, writes)) total += traffic(operand, spans);
      }
    }
    return total;
  }

  // What a producer's loops cover, for the readers that are known so far.
  Spans needed(const StageProfile& producer, const std::vector<std::pair<const StageProfile*, Spans>>& known) const {
    const Access& store = producer.store.access;
    const Tensor& tensor = state_.dag.tensor(store.tensor);
    Shape region(tensor.shape.size(), 1);
    for (const auto& [reader, spans] : known) {
      for (const auto* operands : {&reader->body, &reader->epilogue}) {
        for (const Operand& operand : *operands) {
          if (operand.access.tensor != store.tensor) continue;
          const Shape read = footprint(tensor, operand.access, spans);
          for (size_t d = 0; d < region.size(); ++d) region[d] = std::max(region[d], read[d]);
        }
      }
    }
    Spans spans = producer.extents;
    for (size_t d = 0; d < region.size(); ++d) {
      std::vector<Affine::Term> terms = store.indices[d].affine.terms();
      std::erase_if(terms, [&](const Affine::Term& term) { return producer.extents[term.variable] == 1; });
      std::ranges::sort(terms, std::greater(), &Affine::Term::coefficient);
      // As schedule/regions.cpp narrows them: from the outermost axis inwards, while the region is a part of one step.
      Spans narrowed = spans;
      for (const auto [axis, step] : terms) {
        if (step < 1 || (region[d] % step != 0 && step % region[d] != 0)) break;
        narrowed[axis] = std::min(spans[axis], ceil_div(region[d], step));
        if (region[d] % step != 0) continue;
        spans = narrowed;
        break;
      }
    }
    // A part of a table's rows is no cheaper than all, as their zeros and ones are then not known.
    for (size_t axis = 0; axis < spans.size(); ++axis) {
      if (producer.in_table[axis]) spans[axis] = producer.extents[axis];
    }
    return spans;
  }

  double cycles(StageId root, const std::vector<Member>& members, const Spans& spans) {
    const StageProfile& last = profile(root);
    std::vector<std::pair<const StageProfile*, Spans>> known{{&last, spans}};
    double buffers = 0;
    for (const Member& member : members) {
      const StageProfile& producer = profile(member.stage);
      known.emplace_back(&producer, needed(producer, known));
      if (!member.head) buffers += footprint_bytes(state_.dag, producer.store.access, known.back().second);
    }
    double each = traffic(last.store, spans);
    for (const auto& [stage, covered] : known)
      each += paced_work(*stage, covered) + reads(*stage, covered, members) + machine_.stage_start_cycles;
    const auto share_beyond = [&](double bytes) { return std::max(0.0, 1 - bytes / std::max(buffers, 1.0)); };
    const double written_and_read = 2 * buffers;
    each += written_and_read *
            (machine_.exposed_l2_cycles * share_beyond(machine_.l1_kept_share * machine_.l1_bytes) +
             machine_.buffer_l3_share * machine_.exposed_l3_cycles *
                 share_beyond(machine_.l2_buffer_share * machine_.l2_bytes) +
             machine_.exposed_memory_cycles * share_beyond(machine_.l3_buffer_share * machine_.l3_bytes));
    double items = 1;
    for (const int axis : last.spatial) items *= static_cast<double>(ceil_div(last.extents[axis], spans[axis]));
    double waiting = 0;
    for (const auto& [stage, covered] : known) {
      // Items that have weights of their own each wait for them.
      double sets = 1;
      for (const int axis : stage->panels >= 0 ? stage->spatial : std::vector<int>()) {
        if (stage->body[stage->panels].varies(axis))
          sets *= static_cast<double>(ceil_div(stage->extents[axis], covered[axis]));
      }
      waiting +=
          first_wait(*stage, covered, std::max(1.0, machine_.threads / sets)) * std::ceil(sets / machine_.threads);
    }
    return waiting +
           (machine_.threads == 1 || items == 1
                ? each * items
                : each * (std::ceil(items / machine_.threads) + machine_.drift_items) + machine_.barrier_cycles);
  }

  const State& state_;
  const Target& target_;
  const MachineModel machine_;
  std::map<StageId, StageProfile> profiles_;
};

}  // namespace

std::vector<bool> followed_axes(const State& state, const std::vector<Member>& members, StageId head) {
  const Stage& stage = state.stage(head);
  std::vector<bool> followed(stage.axes.size());
  const auto heads = [&](const Member& member) {
    return member.head && stage.reads(state.stage(member.stage).store.tensor);
  };
  const auto follower = std::ranges::find_if(members, heads);
  if (follower == members.end()) return followed;
  const StageProfile producer(state, follower->stage);
  const std::vector<bool> further = followed_axes(state, members, follower->stage);
  for (const Load* load : stage.loads()) {
    if (load->access.tensor != producer.store.access.tensor) continue;
    for (size_t d = 0; d < load->access.indices.size(); ++d) {
      const auto at_once = [&](const Affine::Term& term) {
        return producer.in_table[term.variable] || further[term.variable];
      };
      if (std::ranges::none_of(producer.store.access.indices[d].affine.terms(), at_once)) continue;
      for (const Affine::Term& term : load->access.indices[d].affine.terms()) followed[term.variable] = true;
    }
  }
  return followed;
}

Group choose_group(Sketch& sketch, StageId root) {
  Planner planner(sketch.state(), sketch.target());
  const std::vector<Member> all = planner.candidates(root);
  if (all.empty() || planner.profile(root).spatial.empty()) return {};
  const std::vector<bool> followed = followed_axes(sketch.state(), Planner::first(all, root, 0), root);
  std::vector<int> axes = planner.profile(root).spatial;
  const StageProfile& own = planner.profile(root);
  // Each tile of a paired product's columns would prepare the same rows again.
  std::erase_if(axes, [&](int axis) {
    return followed[axis] || own.in_table[axis] || (own.is_paired && std::ranges::count(own.columns, axis) > 0);
  });

  std::vector<StageId> loose;
  for (const Member& member : all) {
    if (!member.head && !axes.empty()) loose.push_back(member.stage);
  }
  // plans[depth] also counts the producers that it leaves at the root.
  std::vector<Planner::Plan> plans{{{}, planner.alone(root, all)}};
  for (const StageId id : loose) {
    const double apart = planner.alone(id, all);
    for (Planner::Plan& plan : plans) plan.cycles += apart;
    plans.push_back(planner.best_tile(root, Planner::first(all, root, std::ssize(plans)), axes));
  }
  const auto is_too_large = [&](StageId id) {
    const Stage& stage = sketch.state().stage(id);
    return planner.profile(id).has_table && !planner.profile(id).store.constant &&
           sketch.state().dag.tensor(stage.store.tensor).span_bytes() > kLargestScratchBytes;
  };
  const int64_t least_depth = std::find_if(loose.rbegin(), loose.rend(), is_too_large).base() - loose.begin();
  const auto best = std::ranges::min_element(plans.begin() + least_depth, plans.end(), {}, &Planner::Plan::cycles);
  std::vector<int64_t> depths;
  for (int64_t depth = least_depth; depth < std::ssize(plans); ++depth) {
    if (plans[depth].cycles < kWorstOfferedDepth * best->cycles) depths.push_back(depth);
  }
  const int64_t depth = sketch.decide({root, DecisionKind::Producers}, depths, best - plans.begin());
  Group group{Planner::first(all, root, depth), plans[depth].spans};
  for (const int axis : depth > 0 ? axes : std::vector<int>()) {
    std::vector<int64_t> options = planner.span_options(root, axis);
    std::erase_if(options, [&](int64_t span) {
      return span > kSpanRange * group.spans[axis] || kSpanRange * span < group.spans[axis];
    });
    group.spans[axis] = sketch.decide({root, DecisionKind::Span, axis}, options, group.spans[axis]);
  }
  return group;
}

}  // namespace tilesmith
