#include "inspect/line_code.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "codegen/code_sites.h"
#include "schedule/text.h"

namespace tilesmith {
namespace {

// A pack's copy runs over loops that bear its reader's names, and are not its reader's.
bool belongs_to(const NestLine& line, const std::vector<ir::Site>& sites, int site) {
  bool in_loop = false;
  bool is_own = sites[site].stage == line.stage;
  for (; site >= 0; site = sites[site].parent) {
    const ir::Site& around = sites[site];
    if (line.loop && around.loop == line.loop->counter) in_loop = true;
    if (!around.packed.valid()) continue;
    if (around.stage == line.stage && around.packed == line.packed) return true;
    in_loop = is_own = false;
  }
  return line.loop ? in_loop : is_own && !line.packed.valid();
}

}  // namespace

std::vector<LineCode> code_of_lines(const State& state, const ir::Kernel& kernel, const Target& target,
                                    std::string_view assembly) {
  const std::vector<CodeSite> instructions = sites_by_line(kernel, target, assembly);
  std::vector<LineCode> all;
  for (const NestLine& line : nest_lines(state)) {
    LineCode code{stage_label(state, line.stage), line.loop ? loop_name(state, line.stage, line.loop->ref) : ""};
    for (int i = 0; i < std::ssize(instructions); ++i) {
      const CodeSite at = instructions[i];
      if (at.valid() && belongs_to(line, kernel.run.phases.at(at.phase).sites, at.site)) code.lines.push_back(i);
    }
    // A name may hold a line break.
    all.insert(all.end(), 1 + std::ranges::count(line.text, '\n'), code);
  }
  return all;
}

Result<std::string> assembly_of_loop(const ScheduleReport& report, std::string_view name) {
  std::set<int> wanted;
  std::vector<std::string> names;
  for (const LineCode& code : report.code) {
    if (code.loop.empty() || code.lines.empty()) continue;
    names.push_back(code.stage + ":" + code.loop);
    if (name == code.loop || name == names.back()) wanted.insert(code.lines.begin(), code.lines.end());
  }
  if (wanted.empty() && names.empty()) return refuse("the schedule has no loop with code");
  if (wanted.empty()) return refuse("the loops with code are {}", fmt::join(names, ", "));

  std::string text;
  std::string label;  // since the last instruction
  bool skipped = false;
  std::istringstream lines(report.text(ScheduleView::Assembly));
  int number = 0;
  for (std::string line; std::getline(lines, line); ++number) {
    if (wanted.contains(number)) {
      if (std::exchange(skipped, false) && !text.empty()) text += "...\n";
      text += std::exchange(label, {}) + line + "\n";
    } else if (line.starts_with(".LBB")) {
      label += line + "\n";
    } else if (is_instruction(line)) {
      skipped = true;
      label.clear();
    }
  }
  return text;
}

}  // namespace tilesmith
