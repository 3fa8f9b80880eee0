#include "runner/contention.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

namespace tilesmith {
namespace {

// The hypervisor's share is counted in ticks of 10 ms, which say nothing of a shorter time.
constexpr double kShortestForStolen = 0.04;

std::map<std::string, double> seconds_in_run_queues() {
  std::map<std::string, double> waited;
  std::error_code ignored;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
    double running_ns = 0;
    double waiting_ns = 0;
    std::ifstream(thread.path() / "schedstat") >> running_ns >> waiting_ns;
    waited[thread.path().filename()] = waiting_ns * 1e-9;
  }
  return waited;
}

// From an average core.
double seconds_stolen() {
  std::ifstream statistics("/proc/stat");
  std::string label;
  std::array<double, 8> ticks{};  // the last is "steal"
  statistics >> label;
  for (double& count : ticks) statistics >> count;
  return ticks.back() / static_cast<double>(sysconf(_SC_CLK_TCK) * sysconf(_SC_NPROCESSORS_ONLN));
}

}  // namespace

ContentionMeter::ContentionMeter() : waited_(seconds_in_run_queues()), stolen_(seconds_stolen()) {}

double ContentionMeter::share() const {
  const double seconds = watch_.seconds();
  double lost = seconds < kShortestForStolen ? 0 : seconds_stolen() - stolen_;
  for (const auto& [thread, waited] : seconds_in_run_queues()) {
    if (waited_.contains(thread)) lost += waited - waited_.at(thread);
  }
  return std::clamp(lost / seconds, 0.0, 1.0);
}

}  // namespace tilesmith
