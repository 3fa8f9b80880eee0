#include "runner/service.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

#include "base/error.h"
#include "runner/process.h"
#include "target/affinity.h"
#include "target/limits.h"
#include "target/topology.h"

namespace tilesmith {
namespace {

// The child's exit statuses, besides 0 for the end of its input. Any other is a crash.
constexpr int kRetired = 75;
constexpr int kGotRubbish = 76;

// The cap is on top of what is mapped already, which under a sanitizer is terabytes.
void limit_memory(int64_t bytes) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  if (bytes <= 0) bytes = usable_memory_bytes() / 2;
  std::ifstream statistics("/proc/self/statm");
  int64_t data_pages = 0;
  for (int field = 0; field < 6; ++field) statistics >> data_pages;
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_cur = std::min(limit.rlim_cur, static_cast<rlim_t>(data_pages * page + bytes));
  setrlimit(RLIMIT_DATA, &limit);
}

void set_alarm(uint32_t milliseconds) {
  const itimerval timer{{}, {milliseconds / 1000, milliseconds % 1000 * 1000}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

void exit_when_input_closes() {
  std::thread([] {
    pollfd input{STDIN_FILENO, POLLRDHUP, 0};
    while (poll(&input, 1, -1) <= 0) {
    }
    _exit(0);
  }).detach();
}

bool send(const Descriptor& output, MessageKind kind, uint32_t serial, ByteView payload) {
  Bytes frame = to_bytes(bytes_of(frame_header(kind, serial, payload)));
  frame.insert(frame.end(), payload.begin(), payload.end());
  return output.write_all(frame);
}

}  // namespace

message::Greeting local_greeting(const std::string& program) {
  message::Greeting greeting{.program = program, .target = host_target()};
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  greeting.host = greeting.machine = host;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> greeting.machine;
  const std::vector<int> cpus = allowed_cpus();
  greeting.cores.assign(cpus.begin(), cpus.end());
  greeting.counts = count_cpus(cpus);
  greeting.memory_bytes = usable_memory_bytes();
  return greeting;
}

Service::Service(message::Greeting greeting, const std::string& unfit) : program_(greeting.program) {
  on<message::Hello>([greeting = std::move(greeting), unfit](const message::Hello& hello) {
    if (hello.version != message::kProtocolVersion) {
      fail("it speaks protocol {}, not {}; install the same Tilesmith on both machines", message::kProtocolVersion,
           hello.version);
    }
    if (!unfit.empty()) throw UserError(unfit);
    limit_memory(hello.memory_limit);
    return greeting;
  });
}

int Service::main(int argument_count, char** arguments) const {
  const std::string_view option = argument_count == 2 ? arguments[1] : "";
  if (option == "--version") {
    fmt::print("{} {} (protocol {})\n", program_, TILESMITH_VERSION, message::kProtocolVersion);
    return 0;
  }
  if (argument_count == 1 && isatty(STDIN_FILENO) == 0) return supervise();
  const bool asked = option == "--help" || option == "-h";
  fmt::print(
      asked ? stdout : stderr,
      "usage: {} [--version]\nTilesmith starts this worker, and speaks to it on its standard input and output.\n",
      program_);
  return asked ? 0 : 2;
}

int Service::supervise() const {
  // Whatever a library prints goes to standard error, away from the answers.
  const Descriptor output(dup(STDOUT_FILENO));
  dup2(STDERR_FILENO, STDOUT_FILENO);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGALRM, SIG_DFL);
  std::signal(SIGCHLD, SIG_DFL);
  const rlimit no_core_files{};
  setrlimit(RLIMIT_CORE, &no_core_files);

  for (;;) {
    const pid_t child = fork();
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      exit_when_input_closes();
      _exit(serve(output));
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) {
      fmt::print(stderr, "cannot start a process: {}\n", std::strerror(errno));
      return 1;
    }
    const int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    if (code == kRetired) continue;
    if (code == 0 || code == kGotRubbish) return code == 0 ? 0 : 1;
    const bool overran = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
    if (!send(output, overran ? MessageKind::TimedOut : MessageKind::Crashed, 0, as_byte_view(ending_of(status))))
      return 0;
  }
}

int Service::serve(const Descriptor& output) const {
  const Descriptor input(dup(STDIN_FILENO));
  for (FrameHeader header; input.read_all(std::as_writable_bytes(std::span(&header, 1)));) {
    Bytes payload(is_sound(header) ? header.bytes : 0);
    if (!input.read_all(payload)) break;
    if (!is_sound(header) || !is_sound(header, payload)) {
      fmt::print(stderr, "{} got something other than a request\n", program_);
      return kGotRubbish;
    }
    if (header.kind == MessageKind::Retire) return send(output, MessageKind::Answer, header.serial, {}) ? kRetired : 0;

    MessageKind kind = MessageKind::Refused;
    set_alarm(header.deadline_ms);
    try {
      const auto handler = handlers_.find(header.kind);
      if (handler == handlers_.end()) fail("{} does not know this request", program_);
      payload = handler->second(payload);
      kind = MessageKind::Answer;
    } catch (const std::bad_alloc&) {
      payload = to_bytes(as_byte_view("out of memory"));
    } catch (const std::exception& error) {
      payload = to_bytes(as_byte_view(error.what()));
    }
    set_alarm(0);
    if (!send(output, kind, header.serial, payload)) break;
  }
  return 0;
}

}  // namespace tilesmith
