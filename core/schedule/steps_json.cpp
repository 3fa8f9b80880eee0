#include "schedule/steps_json.h"

#include <nlohmann/json.hpp>

#include "base/overloaded.h"
#include "schedule/text.h"
#include "schedule/winograd.h"

namespace tilesmith {
namespace {

using nlohmann::json;

json loop_json(LoopRef loop) { return json::array({loop.axis, loop.level}); }

// A field that has its default is left out, so that a stored schedule keeps its digest.
json compute_at_json(const step::ComputeAt& step) {
  json fields{{"step", "compute_at"}, {"consumer", step.consumer.value}, {"loop", loop_json(step.loop)}};
  if (step.padding.align != RowPadding().align) fields["align"] = step.padding.align;
  if (step.padding.stagger_from != RowPadding().stagger_from) fields["stagger_from"] = step.padding.stagger_from;
  return fields;
}

json prefetch_json(const step::Prefetch& step) {
  json fields{{"step", "prefetch"}, {"tensor", step.tensor.value}, {"distance", step.distance}};
  if (step.kind != PrefetchKind::Results) fields["loop"] = loop_json(step.loop);
  if (step.kind != PrefetchKind::Packed) fields["kind"] = to_string(step.kind);
  return fields;
}

json step_json(const Step& any) {
  json fields = match(
      any, [](const step::Rewrite& s) { return json{{"step", "rewrite"}, {"algorithm", s.algorithm}}; },
      [](const step::Inline& s) {
        return s.into ? json{{"step", "inline"}, {"into", s.into->value}} : json{{"step", "inline"}};
      },
      [](const step::Fuse& s) { return json{{"step", "fuse"}, {"outer", s.outer}, {"inner", s.inner}}; },
      [](const step::SplitReduction& s) {
        return json{{"step", "split_reduction"}, {"axis", s.axis}, {"parts", s.parts}};
      },
      [](const step::Tile& s) { return json{{"step", "tile"}, {"axis", s.axis}, {"sizes", s.sizes}}; },
      [](const step::Reorder& s) {
        json order = json::array();
        for (const LoopRef loop : s.order) order.push_back(loop_json(loop));
        return json{{"step", "reorder"}, {"order", std::move(order)}};
      },
      [](const step::Mark& s) {
        return json{{"step", "mark"}, {"loop", loop_json(s.loop)}, {"kind", to_string(s.kind)}};
      },
      [](const step::ComputeAt& s) { return compute_at_json(s); },
      [](const step::Pack& s) {
        json pack{{"step", "pack"}, {"tensor", s.tensor.value}};
        if (s.loop) pack["loop"] = loop_json(*s.loop);
        if (s.shared) pack["shared"] = true;
        return pack;
      },
      [](const step::Prefetch& s) { return prefetch_json(s); });
  fields["stage"] = std::visit([](const auto& s) { return s.stage.value; }, any);
  return fields;
}

const json& list(const json& value) {
  if (!value.is_array()) fail("a schedule has a {} where a list belongs", value.type_name());
  return value;
}

template <typename Integer = int>
Integer number(const json& value) {
  if (!value.is_number_integer() || value < 0 || value > std::numeric_limits<Integer>::max()) {
    fail("a schedule has a {} where a whole number from 0 to {} belongs", value.type_name(),
         std::numeric_limits<Integer>::max());
  }
  return value.get<Integer>();
}

LoopRef read_loop(const json& value) { return {number(value.at(0)), number(value.at(1))}; }

LoopKind read_kind(const std::string& name) {
  for (const LoopKind kind :
       {LoopKind::Serial, LoopKind::Parallel, LoopKind::Unrolled, LoopKind::Vector, LoopKind::Dot}) {
    if (to_string(kind) == name) return kind;
  }
  fail("a schedule has the unknown loop kind \"{}\"", name);
}

RowPadding read_padding(const json& fields) {
  RowPadding padding;
  padding.align = fields.value("align", padding.align);
  if (fields.contains("stagger_from")) padding.stagger_from = number<int64_t>(fields.at("stagger_from"));
  return padding;
}

PrefetchKind read_prefetch_kind(const json& fields) {
  if (!fields.contains("kind")) return PrefetchKind::Packed;
  const auto name = fields.at("kind").get<std::string>();
  for (const PrefetchKind kind : {PrefetchKind::Packed, PrefetchKind::Rows, PrefetchKind::Results}) {
    if (to_string(kind) == name) return kind;
  }
  fail("a schedule has the unknown kind of prefetch \"{}\"", name);
}

Step read_step(const json& fields) {
  const auto name = fields.at("step").get<std::string>();
  const StageId stage(number(fields.at("stage")));
  const auto field = [&](const char* key) { return number(fields.at(key)); };
  const auto loop = [&] { return read_loop(fields.at("loop")); };
  if (name == "rewrite") return rewrite_named(stage, fields.at("algorithm").get<std::string>());
  if (name == "inline")
    return fields.contains("into") ? step::Inline{stage, TensorId(field("into"))} : step::Inline{stage};
  if (name == "fuse") return step::Fuse{stage, field("outer"), field("inner")};
  if (name == "split_reduction") return step::SplitReduction{stage, field("axis"), number<int64_t>(fields.at("parts"))};
  if (name == "tile") {
    step::Tile tile{stage, field("axis")};
    for (const json& size : list(fields.at("sizes"))) tile.sizes.push_back(number<int64_t>(size));
    return tile;
  }
  if (name == "reorder") {
    step::Reorder reorder{stage};
    for (const json& entry : list(fields.at("order"))) reorder.order.push_back(read_loop(entry));
    return reorder;
  }
  if (name == "mark") return step::Mark{stage, loop(), read_kind(fields.at("kind").get<std::string>())};
  if (name == "compute_at") return step::ComputeAt{stage, StageId(field("consumer")), loop(), read_padding(fields)};
  if (name == "pack") {
    return step::Pack{stage, TensorId(field("tensor")), fields.contains("loop") ? std::optional(loop()) : std::nullopt,
                      fields.value("shared", false)};
  }
  if (name == "prefetch") {
    const PrefetchKind kind = read_prefetch_kind(fields);
    return step::Prefetch{stage, TensorId(field("tensor")), kind == PrefetchKind::Results ? LoopRef() : loop(),
                          field("distance"), kind};
  }
  fail("a schedule has the unknown step \"{}\"", name);
}

}  // namespace

std::string_view step_name(const Step& step) {
  constexpr std::string_view kNames[] = {"rewrite", "inline",     "fuse", "split_reduction", "tile", "reorder",
                                         "mark",    "compute_at", "pack", "prefetch"};
  static_assert(std::size(kNames) == std::variant_size_v<Step>);
  return kNames[step.index()];
}

json steps_to_json(const Steps& steps) {
  json array = json::array();
  for (const Step& step : steps) array.push_back(step_json(step));
  return array;
}

std::string steps_text(const Steps& steps) { return steps_to_json(steps).dump(); }

Steps steps_from_json(const json& array) try {
  Steps steps;
  for (const json& fields : list(array)) steps.push_back(read_step(fields));
  return steps;
} catch (const json::exception& error) {
  fail("a schedule is malformed: {}", error.what());
}

}  // namespace tilesmith
