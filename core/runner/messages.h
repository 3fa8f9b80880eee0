// Everything that a worker can be asked, each with its answer. Workers get bytes and seeds, never paths.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "base/shape.h"
#include "runner/bare_work.h"
#include "runner/observations.h"
#include "runner/wire.h"
#include "target/cpu_counts.h"

namespace tilesmith::message {

// Raised whenever a message, or what runtime/kernel.h describes, changes.
constexpr int64_t kProtocolVersion = 5;

struct Nothing {
  static auto fields() { return std::tie(); }
};

struct Greeting {
  std::string program;  // "tilesmith-runner" or "tilesmith-builder"
  std::string host;
  std::string machine;         // differs between machines, even if their names do not
  std::vector<int64_t> cores;  // those that the worker may use
  Target target;
  CpuCounts counts;
  int64_t memory_bytes = 0;  // that the worker's machine, or its container, has
  auto fields() { return std::tie(program, host, machine, cores, target, counts, memory_bytes); }
};

// The first request of a worker's life. Its layout never changes, so that versions can be told apart.
struct Hello {
  static constexpr MessageKind kKind = MessageKind::Hello;
  using Answer = Greeting;
  int64_t version = kProtocolVersion;
  int64_t memory_limit = 0;  // 0: half of Greeting::memory_bytes
  auto fields() { return std::tie(version, memory_limit); }
};

// Replaces the worker by a fresh one on the same connection.
struct Retire : Nothing {
  static constexpr MessageKind kKind = MessageKind::Retire;
  using Answer = Nothing;
};

// Trials

struct TrialLibrary {
  std::string code;  // a digest of the machine code
  Bytes content;
  std::vector<uint8_t> run_uses;  // ir::Kernel::run_uses
  auto fields() { return std::tie(code, content, run_uses); }
};

// For builders.
struct BuildTrial {
  static constexpr MessageKind kKind = MessageKind::BuildTrial;
  using Answer = TrialLibrary;
  std::string dag;  // JSON
  std::string steps;
  Target target;
  auto fields() { return std::tie(dag, steps, target); }
};

struct TrialArgument {
  DType dtype = DType::Float32;
  int64_t span = 0;      // in elements, gaps included
  int64_t elements = 0;  // without the gaps
  bool output = false;
  bool constant = false;
  // An input is `data`, or if that is empty, what fill_argument() makes of the rest.
  Bytes data;
  uint64_t seed = 0;
  float scale = 1;
  bool positive = false;
  float rounding = 0;  // of an output: the task's allowed_rounding()

