// Sets the user's runtimes beside a model: to take turns with it in a benchmark, and to check its outputs.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/files.h"
#include "deploy/loaded_model.h"
#include "inspect/tensor_check.h"
#include "onnx/cut.h"
#include "peers/peer.h"
#include "records/timing_log.h"
#include "session/layer_check.h"
#include "session/session.h"

namespace tilesmith {

// A model's file for a peer to open. A graph that was cut is written into a folder of its own.
class PeerModel {
 public:
  explicit PeerModel(const Model& model);

  NamedTensors taken(NamedTensors inputs) const;  // those that the file has
  Peer::Loading loading(const NamedTensors& inputs, int threads) const;

 private:
  const Model& model_;
  std::optional<TemporaryFolder> folder_;
  std::optional<CutFile> cut_;
};

// The peers of one benchmark, with the model loaded on the inputs that it is timed on. Where sizes vary, a peer holds
// it with its sizes open, and is fed each run's inputs and state as they are.
class Rivals {
 public:
  // `model` outlives it. With no names, it does nothing.
  Rivals(const Session& session, const Model& model, const PeerOptions& options, const std::stop_token& stop);

  // Each has one peer take a turn at these sizes.
  std::vector<RivalTurn> turns(const SizeValues& sizes);
  // `outputs` are ours, on random_inputs() and random_states() with a seed of 0.
  std::vector<StoredPeer> results(const SizeValues& sizes, const std::vector<TensorData>& outputs);
  // Fills in StoredPeer::shares, at Model::sizes. No turn may follow.
  void profile(std::vector<StoredPeer>& results);

 private:
  struct Times {
    std::vector<double> turns_ms;
    std::vector<double> samples_ms;
  };
  struct Rival {
    std::unique_ptr<Peer> peer;
    std::string setting;
    std::map<SizeValues, Times> times;
  };

  void feed(const SizeValues& sizes);

  const Model& model_;
  std::optional<PeerModel> file_;
  SizeValues fed_;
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

// Checks runs against one peer, which keeps the model from one to the next.
class PeerChecker {
 public:
  // `model` outlives it.
  PeerChecker(const Model& model, const std::string& name, const std::string& python, const std::stop_token& stop);

  // `inputs` are as named_inputs() gives them.
  PeerCheck check(const NamedTensors& inputs, const std::vector<TensorData>& outputs, const RunWithValues& ours,
                  const JudgeLayers& by_layers, const Tolerance& tolerance);

 private:
  const Model& model_;
  PeerModel file_;
  Peer peer_;
  bool is_loaded_ = false;
};

}  // namespace tilesmith
