#include "tasks/regimes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "compute/dag_json.h"
#include "compute/nibble_product.h"
#include "compute/product.h"
#include "compute/varying.h"
#include "graph/size_search.h"
#include "tasks/control_plan.h"
#include "tasks/sized_program.h"

namespace tilesmith {
namespace {

constexpr int kMostRegimes = 3;
constexpr double kWidestRegime = 8;             // the ratio of work over which one schedule stays good
constexpr double kLeastParallelWork = 1 << 14;  // in points of a stage; fewer do not repay a barrier
constexpr double kLeastRealWork = 1 << 18;
constexpr int64_t kMostRowsAsOne = 8;  // such as the heads that share their keys

// Only ratios of costs are used, so these are rough. The unit is an arithmetic operation.
constexpr double kCostOfByte = 4;
constexpr double kCostOfCall = 1 << 15;
constexpr double kUntypicalWeight = 1e-3;
// What the guessed sizes still count for beside an observed run. They also stand for inputs of other sizes.
constexpr double kGuessedWeight = 0.05;
constexpr double kGuessedWeightOfRanges = 0.5;

struct Run {
  SizeValues sizes;
  int size_case = 0;
  bool is_typical = true;
  std::vector<double> costs = {};  // of one call, by formula; 0 for one that the run does not call
  double total = 0;
  double weight = 0;
};

using Runs = std::vector<const Run*>;

struct Regime {
  Size when;
  Runs runs;  // those that choose its sizes
};

double points_at(const Stage& stage, const SizeValues& sizes) {
  const std::optional<NibbleProduct> nibbles = match_nibble_product(stage);
  double points = nibbles ? 4 * nibbles->dots : 1;  // a dot multiplies four pairs
  for (const Axis& axis : stage.axes) points *= static_cast<double>(axis.size().at(sizes));
  return points;
}

double cost_at(const Dag& formula, const SizeValues& sizes) {
  const Dag dag = fixed_at(formula, sizes);
  double most_points = 0;  // a lookup touches no more of its table
  for (const Stage& stage : dag.stages) most_points = std::max(most_points, points_at(stage, sizes));
  double bytes = 0;
  for (const TensorId id : dag.arguments()) {
    const Tensor& tensor = dag.tensor(id);
    const int64_t elements = std::min(element_count(tensor.shape), element_span(tensor.shape, tensor.strides));
    bytes += std::min(static_cast<double>(elements), most_points) * static_cast<double>(byte_size(tensor.dtype));
  }
  return dag.flops() + kCostOfByte * bytes + kCostOfCall;
}

void add_costs(const Program& program, Run& run) {
  run.costs.resize(program.tasks.size());
  for (const Call& call : program.calls) {
    const int64_t times = call.size_case == run.size_case ? times_called(program, call, run.sizes) : 0;
    double& cost = run.costs[call.task.index()];
    if (times > 0 && cost == 0 && call.shift == 0) cost = cost_at(program.task(call.task).dag, run.sizes);
    run.total += cost * static_cast<double>(times);
  }
}

// Sizes near `near` at which a run makes the call, such as those that leave a tensor empty.
SizeValues sizes_reaching(const Program& program, const Call& call, const SizeValues& near) {
  std::vector<Size> conditions;
  if (!program.cases.empty()) {
    conditions.push_back(program.cases[call.size_case].when);
    for (const SizeCheck& needed : program.cases[call.size_case].checks) conditions.push_back(needed.holds);
  }
  std::ranges::copy(program.control->cases[call.size_case].blocks[call.block].facts, std::back_inserter(conditions));
  conditions.push_back(call.when);
  std::erase_if(conditions, always);
  const std::optional<SizeValues> found = find_sizes(conditions, near);
  if (found) return *found;
  throw UserError(fmt::format("{}: no sizes were found at which {} runs", program.name, program.task(call.task).name),
                  UserError::Kind::Unsupported);
}

// The typical runs, an example of each other case, and one for each formula that none of those calls.
std::vector<Run> runs_of(const Program& program, const std::vector<SizeValues>& examples) {
  std::vector<Run> runs;
  for (const SizeValues& sizes : program.typical) runs.push_back({sizes, *case_at(program, sizes)});
  for (const Call& call : program.calls) {
    if (std::ranges::count(runs, call.size_case, &Run::size_case) > 0) continue;
    runs.push_back({with_inner_sizes(program, examples.at(call.size_case)), call.size_case, false});
  }
  for (Run& run : runs) add_costs(program, run);
  for (const Call& call : program.calls) {
    if (std::ranges::any_of(runs, [&](const Run& run) { return run.costs[call.task.index()] > 0; })) continue;
    const SizeValues near = std::ranges::find(runs, call.size_case, &Run::size_case)->sizes;
    add_costs(program, runs.emplace_back(Run{sizes_reaching(program, call, near), call.size_case, false}));
  }
  double log_sum = 0;
  int counted = 0;
  for (const Run& run : runs) {
    if (!run.is_typical || run.total == 0) continue;
    log_sum += std::log(run.total);
    ++counted;
  }
  for (Run& run : runs) {
    if (run.total == 0) continue;
    const double relative = counted == 0 ? 1 : std::exp(log_sum / counted) / run.total / counted;
    run.weight = run.is_typical ? relative : kUntypicalWeight * std::min(relative, 1.0);
  }
  std::ranges::stable_sort(runs, {}, &Run::total);
  return runs;
}

// Nothing unless the stage is a product. Its weights, if it has any, have the columns.
std::optional<std::vector<AxisRole>> product_roles(const Dag& dag, const Stage& stage) {
  if (const auto nibbles = match_nibble_product(stage)) return axis_roles(stage, nibbles->bytes, nibbles->nibbles);
  const std::optional<Product> product = match_product(stage);
  if (!product || !product->has_two_operands()) return std::nullopt;
  const size_t weights = dag.tensor(product->factors[0].load()->access.tensor).role == Role::Constant ? 0 : 1;
  return axis_roles(stage, product->factors[1 - weights].read, product->factors[weights].read);
}

// Parts a formula's runs by the work of its largest stage.
class Divider {
 public:
  Divider(const Dag& dag, Runs runs) : dag_(dag), runs_(std::move(runs)) {
    stage_ = &*std::ranges::max_element(dag.stages, {},
                                        [&](const Stage& stage) { return points_at(stage, runs_.back()->sizes); });
    for (const Axis& axis : stage_->axes) units_ *= axis.varies() ? axis.size() : 1;
    std::ranges::stable_sort(runs_, {}, [&](const Run* run) { return work(*run); });
  }

