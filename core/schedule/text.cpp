#include "schedule/text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/overloaded.h"
#include "compute/printer.h"
#include "schedule/prefetches.h"
#include "schedule/regions.h"
#include "schedule/widening_pack.h"

namespace tilesmith {
namespace {

// What differs from the default.
std::string padding_words(const RowPadding& padding) {
  const std::string words = padding.align ? "" : " unaligned";
  if (padding.stagger_from == RowPadding().stagger_from) return words;
  return words + (padding.stagger_from == 0 ? " unstaggered" : fmt::format(" stagger_from {}", padding.stagger_from));
}

std::string step_text(const State& state, const Step& any) {
  const StageId id = std::visit([](const auto& s) { return s.stage; }, any);
  const std::string& stage = state.stage(id).name;
  const auto axis = [&](int number) { return state.stage(id).axes.at(number).name; };
  const auto loop = [&](LoopRef ref) { return loop_name(state, id, ref); };
  const auto tensor = [&](TensorId number) { return state.dag.tensor(number).name; };
  return match(
      any, [&](const step::Rewrite& s) { return fmt::format("rewrite {} {}", stage, s.algorithm); },
      [&](const step::Inline& s) { return "inline " + stage + (s.into ? " into " + tensor(*s.into) : ""); },
      [&](const step::Fuse& s) { return fmt::format("fuse {} {} into {}", stage, axis(s.outer), axis(s.inner)); },
      [&](const step::SplitReduction& s) {
        return fmt::format("split_reduction {} {} {}", stage, axis(s.axis), s.parts);
      },
      [&](const step::Tile& s) { return fmt::format("tile {} {} {}", stage, axis(s.axis), fmt::join(s.sizes, " ")); },
      [&](const step::Reorder& s) {
        std::string text = "reorder " + stage;
        for (const LoopRef ref : s.order) text += " " + loop(ref);
        return text;
      },
      [&](const step::Mark& s) { return fmt::format("mark {} {} {}", stage, loop(s.loop), to_string(s.kind)); },
      [&](const step::ComputeAt& s) {
        return fmt::format("compute_at {} {} {}{}", stage, state.stage(s.consumer).name,
                           loop_name(state, s.consumer, s.loop), padding_words(s.padding));
      },
      [&](const step::Pack& s) {
        return fmt::format("pack {} {}{}", stage, tensor(s.tensor),
                           s.loop     ? " at " + loop(*s.loop)
                           : s.shared ? " shared"
                                      : "");
      },
      [&](const step::Prefetch& s) {
        const std::string kind = s.kind == PrefetchKind::Packed ? "" : fmt::format(" {}", to_string(s.kind));
        const std::string place = s.kind == PrefetchKind::Results ? "" : " at " + loop(s.loop);
        return fmt::format("prefetch {} {}{}{} {}", stage, tensor(s.tensor), kind, place, s.distance);
      });
}

class NestPrinter {
 public:
  explicit NestPrinter(const State& state) : state_(state) {}

  std::vector<NestLine> run() {
    for (const StageId id : state_.order) {
      if (!state_.nest(id).attachment) stage(id, 0);
    }
    return lines_;
  }

 private:
  void line(int depth, const std::string& content) {
    lines_.push_back({std::string(2 * depth, ' ') + content, stage_});
  }

  void packs(StageId id, std::optional<LoopRef> loop, int depth) {
    for (const step::Pack& pack : state_.nest(id).packs) {
      if (pack.loop != loop) continue;
      std::vector<std::string> layout;
      for (const Loop& inner : packed_loops(state_, pack)) layout.push_back(loop_name(state_, id, inner.ref));
      line(depth, fmt::format("pack {} as [{}]{}", state_.dag.tensor(pack.tensor).name, fmt::join(layout, ", "),
                              !loop && state_.is_constant(pack.tensor) ? "  # ahead of time"
                              : widened_by(state_, pack)               ? "  # widened"
                              : pack.shared                            ? "  # once, for all regions"
                                                                       : ""));
      lines_.back().packed = pack.tensor;
    }
  }

