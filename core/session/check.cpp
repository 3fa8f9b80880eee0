#include "session/check.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "deploy/loaded_model.h"
#include "inspect/profile.h"
#include "session/layer_check.h"
#include "session/precision.h"
#include "tasks/exposed.h"
#include "tasks/extract.h"
#include "tune/weight_budget.h"

namespace tilesmith {
namespace {

using Names = std::vector<std::string>;

// One run that both builds make.
struct Sample {
  SizeValues sizes;
  std::vector<TensorData> inputs;
  bool is_first = false;  // the state is at its start; or else it is random_states()

  std::vector<TensorData> run(LoadedModel& loaded, const Program& program) const {
    if (!program.states.empty()) is_first ? loaded.reset() : loaded.set_sizes(sizes, inputs);
    return loaded.run(inputs);
  }

  NamedTensors named(const Model& model) const {
    std::vector<TensorData> states = random_states(model.program, 0, sizes);
    for (TensorData& state : states) {
      if (is_first) state = {state.dtype(), state.shape(), Bytes(state.bytes().size())};
    }
    return named_inputs(model, inputs, states);
  }
};

struct Build {
  Build(Program own, const std::function<std::vector<Steps>(const Program&)>& schedules, const BuildOptions& options)
      : program(std::move(own)), loaded(program, schedules(program), options) {}

  Program program;
  LoadedModel loaded;
};

// Builds both sides of a check, and runs them on the same sample.
struct Builds {
  const Session& session;
  const Model& model;
  const CheckRequest& request;
  BuildOptions options;
  Sample sample = {};
  std::unique_ptr<Build> tuned = {}, untuned = {};  // with no extra outputs; they are kept from one sample to the next

  Program extracted(bool fuse, DType precision, const Names& extra_outputs) const {
    const bool as_opened = fuse == model.options.fuse && precision == model.options.precision && extra_outputs.empty();
    if (!model.imported || as_opened) return model.program;
    Program program = extract_program(*model.imported, {fuse, extra_outputs, precision});
    share_weight_budget(program, model.options.weight_budget);
    return program;
  }

  std::vector<Steps> chosen(const Program& program) const {
    return selected_steps(
        select_schedules(program, options.target, session.store(), request.borrow, session.settings().winograd));
  }
  std::vector<Steps> defaults(const Program& program) const {
    return default_schedules(program, options.target, session.settings().winograd);
  }

  std::unique_ptr<Build> build_tuned(const Names& extra_outputs = {}) const {
    return std::make_unique<Build>(extracted(model.options.fuse, model.options.precision, extra_outputs),
                                   std::bind_front(&Builds::chosen, this), options);
  }
  std::unique_ptr<Build> build_untuned(const Names& extra_outputs = {}) const {
    return std::make_unique<Build>(extracted(false, DType::Float32, extra_outputs),
                                   std::bind_front(&Builds::defaults, this), options);
  }
  std::vector<TensorData> run(Build& build) const { return sample.run(build.loaded, build.program); }

  std::vector<TensorData> run_tuned() {
    if (!tuned) tuned = build_tuned();
    std::vector<TensorData> outputs = run(*tuned);
    // What rounding is allowed to cost could hide a wrong kernel.
    if (rounds_products(model)) tuned->loaded.check(sample.sizes);
    if (!model.varies()) tuned.reset();
    return outputs;
  }

  std::vector<TensorData> run_untuned() {
    if (!untuned) untuned = build_untuned();
    std::vector<TensorData> outputs = run(*untuned);
    // The two builds can share kernels, and agree on a wrong answer. The reference evaluator shares nothing.
    untuned->loaded.check(sample.sizes);
    if (!model.varies()) untuned.reset();
    return outputs;
  }

  // The ends of the layers that the tuned build keeps in memory, beside its `outputs`.
  NamedTensors tuned_layers(const std::vector<TensorData>& outputs) const {
    const ExposedProgram exposed =
        extract_exposed(*model.imported, {.fuse = model.options.fuse, .precision = model.options.precision},
                        layer_ends(model), sample.sizes);
    LoadedModel loaded(exposed.program, chosen(model.program), options);
    NamedTensors values = exposed.values_in(sample.run(loaded, exposed.program));
    for (size_t i = 0; const std::string& name : output_names(model)) values[name] = outputs.at(i++);
    return values;
  }

  // The reference for the layers has the sample's sizes alone, and takes its state as inputs.
  LayerCheck by_layers(const NamedTensors& run) const {
    const RunProgram run_program = [&](const Program& program, const TensorSets& sets) {
      LoadedModel loaded(program, defaults(program), options);
      TensorSets results;
      for (const std::vector<TensorData>& set : sets) results.push_back(loaded.run(set));
      return results;
    };
    if (!model.varies() && model.program.states.empty())
      return check_by_layers(model, sample.inputs, run, request.tolerance, run_program);
    const ImportOptions& given = model.options.bindings;
    const ModelPtr fixed = open_model(
        model.source, {Cut::of(given).applied_to({.constants = given.constants, .values = sample.named(model)})});
    return check_by_layers(*fixed, ordered_inputs(*fixed, fixed->options.bindings.values), run, request.tolerance,
                           run_program);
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
  std::vector<TensorCheck> failed =
      builds.compare(names, builds.run(*builds.build_tuned(inner)), builds.run(*builds.build_untuned(inner)));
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

std::vector<Sample> samples_of(const Model& model, const CheckRequest& request) {
  const bool has_tensors = !request.inputs.empty() || !request.expected.empty();
  if (has_tensors || !model.varies()) {
    std::vector<TensorData> inputs = ordered_inputs(model, request.inputs, request.seed);
    return {{sizes_of_run(model, inputs), inputs, has_tensors}};
  }
  std::vector<Sample> samples;
  for (const SizeValues& sizes :
       model.options.at.empty() ? model.program.typical : std::vector<SizeValues>{model.sizes}) {
    samples.push_back({sizes, random_inputs(model.program, request.seed, sizes)});
  }
  return samples;
}

using Checkers = std::map<std::string, PeerChecker>;  // by the peer's name

CheckReport check_sample(Builds& builds, Checkers& checkers) {
  const Model& model = builds.model;
  const CheckRequest& request = builds.request;
  const Names names = output_names(model);
  const std::vector<TensorData> tuned = builds.run_tuned();
  CheckReport report{.sizes = named_sizes(model.program, builds.sample.sizes)};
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
    return builds.run(*(report.first_divergence ? builds.build_tuned(values) : builds.build_untuned(values)));
  };
  for (const std::string& peer : request.peers.names) {
    if (builds.options.progress) builds.options.progress("running " + peer_title(peer), 0, 1);
    PeerChecker& checker =
        checkers.try_emplace(peer, model, peer, request.peers.python, builds.options.stop).first->second;
    report.against_peers.push_back(
        checker.check(builds.sample.named(model), tuned, ours, both_by_layers, request.tolerance));
  }
  return report;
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

  Builds builds{session, model, request, session.build_options(stop, progress)};
  Checkers checkers;
  std::vector<CheckReport> reports;
  for (Sample& sample : samples_of(model, request)) {
    builds.sample = std::move(sample);
    if (!reports.emplace_back(check_sample(builds, checkers)).passed()) break;
  }
  const auto usual = std::ranges::find(reports, named_sizes(model.program, model.sizes), &CheckReport::sizes);
  CheckReport report = usual != reports.end() && reports.back().passed() ? *usual : reports.back();
  if (model.varies()) report.by_size = std::move(reports);
  return report;
}

}  // namespace tilesmith
