#include "loops/transposes.h"

#include <map>
#include <set>
#include <span>
#include <utility>

namespace tilesmith {
namespace {

// The accesses to one memory in straight code.
struct Accesses {
  bool is_read = false;
  std::set<int64_t> written_steps;  // of the lanes
  // By their lanes and all of their address but its constant, and then by that.
  std::map<std::pair<int, ir::Address>, std::map<int64_t, const ir::Statement*>> spread;
  bool repeats = false;  // a write

  // Each point of a stage has a result of its own, so its stores can change places. Nothing moves past a read of them.
  bool may_move() const { return written_steps.empty() || (!is_read && written_steps.size() == 1 && !repeats); }
};

void add_transposes(const ir::Phase& phase, std::span<const ir::Statement> straight, std::vector<Transpose>& found) {
  std::map<ir::MemoryId, Accesses> by_memory;
  for (const ir::Statement& statement : straight) {
    const auto* read = std::get_if<ir::Read>(&statement.content);
    const auto* write = std::get_if<ir::Write>(&statement.content);
    if (read == nullptr && write == nullptr) continue;
    const ir::Address& address = read != nullptr ? read->address : write->address;
    const ir::RegisterType& type = phase.registers[(read != nullptr ? read->result : write->source).index()];
    Accesses& accesses = by_memory[address.memory];
    accesses.is_read |= read != nullptr;
    if (write != nullptr) accesses.written_steps.insert(address.lane_step);
    if (!may_transpose(type.dtype, type.lanes, address.lane_step) || !address.guards.empty() ||
        address.loaded.valid()) {
      continue;
    }
    ir::Address start = address;
    start.offset += -address.offset.constant();
    const bool is_new = accesses.spread[{type.lanes, start}].try_emplace(address.offset.constant(), &statement).second;
    accesses.repeats |= !is_new && write != nullptr;
  }
  for (const auto& [memory, accesses] : by_memory) {
    if (!accesses.may_move()) continue;
    for (const auto& [form, by_constant] : accesses.spread) {
      Transpose run;
      int64_t next = 0;
      for (const auto& [constant, statement] : by_constant) {
        if (constant != next) run.clear();
        run.push_back(statement);
        next = constant + 1;
        if (std::ssize(run) == transposed_count(form.second.lane_step)) found.push_back(std::exchange(run, {}));
      }
    }
  }
}

}  // namespace

std::vector<Transpose> find_transposes(const ir::Phase& phase, const ir::Block& block) {
  const auto ends_stretch = [](const ir::Statement& statement) {
    return std::holds_alternative<ir::For>(statement.content) || std::holds_alternative<ir::If>(statement.content) ||
           std::holds_alternative<ir::Fence>(statement.content);
  };
  std::vector<Transpose> found;
  for (auto first = block.begin(); first != block.end();) {
    const auto end = std::find_if(first, block.end(), ends_stretch);
    add_transposes(phase, {first, end}, found);
    first = end == block.end() ? end : end + 1;
  }
  return found;
}

}  // namespace tilesmith
