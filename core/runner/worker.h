// Our end of the connection to a builder or a runner, here or on another machine.
#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "base/error.h"
#include "runner/messages.h"

namespace tilesmith {

class Process;

inline const std::string kRunnerProgram = "tilesmith-runner";
inline const std::string kBuilderProgram = "tilesmith-builder";

// The word that names one of those in a shell command: the one beside this executable, or else the one on the PATH.
std::string worker_program(const std::string& program);

class WorkerFault : public UserError {
 public:
  enum class Cause {
    Refused,   // the worker lives on
    Crashed,   // while it worked on the request; the connection holds
    TimedOut,  // likewise
    Lost,      // the connection closed, or carried rubbish
    Silent,    // the connection carried nothing
  };

  WorkerFault(Cause cause, const std::string& message) : UserError(message), cause_(cause) {}
  Cause cause() const { return cause_; }
  bool ends_connection() const { return cause_ == Cause::Lost || cause_ == Cause::Silent; }

 private:
  Cause cause_;
};

struct WorkerOptions {
  std::string program = kRunnerProgram;
  std::string command;  // shell text; if empty, `program` runs here
  int64_t memory_limit = 0;
  // By default 30 seconds, or 10 minutes for an srun command, which may wait in a queue.
  std::optional<double> connect_seconds;
};

// For one thread at a time. Every member throws WorkerFault, or Cancelled on a stop request. After either it can be
// used again, and starts a fresh worker if it must.
class Worker {
 public:
  explicit Worker(WorkerOptions options);
  ~Worker();

  // Starts the worker, or makes sure that it still answers.
  const message::Greeting& greet(const std::stop_token& stop);

  template <typename Request>
  typename Request::Answer call(const Request& request, double deadline_seconds, const std::stop_token& stop) {
    if (!greeted_) greet(stop);
    return ask(request, deadline_seconds, stop);
  }

  // Replaces the worker by a fresh one, without a new connection.
  void retire(const std::stop_token& stop);
  void disconnect();

  const message::Greeting& last_greeting() const { return greeting_; }
  bool connected() const { return process_ != nullptr; }
  // Counts the workers that have ended, each taking with it all that it was sent.
  int64_t restarts() const { return restarts_; }

 private:
  template <typename Request>
  typename Request::Answer ask(const Request& request, double deadline_seconds, const std::stop_token& stop) {
    const Bytes answer = exchange(Request::kKind, encode(request), deadline_seconds, stop);
    try {
      return decode<typename Request::Answer>(answer);
    } catch (const UserError&) {
      drop(WorkerFault::Cause::Lost, "sent rubbish");
    }
  }

  Bytes exchange(MessageKind kind, ByteView payload, double deadline_seconds, const std::stop_token& stop);
  FrameHeader receive(Bytes& payload, double patience, const std::stop_token& stop);
  void read(std::span<std::byte> into, double patience, const std::stop_token& stop);
  void forget_worker();
  [[noreturn]] void drop(WorkerFault::Cause cause, const std::string& what);
  WorkerFault fault(WorkerFault::Cause cause, const std::string& what);

  WorkerOptions options_;
  std::unique_ptr<Process> process_;
  message::Greeting greeting_;
  bool heard_ = false;  // whether this connection has carried a frame
  bool greeted_ = false;
  uint32_t serial_ = 0;
  int64_t restarts_ = 0;
};

}  // namespace tilesmith
