#include "session/samples.h"

#include <algorithm>

#include "deploy/loaded_model.h"
#include "session/deployment.h"
#include "tasks/control_plan.h"
#include "tasks/regimes.h"

namespace tilesmith {

Program with_sample(const Model& model, const NamedTensors& inputs) {
  Program program = model.program;
  if (!program.control) return program;
  NamedTensors own;
  for (const BufferId id : program.inputs) {
    if (const auto given = inputs.find(program.buffer(id).name); given != inputs.end()) own.insert(*given);
  }
  if (own.empty()) return program;
  ControlPlan plan = *program.control;
  plan.sample = ordered_inputs(model, own, 0);
  program.control = std::make_shared<const ControlPlan>(std::move(plan));
  return program;
}

ModelPtr observed_on(const Session& session, const ModelPtr& model, const NamedTensors& inputs, std::stop_token stop) {
  if (!model->program.control || !model->is_complete() || inputs.empty()) return model;
  Model copy = *model;
  Program& program = copy.program = with_sample(*model, inputs);
  if (program.control->sample.empty()) return model;
  ControlPlan plan = *program.control;
  try {
    LoadedModel loaded(program, selected_steps(plan_export(session, *model)), session.build_options(stop, {}));
    loaded.run(plan.sample);
    plan.observed = observed_sizes(program, loaded.last_sizes());
  } catch (const UserError& error) {
    fail("{}: on the sample inputs: {}", model->name(), error.what());
  }
  if (model->options.at.empty()) copy.sizes = plan.observed;
  program.control = std::make_shared<const ControlPlan>(std::move(plan));
  weigh_by_observed_run(program);
  return std::make_shared<const Model>(std::move(copy));
}

}  // namespace tilesmith
