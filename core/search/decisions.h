// The decisions of the built-in rules, and the names under which decisions are stored.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "search/sketch.h"

namespace tilesmith {

enum class DecisionKind {
  Labelled,  // by the rule that makes it, through Sketch::choose
  Inline,
  Winograd,
  Parts,
  Producers,
  Span,  // for each axis
  Vector,
  Unroll,  // for each axis
  UnrollReduction,
  Taps,
  PanelFirst,
  ColumnsFirst,
  Swap,
  Block,  // for each axis
  Passes,
  Parallel,
  Pack,  // for each tensor
  Prefetch,
  PrefetchRows,
  PrefetchResults,
  Padding,
  Widen,
  AcrossGroups,
  Strassen,
  Pairs,
  Planar,
};

// The option that each of some decisions takes. A store holds them as Choices.
using Picks = std::map<DecisionKey, int64_t>;

Choices stored_choices(const Picks& picks);
Picks read_choices(const Choices& choices);  // leaves out a name that is not "STAGE.DECISION"

// Whether a decision chooses how a product is computed.
bool is_algorithm(DecisionKind kind);
// Whether a decision shapes other stages than its own.
bool is_structural(DecisionKind kind);

// "3.unroll1". Stores hold these, so a name never changes.
std::string to_text(const DecisionKey& key);

// The key of a name without its stage, such as "unroll1".
DecisionKey decision_named(StageId stage, std::string_view name);

}  // namespace tilesmith
