// Random networks of the layers and views that passes rewrite. The expected outputs come from constant folding, which
// evaluates each tensor as its operator defined it and knows nothing of passes, fusion or layouts.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "compute/arithmetic_kind.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "support/models.h"
#include "support/quantized_models.h"

namespace tilesmith {
namespace {

using testing::integers;
using testing::ModelBuilder;
using testing::QuantizedModel;
using Ints = std::vector<int64_t>;

constexpr int kModels = 250;
constexpr int kQuantizedModels = 60;
constexpr int64_t kLargestValue = 600;

class RandomModel {
 public:
  explicit RandomModel(uint64_t seed) : random_(seed) {
    const Shape shape = {pick(1, 2), pick(1, 2) * 4, pick(2, 4), pick(1, 4)};
    values_.push_back({builder.input("x", shape), shape});
    inputs.push_back(testing::random_floats(shape, seed));
    builder.output("x");
    for (int64_t step = pick(3, 12); step > 0; --step) {
      const Value x = operand();
      const std::string name = element_count(x.shape) > kLargestValue ? slice(x) : layer(x);
      const ImportedModel model = builder.import();
      const GraphValue& value = *std::ranges::find(model.graph.values, name, &GraphValue::name);
      values_.push_back({name, model.flow[value.tensor].shape});
      if (step == 1 || pick(0, 7) == 0) builder.output(name);
    }
  }

  ModelBuilder builder;
  std::vector<TensorData> inputs;

 private:
  struct Value {
    std::string name;
    Shape shape;
    int64_t rank() const { return std::ssize(shape); }
  };

