#include "session/report.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "inspect/units.h"
#include "measure/disturbance.h"
#include "session/deployment.h"
#include "session/tracing.h"
#include "tune/inheritance.h"

namespace tilesmith {
namespace {

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --muted: #777d87; --line: #8883; --ours: #2f7de1; --good: #1c9a54; --warn: #c77a10 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1, h3, td { overflow-wrap: anywhere } h2 { margin-top: 1.8em } h3 { margin: 1.2em 0 .2em; font-size: 1em }
p, ul { margin: .4em 0 } table { border-collapse: collapse } .wide { width: 100% }
td, th { padding: .25em .7em; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top }
th, .muted { color: var(--muted); font-weight: normal } .good { color: var(--good) } .warn { color: var(--warn) }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.inner { padding-left: 2em } .beside { display: flex; flex-wrap: wrap; gap: 1em 3em; align-items: start }
svg { width: 100%; font-size: 13px } text { fill: currentColor } line, path { fill: none; stroke: currentColor })";

// Markup, which a name can become only through text().
struct Html {
  std::string markup;
  Html& operator+=(const Html& more) {
    markup += more.markup;
    return *this;
  }
};

Html text(std::string_view plain) {
  Html html;
  for (const char letter : plain) {
    const bool special = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    const bool control = static_cast<unsigned char>(letter) < ' ';
    html.markup += special ? fmt::format("&#{};", int{letter}) : control ? " " : std::string(1, letter);
  }
  return html;
}

Html element(std::string_view tag, const Html& content, std::string_view style = {}, std::string_view tip = {}) {
  return {fmt::format("<{0}{1}{2}>{3}</{0}>\n", tag, style.empty() ? "" : fmt::format(" class=\"{}\"", style),
                      tip.empty() ? "" : fmt::format(" title=\"{}\"", text(tip).markup), content.markup)};
}

Html row(std::initializer_list<Html> cells) {
  Html html;
  for (const Html& cell : cells) html += cell;
  return element("tr", html);
}

// A title that starts with > is above numbers.
Html headings(std::initializer_list<std::string_view> titles) {
  Html html;
  for (const std::string_view title : titles) {
    html += title.starts_with('>') ? element("th", text(title.substr(1)), "number") : element("th", text(title));
  }
  return element("tr", html);
}

std::string tone_of(const std::optional<Ratio>& ratio) {
  return !ratio || !ratio->differs() ? "muted" : ratio->is_gain() ? "good" : "warn";
}

Html cell(std::string_view plain) { return element("td", text(plain)); }
Html number(std::string_view plain) { return element("td", text(plain), "number"); }
Html cell(const Time& time) { return element("td", text(brief_text(time)), "number", full_text(time)); }
Html cell(const std::optional<Ratio>& ratio) {
  return element("td", text(brief_text(ratio)), "number " + tone_of(ratio), full_text(ratio));
}
Html fact(std::string_view name, std::string_view value, std::string_view style = {}) {
  return row({element("th", text(name)), element("td", text(value), style)});
}

Html section(std::string_view title, const Html& content) { return element("h2", text(title)) += content; }

Html speed(const BenchmarkResult& result, const Program& program) {
  Html rows = result.record.sizes.empty() ? Html() : fact("All figures are at", to_text(result.record.sizes));
  rows += fact("Tilesmith", fmt::format("{}; p99 {}", full_text(result.time), time_text(result.record.p99_ms)));
  if (result.speedup) {
    rows += fact("With default schedules", full_text(result.default_time));
    rows += fact("Speed-up over those", full_text(result.speedup), tone_of(result.speedup));
  }
  for (const PeerResult& peer : result.peers) {
    rows +=
        fact(peer.title, full_text(peer.time) + (peer.record.matches ? "; its outputs match" : "; its outputs DIFFER"),
             peer.record.matches ? "" : "warn");
    rows += fact("Speed-up over it", full_text(peer.speedup), tone_of(peer.speedup));
  }
  Html html = element("table", rows);
  if (!result.peers.empty() && peers_may_saturate(program)) html += element("p", text(kExactSums));
  const auto differs = [](const PeerResult& peer) { return !peer.record.matches; };
  if (std::ranges::any_of(result.peers, differs) && has_int8_tasks(program))
    html += element("p", text(fmt::format("The outputs differ. {}", kTiesSpread)));
  if (result.record.busy) html += element("p", text(kBusyNotice), "warn");
  return section("Speed", html);
}

Html by_size(const BenchmarkResult& whole) {
  if (whole.by_size.empty()) return {};
  const std::string peer = whole.peers.empty() ? "" : ">" + peer_title(whole.peers.front().record.name);
  Html rows = headings({"Sizes", ">Default", ">Tilesmith", ">Speed-up", peer, peer.empty() ? "" : ">Over it"});
  for (const BenchmarkResult& point : whole.by_size) {
    rows += row({cell(to_text(point.record.sizes)), cell(point.default_time), cell(point.time), cell(point.speedup),
                 peer.empty() ? cell("") : cell(point.peers.front().time),
                 peer.empty() ? cell("") : cell(point.peers.front().speedup)});
  }
  return section("Speed at each typical size", element("table", rows));
}

Html setting(const Report& report) {
  const Target& target = report.target;
  const Program program = report.model->sized_program();
  const auto size = [](int64_t bytes) { return bytes_text(static_cast<double>(bytes)); };
  Html rows = fact("Machine", to_text(report.overview.platform));
  rows +=
      fact("Caches", fmt::format("{}, {} and {}", size(target.l1_bytes), size(target.l2_bytes), size(target.l3_bytes)));
  if (const auto& imported = report.model->imported) {
    rows += fact("Model", fmt::format("{} nodes, opset {}{}{}", imported->graph.nodes.size(), imported->opset,
                                      imported->producer.empty() ? "" : ", from ", imported->producer));
  }
  for (const auto& [role, ports] : {std::pair("Input", program.inputs), std::pair("Output", program.outputs)}) {
    for (const BufferId id : ports) {
      const Buffer& port = program.buffer(id);
      rows += fact(role, fmt::format("{}: {} {}", port.name, to_string(port.dtype), shape_text(port.shape)));
    }
  }
  for (const SizeVariable& varying : report.model->program.variables) {
    rows += fact("Size", fmt::format("{}: {} to {}", varying.name, varying.low, varying.high));
  }
  double flops = 0;
  for (const Task& task : program.tasks) flops += static_cast<double>(task.weight) * task.dag.flops();
  rows += fact("Work", fmt::format("{} in {} calls of {} tasks", flops_text(flops), program.calls.size(),
                                   report.kernels.size()));
  return section("Machine and model", element("table", rows));
}

// The runs follow each other along the axis of trials.
Html curves(const Report& report) {
  struct Level {
    std::string name;
    double ms;
    const char* style;
  };
  std::vector<Level> levels{{"default", report.overview.default_time.ms, "muted"}};
  for (const PeerResult& peer : report.benchmark.peers) {
    if (peer.default_speedup)
      levels.push_back({peer_title(peer.record.name), levels[0].ms * peer.default_speedup->value, "warn"});
  }
  double top = std::ranges::max(levels, {}, &Level::ms).ms;
  double trials = 0;
  for (const Report::Curve& curve : report.curves) {
    for (const EstimatePoint& point : curve.points) top = std::max(top, point.ms);
    trials += static_cast<double>(curve.points.back().trials);
  }
  if (trials == 0) return section("Tuning", element("p", text("No run has tuned exactly this model here."), "muted"));

  constexpr double kLeft = 80, kRight = 960, kTop = 15, kBottom = 270;
  constexpr int kTicks = 4;
  const auto x = [&](double count) { return kLeft + (kRight - kLeft) * count / trials; };
  const auto y = [&](double ms) { return kBottom - (kBottom - kTop) * ms / top; };
  std::string drawing;
  for (int tick = 0; tick <= kTicks; ++tick) {
    const double ms = top * tick / kTicks;
    const double count = std::round(trials * tick / kTicks);
    drawing += fmt::format(R"(<g class="muted"><line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}" opacity=".25"/>)"
                           R"(<text x="{0}" y="{2:.1f}" dx="-8" dy="4" text-anchor="end">{3}</text>)"
                           R"(<text x="{4:.1f}" y="{5}" dy="22" text-anchor="middle">{6}{7}</text></g>)",
                           kLeft, kRight, y(ms), tick == 0 ? "0" : time_text(ms), x(count), kBottom, count,
                           tick == kTicks ? " trials" : "");
  }
  for (const Level& level : levels) {
    drawing += fmt::format(R"(<g class="{0}"><line x1="{1}" x2="{2}" y1="{3:.1f}" y2="{3:.1f}" stroke-dasharray="5"/>)"
                           R"(<text x="{2}" y="{3:.1f}" dx="8" dy="4">{4}</text></g>)",
                           level.style, kLeft, kRight, y(level.ms), text(level.name).markup);
  }
  double start = 0;
  for (const Report::Curve& curve : report.curves) {
    std::string path = fmt::format("M{:.1f} {:.1f}", x(start), y(curve.points.front().ms));
    for (const EstimatePoint& point : curve.points) {
      path += fmt::format("H{:.1f}V{:.1f}", x(start + static_cast<double>(point.trials)), y(point.ms));
    }
    drawing += fmt::format(R"svg(<path style="color: var(--ours)" stroke-width="2" d="{}"/>)svg", path);
    start += static_cast<double>(curve.points.back().trials);
  }
  return section("Tuning", element("p", text("The model's estimated time, run after run."), "muted") +=
                           Html{R"(<svg viewBox="0 0 1100 300" role="img">)" + drawing + "</svg>"});
}

