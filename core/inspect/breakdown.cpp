#include "inspect/breakdown.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "codegen/code_sites.h"
#include "inspect/schedule_report.h"
#include "loops/lower.h"

namespace tilesmith {
namespace {

constexpr int64_t kFewestSamplesToSplit = 20;  // of a stage, into its sums and the rest

// The innermost stage or pack around a site.
struct Owner {
  std::string name;
  bool in_sums = false;
};

Owner owner_of(const State& state, const std::vector<ir::Site>& sites, int site) {
  const StageId id = sites[site].stage;
  const Stage& stage = state.stage(id);
  const Nest& nest = state.nest(id);
  const auto block = std::span(nest.loops).subspan(nest.block_start(stage));
  bool in_sums = false;
  for (; sites[site].loop >= 0; site = sites[site].parent) {
    const auto loop = std::ranges::find(block, sites[site].loop, &Loop::counter);
    in_sums = in_sums || (loop != block.end() && stage.axes[loop->ref.axis].reduction);
  }
  if (!sites[site].packed.valid()) return {stage_label(state, id), in_sums};
  return {fmt::format("packing {} for {}", state.dag.tensor(sites[site].packed).name, stage_label(state, id))};
}

// `count` of `total` samples, of something that takes `ms`. The interval is Wilson's.
Time sampled_time(double count, double total, double ms) {
  constexpr double kDeviations = 1.96;
  constexpr double kSquare = kDeviations * kDeviations;
  const double middle = (count + kSquare / 2) / (total + kSquare);
  const double reach = kDeviations * std::sqrt(count * (total - count) / total + kSquare / 4) / (total + kSquare);
  return {ms * count / total, Time::Basis::Estimated, ms * std::max(middle - reach, 0.0), ms * (middle + reach)};
}

struct Tally {
  std::string name;
  bool has_sums = false;
  int64_t samples = 0;
  int64_t in_sums = 0;
};

// `sites` has one for each byte of the phase's function.
std::vector<Tally> tally(const State& state, const ir::Phase& phase, const std::vector<int>& sites,
                         const std::vector<int64_t>& offsets) {
  std::vector<int64_t> by_site(phase.sites.size());
  int64_t outside = 0;
  for (const int64_t offset : offsets)
    ++(offset >= 0 && offset < std::ssize(sites) ? by_site.at(sites[offset]) : outside);
  std::vector<Tally> tallies;
  for (int site = 0; site < std::ssize(by_site); ++site) {
    const Owner owner = owner_of(state, phase.sites, site);
    const auto found = std::ranges::find(tallies, owner.name, &Tally::name);
    Tally& own = found != tallies.end() ? *found : tallies.emplace_back(Tally{owner.name});
    own.has_sums = own.has_sums || owner.in_sums;
    own.samples += by_site[site];
    if (owner.in_sums) own.in_sums += by_site[site];
  }
  // A few samples always fall between the runner's call and the function.
  constexpr int64_t kStrayInEvery = 50;
  if (outside > 1 + std::ssize(offsets) / kStrayInEvery) tallies.push_back({"library calls", false, outside});
  return tallies;
}

std::vector<KernelPart> parts_of(const KernelPhase& phase, const std::vector<Tally>& tallies) {
  double total = 0;
  for (const Tally& own : tallies) total += static_cast<double>(own.samples);
  if (total == 0 && tallies.size() > 1) return {};
  std::vector<KernelPart> parts;
  for (const Tally& own : tallies) {
    const auto count = static_cast<double>(own.samples);
    KernelPart& part = parts.emplace_back(KernelPart{own.name, phase.share, phase.time, own.samples});
    if (own.has_sums && own.samples >= kFewestSamplesToSplit) part.in_sums = static_cast<double>(own.in_sums) / count;
    if (tallies.size() == 1) continue;
    part.share *= count / total;
    part.time = sampled_time(count, total, phase.time.ms);
  }
  return parts;
}

std::string sums_text(const KernelPart& part) {
  return part.in_sums ? fmt::format("{:.0f}% in its sums", 100 * *part.in_sums) : "";
}

}  // namespace

std::vector<KernelPhase> break_down(const Dag& dag, const Steps& steps, const Target& target,
                                    const std::vector<PhaseSamples>& samples, const Time& whole) {
  double seconds = 0;
  for (const PhaseSamples& phase : samples) seconds += phase.seconds;
  if (!(seconds > 0)) return {};
  const State state = *apply_steps_at_bound(dag, steps);
  const ir::Kernel kernel = lower(state);
  if (samples.size() != kernel.run.phases.size()) fail("the runner sampled another kernel");
  const std::vector<std::vector<int>> sites = sites_by_byte(kernel, target);
  std::vector<KernelPhase> phases;
  for (size_t i = 0; i < samples.size(); ++i) {
    const ir::Phase& code = kernel.run.phases[i];
    const double share = samples[i].seconds / seconds;
    KernelPhase& phase =
        phases.emplace_back(KernelPhase{owner_of(state, code.sites, 0).name, code.items().typical(), share,
                                        estimated_time(share * whole.ms), samples[i].thread_use});
    phase.parts = parts_of(phase, tally(state, code, sites[i], samples[i].offsets));
  }
  return phases;
}

std::vector<BreakdownRow> breakdown_rows(const std::vector<KernelPhase>& phases) {
  std::vector<BreakdownRow> rows;
  for (int number = 0; const KernelPhase& phase : phases) {
    rows.push_back({fmt::format("phase {}: {}", ++number, phase.name), phase.share, phase.time,
                    fmt::format("{} item{}, threads {:.0f}% busy", phase.items, phase.items == 1 ? "" : "s",
                                100 * phase.thread_use)});
    if (phase.parts.size() == 1) {
      if (phase.parts[0].in_sums) rows.back().note += "; " + sums_text(phase.parts[0]);
      continue;
    }
    for (const KernelPart& part : phase.parts)
      rows.push_back({"  " + part.name, part.share, part.time, sums_text(part)});
  }
  return rows;
}

nlohmann::ordered_json to_json(const std::vector<KernelPhase>& phases) {
  using Json = nlohmann::ordered_json;
  Json list = Json::array();
  for (const KernelPhase& phase : phases) {
    Json stages = Json::array();
    for (const KernelPart& part : phase.parts) {
      stages.push_back({{"name", part.name},
                        {"share", part.share},
                        {"time", to_json(part.time)},
                        {"samples", part.samples},
                        {"in_sums", part.in_sums ? Json(*part.in_sums) : Json()}});
    }
    list.push_back({{"name", phase.name},
                    {"items", phase.items},
                    {"share", phase.share},
                    {"time", to_json(phase.time)},
                    {"thread_use", phase.thread_use},
                    {"stages", stages}});
  }
  return list;
}

}  // namespace tilesmith