  double work(const Run& run) const { return points_at(*stage_, run.sizes); }

  std::vector<Regime> regimes() const {
    const std::optional<std::vector<AxisRole>> roles = product_roles(dag_, *stage_);
    if (!roles || work(*runs_.back()) < kLeastRealWork) return serial_and_parallel();
    Regime single{has_one_row(*roles)};
    Regime rest{1 - single.when};
    for (const Run* run : runs_) (single.when.at(run->sizes) != 0 ? single : rest).runs.push_back(run);
    if (single.runs.empty() || rest.runs.empty()) return parted({1, runs_}, even_limits(runs_, kMostRegimes));
    std::vector<Regime> all = parted(rest, even_limits(rest.runs, kMostRegimes - 1));
    all.insert(all.begin(), std::move(single));
    return all;
  }

 private:
  // The first is tuned at its least work, where the search is surest to wake no threads.
  std::vector<Regime> serial_and_parallel() const {
    std::vector<Regime> both = parted({1, runs_}, {kLeastParallelWork});
    if (work(*runs_.front()) < kLeastParallelWork) both.front().runs.resize(1);
    return both;
  }

  // With one row a product reads each weight once, so memory bounds it and no tile helps.
  Size has_one_row(const std::vector<AxisRole>& roles) const {
    Size varying = 1;
    int64_t fixed = 1;
    for (size_t a = 0; a < roles.size(); ++a) {
      if (roles[a] != AxisRole::Row) continue;
      const Axis& axis = stage_->axes[a];
      varying *= axis.varies() ? axis.size() : 1;
      fixed *= axis.varies() ? 1 : axis.extent;
    }
    return fixed <= kMostRowsAsOne ? at_most(varying, 1) : 0;
  }

