#include "session/precision.h"

#include <fmt/format.h>

#include "target/dot_products.h"

namespace tilesmith {
namespace {

// Each operand keeps 8 bits, and the errors of a deep network add up to about a hundredth of its largest output.
constexpr double kRoundedShare = 0.05;
// Runtimes round between different nodes, and one step of float16 is already all of float32's tolerance.
constexpr double kFloat16Share = 0.01;

bool has_activations_of(const Model& model, DType dtype) {
  if (!model.imported) return false;
  const ImportedModel& imported = *model.imported;
  for (size_t v = 0; v < imported.graph.values.size(); ++v) {
    const TensorId tensor = imported.graph.values[v].tensor;
    if (tensor.valid() && imported.flow[tensor].dtype == dtype && !imported.is_constant(ValueId(v))) return true;
  }
  return false;
}

}  // namespace

bool rounds_products(const Model& model) { return model.imported && model.options.precision != DType::Float32; }

Tolerance default_tolerance(const Model& model) {
  if (rounds_products(model) || has_activations_of(model, DType::BFloat16)) return {.relative = kRoundedShare};
  return has_activations_of(model, DType::Float16) ? Tolerance{.relative = kFloat16Share} : Tolerance{};
}

std::optional<std::string> precision_notice(const Model& model, const Settings& settings) {
  const DType precision = model.options.precision;
  if (precision == DType::Float32) return std::nullopt;
  if (!model.imported) {
    return fmt::format("{} keeps the types that it names: a precision of {} applies only to ONNX models.", model.name(),
                       to_string(precision));
  }
  if (settings.target.empty() && (!settings.runners.empty() || settings.slurm_tasks > 0)) return std::nullopt;
  const Target target = settings.target.empty() ? host_target() : parse_target(settings.target);
  if (best_dot_product(target, precision, precision) != nullptr) return std::nullopt;
  return fmt::format(
      "{} has no {} instructions. Products are rounded and weights are halved all the same, but float32 is usually "
      "faster there.",
      target.cpu, to_string(precision));
}

}  // namespace tilesmith
