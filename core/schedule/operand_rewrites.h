// Rewrites that bring a product of narrow operands into the form that a dot instruction needs.
//
// The instruction multiplies one word of the shared operand, the activations, with a vector of the other, which a pack
// lays out. Each rewrite has a new stage copy the shared operand, so that the 2 or 4 steps of a word are adjacent along
// one reduction axis. That axis grows to whole words, and the other operand reads as 0 in the added steps. Padding
// that is not 0 becomes part of the copy.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compute/narrow_product.h"
#include "schedule/state.h"

namespace tilesmith {

enum class OperandRewrite {
  Align,   // the copy keeps its type
  Widen,   // bytes become int16, for targets whose exact instruction takes those
  Resign,  // signed bytes become unsigned or the reverse, and the epilogue makes up for the shift of 128
};

step::Rewrite operand_step(StageId stage, OperandRewrite kind);
std::optional<OperandRewrite> operand_rewrite_named(std::string_view name);

// The type of the copy, if the rewrite applies to an operand of this type.
std::optional<DType> rewritten_type(DType shared, OperandRewrite kind);

// The shared operand comes first.
std::optional<NarrowOperands> dot_operands(const State& state, StageId stage);

// Whether Align would give the shared operand nothing that it lacks.
bool is_aligned(const State& state, StageId stage);

// The names of those that the stage accepts.
std::vector<std::string> operand_rewrites(const State& state, StageId stage);

std::optional<Refusal> rewrite_operand(State& state, StageId stage, OperandRewrite kind);

}  // namespace tilesmith
