#include "tasks/task_name.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace tilesmith {
namespace {

constexpr size_t kMostWords = 4;

// Each once, and no more than can be read at a glance.
std::vector<std::string> shortened(const std::vector<std::string>& words) {
  std::vector<std::string> kept;
  for (const std::string& word : words) {
    if (std::ranges::find(kept, word) == kept.end()) kept.push_back(word);
  }
  if (kept.size() <= kMostWords) return kept;
  kept.resize(kMostWords);
  kept.back() = "...";
  return kept;
}

}  // namespace

std::string task_name(const Dataflow& flow, const std::vector<TensorId>& members) {
  // A title speaks for all the steps of its node.
  std::vector<int> titled_nodes;
  for (const TensorId id : members) {
    if (!flow[id].title.empty()) titled_nodes.insert(titled_nodes.end(), flow[id].origins.begin(), flow[id].origins.end());
  }
  std::string title;
  std::vector<std::string> before;
  std::vector<std::string> after;
  for (const TensorId id : members) {
    const FlowTensor& tensor = flow[id];
    const bool covered = std::ranges::find_first_of(tensor.origins, titled_nodes) != tensor.origins.end();
    if (title.empty() && !tensor.title.empty()) {
      title = tensor.title;
    } else if (!tensor.title.empty()) {
      after.push_back(tensor.title.substr(0, tensor.title.find_first_of("0123456789") - 1));
    } else if (!covered && (tensor.name != "bias" || members.size() == 1)) {
      (title.empty() ? before : after).push_back(tensor.name);
    }
  }
  if (title.empty()) {
    if (before.empty()) before.push_back(flow[members.back()].name);
    return fmt::format("{} {}", fmt::join(shortened(before), " +"), shape_text(flow[members.back()].shape));
  }
  for (const std::string& word : shortened(after)) title += " +" + word;
  return before.empty() ? title : fmt::format("{} after {}", title, fmt::join(shortened(before), ", "));
}

}  // namespace tilesmith