  // Those at a loop, or with none those of the results.
  void prefetches(const std::vector<step::Prefetch>& all, std::optional<LoopRef> loop, int depth) {
    for (const step::Prefetch& prefetch : all) {
      if (loop != (prefetch.kind == PrefetchKind::Results ? std::nullopt : std::optional(prefetch.loop))) continue;
      const std::string& name = state_.dag.tensor(prefetch.tensor).name;
      const char* what = prefetch.kind == PrefetchKind::Rows ? "rows of " : "";
      line(depth, loop ? fmt::format("prefetch {}{}, {} ahead", what, name, prefetch.distance)
                       : fmt::format("prefetch {} for the results", name));
    }
  }

  void stage(StageId id, int depth) {
    const StageId outer = std::exchange(stage_, id);
    const Stage& own = state_.stage(id);
    const Nest& nest = state_.nest(id);
    if (nest.attachment) {
      const std::string padding = padding_text(state_, id);
      line(depth, fmt::format("# {}: a region of {}{}", own.name, shape_text(nest.attachment->shape),
                              padding.empty() ? "" : ", padded to " + padding));
    } else {
      line(depth, "# " + own.name + (state_.is_constant(own.store.tensor) ? ": ahead of time" : ""));
    }
    packs(id, std::nullopt, depth);
    std::vector<step::Prefetch> fetched = direct_prefetches(state_, id);
    fetched.insert(fetched.begin(), nest.prefetches.begin(), nest.prefetches.end());
    for (const Loop& loop : nest.loops) {
      if (nest.position(loop.ref) == nest.block_start(own)) prefetches(fetched, std::nullopt, depth);
      if (loop.count > 1) {
        const std::string kind = loop.kind == LoopKind::Serial ? "" : std::string(to_string(loop.kind)) + " ";
        line(depth++, fmt::format("{}for {} in 0..{}:", kind, loop_name(state_, id, loop.ref), loop.count));
        lines_.back().loop = loop;
      }
      for (const StageId producer : state_.attached_at(id, loop.ref)) stage(producer, depth);
      packs(id, loop.ref, depth);
      prefetches(fetched, loop.ref, depth);
    }
    line(depth, to_text(state_.dag, own));
    stage_ = outer;
  }

  const State& state_;
  StageId stage_;
  std::vector<NestLine> lines_;
};

}  // namespace

std::string_view to_string(LoopKind kind) {
  switch (kind) {
    case LoopKind::Parallel: return "parallel";
    case LoopKind::Unrolled: return "unrolled";
    case LoopKind::Vector: return "vector";
    case LoopKind::Dot: return "dot";
    case LoopKind::Serial: break;
  }
  return "serial";
}

std::string_view to_string(PrefetchKind kind) {
  switch (kind) {
    case PrefetchKind::Rows: return "rows";
    case PrefetchKind::Results: return "results";
    case PrefetchKind::Packed: break;
  }
  return "packed";
}

std::string loop_name(const State& state, StageId stage, LoopRef loop) {
  const std::string& axis = state.stage(stage).axes.at(loop.axis).name;
  return state.nest(stage).position({loop.axis, 1}) ? fmt::format("{}.{}", axis, loop.level) : axis;
}

std::vector<std::string> step_lines(const State& state, const Steps& steps) {
  std::vector<std::string> lines;
  for (const Step& step : steps) lines.push_back(step_text(state, step));
  return lines;
}

std::vector<std::string> default_step_lines(const State& state) {
  std::vector<std::string> lines;
  for (const StageId id : state.order) {
    for (const step::Prefetch& prefetch : default_prefetches(state, id)) lines.push_back(step_text(state, prefetch));
  }
  return lines;
}

std::string padding_text(const State& state, StageId stage) {
  const std::optional<Attachment>& region = state.nest(stage).attachment;
  const Tensor& tensor = state.dag.tensor(state.stage(stage).store.tensor);
  if (!region || region->strides == region_strides(tensor, region->shape, kDenseRows)) return "";
  return fmt::format("strides {}", fmt::join(region->strides, ", "));
}

std::vector<NestLine> nest_lines(const State& state) { return NestPrinter(state).run(); }

std::string to_text(const State& state) {
  std::string text;
  for (const NestLine& line : nest_lines(state)) text += line.text + "\n";
  return text;
}

}  // namespace tilesmith
