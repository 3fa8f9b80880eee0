#include "session/size_guess.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <set>
#include <sstream>
#include <utility>
#include <vector>

namespace tilesmith {
namespace {

using Dims = std::map<std::string, int64_t>;

constexpr size_t kMostAttempts = 30;

// For all sizes but a batch, which is 1.
struct Usual {
  int64_t length;
  int64_t side;  // of an image
};

constexpr Usual kUsualSizes[] = {{128, 224}, {16, 224}, {1, 256}, {512, 640}, {3000, 32}, {16000, 28}};

bool is_batch(const UnboundSize& size) {
  return (size.axis == 0 && size.known.size() > 1) || size.symbol.starts_with("batch");
}

int64_t usual_size(const UnboundSize& size, const Usual& usual) {
  constexpr int64_t kColours = 3;
  const Shape& shape = size.known;
  if (is_batch(size)) return 1;
  if (shape.size() != 4) return usual.length;
  const auto is_colours = [](int64_t channels) { return channels == 1 || channels == kColours; };
  if (std::ranges::count(shape.begin() + 1, shape.end(), -1) == 3) return size.axis == 1 ? kColours : usual.side;
  const bool is_image = (is_colours(shape[1]) && shape[2] < 0 && shape[3] < 0) || is_colours(shape[3]);
  return is_image ? usual.side : usual.length;
}

// Exporters name some sizes as sums of others: "past + new".
std::optional<int64_t> sum_of(const std::string& symbol, const Dims& dims) {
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
GuessedSizes guess(const Model& model, const Dims& chosen, const Usual& usual, const std::string& doubled) {
  const std::vector<UnboundSize>& unbound = model.imported->unbound;
  GuessedSizes sizes;
  for (const UnboundSize& size : unbound) {
    if (size.symbol.empty()) continue;
    const int64_t value = usual_size(size, usual) * (size.symbol == doubled ? 2 : 1);
    sizes.dims.try_emplace(size.symbol, chosen.contains(size.symbol) ? chosen.at(size.symbol) : value);
  }
  Dims all = model.options.bindings.dims;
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

// Also fills in what is unsupported with them.
bool fit(const Model& model, GuessedSizes& sizes) {
  ImportOptions options = model.options.bindings;
  options.dims.insert(sizes.dims.begin(), sizes.dims.end());
  options.shapes.insert(sizes.shapes.begin(), sizes.shapes.end());
  try {
    sizes.unsupported = import_onnx(std::filesystem::path(model.source), options).unsupported;
    return true;
  } catch (const UserError&) {
    return false;
  }
}

}  // namespace

GuessedSizes usual_sizes(const Model& model) { return guess(model, {}, kUsualSizes[0], ""); }

std::optional<GuessedSizes> guess_sizes(const Model& model, const Dims& chosen) {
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
  std::set<std::pair<Dims, std::map<std::string, Shape>>> tried;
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