  // They cut the runs' range of work into as few equal ratios as it needs.
  std::vector<double> even_limits(const Runs& runs, int most_parts) const {
    const double least = work(*runs.front());
    const double ratio = work(*runs.back()) / least;
    int parts = 1;
    while (parts < most_parts && ratio >= std::pow(kWidestRegime, parts)) ++parts;
    std::vector<double> limits;
    for (int part = 1; part < parts; ++part) limits.push_back(least * std::pow(ratio, 1.0 * part / parts));
    return limits;
  }

  // A run between two groups goes to the one whose work is nearer by ratio.
  std::vector<Regime> parted(const Regime& whole, const std::vector<double>& limits) const {
    std::vector<Regime> parts{{whole.when}};
    for (const Run* run : whole.runs) {
      const Run* previous = parts.back().runs.empty() ? nullptr : parts.back().runs.back();
      const auto parts_them = [&](double limit) { return work(*previous) < limit && work(*run) >= limit; };
      if (previous != nullptr && std::ranges::any_of(limits, parts_them)) {
        const int64_t below = units_.at(previous->sizes);
        const int64_t above = units_.at(run->sizes);
        const double middle = std::sqrt(static_cast<double>(below) * static_cast<double>(above));
        const Size is_below = at_most(units_, std::clamp(static_cast<int64_t>(middle), below, above - 1));
        parts.back().when *= is_below;
        parts.push_back({whole.when * (1 - is_below)});
      }
      parts.back().runs.push_back(run);
    }
    return parts;
  }

