#include "onnx/cases.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <map>

#include "onnx/size_parts.h"
#include "onnx/tied_sizes.h"
#include "onnx/typical_sizes.h"

namespace tilesmith {
namespace {

constexpr int kMostAttempts = 16 * kMostCases;

// A part that has been imported, or has failed.
struct Outcome {
  SizePart part;
  std::optional<ImportedModel> model = {};
  std::optional<UserError> error = {};
  SizeValues example = {};

  bool works() const { return model && !error && model->is_complete(); }
};

// Why a case cannot be exported beside the widest one; empty if it can.
std::string differing_output(const Dataflow& flow, const Dataflow& widest) {
  for (size_t i = 0; i < flow.outputs.size(); ++i) {
    const FlowTensor& own = flow[flow.outputs[i].tensor];
    const FlowTensor& other = widest[widest.outputs[i].tensor];
    if (own.rank() == other.rank() && own.dtype == other.dtype) continue;
    return fmt::format("the output '{}' is {}[{}] there and {}[{}] at other sizes, but it must keep one rank and type",
                       flow.outputs[i].name, to_string(own.dtype), dims_text(own.shape), to_string(other.dtype),
                       dims_text(other.shape));
  }
  return {};
}

void warn_of_late_states(const BoundInputs& bound, std::vector<std::string>& warnings) {
  for (const SizeVariable& variable : bound.variables) {
    const auto is_given = [&](const BoundInput& input) {
      return std::ranges::count(bound.states, input.name, &NamedState::input) == 0 &&
             std::ranges::count(input.shape.value_or(Dims()), Size::of(variable)) > 0;
    };
    if (variable.low == 0 || !bound.unbound.empty() || std::ranges::any_of(bound.inputs, is_given)) continue;
    warnings.push_back(fmt::format("a state cannot start empty, since the range of '{}' starts at {} and not at 0",
                                   variable.name, variable.low));
  }
}

class Cases {
 public:
  explicit Cases(const ImportJob& job) : job_(job), inputs_(bind_tied_inputs(job)) {
    typical_ = typical_sizes(inputs_, job.options);
    warn_of_late_states(inputs_, inputs_.warnings);
    whole_.variables = inputs_.variables;
    for (SizeVariable& variable : whole_.variables) {
      variable.typical = typical_[variable.number][typical_[variable.number].size() / 2];
    }
    for (NamedState& state : inputs_.states) state.shape = shape_of(state.input);
  }

  // The model is of no use if there are inputs to fix.
  ImportedModel run(std::vector<std::string>& inputs_to_fix) {
    pending_.emplace(whole_.width(), whole_);
    for (int attempts = 0; !pending_.empty(); ++attempts) {
      SizePart part = std::move(pending_.extract(pending_.begin()).mapped());
      if (attempts >= kMostAttempts || std::ranges::count_if(outcomes_, &Outcome::works) >= kMostCases) {
        const std::string cause =
            fmt::format("{} makes it one of more cases than the {} that a model may have; give narrower ranges",
                        last_split_, kMostCases);
        outcomes_.push_back({std::move(part), {}, UserError(cause, UserError::Kind::Unsupported)});
        continue;
      }
      inputs_to_fix = attempt(std::move(part));
      if (!inputs_to_fix.empty()) return {};
      if (!outcomes_.empty() && outcomes_.back().model && !outcomes_.back().model->unbound.empty()) break;
    }
    return assembled();
  }

 private:
  Dims shape_of(const std::string& input) const {
    const auto found = std::ranges::find(inputs_.inputs, input, &BoundInput::name);
    Dims shape = found == inputs_.inputs.end() ? Dims() : found->shape.value_or(Dims());
    for (Size& size : shape) size = whole_.own(size);
    return shape;
  }