  int64_t pick(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  Value operand() { return pick(0, 3) > 0 ? values_.back() : values_[pick(0, std::ssize(values_) - 1)]; }

  std::string same_shaped(const Value& x) {
    std::vector<std::string> names;
    for (const Value& value : values_) {
      if (value.shape == x.shape) names.push_back(value.name);
    }
    return names[pick(0, std::ssize(names) - 1)];
  }

  std::string layer(const Value& x) {
    const int64_t axis = pick(0, x.rank() - 1);
    switch (pick(x.rank() < 3 ? 4 : -2, 19)) {
      case -2: return averaged(x);
      case -1: return group_norm(x);
      case 0:
      case 1: return convolution(x, "Conv");
      case 2: return convolution(x, "ConvTranspose");
      case 3:
        return builder.node(axis == 1 ? "MaxPool" : "AveragePool", {x.name},
                            {{"kernel_shape", Ints(x.rank() - 2, 2)}, {"auto_pad", "SAME_UPPER"}});
      case 4: return builder.node("Mul", {x.name, builder.node("Sigmoid", {x.name})});
      case 5: return builder.node(pick(0, 1) == 0 ? "Add" : "Sub", {same_shaped(x), x.name});
      case 6:
      case 7: return with_constant(x.name, x.shape);
      case 8: return concat(x, axis);
      case 9: return slice(x);
      case 10:
      case 11: return transpose(x);
      case 12:
      case 13: return reshape(x);
      case 14: return projections(x);
      case 15: return scores(x);
      case 16: return builder.node("Softmax", {x.name}, {{"axis", axis}});
      case 17: return builder.node("Sub", {x.name, builder.node("ReduceMean", {x.name}, {{"axes", Ints{axis}}})});
      case 18: return rejoined(x, axis);
      default: return expand(x, axis);
    }
  }

  std::string convolution(const Value& x, const std::string& op) {
    const int64_t groups = pick(0, 1) == 0 ? 1 : x.shape[1] % 2 == 0 && pick(0, 1) == 0 ? 2 : x.shape[1];
    const int64_t each = groups > 2 ? 1 : pick(1, 4) * 2;
    const int64_t kernel = pick(1, 3);
    Shape weights = op == "Conv" ? Shape{groups * each, x.shape[1] / groups} : Shape{x.shape[1], each};
    weights.resize(x.rank(), 1);
    weights.back() = kernel;
    Ints strides(x.rank() - 2, 1);
    strides.back() = pick(1, 2);
    const Shape channels = {groups * each};
    std::string y =
        builder.node(op, {x.name, builder.weights(weights), pick(0, 1) == 0 ? "" : builder.weights(channels)},
                     {{"group", groups}, {"strides", strides}, {"auto_pad", "SAME_UPPER"}});
    if (pick(0, 1) == 0) return y;
    return builder.node("BatchNormalization", {y, builder.weights(channels), builder.weights(channels),
                                               builder.weights(channels), builder.weights(channels, 1, 2)});
  }

  std::string averaged(const Value& x) {
    Ints window(x.rank() - 2, 1);
    window[0] = 2;
    return builder.node("AveragePool", {convolution(x, "Conv")},
                        {{"kernel_shape", window}, {"strides", window}, {"auto_pad", "SAME_UPPER"}});
  }

  std::string group_norm(const Value& x) {
    const std::string image = builder.node("MaxPool", {x.name}, {{"kernel_shape", Ints(x.rank() - 2, 1)}});
    const int64_t groups = std::gcd(x.shape[1], 2);
    const std::string rows = builder.node("Reshape", {image, builder.constant(integers({0, groups, -1}))});
    const std::string normal = builder.node(
        "InstanceNormalization", {rows, builder.weights({groups}), builder.weights({groups})}, {{"epsilon", 0.1F}});
    return builder.node("Reshape", {normal, builder.constant(integers(x.shape))});
  }

  std::string rejoined(const Value& x, int64_t axis) {
    const auto part = [&](int64_t start, int64_t end) {
      return builder.node("Slice", {x.name, builder.constant(integers({start})), builder.constant(integers({end})),
                                    builder.constant(integers({axis}))});
    };
    return builder.node("Concat", {part(0, 1), part(pick(0, 2), pick(2, 9)), x.name}, {{"axis", axis}});
  }

  std::string with_constant(const std::string& name, Shape shape) {
    for (int64_t& size : shape) size = pick(0, 2) == 0 ? size : 1;
    const std::string constant = builder.weights(shape, 0.5, 2);
    const std::string op = std::vector<std::string>{"Add", "Sub", "Mul", "Div"}[pick(0, 3)];
    return op != "Div" && pick(0, 1) == 0 ? builder.node(op, {constant, name}) : builder.node(op, {name, constant});
  }

  std::string concat(const Value& x, int64_t axis) {
    const std::vector<std::string> parts = {same_shaped(x), x.name};
    std::string pair = builder.node("Concat", parts, {{"axis", axis}});
    if (pick(0, 2) > 0) return pair;
    builder.output(pair);
    return builder.node("Concat", {parts[0], parts[1], builder.node("Relu", {x.name})}, {{"axis", axis}});
  }

  std::string slice(const Value& x) {
    const int64_t axis = std::ranges::max_element(x.shape) - x.shape.begin();
    const int64_t start = pick(0, x.shape[axis] / 2);
    return builder.node("Slice", {x.name, builder.constant(integers({start})), builder.constant(integers({99999})),
                                  builder.constant(integers({axis})), builder.constant(integers({pick(1, 2)}))});
  }

  std::string transpose(const Value& x) {
    Ints order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    for (int64_t d = 1; d < x.rank(); ++d) std::swap(order[d], order[pick(0, d)]);
    return builder.node("Transpose", {x.name}, {{"perm", order}});
  }

  // Merges two dimensions, splits one, or both.
  std::string reshape(const Value& x) {
    Shape shape = x.shape;
    if (shape.size() > 2 && (shape.size() > 4 || pick(0, 1) == 0)) {
      const int64_t d = pick(1, x.rank() - 1);
      shape[d - 1] *= shape[d];
      shape.erase(shape.begin() + d);
    }
    if (pick(0, 1) == 0) {
      const int64_t d = pick(0, std::ssize(shape) - 1);
      const int64_t factor = std::gcd(shape[d], pick(2, 3));
      shape[d] /= factor;
      shape.insert(shape.begin() + d, factor);
    }
    return builder.node("Reshape", {x.name, builder.constant(integers(shape))});
  }

  std::string projections(const Value& x) {
    const bool biased = pick(0, 1) == 0;
    std::vector<std::string> parts;
    for (int64_t i = pick(1, 3); i > 0; --i) {
      const int64_t width = pick(1, 4);
      std::string y = builder.node("MatMul", {x.name, builder.weights({x.shape.back(), width})});
      if (biased) y = builder.node("Add", {builder.weights({width}), y});
      parts.push_back(builder.node("Transpose", {y}));
    }
    return builder.node("Concat", parts, {{"axis", int64_t{0}}});
  }

  std::string scores(const Value& x) {
    Ints order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[x.rank() - 2], order.back());
    const std::string keys = builder.node("Transpose", {with_constant(same_shaped(x), {})}, {{"perm", order}});
    const std::string product = builder.node("MatMul", {with_constant(x.name, {}), keys});
    return builder.node("MatMul", {builder.node("Softmax", {product}), same_shaped(x)});
  }

