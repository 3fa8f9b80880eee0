#include "inspect/assembly.h"

#include <algorithm>
#include <map>
#include <span>
#include <sstream>
#include <string>
#include <tuple>
#include <vector>

#include "target/dot_products.h"

namespace tilesmith {
namespace {

bool holds(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool is_multiply_add(std::string_view line) {
  return std::ranges::any_of(std::initializer_list<std::string_view>{"vfm", "vfnm", "fmla", "fmls", "fmadd", "fmsub"},
                             [&](std::string_view start) { return line.starts_with(start); });
}

bool is_dot_product(std::string_view line) {
  if (line.starts_with("{vex}")) line.remove_prefix(std::min(line.find_first_not_of(" \t", 5), line.size()));
  return std::ranges::any_of(dot_products(), [&](const DotProduct& dot) { return line.starts_with(dot.name); });
}

bool is_vector_spill(std::string_view line) {
  if (!holds(line, " Spill") && !holds(line, " Reload")) return false;
  const std::string_view operands = line.substr(std::min(line.find_first_of(" \t"), line.size() - 1) + 1);
  return holds(operands, "mm") || operands.starts_with('q');
}

InstructionCounts counts_of(std::span<const std::string> lines) {
  return {static_cast<int>(lines.size()), static_cast<int>(std::ranges::count_if(lines, is_multiply_add)),
          static_cast<int>(std::ranges::count_if(lines, is_vector_spill)),
          static_cast<int>(std::ranges::count_if(lines, is_dot_product))};
}

}  // namespace

AssemblyCounts count_instructions(std::string_view assembly) {
  AssemblyCounts result;
  std::vector<std::string> instructions;
  std::map<std::string, size_t> labels;  // the position of the instruction that follows each
  size_t last_loop_end = 0;
  std::istringstream lines{std::string(assembly)};
  for (std::string line; std::getline(lines >> std::ws, line);) {
    if (line.starts_with(".LBB")) labels[line.substr(0, line.find(':'))] = instructions.size();
    const std::string_view word = std::string_view(line).substr(0, line.find_first_of(" \t"));
    if (word.starts_with('.') || word.starts_with('#') || word.starts_with("//") || word.ends_with(':')) continue;
    instructions.push_back(line);

    // A branch to a label that has been seen closes a loop, which is innermost if no other closed inside it.
    const size_t target = std::min(line.find(".LBB"), line.size());
    const auto start = labels.find(line.substr(target, line.find_first_of(" \t", target) - target));
    if (start == labels.end()) continue;
    const bool is_innermost = start->second >= last_loop_end;
    last_loop_end = instructions.size();
    const InstructionCounts loop = counts_of(std::span(instructions).subspan(start->second));
    const InstructionCounts hot = result.hot_loop.value_or(InstructionCounts());
    if (is_innermost && std::tie(loop.dot_products, loop.multiply_adds, loop.instructions) >
                            std::tie(hot.dot_products, hot.multiply_adds, hot.instructions)) {
      result.hot_loop = loop;
    }
  }
  result.whole = counts_of(instructions);
  return result;
}

}  // namespace tilesmith
