// Benchmarks of the store and the tuner that time no kernel.
//
//   scale_benchmark store   opens a store of a million trials and finds a model's best schedules
//   scale_benchmark memory  the tuner's memory over 20,000 trials, with a simulated measurer
#include <malloc.h>
#include <unistd.h>

#include <fstream>

#include "base/files.h"
#include "schedule/steps_json.h"
#include "search/space.h"
#include "support/fake_measurer.h"
#include "tasks/registry.h"
#include "tune/run_clock.h"
#include "tune/selection.h"
#include "tune/tuner.h"

namespace tilesmith {
namespace {

Program convolutions(int first, int count) {
  std::vector<Workload> workloads;
  for (int i = first; i < first + count; ++i) {
    const int side = 7 << (i % 4);
    workloads.push_back(WorkloadRegistry().find(
        fmt::format("conv2d(1,{0},{0},{1},{2},3,pad=1,const=W)", side, 64 + 16 * (i / 4), 256 >> (i % 4))));
  }
  return workload_program(fmt::format("convolutions {}", first), workloads);
}

void fill_store(Store& store, const Program& program, const Target& target, int trials_per_task) {
  const Platform platform = platform_of(target);
  const RunId run = store.begin_run({.kind = "tune", .platform = platform, .models = {store.add_model(program)}});
  for (const Task& task : program.tasks) {
    const Candidate candidate = Space(task.dag, target).default_candidate();
    Trial trial;
    trial.run = run;
    trial.task = task.key;
    trial.platform = platform;
    trial.steps = steps_text(candidate.steps);
    trial.choices = stored_choices(candidate.choices);
    trial.samples_ms = trial.reference_ms = {1.23456, 1.23456, 1.23456};
    store.transaction([&] {
      for (int i = 0; i < trials_per_task; ++i) {
        trial.ms = 2 - 1e-4 * i;
        trial.improved = i % 100 == 0;
        store.add_trial(trial);
      }
    });
  }
}

void store_benchmark() {
  constexpr int kModels = 10;
  constexpr int kTasks = 50;
  const TemporaryFolder folder;
  const auto file = folder.path() / "records.db";
  const Target target = host_target();
  const RunClock filling;
  for (int model = 0; model < kModels; ++model) {
    Store store(file);
    fill_store(store, convolutions(model * kTasks, kTasks), target, 1'000'000 / kModels / kTasks);
  }
  fmt::print("written in {:.0f} s; {:.2f} GB\n", filling.seconds(),
             static_cast<double>(std::filesystem::file_size(file)) / 1e9);

  const Program program = convolutions(kModels / 2 * kTasks, kTasks);
  const RunClock finding;
  const Store store(file);
  const std::vector<Selection> selections = select_schedules(program, target, store);
  const double seconds = finding.seconds();
  fmt::print("{} trials: opened the store and found {} best schedules in {:.1f} ms\n", store.count_trials(),
             std::ranges::count(selections, Selection::Source::Tuned, &Selection::source), 1e3 * seconds);
}

double resident_megabytes() {
  double size = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1e6;
}

void memory_benchmark() {
  const TemporaryFolder folder;
  Store store(folder.path() / "records.db");
  testing::FakeMeasurer measurer;
  TuneControl control;
  const Program program = convolutions(0, 24);
  int64_t next = 2000;
  const auto show = [&](const TuneProgress& progress) {
    if (progress.trials < next) return;
    const struct mallinfo2 heap = mallinfo2();
    fmt::print("{:6} simulated trials {:5.1f} MB resident, {:5.1f} MB allocated; {:5.1f} s, {:.1f} of them choosing\n",
               progress.trials, resident_megabytes(), static_cast<double>(heap.uordblks + heap.hblkhd) / 1e6,
               progress.seconds, progress.search_seconds);
    next += 2000;
  };
  tune({&program, 1}, store, measurer, {.trials = 20'000}, control, {.on_progress = show});
}

}  // namespace
}  // namespace tilesmith

int main(int count, char** words) try {
  const std::string_view command = count > 1 ? words[1] : "";
  if (command == "store" && count == 2) {
    tilesmith::store_benchmark();
  } else if (command == "memory" && count == 2) {
    tilesmith::memory_benchmark();
  } else {
    fmt::print(stderr, "usage: scale_benchmark store | memory\n");
    return 2;
  }
} catch (const tilesmith::UserError& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
