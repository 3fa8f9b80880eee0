#include "onnx/tied_sizes.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <map>
#include <set>

#include "onnx/size_names.h"

namespace tilesmith {
namespace {

using Names = std::set<std::string, std::less<>>;
using Ties = std::map<std::string, Size>;

constexpr int kMostProbes = 64;

template <typename Ports>
Names names_in(const Ports& ports) {
  Names names;
  for (const onnx::ValueInfoProto& port : ports) {
    for (const std::string& name : size_names(port)) names.insert(name);
  }
  names.erase("");
  return names;
}

bool is_variable(const BoundInputs& bound, const std::string& name) {
  return std::ranges::count(bound.variables, name, &SizeVariable::name) > 0;
}

class SizeTies {
 public:
  explicit SizeTies(const ImportJob& job)
      : job_(job),
        graph_(job.proto.graph()),
        states_(match_states(graph_, job.options)),
        of_inputs_(names_in(graph_.input())),
        of_outputs_(names_in(graph_.output())) {}

  BoundInputs run() {
    BoundInputs bound = bind_inputs(graph_, job_.options);
    if (!job_.options.dim_ranges.empty() || !job_.options.shape_ranges.empty()) bound = tied(std::move(bound));
    bound.states = states_;
    return bound;
  }

 private:
  bool is_spelled(const std::string& name) const {
    const auto any_size = [&](std::string_view word) {
      return of_inputs_.contains(word) ? std::optional<Size>(1) : std::nullopt;
    };
    return spelled_size(name, any_size).has_value();
  }

  bool is_grown_to(const std::string& name) const {
    return std::ranges::any_of(states_, [&](const NamedState& state) {
      const auto input = std::ranges::find(graph_.input(), state.input, &onnx::ValueInfoProto::name);
      return std::ranges::count(size_names(graph_.output(state.output)), name) > 0 &&
             std::ranges::count(size_names(*input), name) == 0;
    });
  }

  // A sample's shape does not fix a size that follows from ones that vary.
  bool has_option(const std::string& name) const {
    const ImportOptions& options = job_.options;
    return options.dims.contains(name) || options.dim_ranges.contains(name) ||
           std::ranges::any_of(graph_.input(), [&](const onnx::ValueInfoProto& input) {
             const std::string& own = input.name();
             return (options.shapes.contains(own) || options.shape_ranges.contains(own) ||
                     options.constants.contains(own)) &&
                    std::ranges::count(size_names(input), name) > 0;
           });
  }

  // With a range for each name that has none, which is wide enough for a sum of the other sizes.
  BoundInputs bound_with(const Names& names, const BoundInputs& first) const {
    int64_t sum = 2;
    for (const SizeVariable& variable : first.variables) sum += variable.high;
    for (const auto& [name, size] : first.symbols) sum += size.is_fixed() ? size.fixed() : 0;
    ImportOptions options = job_.options;
    for (const std::string& name : names) {
      if (!has_option(name)) options.dim_ranges[name] = {1, std::min(sum, kLargestSizeVariable)};
    }
    return bind_inputs(graph_, options);
  }

  // The dataflow for the high ends of the ranges, where no size is an exception.
  std::optional<Dataflow> probe(const BoundInputs& bound, const Names& names) const {
    SizeValues values;
    for (const SizeVariable& variable : bound.variables) values.push_back(variable.high);
    // What an option gives a tied name only limits it, and so must not steer the probe.
    const BoundInputs wide = bound.with([&](SizeVariable variable) {
      if (names.contains(variable.name)) {
        int64_t sum = 0;
        for (const SizeVariable& each : bound.variables) sum += each.high;
        values[variable.number] = variable.high = has_option(variable.name) ? sum : variable.high;
      }
      return Size::of(variable);
    });
    try {
      for (std::vector<Size> assumed; std::ssize(assumed) < kMostProbes;) {
        ImportAttempt attempt = attempt_import(job_, wide, assumed);
        if (!attempt.undecided) return std::move(attempt.model.flow);
        assumed.push_back(attempt.undecided->at(values) == 1 ? *attempt.undecided : 1 - *attempt.undecided);
      }
    } catch (const UserError&) {  // the import that follows reports it
      return std::nullopt;
    }
    return std::nullopt;
  }

