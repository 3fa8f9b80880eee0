#include "graph/open_sizes.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "base/shell_word.h"

namespace tilesmith {
namespace {

std::string named_line(const UnboundSize& size, size_t others) {
  return fmt::format("'{}' in the input '{}' ({}){}: use --dim {}", size.symbol, size.input, size.declared,
                     others == 0 ? "" : fmt::format(" and {} more", others), shell_word(size.symbol + "=N"));
}

std::string unnamed_line(const UnboundSize& size) {
  if (size.axis < 0) {
    return fmt::format("the input '{}' has no shape: give it with --shape {}", size.input,
                       shell_word(size.input + "=1x..."));
  }
  std::string shape;
  for (const int64_t known : size.known)
    shape += (shape.empty() ? "" : "x") + (known < 0 ? "N" : fmt::to_string(known));
  return fmt::format("the input '{}' is {}: give all of its sizes with --shape {}", size.input, size.declared,
                     shell_word(size.input + "=" + shape));
}

}  // namespace

std::string open_sizes_text(const ImportedModel& model) {
  std::map<std::string, std::set<std::string>> inputs;  // by symbol, until their line is written
  for (const UnboundSize& size : model.unbound) inputs[size.symbol].insert(size.input);
  std::string text = model.path + " leaves sizes open:";
  for (const UnboundSize& size : model.unbound) {
    std::set<std::string>& pending = inputs[size.symbol];
    if (pending.erase(size.input) == 0) continue;
    text += "\n  " + (size.symbol.empty() ? unnamed_line(size) : named_line(size, pending.size()));
    if (!size.symbol.empty()) pending.clear();
  }
  return text;
}

}  // namespace tilesmith
