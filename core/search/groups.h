// Decides which producers are computed inside a root stage's tiles, and how large those tiles are.
#pragma once

#include <optional>
#include <vector>

#include "search/sketch.h"
#include "search/stage_profile.h"

namespace tilesmith {

struct Member {
  StageId stage;
  // Of two table transforms in a row, the first is computed just outside the register tile of the last, its head.
  std::optional<StageId> head;
};

struct Group {
  std::vector<Member> members;  // the producers, last first
  Spans spans;                  // the root's tile; empty if every member has a head
};

Group choose_group(Sketch& sketch, StageId root);

// The spatial axes of a stage that its followers, the members it heads, compute all at once.
std::vector<bool> followed_axes(const State& state, const std::vector<Member>& members, StageId head);

}  // namespace tilesmith
