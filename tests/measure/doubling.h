// The task that mocks/faulty_kernel.c computes, and schedules that the mock builder turns into its faults.
#pragma once

#include <string>
#include <vector>

#include "measure/worker_pool.h"
#include "mocks/mocks.h"

namespace tilesmith::testing {

inline Steps schedule_that(const std::string& fault) { return {step::Rewrite{StageId(0), fault}}; }

inline Batch doubling_batch(const std::vector<std::string>& faults) {
  Batch batch;
  Dag& dag = batch.subject.task.dag;
  const TensorId input = dag.add_tensor({"A", Role::Input, DType::Float32, {kFaultyKernelElements}});
  const TensorId output = dag.add_tensor({"B", Role::Output, DType::Float32, {kFaultyKernelElements}});
  Stage stage{.name = "B"};
  const Affine i = stage.add_axis("i", kFaultyKernelElements);
  stage.store = {output, {i}};
  stage.body = dag.load(input, {i}) * literal(DType::Float32, 2.0);
  dag.stages.push_back(stage);
  for (const std::string& fault : faults) batch.candidates.push_back(schedule_that(fault));
  return batch;
}

inline PoolOptions with_mock_builder(std::vector<std::string> runners = {}) {
  return {.runners = std::move(runners), .threads = 1, .builders = 1, .builder = mock_worker("builder")};
}

inline std::vector<Measurement::Status> statuses_of(const std::vector<Measurement>& measurements) {
  std::vector<Measurement::Status> statuses;
  for (const Measurement& measurement : measurements) statuses.push_back(measurement.status);
  return statuses;
}

inline std::vector<WorkerStatus> runners_of(const Measurer& pool) {
  std::vector<WorkerStatus> workers = pool.workers();
  std::erase_if(workers, [](const WorkerStatus& worker) { return worker.name.starts_with("builder "); });
  return workers;
}

}  // namespace tilesmith::testing
