#include "search/sketch.h"

#include <algorithm>

#include "schedule/winograd.h"
#include "search/decisions.h"

namespace tilesmith {

int64_t Sketch::choose(StageId stage, std::string_view name, std::vector<int64_t> options, int64_t preferred) {
  return decide(decision_named(stage, name), std::move(options), preferred);
}

int64_t Sketch::decide(DecisionKey key, std::vector<int64_t> options, int64_t preferred) {
  options.push_back(preferred);
  std::ranges::sort(options);
  options.erase(std::ranges::unique(options).begin(), options.end());
  if (options.size() == 1 || state_.is_constant(state_.stage(key.stage).store.tensor)) return preferred;
  Decision decision{to_text(key), key.stage, std::move(options), preferred, preferred, std::move(key)};
  if (chooser_) decision.chosen = chooser_(decision);
  return decisions_.emplace_back(std::move(decision)).chosen;
}

bool Sketch::apply(Step step) {
  std::optional<Refusal> refusal =
      !allows_winograd_ && uses_winograd({&step, 1}) ? refuse("Winograd is turned off") : apply_step(state_, step);
  if (refusal) {
    refusals_.push_back({std::move(step), std::move(refusal->reason)});
    return false;
  }
  steps_.push_back(std::move(step));
  return true;
}

bool Sketch::affords(const WeightTrade& trade) {
  trades_.push_back(trade);
  return !state_.dag.spare_bytes || spent_bytes_ + trade.added_bytes <= *state_.dag.spare_bytes;
}

std::vector<int64_t> part_sizes(int64_t count) {
  std::vector<int64_t> sizes{count};
  for (int64_t parts = 2; sizes.back() > 1; parts += parts % 3 == 0 ? parts / 3 : parts / 2) {
    if (ceil_div(count, parts) < sizes.back()) sizes.push_back(ceil_div(count, parts));
  }
  return sizes;
}

}  // namespace tilesmith
