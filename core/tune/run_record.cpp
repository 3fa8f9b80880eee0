#include "tune/run_record.h"

#include <nlohmann/json.hpp>

namespace tilesmith {

RunRecord::RunRecord(Store& store, std::span<const Program> programs, const Target& target, const TuneOptions& options)
    : store_(store) {
  nlohmann::json described = nlohmann::json::parse(options_json(options));
  described["features"] = target.features.names();
  StoredRun run{.kind = "tune", .platform = platform_of(target), .options = described.dump()};
  store_.transaction([&] {
    for (const Program& program : programs) {
      run.models.push_back(store_.add_model(program));
      run.label += (run.label.empty() ? "" : ", ") + program.name;
    }
    id_ = store_.begin_run(run);
  });
}

void RunRecord::plot(const TuneProgress& progress) {
  store_.add_estimate(id_, {clock_.seconds(), progress.trials, progress.estimated_ms});
}

void RunRecord::rescale_curve(double factor) { store_.rescale_estimates(id_, factor); }

void RunRecord::finish(const TuneProgress& progress, TuneEnd end) {
  store_.transaction([&] {
    plot(progress);
    store_.end_run(id_, clock_.seconds(), std::string(to_string(end)));
  });
}

void RunRecord::abandon(const std::string& why) { store_.end_run(id_, clock_.seconds(), why); }

}  // namespace tilesmith
