// mock_worker builder                   gives faulty_library(NAME) for a schedule that is one rewrite called NAME
// mock_worker runner CPU MACHINE MS     pretends to be that machine, and to take MS milliseconds over each trial
// mock_worker runner CPU MACHINE MS N   the same, but three times as slow after its Nth timing
// mock_worker relay N FAULT FILE        a real runner, except that it dies, hangs or garbles the Nth message. It
//                                       makes FILE when it does, and behaves if FILE is there
#include <chrono>
#include <climits>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/hash.h"
#include "mocks/mocks.h"
#include "runner/process.h"
#include "runner/service.h"
#include "runner/worker.h"

namespace tilesmith {
namespace {

using namespace message;

Service builder() {
  Service service(local_greeting(kBuilderProgram));
  service.on<BuildTrial>([](const BuildTrial& request) {
    const auto steps = nlohmann::json::parse(request.steps);
    const std::string name = steps.size() == 1 ? steps[0].value("algorithm", "") : digest(request.steps).substr(0, 16);
    if (name == "builder crashes") std::raise(SIGILL);
    if (name == "builder refuses") fail("no such algorithm");
    while (name == "builder hangs") pause();
    for (std::vector<Bytes> hoard; name == "builder eats memory";) hoard.emplace_back(1 << 20);
    return testing::faulty_library(name);
  });
  return service;
}

Service simulated_runner(const std::string& cpu, const std::string& machine, int milliseconds, int fast_timings) {
  Target target = parse_target(cpu);
  target.threads = 2;
  Service service({kRunnerProgram, machine, machine, {0, 1}, target, {.cpus = 2, .cores = 1}});
  service.on<SetTask>([](const SetTask&) { return Verdict{}; });
  service.on<MeasureCeilings>([](const MeasureCeilings&) { return Rates{1e13, 1e11, 1e12}; });
  service.on<TimeKernels>([=, count = std::make_shared<int>()](const TimeKernels& request) {
    const double slowdown = ++*count > fast_timings ? 3 : 1;
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    Timings timings;
    for (const std::string& code : request.codes) {
      const double seconds = 1e-3 + 1e-6 * static_cast<double>(std::hash<std::string>()(code) % 1000);
      timings.kernels.push_back({"", std::vector<double>(request.rounds, slowdown * seconds)});
    }
    return timings;
  });
  return service;
}

// `read` fills a span, and says whether it could.
template <typename Read>
Bytes read_frame(Read read) {
  FrameHeader header;
  if (!read(std::as_writable_bytes(std::span(&header, 1)))) _exit(0);
  Bytes frame = to_bytes(bytes_of(header));
  frame.resize(sizeof header + header.bytes);
  if (!read(std::span(frame).subspan(sizeof header))) _exit(0);
  return frame;
}

[[noreturn]] void relay(int faulty_message, const std::string& fault, const std::filesystem::path& witness) {
  const Descriptor input(STDIN_FILENO), output(STDOUT_FILENO);
  Process runner("exec " + worker_program(kRunnerProgram));
  for (int number = 1;; ++number) {
    const bool is_request = number % 2 == 1;
    Bytes frame = read_frame([&](std::span<std::byte> into) {
      return is_request ? input.read_all(into) : runner.read(into, 600, {}) == Process::Transfer::Done;
    });
    if (number == faulty_message && !std::filesystem::exists(witness)) {
      std::ofstream(witness) << fault;
      if (fault == "dies") std::raise(SIGKILL);
      while (fault == "hangs") pause();
      frame.back() ^= std::byte{0x10};
    }
    if (is_request ? runner.write(frame, 600, {}) != Process::Transfer::Done : !output.write_all(frame)) _exit(0);
  }
}

}  // namespace
}  // namespace tilesmith

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.at(0) == "builder") return tilesmith::builder().main(1, argv);
  if (words[0] == "runner") {
    const int fast_timings = words.size() > 4 ? stoi(words[4]) : INT_MAX;
    return tilesmith::simulated_runner(words.at(1), words.at(2), stoi(words.at(3)), fast_timings).main(1, argv);
  }
  tilesmith::relay(stoi(words.at(1)), words.at(2), words.at(3));
}