  // Adds an outcome, or else smaller parts. Gives the inputs to fix.
  std::vector<std::string> attempt(SizePart part) {
    ImportAttempt result;
    try {
      const auto own = [&](const SizeVariable& variable) { return Size::of(part.variables[variable.number]); };
      result = attempt_import(job_, inputs_.with(own), part.assumed);
    } catch (const UserError& error) {
      outcomes_.push_back({std::move(part), {}, error});
      return {};
    }
    if (result.undecided) {
      last_split_ = result.place;
      for (const SizePart& piece : split(part, *result.undecided)) pending_.emplace(piece.width(), piece);
      return {};
    }
    Outcome& outcome = outcomes_.emplace_back(Outcome{std::move(part), std::move(result.model)});
    const std::vector<SizeCheck>& required = outcome.model->flow.sizes.required;
    if (const std::optional<SizeValues> example = outcome.part.example(required)) {
      outcome.example = *example;
    } else {
      outcome.error =
          UserError(required.empty() ? "no size fits" : required.back().text + ", which no size was found to meet");
    }
    return result.inputs_to_fix;
  }

  SizeCase case_of(const Outcome& outcome, std::string refusal) const {
    SizeValues example = outcome.example.empty() ? outcome.part.example().value_or(SizeValues()) : outcome.example;
    return {outcome.part.when(whole_), outcome.part.variables, std::move(example), std::move(refusal)};
  }

  static std::string refusal_of(const Outcome& outcome, const Dataflow& widest) {
    if (outcome.error) return outcome.error->what();
    if (!outcome.works())
      return fmt::format("Tilesmith does not support {}", fmt::join(outcome.model->unsupported, "; "));
    return differing_output(outcome.model->flow, widest);
  }

  ImportedModel assembled() {
    if (outcomes_.empty()) fail("{} leaves no size that it works at", last_split_);
    std::ranges::stable_sort(outcomes_, std::greater(), [](const Outcome& each) { return each.part.width(); });
    auto widest = std::ranges::find_if(outcomes_, &Outcome::works);
    const bool any_works = widest != outcomes_.end();
    if (!any_works) widest = outcomes_.begin();
    if (widest->error) throw *widest->error;
    ImportedModel model = *std::move(widest->model);
    if (whole_.variables.empty()) return model;
    model.variables = whole_.variables;
    model.typical = typical_;
    for (const FlowPort& input : model.flow.inputs) model.input_shapes.push_back(shape_of(input.name));
    model.cases = {case_of(*widest, "")};
    outcomes_.erase(widest);
    if (any_works) add_other_cases(model);
    return model;
  }

  void add_other_cases(ImportedModel& model) {
    std::vector<SizeCase> refused;
    for (Outcome& outcome : outcomes_) {
      SizeCase size_case = case_of(outcome, refusal_of(outcome, model.flow));
      if (!size_case.refusal.empty()) {
        refused.push_back(std::move(size_case));
        continue;
      }
      model.cases.push_back(std::move(size_case));
      for (const std::string& notice : outcome.model->notices) {
        if (std::ranges::count(model.notices, notice) == 0) model.notices.push_back(notice);
      }
      model.other_cases.push_back({std::move(outcome.model->graph), std::move(outcome.model->flow)});
    }
    model.cases.insert(model.cases.end(), refused.begin(), refused.end());
  }

  const ImportJob& job_;
  BoundInputs inputs_;
  std::vector<std::vector<int64_t>> typical_;
  SizePart whole_;
  std::multimap<double, SizePart, std::greater<>> pending_;  // the widest first
  std::vector<Outcome> outcomes_;
  std::string last_split_;
};

}  // namespace

ImportedModel import_model(const onnx::ModelProto& proto, const TensorSource& source, ImportOptions options,
                           const ImportProgress& progress) {
  for (std::vector<std::string> inputs_to_fix;;) {
    const ImportJob job{proto, source, options, progress};
    ImportedModel model = Cases(job).run(inputs_to_fix);
    if (inputs_to_fix.empty()) return model;
    for (const std::string& name : inputs_to_fix) options.constants.insert(options.values.extract(name));
  }
}

}  // namespace tilesmith
