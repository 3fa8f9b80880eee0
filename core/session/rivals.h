// Sets the user's runtimes beside a model: to take turns with it in a benchmark, and to check its outputs.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "deploy/loaded_model.h"
#include "inspect/tensor_check.h"
#include "peers/peer.h"
#include "records/timing_log.h"
#include "session/layer_check.h"
#include "session/session.h"

namespace tilesmith {

// The peers of one benchmark, with the model loaded on the inputs that it is timed on.
class Rivals {
 public:
  // `model` outlives it. With no names, it does nothing.
  Rivals(const Session& session, const Model& model, const PeerOptions& options, const std::stop_token& stop);

  // Each has one peer take a turn.
  std::vector<RivalTurn> turns();
  // `outputs` are ours, on random_inputs() with a seed of 0.
  std::vector<StoredPeer> results(const std::vector<TensorData>& outputs);

 private:
  struct Rival {
    std::unique_ptr<Peer> peer;
    std::string setting;
    std::vector<double> turns_ms;
    std::vector<double> samples_ms;
  };

  const Model& model_;
  std::vector<Rival> rivals_;
};

struct PeerCheck {
  std::string name;
  std::string version;
  std::vector<TensorCheck> outputs;
  // If one of those failed: the earliest tensor in the model that differs, and the node that makes it.
  std::optional<TensorCheck> first_divergence;
  int node = -1;  // a position in Graph::nodes
};

// `ours` runs our build on `inputs` with some of the graph's values as further outputs.
using RunWithValues = std::function<std::vector<TensorData>(const std::vector<std::string>& values)>;
// For a quantised model: judges the peer's run from its values, and ours by the same reference.
using JudgeLayers = std::function<LayerCheck(const NamedTensors& theirs)>;
PeerCheck check_against_peer(const Model& model, const std::string& peer, const std::string& python,
                             const std::vector<TensorData>& inputs, const std::vector<TensorData>& outputs,
                             const RunWithValues& ours, const JudgeLayers& by_layers, const Tolerance& tolerance,
                             const std::stop_token& stop);

}  // namespace tilesmith
