#include "inspect/benchmark.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/hash.h"
#include "peers/peer.h"
#include "schedule/steps_json.h"

namespace tilesmith {
namespace {

// The median of all runs, in the interval that the turns give.
Time time_of(double p50_ms, const std::vector<double>& turns_ms, double when) {
  Time time = measured_time(turns_ms, when);
  time.ms = p50_ms;
  if (!time.has_interval()) return time;
  time.low_ms = std::min(time.low_ms, p50_ms);
  time.high_ms = std::max(time.high_ms, p50_ms);
  return time;
}

}  // namespace

BenchmarkResult::BenchmarkResult(StoredBenchmark stored)
    : record(std::move(stored)),
      default_time(time_of(record.default_p50_ms, record.default_ms.empty() ? record.chosen_ms : record.default_ms,
                           record.created)),
      time(time_of(record.p50_ms, record.chosen_ms, record.created)),
      speedup(speedup_in_turns(record.default_ms, record.chosen_ms, record.created)) {
  const std::vector<double>& default_ms = record.default_ms.empty() ? record.chosen_ms : record.default_ms;
  for (const StoredPeer& peer : record.peers) {
    peers.push_back({peer, peer_title(peer.name) + " " + peer.version,
                     time_of(peer.p50_ms, peer.turns_ms, record.created),
                     speedup_in_turns(peer.turns_ms, record.chosen_ms, record.created),
                     speedup_in_turns(peer.turns_ms, default_ms, record.created), record.schedules});
  }
  for (const StoredBenchmark& point : record.by_size) by_size.emplace_back(point);
}

Time PeerResult::time_of(const std::string& task, int64_t weight) const {
  const auto share = record.shares.find(task);
  if (share == record.shares.end() || weight == 0) return {};
  return corrected_time(share->second * time.ms / static_cast<double>(weight), {}, time.when);
}

std::optional<BenchmarkResult> benchmark_at(const BenchmarkResult& result, const NamedSizes& sizes) {
  if (result.record.sizes == sizes) return result;
  for (const BenchmarkResult& point : result.by_size) {
    if (point.record.sizes == sizes) return point;
  }
  return std::nullopt;
}

std::string caveat_of(const BenchmarkResult& result, const std::string& schedules) {
  std::vector<std::string> parts;
  if (!result.record.sizes.empty()) parts.push_back("at " + to_text(result.record.sizes));
  if (result.record.schedules != schedules) parts.emplace_back("other schedules");
  if (result.record.busy) parts.emplace_back("busy machine");
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string schedule_digest(const Steps& steps) { return digest(steps_text(steps)); }

std::string schedules_digest(const std::vector<std::string>& schedule_digests) {
  return digest(fmt::to_string(fmt::join(schedule_digests, " ")));
}

std::string schedules_digest(const std::vector<Steps>& schedules) {
  std::vector<std::string> digests;
  for (const Steps& steps : schedules) digests.push_back(schedule_digest(steps));
  return schedules_digest(digests);
}

}  // namespace tilesmith
