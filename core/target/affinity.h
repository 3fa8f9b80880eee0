// The CPUs on which the calling thread may run. The threads and processes that it starts inherit them.
#pragma once

#include <sched.h>

#include <vector>

namespace tilesmith {

// Their numbers, in order. There is at least one.
std::vector<int> allowed_cpus();

// Gives the thread back the CPUs that it had, after a library that may have pinned it.
class KeptAffinity {
 public:
  KeptAffinity();
  ~KeptAffinity();
  KeptAffinity(const KeptAffinity&) = delete;
  KeptAffinity& operator=(const KeptAffinity&) = delete;

 private:
  std::vector<cpu_set_t> mask_;
};

}  // namespace tilesmith
