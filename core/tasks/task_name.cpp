#include "tasks/task_name.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "passes/patterns.h"

namespace tilesmith {
namespace {

constexpr size_t kMostWords = 4;

using Words = std::vector<std::string>;

// What exporters spell out in pieces.
const std::pair<Words, std::string> kPhrases[] = {
    {{"reduce mean", "sub", "pow", "reduce mean", "add", "sqrt", "div", "mul", "add"}, "layer norm"},
    {{"pow", "reduce mean", "add", "sqrt", "div", "mul"}, "rms norm"},
    {{"pow", "reduce mean", "add", "sqrt", "reciprocal", "mul"}, "rms norm"},
    {{"div", "erf", "add", "mul"}, "gelu"},
    {{"mul", "pow", "mul", "add", "mul", "tanh", "add", "mul"}, "gelu"},
    {{"add", "clip", "mul", "div"}, "hard swish"},
    {{"sigmoid", "mul"}, "silu"},
};

// Each step once, and no more than can be read at a glance.
Words summary(Words steps) {
  steps.erase(std::unique(steps.begin(), steps.end()), steps.end());
  for (const auto& [pieces, name] : kPhrases) {
    const auto found = std::ranges::search(steps, pieces);
    if (!found.empty()) steps.insert(steps.erase(found.begin(), found.end()), name);
  }
  const auto converts = [](const std::string& word) { return word == "dequantize" || word == "quantize"; };
  if (!std::ranges::all_of(steps, converts)) std::erase_if(steps, converts);
  Words words;
  for (std::string& word : steps) {
    if (!word.empty() && std::ranges::find(words, word) == words.end()) words.push_back(std::move(word));
  }
  if (words.size() > kMostWords) {
    words.resize(kMostWords);
    words.back() = "...";
  }
  return words;
}

std::string step_name(const FlowTensor& tensor) {
  std::string name = tensor.title.empty() ? tensor.name : tensor.title.operation;
  std::ranges::replace(name, '_', ' ');
  return name;
}

std::string to_text(const Title& title) {
  return fmt::format("{} {}{}", title.operation, title.sizes, title.image.empty() ? "" : " " + dims_text(title.image));
}

// A matrix product, and after it a softmax and then another.
bool is_attention(const Dataflow& flow, const std::vector<TensorId>& members, TensorId main) {
  const auto is_matrix_product = [&](TensorId id) { return is_contraction(flow[id]) && !flow[id].channels_last; };
  const auto is_softmax = [&](TensorId id) { return id > main && flow[id].title.kind == Title::Kind::Softmax; };
  return is_matrix_product(main) &&
         std::any_of(std::ranges::find_if(members, is_softmax), members.end(), is_matrix_product);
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

// It tells apart tasks that each give one number.
const Dims& largest_read(const Dataflow& flow, const std::vector<TensorId>& members) {
  TensorId largest = members.back();
  for (const TensorId id : members) {
    for (const TensorId operand : flow[id].operands()) {
      if (typical_count(flow[operand]) > typical_count(flow[largest])) largest = operand;
    }
  }
  return flow[largest].shape;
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
  Words all;
  Words before;
  Words after;
  for (const TensorId id : members) {
    const FlowTensor& tensor = flow[id];
    const bool spoken_for = std::ranges::find_first_of(tensor.origins, titled_nodes) != tensor.origins.end();
    const bool is_minor = tensor.name == "bias" || tensor.origins.empty();
    if (tensor.title.empty() && (spoken_for || (is_minor && members.size() > 1))) continue;
    all.push_back(step_name(tensor));
    if (id != main) (id < main ? before : after).push_back(all.back());
  }
  const FlowTensor& result = flow[members.back()];
  if (all.empty()) all.push_back(step_name(result));
  // A title that is one piece of a phrase gives way to it.
  const bool is_piece = flow[main].title.kind == Title::Kind::Mean && all.size() > 1;
  if (flow[main].title.empty() || is_piece) {
    const Dims& read = largest_read(flow, members);
    const bool is_total = result.size() == 1 && count_of(read) != 1;
    return fmt::format("{} {}{}", fmt::join(summary(all), " +"), is_total ? "of " : "",
                       dims_text(is_total ? read : result.shape));
  }
  if (is_attention(flow, members, main)) return "attention " + flow[main].title.sizes;
  std::string name = to_text(flow[main].title);
  for (const std::string& word : summary(after)) name += " +" + word;
  return before.empty() ? name : fmt::format("{} after {}", name, fmt::join(summary(before), ", "));
}

}  // namespace tilesmith
