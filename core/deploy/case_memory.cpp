#include "deploy/case_memory.h"

#include <algorithm>

#include "tasks/control_plan.h"

namespace tilesmith {
namespace {

constexpr int64_t kMostBlockBytes = int64_t{1} << 44;

void require_addressable(int64_t bytes, const std::string& name) {
  if (bytes > kMostBlockBytes) fail("'{}' takes {} bytes at its largest, which no machine can reserve", name, bytes);
}

// An action lies between two calls, and counts as a part of both. What outlives a block in a loop lives for all the
// loop.
void add_lives_in_blocks(const Program& program, int size_case, const std::vector<int64_t>& calls,
                         std::map<BufferId, Lifetime>& lives) {
  const std::vector<ProgramBlock>& blocks = program.control->cases.at(size_case).blocks;
  const auto calls_before = [&](int block) {
    return std::ranges::lower_bound(calls, block, {}, [&](int64_t call) { return program.calls[call].block; }) -
           calls.begin();
  };
  const auto include = [](Lifetime& life, int64_t first, int64_t last) {
    life = {life.bytes, std::min(life.first_call, std::max<int64_t>(first, 0)), std::max(life.last_call, last)};
  };
  for (int b = 0; b < std::ssize(blocks); ++b) {
    const int64_t next = calls_before(b + 1);
    for (const Argument& argument : blocks[b].action_tensors()) {
      const Buffer& buffer = program.buffer(argument.buffer);
      if (buffer.kind != Buffer::Kind::Temporary) continue;
      include(lives.try_emplace(argument.buffer, Lifetime{buffer.bytes(), next}).first->second, next - 1, next);
    }
  }
  const std::map<BufferId, Lifetime> touched = lives;
  for (int b = 0; b < std::ssize(blocks); ++b) {
    const auto* jump = std::get_if<action::Jump>(&blocks[b].action);
    if (jump == nullptr || jump->target > b) continue;
    const int64_t first = calls_before(jump->target), end = calls_before(b + 1);
    for (const auto& [id, life] : touched) {
      const bool is_inside = life.last_call >= first && life.first_call < std::max(end, first + 1);
      if (is_inside && program.control->kept.contains(id)) include(lives.at(id), first - 1, end);
    }
  }
}

// A result takes the memory of an operand that dies in its call, if the kernel allows. That spares the caches a tensor.
// Gives each such result's first owner, whose life grows. The result's own leaves `lives`.
std::map<BufferId, BufferId> share_memory(const Program& program, const std::vector<int64_t>& calls,
                                          const std::vector<std::vector<size_t>>& overwritable,
                                          std::map<BufferId, Lifetime>& lives) {
  std::map<BufferId, BufferId> owners;
  const std::map<BufferId, Lifetime> own = lives;
  for (int64_t now = 0; now < std::ssize(calls); ++now) {
    const Call& call = program.calls[calls[now]];
    const Dag& dag = program.task(call.task).dag;
    const int64_t bytes = dag.tensor(dag.arguments().back()).span_bytes();
    const auto is_whole = [&](BufferId id) {
      return own.contains(id) && own.at(id).bytes == bytes &&
             std::ranges::count(call.arguments, id, &Argument::buffer) == 1;
    };
    const BufferId result = call.arguments.back().buffer;
    if (!is_whole(result) || own.at(result).first_call != now) continue;
    for (const size_t position : overwritable[call.task.index()]) {
      const BufferId operand = call.arguments[position].buffer;
      if (!is_whole(operand) || own.at(operand).last_call != now) continue;
      const BufferId owner = owners.contains(operand) ? owners.at(operand) : operand;
      owners[result] = owner;
      lives.at(owner).last_call = own.at(result).last_call;
      lives.erase(result);
      break;
    }
  }
  return owners;
}

}  // namespace

CaseMemory::CaseMemory(const Program& program, int size_case, const std::vector<Size>& scratch_bytes,
                       const std::vector<std::vector<size_t>>& overwritable) {
  std::map<BufferId, Lifetime> found;
  for (int64_t position = 0; position < std::ssize(program.calls); ++position) {
    const Call& call = program.calls[position];
    if (call.size_case != size_case) continue;
    std::vector<Argument> touched = call.arguments;
    for (const IndexCheck& indices : call.checks) touched.push_back(indices.indices);
    for (const Argument& argument : touched) {
      const Buffer& buffer = program.buffer(argument.buffer);
      if (buffer.kind != Buffer::Kind::Temporary) continue;
      const int64_t now = std::ssize(calls_);
      found.try_emplace(argument.buffer, Lifetime{buffer.bytes(), now}).first->second.last_call = now;
    }
    calls_.push_back(position);
  }
  if (program.control) add_lives_in_blocks(program, size_case, calls_, found);
  std::map<BufferId, BufferId> owners;
  if (!overwritable.empty() && !program.control && program.variables.empty())
    owners = share_memory(program, calls_, overwritable, found);
  // Blocks are placed before a run starts, so what data decides has room for its most.
  const auto at_start = [&](const Size& size) { return has_inner_variable(program, size) ? size.high() : size; };
  for (const auto& [id, lifetime] : found) {
    const Buffer& buffer = program.buffer(id);
    require_addressable(lifetime.bytes, buffer.name);
    temporaries_[id] = lifetimes_.size();
    lifetimes_.push_back(lifetime);
    Dims shape = buffer.dims();
    for (Size& size : shape) size = at_start(size);
    const Size bytes = count_of(shape) * byte_size(buffer.dtype);
    uses_.push_back({round_up(bytes, Size(int64_t{TS_ALIGNMENT}))});
  }
  for (const auto [id, owner] : owners) temporaries_[id] = temporaries_.at(owner);
  for (int64_t now = 0; now < std::ssize(calls_); ++now) {
    const Call& call = program.calls[calls_[now]];
    const Size& bytes = scratch_bytes[call.task.index()];
    require_addressable(bytes.high(), program.task(call.task).name);
    lifetimes_.push_back({bytes.high(), now, now});
    uses_.push_back({round_up(at_start(bytes), Size(int64_t{TS_ALIGNMENT})), bytes == 0 ? 1 : at_start(call.when)});
  }
  plan_ = plan_workspace(lifetimes_);
}

WorkspacePlan CaseMemory::at(const SizeValues& sizes) const {
  std::vector<Lifetime> now = lifetimes_;
  std::vector<ts_size> bytes;
  for (size_t block = 0; block < now.size(); ++block) {
    now[block].bytes = uses_[block].bytes.at(sizes) * uses_[block].when.at(sizes);
    bytes.push_back({now[block].bytes});
  }
  FormulaTable constants(0);
  const Restacked stacked = restack(lifetimes_, plan_, bytes, constants);
  WorkspacePlan plan{.bytes = stacked.bytes.constant, .live_bytes = live_bytes_of(now)};
  for (const ts_size offset : stacked.offsets) plan.offsets.push_back(offset.constant);
  for (const int64_t live : plan.live_bytes) plan.peak_live_bytes = std::max(plan.peak_live_bytes, live);
  return plan;
}

Restacked CaseMemory::in_any_run(FormulaTable& table) const {
  std::vector<ts_size> bytes;
  for (const Use& use : uses_) {
    const ts_size whole = table.add(use.bytes);
    bytes.push_back(table.combine(SizeStep::Kind::Multiply, whole, table.add(use.when)));
  }
  return restack(lifetimes_, plan_, bytes, table);
}

}  // namespace tilesmith