Html tasks(const Report& report) {
  const std::vector<KernelProfile>& all = report.kernels;
  const std::vector<PeerResult>& peers = report.benchmark.peers;
  const auto total_ms = [&](size_t i) { return static_cast<double>(all[i].weight) * all[i].time.ms; };
  std::vector<size_t> order;
  double sum = 0;
  for (size_t i = 0; i < all.size(); ++i) sum += total_ms(order.emplace_back(i));
  std::ranges::stable_sort(order, std::greater(), total_ms);

  const std::string peer = peers.empty() ? "" : ">" + peer_title(peers.front().record.name);
  Html rows =
      headings({"Task", "Arithmetic", ">Calls", ">Share", ">A call", peer, ">Speed-up", "Limit", ">Of it", "Schedule"});
  for (const size_t i : order) {
    const KernelProfile& task = all[i];
    const TaskRow& stored = *std::ranges::find(report.overview.tasks, task.key, &TaskRow::key);
    const Roofline& roofline = std::ranges::find(report.explanation.tasks, task.key, &TaskExplanation::key)->roofline;
    rows += row({cell(task.name), cell(to_string(roofline.arithmetic)), number(fmt::to_string(task.weight)),
                 number(fmt::format("{:.1f}%", 100 * total_ms(i) / sum)), cell(task.time),
                 peers.empty() ? cell("") : cell(peers.front().time_of(task.key, task.weight)), cell(stored.speedup),
                 cell(limit_text(roofline)), number(share_text(roofline)), cell(to_string(task.status))});
  }
  Html html = element("table", rows, "wide") += element("p", text(kTimeLegend), "muted");
  for (const FloatFallback& fallback : report.overview.float_nodes)
    html += element("p", text(to_text(fallback)), "warn");
  return section("Tasks", html);
}

