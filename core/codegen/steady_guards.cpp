#include "codegen/steady_guards.h"

#include <algorithm>

namespace tilesmith {
namespace {

constexpr int64_t kLongestFill = 4096;  // elements

bool is_steady(const ir::Address& address, int lanes, int counter) {
  const auto moves = [&](const ir::LaneGuard& one) {
    return one.lane_step != 0 || one.guard.value.coefficient(counter) != 0;
  };
  const auto strides = [&](const ir::Scaled& part) { return part.index.coefficient(counter) != 0; };
  return !address.guards.empty() && !address.loaded.valid() && (lanes == 1 || address.lane_step == 1) &&
         address.offset.coefficient(counter) >= 0 && std::ranges::none_of(address.guards, moves) &&
         std::ranges::none_of(address.scaled, strides);
}

}  // namespace

std::vector<SteadyRow> steady_rows(const ir::Phase& phase, const ir::For& loop) {
  std::vector<SteadyRow> rows;
  for (const ir::Statement& statement : loop.body) {
    if (std::holds_alternative<ir::For>(statement.content)) return {};
    const auto* read = std::get_if<ir::Read>(&statement.content);
    const int lanes = read != nullptr ? phase.registers[read->result.index()].lanes : 0;
    if (read == nullptr || !is_steady(read->address, lanes, loop.counter)) continue;
    const int64_t step = read->address.offset.coefficient(loop.counter);
    ir::Address start = read->address;
    start.offset.add(Affine::variable(loop.counter), -step);
    const auto is_same = [&](const SteadyRow& row) {
      const Affine distance = start.offset - row.start.offset;
      return row.fill == read->fill && row.start.memory == start.memory && row.start.guards == start.guards &&
             row.start.scaled == start.scaled && distance.is_constant() && distance.constant() >= 0;
    };
    const auto found = std::ranges::find_if(rows, is_same);
    SteadyRow& row = found != rows.end() ? *found : rows.emplace_back(SteadyRow{start, read->fill});
    const int64_t end = (start.offset - row.start.offset).constant() + step * (loop.count - 1) + lanes;
    row.elements = std::max(row.elements, end);
    row.reads.push_back(read);
  }
  std::erase_if(rows, [](const SteadyRow& row) { return row.elements > kLongestFill; });
  return rows;
}

}  // namespace tilesmith
