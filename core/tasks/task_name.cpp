#include "tasks/task_name.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <string_view>
#include <utility>

namespace tilesmith {
namespace {

constexpr size_t kMostWords = 4;

// What exporters spell out in pieces.
constexpr std::pair<std::string_view, std::string_view> kPhrases[] = {
    {"reduce_mean sub pow reduce_mean add sqrt div mul add", "layer_norm"},
    {"pow reduce_mean add sqrt div mul", "rms_norm"},
    {"pow reduce_mean add sqrt reciprocal mul", "rms_norm"},
    {"div erf add mul", "gelu"},
    {"mul pow mul add mul tanh add mul", "gelu"},
    {"add clip mul div", "hard_swish"},
    {"sigmoid mul", "silu"},
};

// Each step once, and no more than can be read at a glance.
std::vector<std::string> summary(std::vector<std::string> steps) {
  steps.erase(std::unique(steps.begin(), steps.end()), steps.end());
  std::string text = fmt::format(" {} ", fmt::join(steps, " "));
  for (const auto& [pieces, name] : kPhrases) {
    const size_t place = text.find(fmt::format(" {} ", pieces));
    if (place != std::string::npos) text.replace(place + 1, pieces.size(), name);
  }
  std::vector<std::string> words;
  for (size_t start = 1, end = 0; (end = text.find(' ', start)) != std::string::npos; start = end + 1) {
    std::string word = text.substr(start, end - start);
    std::ranges::replace(word, '_', ' ');
    if (!word.empty() && std::ranges::find(words, word) == words.end()) words.push_back(std::move(word));
  }
  if (words.size() > kMostWords) {
    words.resize(kMostWords);
    words.back() = "...";
  }
  return words;
}

// What the steps of its node are called: a title without its sizes.
std::string step_name(const FlowTensor& tensor) {
  if (tensor.title.empty()) return tensor.name;
  std::string name = tensor.title.substr(0, tensor.title.rfind(' ', tensor.title.find_first_of("0123456789")));
  std::ranges::replace(name, ' ', '_');
  return name;
}

int64_t work(const FlowTensor& tensor) {
  const Stage& stage = tensor.as<flow::Computed>()->stages.front();
  return tensor.title.empty() ? 0 : stage.spatial_size() * stage.reduction_size();
}

// The first that does a fair share of the work.
TensorId main_member(const Dataflow& flow, const std::vector<TensorId>& members) {
  int64_t most = 0;
  for (const TensorId id : members) most = std::max(most, work(flow[id]));
  return *std::ranges::find_if(members, [&](TensorId id) { return 16 * work(flow[id]) >= most; });
}

}  // namespace

std::string task_name(const Dataflow& flow, std::vector<TensorId> members) {
  std::ranges::sort(members);
  std::vector<int> titled_nodes;
  for (const TensorId id : members) {
    const std::vector<int>& origins = flow[id].origins;
    if (!flow[id].title.empty()) titled_nodes.insert(titled_nodes.end(), origins.begin(), origins.end());
  }
  const TensorId main = main_member(flow, members);
  std::vector<std::string> all;
  std::vector<std::string> before;
  std::vector<std::string> after;
  for (const TensorId id : members) {
    const FlowTensor& tensor = flow[id];
    const bool spoken_for = std::ranges::find_first_of(tensor.origins, titled_nodes) != tensor.origins.end();
    if (tensor.title.empty() && (spoken_for || (tensor.name == "bias" && members.size() > 1))) continue;
    all.push_back(step_name(tensor));
    if (id != main) (id < main ? before : after).push_back(all.back());
  }
  const FlowTensor& result = flow[members.back()];
  if (all.empty()) all.push_back(result.name);
  // A title that is one piece of a phrase gives way to it.
  const bool is_piece = step_name(flow[main]) == "reduce_mean" && all.size() > 1;
  if (flow[main].title.empty() || is_piece) {
    return fmt::format("{} {}", fmt::join(summary(all), " +"), shape_text(result.shape));
  }
  std::string name = flow[main].title;
  if (const auto softmax = std::ranges::find(after, "softmax");
      name.starts_with("matmul") && std::find(softmax, after.end(), "matmul") != after.end()) {
    return "attention" + name.substr(name.find(' '));
  }
  for (const std::string& word : summary(after)) name += " +" + word;
  return before.empty() ? name : fmt::format("{} after {}", name, fmt::join(summary(before), ", "));
}

}  // namespace tilesmith
