// What a container, a Slurm job or a systemd unit lets this process use, by its control groups of either version.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace tilesmith {

// Each is the tightest among the process's own group and those around it.
struct GroupLimits {
  std::optional<double> cpus;  // seconds of CPU time in each second
  std::optional<int64_t> memory_bytes;
};

// `root` holds proc/ and sys/.
GroupLimits group_limits(const std::filesystem::path& root = "/");

// The machine's memory, or the limit if that is less.
int64_t usable_memory_bytes(const std::filesystem::path& root = "/");

}  // namespace tilesmith
