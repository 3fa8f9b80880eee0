// The part of ControlBuilder that makes branches. Each stores its results in the same cells.
#include <fmt/format.h>

#include <algorithm>

#include "graph/control_region.h"

namespace tilesmith {

struct ControlBuilder::Taken {
  std::vector<Array> results;
  std::optional<UserError> error;
  size_t last_block = 0;                         // it sets the sizes that differ between the branches
  std::set<std::pair<size_t, size_t>> as_first;  // by result and dimension: the first branch's size is right here too
};

namespace {

void require_alike(const std::vector<Array>& first, const std::vector<Array>& second) {
  check(first.size() == second.size(), "branches have as many results");
  for (size_t r = 0; r < first.size(); ++r) {
    const Array &a = first[r], &b = second[r];
    if (a.dtype == b.dtype && a.rank() == b.rank()) continue;
    throw UserError(fmt::format("branches that give {}[{}] and {}[{}], where data chooses between them",
                                to_string(a.dtype), dims_text(a.shape), to_string(b.dtype), dims_text(b.shape)),
                    UserError::Kind::Unsupported);
  }
}

}  // namespace

// Variables from `first_inside` on have a value only in the branch that made them.
ControlBuilder::Taken ControlBuilder::take(const Size& condition, const Size& fact, const Branch& branch,
                                           std::vector<int>& cells, const Taken* first, int first_inside) {
  Region region(*this, condition, fact);
  Taken taken;
  try {
    taken.results = branch();
  } catch (const UserError& error) {
    if (error.kind() != UserError::Kind::Failed) throw;
    taken.error = error;
    region.refuse(error.what());
  }
  const bool has_first = first != nullptr && !first->error;
  if (has_first && !taken.error) require_alike(first->results, taken.results);
  for (size_t r = 0; r < taken.results.size(); ++r) {
    const Array& result = taken.results[r];
    if (r == cells.size()) cells.push_back(add_cell(result.dtype, 0));
    store(result, {cells[r]});
    for (size_t d = 0; has_first && d < result.shape.size(); ++d) {
      const Size& other = first->results[r].shape[d];
      if (!has_variable_from(other, first_inside) && builder_.holds(equal(other, result.shape[d]))) {
        taken.as_first.emplace(r, d);
      }
    }
  }
  taken.last_block = end_block(ending::Set{});
  region.close();
  return taken;
}

Size ControlBuilder::merged_size(const Taken& first, const Taken& second, size_t result, size_t dimension) {
  const Size &a = first.results[result].shape[dimension], &b = second.results[result].shape[dimension];
  if (second.as_first.contains({result, dimension})) return a;
  auto& first_values = std::get<ending::Set>(control_.blocks[first.last_block].ending).values;
  auto& second_values = std::get<ending::Set>(control_.blocks[second.last_block].ending).values;
  for (size_t known = 0; known < first_values.size(); ++known) {
    if (first_values[known].second == a && second_values[known].second == b) return variable(first_values[known].first);
  }
  const Size larger = max(a, b);
  const int number =
      add_variable(std::max<int64_t>(std::min(a.low(), b.low()), 0), larger.high(), {{}, larger, larger});
  first_values.emplace_back(number, a);
  second_values.emplace_back(number, b);
  return variable(number);
}

std::vector<Array> ControlBuilder::choose(const Size& condition, bool tells_of_sizes, const Branch& then,
                                          const Branch& otherwise) {
  const int first_inside = control_.first_variable + static_cast<int>(control_.variables.size());
  std::vector<int> cells;
  Taken first = take(condition, tells_of_sizes ? condition : 1, then, cells, nullptr, first_inside);
  Taken second = take(1 - condition, tells_of_sizes ? 1 - condition : 1, otherwise, cells, &first, first_inside);
  if (first.error && second.error) throw *first.error;
  // No run gets past a branch that failed, so the other's sizes have values.
  const bool has_both = !first.error && !second.error;
  std::vector<Array> results = first.error ? second.results : first.results;
  for (size_t r = 0; r < results.size(); ++r) {
    Dims shape = results[r].shape;
    for (size_t d = 0; has_both && d < shape.size(); ++d) shape[d] = merged_size(first, second, r, d);
    results[r] = held({cells[r]}, std::move(shape));
  }
  return results;
}

std::vector<Array> ControlBuilder::choose(const Size& condition, const Branch& then, const Branch& otherwise) {
  return choose(condition, true, then, otherwise);
}

std::vector<Array> ControlBuilder::choose(const Array& condition, const Branch& then, const Branch& otherwise) {
  const int flag = add_variable(0, 1, {.usual = 1});
  read_flag(flag, condition);
  return choose(variable(flag), false, then, otherwise);
}

}  // namespace tilesmith
