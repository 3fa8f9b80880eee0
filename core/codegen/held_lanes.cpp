#include "codegen/held_lanes.h"

#include <algorithm>

namespace tilesmith {
namespace {

struct BroadcastUse {
  size_t scalar;
  size_t accumulator;
};

void find_uses(const ir::Phase& phase, const ir::Block& block, std::vector<BroadcastUse>& uses) {
  for (const ir::Statement& statement : block) {
    if (const auto* loop = std::get_if<ir::For>(&statement.content)) find_uses(phase, loop->body, uses);
    if (const auto* branch = std::get_if<ir::If>(&statement.content)) {
      find_uses(phase, branch->then, uses);
      find_uses(phase, branch->otherwise, uses);
    }
    const auto* sum = std::get_if<ir::Compute>(&statement.content);
    if (sum == nullptr || sum->op != Op::MulAdd || !phase.registers[sum->result.index()].accumulator) continue;
    for (const ir::Register factor : {sum->operands[0], sum->operands[1]}) {
      if (phase.registers[factor.index()].lanes == 1) uses.push_back({factor.index(), sum->result.index()});
    }
  }
}

}  // namespace

std::vector<int> held_lanes(const ir::Phase& phase) {
  std::vector<BroadcastUse> uses;
  find_uses(phase, phase.body, uses);
  std::vector<int> held;
  for (const ir::RegisterType& type : phase.registers) held.push_back(type.lanes);
  std::vector<int> widest(held.size());
  for (const auto [scalar, accumulator] : uses) widest[scalar] = std::max(widest[scalar], held[accumulator]);
  for (const auto [scalar, accumulator] : uses) held[accumulator] = std::max(held[accumulator], widest[scalar]);
  return held;
}

}  // namespace tilesmith
