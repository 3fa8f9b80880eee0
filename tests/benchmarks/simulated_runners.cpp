// The most trials a second that one tuner can keep up with, given 64 simulated runners that take 30 ms over each.
// The search, the store, the connections and the messages are real. Usage: simulated_runners [SECONDS]
#include <fmt/format.h>

#include <string>
#include <vector>

#include "base/files.h"
#include "measure/worker_pool.h"
#include "mocks/mocks.h"
#include "tasks/registry.h"
#include "tune/tuner.h"

namespace tilesmith {
namespace {

constexpr int kRunners = 64;
constexpr int kTrialMilliseconds = 30;

Program convolutions() {
  std::vector<Workload> workloads;
  for (const int size : {56, 28, 14, 7}) {
    for (const int window : {1, 3}) {
      workloads.push_back(WorkloadRegistry().find(
          fmt::format("conv_bn_relu(1,{0},{0},{1},{1},{2},pad={3})", size, 64 * 56 / size, window, window / 2)));
    }
  }
  return workload_program("convolutions", workloads);
}

void measure(std::string_view label, const std::string& builder, double seconds) {
  PoolOptions pool{.builder = builder};
  for (int runner = 0; runner < kRunners; ++runner) {
    pool.runners.push_back("exec " +
                           testing::mock_worker(fmt::format("runner x86-64-v3 node{} {}", runner, kTrialMilliseconds)));
  }
  const auto measurer = start_workers(pool);
  const TemporaryFolder folder;
  Store store(folder.path() / "records.db");
  const Program program = convolutions();
  TuneControl control;
  const TuneProgress done =
      tune({&program, 1}, store, *measurer, {.seconds = seconds, .confirm_in_model = false}, control);
  fmt::print("{} simulated runners, {}: {:.0f} trials a second; {:.0f}% of the time went to the search\n", kRunners,
             label, static_cast<double>(done.trials) / done.seconds, 100 * done.search_seconds / done.seconds);
}

}  // namespace
}  // namespace tilesmith

int main(int argc, char** argv) {
  const double seconds = argc > 1 ? std::stod(argv[1]) : 15;
  tilesmith::measure("simulated builders", tilesmith::testing::mock_worker("builder"), seconds);
  tilesmith::measure("real builders", "", seconds);
}