  const Dag& dag_;
  Runs runs_;  // least work first
  const Stage* stage_ = nullptr;
  Size units_ = 1;  // the part of its work that varies
};

// The outermost size of the first input that has one which varies.
Size batch_of(const Program& program) {
  for (const BufferId input : program.inputs) {
    const Dims& shape = program.buffer(input).varying;
    if (shape.size() > 1 && !shape[0].is_fixed()) return shape[0];
  }
  return 1;
}

// A schedule from a large batch may spread nothing else over the threads, so the batch is the smallest.
const Run& representative(const Runs& runs, const Divider& divider, const Size& batch) {
  double middle = 1e-6;  // of two that are as near, the larger shows more of the caches
  for (const Run* run : runs) middle += std::log(divider.work(*run)) / static_cast<double>(runs.size());
  return *std::ranges::min(runs, {}, [&](const Run* run) {
    return std::pair(batch.at(run->sizes), std::abs(std::log(divider.work(*run)) - middle));
  });
}

// By formula: whether another case may read its constants. Those that passes derive have a buffer in each case.
std::vector<bool> sharing_between_cases(const Program& program) {
  std::map<std::pair<DType, Shape>, std::pair<std::set<int>, std::set<TaskId>>> readers;
  for (const Call& call : program.calls) {
    for (const Tensor& tensor : program.task(call.task).dag.tensors) {
      if (tensor.role != Role::Constant) continue;
      auto& [cases, tasks] = readers[{tensor.dtype, tensor.shape}];
      cases.insert(call.size_case);
      tasks.insert(call.task);
    }
  }
  std::vector<bool> shares(program.tasks.size());
  for (const auto& [kind, users] : readers) {
    for (const TaskId task : users.second) shares[task.index()] = shares[task.index()] || users.first.size() > 1;
  }
  return shares;
}

Task regime_task(Task task, const SizeValues& sizes, bool has_siblings, bool shares) {
  task.dag = tuned_at(std::move(task.dag), sizes);
  for (Tensor& tensor : task.dag.tensors) tensor.shared = tensor.role == Role::Constant && (has_siblings || shares);
  if (has_siblings) {
    task.family = task.key;
    task.name = fmt::format("{} at {}", task.name, typical_text(task.dag));
  }
  task.key = structural_key(task.dag);
  task.share = 0;
  return task;
}

// Of the runs that call a formula: the typical ones, if there are any.
Runs runs_calling(const std::vector<Run>& runs, size_t formula) {
  Runs calling;
  for (const Run& run : runs) {
    if (run.costs[formula] > 0) calling.push_back(&run);
  }
  if (std::ranges::any_of(calling, &Run::is_typical)) std::erase_if(calling, std::not_fn(&Run::is_typical));
  return calling;
}

// A call in a loop counts once for each trip at these sizes, if they are of its case. Task::runs() stays as it is.
void count_trips(Program& program, const SizeValues& sizes) {
  const int size_case = *case_at(program, sizes);
  std::vector<int64_t> weights(program.tasks.size());
  for (const Call& call : program.calls) {
    const Size& trips = program.control->cases[call.size_case].blocks[call.block].trips;
    weights[call.task.index()] += std::max<int64_t>(call.size_case == size_case ? trips.at(sizes) : trips.typical(), 1);
  }
  for (size_t t = 0; t < weights.size(); ++t) {
    Task& task = program.tasks[t];
    task.share = task.runs() / static_cast<double>(weights[t]);
    task.weight = weights[t];
  }
}

}  // namespace

void choose_regimes(Program& program, const std::vector<SizeValues>& examples) {
  const std::vector<Run> runs = runs_of(program, examples);
  program.typical.clear();
  for (const Run& run : runs) {
    if (run.is_typical) program.typical.push_back(run.sizes);
  }

  struct Choice {
    TaskId task;
    Size when;
    double own_cost;
  };
  const std::vector<bool> shares = sharing_between_cases(program);
  const std::vector<Task> formulas = std::exchange(program.tasks, {});
  std::vector<std::vector<Choice>> choices(formulas.size());
  for (size_t f = 0; f < formulas.size(); ++f) {
    const Divider divider(formulas[f].dag, runs_calling(runs, f));
    const std::vector<Regime> regimes = divider.regimes();
    for (const Regime& regime : regimes) {
      const Run& own = representative(regime.runs, divider, batch_of(program));
      choices[f].push_back({TaskId(program.tasks.size()), regime.when, own.costs[f]});
      program.tasks.push_back(regime_task(formulas[f], own.sizes, regimes.size() > 1, shares[f]));
    }
  }

  for (const Call& whole : std::exchange(program.calls, {})) {
    const size_t formula = whole.task.index();
    const auto own_variable = [&](const SizeVariable& variable) {
      return Size::of(inner_variable(program, whole.size_case, variable.number + whole.shift).variable);
    };
    for (const auto& [id, when, own_cost] : choices[formula]) {
      Call& call = program.calls.emplace_back(whole);
      call.task = id;
      call.when = whole.when * (whole.shift == 0 ? when : when.substitute(own_variable));
      Task& task = program.tasks[id.index()];
      for (const Run& run : runs) {
        if (run.size_case != call.size_case) continue;
        const auto times = static_cast<double>(times_called(program, call, run.sizes));
        task.share += times * run.weight * run.costs[formula] / own_cost / static_cast<double>(task.weight);
      }
    }
  }
  if (program.control && !program.typical.empty()) count_trips(program, usual_sizes(program));
}

void weigh_by_observed_run(Program& program) {
  const SizeValues& sizes = program.control->observed;
  const int size_case = *case_at(program, sizes);
  std::vector<double> costs(program.tasks.size());  // of all its calls in that run
  for (const Call& call : program.calls) {
    const int64_t times = call.size_case == size_case ? times_called(program, call, sizes) : 0;
    if (times == 0) continue;
    const double cost = cost_at(program.task(call.task).dag, sizes_for_task(program, call, sizes));
    costs[call.task.index()] += cost * static_cast<double>(times);
  }
  std::vector<double> own_costs;
  double guessed = 0, observed = 0;
  for (const Task& task : program.tasks) {
    observed += costs[own_costs.size()];
    guessed += task.runs() * own_costs.emplace_back(cost_at(task.dag, own_sizes(program, task.dag)));
  }
  if (observed == 0 || guessed == 0) return;
  const double kept = program.variables.empty() ? kGuessedWeight : kGuessedWeightOfRanges;
  for (size_t t = 0; t < costs.size(); ++t) {
    Task& task = program.tasks[t];
    const double share = costs[t] / own_costs[t] / static_cast<double>(task.weight);
    const bool is_settled = share > 0 && program.variables.empty();
    task.share = is_settled ? share : kept * task.share * observed / guessed + (1 - kept) * share;
  }
  count_trips(program, sizes);
  program.typical = {sizes};
}

}  // namespace tilesmith
