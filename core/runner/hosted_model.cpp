#include "runner/hosted_model.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "runner/contention.h"
#include "runner/statistics.h"
#include "runtime/status.h"
#include "runtime/trace.h"

namespace tilesmith {
namespace {

constexpr size_t kMaxTimedRuns = 500;
constexpr size_t kMaxTracedRuns = 31;
constexpr double kLongestWarmingSeconds = 0.04;  // a longer run gains too little from the caches that one more leaves
// Where data decides an output's size, most of its room is never used. More than this is only reserved.
constexpr int64_t kMostPoisonedBytes = 256 << 20;
constexpr int kPipeBytes = 1 << 20;

template <typename List>
auto pointers_to(List& lists) {
  std::vector<decltype(lists[0].data())> pointers;
  for (auto& list : lists) pointers.push_back(list.data());
  return pointers;
}

}  // namespace

HostedModel::HostedModel(const message::BeginModel& request)
    : library_(request.library),
      prefix_(request.prefix),
      calls_(static_cast<size_t>(request.calls)),
      output_forms_(request.outputs),
      allowance_(request.reserved_bytes),
      outputs_(request.outputs.size()),
      output_pointers_(request.outputs.size()) {
  const auto create = reinterpret_cast<int (*)(const char*, int, void**)>(library_.symbol(prefix_ + "_create"));
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail("cannot make a pipe: {}", std::strerror(errno));
  weights_ = Descriptor(ends[1]);
  fcntl(ends[1], F_SETPIPE_SZ, kPipeBytes);
  creation_ = std::async(std::launch::async, [this, create, number = ends[0]] {
    const Descriptor source(number);
    return create(source.path().c_str(), 0, &model_);
  });
}

HostedModel::~HostedModel() {
  weights_ = Descriptor();
  if (creation_.valid()) creation_.wait();
  if (model_ != nullptr) reinterpret_cast<void (*)(void*)>(library_.symbol(prefix_ + "_destroy"))(model_);
}

void HostedModel::append_weights(ByteView piece) {
  if (!weights_.write_all(piece)) finish();  // the library has stopped reading, and will say why
}

void HostedModel::finish() {
  weights_ = Descriptor();
  if (creation_.valid()) expect_success(creation_.get());
}

template <typename... Rest>
void HostedModel::invoke(const char* name, Rest... rest) {
  const int status = reinterpret_cast<int (*)(void*, Rest...)>(library_.symbol(prefix_ + name))(model_, rest...);
  if (status != TS_BAD_INDEX) expect_success(status);  // random inputs give that, and the outputs are written
}

template <typename... Rest>
void HostedModel::call(const char* name, Rest... rest) {
  invoke(name, input_pointers_.data(), output_pointers_.data(), rest...);
}

void HostedModel::expect_success(int status) const {
  if (status == TS_OK) return;
  const char* text = reinterpret_cast<const char* (*)(int)>(library_.symbol(prefix_ + "_status_text"))(status);
  if (status != TS_BAD_SIZE && status != TS_STATE_FULL && status != TS_OVER_BOUND) fail("{}", text);
  const char* reason = reinterpret_cast<const char* (*)(void*)>(library_.symbol(prefix_ + "_bad_sizes"))(model_);
  fail("{} (status {}): {}", text, status, reason);
}

void HostedModel::set_inputs(const message::SetInputs& request) {
  if (!request.states.tensors.empty()) {
    invoke("_set_state", pointers_to(request.states.tensors).data(), pointers_to(request.states.shapes).data());
  }
  std::vector<Shape> shapes;
  for (const message::OutputForm& form : output_forms_) shapes.emplace_back(form.rank);
  invoke("_output_shapes", pointers_to(request.inputs.shapes).data(), pointers_to(shapes).data());
  invoke("_set_shapes", pointers_to(request.inputs.shapes).data());
  if (input_shapes_ != request.inputs.shapes) last_run_seconds_ = 0;  // new sizes touch new pages
  input_shapes_ = request.inputs.shapes;
  output_shapes_ = std::move(shapes);
  for (size_t output = 0; output < outputs_.size(); ++output) {
    const int64_t bytes = element_count(output_shapes_[output]) * output_forms_[output].element_bytes;
    bytes > kMostPoisonedBytes ? outputs_[output].reserve(bytes) : outputs_[output].resize(bytes);
    output_pointers_[output] = outputs_[output].data();
  }
  inputs_.clear();
  input_pointers_.clear();
  for (const Bytes& input : request.inputs.tensors) {
    GuardedBuffer& buffer = inputs_.emplace_back(std::ssize(input));
    std::ranges::copy(input, buffer.data());
    buffer.set_read_only(true);
    input_pointers_.push_back(buffer.data());
  }
}

std::vector<int64_t> HostedModel::last_sizes() const {
  const int64_t* values = nullptr;
  const int64_t count =
      reinterpret_cast<int64_t (*)(void*, const int64_t**)>(library_.symbol(prefix_ + "_last_sizes"))(model_, &values);
  return {values, values + count};
}

void HostedModel::reset() { invoke("_reset"); }

message::Tensors HostedModel::run() {
  for (GuardedBuffer& output : outputs_) {
    if (std::ssize(output.bytes()) <= kMostPoisonedBytes) output.poison();
  }
  message::Tensors result{.shapes = output_shapes_};
  invoke("_run_shaped", input_pointers_.data(), pointers_to(input_shapes_).data(), output_pointers_.data(),
         pointers_to(result.shapes).data());
  int64_t index = 0;
  const auto bad_index = reinterpret_cast<const char* (*)(void*, int64_t*)>(library_.symbol(prefix_ + "_bad_index"));
  if (const char* rule = bad_index(model_, &index)) result.bad_index = fmt::format("{}, but is given {}", rule, index);
  for (const GuardedBuffer& output : outputs_) {
    if (output.underrun()) fail("the library wrote before the start of an output");
    const size_t number = result.tensors.size();
    const int64_t bytes = element_count(result.shapes[number]) * output_forms_[number].element_bytes;
    if (bytes > std::ssize(output.bytes())) fail("the library gave an output more elements than it said it could");
    result.tensors.push_back(to_bytes(output.bytes().first(bytes)));
  }
  result.sizes = last_sizes();
  return result;
}

message::Tensors HostedModel::run_calls(const message::RunCalls& request) {
  void* const* arguments = nullptr;
  call("_run_part", request.begin, request.end, &arguments);
  if (arguments == nullptr) return {.is_skipped = true};
  message::Tensors result{.sizes = last_sizes()};
  for (const int64_t bytes : request.argument_bytes) {
    const auto* data = static_cast<const std::byte*>(*arguments++);
    result.tensors.push_back(data == nullptr ? Bytes(bytes) : Bytes(data, data + bytes));
  }
  return result;
}

message::ModelTimes HostedModel::time(double seconds) {
  const ContentionMeter contention;
  const Stopwatch spent;
  std::vector<double> one_run(calls_ + 1);
  if (last_run_seconds_ < kLongestWarmingSeconds) call("_profile", one_run.data());
  message::ModelTimes times;
  std::vector<std::vector<double>> by_call(calls_);
  do {
    const Stopwatch run;
    call("_profile", one_run.data());
    times.samples.push_back(run.seconds());
    for (size_t position = 0; position < calls_; ++position) by_call[position].push_back(one_run[position]);
  } while (spent.seconds() < seconds && times.samples.size() < kMaxTimedRuns);
  times.contention = contention.share();
  last_run_seconds_ = times.samples.back();
  for (std::vector<double>& samples : by_call) times.call_seconds.push_back(median(std::move(samples)));
  return times;
}

RunTrace HostedModel::trace(double seconds) {
  using Spans = std::vector<ThreadSpan>;
  const ts_span_function note = [](void* spans, long thread, long call, long phase, double begin, double end) {
    static_cast<Spans*>(spans)->push_back({thread, call, phase, begin, end});
  };
  std::vector<Spans> runs;
  std::vector<double> unused(calls_ + 1);
  for (const Stopwatch spent; runs.size() % 2 == 0 || (spent.seconds() < seconds && runs.size() < kMaxTracedRuns);) {
    call("_profile", unused.data());  // wakes the threads
    call("_trace", note, static_cast<void*>(&runs.emplace_back()));
  }
  std::ranges::sort(runs, {}, [](const Spans& spans) {
    return spans.empty() ? 0 : std::ranges::max(spans, {}, &ThreadSpan::end).end;
  });
  return {std::move(runs[runs.size() / 2]), std::ssize(runs)};
}

}  // namespace tilesmith
