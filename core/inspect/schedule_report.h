// Everything that can be said about a schedule without running it.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/fact.h"
#include "schedule/steps.h"
#include "target/target.h"

namespace tilesmith {

struct State;

enum class ScheduleView { Steps, Loops, Llvm, Assembly };
constexpr std::array kScheduleViews{ScheduleView::Steps, ScheduleView::Loops, ScheduleView::Llvm,
                                    ScheduleView::Assembly};

std::string_view to_string(ScheduleView view);  // "steps", "loops", "llvm", "asm"

// The machine code of a line of ScheduleView::Loops. A loop's is all that runs inside it, and a pack's is its copy.
// Any other line has its stage's own, without the producers and packs in its loops.
struct LineCode {
  std::string stage;
  std::string loop;        // "i.0", or empty
  std::vector<int> lines;  // of ScheduleView::Assembly, counted from 0; none for what is done ahead of time
};

struct ScheduleReport {
  std::array<std::string, kScheduleViews.size()> texts;
  std::vector<Fact> decisions;  // "C: tiles of i" is "22 x 4 x 6"; two schedules of a task use the same names
  std::vector<Fact> facts;      // register tiles, spills, the bytes that each cache level holds and fetches, ...
  std::vector<LineCode> code;   // for each line of the loops

  const std::string& text(ScheduleView view) const { return texts[static_cast<size_t>(view)]; }
};

// Stages can share a name, and this tells them apart: "C", "C #2".
std::string stage_label(const State& state, StageId id);

// ScheduleReport::decisions alone, which needs no compiling. `state` is what the steps gave.
std::vector<Fact> schedule_decisions(const State& state, const Steps& steps);

// Compiles the schedule, which takes some tens of milliseconds. Illegal steps are refused with the reason.
Result<ScheduleReport> describe_schedule(const Dag& dag, const Steps& steps, const Target& target);

}  // namespace tilesmith
