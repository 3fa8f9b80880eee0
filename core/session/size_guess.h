// Sizes with which a model that leaves some open does open, for a message or a dialog to propose.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "records/records.h"
#include "session/model.h"

namespace tilesmith {

// What to add to the model's options.
struct GuessedSizes {
  std::map<std::string, int64_t> dims;
  std::map<std::string, Shape> shapes;   // of the inputs with a size that has no name
  std::vector<std::string> unsupported;  // what these sizes bring to light
};

// The first that guess_sizes() would try, at once and unchecked. An input whose rank is unknown gets none.
GuessedSizes first_guess(const Model& model);

// Tries a few usual sizes by importing the model with them, and gives the first that make it complete, or else the
// first that fit it, if any do. A name in `chosen` keeps that size.
std::optional<GuessedSizes> guess_sizes(const Model& model, const std::map<std::string, int64_t>& chosen = {});

// Outputs and the inputs that they feed, by the names that exporters give them: "present.*" and "past_key_values.*".
std::vector<std::pair<std::string, std::string>> guess_states(const Model& model);

// Usual ranges for the sizes that the file leaves `open`, with that state, at once and unchecked. A size that follows
// from others gets none.
RememberedSizes guess_ranges(const Model& model, const std::vector<UnboundSize>& open);

// The same for the sizes that the model's options leave open, if it is found to be complete with them.
std::optional<RememberedSizes> working_ranges(const Model& model);

// The model's file with other options, unless they are refused.
std::optional<ImportedModel> imported_with(const Model& model, const ImportOptions& options);

}  // namespace tilesmith
