#include "deploy/loaded_model.h"

#include <fcntl.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/conversion.h"
#include "base/random_tensor.h"
#include "compute/evaluator.h"
#include "compute/rounding.h"
#include "deploy/staging.h"
#include "runner/statistics.h"
#include "runner/trial_data.h"
#include "runner/worker.h"

namespace tilesmith {
namespace {

constexpr size_t kWeightsPieceBytes = 1 << 20;
constexpr double kTurnSeconds = 0.1;
constexpr double kTurnAmongRivalsSeconds = 0.01;  // the machine's speed changes from one tenth of a second to the next
constexpr size_t kFewestTurns = 5;
constexpr int kCheckedPoints = 16;

// Generous enough for a small board, or an emulator.
double deadline_of(const Program& program) {
  double flops = 0;
  for (const Task& task : program.tasks) flops += task.dag.flops() * static_cast<double>(task.weight);
  return 60 + flops / 2e7;
}

bool holds_nan(const Tensor& tensor, ByteView bytes) {
  const int64_t size = element_count(tensor.shape);
  if (!is_float(tensor.dtype) || tensor.span_bytes() != size * byte_size(tensor.dtype)) return false;
  const TensorData wide = converted_floats({tensor.dtype, {size}, bytes, {}}, computed_in(tensor.dtype));
  const auto is_nan = [](auto value) { return std::isnan(value); };
  return wide.dtype() == DType::Float32 ? std::ranges::any_of(wide.values<float>(), is_nan)
                                        : std::ranges::any_of(wide.values<double>(), is_nan);
}

// `fetched` has each argument as it was after the call, except for those that are constant buffers.
std::string difference_in(const Program& program, const Call& call, const std::vector<Bytes>& fetched) {
  const Dag& dag = program.task(call.task).dag;
  const std::vector<TensorId> tensors = dag.arguments();
  std::vector<TensorData> constants;
  std::vector<const void*> inputs;
  std::vector<double> tolerances;
  for (size_t position = 0; position < tensors.size(); ++position) {
    const Tensor& tensor = dag.tensor(tensors[position]);
    const Buffer& buffer = program.buffer(call.arguments[position].buffer);
    tolerances.push_back(tensor.role == Role::Output
                             ? tolerance_for(tensor.dtype, fetched[position], allowed_rounding(dag, tensor.dtype))
                             : 0);
    if (buffer.kind == Buffer::Kind::Constant) {
      const int64_t start = call.arguments[position].offset * byte_size(buffer.dtype);
      inputs.push_back(constants.emplace_back(buffer.value()).bytes().data() + start);
    } else if (tensor.role != Role::Output) {
      if (holds_nan(tensor, fetched[position])) return {};  // random inputs have left the model's domain
      inputs.push_back(fetched[position].data());
    }
  }
  for (const OutputSample& sample : sample_outputs(dag, inputs, kCheckedPoints, 0)) {
    const DType dtype = dag.tensor(tensors[sample.argument]).dtype;
    if (!std::isfinite(to_double(dtype, sample.value))) continue;
    Bytes expected(byte_size(dtype));
    write_scalar(dtype, expected.data(), 0, sample.value);
    const ByteView actual =
        ByteView(fetched[sample.argument]).subspan(sample.offset * expected.size(), expected.size());
    std::string difference = first_difference(dtype, actual, expected, tolerances[sample.argument], sample.offset);
    if (!difference.empty()) return difference;
  }
  return {};
}

}  // namespace

LoadedModel::LoadedModel(const Program& program, const BuildOptions& options, Worker* runner, int number)
    : program_(program),
      options_(options),
      own_runner_(runner != nullptr ? nullptr : std::make_unique<Worker>(WorkerOptions{.command = options.runner})),
      runner_(runner != nullptr ? *runner : *own_runner_),
      number_(number),
      deadline_(deadline_of(program)) {}

LoadedModel::LoadedModel(const Program& program, const std::vector<Steps>& schedules, const BuildOptions& options)
    : LoadedModel(program, options, nullptr, 0) {
  const Descriptor weights = nameless_file();
  load(build_library(program, schedules, "model", weights.path(), options), weights.path());
}

LoadedModel::LoadedModel(const Program& program, const BuiltLibrary& library, const std::filesystem::path& weights_file,
                         const BuildOptions& options, Worker* runner, int number)
    : LoadedModel(program, options, runner, number) {
  load(library, weights_file);
}

LoadedModel::~LoadedModel() = default;

template <typename Request>
typename Request::Answer LoadedModel::ask(const Request& request, double seconds) {
  return runner_.call(request, deadline_ + seconds, options_.stop);
}

void LoadedModel::load(const BuiltLibrary& library, const std::filesystem::path& weights_file) {
  message::BeginModel begin{number_, library.shared_library, library.prefix, std::ssize(program_.calls)};
  for (const BufferId output : program_.outputs) begin.output_bytes.push_back(program_.buffer(output).bytes());
  const Target& runs_on = runner_.greet(options_.stop).target;
  if (runs_on.triple() != options_.target.triple()) {
    fail("code for {} cannot run on {}; give a --runner that can run it", options_.target.name(), runs_on.name());
  }
  ask(begin);
  const Descriptor file(open(weights_file.c_str(), O_RDONLY | O_CLOEXEC));
  for (message::AppendWeights append{number_};;) {
    append.piece.resize(kWeightsPieceBytes);
    const ssize_t count = file.is_open() ? read(file.number(), append.piece.data(), append.piece.size()) : -1;
    if (count < 0) fail("cannot read {}: {}", weights_file.string(), std::strerror(errno));
    if (count == 0) break;
    append.piece.resize(static_cast<size_t>(count));
    ask(append);
  }
  ask(message::FinishModel{number_});
}

void LoadedModel::set_inputs(const std::vector<TensorData>& inputs) {
  tilesmith::check(inputs.size() == program_.inputs.size(), "each input is given");
  message::SetInputs request{number_};
  for (const TensorData& input : inputs) {
    const Buffer& buffer = program_.buffer(program_.inputs[request.inputs.size()]);
    if (input.dtype() != buffer.dtype || input.size() != element_count(buffer.shape)) {
      fail("input '{}' must be {} {}, not {} {}", buffer.name, to_string(buffer.dtype), shape_text(buffer.shape),
           to_string(input.dtype()), shape_text(input.shape()));
    }
    request.inputs.push_back(to_bytes(input.bytes()));
  }
  ask(request);
  has_inputs_ = true;
}

std::vector<TensorData> LoadedModel::run(const std::vector<TensorData>& inputs) {
  set_inputs(inputs);
  auto [contents, fault] = ask(message::RunModel{number_});
  bad_index_ = std::move(fault);
  std::vector<TensorData> outputs;
  for (const BufferId id : program_.outputs) {
    outputs.emplace_back(program_.buffer(id).dtype, program_.buffer(id).shape, std::move(contents.at(outputs.size())));
  }
  return outputs;
}

ModelTiming LoadedModel::time(double seconds) { return time_alternately({this}, seconds).front(); }

ModelTiming LoadedModel::take_turn(double seconds) {
  if (!has_inputs_) set_inputs(random_inputs(program_, 0));
  message::ModelTimes times = ask(message::TimeModel{number_, seconds}, seconds + deadline_);
  tilesmith::check(times.call_seconds.size() == program_.calls.size(), "each call is timed");
  return {median(times.samples), std::move(times.samples), std::move(times.call_seconds), {}, {}, times.contention};
}

void LoadedModel::check() {
  // A value that is rounded or compared after a sum can differ by chance, but hardly twice on different inputs.
  std::map<TaskId, std::string> suspects = differing_tasks(0);
  if (suspects.empty()) return;
  for (const auto& [task, difference] : differing_tasks(1)) {
    if (suspects.contains(task)) fail("the library computes {} wrongly: {}", program_.task(task).name, difference);
  }
}

std::map<TaskId, std::string> LoadedModel::differing_tasks(uint64_t seed) {
  run(random_inputs(program_, seed));
  std::map<TaskId, std::string> differences;
  std::vector<bool> seen(program_.tasks.size());
  int64_t begin = 0, checked = 0;
  for (int64_t position = 0; position < std::ssize(program_.calls); ++position) {
    const Call& call = program_.calls[position];
    if (seen[call.task.index()]) continue;
    seen[call.task.index()] = true;
    const Dag& dag = program_.task(call.task).dag;
    message::RunCalls request{number_, std::exchange(begin, position + 1), position + 1};
    for (const TensorId tensor : dag.arguments()) {
      const Buffer& buffer = program_.buffer(call.arguments[request.argument_bytes.size()].buffer);
      request.argument_bytes.push_back(buffer.kind == Buffer::Kind::Constant ? 0 : dag.tensor(tensor).span_bytes());
    }
    const std::vector<Bytes> fetched = ask(request).tensors;
    tilesmith::check(std::ranges::equal(fetched, request.argument_bytes, {}, std::ranges::ssize),
                     "arguments are whole");
    if (std::string difference = difference_in(program_, call, fetched); !difference.empty()) {
      differences[call.task] = std::move(difference);
    }
    if (options_.progress) options_.progress("checking", ++checked, std::ssize(program_.tasks));
  }
  return differences;
}

std::vector<ModelTiming> time_alternately(const std::vector<LoadedModel*>& models, double seconds,
                                          const std::vector<RivalTurn>& rivals) {
  if (models.empty()) return {};
  // A rival in another process starts its turn with cold caches and sleeping threads, so it needs a long one.
  const double turn_seconds = std::min(models.size() > 1 && rivals.empty() ? kTurnAmongRivalsSeconds : kTurnSeconds,
                                       seconds / static_cast<double>(kFewestTurns * (models.size() + rivals.size())));
  std::vector<std::vector<ModelTiming>> turns(models.size());
  for (const Stopwatch spent; turns.front().size() < kFewestTurns || spent.seconds() < seconds;) {
    for (size_t model = 0; model < models.size(); ++model)
      turns[model].push_back(models[model]->take_turn(turn_seconds));
    for (const RivalTurn& rival : rivals) rival(turn_seconds);
  }
  std::vector<ModelTiming> timings;
  for (const std::vector<ModelTiming>& own : turns) {
    ModelTiming& timing = timings.emplace_back();
    for (const ModelTiming& turn : own) {
      timing.samples.insert(timing.samples.end(), turn.samples.begin(), turn.samples.end());
      timing.turns.push_back(turn.call_seconds);
      timing.turn_seconds.push_back(turn.seconds);
      timing.contention += turn.contention / static_cast<double>(own.size());
    }
    timing.seconds = median(timing.samples);
    for (size_t call = 0; call < own.front().call_seconds.size(); ++call) {
      std::vector<double> medians;
      for (const ModelTiming& turn : own) medians.push_back(turn.call_seconds[call]);
      timing.call_seconds.push_back(median(std::move(medians)));
    }
  }
  if (!rivals.empty()) timings.back().outputs = models.back()->run(random_inputs(models.back()->program_, 0));
  return timings;
}

std::vector<TensorData> random_inputs(const Program& program, uint64_t seed) {
  std::vector<TensorData> inputs;
  for (const BufferId id : program.inputs) {
    inputs.push_back(random_tensor(program.buffer(id).dtype, program.buffer(id).shape, seed * 1009 + inputs.size()));
  }
  return inputs;
}

}  // namespace tilesmith
