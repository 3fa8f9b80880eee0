// Edits of a schedule's loops. Each gives new steps, so undo is a list of values.
//
// An edit is refused only if it makes no sense. Its result may still be illegal, since the way from one legal
// schedule to another can lead through one that is not: apply_steps() and describe_schedule() say why.
#pragma once

#include <string>
#include <vector>

#include "schedule/steps.h"

namespace tilesmith {

struct EditableStage {
  struct Row {
    LoopRef loop;  // level 0 covers the rest of its axis, so its count cannot be set
    std::string name;
    int64_t count = 1;
    LoopKind kind = LoopKind::Serial;
    bool reduction = false;
  };

  StageId id;
  std::string name;
  std::vector<Row> loops;  // outermost first
};

// The stages that remain, in the order in which they run. It works for the result of any edit that was not refused.
Result<std::vector<EditableStage>> editable_stages(const Dag& dag, const Steps& steps);

Result<Steps> set_loop_count(const Dag& dag, const Steps& steps, StageId stage, LoopRef loop, int64_t count);
Result<Steps> set_loop_kind(const Dag& dag, const Steps& steps, StageId stage, LoopRef loop, LoopKind kind);
// `position` is the loop's new place in EditableStage::loops.
Result<Steps> move_loop(const Dag& dag, const Steps& steps, StageId stage, LoopRef loop, int position);
// Adds a serial loop of `count` iterations over the same axis, just inside `loop`.
Result<Steps> split_loop(const Dag& dag, const Steps& steps, StageId stage, LoopRef loop, int64_t count);

}  // namespace tilesmith
