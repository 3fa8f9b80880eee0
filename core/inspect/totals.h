// Adds up a model's calls by their operators' types and by the scopes in their nodes' names.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "inspect/timeline.h"

namespace tilesmith {

// For each call, the position of the node that it counts for, or -1.
std::vector<int> main_nodes(const Program& program, const ImportedModel& imported);

// The scopes around a name, outermost first: "/a/b/Conv" is in "a" and "a/b". They are parted by slashes, or else by
// dots, or else by two or more underscores.
std::vector<std::string> scopes_of(std::string_view name);

// `turns` is ModelTiming::turns.
std::vector<Total> totals_by_operator(const std::vector<TimelineCall>& calls,
                                      const std::vector<std::vector<double>>& turns);
// A scope that holds only one other is left out. There are none if no name has a scope.
std::vector<Total> totals_by_scope(const std::vector<TimelineCall>& calls,
                                   const std::vector<std::vector<double>>& turns);

}  // namespace tilesmith
