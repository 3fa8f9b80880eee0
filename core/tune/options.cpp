#include "tune/options.h"

#include <nlohmann/json.hpp>

namespace tilesmith {

std::string options_json(const TuneOptions& options) {
  nlohmann::json json{{"seed", options.seed},
                      {"search", options.search == SearchMethod::Guided ? "guided" : "random"},
                      {"policy", options.policy == TaskPolicy::Gradient ? "gradient" : "round-robin"},
                      {"transfer", options.transfer},
                      {"confirm_in_model", options.confirm_in_model}};
  if (options.seconds) json["seconds"] = *options.seconds;
  if (options.trials) json["trials"] = *options.trials;
  if (options.task_patience) json["task_patience"] = *options.task_patience;
  if (options.patience) json["patience"] = *options.patience;
  if (options.goal_ms) json["goal_ms"] = *options.goal_ms;
  if (!options.winograd) json["winograd"] = false;
  if (!options.only.empty()) json["only"] = options.only;
  return json.dump();
}

}  // namespace tilesmith
