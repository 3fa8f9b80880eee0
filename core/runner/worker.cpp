#include "runner/worker.h"

#include <dlfcn.h>

#include <cstring>

#include "base/cancel.h"
#include "base/files.h"
#include "runner/process.h"

namespace tilesmith {
namespace {

using Cause = WorkerFault::Cause;

// A worker reports its own overrun. This is how much longer we wait for that report.
constexpr double kReportSeconds = 2;
constexpr double kGreetingSeconds = 30;
constexpr double kQueueSeconds = 600;
constexpr int kMaxBannerBytes = 1 << 16;

}  // namespace

std::string worker_program(const std::string& program) {
  std::error_code ignored;
  std::filesystem::path path = program_folder() / program;
  // In a user's own program this code is part of PREFIX/lib/libtilesmith.so, and the workers are in PREFIX/bin.
  if (Dl_info code{}; !std::filesystem::exists(path, ignored) && dladdr(&kQueueSeconds, &code) != 0) {
    path = std::filesystem::path(code.dli_fname).parent_path() / "../bin" / program;
  }
  return shell_quoted(path.is_absolute() && std::filesystem::exists(path, ignored) ? path.string() : program);
}

Worker::Worker(WorkerOptions options) : options_(std::move(options)) {}

Worker::~Worker() = default;

const message::Greeting& Worker::greet(const std::stop_token& stop) {
  const bool may_queue = !process_ && options_.command.find("srun ") != std::string::npos;
  if (!process_) {
    process_ = std::make_unique<Process>(options_.command.empty() ? "exec " + worker_program(options_.program)
                                                                  : options_.command);
    heard_ = false;
  }
  try {
    greeting_ = ask(message::Hello{.memory_limit = options_.memory_limit},
                    options_.connect_seconds.value_or(may_queue ? kQueueSeconds : kGreetingSeconds), stop);
  } catch (const WorkerFault& refusal) {
    if (refusal.cause() != Cause::Refused) throw;
    drop(Cause::Lost, fmt::format("refused: {}", refusal.what()));
  }
  if (greeting_.program != options_.program) drop(Cause::Lost, fmt::format("is not a {}", options_.program));
  greeted_ = true;
  return greeting_;
}

void Worker::retire(const std::stop_token& stop) {
  if (!greeted_) return;
  ask(message::Retire{}, kGreetingSeconds, stop);
  forget_worker();
}

void Worker::disconnect() {
  if (process_) forget_worker();
  process_.reset();
}

Bytes Worker::exchange(MessageKind kind, ByteView payload, double deadline_seconds, const std::stop_token& stop) {
  throw_if_stopped(stop);
  const double patience = deadline_seconds + (kind == MessageKind::Hello ? 0 : kReportSeconds);
  const FrameHeader request = frame_header(kind, ++serial_, payload, deadline_seconds);
  Bytes frame = to_bytes(bytes_of(request));
  frame.insert(frame.end(), payload.begin(), payload.end());
  // A connection that has closed may still hold the reason, so reading reports that.
  if (const auto sent = process_->write(frame, patience, stop);
      sent == Process::Transfer::Stopped || sent == Process::Transfer::Silent) {
    if (sent == Process::Transfer::Silent) drop(Cause::Silent, fmt::format("took no input for {:.3g} s", patience));
    disconnect();
    throw Cancelled();
  }

  // A worker that died between requests leaves its successor to answer one that we have given up.
  FrameHeader answer = receive(frame, patience, stop);
  if (answer.serial != 0 && answer.serial == request.serial - 1) answer = receive(frame, patience, stop);

  if (answer.kind == MessageKind::Crashed || answer.kind == MessageKind::TimedOut) {
    forget_worker();
    if (answer.kind == MessageKind::Crashed) throw fault(Cause::Crashed, fmt::format("crashed ({})", as_text(frame)));
    throw fault(Cause::TimedOut, fmt::format("did not finish in {:.3g} s", deadline_seconds));
  }
  if (answer.serial != request.serial || answer.kind > MessageKind::Refused) drop(Cause::Lost, "sent rubbish");
  if (answer.kind == MessageKind::Refused) throw WorkerFault(Cause::Refused, std::string(as_text(frame)));
  return frame;
}

FrameHeader Worker::receive(Bytes& payload, double patience, const std::stop_token& stop) {
  FrameHeader header;
  const std::span<std::byte> window = std::as_writable_bytes(std::span(&header, 1));
  read(window, patience, stop);
  // A login script may print before the worker starts.
  for (int skipped = 0; !is_sound(header); ++skipped) {
    if (heard_ || skipped == kMaxBannerBytes) drop(Cause::Lost, "sent rubbish");
    std::memmove(window.data(), window.data() + 1, window.size() - 1);
    read(window.last(1), patience, stop);
  }
  heard_ = true;
  payload.resize(header.bytes);
  read(payload, patience, stop);
  if (!is_sound(header, payload)) drop(Cause::Lost, "sent rubbish");
  return header;
}

void Worker::read(std::span<std::byte> into, double patience, const std::stop_token& stop) {
  switch (process_->read(into, patience, stop)) {
    case Process::Transfer::Done: return;
    case Process::Transfer::Silent: drop(Cause::Silent, fmt::format("gave no answer in {:.3g} s", patience));
    case Process::Transfer::Stopped: disconnect(); throw Cancelled();
    case Process::Transfer::Closed: break;
  }
  const std::string ending = process_->end();
  drop(Cause::Lost, ending.empty() ? "closed its connection" : fmt::format("ended ({})", ending));
}

void Worker::forget_worker() {
  greeted_ = false;
  ++restarts_;
}

void Worker::drop(Cause cause, const std::string& what) {
  const WorkerFault reason = fault(cause, what);
  disconnect();
  throw reason;
}

WorkerFault Worker::fault(Cause cause, const std::string& what) {
  const std::string name = options_.command.empty() ? options_.program : fmt::format("'{}'", options_.command);
  const std::string messages = process_->take_messages();
  return {cause, fmt::format("{} {}{}{}", name, what, messages.empty() ? "" : ": ", messages)};
}

}  // namespace tilesmith
