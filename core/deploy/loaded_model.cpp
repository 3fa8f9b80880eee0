#include "deploy/loaded_model.h"

#include <fcntl.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "base/random_tensor.h"
#include "compute/varying.h"
#include "deploy/call_check.h"
#include "deploy/size_survey.h"
#include "deploy/staging.h"
#include "runner/statistics.h"
#include "runner/worker.h"
#include "tasks/control_plan.h"
#include "tasks/sized_program.h"

namespace tilesmith {
namespace {

constexpr size_t kWeightsPieceBytes = 1 << 20;
constexpr double kTurnSeconds = 0.1;
constexpr double kTurnAmongRivalsSeconds = 0.01;  // the machine's speed changes from one tenth of a second to the next
constexpr size_t kFewestTurns = 5;
constexpr double kMostCheckedFlops = 3e10;
constexpr double kMostCheckedBytes = 256 << 20;
constexpr double kPatienceWithLoops = 10;  // seconds, in the place of a minute, where random values may never end one
constexpr uint64_t kSeedsOfStates = 1 << 20;  // so that they are none of the inputs'

// Generous enough for a small board, or an emulator.
double deadline_of(const Program& program) {
  double flops = 0;
  for (const Task& task : program.tasks) {
    // A loop that only data ends gets no time for its bounds, which would be as good as for ever.
    const bool is_open = program.control && program.control->may_not_end;
    flops += is_open ? task.dag.flops() * task.runs()
                     : at_bound(task.dag).flops() * std::max(static_cast<double>(task.weight), task.runs());
  }
  return 60 + flops / 2e7;
}

void require_sizes(const Program& program, const SizeValues& sizes) {
  if (program.variables.empty()) return;
  if (const Result<int> part = case_at(program, sizes); !part) fail("{}", part.reason());
}

// The positions of the calls that run. Unlike program_at(), it is quick enough to do between two turns.
std::vector<int64_t> calls_at(const Program& program, const SizeValues& given) {
  const SizeValues sizes = with_inner_sizes(program, given);
  const int part = program.variables.empty() ? 0 : *case_at(program, sizes);
  std::vector<int64_t> calls;
  for (int64_t position = 0; position < std::ssize(program.calls); ++position) {
    const Call& call = program.calls[position];
    if (call.size_case == part && times_called(program, call, sizes) > 0) calls.push_back(position);
  }
  return calls;
}

// Where data decides the sizes, a run may have taken another regime than the one that was guessed. Those are adjacent.
double seconds_in_any_regime(const Program& program, const std::vector<double>& seconds, int64_t position) {
  const Call& call = program.calls[position];
  const std::string& family = program.task(call.task).family;
  const auto is_sibling = [&](int64_t other) {
    if (!program.control || family.empty() || other < 0 || other >= std::ssize(program.calls)) return false;
    const Argument &own = call.arguments.back(), &theirs = program.calls[other].arguments.back();
    return program.task(program.calls[other].task).family == family && own.buffer == theirs.buffer &&
           own.start() == theirs.start();
  };
  double sum = seconds[position];
  for (const int step : {-1, 1}) {
    for (int64_t other = position + step; is_sibling(other); other += step) sum += seconds[other];
  }
  return sum;
}

// Whether a check at these sizes would take more than a few seconds.
bool is_large(const Program& program, const SizeValues& sizes) {
  double bytes = 0;
  const SizedProgram sized = program_at(program, sizes);
  for (const Task& task : sized.program.tasks) {
    if (task.weight == 0) continue;
    for (const TensorId id : task.dag.arguments()) {
      if (task.dag.tensor(id).role != Role::Constant) bytes += static_cast<double>(task.dag.tensor(id).span_bytes());
    }
  }
  return bytes > kMostCheckedBytes || flops_at(program, sizes) > kMostCheckedFlops;
}

// A mask that hides nothing, so that a decoder attends to all of its cache and its lengths agree with its shapes.
bool is_mask(const Program& program, const Buffer& input) {
  return (!program.variables.empty() || !program.states.empty()) && !is_float(input.dtype) &&
         input.name.find("mask") != std::string::npos;
}

TensorData ones(DType dtype, const Shape& shape) {
  Bytes bytes(element_count(shape) * byte_size(dtype));
  for (int64_t at = 0; at < element_count(shape); ++at) write_scalar(dtype, bytes.data(), at, make_scalar(dtype, 1));
  return {dtype, shape, std::move(bytes)};
}

void append(message::Tensors& list, const TensorData& tensor, const Shape& shape) {
  list.tensors.push_back(to_bytes(tensor.bytes()));
  list.shapes.push_back(shape);
}

}  // namespace

LoadedModel::LoadedModel(const Program& program, const BuildOptions& options, Worker* runner, int number)
    : program_(program),
      options_(options),
      own_runner_(runner != nullptr ? nullptr : std::make_unique<Worker>(WorkerOptions{.command = options.runner})),
      runner_(runner != nullptr ? *runner : *own_runner_),
      number_(number),
      deadline_(deadline_of(program)),
      sizes_(usual_sizes(program)) {}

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
  for (const BufferId output : program_.outputs) {
    begin.outputs.push_back({std::ssize(program_.buffer(output).shape), byte_size(program_.buffer(output).dtype)});
  }
  if (!program_.variables.empty() || program_.control) {
    begin.reserved_bytes =
        library.workspace_bytes + library.state_bytes + options_.target.threads * library.local_bytes;
  }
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

void LoadedModel::set_inputs(const std::vector<TensorData>& inputs, const std::vector<TensorData>& states) {
  tilesmith::check(inputs.size() == program_.inputs.size(), "each input is given");
  message::SetInputs request{number_};
  std::vector<std::string> given;
  for (const TensorData& input : inputs) {
    const Buffer& buffer = program_.buffer(program_.inputs[request.inputs.tensors.size()]);
    const bool varies = !is_fixed(buffer.dims());
    if (input.dtype() != buffer.dtype ||
        (varies ? input.shape().size() != buffer.shape.size() : input.size() != element_count(buffer.shape))) {
      fail("input '{}' must be {} {}, not {} {}", buffer.name, to_string(buffer.dtype), dims_text(buffer.dims()),
           to_string(input.dtype()), shape_text(input.shape()));
    }
    append(request.inputs, input, varies ? input.shape() : buffer.shape);
    if (varies) given.push_back(fmt::format("; '{}' is {}", buffer.name, shape_text(input.shape())));
  }
  for (const TensorData& state : states) append(request.states, state, state.shape());
  has_inputs_ = false;
  try {
    ask(request);
  } catch (const WorkerFault& fault) {
    if (fault.cause() != WorkerFault::Cause::Refused) throw;
    fail("{}{}", fault.what(), fmt::join(given, ""));
  }
  has_inputs_ = true;
  if (program_.states.empty() && !program_.variables.empty())
    sizes_ = *sizes_of_inputs(program_, request.inputs.shapes);
}

void LoadedModel::set_random_inputs(const SizeValues& sizes, uint64_t seed) {
  set_inputs(random_inputs(program_, seed, sizes), random_states(program_, seed, sizes));
  sizes_ = sizes;
}

void LoadedModel::set_sizes(const SizeValues& sizes, const std::vector<TensorData>& inputs) {
  const SizeValues wanted = sizes.empty() ? usual_sizes(program_) : sizes;
  require_sizes(program_, wanted);
  if (inputs.empty()) return set_random_inputs(wanted, 0);
  set_inputs(inputs, random_states(program_, 0, wanted));
  if (program_.variables.empty()) return;
  std::vector<Shape> shapes;
  for (const BufferId id : program_.inputs) {
    const Buffer& buffer = program_.buffer(id);
    shapes.push_back(is_fixed(buffer.dims()) ? buffer.shape : inputs[shapes.size()].shape());
  }
  sizes_ = *sizes_of_inputs(program_, shapes, wanted);
}

void LoadedModel::reset() {
  ask(message::ResetModel{number_});
  has_inputs_ &= program_.states.empty();
}

std::vector<TensorData> LoadedModel::run(const std::vector<TensorData>& inputs) {
  set_inputs(inputs);
  has_inputs_ = program_.states.empty();
  auto [contents, fault, shapes, sizes, is_skipped] = ask(message::RunModel{number_});
  last_sizes_ = std::move(sizes);
  bad_index_ = std::move(fault);
  std::vector<TensorData> outputs;
  for (const BufferId id : program_.outputs) {
    outputs.emplace_back(program_.buffer(id).dtype, shapes.at(outputs.size()), std::move(contents.at(outputs.size())));
  }
  return outputs;
}

ModelTiming LoadedModel::time(double seconds) { return time_alternately({this}, seconds).front(); }

RunTrace LoadedModel::trace(double seconds) {
  if (!has_inputs_) set_random_inputs(sizes_, 0);
  RunTrace trace = ask(message::TraceModel{number_, seconds}, seconds + 3 * deadline_);
  const std::vector<int64_t> calls = calls_at(program_, sizes_);
  std::erase_if(trace.spans, [&](const ThreadSpan& span) { return !std::ranges::binary_search(calls, span.call); });
  for (ThreadSpan& span : trace.spans) span.call = std::ranges::lower_bound(calls, span.call) - calls.begin();
  return trace;
}

ModelTiming LoadedModel::take_turn(double seconds) {
  if (!has_inputs_) set_random_inputs(sizes_, 0);
  message::ModelTimes times = ask(message::TimeModel{number_, seconds}, seconds + deadline_);
  tilesmith::check(times.call_seconds.size() == program_.calls.size(), "each call is timed");
  ModelTiming timing{
      .seconds = median(times.samples), .samples = std::move(times.samples), .contention = times.contention};
  for (const int64_t call : calls_at(program_, sizes_)) {
    timing.call_seconds.push_back(seconds_in_any_regime(program_, times.call_seconds, call));
  }
  return timing;
}

std::optional<std::string> LoadedModel::check() {
  if (program_.control) return check_walks();
  std::vector<bool> is_checked(program_.tasks.size());
  for (const SizeValues& sizes : telling_sizes(program_)) {
    bool reaches_more = false;
    for (const int64_t call : calls_at(program_, sizes)) {
      reaches_more |= !is_checked[program_.calls[call].task.index()];
      is_checked[program_.calls[call].task.index()] = true;
    }
    if (reaches_more || !is_large(program_, sizes)) check(sizes);
  }
  return std::nullopt;
}

std::optional<std::string> LoadedModel::check_walks() {
  const ControlPlan& plan = *program_.control;
  std::vector<SizeValues> points;
  if (!plan.sample.empty()) {
    std::vector<Shape> shapes;
    for (const TensorData& input : plan.sample) shapes.push_back(input.shape());
    if (const Result<SizeValues> sizes = sizes_of_inputs(program_, shapes)) points.push_back(*sizes);
  }
  if (plan.may_not_end) deadline_ -= 60 - kPatienceWithLoops;
  if (points.empty() || (!plan.may_not_end && !program_.variables.empty())) {
    for (const SizeValues& sizes : telling_sizes(program_)) {
      if (points.empty() || !is_large(program_, sizes)) points.push_back(sizes);
    }
  }
  std::optional<std::string> obstacle;
  bool is_checked = false;
  for (const SizeValues& sizes : points) {
    try {
      check(sizes);
      is_checked = true;
    } catch (const WorkerFault& fault) {
      const bool is_endless = fault.cause() == WorkerFault::Cause::TimedOut && plan.may_not_end;
      if (!is_endless && fault.cause() != WorkerFault::Cause::Refused) throw;
      if (!obstacle) obstacle = is_endless ? fmt::format("a loop did not end in {:.0f} s", deadline_) : fault.what();
      if (is_endless) break;
    }
  }
  return is_checked ? std::nullopt : obstacle;
}

void LoadedModel::check(const SizeValues& sizes) {
  const SizeValues wanted = sizes.empty() ? usual_sizes(program_) : sizes, before = sizes_;
  require_sizes(program_, wanted);
  // A value that is rounded or compared after a sum can differ by chance, but hardly twice on different inputs.
  const std::map<TaskId, std::string> suspects = differing_tasks(wanted, 0);
  for (const auto& [task, difference] : suspects.empty() ? suspects : differing_tasks(wanted, 1)) {
    if (!suspects.contains(task)) continue;
    fail("the library computes {} wrongly{}: {}", program_.task(task).name,
         wanted.empty() ? "" : " at " + sizes_text(program_, wanted), difference);
  }
  sizes_ = before;
  has_inputs_ = false;
  reset();
}

std::map<TaskId, std::string> LoadedModel::differing_tasks(const SizeValues& sizes, uint64_t seed) {
  if (program_.control) return differing_tasks_on_a_walk(sizes, seed);
  const SizedProgram sized = program_at(program_, sizes);
  const Program& program = sized.program;
  set_random_inputs(sizes, seed);
  ask(message::RunModel{number_});
  if (!program.states.empty()) set_random_inputs(sizes, seed);
  std::map<TaskId, std::string> differences;
  std::vector<bool> seen(program.tasks.size());
  const int64_t total = std::ranges::count_if(program.tasks, [](const Task& task) { return task.weight > 0; });
  int64_t begin = 0, checked = 0;
  for (int64_t position = 0; position < std::ssize(program.calls); ++position) {
    const Call& call = program.calls[position];
    if (seen[call.task.index()]) continue;
    seen[call.task.index()] = true;
    const int64_t end = sized.calls[position] + 1;
    std::string difference = difference_after(call, program.task(call.task).dag, std::exchange(begin, end), end);
    if (!difference.empty()) differences[call.task] = std::move(difference);
    if (options_.progress) options_.progress("checking", ++checked, total);
  }
  return differences;
}

// Only the run itself tells which calls it makes, and at which sizes. Each is checked in its first trip.
std::map<TaskId, std::string> LoadedModel::differing_tasks_on_a_walk(const SizeValues& sizes, uint64_t seed) {
  const bool has_sample = !program_.control->sample.empty();
  set_random_inputs(sizes, has_sample ? 0 : seed);
  ask(message::RunModel{number_});
  if (!program_.states.empty()) set_random_inputs(sizes, has_sample ? 0 : seed);
  const int size_case = *case_at(program_, sizes);
  std::map<TaskId, std::string> differences;
  std::vector<bool> seen(program_.tasks.size());
  for (int64_t position = 0, begin = 0; position < std::ssize(program_.calls); ++position) {
    const Call& call = program_.calls[position];
    if (call.size_case != size_case || seen[call.task.index()]) continue;
    const message::Tensors reached = ask(message::RunCalls{number_, std::exchange(begin, position + 1), position + 1});
    if (options_.progress) options_.progress("checking", position + 1, std::ssize(program_.calls));
    if (reached.is_skipped) continue;
    seen[call.task.index()] = true;
    Call now = call;
    for (Argument& argument : now.arguments) argument = {argument.buffer, argument.start().at(reached.sizes)};
    const Dag dag = fixed_at(program_.task(call.task).dag, sizes_for_task(program_, call, reached.sizes));
    std::string difference = difference_after(now, dag, position, position + 1);
    if (!difference.empty()) differences[call.task] = std::move(difference);
  }
  return differences;
}

std::string LoadedModel::difference_after(const Call& call, const Dag& dag, int64_t begin, int64_t end) {
  message::RunCalls request{number_, begin, end};
  for (const TensorId tensor : dag.arguments()) {
    const Buffer& buffer = program_.buffer(call.arguments[request.argument_bytes.size()].buffer);
    request.argument_bytes.push_back(buffer.kind == Buffer::Kind::Constant ? 0 : dag.tensor(tensor).span_bytes());
  }
  const std::vector<Bytes> fetched = ask(request).tensors;
  tilesmith::check(std::ranges::equal(fetched, request.argument_bytes, {}, std::ranges::ssize), "arguments are whole");
  return difference_in(program_, call, dag, fetched);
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
    const SizeValues& sizes = models[timings.size()]->sizes_;
    ModelTiming& timing = timings.emplace_back(ModelTiming{.sizes = sizes});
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
  if (!rivals.empty()) {
    LoadedModel& last = *models.back();
    if (!last.program_.states.empty()) last.set_random_inputs(last.sizes_, 0);
    timings.back().outputs = last.run(random_inputs(last.program_, 0, last.sizes_));
  }
  return timings;
}

std::vector<TensorData> random_inputs(const Program& program, uint64_t seed, const SizeValues& sizes) {
  const SizeValues values = sizes.empty() ? usual_sizes(program) : sizes;
  std::vector<TensorData> inputs;
  for (const BufferId id : program.inputs) {
    const Buffer& buffer = program.buffer(id);
    const Shape shape = shape_at(buffer.dims(), values);
    inputs.push_back(is_mask(program, buffer) ? ones(buffer.dtype, shape)
                                              : random_tensor(buffer.dtype, shape, seed * 1009 + inputs.size()));
  }
  const bool has_sample =
      seed == 0 && program.control &&
      std::ranges::equal(inputs, program.control->sample, {}, &TensorData::shape, &TensorData::shape);
  return has_sample ? program.control->sample : inputs;
}

std::vector<TensorData> random_states(const Program& program, uint64_t seed, const SizeValues& sizes) {
  const SizeValues values = sizes.empty() ? usual_sizes(program) : sizes;
  std::vector<TensorData> states;
  for (const ProgramState& state : program.states) {
    const Buffer& past = program.buffer(state.past);
    states.push_back(
        random_tensor(past.dtype, shape_at(past.dims(), values), kSeedsOfStates + seed * 1009 + states.size()));
  }
  return states;
}

}  // namespace tilesmith
