#include "session/job.h"

#include "base/cancel.h"
#include "session/deployment.h"

namespace tilesmith {

struct Job::Parts {
  ModelPtr model;
  Session session;
};

Job::Job(Workload workload, Settings settings)
    : parts_(new Parts{open_workload(std::move(workload)), Session(std::move(settings))}) {}

Job::Job(const std::string& model, Settings settings, const std::map<std::string, int64_t>& dims)
    : parts_(new Parts{open_model(model, {.bindings = {.dims = dims}}), Session(std::move(settings))}) {
  parts_->model->require_complete();
}

Job::Job(Job&&) noexcept = default;
Job& Job::operator=(Job&&) noexcept = default;
Job::~Job() = default;

const std::vector<Task>& Job::tasks() const { return parts_->model->program.tasks; }

void Job::set_input(const std::string& name, const TensorData& value) {
  parts_->model = carrying_inputs({parts_->model}, {{name, value}}).front();
}

TuneSummary Job::tune(const TuneOptions& options, std::stop_token stop) const {
  TuneControl control;
  const std::stop_callback on_stop(stop, [&] { control.stop(); });
  try {
    const TuneProgress progress = parts_->session.tune({parts_->model}, options, control);
    return {progress.trials, progress.seconds, progress.default_ms, progress.estimated_ms};
  } catch (const Cancelled&) {
    return {};  // before the workers had started
  }
}

std::vector<TensorData> Job::run(const std::map<std::string, TensorData>& inputs) const {
  return run_model(parts_->session, *parts_->model, inputs);
}

void Job::export_library(const std::filesystem::path& folder, const std::string& name) const {
  export_model(parts_->session, *parts_->model, {.folder = folder, .name = name});
}

}  // namespace tilesmith
