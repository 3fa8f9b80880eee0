#include "runner/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <optional>
#include <thread>

#include "base/error.h"
#include "runner/statistics.h"

namespace tilesmith {
namespace {

constexpr size_t kKeptMessageBytes = 600;
constexpr int kPollMilliseconds = 20;
// An answer that is nearly there is awaited after a stop request, since giving up costs the connection.
constexpr double kStopGraceSeconds = 0.25;
constexpr double kExitGraceSeconds = 0.15;
// Most commands end at once. srun first returns its allocation, which would stay held if it were killed.
constexpr int kTerminationMilliseconds = 5000;

// Not posix_spawn, which can leave the terminal only by starting a session. Linux gives each session its own share of
// the processors, so the command would escape `nice`.
pid_t spawn_shell(const std::string& command, const Descriptor& data, const Descriptor& errors) {
  const pid_t id = fork();
  if (id < 0) fail("cannot start {}: {}", command, std::strerror(errno));
  setpgid(id, id);  // in both processes, since either may run first
  if (id > 0) return id;

  ioctl(open("/dev/tty", O_RDONLY | O_CLOEXEC), TIOCNOTTY);
  dup2(data.number(), STDIN_FILENO);
  dup2(data.number(), STDOUT_FILENO);
  dup2(errors.number(), STDERR_FILENO);
  closefrom(STDERR_FILENO + 1);
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
  _exit(127);
}

}  // namespace

std::string shell_quoted(std::string_view text) {
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return word + "'";
}

std::string ending_of(int status) {
  return WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : fmt::format("exit status {}", WEXITSTATUS(status));
}

// A socket rather than pipes, because only a socket can be written without the risk of SIGPIPE.
Process::Process(const std::string& command) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) fail("cannot connect: {}", std::strerror(errno));
  socket_ = Descriptor(ends[0]);
  const Descriptor their_socket(ends[1]);
  if (pipe2(ends, O_CLOEXEC) != 0) fail("cannot make a pipe: {}", std::strerror(errno));
  errors_ = Descriptor(ends[0]);
  const Descriptor their_errors(ends[1]);
  fcntl(errors_.number(), F_SETFL, O_NONBLOCK);
  id_ = spawn_shell(command, their_socket, their_errors);
}

template <typename Move>
Process::Transfer Process::transfer(short event, size_t bytes, double patience, const std::stop_token& stop,
                                    Move move) {
  Stopwatch since_progress;
  std::optional<Stopwatch> since_stop;
  for (size_t done = 0; done < bytes;) {
    if (!since_stop && stop.stop_requested()) since_stop.emplace();
    if (since_stop && since_stop->seconds() > kStopGraceSeconds) return Transfer::Stopped;
    const ssize_t count = move(done);
    if (count > 0) {
      done += static_cast<size_t>(count);
      since_progress = {};
      continue;
    }
    if (count == 0 || (errno != EAGAIN && errno != EINTR)) return Transfer::Closed;
    if (since_progress.seconds() > patience) return Transfer::Silent;
    pollfd watched[] = {{socket_.number(), event, 0}, {errors_.number(), POLLIN, 0}};
    if (poll(watched, 2, kPollMilliseconds) > 0 && watched[1].revents != 0) collect_messages();
  }
  return Transfer::Done;
}

Process::Transfer Process::write(ByteView bytes, double patience, const std::stop_token& stop) {
  return transfer(POLLOUT, bytes.size(), patience, stop, [&](size_t done) {
    return send(socket_.number(), bytes.data() + done, bytes.size() - done, MSG_DONTWAIT | MSG_NOSIGNAL);
  });
}

Process::Transfer Process::read(std::span<std::byte> into, double patience, const std::stop_token& stop) {
  return transfer(POLLIN, into.size(), patience, stop, [&](size_t done) {
    return recv(socket_.number(), into.data() + done, into.size() - done, MSG_DONTWAIT);
  });
}

void Process::collect_messages() {
  if (!errors_.is_open()) return;
  char piece[1 << 16];
  const ssize_t count = ::read(errors_.number(), piece, sizeof piece);
  if (count == 0) errors_ = Descriptor();
  if (count > 0) messages_.append(piece, static_cast<size_t>(count));
  if (messages_.size() > kKeptMessageBytes) messages_.erase(0, messages_.size() - kKeptMessageBytes);
}

std::string Process::take_messages() {
  collect_messages();
  std::string line;
  for (const char letter : std::exchange(messages_, {})) {
    if (letter > ' ' && letter <= '~') {
      line += letter;
    } else if (!line.empty() && line.back() != ' ') {
      line += ' ';
    }
  }
  if (line.ends_with(' ')) line.pop_back();
  return line;
}

// Leaves it unreaped, so that its number cannot pass to another process before we signal its group.
bool Process::exits_within(double seconds) {
  for (const Stopwatch waited; waited.seconds() < seconds;) {
    siginfo_t state{};
    if (waitid(P_PID, static_cast<id_t>(id_), &state, WEXITED | WNOHANG | WNOWAIT) != 0 || state.si_pid != 0) {
      return true;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

void Process::signal(int number) const {
  if (id_ != 0) kill(-id_, number);
}

std::string Process::end() {
  if (id_ == 0) return {};
  socket_ = Descriptor();
  const bool by_itself = exits_within(kExitGraceSeconds);
  if (!by_itself) {
    kill(-id_, SIGTERM);
    // The shell may go before what it started. The pipe closes when they all have.
    pollfd hangup{errors_.number(), 0, 0};
    if (errors_.is_open()) poll(&hangup, 1, kTerminationMilliseconds);
  }
  kill(-id_, SIGKILL);
  int status = 0;
  while (waitpid(id_, &status, 0) < 0 && errno == EINTR) {
  }
  id_ = 0;
  return by_itself ? ending_of(status) : "";
}

}  // namespace tilesmith
