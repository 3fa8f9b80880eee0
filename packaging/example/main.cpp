// Defines a workload that Tilesmith does not ship, tunes it, checks one answer and exports it.
#include <tilesmith/tilesmith.h>

#include <cstdint>
#include <iostream>
#include <vector>

namespace ts = tilesmith;

namespace {

constexpr int64_t kPoints = 96;
constexpr int64_t kFeatures = 64;

// The same as parse_workload() makes of "D[i, j] = sum(k) (X[i, k] - Y[j, k]) * (X[i, k] - Y[j, k])".
ts::Workload pairwise_distances() {
  ts::Dag dag;
  const ts::TensorId x = dag.add_tensor({.name = "X", .role = ts::Role::Input, .shape = {kPoints, kFeatures}});
  const ts::TensorId y = dag.add_tensor({.name = "Y", .role = ts::Role::Input, .shape = {kPoints, kFeatures}});
  const ts::TensorId d = dag.add_tensor({.name = "D", .role = ts::Role::Output, .shape = {kPoints, kPoints}});

  ts::Stage stage{.name = "D", .reducer = ts::Op::Add};
  const ts::Affine i = stage.add_axis("i", kPoints);
  const ts::Affine j = stage.add_axis("j", kPoints);
  const ts::Affine k = stage.add_reduction("k", kFeatures);
  const ts::Expr difference = dag.load(x, {i, k}) - dag.load(y, {j, k});
  stage.store = {d, {i, j}};
  stage.body = difference * difference;
  dag.stages.push_back(stage);
  return {.name = "distances", .dag = dag};
}

ts::TensorData filled_with(float value) {
  return ts::TensorData::of(ts::DType::Float32, {kPoints, kFeatures}, std::vector<float>(kPoints * kFeatures, value));
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) {
    std::cerr << "Usage: pairwise_distances FOLDER\n";
    return 2;
  }
  try {
    const ts::Job job(pairwise_distances());
    const ts::TuneSummary summary = job.tune({.seconds = 30, .trials = 24});
    std::cout << summary.trials << " trials: " << summary.default_ms << " ms > " << summary.estimated_ms << " ms\n";

    const ts::TensorData distances = job.run({{"X", filled_with(3)}, {"Y", filled_with(1)}}).front();
    std::cout << "D[0, 0] = " << distances.real_at(0) << "\n";
    job.export_library(arguments[1]);
  } catch (const ts::UserError& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
