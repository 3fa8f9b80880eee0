#include "deploy/workspace.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <set>

#include "base/shape.h"
#include "runtime/plan.h"

namespace tilesmith {
namespace {

// Placed blocks are listed by the stretches of calls that they live in, so that finding a block's neighbours does not
// take longer as the model grows.
constexpr int64_t kCallsInStretch = 32;
constexpr int kAttempts = 24;

// Gives each block in turn the lowest place that is free for all its life.
WorkspacePlan place_in_order(const std::vector<Lifetime>& lifetimes, const std::vector<size_t>& order, int64_t calls) {
  WorkspacePlan plan{std::vector<int64_t>(lifetimes.size())};
  std::vector<std::vector<size_t>> placed(calls / kCallsInStretch + 1);
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const size_t number : order) {
    const Lifetime& block = lifetimes[number];
    const int64_t first_stretch = block.first_call / kCallsInStretch;
    taken.clear();
    for (int64_t stretch = first_stretch; stretch <= block.last_call / kCallsInStretch; ++stretch) {
      for (const size_t other : placed[stretch]) {
        const Lifetime& rival = lifetimes[other];
        const bool seen = stretch > std::max(first_stretch, rival.first_call / kCallsInStretch);
        if (seen || rival.first_call > block.last_call || rival.last_call < block.first_call) continue;
        taken.emplace_back(plan.offsets[other], plan.offsets[other] + rival.bytes);
      }
      placed[stretch].push_back(number);
    }
    std::ranges::sort(taken);
    int64_t offset = 0;
    for (const auto& [begin, end] : taken) {
      if (begin - offset >= block.bytes) break;
      offset = std::max(offset, end);
    }
    plan.offsets[number] = offset;
    plan.bytes = std::max(plan.bytes, offset + block.bytes);
  }
  return plan;
}

}  // namespace

std::vector<int64_t> live_bytes_of(const std::vector<Lifetime>& lifetimes) {
  std::vector<int64_t> change(1);
  for (const Lifetime& block : lifetimes) {
    change.resize(std::max<size_t>(change.size(), block.last_call + 2));
    change[block.first_call] += block.bytes;
    change[block.last_call + 1] -= block.bytes;
  }
  change.pop_back();
  std::partial_sum(change.begin(), change.end(), change.begin());
  return change;
}

WorkspacePlan plan_workspace(std::vector<Lifetime> lifetimes) {
  for (Lifetime& block : lifetimes) block.bytes = round_up(block.bytes, TS_ALIGNMENT);
  std::vector<int64_t> live = live_bytes_of(lifetimes);
  const int64_t calls = std::ssize(live), peak = live.empty() ? 0 : std::ranges::max(live);
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return lifetimes[a].bytes > lifetimes[b].bytes; });

  // Largest first is usually perfect. When it is not, the blocks that stuck out go first in the next attempt.
  WorkspacePlan last = place_in_order(lifetimes, order, calls), best = last;
  for (int attempt = 1; attempt < kAttempts && best.bytes > peak + peak / 50; ++attempt) {
    const int64_t level = (peak + last.bytes) / 2;
    std::stable_partition(order.begin(), order.end(),
                          [&](size_t block) { return last.offsets[block] + lifetimes[block].bytes > level; });
    last = place_in_order(lifetimes, order, calls);
    if (last.bytes < best.bytes) best = last;
  }
  best.peak_live_bytes = peak;
  best.live_bytes = std::move(live);
  return best;
}

Restacked restack(const std::vector<Lifetime>& lifetimes, const WorkspacePlan& plan, const std::vector<ts_size>& bytes,
                  FormulaTable& table) {
  using Ends = std::set<std::pair<int64_t, int64_t>>;  // in one order, so that like layers share their formulas
  const auto highest = [&](const Ends& ends) {
    std::optional<ts_size> most;
    for (const auto& [slot, constant] : ends) {
      most = most ? table.combine(SizeStep::Kind::Max, *most, {constant, slot}) : ts_size{constant, slot};
    }
    return most.value_or(ts_size{});
  };
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t block) { return plan.offsets[block]; });
  Restacked result{std::vector<ts_size>(lifetimes.size())};
  std::vector<ts_size> tops(plan.live_bytes.size());  // of what is placed so far, in each call
  const auto tops_of = [&](int64_t first_call, int64_t end_call) {
    Ends ends;
    for (int64_t call = first_call; call < end_call; ++call) ends.emplace(tops[call].slot, tops[call].constant);
    ends.erase({0, 0});
    return ends;
  };
  for (const size_t number : order) {
    const Lifetime& block = lifetimes[number];
    if (block.bytes == 0) continue;
    result.offsets[number] = highest(tops_of(block.first_call, block.last_call + 1));
    const ts_size end = table.combine(SizeStep::Kind::Add, result.offsets[number], bytes[number]);
    std::fill(tops.begin() + block.first_call, tops.begin() + block.last_call + 1, end);
  }
  result.bytes = highest(tops_of(0, std::ssize(tops)));
  return result;
}

}  // namespace tilesmith
