#include <cmath>
#include <optional>
#include <vector>

#include "passes/patterns.h"
#include "passes/rewrite.h"
#include "passes/sensitivity.h"
#include "passes/simplify.h"

namespace tilesmith {
namespace {

// The whole number that `share` is one over. A window with no taps has a share of 0.
std::optional<float> count_behind(double share) {
  const double count = std::round(1 / share);
  if (share != 0 && !(count >= 1 && std::abs(count * share - 1) < 1e-6)) return std::nullopt;
  return share == 0 ? 1 : static_cast<float>(count);
}

// For a literal or a table of shares.
Expr counts_behind(FlowBuilder& builder, const Expr& shares) {
  if (const auto* share = shares.as<Literal>()) {
    const std::optional<float> count = count_behind(share->value.real);
    return count ? literal(DType::Float32, *count) : Expr();
  }
  const auto* load = shares.as<Load>();
  if (load == nullptr || !is_fixed(builder.flow(), load->access.tensor)) return {};
  const flow::Fixed& fixed = *builder.flow()[load->access.tensor].as<flow::Fixed>();
  if (!fixed.is_table) return {};
  const TensorData table = fixed.value();
  std::vector<float> counts;
  for (const float share : table.values<float>()) {
    const std::optional<float> count = count_behind(share);
    if (!count) return {};
    counts.push_back(*count);
  }
  Load counted = *load;
  counted.access.tensor = builder.table(TensorData::of(DType::Float32, table.shape(), counts)).id;
  return Expr({DType::Float32, std::move(counted)});
}

// The number of terms, if an epilogue only multiplies their sum by shares.
Expr divisor_behind(FlowBuilder& builder, const Expr& epilogue) {
  const auto* product = epilogue.as<Apply>();
  if (product == nullptr || product->op != Op::Mul) return {};
  Expr count = counts_behind(builder, product->operands[1]);
  if (!count || product->operands[0].as<Reduced>() != nullptr) return count;
  const Expr rest = divisor_behind(builder, product->operands[0]);
  return rest ? rest * count : Expr();
}

bool is_power_of_two(const Expr& count) {
  const auto* number = count.as<Literal>();
  return number != nullptr && number->value.real == std::exp2(std::logb(number->value.real));
}

}  // namespace

Dataflow divide_averages(const Dataflow& flow) {
  const std::vector<Stake> stakes = last_bit_stakes(flow, ValueFacts(flow));
  return rewritten(flow, [&](FlowBuilder& builder, TensorId old, FlowTensor tensor) {
    auto* computed = std::get_if<flow::Computed>(&tensor.definition);
    if (computed != nullptr && tensor.dtype == DType::Float32 && stakes[old.index()] != Stake::None) {
      Stage& stage = computed->stages.front();
      const Expr count = stage.reducer == Op::Add && stage.epilogue ? divisor_behind(builder, stage.epilogue) : Expr();
      if (count && !is_power_of_two(count)) stage.epilogue = reduced(DType::Float32) / count;
    }
    return builder.add(std::move(tensor));
  });
}

}  // namespace tilesmith
