#include "search/decisions.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>

namespace tilesmith {
namespace {

struct StoredName {
  DecisionKind kind;
  std::string_view word;
  bool numbered = false;
};

constexpr StoredName kNames[] = {
    {DecisionKind::Inline, "inline"},
    {DecisionKind::Winograd, "winograd"},
    {DecisionKind::Parts, "parts"},
    {DecisionKind::Producers, "producers"},
    {DecisionKind::Span, "span", true},
    {DecisionKind::Vector, "vector"},
    {DecisionKind::Unroll, "unroll", true},
    {DecisionKind::UnrollReduction, "unroll_reduction"},
    {DecisionKind::Taps, "taps"},
    {DecisionKind::PanelFirst, "panel_first"},
    {DecisionKind::ColumnsFirst, "columns_first"},
    {DecisionKind::Swap, "swap"},
    {DecisionKind::Block, "block", true},
    {DecisionKind::Passes, "passes"},
    {DecisionKind::Parallel, "parallel"},
    {DecisionKind::Pack, "pack", true},
    {DecisionKind::Prefetch, "prefetch"},
    {DecisionKind::PrefetchRows, "prefetch_rows"},
    {DecisionKind::PrefetchResults, "prefetch_results"},
    {DecisionKind::Padding, "padding"},
    {DecisionKind::Widen, "widen"},
    {DecisionKind::AcrossGroups, "across_groups"},
    {DecisionKind::Strassen, "strassen"},
    {DecisionKind::Pairs, "pairs"},
    {DecisionKind::Planar, "planar"},
};

// Only as to_text() writes one, so that two names never share a key.
std::optional<int> read_number(std::string_view text) {
  int number = -1;
  std::from_chars(text.begin(), text.end(), number);
  return number >= 0 && std::to_string(number) == text ? std::optional(number) : std::nullopt;
}

}  // namespace

bool is_algorithm(DecisionKind kind) {
  using enum DecisionKind;
  return kind == Winograd || kind == AcrossGroups || kind == Planar || kind == Strassen || kind == Pairs;
}

bool is_structural(DecisionKind kind) {
  using enum DecisionKind;
  return kind == Inline || kind == Producers || kind == Span || is_algorithm(kind);
}

std::string to_text(const DecisionKey& key) {
  if (key.kind == DecisionKind::Labelled) return fmt::format("{}.{}", key.stage.value, key.label);
  const auto* name = std::ranges::find(kNames, key.kind, &StoredName::kind);
  check(name != std::end(kNames), "every kind of decision has a name");
  return fmt::format("{}.{}{}", key.stage.value, name->word, name->numbered ? std::to_string(key.number) : "");
}

DecisionKey decision_named(StageId stage, std::string_view name) {
  for (const auto& [kind, word, numbered] : kNames) {
    if (!numbered && name == word) return {stage, kind};
    if (!numbered || !name.starts_with(word)) continue;
    if (const std::optional<int> number = read_number(name.substr(word.size()))) return {stage, kind, *number};
  }
  return {.stage = stage, .kind = DecisionKind::Labelled, .label = std::string(name)};
}

Choices stored_choices(const Picks& picks) {
  Choices choices;
  for (const auto& [key, option] : picks) choices[to_text(key)] = option;
  return choices;
}

Picks read_choices(const Choices& choices) {
  Picks picks;
  for (const auto& [name, option] : choices) {
    const size_t dot = name.find('.');
    const std::optional<int> stage = dot == std::string::npos ? std::nullopt : read_number(name.substr(0, dot));
    if (stage) picks[decision_named(StageId(*stage), name.substr(dot + 1))] = option;
  }
  return picks;
}

}  // namespace tilesmith
