#include "inspect/totals.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "graph/model.h"

namespace tilesmith {
namespace {

constexpr size_t kDeepestScope = 32;

using Groups = std::map<std::string, std::vector<int>>;

class Adder {
 public:
  Adder(const std::vector<TimelineCall>& calls, const std::vector<std::vector<double>>& turns)
      : calls_(calls), turns_(turns) {
    for (const TimelineCall& call : calls) whole_ms_ += call.time.ms;
  }

  std::vector<Total> largest_first(const Groups& groups, int depth) const {
    std::vector<Total> totals;
    for (const auto& [name, members] : groups) {
      std::vector<double> turns_ms(turns_.size());
      double ms = 0;
      for (const int call : members) {
        for (size_t turn = 0; turn < turns_.size(); ++turn) turns_ms[turn] += 1e3 * turns_[turn].at(call);
        ms += calls_[call].time.ms;
      }
      totals.push_back({name, depth, members, measured_time(turns_ms, calls_[members[0]].time.when),
                        whole_ms_ > 0 ? ms / whole_ms_ : 0});
    }
    std::ranges::stable_sort(totals, std::greater(), &Total::share);
    return totals;
  }

 private:
  const std::vector<TimelineCall>& calls_;
  const std::vector<std::vector<double>>& turns_;
  double whole_ms_ = 0;
};

class ScopeTree {
 public:
  ScopeTree(const std::vector<TimelineCall>& calls, const std::vector<std::vector<double>>& turns)
      : adder_(calls, turns) {
    for (const TimelineCall& call : calls) scopes_.push_back(scopes_of(call.node));
  }

  std::vector<Total> list() {
    std::vector<int> all(scopes_.size());
    std::iota(all.begin(), all.end(), 0);
    add_inside(all, 0, 0, 0);
    std::erase_if(all, [&](int call) { return !scopes_[call].empty(); });
    if (!all.empty() && !totals_.empty()) totals_.push_back(adder_.largest_first({{"(no scope)", all}}, 0).front());
    return std::move(totals_);
  }

 private:
  Groups split(const std::vector<int>& calls, size_t level) const {
    Groups groups;
    for (const int call : calls) {
      if (level < scopes_[call].size()) groups[scopes_[call][level]].push_back(call);
    }
    return groups;
  }

  void add_inside(const std::vector<int>& calls, size_t level, int depth, size_t outer_letters) {
    for (Total& total : adder_.largest_first(split(calls, level), depth)) {
      size_t inner = level + 1;
      for (Groups next; (next = split(total.calls, inner)).size() == 1 && next.begin()->second == total.calls;
           ++inner) {
        total.name = next.begin()->first;
      }
      total.outer_letters = outer_letters;
      totals_.push_back(total);
      add_inside(total.calls, inner, depth + 1, total.name.size() + 1);
    }
  }

  Adder adder_;
  std::vector<std::vector<std::string>> scopes_;  // by call
  std::vector<Total> totals_;
};

}  // namespace

std::vector<int> main_nodes(const Program& program, const ImportedModel& imported) {
  // A view, such as a transposition, has no work of its own.
  std::vector<double> points(imported.graph.nodes.size());
  std::vector<bool> sums(points.size());
  for (const FlowTensor& tensor : imported.flow.tensors) {
    const auto* computed = tensor.as<flow::Computed>();
    if (computed == nullptr) continue;
    for (const Stage& stage : computed->stages) {
      for (const int node : tensor.origins) {
        points.at(node) += static_cast<double>(stage.spatial_size()) * static_cast<double>(stage.reduction_size());
        sums[node] = sums[node] || stage.reducer;
      }
    }
  }
  const auto work = [&](int node) { return std::pair<bool, double>(sums.at(node), points[node]); };
  std::vector<int> nodes;
  for (const Call& call : program.calls)
    nodes.push_back(call.origins.empty() ? -1 : std::ranges::max(call.origins, {}, work));
  return nodes;
}

std::vector<std::string> scopes_of(std::string_view name) {
  const auto count = [&](char letter) { return std::ranges::count(name, letter); };
  const char mark = count('/') > 0 ? '/' : count('.') > 0 ? '.' : count('_') > 1 ? '_' : '/';
  name.remove_prefix(std::min(name.find_first_not_of(mark), name.size()));
  std::vector<std::string> scopes;
  for (size_t end = 1; end < name.size() && scopes.size() < kDeepestScope; ++end) {
    if (name[end] == mark && name[end - 1] != mark) scopes.emplace_back(name.substr(0, end));
  }
  return scopes;
}

std::vector<Total> totals_by_operator(const std::vector<TimelineCall>& calls,
                                      const std::vector<std::vector<double>>& turns) {
  Groups groups;
  for (int call = 0; call < std::ssize(calls); ++call) groups[calls[call].op].push_back(call);
  return Adder(calls, turns).largest_first(groups, 0);
}

std::vector<Total> totals_by_scope(const std::vector<TimelineCall>& calls,
                                   const std::vector<std::vector<double>>& turns) {
  return ScopeTree(calls, turns).list();
}

}  // namespace tilesmith
