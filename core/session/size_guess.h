// Sizes with which a model that leaves some open does open, for a message or a dialog to propose.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>
#include <utility>

#include "session/model.h"
#include "records/records.h"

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

// Whether the model is complete with these beside its own options. It imports it.
bool opens_with(const Model& model, const RememberedSizes& sizes);

}  // namespace tilesmith
