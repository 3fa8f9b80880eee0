#include "passes/narrow_weights.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/conversion.h"
#include "compute/product.h"
#include "passes/inline_widening.h"
#include "passes/nibbles.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"
#include "passes/sensitivity.h"
#include "passes/views.h"

namespace tilesmith {
namespace {

// As FlowBuilder::add, which folds whatever follows from the result.
Array added_wide(FlowBuilder& builder, FlowTensor tensor) {
  if (!is_widening(tensor)) return builder.add(std::move(tensor));
  tensor.keeps_narrow = false;
  const std::vector<TensorId> operands = tensor.operands();
  const FlowTensor& source = builder.flow()[operands.front()];
  const auto* fixed = source.as<flow::Fixed>();
  // The evaluator would take far longer over a plain cast.
  if (operands.size() == 1 && fixed != nullptr && is_storage_float(source.dtype) &&
      elementwise_stage(tensor)->body.as<Apply>()->op == Op::Cast) {
    const auto value = [narrow = fixed->value] { return converted_floats(narrow(), DType::Float32); };
    tensor.definition = flow::Fixed{value, fixed->deferred_steps};
  }
  return builder.add(std::move(tensor));
}

// What a stage reads that may be weights: the factors of a product, or the table of a lookup.
std::vector<TensorId> candidates(const Stage& stage) {
  if (const auto factors = product_factors(stage))
    return {factors->second->access.tensor, factors->first->access.tensor};
  const auto* load = stage.body.as<Load>();
  if (load == nullptr || load->access.is_affine() || stage.reducer || stage.ordered) return {};
  return {load->access.tensor};
}

bool is_4_bit_constant(const FlowTensor& tensor) {
  return tensor.as<flow::Fixed>() != nullptr && traits_of(tensor.dtype).bits == 4;
}

bool changes_along_sum(const Stage& stage, const Expr& parameter) {
  const std::vector<AxisRole> roles = axis_roles({.axes = std::vector<Axis>(stage.axes.size())}, parameter, {});
  for (size_t axis = 0; axis < roles.size(); ++axis) {
    if (stage.axes[axis].reduction && stage.axes[axis].extent > 1 && roles[axis] == AxisRole::Row) return true;
  }
  return false;
}

// The load itself, of an expression that is one or the cast of one.
const Load* under_cast(const Expr& expr) {
  return expr.as<Apply>() != nullptr ? expr.as<Apply>()->operands[0].as<Load>() : expr.as<Load>();
}

// The value that all the elements of a constant have, if they have one.
std::optional<double> common_value(const FlowBuilder& builder, TensorId id) {
  const std::optional<TensorData> values = builder.known(builder.array(id));
  for (int64_t i = 1; values && i < values->size(); ++i) {
    if (values->real_at(i) != values->real_at(0)) return std::nullopt;
  }
  return values ? std::optional(values->real_at(0)) : std::nullopt;
}

class Inliner {
 public:
  explicit Inliner(const Dataflow& flow) : before_(flow), stakes_(last_bit_stakes(flow, ValueFacts(flow))) {}

  Array visit(FlowBuilder& builder, TensorId old, FlowTensor tensor) {
    const auto is_constant = [&](TensorId id) { return is_fixed(builder.flow(), id); };
    auto* computed = std::get_if<flow::Computed>(&tensor.definition);
    if (computed != nullptr && !std::ranges::all_of(tensor.operands(), is_constant)) {
      // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): `computed` changes the tensor
      const FlowTensor wide = tensor;
      for (size_t s = 0; s < computed->stages.size(); ++s) {
        const auto may_round = [&] { return !must_stay_exact(builder.flow(), wide, stakes_[old.index()]); };
        if (auto stage = narrowed(builder, before_[old].as<flow::Computed>()->stages[s], may_round)) {
          computed->stages[s] = std::move(*stage);
        } else if (const std::vector<TensorId> read = candidates(computed->stages[s]);
                   read.size() == 1 && is_4_bit_constant(builder.flow()[read[0]])) {
          computed->stages[s] = packer_.packed(builder, std::move(computed->stages[s]), read[0]);
        }
      }
    }
    Array result = added_wide(builder, std::move(tensor));
    moved_.push_back(result.id);
    return result;
  }

