#include "session/rivals.h"

#include <algorithm>
#include <set>

#include "base/conversion.h"
#include "onnx/cut.h"
#include "peers/matching.h"
#include "runner/statistics.h"
#include "session/precision.h"
#include "session/tensor_files.h"

namespace tilesmith {
namespace {

using Names = std::vector<std::string>;

constexpr int kTrialTurns = 3;  // of each setting
constexpr double kTrialTurnSeconds = 0.1;
// ONNX Runtime's optimiser changes what a quantised model computes.
constexpr const char* kAsWritten = "as written";
// Without VNNI its sums of unsigned by signed bytes saturate, unless it is asked to make the weights unsigned.
constexpr const char* kUnsignedWeights = "unsigned weights";

bool holds(const Names& names, const std::string& name) { return std::ranges::find(names, name) != names.end(); }

// The peer also takes the inputs that we have fixed. A graph that was cut is written for it into a new `folder`.
Peer::Loading loading_of(const Model& model, const std::vector<TensorData>& inputs, int threads,
                         std::optional<TemporaryFolder>& folder) {
  if (!model.imported || model.source.empty())
    fail("{} is no ONNX file, so no other runtime can open it", model.name());
  Peer::Loading loading{model.source, model.options.bindings.constants, threads};
  loading.inputs.insert(model.options.bindings.values.begin(), model.options.bindings.values.end());
  for (size_t i = 0; i < inputs.size(); ++i)
    loading.inputs[model.program.buffer(model.program.inputs[i]).name] = inputs[i];
  if (Cut::of(model.options.bindings).empty()) return loading;
  const CutFile part = write_cut_onnx(model.source, model.options.bindings, folder.emplace().path());
  loading.model = part.path;
  std::erase_if(loading.inputs, [&](const auto& input) { return !holds(part.inputs, input.first); });
  return loading;
}

// Between nodes we compute narrow floats in float32, where a peer may keep them narrow.
std::vector<TensorCheck> compare(const Names& names, const std::vector<TensorData>& ours,
                                 const std::vector<TensorData>& theirs, const Tolerance& tolerance) {
  std::vector<TensorCheck> checks;
  for (size_t i = 0; i < names.size(); ++i) {
    const bool widened = is_storage_float(theirs.at(i).dtype()) && ours.at(i).dtype() == DType::Float32;
    checks.push_back(check_tensor(names[i], ours.at(i),
                                  widened ? converted_floats(theirs[i], DType::Float32) : theirs[i], tolerance));
  }
  return checks;
}

// The model's outputs, and those of its layers' ends that the peer has and NumPy can hold.
NamedTensors run_with_layer_ends(const Model& model, Peer& peer, Peer::Loading loading) {
  const Names ends = layer_ends(model);
  Names names = output_names(model);
  for (const GraphValue& value : model.imported->graph.values) {
    if (!holds(ends, value.name) || holds(names, value.name)) continue;
    if (!is_storage(model.imported->flow[value.tensor].dtype)) loading.inner.push_back(value.name);
  }
  for (const std::string& offered : peer.load(loading)) {
    if (holds(loading.inner, offered) && !holds(names, offered)) names.push_back(offered);
  }
  NamedTensors values;
  for (size_t i = 0; TensorData & value : peer.run(names)) values.emplace(names.at(i++), std::move(value));
  return values;
}

// Some of result.outputs have failed.
void judge_layers(const Model& model, Peer& peer, Peer::Loading loading, const JudgeLayers& by_layers,
                  PeerCheck& result) {
  const LayerCheck layers = by_layers(run_with_layer_ends(model, peer, loading));
  if (!layers.first_fault) return excuse_by_ties(result.outputs, layers);
  if (peer.name() == "onnxruntime") {
    loading.setting = kUnsignedWeights;
    if (const LayerCheck exact = by_layers(run_with_layer_ends(model, peer, loading)); !exact.first_fault) {
      return excuse_by_ties(result.outputs, exact, "; the peer saturates without session.x64quantprecision");
    }
  }
  result.first_divergence = layers.first_fault;
  result.node = layers.node;
}

// In the graph's order.
Names computed_values(const Model& model) {
  const ImportedModel& imported = *model.imported;
  const Names outputs = output_names(model);
  std::set<std::string> seen(outputs.begin(), outputs.end());
  Names names;
  for (const GraphNode& node : imported.graph.nodes) {
    for (const ValueId id : node.outputs) {
      if (!id.valid() || !imported.graph[id].tensor.valid() || imported.is_constant(id)) continue;
      if (seen.insert(imported.graph[id].name).second) names.push_back(imported.graph[id].name);
    }
  }
  return names;
}

}  // namespace

Rivals::Rivals(const Session& session, const Model& model, const PeerOptions& options, const std::stop_token& stop)
    : model_(model) {
  if (options.names.empty()) return;
  for (const std::string& name : options.names) peer_title(name);
  if (!session.runner_commands().empty())
    fail("another runtime can be timed only on this machine, and not on a runner's");
  Peer::Loading loading = loading_of(model, random_inputs(model.program, 0), session.target(stop).threads, cut_folder_);
  loading.bfloat16 = rounds_products(model);
  for (const std::string& name : options.names) {
    std::vector<Rival> settings;
    do {
      auto peer = std::make_unique<Peer>(name, options.python, stop);
      loading.setting = peer->settings().at(settings.size());
      peer->load(loading);
      settings.push_back({std::move(peer), loading.setting});
    } while (options.best_setting && settings.size() < settings.front().peer->settings().size());

    for (int turn = 0; turn < kTrialTurns && settings.size() > 1; ++turn) {
      for (Rival& rival : settings) rival.turns_ms.push_back(median(rival.peer->time(kTrialTurnSeconds)));
    }
    Rival& fastest = *std::ranges::min_element(settings, {}, [](const Rival& rival) { return median(rival.turns_ms); });
    rivals_.push_back({std::move(fastest.peer), fastest.setting});
  }
}

std::vector<RivalTurn> Rivals::turns() {
  std::vector<RivalTurn> turns;
  for (Rival& rival : rivals_) {
    turns.emplace_back([&rival](double seconds) {
      const std::vector<double> samples = rival.peer->time(seconds);
      for (const double sample : samples) rival.samples_ms.push_back(sample * 1e3);
      rival.turns_ms.push_back(median(samples) * 1e3);
    });
  }
  return turns;
}

std::vector<StoredPeer> Rivals::results(const std::vector<TensorData>& outputs) {
  std::vector<StoredPeer> results;
  for (Rival& rival : rivals_) {
    Peer& peer = *rival.peer;
    const Names names = output_names(model_);
    const bool matches =
        std::ranges::all_of(compare(names, outputs, peer.run(names), default_tolerance(model_)), &TensorCheck::passed);
    results.push_back({peer.name(), peer.version(), rival.setting, rival.turns_ms, median(rival.samples_ms), matches,
                       peer.memory_bytes(), shares_by_task(peer.profile(), model_.imported->graph, model_.program)});
    rival.peer.reset();
  }
  return results;
}

PeerCheck check_against_peer(const Model& model, const std::string& name, const std::string& python,
                             const std::vector<TensorData>& inputs, const std::vector<TensorData>& outputs,
                             const RunWithValues& ours, const JudgeLayers& by_layers, const Tolerance& tolerance,
                             const std::stop_token& stop) {
  std::optional<TemporaryFolder> cut_folder;
  Peer::Loading loading = loading_of(model, inputs, 1, cut_folder);
  Peer peer(name, python, stop);
  if (is_quantized(model)) loading.setting = kAsWritten;
  const Names names = output_names(model);
  peer.load(loading);
  PeerCheck result{name, peer.version(), compare(names, outputs, peer.run(names), tolerance)};
  if (std::ranges::all_of(result.outputs, &TensorCheck::passed)) return result;
  if (is_quantized(model)) {
    judge_layers(model, peer, loading, by_layers, result);
    return result;
  }

  Names inner = computed_values(model);
  loading.inner = inner;
  const Names offered = peer.load(loading);
  const std::set<std::string> known(offered.begin(), offered.end());
  std::erase_if(inner, [&](const std::string& value) { return !known.contains(value); });
  std::vector<TensorData> values = ours(inner);
  values.erase(values.begin(), values.begin() + std::ssize(names));
  std::vector<TensorCheck> failed = compare(inner, values, peer.run(inner), tolerance);
  failed.insert(failed.end(), result.outputs.begin(), result.outputs.end());
  std::erase_if(failed, [](const TensorCheck& check) { return check.passed(); });

  std::map<std::string_view, int> producers;
  for (const GraphValue& value : model.imported->graph.values) producers.emplace(value.name, value.producer);
  result.first_divergence =
      std::ranges::min(failed, {}, [&](const TensorCheck& check) { return producers[check.name]; });
  result.node = producers[result.first_divergence->name];
  return result;
}

}  // namespace tilesmith
