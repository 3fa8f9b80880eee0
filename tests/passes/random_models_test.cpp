// Random networks of the layers and views that passes rewrite. The expected outputs come from constant folding, which
// evaluates each tensor as its operator defined it and knows nothing of passes, fusion or layouts.
#include <gtest/gtest.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "compute/arithmetic_kind.h"
#include "compute/varying.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "random_model.h"
#include "support/models.h"
#include "support/quantized_models.h"
#include "tasks/sized_program.h"

namespace tilesmith {
namespace {

using testing::ModelBuilder;
using testing::QuantizedModel;
using testing::RandomModel;

constexpr int kModels = 250;
constexpr int kQuantizedModels = 60;
constexpr int kVaryingModels = 120;

FlowTensor at_sizes(FlowTensor tensor, const SizeValues& sizes) {
  tensor.shape = dims_of(shape_at(tensor.shape, sizes));
  if (auto* view = std::get_if<flow::Indexed>(&tensor.definition))
    view->starts = dims_of(shape_at(view->starts, sizes));
  if (auto* computed = std::get_if<flow::Computed>(&tensor.definition)) {
    computed->stages = fixed_at({.stages = computed->stages}, sizes).stages;
  }
  return tensor;
}

std::vector<TensorData> folded_outputs(const Dataflow& flow, const TensorData& input, const SizeValues& sizes = {}) {
  const Dataflow folded = rewritten(flow, [&](FlowBuilder& builder, TensorId, FlowTensor tensor) {
    tensor.keeps_narrow = false;
    return tensor.as<flow::Given>() != nullptr ? builder.constant(input)
                                               : builder.add(at_sizes(std::move(tensor), sizes));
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

// One run of a model whose sizes vary. The expected outputs are those of an import at its sizes, if that works.
struct Sample {
  SizeValues sizes;
  TensorData input;
  std::optional<std::vector<TensorData>> expected;
};

// Both ends, and then any sizes: the ranges are short, so 0, 1 and primes are most of them.
std::vector<Sample> samples_of(const ModelBuilder& builder, const ImportedModel& model, int count, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<Sample> samples(count);
  for (int i = 0; i < count; ++i) {
    Sample& sample = samples[i];
    ImportOptions fixed;
    for (const auto& [number, name, low, high, typical] : model.variables) {
      const int64_t value = i == 0 ? high : i == 1 ? low : low + static_cast<int64_t>(random() % (high - low + 1));
      sample.sizes.push_back(fixed.dims[name] = value);
    }
    sample.input = testing::random_floats(shape_at(model.input_shapes[0], sample.sizes), seed);
    try {
      const ImportedModel at_these = builder.import(fixed);
      at_these.require_complete();
      sample.expected = folded_outputs(at_these.flow, sample.input);
    } catch (const UserError&) {
      sample.expected.reset();
    }
  }
  return samples;
}

// The same network, for any batch and height.
ImportedModel import_varying(QuantizedModel& model) {
  const Shape& shape = model.inputs[0].shape();
  model.builder.proto().mutable_graph()->clear_input();
  testing::symbolic_input(model.builder, "x", {"batch", std::to_string(shape[1]), "height", std::to_string(shape[3])});
  return model.builder.import({.dim_ranges = {{"batch", {1, 3}}, {"height", {1, 7}}}});
}

TEST(RandomModels, EachPassPreservesTheOutputs) {
  std::map<std::string_view, int> changes;
  const auto run_passes = [&](const Dataflow& imported, const Sample& sample, const auto& compare) {
    Dataflow flow = pruned(imported);
    for (const Pass& pass : simplifying_passes()) {
      SCOPED_TRACE(pass.name);
      Dataflow next = pass.run(flow);
      changes[pass.name] += wiring(next) != wiring(flow) ? 1 : 0;
      flow = std::move(next);
      compare(folded_outputs(flow, sample.input, sample.sizes), sample.expected.value());
    }
  };
  const auto run_fixed = [&](const auto& random, const auto& compare) {
    const Dataflow flow = random.builder.import().flow;
    run_passes(flow, {{}, random.inputs[0], folded_outputs(flow, random.inputs[0])}, compare);
  };
  for (int seed = 0; seed < kModels; ++seed) {
    SCOPED_TRACE(seed);
    run_fixed(RandomModel(seed), expect_same);
    if (seed < kQuantizedModels) run_fixed(QuantizedModel(seed), expect_equal);
    if (seed >= kVaryingModels) continue;
    const RandomModel random(seed, true);
    const ImportedModel model = random.builder.import(random.options);
    const Sample sample = samples_of(random.builder, model, 3, seed).back();
    const auto own = std::ranges::find_if(model.cases, [&](const SizeCase& one) { return one.when.at(sample.sizes); });
    const auto number = own - model.cases.begin();
    if (!sample.expected) continue;
    ASSERT_EQ(own->refusal, "");
    run_passes(number == 0 ? model.flow : model.other_cases.at(number - 1).flow, sample, expect_same);
  }
  for (const auto& [name, count] : changes) EXPECT_GE(count, 5) << name << " is hardly tested";
}

// Gives the number of runs that were compared.
int expect_right_at_each_size(const ModelBuilder& builder, const ImportedModel& model, uint64_t seed,
                              const ExtractOptions& options, const auto& compare) {
  const Program program = extract_program(model, options);
  int compared = 0;
  for (const Sample& sample : samples_of(builder, model, 5, seed)) {
    SCOPED_TRACE(sizes_text(program, sample.sizes));
    const Result<int> served = case_at(program, sample.sizes);
    EXPECT_EQ(served.ok(), sample.expected.has_value()) << (served ? "" : served.reason());
    if (!served || !sample.expected) continue;
    const Program run = program_at(program, sample.sizes).program;
    for (const Task& task : run.tasks) EXPECT_EQ(verify(task.dag).value_or(Refusal()).reason, "") << task.name;
    compare(testing::evaluate_program(run, {sample.input}), *sample.expected);
    ++compared;
  }
  return compared;
}

TEST(RandomModels, OneProgramGivesTheOutputsAtEachSize) {
  int compared = 0;
  for (int seed = kVaryingModels; seed < 3 * kVaryingModels; ++seed) {
    SCOPED_TRACE(seed);
    const RandomModel random(seed, true);
    compared += expect_right_at_each_size(random.builder, random.builder.import(random.options), seed,
                                          {.fuse = seed % 8 != 0}, expect_same);
  }
  EXPECT_GT(compared, 8 * kVaryingModels);
}

TEST(RandomModels, OneQuantisedProgramGivesTheSameBitsAtEachSize) {
  int compared = 0;
  for (int seed = 0; seed < kQuantizedModels; ++seed) {
    SCOPED_TRACE(seed);
    QuantizedModel random(seed);
    const ImportedModel model = import_varying(random);
    EXPECT_TRUE(extract_program(model).fallbacks.empty());
    compared += expect_right_at_each_size(random.builder, model, seed, {}, expect_equal);
  }
  EXPECT_GT(compared, 2 * kQuantizedModels);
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