Html totals(std::string_view title, const std::vector<Total>& list) {
  Html rows = headings({title, ">Calls", ">Share", ">Time"});
  for (const Total& total : list) {
    if (total.depth > 1) continue;
    rows += row({element("td", text(total.short_name()), total.depth > 0 ? "inner" : ""),
                 number(fmt::to_string(total.calls.size())), number(fmt::format("{:.1f}%", 100 * total.share)),
                 cell(total.time)});
  }
  return list.empty() ? Html() : element("table", rows);
}

Html one_run(const Timeline& timeline) {
  Html html = element("p", text(summary_text(timeline.memory)));
  html += element("div", totals("Operator", timeline.by_operator) += totals("Scope", timeline.by_scope), "beside");
  return section("Totals and memory", html);
}

Html inside(const TaskExplanation& task) {
  const std::vector<BreakdownRow> parts = breakdown_rows(task.phases);
  if (parts.size() < 2) return {};
  Html rows;
  for (const BreakdownRow& part : parts) {
    rows += row({element("td", text(part.name), part.name.starts_with(' ') ? "inner" : ""),
                 number(fmt::format("{:.0f}%", 100 * part.share)), cell(part.time),
                 element("td", text(part.note), "muted")});
  }
  return element("table", rows);
}

Html findings(const Explanation& explanation) {
  Html html = element("p", text(summary_text(explanation)));
  if (explanation.busy) html += element("p", text(kBusyExplanation), "warn");
  for (const TaskExplanation& task : explanation.tasks) {
    const Html parts = inside(task);
    if (task.findings.empty() && parts.markup.empty()) continue;
    Html items;
    for (const Finding& finding : task.findings) {
      items += element("li", element("b", text(fmt::format("{}.", title_of(finding.kind)))) += text(finding.text));
    }
    html += element("h3", text(task.name));
    html += element("p", text(summary_text(task)), "muted");
    html += element("ul", items);
    html += parts;
  }
  return section("Findings", html);
}

