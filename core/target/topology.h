// What Linux says about some of a machine's CPUs, which may be of several kinds. `root` holds proc/ and sys/.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "target/cpu_counts.h"
#include "target/target.h"

namespace tilesmith {

CpuCounts count_cpus(std::span<const int> cpus, const std::filesystem::path& root = "/");

// Where big and little cores are mixed, the first of the biggest. They do the most work, so tiles should suit them.
int fastest_cpu(std::span<const int> cpus, const std::filesystem::path& root = "/");

// LLVM's name for an Arm core, or "generic".
std::string_view arm_core_name(int cpu, const std::filesystem::path& root = "/");

// Keeps those of the target's sizes that Linux does not give, as on many Arm boards.
void read_cache_sizes(Target& target, int cpu, const std::filesystem::path& root = "/");

}  // namespace tilesmith
