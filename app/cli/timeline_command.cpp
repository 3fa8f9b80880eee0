#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "commands.h"
#include "inspect/units.h"
#include "interruption.h"
#include "measure/disturbance.h"
#include "opening.h"
#include "session/tracing.h"
#include "terminal.h"

namespace tilesmith::cli {
namespace {

constexpr double kSeconds = 1;
constexpr size_t kMostScopes = 24;
constexpr size_t kMargin = 24;  // for a lane's name and its share
constexpr size_t kWidestLane = 96;

// An operator's mark in the lanes, by its place among the totals.
char mark_of(size_t rank) { return rank < 26 ? static_cast<char>('A' + rank) : '*'; }

// Each column shows what the thread does at its middle.
void print_lanes(const Timeline& timeline) {
  const size_t width = std::clamp(LiveText::columns(), kMargin + 20, kMargin + kWidestLane) - kMargin;
  const auto paint = [&](std::string& lane, double begin_ms, double end_ms, char mark) {
    const auto column = [&](double ms) {
      return static_cast<size_t>(std::lround(ms / timeline.traced.ms * static_cast<double>(width)));
    };
    for (size_t at = column(begin_ms); at < std::min(column(end_ms), width); ++at) lane[at] = mark;
  };
  std::string marks(timeline.calls.size(), ' ');
  for (size_t rank = 0; rank < timeline.by_operator.size(); ++rank) {
    for (const int call : timeline.by_operator[rank].calls) marks[call] = mark_of(rank);
  }
  Lines lanes(timeline.thread_use.size(), std::string(width, '.'));
  for (const ThreadSpan& span : timeline.trace.spans) {
    paint(lanes[span.thread], 1e3 * span.begin, 1e3 * span.end, marks[span.call]);
  }
  const int64_t peak = std::max<int64_t>(timeline.memory.peak_live, 1);
  std::string memory(width, '0');
  for (const TimelineCall& call : timeline.calls) {
    paint(memory, call.begin_ms, call.end_ms, static_cast<char>('0' + ceil_div(9 * call.live_bytes, peak)));
  }
  Table table({"", "", ">"});
  for (size_t thread = 0; thread < lanes.size(); ++thread) {
    table.add({fmt::format("thread {}", thread + 1), lanes[thread],
               fmt::format("{:.0f}%", 100 * timeline.thread_use[thread])});
  }
  table.add({"workspace", memory, ""});
  table.print();
  print_result(
      fmt::format("A letter is an operator below, and a dot is a wait. The workspace goes from 0 to 9, which is {}.\n",
                  bytes_text(static_cast<double>(timeline.memory.peak_live))));
}

Lines cells_of(std::string name, const Total& total) {
  return {std::move(name), fmt::to_string(total.calls.size()), fmt::format("{:.1f}%", 100 * total.share),
          brief_text(total.time)};
}

// As many whole levels as fit, and at least one.
int deepest_shown(const std::vector<Total>& scopes) {
  std::vector<int> depths;
  for (const Total& total : scopes) depths.push_back(total.depth);
  std::ranges::sort(depths);
  return depths.size() <= kMostScopes ? INT32_MAX : std::max(depths[kMostScopes] - 1, 0);
}

void print_totals(const Timeline& timeline, bool all) {
  Table operators({"operator", ">calls", ">share", ">time"});
  for (size_t rank = 0; const Total& total : timeline.by_operator) {
    operators.add(cells_of(fmt::format("{} {}", mark_of(rank++), total.name), total));
  }
  operators.print();
  if (timeline.by_scope.empty()) return;
  const int deepest = all ? INT32_MAX : deepest_shown(timeline.by_scope);
  Table scopes({"scope", ">calls", ">share", ">time"});
  int64_t hidden = 0;
  for (const Total& total : timeline.by_scope) {
    if (total.depth > deepest) {
      ++hidden;
    } else {
      scopes.add(cells_of(std::string(2 * static_cast<size_t>(total.depth), ' ') + total.short_name(), total));
    }
  }
  print_result("");
  scopes.print();
  if (hidden > 0) print_result(fmt::format("--all adds {} inside these.", counted(hidden, "scope")));
}

}  // namespace

int timeline_command(const Arguments& arguments) {
  const Session session(arguments.settings);
  const ModelPtr model = open_all(arguments).front();
  notice_missing_store(arguments);
  LiveText live(arguments);
  const Interruption interruption;
  const Timeline timeline = trace_model(
      session, *model, arguments.tuning.seconds.value_or(kSeconds), interruption.token(),
      [&](std::string_view activity, int64_t done, int64_t total) { live.draw_progress(activity, done, total); });
  live.draw({});
  if (!arguments.output.empty()) write_file(arguments.output, trace_events(timeline));
  if (timeline.busy) print_notice(arguments, kBusyNotice);
  if (arguments.json) {
    print_json(to_json(timeline));
    return 0;
  }
  print_result(summary_text(timeline));
  if (timeline.traced.known()) {
    print_result("");
    print_lanes(timeline);
    print_result("");
    print_totals(timeline, arguments.all);
  }
  print_result("\n" + summary_text(timeline.memory));
  return 0;
}

}  // namespace tilesmith::cli