Html history(const Report& report) {
  if (report.history.size() < 2) return {};
  Html rows = headings({"When", ">Default", ">p50", ">p99", ">Speed-up", ""});
  for (const BenchmarkResult& result : report.history) {
    rows += row({cell(moment_text(result.time.when)), cell(result.default_time), cell(result.time),
                 number(time_text(result.record.p99_ms)), cell(result.speedup),
                 cell(caveat_of(result, report.benchmark.record.schedules))});
  }
  return section("Benchmarks", element("table", rows));
}

std::vector<Report::Curve> curves_of(const Session& session, const Program& program) {
  const std::vector<StoredRun> runs = session.store().runs();  // first, so that each one's model is listed
  const std::vector<StoredModel> models = session.store().models();
  const auto is_ours = [&](ModelId id) {
    return std::ranges::equal(
        std::ranges::find(models, id, &StoredModel::id)->tasks, program.tasks,
        [](const auto& entry, const Task& task) { return entry.task == task.key && entry.weight == task.weight; });
  };
  std::vector<Report::Curve> found;
  for (const StoredRun& run : runs) {
    if (run.kind != "tune" || !same_machine(run.platform, session.platform())) continue;
    if (run.models.size() != 1 || !is_ours(run.models[0])) continue;
    if (auto points = session.store().estimates(run.id); !points.empty()) found.push_back({run, std::move(points)});
  }
  return found;
}

}  // namespace

Report gather_report(const Session& session, const ModelPtr& model, const PeerOptions& peers, double seconds,
                     std::stop_token stop, const ProgressFunction& progress) {
  if (progress) progress("timing the model", 0, 1);
  const Profile profile = bench_model(session, *model, seconds, false, stop, peers);
  Report report{model, session.target(stop), profile.whole, profile.kernels};
  report.overview = model_overview(session, {model});
  report.timeline = trace_model(session, *model, seconds / 4, stop, progress);
  report.explanation = explain_model(session, *model, {}, stop, progress);
  report.curves = curves_of(session, model->program);
  report.history = benchmark_history(session, *model);
  return report;
}

std::string report_html(const Report& report) {
  Html body = element("h1", text(report.model->name()));
  body += element("p", text("A report by Tilesmith, " + moment_text(report.benchmark.time.when)), "muted");
  for (const Html& part :
       {speed(report.benchmark, report.model->program), by_size(report.benchmark), setting(report), curves(report),
        tasks(report), one_run(report.timeline), findings(report.explanation), history(report)}) {
    body += part;
  }
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
{}<style>{}</style>
{}</html>
)",
                     element("title", text(report.model->name())).markup, kStyle, body.markup);
}

}  // namespace tilesmith
