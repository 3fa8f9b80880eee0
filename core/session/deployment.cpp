#include "session/deployment.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "deploy/loaded_model.h"
#include "runner/worker.h"
#include "session/check.h"
#include "session/precision.h"
#include "session/rivals.h"
#include "session/samples.h"

namespace tilesmith {
namespace {

ShippedSchedule shipped(const Selection& selection) {
  using Source = ShippedSchedule::Source;
  const Source source = !selection.missed()                               ? Source::Tuned
                        : selection.source == Selection::Source::Borrowed ? Source::Borrowed
                                                                          : Source::Default;
  return {selection.steps, source, selection.note, selection.searched};
}

void require_no_miss(const Model& model, const std::vector<Selection>& selections, const Platform& platform) {
  std::vector<std::string> misses;
  for (size_t task = 0; task < selections.size(); ++task) {
    if (!selections[task].missed()) continue;
    misses.push_back(fmt::format("  {}: {}", model.program.tasks[task].name, selections[task].note));
  }
  if (misses.empty()) return;
  fail("{}: {} of {} tasks are not tuned for {}, so a strict export writes nothing:\n{}", model.name(), misses.size(),
       selections.size(), to_text(platform), fmt::join(misses, "\n"));
}

void keep_profile(Store& store, const Program& program, const std::vector<Selection>& selections,
                  const SizeValues& sizes, const Profile& profile) {
  const StoredBenchmark& record = profile.whole.record;
  add_benchmark(store, program, record);
  for (const KernelProfile& kernel : profile.kernels) {
    const auto task =
        static_cast<size_t>(std::ranges::find(program.tasks, kernel.key, &Task::key) - program.tasks.begin());
    if (task_at(program.tasks[task], sizes).key != kernel.key) continue;  // its trials are of other sizes
    const Standing standing = store.standing(kernel.key, record.platform);
    if (kernel.turns_ms.empty() || !standing.default_trial.valid() || selections[task].trial != standing.chosen())
      continue;
    add_comparison(store, {standing.default_trial, standing.chosen(), true, kernel.default_turns_ms, kernel.turns_ms,
                           record.created});
  }
}

void check_sample(const Session& session, const Model& model, const ExportRequest& request, const std::stop_token& stop,
                  const ProgressFunction& progress) {
  const CheckReport report = check_model(
      session, model, {.inputs = request.sample, .tolerance = default_tolerance(model), .borrow = request.borrow}, stop,
      progress);
  if (!report.first_divergence) return;
  fail("{}: on the sample, the build differs from the untuned one at '{}', so nothing is written: {}", model.name(),
       report.first_divergence->name, report.first_divergence->fault);
}

}  // namespace

std::vector<Selection> plan_export(const Session& session, const Model& model, bool borrow) {
  return select_schedules(model.program, session.target(), session.store(), borrow, session.settings().winograd);
}

ExportReport export_model(const Session& session, const Model& model, const ExportRequest& request,
                          std::stop_token stop, const ProgressFunction& progress) {
  model.require_complete();
  const BuildOptions options = session.build_options(stop, progress);
  ExportReport report{{}, platform_of(options.target), plan_export(session, model, request.borrow)};
  if (request.strict) require_no_miss(model, report.selections, report.platform);
  if (!request.sample.empty() && (!options.runner.empty() || host_can_run(options.target))) {
    try {
      check_sample(session, model, request, stop, progress);
    } catch (const WorkerFault& fault) {
      // Data may get a status, or never end a loop. The export's own check meets the same, and says so.
      const bool may_be_data =
          fault.cause() == WorkerFault::Cause::Refused || fault.cause() == WorkerFault::Cause::TimedOut;
      if (!model.program.control || !may_be_data) throw;
    }
  }
  std::vector<ShippedSchedule> schedules;
  for (const Selection& selection : report.selections) schedules.push_back(shipped(selection));
  report.summary = export_program(with_sample(model, request.sample), schedules, request.folder, request.name, options);
  return report;
}

RunReport report_run(const Session& session, const Model& model, const NamedTensors& inputs, std::stop_token stop,
                     const ProgressFunction& progress) {
  model.require_complete();
  const std::vector<TensorData> ordered = ordered_inputs(model, inputs);
  sizes_of_run(model, ordered);  // so that a refusal costs no build
  const BuildOptions options = session.build_options(stop, progress);
  LoadedModel loaded(model.program, selected_steps(plan_export(session, model)), options);
  return {loaded.run(ordered), loaded.bad_index()};
}

std::vector<TensorData> run_model(const Session& session, const Model& model, const NamedTensors& inputs,
                                  std::stop_token stop, const ProgressFunction& progress) {
  RunReport report = report_run(session, model, inputs, std::move(stop), progress);
  if (!report.bad_index.empty()) fail("{}: an index is out of range: {}", model.name(), report.bad_index);
  return std::move(report.outputs);
}

Profile bench_model(const Session& session, const Model& model, double seconds, bool borrow, std::stop_token stop,
                    const PeerOptions& peers) {
  model.require_complete();
  Rivals rivals(session, model, peers, stop);
  seconds *= static_cast<double>(1 + peers.names.size());
  const std::shared_ptr<Measurer> measurer = session.start_measurer(stop);
  const std::vector<Selection> selections = plan_export(session, model, borrow);
  const Contest contest{std::bind_front(&Rivals::turns, &rivals), std::bind_front(&Rivals::results, &rivals)};
  Profile profile = profile_program(model.program, selections, *measurer, seconds, stop, session.settings().winograd,
                                    model.sizes, contest);
  rivals.profile(profile.whole.record.peers);
  for (StoredPeer& peer : profile.whole.record.peers) {
    for (const KernelProfile& kernel : profile.kernels) {
      if (peer.shares.contains(kernel.key)) peer.our_ms[kernel.key] = kernel.time.ms;
    }
  }
  profile.whole = BenchmarkResult(profile.whole.record);
  session.write_if_possible(
      [&](Store& store) { keep_profile(store, model.program, selections, model.sizes, profile); });
  return profile;
}

Ceilings machine_ceilings(const Session& session, std::stop_token stop) {
  const BuildOptions options = session.build_options(stop, {});
  return measure_ceilings(options.target, options.runner, stop);
}

}  // namespace tilesmith
