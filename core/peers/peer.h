// Another runtime, which holds a model in a process of the user's own Python. So it is the version that they deploy,
// and nothing here links it. The process is frozen between requests, since runtimes spin while they wait.
#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/tensor_data.h"
#include "runner/process.h"

namespace tilesmith {

struct PeerKind {
  std::string_view name;  // also its Python package's
  std::string_view title;
};
constexpr PeerKind kPeerKinds[] = {{"onnxruntime", "ONNX Runtime"}, {"openvino", "OpenVINO"}};

std::string peer_title(std::string_view name);  // throws a usage error that lists the names

struct PeerOptions {
  std::vector<std::string> names;
  std::string python;         // a program; if empty, python3
  bool best_setting = false;  // try each peer's settings for the fastest, or else leave it as it comes
};

// The Python cannot be started, or does not have the runtime.
class PeerMissing : public UserError {
 public:
  using UserError::UserError;
};

// One of the peer's kernels, with the names that it keeps of the model's nodes or values.
struct PeerKernel {
  std::vector<std::string> names;
  double seconds = 0;
};

// Each member throws UserError with the peer's own message, and Cancelled if stopped.
class Peer {
 public:
  Peer(const std::string& name, const std::string& python, std::stop_token stop);
  ~Peer();

  const std::string& name() const { return name_; }
  const std::string& version() const { return version_; }
  const std::vector<std::string>& settings() const { return settings_; }  // the first is its default

  struct Loading {
    std::filesystem::path model;
    std::map<std::string, TensorData> inputs;
    int threads = 1;
    std::string setting = "default";
    std::vector<std::string> inner;  // values to make outputs too, where it has them
    bool bfloat16 = false;           // it may round its products, if it can
    bool varying = false;            // other shapes will be fed, so it may not build for these
  };
  // Returns the names of its outputs.
  std::vector<std::string> load(const Loading& loading);
  int64_t memory_bytes() const { return memory_bytes_; }  // that loading and one run added to the process

  // Takes the place of the inputs, in a loading that is `varying` if their shapes are new.
  void feed(const std::map<std::string, TensorData>& inputs);
  std::vector<TensorData> run(const std::vector<std::string>& outputs);
  // The seconds of each run in a turn of about `seconds`.
  std::vector<double> time(double seconds);
  // Loads the model again with its profiler on, so time nothing afterwards.
  std::vector<PeerKernel> profile();

 private:
  nlohmann::json ask(const nlohmann::json& request, std::vector<Bytes>* tensors = nullptr);
  void expect(Process::Transfer transfer);
  int64_t read_count();

  std::string name_;
  std::string python_;
  std::stop_token stop_;
  Process process_;
  std::string version_;
  std::vector<std::string> settings_;
  int64_t memory_bytes_ = 0;
};

}  // namespace tilesmith
