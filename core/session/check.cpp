#include "session/check.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "deploy/loaded_model.h"
#include "inspect/profile.h"
#include "session/layer_check.h"
#include "session/precision.h"
#include "tasks/exposed.h"
#include "tasks/extract.h"

namespace tilesmith {
namespace {

using Names = std::vector<std::string>;

// Builds both sides of a check, and runs them on the same inputs.
struct Builds {
  const Session& session;
  const Model& model;
  const CheckRequest& request;
  BuildOptions options;
  std::vector<TensorData> inputs;

  Program extracted(bool fuse, DType precision, const Names& extra_outputs) const {
    const bool as_opened = fuse == model.options.fuse && precision == model.options.precision && extra_outputs.empty();
    if (!model.imported || as_opened) return model.program;
    return extract_program(*model.imported, {fuse, extra_outputs, precision});
  }

  std::vector<TensorData> run_tuned(const Names& extra_outputs = {}) const {
    const Program program = extracted(model.options.fuse, model.options.precision, extra_outputs);
    const std::vector<Selection> selections =
        select_schedules(program, options.target, session.store(), request.borrow, session.settings().winograd);
    LoadedModel loaded(program, selected_steps(selections), options);
    std::vector<TensorData> outputs = loaded.run(inputs);
    // What rounding is allowed to cost could hide a wrong kernel.
    if (rounds_products(model) && extra_outputs.empty()) loaded.check();
    return outputs;
  }

  std::vector<TensorData> run_untuned(const Names& extra_outputs = {}) const {
    const Program program = extracted(false, DType::Float32, extra_outputs);
    LoadedModel loaded(program, default_schedules(program, options.target, session.settings().winograd), options);
    std::vector<TensorData> outputs = loaded.run(inputs);
    // The two builds can share kernels, and agree on a wrong answer. The reference evaluator shares nothing.
    if (extra_outputs.empty()) loaded.check();
    return outputs;
  }

  // The ends of the layers that the tuned build keeps in memory, beside its `outputs`.
  NamedTensors tuned_layers(const std::vector<TensorData>& outputs) const {
    const ExposedProgram exposed = extract_exposed(
        *model.imported, {.fuse = model.options.fuse, .precision = model.options.precision}, layer_ends(model));
    const std::vector<Selection> selections =
        select_schedules(model.program, options.target, session.store(), request.borrow, session.settings().winograd);
    NamedTensors values =
        exposed.values_in(LoadedModel(exposed.program, selected_steps(selections), options).run(inputs));
    for (size_t i = 0; const std::string& name : output_names(model)) values[name] = outputs.at(i++);
    return values;
  }

  LayerCheck by_layers(const NamedTensors& run) const {
    return check_by_layers(model, inputs, run, request.tolerance, [&](const Program& program, const TensorSets& sets) {
      LoadedModel loaded(program, default_schedules(program, options.target, session.settings().winograd), options);
      TensorSets results;
      for (const std::vector<TensorData>& set : sets) results.push_back(loaded.run(set));
      return results;
    });
  }

  std::vector<TensorCheck> compare(const Names& names, const std::vector<TensorData>& actual,
                                   const std::vector<TensorData>& expected) const {
    std::vector<TensorCheck> checks;
    for (size_t i = 0; i < names.size(); ++i) {
      checks.push_back(check_tensor(names[i], actual.at(i), expected.at(i), request.tolerance));
    }
    return checks;
  }
};

bool all_passed(const std::vector<TensorCheck>& checks) { return std::ranges::all_of(checks, &TensorCheck::passed); }

// One of `outputs` failed.
TensorCheck first_divergence(const Builds& builds, const std::vector<TensorCheck>& outputs) {
  const Model& model = builds.model;
  if (!model.imported) return *std::ranges::find_if_not(outputs, &TensorCheck::passed);

  const Names inner = observable_values(*model.imported);
  Names names = output_names(model);
  names.insert(names.end(), inner.begin(), inner.end());
  std::vector<TensorCheck> failed = builds.compare(names, builds.run_tuned(inner), builds.run_untuned(inner));
  failed.insert(failed.end(), outputs.begin(), outputs.end());
  std::erase_if(failed, [](const TensorCheck& result) { return result.passed(); });

  std::map<std::string_view, int> producers;
  for (const GraphValue& value : model.imported->graph.values) producers.emplace(value.name, value.producer);
  return std::ranges::min(failed, {}, [&](const TensorCheck& result) { return producers[result.name]; });
}

ModelPtr bound_to(const Model& model, const NamedTensors& inputs) {
  if (!model.imported || inputs.empty() || model.options.bindings.values == inputs) return nullptr;
  OpenOptions options = model.options;
  options.bindings.values = inputs;
  return open_model(model.source, options);
}

}  // namespace

bool CheckReport::passed() const {
  return all_passed(against_untuned) && all_passed(against_expected) &&
         std::ranges::none_of(against_peers, [](const PeerCheck& peer) { return peer.first_divergence.has_value(); });
}

CheckReport check_model(const Session& session, const Model& given, const CheckRequest& request, std::stop_token stop,
                        const ProgressFunction& progress) {
  const ModelPtr bound = bound_to(given, request.inputs);
  const Model& model = bound ? *bound : given;
  model.require_complete();
  const Names names = output_names(model);
  for (const auto& expected : request.expected) {
    if (std::ranges::find(names, expected.first) != names.end()) continue;
    throw UserError(
        fmt::format("{} has no output '{}'; it has {}", model.name(), expected.first, fmt::join(names, ", ")),
        UserError::Kind::Usage);
  }

  const Builds builds{session, model, request, session.build_options(stop, progress),
                      ordered_inputs(model, request.inputs, request.seed)};
  const std::vector<TensorData> tuned = builds.run_tuned();
  CheckReport report;
  report.is_rounded = rounds_products(model);
  report.against_untuned = builds.compare(names, tuned, builds.run_untuned());
  for (size_t i = 0; i < names.size(); ++i) {
    if (const auto expected = request.expected.find(names[i]); expected != request.expected.end()) {
      report.against_expected.push_back(check_tensor(names[i], tuned[i], expected->second, request.tolerance));
    }
  }
  std::optional<LayerCheck> own_layers;
  if (!all_passed(report.against_untuned) && is_quantized(model)) {
    own_layers = builds.by_layers(builds.tuned_layers(tuned));
    report.first_divergence = own_layers->first_fault;
    if (!own_layers->first_fault) excuse_by_ties(report.against_untuned, *own_layers);
  } else if (!all_passed(report.against_untuned)) {
    report.first_divergence = first_divergence(builds, report.against_untuned);
  }
  const JudgeLayers both_by_layers = [&](const NamedTensors& theirs) {
    const LayerCheck layers = builds.by_layers(theirs);
    if (!layers.first_fault && !own_layers) own_layers = builds.by_layers(builds.tuned_layers(tuned));
    return layers.first_fault || !own_layers->first_fault ? layers : *own_layers;
  };
  // Without fusion every value can be seen, but only a build that agrees with the chosen one can stand in for it.
  const RunWithValues ours = [&](const Names& values) {
    return report.first_divergence ? builds.run_tuned(values) : builds.run_untuned(values);
  };
  for (const std::string& peer : request.peers.names) {
    if (progress) progress("running " + peer_title(peer), 0, 1);
    report.against_peers.push_back(check_against_peer(model, peer, request.peers.python, builds.inputs, tuned, ours,
                                                      both_by_layers, request.tolerance, stop));
  }
  return report;
}

}  // namespace tilesmith
