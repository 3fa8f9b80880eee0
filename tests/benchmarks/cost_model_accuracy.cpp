// The share of pairs of one task's trials that the cost model puts in the right order, on tasks that it did not train
// on.
//
//   cost_model_accuracy STORE [SECOND_STORE]
//
// With a second store of the same models, it also ranks the code that both have timed by the second's times, which
// shows how far the timings themselves agree.
#include "measure/measurer.h"
#include "tune/history.h"
#include "tune/selection.h"

namespace tilesmith {
namespace {

constexpr size_t kFolds = 5;
constexpr size_t kExamplesOfATask = 200;
constexpr double kMargins[] = {0, 0.05};

struct Ranked {
  double score = 0;  // higher for faster
  double ms = 0;
};

class Accuracy {
 public:
  // A tie in the scores counts as half.
  void add_task(const std::vector<Ranked>& trials) {
    for (const Ranked& fast : trials) {
      for (const Ranked& slow : trials) {
        for (size_t i = 0; i < std::size(kMargins) && slow.ms > fast.ms * (1 + kMargins[i]); ++i) {
          right_[i] += fast.score > slow.score ? 1 : fast.score == slow.score ? 0.5 : 0;
          ++pairs_[i];
        }
      }
    }
  }

  void print(std::string_view name) const {
    fmt::print("{:34}", name);
    for (size_t i = 0; i < std::size(kMargins); ++i)
      fmt::print("  {:.3f} of {:6} pairs over {:.0f}% apart", right_[i] / pairs_[i], pairs_[i], 100 * kMargins[i]);
    fmt::print("\n");
  }

 private:
  std::array<double, std::size(kMargins)> right_{}, pairs_{};
};

// Each task once, in the cache state of the first model that has it.
std::vector<Subject> tuned_tasks(const Store& store, const Target& target) {
  std::map<std::string, Subject> subjects;
  for (const StoredModel& model : store.models()) {
    std::vector<Task> tasks;
    int64_t bytes = 0;
    int64_t calls = 0;
    for (const auto& [key, weight] : model.tasks) {
      std::optional<Task> task = store.task(key);
      if (!task) continue;
      calls += weight;
      for (const Tensor& tensor : task->dag.tensors)
        bytes += tensor.role == Role::Constant ? weight * tensor.span_bytes() : 0;
      if (store.standing(key, platform_of(target)).default_trial.valid()) tasks.push_back(*std::move(task));
    }
    for (const Task& task : tasks)
      subjects.try_emplace(task.key, Subject{.task = task, .cold_weights = weights_are_cold(bytes, calls, target)});
  }
  std::vector<Subject> result;
  for (auto& [key, subject] : subjects) result.push_back(std::move(subject));
  return result;
}

std::vector<Trial> good_trials(const Store& store, const Task& task, const Target& target) {
  std::vector<Trial> trials;
  store.for_each_trial({.task = task.key, .platform = platform_of(target)}, [&](const Trial& trial) {
    if (trial.status == TrialStatus::Ok) trials.push_back(trial);
  });
  return trials;
}

std::vector<Ranked> ranked_by(const CostModel& model, const Subject& subject, const std::vector<Trial>& trials,
                              const Target& target) {
  const Dag& dag = subject.task.dag;
  std::vector<Features> features;
  for (const Trial& trial : trials)
    features.push_back(features_of(*apply_steps(dag, steps_of(trial)), target, subject.cold_weights));
  const Features standard = features_of(Space(dag, target).default_candidate().state, target, subject.cold_weights);
  std::vector<Ranked> ranked;
  for (const double score : model.predict(standard, features)) ranked.push_back({score, trials[ranked.size()].ms});
  return ranked;
}

void report(const Store& store, const std::optional<Store>& second) {
  Target target = host_target();
  if (!store.platforms().empty()) target.threads = store.platforms().front().threads;
  const std::vector<Subject> subjects = tuned_tasks(store, target);
  if (subjects.size() < kFolds)
    fail("{}: it needs {} tasks that were tuned on this machine", store.path().string(), kFolds);

  Accuracy analytic;
  Accuracy learned;
  Accuracy learned_on_shared;
  Accuracy retimed;
  for (size_t fold = 0; fold < kFolds; ++fold) {
    CostModel model;
    for (size_t i = 0; i < subjects.size(); ++i) {
      if (i % kFolds != fold)
        warm_model(model, store, subjects[i].task, target, subjects[i].cold_weights, kExamplesOfATask);
    }
    model.train();
    for (size_t i = fold; i < subjects.size(); i += kFolds) {
      const std::vector<Trial> trials = good_trials(store, subjects[i].task, target);
      analytic.add_task(ranked_by(CostModel(), subjects[i], trials, target));
      learned.add_task(ranked_by(model, subjects[i], trials, target));
      if (!second) continue;

      const std::vector<Trial> others = good_trials(*second, subjects[i].task, target);
      std::vector<Trial> shared;
      std::vector<Ranked> by_other_timing;
      for (const Trial& trial : trials) {
        const auto other = std::ranges::find(others, trial.code, &Trial::code);
        if (other == others.end()) continue;
        shared.push_back(trial);
        by_other_timing.push_back({-other->ms, trial.ms});
      }
      learned_on_shared.add_task(ranked_by(model, subjects[i], shared, target));
      retimed.add_task(by_other_timing);
    }
  }
  fmt::print("{} tasks\n", subjects.size());
  analytic.print("the analytic estimate");
  learned.print("the learned model");
  if (!second) return;
  learned_on_shared.print("the same, on code that both timed");
  retimed.print("the second store's times, on that");
}

}  // namespace
}  // namespace tilesmith

int main(int count, char** words) try {
  using tilesmith::Store;
  if (count < 2 || count > 3) {
    fmt::print(stderr, "usage: cost_model_accuracy STORE [SECOND_STORE]\n");
    return 2;
  }
  std::optional<Store> second;
  if (count == 3) second.emplace(words[2], Store::Access::Read);
  tilesmith::report(Store(words[1], Store::Access::Read), second);
} catch (const tilesmith::UserError& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
