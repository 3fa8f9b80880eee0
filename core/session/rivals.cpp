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

NamedTensors random_feed(const Model& model, const SizeValues& sizes) {
  return named_inputs(model, random_inputs(model.program, 0, sizes), random_states(model.program, 0, sizes));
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
  std::set<std::string> seen;
  for (const ValueId output : imported.graph.outputs) seen.insert(imported.graph[output].name);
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

PeerModel::PeerModel(const Model& model) : model_(model) {
  if (!model.imported || model.source.empty())
    fail("{} is no ONNX file, so no other runtime can open it", model.name());
  if (Cut::of(model.options.bindings).empty()) return;
  cut_ = write_cut_onnx(model.source, model.options.bindings, folder_.emplace().path());
}

NamedTensors PeerModel::taken(NamedTensors inputs) const {
  if (cut_) std::erase_if(inputs, [&](const auto& input) { return !holds(cut_->inputs, input.first); });
  return inputs;
}

Peer::Loading PeerModel::loading(const NamedTensors& inputs, int threads) const {
  return {.model = cut_ ? cut_->path : std::filesystem::path(model_.source),
          .inputs = taken(inputs),
          .threads = threads,
          .varying = model_.varies()};
}

Rivals::Rivals(const Session& session, const Model& model, const PeerOptions& options, const std::stop_token& stop)
    : model_(model), fed_(model.sizes) {
  if (options.names.empty()) return;
  for (const std::string& name : options.names) peer_title(name);
  if (!session.runner_commands().empty())
    fail("another runtime can be timed only on this machine, and not on a runner's");
  Peer::Loading loading = file_.emplace(model).loading(random_feed(model, fed_), session.target(stop).threads);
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
      for (Rival& rival : settings) rival.times[fed_].turns_ms.push_back(median(rival.peer->time(kTrialTurnSeconds)));
    }
    Rival& fastest =
        *std::ranges::min_element(settings, {}, [&](Rival& rival) { return median(rival.times[fed_].turns_ms); });
    rivals_.push_back({std::move(fastest.peer), fastest.setting});
  }
}

void Rivals::feed(const SizeValues& sizes) {
  if (rivals_.empty() || std::exchange(fed_, sizes) == sizes) return;
  const NamedTensors inputs = file_->taken(random_feed(model_, sizes));
  for (Rival& rival : rivals_) rival.peer->feed(inputs);
}

std::vector<RivalTurn> Rivals::turns(const SizeValues& sizes) {
  feed(sizes);
  std::vector<RivalTurn> turns;
  for (Rival& rival : rivals_) {
    turns.emplace_back([&peer = *rival.peer, &times = rival.times[sizes]](double seconds) {
      const std::vector<double> samples = peer.time(seconds);
      for (const double sample : samples) times.samples_ms.push_back(sample * 1e3);
      times.turns_ms.push_back(median(samples) * 1e3);
    });
  }
  return turns;
}

std::vector<StoredPeer> Rivals::results(const SizeValues& sizes, const std::vector<TensorData>& outputs) {
  feed(sizes);
  std::vector<StoredPeer> results;
  for (Rival& rival : rivals_) {
    Peer& peer = *rival.peer;
    const Names names = output_names(model_);
    const bool matches =
        std::ranges::all_of(compare(names, outputs, peer.run(names), default_tolerance(model_)), &TensorCheck::passed);
    const Times& times = rival.times.at(sizes);
    results.push_back({peer.name(), peer.version(), rival.setting, times.turns_ms, median(times.samples_ms), matches,
                       peer.memory_bytes()});
  }
  return results;
}

void Rivals::profile(std::vector<StoredPeer>& results) {
  feed(model_.sizes);
  for (size_t i = 0; i < rivals_.size(); ++i) {
    results.at(i).shares = shares_by_task(rivals_[i].peer->profile(), model_.imported->graph, model_.sized_program());
    rivals_[i].peer.reset();
  }
}

PeerChecker::PeerChecker(const Model& model, const std::string& name, const std::string& python,
                         const std::stop_token& stop)
    : model_(model), file_(model), peer_(name, python, stop) {}

PeerCheck PeerChecker::check(const NamedTensors& inputs, const std::vector<TensorData>& outputs,
                             const RunWithValues& ours, const JudgeLayers& by_layers, const Tolerance& tolerance) {
  Peer::Loading loading = file_.loading(inputs, 1);
  if (is_quantized(model_)) loading.setting = kAsWritten;
  const Names names = output_names(model_);
  if (std::exchange(is_loaded_, true)) {
    peer_.feed(loading.inputs);
  } else {
    peer_.load(loading);
  }
  PeerCheck result{peer_.name(), peer_.version(), compare(names, outputs, peer_.run(names), tolerance)};
  if (std::ranges::all_of(result.outputs, &TensorCheck::passed)) return result;
  is_loaded_ = false;  // the search for the cause loads it in other ways
  if (is_quantized(model_)) {
    judge_layers(model_, peer_, loading, by_layers, result);
    return result;
  }

  Names inner = computed_values(model_);
  loading.inner = inner;
  const Names offered = peer_.load(loading);
  const std::set<std::string> known(offered.begin(), offered.end());
  std::erase_if(inner, [&](const std::string& value) { return !known.contains(value); });
  std::vector<TensorData> values = ours(inner);
  values.erase(values.begin(), values.begin() + std::ssize(names));
  std::vector<TensorCheck> failed = compare(inner, values, peer_.run(inner), tolerance);
  failed.insert(failed.end(), result.outputs.begin(), result.outputs.end());
  std::erase_if(failed, [](const TensorCheck& check) { return check.passed(); });

  std::map<std::string_view, int> producers;
  for (const GraphValue& value : model_.imported->graph.values) producers.emplace(value.name, value.producer);
  result.first_divergence =
      std::ranges::min(failed, {}, [&](const TensorCheck& check) { return producers[check.name]; });
  result.node = producers[result.first_divergence->name];
  return result;
}

}  // namespace tilesmith
