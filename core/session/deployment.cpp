#include "session/deployment.h"

#include <fmt/ranges.h>

#include <utility>

#include "deploy/loaded_model.h"
#include "session/rivals.h"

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
                  const Profile& profile) {
  const StoredBenchmark& record = profile.whole.record;
  add_benchmark(store, program, record);
  for (size_t task = 0; task < selections.size(); ++task) {
    const KernelProfile& kernel = profile.kernels[task];
    const Standing standing = store.standing(kernel.key, record.platform);
    if (kernel.turns_ms.empty() || !standing.default_trial.valid() || selections[task].trial != standing.chosen())
      continue;
    add_comparison(store, {standing.default_trial, standing.chosen(), true, kernel.default_turns_ms, kernel.turns_ms,
                           record.created});
  }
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
  std::vector<ShippedSchedule> schedules;
  for (const Selection& selection : report.selections) schedules.push_back(shipped(selection));
  report.summary = export_program(model.program, schedules, request.folder, request.name, options);
  return report;
}

RunReport report_run(const Session& session, const Model& model, const NamedTensors& inputs, std::stop_token stop,
                     const ProgressFunction& progress) {
  model.require_complete();
  const std::vector<TensorData> ordered = ordered_inputs(model, inputs);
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
  Profile profile =
      profile_program(model.program, selections, *measurer, seconds, stop, session.settings().winograd, rivals.turns());
  profile.whole.record.peers = rivals.results(std::exchange(profile.outputs, {}));
  for (StoredPeer& peer : profile.whole.record.peers) {
    for (const KernelProfile& kernel : profile.kernels) {
      if (peer.shares.contains(kernel.key)) peer.our_ms[kernel.key] = kernel.time.ms;
    }
  }
  profile.whole = BenchmarkResult(profile.whole.record);
  session.write_if_possible([&](Store& store) { keep_profile(store, model.program, selections, profile); });
  return profile;
}

Ceilings machine_ceilings(const Session& session, std::stop_token stop) {
  const BuildOptions options = session.build_options(stop, {});
  return measure_ceilings(options.target, options.runner, stop);
}

}  // namespace tilesmith
