#include "session/tracing.h"

#include <utility>

#include "deploy/staging.h"
#include "session/deployment.h"

namespace tilesmith {

Timeline trace_model(const Session& session, const Model& model, double seconds, std::stop_token stop,
                     const ProgressFunction& progress) {
  model.require_complete();
  const BuildOptions options = session.build_options(std::move(stop), progress);
  const std::vector<Steps> schedules = selected_steps(plan_export(session, model));
  const Descriptor weights = nameless_file();
  const BuiltLibrary library = build_library(model.program, schedules, "model", weights.path(), options);
  LoadedModel loaded(model.program, library, weights.path(), options);
  if (progress) progress("running", 0, 1);
  loaded.set_sizes(model.sizes);
  const ModelTiming timing = loaded.time(seconds);
  Timeline timeline = make_timeline(model.sized_program(), model.imported ? &*model.imported : nullptr,
                                    library_at(library, model.program, model.sizes), options.target.threads, timing,
                                    loaded.trace(seconds / 2));
  timeline.schedules = schedules_digest(schedules);
  timeline.sizes = named_sizes(model.program, model.sizes);
  return timeline;
}

}  // namespace tilesmith
