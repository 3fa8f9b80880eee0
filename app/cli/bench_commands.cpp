// The commands that time a whole model, and the machine that it would run on.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "inspect/narrow_types.h"
#include "inspect/units.h"
#include "interruption.h"
#include "measure/disturbance.h"
#include "opening.h"
#include "session/deployment.h"
#include "session/overview.h"
#include "substitutes.h"
#include "terminal.h"

namespace tilesmith::cli {
namespace {

constexpr double kBenchSeconds = 2;

std::string size_text(int64_t bytes) { return bytes_text(static_cast<double>(bytes)); }

Json json_of(const Ceilings& ceilings) {
  return {{"gflops", ceilings.flops_per_second / 1e9},
          {"memory_gb_per_second", ceilings.memory_bytes_per_second / 1e9},
          {"cache_gb_per_second", ceilings.cache_bytes_per_second / 1e9}};
}

std::string ceilings_text(const Ceilings& ceilings) {
  return fmt::format("{:.0f} GFLOP/s, {:.1f} GB/s from memory, {:.0f} GB/s from L2", ceilings.flops_per_second / 1e9,
                     ceilings.memory_bytes_per_second / 1e9, ceilings.cache_bytes_per_second / 1e9);
}

Json json_of(const std::vector<PeerResult>& peers, const Program& program) {
  Json list = Json::array();
  for (const PeerResult& peer : peers) {
    list.push_back({{"name", peer.record.name},
                    {"version", peer.record.version},
                    {"setting", peer.record.setting},
                    {"ms", peer.time.ms},
                    {"time", to_json(peer.time)},
                    {"ratio", peer.speedup ? Json(peer.speedup->value) : Json()},
                    {"ratio_low", peer.speedup ? Json(peer.speedup->low) : Json()},
                    {"ratio_high", peer.speedup ? Json(peer.speedup->high) : Json()},
                    {"matches", peer.record.matches},
                    {"may_saturate", peers_may_saturate(program)},
                    {"memory_bytes", peer.record.memory_bytes}});
  }
  return list;
}

// The first peer's.
Time peer_time(const BenchmarkResult& result, const KernelProfile& kernel) {
  return result.peers.empty() ? Time() : result.peers.front().time_of(kernel.key, kernel.weight);
}

Json json_of(const BenchmarkResult& result, const Program& program) {
  const StoredBenchmark& record = result.record;
  Json json{{"default_ms", result.default_time.ms},
            {"tuned_ms", result.time.ms},
            {"p50_ms", record.p50_ms},
            {"p99_ms", record.p99_ms},
            {"busy", record.busy},
            {"peers", json_of(result.peers, program)},
            {"default_time", to_json(result.default_time)},
            {"time", to_json(result.time)},
            {"speedup", to_json(result.speedup)},
            {"target", record.platform.target},
            {"threads", record.platform.threads}};
  if (!record.sizes.empty()) json["at"] = record.sizes;
  for (const BenchmarkResult& point : result.by_size) json["sizes"].push_back(json_of(point, program));
  return json;
}

Json json_of(const Profile& profile, const Ceilings& ceilings, const Program& program) {
  Json json = json_of(profile.whole, program);
  json.update({{"estimated_ms", profile.estimate.ms},
               {"drift", profile.drift},
               {"ceilings", json_of(ceilings)},
               {"kernels", Json::array()}});
  for (const KernelProfile& kernel : profile.kernels) {
    json["kernels"].push_back({{"key", kernel.key},
                               {"name", kernel.name},
                               {"weight", kernel.weight},
                               {"flops", static_cast<int64_t>(kernel.flops)},
                               {"bytes", kernel.bytes},
                               {"schedule", to_string(kernel.source)},
                               {"default_ms", kernel.default_time.ms},
                               {"tuned_ms", kernel.time.ms},
                               {"alone_ms", kernel.alone_time.ms},
                               {"time", to_json(kernel.time)},
                               {"speedup", to_json(kernel.speedup())},
                               {"roofline_gflops", kernel.roofline_gflops()}});
    json["kernels"].back().update(to_json(kernel.roofline));
    if (const Time peer = peer_time(profile.whole, kernel); peer.known()) json["kernels"].back()["peer_ms"] = peer.ms;
  }
  return json;
}

void print_kernels(const Profile& profile) {
  std::vector<KernelProfile> kernels = profile.kernels;
  const std::vector<PeerResult>& peers = profile.whole.peers;
  const auto total_ms = [](const KernelProfile& kernel) { return static_cast<double>(kernel.weight) * kernel.time.ms; };
  std::ranges::stable_sort(kernels, std::greater(), total_ms);
  double sum = 0;
  for (const KernelProfile& kernel : kernels) sum += total_ms(kernel);
  Table table({"kernel", ">weight", ">share", ">default", ">chosen", ">speed-up", ">alone", ">GFLOP/s", "limit",
               ">of limit", peers.empty() ? "" : ">" + peers.front().record.name});
  for (const KernelProfile& kernel : kernels) {
    const bool computes = kernel.flops > 0;
    table.add({kernel.name, fmt::to_string(kernel.weight),
               fmt::format("{:.1f}%", sum > 0 ? 100 * total_ms(kernel) / sum : 0), brief_text(kernel.default_time),
               brief_text(kernel.time), brief_text(kernel.speedup()), brief_text(kernel.alone_time),
               computes ? fmt::format("{:.1f}", gflops_per_second(kernel.flops, kernel.time.ms)) : "-",
               limit_text(kernel.roofline), share_text(kernel.roofline),
               peers.empty() ? "" : brief_text(peer_time(profile.whole, kernel))});
  }
  table.print();
}

void print_sizes(const BenchmarkResult& whole) {
  if (whole.by_size.empty()) return;
  Lines titles{"sizes", ">default", ">chosen", ">speed-up"};
  for (const PeerResult& peer : whole.peers) titles.insert(titles.end(), {">" + peer.record.name, ">over it", ""});
  Table table(titles);
  for (const BenchmarkResult& point : whole.by_size) {
    Lines cells{to_text(point.record.sizes), brief_text(point.default_time), brief_text(point.time),
                brief_text(point.speedup)};
    for (const PeerResult& peer : point.peers) {
      cells.insert(cells.end(),
                   {brief_text(peer.time), brief_text(peer.speedup), peer.record.matches ? "" : "DIFFERS"});
    }
    table.add(cells);
  }
  table.print();
  print_result(fmt::format("\nAt {}:", to_text(whole.record.sizes)));
}

void print_profile(const Profile& profile, const Ceilings& ceilings) {
  print_sizes(profile.whole);
  print_kernels(profile);
  print_result("");
  const BenchmarkResult& whole = profile.whole;
  Table table({"", ""});
  table.add({"Ceilings", ceilings_text(ceilings)});
  table.add({"Kernels alone", full_text(profile.estimate)});
  if (whole.speedup) table.add({"Default schedules", full_text(whole.default_time)});
  table.add({"The model", full_text(whole.time)});
  table.add({"p50, p99", fmt::format("{}, {}", time_text(whole.record.p50_ms), time_text(whole.record.p99_ms))});
  table.add({"Speed-up", whole.speedup ? full_text(whole.speedup) : "none: every schedule is the default"});
  for (const PeerResult& peer : whole.peers) {
    table.add({peer.title,
               fmt::format("{}; its outputs {}", full_text(peer.time), peer.record.matches ? "match" : "DIFFER")});
    table.add({"  Speed-up over it", full_text(peer.speedup)});
  }
  table.print();
}

int show_history(const Arguments& arguments, const Session& session, const ModelPtr& model) {
  const std::string schedules = model_overview(session, {model}).schedules_of(model->program);
  Json list = Json::array();
  Table table({"when", ">default", ">p50", ">p99", "speed-up", ""});
  for (const BenchmarkResult& result : benchmark_history(session, *model)) {
    list.push_back(json_of(result, model->program));
    list.back()["outdated"] = result.record.schedules != schedules;
    table.add({moment_text(result.time.when), brief_text(result.default_time), brief_text(result.time),
               time_text(result.record.p99_ms), result.speedup ? interval_text(result.speedup) : "-",
               caveat_of(result, schedules)});
  }
  if (arguments.json) {
    print_json({{"benchmarks", list}});
  } else if (list.empty()) {
    print_notice(arguments, fmt::format("The store has no benchmark of it for {}.", to_text(session.platform())));
  } else {
    table.print();
  }
  return 0;
}

}  // namespace

int bench_command(const Arguments& arguments) {
  const Session session(arguments.settings);
  const ModelPtr model = open_all(arguments).front();
  notice_missing_store(arguments);
  if (arguments.history) return show_history(arguments, session, model);
  LiveText live(arguments);
  live.draw({"Building and timing the model and its kernels."});
  const Interruption interruption;
  const double seconds = arguments.tuning.seconds.value_or(kBenchSeconds);
  const Profile profile =
      bench_model(session, *model, seconds, arguments.borrow, interruption.token(), arguments.peers);
  const Ceilings ceilings = machine_ceilings(session, interruption.token());
  live.draw({});

  explain_substitutes(arguments, *model, plan_export(session, *model, arguments.borrow));
  const auto untuned = std::ranges::count(profile.kernels, Selection::Source::Default, &KernelProfile::source);
  if (untuned > 0) {
    print_notice(arguments, fmt::format("{} of {} never tuned for {}.", untuned,
                                        counted(std::ssize(profile.kernels), "task"), to_text(session.platform())));
  }
  for (size_t i = 0; i < profile.whole.peers.size(); ++i) {
    const PeerResult& peer = profile.whole.peers[i];
    const auto matches = [i](const BenchmarkResult& point) { return point.peers[i].record.matches; };
    if (peer.record.matches && std::ranges::all_of(profile.whole.by_size, matches)) continue;
    if (has_int8_tasks(model->program)) {
      print_notice(arguments, fmt::format("The outputs differ from {}'s. {}", peer.title, kTiesSpread));
      continue;
    }
    print_message(fmt::format("The outputs differ from {}'s; `tilesmith check --against {}` finds where.", peer.title,
                              peer.record.name));
  }
  if (profile.whole.record.busy) print_notice(arguments, std::string(kBusyNotice));
  if (arguments.json) {
    print_json(json_of(profile, ceilings, model->program));
  } else {
    print_profile(profile, ceilings);
    if (!profile.whole.peers.empty() && peers_may_saturate(model->program)) print_result(kExactSums);
  }
  return 0;
}

int probe_command(const Arguments& arguments) {
  Lines commands = Session(arguments.settings).runner_commands();
  if (commands.empty()) commands.emplace_back();
  const Interruption interruption;
  Json list = Json::array();
  for (const std::string& command : commands) {
    RunnerInfo info = probe_runner(command, interruption.token());
    Target& target = info.target;
    if (arguments.settings.threads > 0) target.threads = arguments.settings.threads;
    const Ceilings ceilings = measure_ceilings(target, command, interruption.token());
    list.push_back({{"command", command},
                    {"host", info.host},
                    {"target", target.name()},
                    {"threads", target.threads},
                    {"round_trip_ms", info.round_trip_seconds * 1e3},
                    {"ceilings", json_of(ceilings)}});
    if (arguments.json) continue;
    print_result(command.empty() ? "This machine" : command);
    Table table({"", ""});
    table.add({"  Host", info.host});
    table.add({"  Target", fmt::format("{}, {}", target.name(), counted(target.threads, "thread"))});
    table.add({"  Caches", fmt::format("{}, {}, {}", size_text(target.l1_bytes), size_text(target.l2_bytes),
                                       size_text(target.l3_bytes))});
    table.add({"  Ceilings", ceilings_text(ceilings)});
    table.add({"  Round trip", time_text(info.round_trip_seconds * 1e3)});
    table.print();
  }
  if (arguments.json) print_json({{"runners", list}});
  return 0;
}

}  // namespace tilesmith::cli
