#include "session/size_guess.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <set>
#include <sstream>
#include <utility>
#include <vector>

#include "session/size_options.h"

namespace tilesmith {
namespace {

constexpr size_t kMostAttempts = 30;

// For all sizes but a batch, which is 1.
struct Usual {
  int64_t length;
  int64_t side;  // of an image
};

constexpr Usual kUsualSizes[] = {{128, 224}, {16, 224}, {1, 256}, {512, 640}, {3000, 32}, {16000, 28}};

constexpr int64_t kHeadWidths[] = {64, 128, 256, 96, 80, 32};  // of a cache of attention
constexpr int64_t kMostBatch = 8;
constexpr Interval kLengths{1, 512}, kCacheLengths{0, 2048}, kSides{32, 960};

// How exporters name an output and the input that it feeds. The first that fits a name counts.
constexpr std::pair<std::string_view, std::string_view> kStateNames[] = {{"present.*", "past_key_values.*"},
                                                                         {"present_*", "past_*"},
                                                                         {"present.*", "past.*"},
                                                                         {"new_*", "*"},
                                                                         {"*_out", "*_in"},
                                                                         {"*_out", "*"},
                                                                         {"stateN", "state"},
                                                                         {"hn", "h"},
                                                                         {"cn", "c"},
                                                                         {"hn", "h0"},
                                                                         {"cn", "c0"}};

bool is_batch(const UnboundSize& size) {
  return (size.axis == 0 && size.known.size() > 1) || size.symbol.starts_with("batch");
}

bool is_head_width(const UnboundSize& size) {
  return size.input.starts_with("past") && size.axis == 3 && size.known.size() == 4;
}

int64_t usual_size(const UnboundSize& size, const Usual& usual) {
  constexpr int64_t kColours = 3;
  const Shape& shape = size.known;
  if (is_batch(size)) return 1;
  if (is_head_width(size)) return kHeadWidths[0];
  if (shape.size() != 4 || size.input.starts_with("past")) return usual.length;
  const auto is_colours = [](int64_t channels) { return channels == 1 || channels == kColours; };
  if (std::ranges::count(shape.begin() + 1, shape.end(), -1) == 3) return size.axis == 1 ? kColours : usual.side;
  const bool is_image = (is_colours(shape[1]) && shape[2] < 0 && shape[3] < 0) || is_colours(shape[3]);
  return is_image ? usual.side : usual.length;
}

// Exporters name some sizes as sums of others: "past + new".
std::optional<int64_t> sum_of(const std::string& symbol, const NamedSizes& dims) {
  if (symbol.find('+') == std::string::npos) return std::nullopt;
  int64_t sum = 0;
  std::istringstream terms(symbol);
  for (std::string term; std::getline(terms, term, '+');) {
    std::erase(term, ' ');
    int32_t number = 0;
    const bool is_number = std::from_chars(term.data(), term.data() + term.size(), number).ec == std::errc();
    if (!is_number && !dims.contains(term)) return std::nullopt;
    sum += is_number ? number : dims.at(term);
  }
  return sum;
}

// `doubled` names a size that may be the sum of two others without saying so.
GuessedSizes guess(const Model& model, const NamedSizes& chosen, const Usual& usual, const std::string& doubled) {
  const std::vector<UnboundSize>& unbound = model.imported->unbound;
  GuessedSizes sizes;
  for (const UnboundSize& size : unbound) {
    if (size.symbol.empty()) continue;
    const int64_t value = usual_size(size, usual) * (size.symbol == doubled ? 2 : 1);
    sizes.dims.try_emplace(size.symbol, chosen.contains(size.symbol) ? chosen.at(size.symbol) : value);
  }
  NamedSizes all = model.options.bindings.dims;
  all.insert(sizes.dims.begin(), sizes.dims.end());
  for (auto& [symbol, value] : sizes.dims) {
    if (symbol != doubled && !chosen.contains(symbol)) value = sum_of(symbol, all).value_or(value);
  }
  for (const UnboundSize& size : unbound) {
    if (size.symbol.empty() && size.axis >= 0) sizes.shapes.try_emplace(size.input, size.known);
  }
  for (const UnboundSize& size : unbound) {
    if (!sizes.shapes.contains(size.input)) continue;
    sizes.shapes[size.input][size.axis] = size.symbol.empty() ? usual_size(size, usual) : sizes.dims.at(size.symbol);
  }
  return sizes;
}

Interval usual_range(const UnboundSize& size, bool has_state) {
  constexpr Usual kMarks{0, -1};
  const int64_t kind = usual_size(size, kMarks);
  if (is_batch(size)) return {1, has_state ? 1 : kMostBatch};
  if (kind == kMarks.side) return kSides;
  if (kind != kMarks.length) return {kind, kind};
  const bool is_cache = size.symbol.find("past") != std::string::npos || size.input.starts_with("past");
  return is_cache ? kCacheLengths : kLengths;
}

// The importer works out such a size from the others, once they vary.
bool is_derived(const UnboundSize& size) {
  return size.symbol.find('+') != std::string::npos || size.symbol.starts_with("total");
}

// Each output that fits the pattern has an input that does, and there is one.
bool pairs_up(const std::vector<std::string>& outputs, const std::vector<std::string>& inputs, std::string_view output,
              std::string_view input) {
  const size_t star = output.find('*');
  if (star == std::string_view::npos)
    return std::ranges::count(outputs, output) * std::ranges::count(inputs, input) > 0;
  const std::string_view start = output.substr(0, star), end = output.substr(star + 1);
  bool any = false;
  for (const std::string& name : outputs) {
    if (name.size() <= start.size() + end.size() || !name.starts_with(start) || !name.ends_with(end)) continue;
    std::string fed(input);
    fed.replace(fed.find('*'), 1, name, start.size(), name.size() - start.size() - end.size());
    if (std::ranges::count(inputs, fed) == 0) return false;
    any = true;
  }
  return any;
}

// Also fills in what is unsupported with them.
bool fit(const Model& model, GuessedSizes& sizes) {
  ImportOptions options = model.options.bindings;
  options.dims.insert(sizes.dims.begin(), sizes.dims.end());
  options.shapes.insert(sizes.shapes.begin(), sizes.shapes.end());
  const std::optional<ImportedModel> imported = imported_with(model, options);
  if (imported) sizes.unsupported = imported->unsupported;
  return imported.has_value();
}

}  // namespace

std::optional<ImportedModel> imported_with(const Model& model, const ImportOptions& options) {
  try {
    return import_onnx(std::filesystem::path(model.source), options);
  } catch (const UserError&) {
    return std::nullopt;
  }
}

GuessedSizes first_guess(const Model& model) { return guess(model, {}, kUsualSizes[0], ""); }

std::vector<std::pair<std::string, std::string>> guess_states(const Model& model) {
  const Graph& graph = model.imported.value().graph;
  std::vector<std::string> outputs;
  std::vector<std::string> inputs;
  for (const ValueId value : graph.outputs) outputs.push_back(graph[value].name);
  for (const ValueId value : graph.inputs) inputs.push_back(graph[value].name);
  std::vector<std::pair<std::string, std::string>> states;
  for (const auto& [output, input] : kStateNames) {
    const bool is_taken = std::ranges::count(states, output, &std::pair<std::string, std::string>::first) > 0;
    if (!is_taken && pairs_up(outputs, inputs, output, input)) states.emplace_back(output, input);
  }
  return states;
}

RememberedSizes guess_ranges(const Model& model, const std::vector<UnboundSize>& open) {
  RememberedSizes sizes{.states = guess_states(model)};
  const bool has_state = !sizes.states.empty();
  std::map<std::string, std::vector<Interval>> shapes;
  for (const UnboundSize& size : open) {
    if (!size.symbol.empty() && !is_derived(size) && !dim_of(sizes, size.symbol)) {
      set_dim(sizes, size.symbol, usual_range(size, has_state));
    }
    if (!size.symbol.empty() || size.axis < 0 || shapes.contains(size.input)) continue;
    for (const int64_t known : size.known) shapes[size.input].push_back({known, known});
  }
  for (const UnboundSize& size : open) {
    if (!shapes.contains(size.input)) continue;
    shapes[size.input][size.axis] = dim_of(sizes, size.symbol).value_or(usual_range(size, has_state));
  }
  for (const auto& [input, shape] : shapes) set_shape(sizes, input, shape);
  return sizes;
}

std::optional<RememberedSizes> working_ranges(const Model& model) {
  const std::vector<UnboundSize>& open = model.imported.value().unbound;
  RememberedSizes sizes = guess_ranges(model, open);
  if (!model.options.bindings.states.empty()) sizes.states.clear();
  const auto head = std::ranges::find_if(open, is_head_width);
  for (const int64_t width : kHeadWidths) {
    if (head != open.end() && !head->symbol.empty()) sizes.dims[head->symbol] = width;
    const ImportOptions options = with_sizes(model.options.bindings, sizes);
    if (options.dim_ranges.empty() && options.shape_ranges.empty()) break;
    if (const auto imported = imported_with(model, options); imported && imported->is_complete()) return sizes;
    if (head == open.end() || head->symbol.empty()) break;
  }
  return std::nullopt;
}

std::optional<GuessedSizes> guess_sizes(const Model& model, const NamedSizes& chosen) {
  std::set<std::string> symbols{""};
  for (const UnboundSize& size : model.imported.value().unbound) {
    if (size.axis < 0) return std::nullopt;
    if (size.axis > 0 && !is_batch(size)) symbols.insert(size.symbol);
  }
  std::vector<std::pair<Usual, std::string>> attempts;
  for (const Usual& usual : kUsualSizes) {
    for (const std::string& doubled : symbols) attempts.emplace_back(usual, doubled);
  }
  // One name alone is no sum of others, so doubling it is a last resort.
  if (symbols.size() == 2) std::ranges::stable_partition(attempts, [](const auto& any) { return any.second.empty(); });
  std::set<std::pair<NamedSizes, std::map<std::string, Shape>>> tried;
  std::optional<GuessedSizes> fitting;
  for (const auto& [usual, doubled] : attempts) {
    GuessedSizes sizes = guess(model, chosen, usual, doubled);
    if (tried.size() == kMostAttempts) break;
    if (!tried.emplace(sizes.dims, sizes.shapes).second || !fit(model, sizes)) continue;
    if (sizes.unsupported.empty()) return sizes;
    if (!fitting) fitting = std::move(sizes);
  }
  return fitting;
}

}  // namespace tilesmith