  std::string expand(const Value& x, int64_t axis) {
    Shape shape = x.shape;
    if (shape[axis] == 1) shape[axis] = 2;
    return builder.node("Expand", {x.name, builder.constant(integers(shape))});
  }

  std::mt19937_64 random_;
  std::vector<Value> values_;
};

std::vector<TensorData> folded_outputs(const Dataflow& flow, const TensorData& input) {
  const Dataflow folded = rewritten(flow, [&](FlowBuilder& builder, TensorId, FlowTensor tensor) {
    tensor.keeps_narrow = false;
    return tensor.as<flow::Given>() != nullptr ? builder.constant(input) : builder.add(std::move(tensor));
  });
  std::vector<TensorData> outputs;
  for (const FlowPort& port : folded.outputs) outputs.push_back(folded[port.tensor].as<flow::Fixed>()->value());
  return outputs;
}

void expect_same(const std::vector<TensorData>& actual, const std::vector<TensorData>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    double largest = 0;
    for (const float value : expected[i].values<float>()) largest = std::max<double>(largest, std::abs(value));
    EXPECT_EQ(testing::mismatch(actual[i], expected[i], 0, 1e-5 + 1e-4 * largest), "") << "output " << i;
  }
}

void expect_equal(const std::vector<TensorData>& actual, const std::vector<TensorData>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i)
    EXPECT_EQ(testing::mismatch(actual[i], expected[i], 0, 0), "") << "output " << i;
}

std::vector<std::vector<TensorId>> wiring(const Dataflow& flow) {
  std::vector<std::vector<TensorId>> operands;
  for (const FlowTensor& tensor : flow.tensors) operands.push_back(tensor.operands());
  return operands;
}

TEST(RandomModels, EachPassPreservesTheOutputs) {
  std::map<std::string_view, int> changes;
  const auto run_passes = [&](const auto& random, const auto& compare) {
    Dataflow flow = pruned(random.builder.import().flow);
    const std::vector<TensorData> expected = folded_outputs(flow, random.inputs[0]);
    for (const Pass& pass : simplifying_passes()) {
      SCOPED_TRACE(pass.name);
      Dataflow next = pass.run(flow);
      changes[pass.name] += wiring(next) != wiring(flow) ? 1 : 0;
      flow = std::move(next);
      compare(folded_outputs(flow, random.inputs[0]), expected);
    }
  };
  for (int seed = 0; seed < kModels; ++seed) {
    SCOPED_TRACE(seed);
    run_passes(RandomModel(seed), expect_same);
    if (seed < kQuantizedModels) run_passes(QuantizedModel(seed), expect_equal);
  }
  for (const auto& [name, count] : changes) EXPECT_GE(count, 5) << name << " is hardly tested";
}

