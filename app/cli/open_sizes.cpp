#include "open_sizes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <string>

#include "base/shell_word.h"
#include "commands.h"
#include "graph/open_sizes.h"
#include "session/size_guess.h"
#include "session/size_options.h"

namespace tilesmith::cli {
namespace {

std::string command_text(Words words) {
  for (std::string& word : words) word = shell_word(word);
  return fmt::to_string(fmt::join(words, " "));
}

std::string proposal_text(const Arguments& arguments, const RememberedSizes& sizes, const std::string& otherwise = {}) {
  const Words added = size_words(sizes);
  Words words = arguments.words;
  words.insert(std::ranges::find(words, "--"), added.begin(), added.end());
  return fmt::format("It opens with these sizes, for example; put in the ones that you will use{}:\n  {}",
                     otherwise.empty() ? "" : ", or let them vary with " + otherwise, command_text(words));
}

// A command that works, or why none would.
std::optional<std::string> outlook(const Arguments& arguments, const std::vector<ModelPtr>& models) {
  const std::optional<RememberedSizes> ranges = models.size() == 1 ? working_ranges(*models.front()) : std::nullopt;
  const ImportOptions& given = models.front()->options.bindings;
  if (ranges && !(given.dim_ranges.empty() && given.shape_ranges.empty() && given.states.empty())) {
    return proposal_text(arguments, *ranges);
  }
  GuessedSizes all;
  for (const ModelPtr& model : models) {
    std::optional<GuessedSizes> sizes = guess_sizes(*model, all.dims);
    if (ranges && !(sizes && sizes->unsupported.empty())) return proposal_text(arguments, *ranges);
    if (!sizes) return std::nullopt;
    if (!sizes->unsupported.empty() && !arguments.partial) {
      return fmt::format("With usual sizes, {} also uses what Tilesmith does not support:\n  {}", model->source,
                         fmt::join(sizes->unsupported, "\n  "));
    }
    all.dims.merge(sizes->dims);
    for (const auto& [input, shape] : sizes->shapes) {
      if (all.shapes.try_emplace(input, shape).first->second != shape) return std::nullopt;
    }
  }
  return proposal_text(arguments, {all.dims, all.shapes}, ranges ? command_text(size_words(*ranges)) : "");
}

}  // namespace

void require_sizes(const Arguments& arguments, const std::vector<ModelPtr>& models) {
  std::vector<ModelPtr> open;
  Words paragraphs;
  for (const ModelPtr& model : models) {
    if (!model->imported || model->imported->unbound.empty()) continue;
    if (!model->imported->unsupported.empty() && !arguments.partial) return;
    open.push_back(model);
    paragraphs.push_back(open_sizes_text(*model->imported));
  }
  if (open.empty()) return;
  if (arguments.command == run_command) {
    paragraphs.emplace_back("`run` takes these sizes from the inputs' files: give each input with --input NAME=FILE.");
  } else if (const std::optional<std::string> text = outlook(arguments, open)) {
    paragraphs.push_back(*text);
  }
  fail("{}", fmt::join(paragraphs, "\n"));
}

}  // namespace tilesmith::cli
