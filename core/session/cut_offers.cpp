#include "session/cut_offers.h"

#include <algorithm>
#include <optional>

#include "session/size_guess.h"

namespace tilesmith {

std::vector<CutOffer> offer_cuts(const Model& model) {
  if (!model.imported || model.imported->unsupported.empty()) return {};
  ImportOptions options = model.options.bindings;
  std::optional<ImportedModel> sized;
  if (!model.imported->unbound.empty()) {
    const std::optional<GuessedSizes> sizes = guess_sizes(model);
    if (!sizes) return {};
    options.dims.insert(sizes->dims.begin(), sizes->dims.end());
    options.shapes.insert(sizes->shapes.begin(), sizes->shapes.end());
    sized = imported_with(model, options);
    if (!sized) return {};
  }
  std::vector<CutOffer> offers;
  const Cut present = Cut::of(options);
  for (const Cut& cut : cuts_around_unsupported(sized ? *sized : *model.imported, present)) {
    const std::optional<ImportedModel> part = imported_with(model, recut(options, cut));
    if (!part || !part->unsupported.empty()) continue;
    const bool is_after = std::ranges::any_of(
        cut.start_at, [&](const std::string& name) { return std::ranges::count(present.start_at, name) == 0; });
    const size_t nodes = part->graph.nodes.size();
    CutOffer& offer =
        offers.emplace_back(cut, fmt::format("the {} {} them", nodes == 1 ? "node" : fmt::format("{} nodes", nodes),
                                             is_after ? "after" : "before"));
    for (const UnboundSize& size : part->unbound) {
      if (std::ranges::count(offer.unknown_shapes, size.input) == 0) offer.unknown_shapes.push_back(size.input);
    }
  }
  return offers;
}

ImportOptions recut(ImportOptions options, const Cut& cut) {
  for (const std::string& name : options.start_at) {
    if (std::ranges::count(cut.start_at, name) > 0) continue;
    options.shapes.erase(name);
    options.shape_ranges.erase(name);
    options.constants.erase(name);
    options.values.erase(name);
  }
  return cut.applied_to(std::move(options));
}

}  // namespace tilesmith
