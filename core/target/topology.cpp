#include "target/topology.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <set>
#include <string>
#include <utility>

#include "target/limits.h"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

fs::path folder_of(int cpu, const fs::path& root) { return root / fmt::format("sys/devices/system/cpu/cpu{}", cpu); }

}  // namespace

CpuCounts count_cpus(std::span<const int> cpus, const fs::path& root) {
  std::set<std::string> cores;
  for (const int cpu : cpus) {
    std::string siblings = fmt::to_string(cpu);
    std::ifstream(folder_of(cpu, root) / "topology/thread_siblings_list") >> siblings;
    cores.insert(siblings);
  }
  return {std::ssize(cpus), std::ssize(cores), group_limits(root).cpus.value_or(0)};
}

int fastest_cpu(std::span<const int> cpus, const fs::path& root) {
  int fastest = cpus.front();
  int64_t highest = 0;
  for (const int cpu : cpus) {
    int64_t capacity = 0;
    std::ifstream(folder_of(cpu, root) / "cpu_capacity") >> capacity;
    if (capacity > highest) fastest = cpu;
    highest = std::max(highest, capacity);
  }
  return fastest;
}

std::string_view arm_core_name(int cpu, const fs::path& root) {
  constexpr std::pair<uint64_t, std::string_view> kArmParts[] = {
      {0xd03, "cortex-a53"},  {0xd05, "cortex-a55"},  {0xd07, "cortex-a57"},  {0xd08, "cortex-a72"},
      {0xd0b, "cortex-a76"},  {0xd41, "cortex-a78"},  {0xd42, "cortex-a78"},  {0xd0c, "neoverse-n1"},
      {0xd49, "neoverse-n2"}, {0xd40, "neoverse-v1"}, {0xd4f, "neoverse-v2"},
  };
  constexpr uint64_t kArmLimited = 0x41;
  uint64_t identity = 0;
  std::ifstream(folder_of(cpu, root) / "regs/identification/midr_el1") >> std::hex >> identity;
  for (const auto& [part, name] : kArmParts) {
    if ((identity >> 24 & 0xff) == kArmLimited && (identity >> 4 & 0xfff) == part) return name;
  }
  return "generic";
}

void read_cache_sizes(Target& target, int cpu, const fs::path& root) {
  for (int index = 0;; ++index) {
    const fs::path folder = folder_of(cpu, root) / fmt::format("cache/index{}", index);
    int level = 0;
    int64_t kib = 0;
    std::string type;
    std::ifstream(folder / "level") >> level;
    std::ifstream(folder / "size") >> kib;
    std::ifstream(folder / "type") >> type;
    if (level == 0) return;
    if (kib <= 0 || level > 3 || type == "Instruction") continue;
    (level == 1 ? target.l1_bytes : level == 2 ? target.l2_bytes : target.l3_bytes) = kib << 10;
  }
}

}  // namespace tilesmith
