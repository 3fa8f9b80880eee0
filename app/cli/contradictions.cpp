#include "contradictions.h"

#include <fmt/format.h>

#include <map>
#include <string>

#include "terminal.h"

namespace tilesmith::cli {

void warn_of_contradiction(std::string_view kept, std::string_view dropped) {
  print_warning(fmt::format("{} overrides {}", kept, dropped));
}

void warn_of_repeats(const Arguments& arguments) {
  std::map<std::string, std::string> values;
  for (const GivenOption& given : arguments.given) {
    if (!given.takes_one) continue;
    std::string& earlier = values.try_emplace(given.name, given.value).first->second;
    if (earlier != given.value) warn_of_contradiction(given.name + " " + given.value, given.name + " " + earlier);
    earlier = given.value;
  }
  if (arguments.all && values.contains("--top")) warn_of_contradiction("--all", "--top " + values["--top"]);
}

void warn_of_overridden(const NamedTensors& kept, std::string_view kept_option, const NamedTensors& dropped,
                        std::string_view dropped_option) {
  for (const auto& [name, value] : kept) {
    if (!dropped.contains(name) || dropped.at(name) == value) continue;
    warn_of_contradiction(kept_option, fmt::format("{} for '{}'", dropped_option, name));
  }
}

void rank_sizes_by_position(const Arguments& arguments, ImportOptions& options) {
  std::map<std::string, size_t> dims;
  std::map<std::string, size_t> shapes;
  for (size_t position = 0; position < arguments.given.size(); ++position) {
    const GivenOption& given = arguments.given[position];
    const std::string name = given.value.substr(0, given.value.rfind('='));
    if (given.name == "--dim") dims[name] = position;
    if (given.name == "--shape") shapes[name] = position;
  }
  options.dim_outranks_shape = [dims, shapes](const std::string& dim, const std::string& input) {
    return dims.contains(dim) && shapes.contains(input) && dims.at(dim) > shapes.at(input);
  };
}

}  // namespace tilesmith::cli
