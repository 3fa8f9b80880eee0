// Containers and processors that this machine is not, as trees of files like those in /proc and /sys.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "base/files.h"
#include "target/limits.h"
#include "target/topology.h"

namespace tilesmith {
namespace {

constexpr int64_t kMiB = 1 << 20;
const std::string kVersion2Mount = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate";

class FakeMachine : public ::testing::Test {
 protected:
  const std::filesystem::path& root() const { return folder_.path(); }
  void put(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories((root() / file).parent_path());
    write_file(root() / file, text + "\n");
  }
  void put_group(const std::string& file, const std::string& text) const { put("sys/fs/cgroup/" + file, text); }
  void put_cpu(int cpu, const std::string& file, const std::string& text) const {
    put(fmt::format("sys/devices/system/cpu/cpu{}/{}", cpu, file), text);
  }
  void put_cache(int cpu, int index, const char* level, const char* type, const char* size) const {
    put_cpu(cpu, fmt::format("cache/index{}/level", index), level);
    put_cpu(cpu, fmt::format("cache/index{}/type", index), type);
    put_cpu(cpu, fmt::format("cache/index{}/size", index), size);
  }

 private:
  TemporaryFolder folder_;
};

TEST_F(FakeMachine, TheTightestOfNestedVersion2GroupsHolds) {
  put("proc/self/mountinfo", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + kVersion2Mount);
  put("proc/self/cgroup", "0::/pods/pod 1/app:2");
  put_group("pods/cpu.max", "800000 100000");
  put_group("pods/memory.max", "max");
  put_group("pods/pod 1/cpu.max", "125000 50000");
  put_group("pods/pod 1/memory.max", "536870912");
  put_group("pods/pod 1/app:2/cpu.max", "max 100000");
  put_group("pods/pod 1/app:2/memory.max", "1073741824");
  put_group("pods/neighbour/cpu.max", "1000 100000");
  EXPECT_EQ(group_limits(root()).cpus, 2.5);
  EXPECT_EQ(usable_memory_bytes(root()), 512 * kMiB);

  put_group("pods/pod 1/app:2/memory.high", "268435456");
  EXPECT_EQ(usable_memory_bytes(root()), 256 * kMiB);
}

TEST_F(FakeMachine, AContainerSeesItsOwnGroupAsTheRoot) {
  put("proc/self/mountinfo", kVersion2Mount);
  put("proc/self/cgroup", "0::/");
  put_group("cpu.max", "50000 100000");
  EXPECT_EQ(group_limits(root()).cpus, 0.5);
  EXPECT_EQ(count_cpus(std::vector{0, 1, 2, 3}, root()).default_threads(), 1);

  put("proc/self/cgroup", "0::/../elsewhere");
  EXPECT_EQ(group_limits(root()).cpus, std::nullopt);
}

TEST_F(FakeMachine, Version1HasAMountForEachController) {
  put("proc/self/mountinfo",
      "31 30 0:27 /docker/a\\040b /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
      "32 30 0:28 /docker/a\\040b /sys/fs/cgroup/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct\n"
      "33 30 0:29 /docker/a\\040b /sys/fs/cgroup/my\\040memory ro - cgroup cgroup rw,memory\n"
      "34 30 0:30 / /sys/fs/cgroup/unified ro - cgroup2 cgroup2 rw");
  put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/a b/job\n3:memory:/docker/a b\n0::/");
  put_group("cpu,cpuacct/cpu.cfs_quota_us", "300000");
  put_group("cpu,cpuacct/cpu.cfs_period_us", "100000");
  put_group("cpu,cpuacct/job/cpu.cfs_quota_us", "-1");
  put_group("cpu,cpuacct/job/cpu.cfs_period_us", "100000");
  put_group("my memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(group_limits(root()).cpus, 3);
  EXPECT_EQ(group_limits(root()).memory_bytes, std::nullopt);

  put_group("my memory/memory.stat", "cache 4096\nhierarchical_memory_limit 536870912\ntotal_rss 8192");
  EXPECT_EQ(group_limits(root()).memory_bytes, 512 * kMiB);
  put_group("my memory/memory.limit_in_bytes", "134217728");
  EXPECT_EQ(group_limits(root()).memory_bytes, 128 * kMiB);
}

TEST_F(FakeMachine, WithNoFilesEachCpuIsACoreAndNothingIsLimited) {
  const CpuCounts counts = count_cpus(std::vector{2, 3, 5}, root());
  EXPECT_EQ(counts.default_threads(), 3);
  EXPECT_EQ(counts.recommended_threads(), 3);
  EXPECT_FALSE(counts.is_limited());
  EXPECT_EQ(fastest_cpu(std::vector{2, 3, 5}, root()), 2);
  EXPECT_EQ(group_limits(root()).memory_bytes, std::nullopt);
}

TEST_F(FakeMachine, HardwareThreadsAreTheDefaultAndCoresAreRecommended) {
  const std::vector all{0, 1, 2, 3, 4, 5, 6, 7};
  for (const int cpu : all) put_cpu(cpu, "topology/thread_siblings_list", fmt::format("{},{}", cpu % 4, cpu % 4 + 4));
  EXPECT_EQ(count_cpus(all, root()).default_threads(), 8);
  EXPECT_EQ(count_cpus(all, root()).recommended_threads(), 4);
  EXPECT_EQ(count_cpus(std::vector{0, 1, 2}, root()).recommended_threads(), 3);
  EXPECT_EQ(count_cpus(std::vector{1, 2, 5}, root()).recommended_threads(), 2);

  put("proc/self/mountinfo", kVersion2Mount);
  put("proc/self/cgroup", "0::/");
  put_group("cpu.max", "250000 100000");
  EXPECT_EQ(count_cpus(all, root()).default_threads(), 3);
  EXPECT_EQ(count_cpus(all, root()).recommended_threads(), 3);
  EXPECT_TRUE(count_cpus(all, root()).is_limited());
  EXPECT_FALSE(count_cpus(std::vector{0, 1}, root()).is_limited());
}

TEST_F(FakeMachine, CachesAreThoseOfTheBiggestCoreThatMayBeUsed) {
  for (int cpu = 0; cpu < 4; ++cpu) {
    const bool big = cpu >= 2;
    put_cpu(cpu, "cpu_capacity", big ? "1024" : "414");
    put_cpu(cpu, "regs/identification/midr_el1", big ? "0x00000000414fd0b0" : "0x00000000412fd050");
    put_cache(cpu, 0, "1", "Data", big ? "64K" : "32K");
    put_cache(cpu, 1, "1", "Instruction", "16K");
    put_cache(cpu, 2, "2", "Unified", big ? "512K" : "128K");
  }
  EXPECT_EQ(fastest_cpu(std::vector{0, 1, 2, 3}, root()), 2);
  EXPECT_EQ(fastest_cpu(std::vector{1}, root()), 1);
  EXPECT_EQ(arm_core_name(1, root()), "cortex-a55");
  EXPECT_EQ(arm_core_name(2, root()), "cortex-a76");

  Target target{.l1_bytes = 1, .l2_bytes = 1, .l3_bytes = 3 * kMiB};
  read_cache_sizes(target, 2, root());
  EXPECT_EQ(target.l1_bytes, 64 << 10);
  EXPECT_EQ(target.l2_bytes, 512 << 10);
  EXPECT_EQ(target.l3_bytes, 3 * kMiB);
}

}  // namespace
}  // namespace tilesmith
