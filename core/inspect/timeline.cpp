#include "inspect/timeline.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "inspect/node_names.h"
#include "inspect/totals.h"
#include "inspect/units.h"
#include "measure/disturbance.h"
#include "records/records.h"

namespace tilesmith {
namespace {

using Json = nlohmann::ordered_json;

std::vector<TimelineCall> calls_of(const Program& program, const ImportedModel* imported, const BuiltLibrary& library,
                                   const ModelTiming& timing, double when) {
  const std::vector<int> nodes =
      imported != nullptr ? main_nodes(program, *imported) : std::vector(program.calls.size(), -1);
  std::vector<TimelineCall> calls;
  for (size_t i = 0; i < program.calls.size(); ++i) {
    const Task& task = program.task(program.calls[i].task);
    TimelineCall& call = calls.emplace_back(TimelineCall{task.key, task.name, task.name});
    if (imported != nullptr && nodes[i] >= 0) {
      call.op = imported->graph.nodes.at(nodes[i]).op;
      call.node = shown_name(imported->graph, nodes[i]);
    }
    std::vector<double> turns_ms;
    for (const std::vector<double>& turn : timing.turns) turns_ms.push_back(1e3 * turn.at(i));
    call.time = measured_time(turns_ms, when);
    call.live_bytes = library.live_bytes.at(i);
  }
  return calls;
}

// A call lasts from the end of the one before it, so that the wait for its threads is its own.
void place_calls(Timeline& timeline) {
  for (const ThreadSpan& span : timeline.trace.spans) {
    if (span.call < 0 || span.call >= std::ssize(timeline.calls) || span.thread < 0 ||
        span.thread >= std::ssize(timeline.thread_use)) {
      fail("the runner traced another model");
    }
    double& end_ms = timeline.calls[span.call].end_ms;
    end_ms = std::max(end_ms, 1e3 * span.end);
    timeline.thread_use[span.thread] += 1e3 * (span.end - span.begin);
  }
  double now_ms = 0;
  for (TimelineCall& call : timeline.calls) {
    call.begin_ms = now_ms;
    now_ms = call.end_ms = std::max(call.end_ms, now_ms);
  }
  timeline.traced = measured_time({now_ms}, timeline.time.when);
  for (double& use : timeline.thread_use) use = now_ms > 0 ? use / now_ms : 0;
}

Json json_of(const std::vector<Total>& totals, bool with_depth) {
  Json list = Json::array();
  for (const Total& total : totals) {
    list.push_back(
        {{"name", total.name}, {"calls", total.calls.size()}, {"share", total.share}, {"time", to_json(total.time)}});
    if (with_depth) list.back()["depth"] = total.depth;
  }
  return list;
}

}  // namespace

Timeline make_timeline(const Program& program, const ImportedModel* imported, const BuiltLibrary& library, int threads,
                       const ModelTiming& timing, RunTrace trace) {
  std::vector<double> turns_ms;
  for (const double seconds : timing.turn_seconds) turns_ms.push_back(1e3 * seconds);
  Timeline timeline{.time = measured_time(turns_ms, unix_seconds()),
                    .busy = was_busy(timing),
                    .trace = std::move(trace),
                    .thread_use = std::vector<double>(threads)};
  timeline.calls = calls_of(program, imported, library, timing, timeline.time.when);
  place_calls(timeline);
  timeline.by_operator = totals_by_operator(timeline.calls, timing.turns);
  timeline.by_scope = totals_by_scope(timeline.calls, timing.turns);
  timeline.memory = {library.weights_bytes, library.workspace_bytes, library.peak_live_bytes,
                     threads * library.local_bytes};
  timeline.memory.state = library.state_bytes;
  for (const std::vector<BufferId>* ports : {&program.inputs, &program.outputs}) {
    for (const BufferId id : *ports) timeline.memory.callers += program.buffer(id).bytes();
  }
  return timeline;
}

std::string summary_text(const Timeline& timeline) {
  if (timeline.calls.empty()) return "The model has no calls.";
  const std::vector<double>& use = timeline.thread_use;
  return fmt::format("{} run took {}{}; untraced, a run takes {}. Its {} worked for {:.0f}% of it.",
                     timeline.sizes.empty() ? "This" : fmt::format("At {}, this", to_text(timeline.sizes)),
                     brief_text(timeline.traced),
                     timeline.trace.runs > 1 ? fmt::format(", the median of {}", timeline.trace.runs) : "",
                     brief_text(timeline.time), use.size() == 1 ? "thread" : fmt::format("{} threads", use.size()),
                     100 * std::reduce(use.begin(), use.end()) / static_cast<double>(use.size()));
}

std::string summary_text(const ModelMemory& memory) {
  const auto size = [](int64_t bytes) { return bytes_text(static_cast<double>(bytes)); };
  return fmt::format(
      "It needs {}: {} of weights, {}{} of workspace with at most {} in use, {} of the threads' scratch, and {} of "
      "inputs and outputs.",
      size(memory.total()), size(memory.weights), memory.state > 0 ? size(memory.state) + " of state when full, " : "",
      size(memory.workspace), size(memory.peak_live), size(memory.threads), size(memory.callers));
}

Json to_json(const Timeline& timeline) {
  Json calls = Json::array();
  for (const TimelineCall& call : timeline.calls) {
    calls.push_back({{"key", call.key},
                     {"name", call.name},
                     {"op", call.op},
                     {"node", call.node},
                     {"time", to_json(call.time)},
                     {"begin_ms", call.begin_ms},
                     {"end_ms", call.end_ms},
                     {"live_bytes", call.live_bytes}});
  }
  Json lanes = Json::array();
  for (const double use : timeline.thread_use) lanes.push_back({{"use", use}, {"spans", Json::array()}});
  for (const ThreadSpan& span : timeline.trace.spans) {
    lanes[span.thread]["spans"].push_back(
        {{"call", span.call}, {"phase", span.phase}, {"begin_ms", 1e3 * span.begin}, {"end_ms", 1e3 * span.end}});
  }
  const ModelMemory& memory = timeline.memory;
  return {{"time", to_json(timeline.time)},
          {"traced_ms", timeline.traced.ms},
          {"busy", timeline.busy},
          {"by_operator", json_of(timeline.by_operator, false)},
          {"by_scope", json_of(timeline.by_scope, true)},
          {"memory",
           {{"weights_bytes", memory.weights},
            {"workspace_bytes", memory.workspace},
            {"peak_live_bytes", memory.peak_live},
            {"threads_bytes", memory.threads},
            {"callers_bytes", memory.callers},
            {"state_bytes", memory.state}}},
          {"at", timeline.sizes},
          {"calls", calls},
          {"lanes", lanes}};
}

std::string trace_events(const Timeline& timeline) {
  Json events = Json::array();
  for (const ThreadSpan& span : timeline.trace.spans) {
    const TimelineCall& call = timeline.calls[span.call];
    events.push_back({{"name", call.name},
                      {"cat", call.op},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", span.thread + 1},
                      {"ts", 1e6 * span.begin},
                      {"dur", 1e6 * (span.end - span.begin)},
                      {"args", {{"node", call.node}, {"phase", span.phase + 1}}}});
  }
  for (const TimelineCall& call : timeline.calls) {
    events.push_back({{"name", "workspace"},
                      {"ph", "C"},
                      {"pid", 1},
                      {"ts", 1e3 * call.begin_ms},
                      {"args", {{"bytes", call.live_bytes}}}});
  }
  return Json{{"traceEvents", events}}.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace tilesmith
