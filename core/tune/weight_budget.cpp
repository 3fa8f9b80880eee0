#include "tune/weight_budget.h"

#include <algorithm>
#include <map>

#include "search/dag_rules.h"

namespace tilesmith {
namespace {

// A runtime that packs its weights keeps about this much beside them.
constexpr double kShareOfALargeModel = 1.0 / 3;
constexpr double kLessForALargeModel = 40 << 20;
constexpr double kShareOfASmallModel = 0.5;
constexpr double kLeastBudget = 8 << 20;
// Large tensors take their part of the room. Their layers have many tiles, and lose little by transforming in each run.
constexpr double kRoomOfASmallModel = 64 << 20;
constexpr double kRoomForEachTensorByte = 1.5;

// Arithmetic is dearest here, so whatever is worth its bytes on any target is offered.
constexpr std::string_view kReferenceTarget = "x86-64-v3";

struct Layer {
  Task* task = nullptr;
  std::vector<WeightTrade> trades;
  WeightTrade granted;

  double cost(const WeightTrade& trade) const {
    return static_cast<double>(task->weight) * (trade.added_bytes - granted.added_bytes);
  }
};

double bytes_of(const Task& task, Role role) {
  double bytes = 0;
  for (const Tensor& tensor : task.dag.tensors) {
    if (tensor.role != role || tensor.shared) continue;
    bytes += static_cast<double>(element_count(tensor.shape) * byte_size(tensor.dtype));
  }
  return bytes;
}

void add_layers(Task& task, const Target& target, std::vector<Layer>& layers) {
  Sketch sketch(task.dag, target);
  merge_elementwise(sketch);
  inline_cheap_stages(sketch);
  choose_algorithms(sketch);
  std::map<StageId, std::vector<WeightTrade>> by_stage;
  for (const WeightTrade& trade : sketch.trades()) by_stage[trade.stage].push_back(trade);
  for (auto& [stage, trades] : by_stage) layers.push_back({&task, std::move(trades), {stage}});
}

// Grants the larger trade that is worth the most, again and again, while any is worth something and fits.
template <typename Worth>
void grant(std::vector<Layer>& layers, double& left, Worth worth) {
  for (;;) {
    Layer* winner = nullptr;
    WeightTrade best;
    double highest = 0;
    for (Layer& layer : layers) {
      for (const WeightTrade& trade : layer.trades) {
        if (layer.cost(trade) <= 0 || layer.cost(trade) > left || worth(layer, trade) <= highest) continue;
        highest = worth(layer, trade);
        winner = &layer;
        best = trade;
      }
    }
    if (winner == nullptr) return;
    left -= winner->cost(best);
    winner->granted = best;
  }
}

}  // namespace

double usual_weight_budget(double weight_bytes, double tensor_bytes) {
  const double taken = kRoomForEachTensorByte * tensor_bytes;
  return std::max({0.0, kShareOfALargeModel * weight_bytes - std::max(kLessForALargeModel, taken),
                   std::min(kLeastBudget + kShareOfASmallModel * weight_bytes, kRoomOfASmallModel - taken)});
}

void share_weight_budget(Program& program, std::optional<int64_t> bytes) {
  const Target target = parse_target(kReferenceTarget);
  std::vector<Layer> layers;
  double weights = 0, tensors = 0;
  for (Task& task : program.tasks) {
    task.dag.spare_bytes.reset();
    if (bytes_of(task, Role::Constant) > 0) add_layers(task, target, layers);
    task.dag.spare_bytes = 0;
    weights += static_cast<double>(task.weight) * bytes_of(task, Role::Constant);
    tensors = std::max(tensors, bytes_of(task, Role::Input) + bytes_of(task, Role::Output));
  }
  double left = bytes ? static_cast<double>(*bytes) : usual_weight_budget(weights, tensors);
  grant(layers, left, [](const Layer& layer, const WeightTrade& trade) {
    return layer.task->runs() * (trade.saved_cycles - layer.granted.saved_cycles) / layer.cost(trade);
  });
  // The rest lets the search try what the estimate does not favour, the cheapest first.
  grant(layers, left, [](const Layer& layer, const WeightTrade& trade) { return 1 / layer.cost(trade); });
  for (const Layer& layer : layers) *layer.task->dag.spare_bytes += layer.granted.added_bytes;
}

}  // namespace tilesmith
