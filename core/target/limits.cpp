#include "target/limits.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

// Version 1 has no word for "unlimited", and gives nearly 2^63.
constexpr int64_t kNoLimitFrom = int64_t{1} << 62;

bool lists(const std::string& commas, const std::string& word) {
  return ("," + commas + ",").find("," + word + ",") != std::string::npos;
}

// mountinfo writes a space, a tab, a newline and a backslash as three octal digits.
std::string unescaped(std::string text) {
  for (size_t at = text.find('\\'); at != std::string::npos && at + 3 < text.size(); at = text.find('\\', at + 1)) {
    text.replace(at, 4, 1, static_cast<char>((text[at + 1] & 7) << 6 | (text[at + 2] & 7) << 3 | (text[at + 3] & 7)));
  }
  return text;
}

// Each line is NUMBER:CONTROLLERS:PATH. Version 2 has one hierarchy, which lists no controller.
std::optional<fs::path> own_group(const fs::path& root, const std::string& controller) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string number, controllers, path;
       std::getline(file, number, ':') && std::getline(file, controllers, ':') && std::getline(file, path);) {
    if (lists(controllers, controller)) return path;
  }
  return std::nullopt;
}

// The folders of the process's group and of those around it. A container mounts only its own part of a hierarchy.
std::vector<fs::path> group_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  const std::optional<fs::path> group = own_group(root, controller);
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; group && std::getline(mounts, line);) {
    std::istringstream fields(line);
    std::string skipped, part, place, type, options;
    fields >> skipped >> skipped >> skipped >> part >> place;
    while (fields >> skipped && skipped != "-") {
    }
    fields >> type;
    options = line.substr(line.rfind(' ') + 1);
    if (controller.empty() ? type != "cgroup2" : type != "cgroup" || !lists(options, controller)) continue;

    const fs::path below = group->lexically_relative(unescaped(part));
    if (below.empty() || *below.begin() == "..") continue;
    folders.push_back(root / fs::path(unescaped(place)).relative_path());
    for (const fs::path& name : below) folders.push_back(folders.back() / name);
  }
  return folders;
}

// 0 for "max", and for a file that is not there.
int64_t number_in(const fs::path& file) {
  int64_t number = 0;
  std::ifstream(file) >> number;
  return number;
}

void limit_cpus(GroupLimits& limits, int64_t quota, int64_t period) {
  if (quota <= 0 || period <= 0) return;
  const double cpus = static_cast<double>(quota) / static_cast<double>(period);
  limits.cpus = std::min(cpus, limits.cpus.value_or(cpus));
}

void limit_memory(GroupLimits& limits, int64_t bytes) {
  if (bytes > 0 && bytes < kNoLimitFrom) limits.memory_bytes = std::min(bytes, limits.memory_bytes.value_or(bytes));
}

}  // namespace

GroupLimits group_limits(const fs::path& root) {
  GroupLimits limits;
  for (const fs::path& folder : group_folders(root, "")) {
    int64_t quota = 0, period = 0;
    std::ifstream(folder / "cpu.max") >> quota >> period;
    limit_cpus(limits, quota, period);
    limit_memory(limits, number_in(folder / "memory.max"));
    limit_memory(limits, number_in(folder / "memory.high"));  // beyond which the group is stalled, not killed
  }
  for (const fs::path& folder : group_folders(root, "cpu")) {
    limit_cpus(limits, number_in(folder / "cpu.cfs_quota_us"), number_in(folder / "cpu.cfs_period_us"));
  }
  for (const fs::path& folder : group_folders(root, "memory")) {
    limit_memory(limits, number_in(folder / "memory.limit_in_bytes"));
    // This one also covers the groups that a container cannot see.
    std::ifstream statistics(folder / "memory.stat");
    std::string name;
    for (int64_t value = 0; statistics >> name >> value;) {
      if (name == "hierarchical_memory_limit") limit_memory(limits, value);
    }
  }
  return limits;
}

int64_t usable_memory_bytes(const fs::path& root) {
  const int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(physical, group_limits(root).memory_bytes.value_or(physical));
}

}  // namespace tilesmith
