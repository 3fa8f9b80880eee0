#include "onnx/states.h"

#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <optional>
#include <string_view>

namespace tilesmith {
namespace {

template <typename... Args>
[[noreturn]] void misuse(fmt::format_string<Args...> format, Args&&... args) {
  throw UserError(fmt::format(format, std::forward<Args>(args)...), UserError::Kind::Usage);
}

// The input that an output of this name feeds, if it fits the pattern.
std::optional<std::string> fed_input(std::string_view name, std::string_view output, std::string input) {
  const size_t star = output.find('*');
  if (star == std::string_view::npos) return name == output ? std::optional(input) : std::nullopt;
  const std::string_view before = output.substr(0, star);
  const std::string_view after = output.substr(star + 1);
  if (name.size() + 1 < output.size() || !name.starts_with(before) || !name.ends_with(after)) return std::nullopt;
  return input.replace(input.find('*'), 1, name.substr(star, name.size() + 1 - output.size()));
}

void require_open_input(const onnx::GraphProto& graph, const ImportOptions& options, const std::string& name,
                        const std::string& option) {
  const auto is_named = [&](const auto& entry) { return entry.name() == name; };
  if (std::ranges::none_of(graph.input(), is_named)) misuse("{}: it has no input named '{}'", option, name);
  if (options.constants.contains(name) || std::ranges::any_of(graph.initializer(), is_named)) {
    misuse("{}: the input '{}' has a fixed value", option, name);
  }
}

}  // namespace

std::vector<NamedState> match_states(const onnx::GraphProto& graph, const ImportOptions& options) {
  std::vector<NamedState> states;
  for (const auto& [output, input] : options.states) {
    const std::string option = fmt::format("--state {}={}", output, input);
    const auto stars = std::ranges::count(output, '*');
    if (stars > 1 || stars != std::ranges::count(input, '*')) misuse("{}: put one * on each side, or none", option);
    bool matches = false;
    for (int position = 0; position < graph.output_size(); ++position) {
      const std::string& name = graph.output(position).name();
      const std::optional<std::string> fed = fed_input(name, output, input);
      if (!fed) continue;
      matches = true;
      require_open_input(graph, options, *fed, option);
      const auto other = std::ranges::find_if(
          states, [&](const NamedState& state) { return state.output == position || state.input == *fed; });
      if (other == states.end()) {
        states.push_back({position, *fed});
      } else if (other->output != position || other->input != *fed) {
        misuse("{}: '{}' already feeds '{}'", option, graph.output(other->output).name(), other->input);
      }
    }
    if (!matches) misuse("{}: it has no output {} '{}'", option, stars == 0 ? "named" : "that fits", output);
  }
  std::ranges::sort(states, {}, &NamedState::output);
  return states;
}

void require_state_fits(FlowBuilder& builder, const NamedState& state, DType dtype) {
  const FlowPort& output = builder.flow().outputs[state.output];
  if (!output.tensor.valid()) return;
  const Array present = builder.array(output.tensor);
  const auto refuse = [&](std::string_view advice) {
    misuse("--state {}={}: the output is {}[{}], but the input is {}[{}]{}", output.name, state.input,
           to_string(present.dtype), dims_text(present.shape), to_string(dtype), dims_text(state.shape), advice);
  };
  if (present.dtype != dtype || present.shape.size() != state.shape.size()) refuse("");
  for (int d = 0; d < present.rank(); ++d) {
    if (state.shape[d].is_fixed() && !builder.unify(present.shape[d], state.shape[d])) {
      refuse("; a size that grows needs a range");
    }
  }
}

}  // namespace tilesmith