  Ties ties_by_outputs(const BoundInputs& bound, const Names& names) const {
    const auto is_of_output = [&](const std::string& name) { return of_outputs_.contains(name); };
    if (!bound.unbound.empty() || std::ranges::none_of(names, is_of_output)) return {};
    const std::optional<Dataflow> flow = probe(bound, names);
    Ties ties;
    for (int output = 0; flow && output < graph_.output_size(); ++output) {
      const TensorId tensor = flow->outputs[output].tensor;
      const std::vector<std::string> declared = size_names(graph_.output(output));
      if (!tensor.valid() || declared.size() != (*flow)[tensor].shape.size()) continue;
      for (size_t d = 0; d < declared.size(); ++d) {
        const Size& size = (*flow)[tensor].shape[d];
        if (names.contains(declared[d]) && !size.is_fixed() && is_free_of(size, names)) ties.emplace(declared[d], size);
      }
    }
    return ties;
  }

  static bool is_free_of(const Size& size, const Names& names) {
    return std::ranges::none_of(size.variables(), [&](const SizeVariable& each) { return names.contains(each.name); });
  }

  BoundInputs tied(BoundInputs first) const {
    Names names;
    for (const std::string& name : of_inputs_) {
      const bool is_open = std::ranges::count(first.unbound, name, &UnboundSize::symbol) > 0;
      const bool may_vary = is_variable(first, name) || !has_option(name);
      if ((may_vary && (is_spelled(name) || is_grown_to(name))) || (is_open && of_outputs_.contains(name))) {
        names.insert(name);
      }
    }
    if (names.empty()) return first;
    const BoundInputs bound = bound_with(names, first);
    Ties ties = ties_by_outputs(bound, names);
    const auto known = [&](std::string_view word) {
      const auto found = bound.symbols.find(word);
      return found == bound.symbols.end() || names.contains(word) ? std::nullopt : std::optional(found->second);
    };
    Names kept;
    for (const std::string& name : names) {
      const std::optional<Size> spelled = has_option(name) ? std::nullopt : spelled_size(name, known);
      if (spelled) ties.emplace(name, *spelled);
      // A name that waits for others is not one to ask the user for.
      if (ties.contains(name) || is_spelled(name) || (!bound.unbound.empty() && is_grown_to(name))) kept.insert(name);
    }
    return with_ties(kept == names ? bound : bound_with(kept, first), ties);
  }

  // The formulas' variables are found by name.
  BoundInputs with_ties(BoundInputs bound, const Ties& ties) const {
    std::vector<SizeVariable> variables;
    for (SizeVariable variable : bound.variables) {
      if (ties.contains(variable.name) && has_option(variable.name)) {
        bound.limits.push_back({variable.name, Size::of(variable), {variable.low, variable.high}});
      }
      variable.number = static_cast<int>(variables.size());
      if (!ties.contains(variable.name)) variables.push_back(variable);
    }
    const auto renumbered = [&](const SizeVariable& variable) {
      const auto found = std::ranges::find(variables, variable.name, &SizeVariable::name);
      // It is missing only if its input lacks another size, and then the model is not complete.
      return found == variables.end() ? Size(variable.high) : Size::of(*found);
    };
    bound = bound.with([&](const SizeVariable& variable) {
      return ties.contains(variable.name) ? ties.at(variable.name).substitute(renumbered) : renumbered(variable);
    });
    bound.variables = std::move(variables);
    return bound;
  }

  const ImportJob& job_;
  const onnx::GraphProto& graph_;
  const std::vector<NamedState> states_;
  const Names of_inputs_, of_outputs_;
};

}  // namespace

BoundInputs bind_tied_inputs(const ImportJob& job) { return SizeTies(job).run(); }

}  // namespace tilesmith
