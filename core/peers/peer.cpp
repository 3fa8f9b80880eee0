#include "peers/peer.h"

#include <fmt/ranges.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/cancel.h"
#include "base/npy.h"

extern "C" const unsigned char ts_peer_worker[];
extern "C" const unsigned long ts_peer_worker_size;

namespace tilesmith {
namespace {

using nlohmann::json;
using namespace std::string_view_literals;

constexpr double kPatienceSeconds = 900;  // a large model takes minutes to load
constexpr double kStartingSeconds = 60;
constexpr std::string_view kGreeting = "\0tilesmith peer\0"sv;

std::string worker_command(const std::string& python) {
  const std::string_view script(reinterpret_cast<const char*>(ts_peer_worker), ts_peer_worker_size);
  return fmt::format("exec {} -c {}", shell_quoted(python), shell_quoted(script));
}

std::pair<std::vector<std::string>, std::vector<Bytes>> packed(const std::map<std::string, TensorData>& inputs) {
  std::pair<std::vector<std::string>, std::vector<Bytes>> lists;
  for (const auto& [name, value] : inputs) {
    lists.first.push_back(name);
    lists.second.push_back(to_npy(value));
  }
  return lists;
}

}  // namespace

std::string peer_title(std::string_view name) {
  std::vector<std::string_view> names;
  for (const PeerKind& kind : kPeerKinds) {
    if (kind.name == name) return std::string(kind.title);
    names.push_back(kind.name);
  }
  throw UserError(fmt::format("'{}' is not a runtime to compare with; there are {}", name, fmt::join(names, " and ")),
                  UserError::Kind::Usage);
}

Peer::Peer(const std::string& name, const std::string& python, std::stop_token stop)
    : name_(name),
      python_(python.empty() ? "python3" : python),
      stop_(std::move(stop)),
      process_(worker_command(python_)) {
  // A Python's own start-up files may print first.
  for (std::string heard; !heard.ends_with(kGreeting);) {
    char letter = 0;
    const Process::Transfer transfer =
        process_.read(std::as_writable_bytes(std::span(&letter, 1)), kStartingSeconds, stop_);
    throw_if_stopped(stop_);
    if (transfer != Process::Transfer::Done) {
      throw PeerMissing(fmt::format("{} does not start as Python 3.8 or later: {}", python_, process_.take_messages()));
    }
    heard += letter;
  }
  peer_title(name);
  const json greeting = ask({{"do", "greet"}, {"runtime", name}});
  greeting.at("version").get_to(version_);
  greeting.at("settings").get_to(settings_);
}

Peer::~Peer() { process_.signal(SIGCONT); }

void Peer::expect(Process::Transfer transfer) {
  throw_if_stopped(stop_);
  if (transfer == Process::Transfer::Done) return;
  const std::string messages = process_.take_messages();
  const std::string ending = process_.end();
  fail("{} {}{}{}", peer_title(name_), ending.empty() ? "stopped answering" : "ended with " + ending,
       messages.empty() ? "" : ": ", messages);
}

int64_t Peer::read_count() {
  int64_t count = 0;
  expect(process_.read(std::as_writable_bytes(std::span(&count, 1)), kPatienceSeconds, stop_));
  return count;
}

// `tensors` holds those of the request, and then those of the answer.
json Peer::ask(const json& request, std::vector<Bytes>* tensors) {
  std::vector<Bytes> pieces = tensors != nullptr ? std::move(*tensors) : std::vector<Bytes>();
  pieces.insert(pieces.begin(), to_bytes(as_byte_view(request.dump(-1, ' ', false, json::error_handler_t::replace))));
  const auto write_count = [&](int64_t count) {
    expect(process_.write(std::as_bytes(std::span(&count, 1)), kPatienceSeconds, stop_));
  };
  process_.signal(SIGCONT);
  write_count(std::ssize(pieces));
  for (const Bytes& piece : pieces) {
    write_count(std::ssize(piece));
    expect(process_.write(piece, kPatienceSeconds, stop_));
  }
  pieces.assign(static_cast<size_t>(read_count()), {});
  for (Bytes& piece : pieces) {
    piece.resize(static_cast<size_t>(read_count()));
    expect(process_.read(piece, kPatienceSeconds, stop_));
  }
  process_.signal(SIGSTOP);

  json answer = json::parse(as_text(pieces.at(0)));
  if (answer.value("missing", false)) {
    throw PeerMissing(fmt::format("{} cannot import {}: {}. Install it there, or choose another Python", python_, name_,
                                  answer["error"].get<std::string>()));
  }
  if (answer.contains("error"))
    fail("{} cannot run the model: {}", peer_title(name_), answer["error"].get<std::string>());
  if (tensors != nullptr)
    tensors->assign(std::make_move_iterator(pieces.begin() + 1), std::make_move_iterator(pieces.end()));
  return answer.at("value");
}

std::vector<std::string> Peer::load(const Loading& loading) {
  auto [names, tensors] = packed(loading.inputs);
  const json loaded = ask({{"do", "load"},
                           {"names", names},
                           {"path", loading.model.string()},
                           {"threads", loading.threads},
                           {"setting", loading.setting},
                           {"inner", loading.inner},
                           {"bfloat16", loading.bfloat16},
                           {"varying", loading.varying}},
                          &tensors);
  loaded.at("memory_bytes").get_to(memory_bytes_);
  return loaded.at("outputs");
}

void Peer::feed(const std::map<std::string, TensorData>& inputs) {
  auto [names, tensors] = packed(inputs);
  ask({{"do", "feed"}, {"names", names}}, &tensors);
}

std::vector<TensorData> Peer::run(const std::vector<std::string>& outputs) {
  std::vector<Bytes> files;
  ask({{"do", "run"}, {"names", outputs}}, &files);
  std::vector<TensorData> values;
  for (Bytes& file : files) values.push_back(parse_npy(std::exchange(file, {})));
  return values;
}

std::vector<double> Peer::time(double seconds) { return ask({{"do", "time"}, {"seconds", seconds}}); }

std::vector<PeerKernel> Peer::profile() {
  std::vector<PeerKernel> kernels;
  for (const json& kernel : ask({{"do", "profile"}})) kernels.push_back({kernel.at(0), kernel.at(1)});
  return kernels;
}

}  // namespace tilesmith
