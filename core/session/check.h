// Checks the build that would be exported against the untuned, unfused one, against outputs that the user
// expects, and against other runtimes.
#pragma once

#include <optional>
#include <stop_token>
#include <vector>

#include "inspect/tensor_check.h"
#include "session/rivals.h"
#include "session/session.h"
#include "session/tensor_files.h"

namespace tilesmith {

struct CheckRequest {
  NamedTensors inputs;    // the others are random; these also bind an ONNX model's sizes
  NamedTensors expected;  // of any of the outputs
  uint64_t seed = 0;
  Tolerance tolerance;  // see default_tolerance() in session/precision.h
  bool borrow = false;
  PeerOptions peers;
};

struct CheckReport {
  std::vector<TensorCheck> against_untuned;  // one for each output
  std::vector<TensorCheck> against_expected;
  // If the two builds disagree: the earliest tensor in the model at which they do.
  std::optional<TensorCheck> first_divergence;
  std::vector<PeerCheck> against_peers;
  // The untuned build is always float32. If the checked one is not, the errors against it are what its precision costs.
  bool is_rounded = false;

  // Where sizes vary, the above is of the run at these: the one that failed, or else the one at Model::sizes or on the
  // given inputs. `by_size` has each run, as far as the first that failed.
  NamedSizes sizes = {};
  std::vector<CheckReport> by_size = {};

  bool passed() const;
};

// With no tensors and no OpenOptions::at, it checks each typical size, from a random state. Otherwise it checks one
// run, which with tensors is the first of a state.
CheckReport check_model(const Session& session, const Model& model, const CheckRequest& request,
                        std::stop_token stop = {}, const ProgressFunction& progress = {});

}  // namespace tilesmith
