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

// The options with which one library would serve all usual sizes, if it opens with them.
std::string ranges_text(const Model& model) {
  RememberedSizes sizes = guess_ranges(model, model.imported->unbound);
  if (!model.options.bindings.states.empty()) sizes.states.clear();
  if ((sizes.dim_ranges.empty() && sizes.shape_ranges.empty()) || !opens_with(model, sizes)) return {};
  return fmt::format(", or let them vary with {}", command_text(size_words(sizes)));
}

// A command that works, or why none would.
std::optional<std::string> outlook(const Arguments& arguments, const std::vector<ModelPtr>& models) {
  GuessedSizes all;
  for (const ModelPtr& model : models) {
    std::optional<GuessedSizes> sizes = guess_sizes(*model, all.dims);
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
  const Words added = size_words({all.dims, all.shapes});
  Words words = arguments.words;
  words.insert(std::ranges::find(words, "--"), added.begin(), added.end());
  return fmt::format("It opens with these sizes, for example; put in the ones that you will use{}:\n  {}",
                     models.size() == 1 ? ranges_text(*models.front()) : "", command_text(words));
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
