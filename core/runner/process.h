// A shell command whose standard input and output are ours, and whose last messages are kept.
#pragma once

#include <sys/types.h>

#include <span>
#include <stop_token>
#include <string>

#include "runner/descriptor.h"

namespace tilesmith {

// `text` as one word of a shell command.
std::string shell_quoted(std::string_view text);

// A status from waitpid(), in words.
std::string ending_of(int status);

class Process {
 public:
  enum class Transfer { Done, Closed, Silent, Stopped };

  // It has a process group of its own, so Ctrl-C reaches only us, and no terminal, so ssh fails rather than asks.
  // Throws UserError if it cannot be started.
  explicit Process(const std::string& command);
  ~Process() { end(); }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // Each gives up after `patience` seconds without progress, or a moment after a stop request.
  Transfer write(ByteView bytes, double patience, const std::stop_token& stop);
  Transfer read(std::span<std::byte> into, double patience, const std::stop_token& stop);

  // The end of what it has written to standard error since the last call, on one line.
  std::string take_messages();

  // To it and all that it started, unless it has been ended.
  void signal(int number) const;

  // Ends it and all that it started. Returns how it ended, unless that was our doing.
  std::string end();

 private:
  template <typename Move>
  Transfer transfer(short event, size_t bytes, double patience, const std::stop_token& stop, Move move);
  void collect_messages();
  bool exits_within(double seconds);

  pid_t id_ = 0;
  Descriptor socket_;
  Descriptor errors_;
  std::string messages_;
};

}  // namespace tilesmith