TEST(RandomModels, ProgramsGiveTheOutputsFusedOrNot) {
  for (int seed = kModels; seed < 3 * kModels; ++seed) {
    SCOPED_TRACE(seed);
    const RandomModel random(seed);
    const std::vector<TensorData> expected = folded_outputs(random.builder.import().flow, random.inputs[0]);
    expect_same(random.builder.run(random.inputs), expected);
    expect_same(random.builder.run(random.inputs, {.fuse = false}), expected);
  }
}

TEST(RandomModels, QuantisedProgramsGiveTheSameBitsAndNoProductFallsBack) {
  for (int seed = kQuantizedModels; seed < 4 * kQuantizedModels; ++seed) {
    SCOPED_TRACE(seed);
    const QuantizedModel random(seed);
    const ImportedModel model = random.builder.import();
    const Program program = extract_program(model);
    expect_equal(testing::evaluate_program(program, random.inputs), folded_outputs(model.flow, random.inputs[0]));
    EXPECT_TRUE(program.fallbacks.empty()) << program.fallbacks.front().reason;
  }
}

TEST(QuantizedModels, ActivationsStayNarrowBetweenTasks) {
  using enum QuantizedModel::Layer;
  for (int seed = 0; seed < 8; ++seed) {
    const QuantizedModel model(seed,
                               {Conv, Pool, Add, Concat, Depthwise, Operator, Shuffle, Transposed, MatMul, Scores});
    const Program program = extract_program(model.builder.import());
    for (const Buffer& buffer : program.buffers) {
      if (buffer.kind == Buffer::Kind::Temporary) EXPECT_EQ(byte_size(buffer.dtype), 1) << seed << " " << buffer.name;
    }
    const auto multiplies_bytes = [](const Task& task) { return arithmetic_of(task.dag) == ArithmeticKind::Int8; };
    EXPECT_GE(std::ranges::count_if(program.tasks, multiplies_bytes), 4) << seed;
  }
}

TEST(QuantizedModels, AProductThatStaysInFloat32SaysWhy) {
  const auto reason = [](DType dtype, int64_t depth, bool quantize_input, const Shape& scales, int64_t axis) {
    ModelBuilder model(21);
    std::string x = model.input("x", {2, depth}, quantize_input ? dtype : DType::Float32);
    if (quantize_input) x = model.node("DequantizeLinear", {x, model.weights({}, 1, 2)});
    const std::string w = model.constant({DType::Int8, {depth, 4}, Bytes(depth * 4, std::byte{1})});
    model.output(
        model.node("MatMul", {x, model.node("DequantizeLinear", {w, model.weights(scales, 1, 2)}, {{"axis", axis}})}));
    const ImportedModel imported = model.import();
    const Program program = extract_program(imported);
    return program.fallbacks.empty()
               ? ""
               : imported.graph.nodes.at(program.fallbacks[0].node).op + ": " + program.fallbacks[0].reason;
  };
  EXPECT_EQ(reason(DType::UInt8, 8, true, {4}, 1), "");
  EXPECT_EQ(reason(DType::UInt8, 8, false, {4}, 1), "MatMul: only its weights are quantised");
  EXPECT_EQ(reason(DType::Int16, 8, true, {4}, 1), "MatMul: an operand holds int16");
  EXPECT_EQ(reason(DType::UInt8, 8, true, {8}, 0), "MatMul: a scale or a zero point changes within its sums");
  EXPECT_EQ(reason(DType::UInt8, 66000, true, {4}, 1), "MatMul: its sums could overflow int32");
}

TEST(RandomModels, ObservedValuesAgreeBetweenFusedAndUnfusedPrograms) {
  size_t observed = 0;
  for (int seed = 0; seed < kModels / 2; ++seed) {
    SCOPED_TRACE(seed);
    const RandomModel random(seed);
    const std::vector<std::string> names = observable_values(random.builder.import());
    observed += names.size();
    expect_same(random.builder.run(random.inputs, {.extra_outputs = names}),
                random.builder.run(random.inputs, {.fuse = false, .extra_outputs = names}));
  }
  EXPECT_GT(observed, kModels / 2);
}

}  // namespace
}  // namespace tilesmith