  int64_t bytes() const { return span * byte_size(dtype); }
  auto fields() { return std::tie(dtype, span, elements, output, constant, data, seed, scale, positive, rounding); }
};

// What the reference evaluator gives for one element of an output.
struct ExpectedValue {
  int64_t argument = 0;
  int64_t offset = 0;
  Bytes value;
  auto fields() { return std::tie(argument, offset, value); }
};

struct Verdict {
  std::string wrong;  // empty if the answer is right
  auto fields() { return std::tie(wrong); }
};

// Makes a task's arguments and runs `reference` on them. If that gives `expected`, its whole output is kept as the
// answer that other kernels must give.
struct SetTask {
  static constexpr MessageKind kKind = MessageKind::SetTask;
  using Answer = Verdict;
  std::string task;
  int64_t threads = 1;
  std::vector<TrialArgument> arguments;
  std::vector<ExpectedValue> expected;
  TrialLibrary reference;
  bool keeps_subnormals = false;
  auto fields() { return std::tie(task, threads, arguments, expected, reference, keeps_subnormals); }
};

struct KernelTimes {
  std::string wrong;            // then there are no samples
  std::vector<double> samples;  // seconds, one a round
  auto fields() { return std::tie(wrong, samples); }
};

struct Timings {
  std::vector<KernelTimes> kernels;
  double contention = 0;             // ContentionMeter::share()
  BareTimes bare;                    // empty unless it was asked for
  std::vector<PhaseSamples> phases;  // likewise
  auto fields() { return std::tie(kernels, contention, bare, phases); }
};

// Checks the kernels, and times those that pass in alternating rounds.
struct TimeKernels {
  static constexpr MessageKind kKind = MessageKind::TimeKernels;
  using Answer = Timings;
  std::string task;
  std::vector<TrialLibrary> libraries;  // unless empty, these replace the ones that the runner holds
  std::vector<std::string> codes;
  bool cold_weights = false;  // before each run, constants leave the caches
  bool fresh_inputs = false;  // and the other inputs are written again
  int64_t rounds = 1;
  bool adaptive = false;        // stop early if the rounds are long, or the last kernel clearly loses to the first
  BareWork bare;                // of the last kernel
  double sampling_seconds = 0;  // for which that one is sampled after the rounds
  auto fields() {
    return std::tie(task, libraries, codes, cold_weights, fresh_inputs, rounds, adaptive, bare, sampling_seconds);
  }
};

// Whole models, which a runner knows by number

struct ModelLibraries {
  Bytes shared;
  Bytes archive;
  auto fields() { return std::tie(shared, archive); }
};

// For builders.
struct LinkModel {
  static constexpr MessageKind kKind = MessageKind::LinkModel;
  using Answer = ModelLibraries;
  std::vector<Bytes> objects;
  std::vector<std::string> visible;  // symbols
  std::string prefix;
  Target target;
  auto fields() { return std::tie(objects, visible, prefix, target); }
};

struct OutputForm {
  int64_t rank = 0;
  int64_t element_bytes = 0;
  auto fields() { return std::tie(rank, element_bytes); }
};

// The weights file follows in pieces, and then FinishModel.
struct BeginModel {
  static constexpr MessageKind kKind = MessageKind::BeginModel;
  using Answer = Nothing;
  int64_t model = 0;
  Bytes library;
  std::string prefix;
  int64_t calls = 0;
  std::vector<OutputForm> outputs;
  int64_t reserved_bytes = 0;  // for the bound of sizes that vary; they do not count against the runner's limit
  auto fields() { return std::tie(model, library, prefix, calls, outputs, reserved_bytes); }
};

struct AppendWeights {
  static constexpr MessageKind kKind = MessageKind::AppendWeights;
  using Answer = Nothing;
  int64_t model = 0;
  Bytes piece;
  auto fields() { return std::tie(model, piece); }
};

struct FinishModel {
  static constexpr MessageKind kKind = MessageKind::FinishModel;
  using Answer = Nothing;
  int64_t model = 0;
  auto fields() { return std::tie(model); }
};

struct Tensors {
  std::vector<Bytes> tensors;
  std::string bad_index;            // of a whole run: in words, the first index from data that was out of range
  std::vector<Shape> shapes = {};   // of whole inputs, states and outputs
  std::vector<int64_t> sizes = {};  // after a run or a part of one: the value of each size variable
  bool is_skipped = false;          // the run did not make the call that was asked for
  auto fields() { return std::tie(tensors, bad_index, shapes, sizes, is_skipped); }
};

// Shapes that the model refuses change nothing but the state, if that is given.
struct SetInputs {
  static constexpr MessageKind kKind = MessageKind::SetInputs;
  using Answer = Nothing;
  int64_t model = 0;
  Tensors inputs;
  Tensors states;  // unless there are none, they replace the model's
  auto fields() { return std::tie(model, inputs, states); }
};

struct ResetModel {
  static constexpr MessageKind kKind = MessageKind::ResetModel;
  using Answer = Nothing;
  int64_t model = 0;
  auto fields() { return std::tie(model); }
};

// Of the requests that run a model, only this one advances its state.
struct RunModel {
  static constexpr MessageKind kKind = MessageKind::RunModel;
  using Answer = Tensors;
  int64_t model = 0;
  auto fields() { return std::tie(model); }
};

// Runs calls begin to end - 1, and gives the first `argument_bytes` of each of the last one's arguments.
struct RunCalls {
  static constexpr MessageKind kKind = MessageKind::RunCalls;
  using Answer = Tensors;
  int64_t model = 0;
  int64_t begin = 0;
  int64_t end = 0;
  std::vector<int64_t> argument_bytes;
  auto fields() { return std::tie(model, begin, end, argument_bytes); }
};

struct ModelTimes {
  std::vector<double> samples;
  std::vector<double> call_seconds;  // medians
  double contention = 0;
  auto fields() { return std::tie(samples, call_seconds, contention); }
};

// Runs once to warm the caches, and then for about `seconds`.
struct TimeModel {
  static constexpr MessageKind kKind = MessageKind::TimeModel;
  using Answer = ModelTimes;
  int64_t model = 0;
  double seconds = 0;
  auto fields() { return std::tie(model, seconds); }
};

// Traces runs for about `seconds`, and gives the one of median length.
struct TraceModel {
  static constexpr MessageKind kKind = MessageKind::TraceModel;
  using Answer = RunTrace;
  int64_t model = 0;
  double seconds = 0;
  auto fields() { return std::tie(model, seconds); }
};

// The machine

struct Rates {
  double flops = 0;
  double memory_bytes = 0;
  double cache_bytes = 0;
  auto fields() { return std::tie(flops, memory_bytes, cache_bytes); }
};

struct MeasureCeilings {
  static constexpr MessageKind kKind = MessageKind::MeasureCeilings;
  using Answer = Rates;
  Target target;
  auto fields() { return std::tie(target); }
};

}  // namespace tilesmith::message