 private:
  // From a stage of the old dataflow to one of the new.
  std::optional<Stage> narrowed(FlowBuilder& builder, const Stage& original, const std::function<bool()>& may_round) {
    const std::vector<TensorId> read = candidates(original);
    const auto wide =
        std::ranges::find_if(read, [&](TensorId id) { return is_widening(before_[view_base(before_, id)]); });
    std::optional<Stage> inlined = wide != read.end() ? with_widening_inlined(before_, original, *wide) : std::nullopt;
    if (!inlined) return std::nullopt;
    Stage stage = with_loads(std::move(*inlined), [&](Load load) {
      load.access.tensor = moved_[load.access.tensor.index()];
      return load;
    });

    std::vector<Expr> factors = stage.reducer ? stage.body.as<Apply>()->operands : std::vector{stage.body};
    Expr& weights = wide == read.begin() ? factors.back() : factors.front();
    const Factor parts = match_product(Op::Add, weights * weights).value().factors[0];
    if (!parts.read || parts.zero_points.size() > 1 || !is_fixed(builder.flow(), parts.load()->access.tensor))
      return stage;
    TensorId stored = parts.load()->access.tensor;
    weights = parts.zero_points.empty() ? cast(DType::Float32, parts.read) : centred(builder, stage, parts, stored);
    for (const Expr& scale : parts.scales) {
      if (stage.reducer && !stage.epilogue && !changes_along_sum(stage, scale) && may_round()) {
        stage.epilogue = reduced(DType::Float32) * scale;
      } else {
        weights = weights * scale;
      }
    }
    stage.body = stage.reducer ? factors[0] * factors[1] : factors[0];
    return is_4_bit_constant(builder.flow()[stored]) ? packer_.packed(builder, std::move(stage), stored) : stage;
  }

  // The values less their zero point, in the fewest instructions. That may take other `stored` values.
  Expr centred(FlowBuilder& builder, const Stage& stage, const Factor& parts, TensorId& stored) {
    const Expr& zero = parts.zero_points.front();
    const Load* load = under_cast(zero);
    const Expr value = cast(DType::Float32, parts.read);
    if (load == nullptr) return value - zero;
    const Array points = builder.array(load->access.tensor);
    const std::optional<double> common = common_value(builder, points.id);
    if (common == 0) return value;
    const DType dtype = parts.read.dtype();
    if ((dtype == DType::UInt4 && common == 8) || (dtype == DType::UInt8 && common == 128)) {
      const Array values = made_signed(builder, stored);
      stored = values.id;
      return cast(DType::Float32, values.gather(parts.load()->access.indices));
    }
    // With no scale, the formula must show that its terms are small whole numbers, so that trials are checked exactly.
    if (!is_integer(dtype) || !builder.is_constant(points) || parts.scales.empty()) return value - zero;
    // There are too many to widen ahead where each block has its own.
    if (!stage.reducer || changes_along_sum(stage, zero)) {
      return cast(DType::Float32,
                  cast(DType::Int32, parts.read) - cast(DType::Int32, points.gather(load->access.indices)));
    }
    Array& real = converted_[points.id];
    if (!real.id.valid())
      real = builder.map("cast", {points}, [](const auto& e) { return cast(DType::Float32, e[0]); });
    return value - real.gather(load->access.indices);
  }

  // Unsigned values less the middle of their range.
  Array made_signed(FlowBuilder& builder, TensorId id) {
    Array& result = signed_[id];
    if (result.id.valid()) return result;
    const FlowTensor source = builder.flow()[id];
    const DType dtype = source.dtype == DType::UInt4 ? DType::Int4 : DType::Int8;
    return result = builder.deferred_constant(dtype, fixed_shape(source.shape),
                                              [value = source.as<flow::Fixed>()->value, dtype] {
                                                const TensorData values = value();
                                                const int middle = 1 << (traits_of(dtype).bits - 1);
                                                Bytes bytes = to_bytes(values.bytes());
                                                for (std::byte& byte : bytes)
                                                  byte = static_cast<std::byte>(std::to_integer<int>(byte) - middle);
                                                return TensorData(dtype, values.shape(), std::move(bytes));
                                              });
  }

  const Dataflow& before_;
  const std::vector<Stake> stakes_;
  std::vector<TensorId> moved_;  // by old tensor
  // Stages that share weights go on sharing them.
  std::map<TensorId, Array> signed_, converted_;
  NibblePacker packer_;
};

}  // namespace

Dataflow inline_widenings(const Dataflow& flow) {
  if (std::ranges::none_of(flow.tensors, is_widening) && std::ranges::none_of(flow.tensors, is_4_bit_constant))
    return flow;
  Inliner inliner(flow);
  return rewritten(flow, std::bind_front(&Inliner::visit, &inliner));
}

Dataflow fold_widenings(const Dataflow& flow) {
  if (std::ranges::none_of(flow.tensors, is_widening)) return flow;
  return rewritten(
      flow, [](FlowBuilder& builder, TensorId, FlowTensor tensor) { return added_wide(builder, std::move(tensor)); });
}

}  // namespace tilesmith
