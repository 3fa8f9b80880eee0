#include "cost/model.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cost/xgboost.h"
#include "target/affinity.h"

namespace tilesmith {
namespace {

constexpr size_t kColumns = 2 * Features::kCount;
constexpr int kTrees = 100;
constexpr size_t kFewestNewExamples = 24;
constexpr double kStaleShare = 0.15;
constexpr double kSlowestSpeedup = 0.3;  // how much slower still a bad schedule is, is not worth learning
constexpr double kTrustInAnalysis = 0.3;
constexpr double kUsualError = 0.05;  // a larger one is more likely a disturbed timing, and counts for less

// One thread, since idle ones would spin through the timings.
constexpr std::pair<const char*, const char*> kParameters[] = {
    {"nthread", "1"},    {"tree_method", "hist"}, {"max_bin", "32"},           {"max_depth", "6"},
    {"eta", "0.15"},     {"lambda", "2"},         {"min_child_weight", "1.5"}, {"colsample_bytree", "0.5"},
    {"base_score", "0"}, {"seed", "1"},           {"seed_per_iteration", "1"}, {"verbosity", "0"}};

void call(int status) {
  if (status != 0) broken(xgboost().last_error());
}

using Matrix = std::unique_ptr<void, decltype(Xgboost::free_matrix)>;

Matrix matrix_of(const std::vector<float>& cells) {
  DMatrixHandle handle = nullptr;
  call(xgboost().create_matrix(cells.data(), cells.size() / kColumns, kColumns, NAN, &handle, 1));
  return {handle, xgboost().free_matrix};
}

void append_row(std::vector<float>& cells, const Features& default_schedule, const Features& schedule) {
  cells.insert(cells.end(), schedule.values.begin(), schedule.values.end());
  for (size_t i = 0; i < Features::kCount; ++i) cells.push_back(schedule.values[i] - default_schedule.values[i]);
}

double prior(const Features& default_schedule, const Features& schedule) {
  const double speedup = default_schedule.analytic_ms / schedule.analytic_ms;
  return std::max(kTrustInAnalysis * std::log(speedup), std::log(kSlowestSpeedup));
}

// One for each row. They last until the booster's next call.
const float* corrections_of(BoosterHandle booster, const Matrix& matrix) {
  const char* const options =
      R"({"type": 1, "training": false, "iteration_begin": 0, "iteration_end": 0, "strict_shape": false})";
  const bst_ulong* shape = nullptr;
  bst_ulong rank = 0;
  const float* corrections = nullptr;
  call(xgboost().predict(booster, matrix.get(), options, &shape, &rank, &corrections));
  return corrections;
}

struct Label {
  double correction = 0;
  double weight = 0;
};

struct Gradients {
  std::vector<float> slopes, curvatures;
};

// Of a pseudo-Huber loss on each error's distance from its task's mean error. An error that a whole task shares
// changes no ranking, and trees that were spent on it would learn only to recognise the task.
Gradients gradients(const std::vector<std::vector<Label>>& tasks, const float* predicted) {
  Gradients result;
  for (const std::vector<Label>& labels : tasks) {
    double errors = 0;
    double weights = 0;
    for (size_t i = 0; i < labels.size(); ++i) {
      errors += labels[i].weight * (predicted[i] - labels[i].correction);
      weights += labels[i].weight;
    }
    for (const Label& label : labels) {
      const double error = *predicted++ - label.correction - errors / weights;
      const double weight = label.weight / std::hypot(1.0, error / kUsualError);
      result.slopes.push_back(static_cast<float>(weight * error));
      result.curvatures.push_back(static_cast<float>(weight));
    }
  }
  return result;
}

}  // namespace

void CostModel::FreeBooster::operator()(void* booster) const { xgboost().free_booster(booster); }

void CostModel::add(const std::string& task, const Features& default_schedule, const Features& schedule,
                    double speedup) {
  tasks_.try_emplace(task, default_schedule).first->second.examples.push_back({schedule, speedup});
  ++untrained_;
  if (++examples_ <= kMaxExamples) return;
  const auto size = [](const auto& entry) { return entry.second.examples.size(); };
  std::vector<Example>& largest = std::ranges::max_element(tasks_, {}, size)->second.examples;
  largest.erase(largest.begin());
  --examples_;
}

void CostModel::train() {
  if (examples_ == 0) return;
  std::vector<float> cells;
  std::vector<std::vector<Label>> labels;
  for (const auto& [key, task] : tasks_) {
    if (task.examples.empty()) continue;
    double best = 1;
    for (const Example& example : task.examples) best = std::max(best, example.speedup);
    std::vector<Label>& own = labels.emplace_back();
    for (const auto& [schedule, speedup] : task.examples) {
      const double clipped = std::max(speedup, kSlowestSpeedup);
      append_row(cells, task.default_schedule, schedule);
      // It is the fast ones that must be told apart.
      own.push_back({std::log(clipped) - prior(task.default_schedule, schedule), clipped / best});
    }
  }
  const KeptAffinity affinity;
  const Matrix matrix = matrix_of(cells);
  DMatrixHandle examples = matrix.get();
  BoosterHandle booster = nullptr;
  call(xgboost().create_booster(&examples, 1, &booster));
  booster_.reset(booster);
  for (const auto& [name, value] : kParameters) call(xgboost().set_parameter(booster, name, value));
  for (int tree = 0; tree < kTrees; ++tree) {
    auto [slopes, curvatures] = gradients(labels, corrections_of(booster, matrix));
    call(xgboost().add_tree(booster, examples, slopes.data(), curvatures.data(), slopes.size()));
  }
  untrained_ = 0;
}

void CostModel::train_if_stale() {
  if (untrained_ >= kFewestNewExamples &&
      static_cast<double>(untrained_) >= kStaleShare * static_cast<double>(examples_)) {
    train();
  }
}

std::vector<double> CostModel::predict(const Features& default_schedule, std::span<const Features> schedules) const {
  std::vector<double> result;
  std::vector<float> cells;
  for (const Features& schedule : schedules) {
    result.push_back(prior(default_schedule, schedule));
    append_row(cells, default_schedule, schedule);
  }
  if (!trained() || schedules.empty()) return result;
  append_row(cells, default_schedule, default_schedule);
  const KeptAffinity affinity;
  const Matrix matrix = matrix_of(cells);
  const float* corrections = corrections_of(booster_.get(), matrix);
  for (size_t i = 0; i < result.size(); ++i) result[i] += corrections[i] - corrections[result.size()];
  return result;
}

}  // namespace tilesmith
