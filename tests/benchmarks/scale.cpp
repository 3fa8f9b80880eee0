// Benchmarks of the store, the tuner and the cost model that time no kernel.
//
//   scale_benchmark store           opens a store of a million trials and finds a model's best schedules
//   scale_benchmark memory          the tuner's memory over 20,000 trials, with a simulated measurer
//   scale_benchmark accuracy STORE  the cost model's pairwise accuracy on tasks that it did not train on
#include <unistd.h>

#include <fstream>

#include "base/files.h"
#include "support/fake_measurer.h"
#include "tasks/registry.h"
#include "tune/history.h"
#include "tune/recorder.h"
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
    trial.choices = candidate.choices;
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
    fmt::print("{:6} simulated trials {:6.1f} MB resident {:6.1f} s, of which {:.1f} s choosing candidates\n",
               progress.trials, resident_megabytes(), progress.seconds, progress.search_seconds);
    next += 2000;
  };
  tune({&program, 1}, store, measurer, {.trials = 20'000}, control, {.on_progress = show});
}

struct Accuracy {
  double right = 0;
  double pairs = 0;
};

// Pairs whose times are within `margin` of each other are left out, and a tie in the scores counts as half.
void add_pairs(Accuracy& accuracy, const std::vector<double>& scores, const std::vector<double>& ms, double margin) {
  for (size_t fast = 0; fast < ms.size(); ++fast) {
    for (size_t slow = 0; slow < ms.size(); ++slow) {
      if (ms[slow] <= ms[fast] * (1 + margin)) continue;
      accuracy.right += scores[fast] > scores[slow] ? 1 : scores[fast] == scores[slow] ? 0.5 : 0;
      ++accuracy.pairs;
    }
  }
}

// For each margin in kMargins.
constexpr double kMargins[] = {0, 0.05};
using Accuracies = std::array<Accuracy, std::size(kMargins)>;

void judge(const CostModel& model, const Store& store, const Task& task, const Target& target, bool cold,
           Accuracies& accuracies) {
  std::vector<Features> features;
  std::vector<double> ms;
  store.for_each_trial({.task = task.key, .platform = platform_of(target)}, [&](const Trial& trial) {
    if (trial.status != TrialStatus::Ok) return;
    features.push_back(features_of(*apply_steps(task.dag, steps_of(trial)), target, cold));
    ms.push_back(trial.ms);
  });
  const Features standard = features_of(Space(task.dag, target).default_candidate().state, target, cold);
  const std::vector<double> scores = model.predict(standard, features);
  for (size_t i = 0; i < accuracies.size(); ++i) add_pairs(accuracies[i], scores, ms, kMargins[i]);
}

void accuracy_benchmark(const std::filesystem::path& file) {
  constexpr size_t kFolds = 5;
  constexpr size_t kExamplesOfATask = 200;
  const Store store(file, Store::Access::Read);
  Target target = host_target();
  if (!store.platforms().empty()) target.threads = store.platforms().front().threads;
  std::vector<Task> tasks;
  for (const auto& [key, standing] : store.standings(platform_of(target))) {
    if (std::optional<Task> task = store.task(key)) tasks.push_back(std::move(*task));
  }
  if (tasks.size() < kFolds) fail("{}: it needs {} tasks that were tuned on this machine", file.string(), kFolds);

  Accuracies analytic;
  Accuracies learned;
  for (size_t fold = 0; fold < kFolds; ++fold) {
    CostModel model;
    for (size_t i = 0; i < tasks.size(); ++i) {
      if (i % kFolds != fold) warm_model(model, store, tasks[i], target, false, kExamplesOfATask);
    }
    model.train();
    for (size_t i = fold; i < tasks.size(); i += kFolds) {
      judge(CostModel(), store, tasks[i], target, false, analytic);
      judge(model, store, tasks[i], target, false, learned);
    }
  }
  for (size_t i = 0; i < learned.size(); ++i) {
    fmt::print("{} tasks, {} pairs over {:.0f}% apart: analytic {:.3f}, learned {:.3f}\n", tasks.size(),
               learned[i].pairs, 100 * kMargins[i], analytic[i].right / analytic[i].pairs,
               learned[i].right / learned[i].pairs);
  }
}

}  // namespace
}  // namespace tilesmith

int main(int count, char** words) try {
  const std::string_view command = count > 1 ? words[1] : "";
  if (command == "store" && count == 2) {
    tilesmith::store_benchmark();
  } else if (command == "memory" && count == 2) {
    tilesmith::memory_benchmark();
  } else if (command == "accuracy" && count == 3) {
    tilesmith::accuracy_benchmark(words[2]);
  } else {
    fmt::print(stderr, "usage: scale_benchmark store | memory | accuracy STORE\n");
    return 2;
  }
} catch (const tilesmith::UserError& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
