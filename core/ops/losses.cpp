// The classification losses, as a model computes them to be evaluated.
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/index_range.h"
#include "ops/operands.h"

namespace tilesmith {
namespace {

using namespace formula;

Array total(OpContext& op, const Array& x) {
  return op.reshape(op.titled(op.reduce("sum", x, axis_range(0, x.rank()), Op::Add), {"loss", dims_text(x.shape)}), {});
}

// `scores` holds the logarithms of probabilities, with the classes along dimension 1.
Array negative_log_likelihood(OpContext& op, const Array& scores) {
  const std::string reduction = op.choice("reduction", {"mean", "sum", "none"});
  const Array& labels = index_input(op, 1);
  Dims samples = scores.shape;
  samples.erase(samples.begin() + 1);
  require_shape(op, labels, samples, "the labels");
  if (op.has_input(2)) {
    require_same_type({scores, op.input(2)});
    require_shape(op, op.input(2), {scores.shape[1]}, "the weights");
  }
  const auto unless_ignored = [&](const Indices& at, const Expr& value) {
    if (!op.has("ignore_index")) return value;
    return select(equal(cast(DType::Int64, labels.at(at)), axis_value(op.integer("ignore_index"))), like(value, 0),
                  value);
  };
  const Array classes = op.compute("class", samples, [&](Stage&, const Indices& at) {
    return unless_ignored(at, cast(DType::Int64, labels.at(at)));
  });
  require_positions(op, classes, scores.shape[1]);

  const auto weight = [&](const Indices& at) {
    return op.has_input(2) ? op.input(2).gather({Index(0, classes.at(at))}) : literal(scores.dtype, 1.0);
  };
  const Array losses = op.compute("loss", samples, [&](Stage&, const Indices& at) {
    std::vector<Index> source(at.begin(), at.end());
    source.emplace(source.begin() + 1, 0, classes.at(at));
    return unless_ignored(at, -scores.gather(source) * weight(at));
  });
  if (reduction != "mean") return reduction == "sum" ? total(op, losses) : losses;
  const Array weights =
      op.compute("weight", samples, [&](Stage&, const Indices& at) { return unless_ignored(at, weight(at)); });
  return op.apply(Op::Div, {total(op, losses), total(op, weights)});
}

const Array& scores_input(const OpContext& op) {
  require_rank(op.float_input(0), 2, kMaxRank, "the input");
  return op.input(0);
}

void softmax_cross_entropy(OpContext& op) {
  const Array scores = op.call("LogSoftmax", {scores_input(op)}, {{"axis", int64_t{1}}});
  op.set_output(negative_log_likelihood(op, scores));
  op.set_output(1, scores);
}

constexpr Operator kOperators[] = {
    {"NegativeLogLikelihoodLoss", 12,
     [](OpContext& op) { op.set_output(negative_log_likelihood(op, scores_input(op))); }, "ignore_index reduction"},
    {"SoftmaxCrossEntropyLoss", 12, softmax_cross_entropy, "ignore_index reduction"},
};

}  // namespace

std::span<const Operator> loss_operators() { return kOperators; }

}  // namespace tilesmith
