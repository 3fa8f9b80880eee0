#include "deploy/size_names.h"

#include <algorithm>

#include "deploy/model_plan.h"
#include "deploy/size_survey.h"
#include "tasks/control_plan.h"
#include "tasks/sized_program.h"

namespace tilesmith {
namespace {

// Returns the name, or nothing if the range is one value.
std::string named(SizeNames& names, SizeNames::Range range) {
  if (range.low == range.high) return {};
  if (std::ranges::count(names.ranges, range.name, &SizeNames::Range::name) == 0) names.ranges.push_back(range);
  return range.name;
}

// A case may have a number in the place of a variable, so one formula is taken only if it is right in the others too.
SizeNames::Range output_range(const Program& program, const std::vector<SizeValues>& points, size_t output, size_t d) {
  const Buffer& buffer = program.buffer(program.outputs[output]);
  SizeNames::Range range{fmt::format("{}.{}", buffer.name, d), buffer.shape[d], buffer.shape[d], true};
  const std::vector<ProgramCase> cases = cases_of(program);
  for (const ProgramCase& part : cases) {
    if (std::ranges::any_of(part.checks, never, &SizeCheck::holds)) continue;
    const Size& size = part.output_shapes[output][d];
    range.low = std::clamp<int64_t>(size.low(), 0, range.low);
    range.from_data |= has_inner_variable(program, size);
    const auto agrees = [&](const SizeValues& sizes) {
      return size.at(sizes) == cases[*case_at(program, sizes)].output_shapes[output][d].at(sizes);
    };
    if (!size.is_fixed() && !range.from_data && std::ranges::all_of(points, agrees)) range.name = size.text();
  }
  if (range.from_data) range = {fmt::format("{}.{}", buffer.name, d), range.low, range.high, true, true};
  return range;
}

// The usual sizes if it can be, with an empty state.
SizeValues first_run_of(const Program& program, std::vector<SizeValues> points) {
  points.insert(points.begin(), usual_sizes(program));
  for (SizeValues sizes : points) {
    for (const SizeVariable& variable : program.variables) {
      const auto has_it = [&](BufferId id) {
        return std::ranges::count(program.buffer(id).dims(), Size::of(variable)) > 0;
      };
      if (std::ranges::none_of(program.inputs, has_it)) sizes[variable.number] = variable.low;
    }
    if (case_at(program, sizes)) return sizes;
  }
  return points.front();
}

}  // namespace

SizeNames size_names(const Program& program) {
  const std::vector<SizeValues> points = telling_sizes(program);
  SizeNames names{.first_run = first_run_of(program, points)};
  for (const SizeVariable& variable : program.variables) named(names, {variable.name, variable.low, variable.high});
  std::vector<BufferId> given = program.inputs;
  for (const ProgramState& state : program.states) given.push_back(state.past);
  for (const BufferId id : given) {
    std::vector<std::string>& dims = names.dims[id];
    for (const Size& size : program.buffer(id).dims()) {
      dims.push_back(named(names, {size.text(), std::max<int64_t>(size.low(), 0), size.high(), true}));
    }
  }
  for (size_t output = 0; output < program.outputs.size(); ++output) {
    std::vector<std::string>& dims = names.dims[program.outputs[output]];
    for (size_t d = 0; d < program.buffer(program.outputs[output]).shape.size(); ++d) {
      dims.push_back(named(names, output_range(program, points, output, d)));
    }
  }
  return names;
}

}  // namespace tilesmith
