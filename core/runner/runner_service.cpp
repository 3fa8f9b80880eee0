#include "runner/runner_service.h"

#include <memory>

#include "runner/bare_loops.h"
#include "runner/hosted_model.h"
#include "runner/trial_host.h"
#include "runner/worker.h"

namespace tilesmith {
namespace {

using namespace message;

class Models {
 public:
  void begin(const BeginModel& request) {
    models_.erase(request.model);
    models_.try_emplace(request.model, request);
  }

  HostedModel& at(int64_t number) {
    const auto found = models_.find(number);
    if (found == models_.end()) fail("the runner has restarted, and no longer has the model");
    return found->second;
  }

 private:
  std::map<int64_t, HostedModel> models_;
};

void serve_models(Service& service) {
  const auto models = std::make_shared<Models>();
  service.on<BeginModel>([=](const BeginModel& request) {
    models->begin(request);
    return Nothing{};
  });
  service.on<AppendWeights>([=](const AppendWeights& request) {
    models->at(request.model).append_weights(request.piece);
    return Nothing{};
  });
  service.on<FinishModel>([=](const FinishModel& request) {
    models->at(request.model).finish();
    return Nothing{};
  });
  service.on<SetInputs>([=](const SetInputs& request) {
    models->at(request.model).set_inputs(request);
    return Nothing{};
  });
  service.on<ResetModel>([=](const ResetModel& request) {
    models->at(request.model).reset();
    return Nothing{};
  });
  service.on<RunModel>([=](const RunModel& request) { return models->at(request.model).run(); });
  service.on<RunCalls>([=](const RunCalls& request) { return models->at(request.model).run_calls(request); });
  service.on<TimeModel>([=](const TimeModel& request) { return models->at(request.model).time(request.seconds); });
  service.on<TraceModel>([=](const TraceModel& request) { return models->at(request.model).trace(request.seconds); });
}

}  // namespace

Service runner_service() {
  const Greeting greeting = local_greeting(kRunnerProgram);
  Service service(
      greeting,
      host_can_run(greeting.target)
          ? ""
          : fmt::format("the CPU of {} lacks AVX2, FMA or another part of x86-64-v3, which all our code needs",
                        greeting.host));
  const auto trials = std::make_shared<TrialHost>();
  service.on<SetTask>([=](const SetTask& request) { return trials->set_task(request); });
  service.on<TimeKernels>([=](TimeKernels request) { return trials->time_kernels(std::move(request)); });
  service.on<MeasureCeilings>([](const MeasureCeilings& request) { return time_bare_loops(request.target); });
  serve_models(service);
  return service;
}

}  // namespace tilesmith
