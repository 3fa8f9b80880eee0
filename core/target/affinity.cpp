#include "target/affinity.h"

#include <cstddef>

namespace tilesmith {
namespace {

// The most that Linux can be built for. It refuses a mask that is too short for the machine.
constexpr int kMostCpus = 8192;
constexpr size_t kMaskBytes = CPU_ALLOC_SIZE(kMostCpus);

std::vector<cpu_set_t> thread_mask() {
  std::vector<cpu_set_t> mask(kMaskBytes / sizeof(cpu_set_t));
  sched_getaffinity(0, kMaskBytes, mask.data());
  return mask;
}

}  // namespace

std::vector<int> allowed_cpus() {
  const std::vector<cpu_set_t> mask = thread_mask();
  std::vector<int> cpus;
  for (int cpu = 0; cpu < kMostCpus; ++cpu) {
    if (CPU_ISSET_S(cpu, kMaskBytes, mask.data())) cpus.push_back(cpu);
  }
  if (cpus.empty()) cpus.push_back(0);
  return cpus;
}

KeptAffinity::KeptAffinity() : mask_(thread_mask()) {}

// Linux remembers a mask that was asked for, even the present one, and would keep it when the container grows.
KeptAffinity::~KeptAffinity() {
  if (!CPU_EQUAL_S(kMaskBytes, thread_mask().data(), mask_.data())) sched_setaffinity(0, kMaskBytes, mask_.data());
}

}  // namespace tilesmith
