// Models in other types than float32, and the checks of their indices.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>

#include "base/conversion.h"
#include "support/models.h"

namespace tilesmith::testing {
namespace {

using enum DType;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

std::string cast_to(ModelBuilder& model, const std::string& value, DType dtype) {
  return model.node("Cast", {value}, {{"to", int64_t{traits_of(dtype).onnx}}});
}

TEST(Types, ACastToAStorageTypeAndBackRoundsAtImportAndInARun) {
  const TensorData x = floats({4}, {2049, 2051, 70000, 1e-8F});
  for (const bool is_constant : {false, true}) {
    ModelBuilder model;
    const std::string value = is_constant ? model.constant(x) : model.input("x", {4});
    const std::string half = cast_to(model, value, Float16);
    model.output(cast_to(model, model.node("Flatten", {half}, {{"axis", int64_t{0}}}), Float32));
    model.output(cast_to(model, cast_to(model, value, BFloat16), Float32));
    model.output(cast_to(model, model.node("CastLike", {value, model.node("Neg", {half})}), Float32));
    const std::vector<TensorData> y = model.run(is_constant ? std::vector<TensorData>{} : std::vector{x});
    EXPECT_EQ(y[0], floats({1, 4}, {2048, 2052, kInfinity, 0}));
    EXPECT_EQ(y[1], floats({4}, {2048, 2048, 70144, 0x1.58p-27F}));
    EXPECT_EQ(y[2], y[0].reshaped({4}));
  }
}

TEST(Types, HalvesAreComputedInFloat32BetweenThePorts) {
  ModelBuilder model;
  const std::string one = model.constant(TensorData::of<uint16_t>(Float16, {}, {0x3c00}));
  model.output(model.node("Add", {model.node("Add", {model.input("x", {1}, Float16), one}), one}));
  // 2048 + 1 would round back to 2048, each time.
  EXPECT_EQ(model.run({TensorData::of<uint16_t>(Float16, {1}, {0x6800})})[0],
            TensorData::of<uint16_t>(Float16, {1}, {0x6801}));
}

TEST(Types, IntegersAndSizesPassThroughDoublesWhole) {
  ModelBuilder model;
  const std::string x = model.input("x", {2}, Int64);
  model.output(cast_to(model, cast_to(model, x, Float64), Int64));
  // In float32 the difference would be 0 or 4.
  const auto number = [&](double value) { return model.constant(TensorData::of<double>(Float64, {1}, {value})); };
  const std::string size = cast_to(model, model.node("Sub", {number(33'554'435), number(33'554'432)}), Int64);
  model.output(model.node("ConstantOfShape", {size}));
  const TensorData values = integers({16'777'217, -9'007'199'254'740'991});
  const std::vector<TensorData> y = model.run({values});
  EXPECT_EQ(y[0], values);
  EXPECT_EQ(y[1].shape(), Shape{3});
}

TEST(Types, LayersTakeDoubles) {
  const auto run = [](DType dtype) {
    ModelBuilder model;
    const auto weights = [&](const Shape& shape, float low = -1) {
      return model.constant(converted_floats(random_floats(shape, shape.size(), low), dtype));
    };
    const std::vector<int64_t> ones = {1, 1, 1, 1};
    std::string y =
        model.node("Conv", {model.input("x", {1, 2, 4, 4}, dtype), weights({2, 2, 3, 3})}, {{"pads", ones}});
    y = model.node("BatchNormalization", {y, weights({2}), weights({2}), weights({2}), weights({2}, 0.5F)});
    y = model.node("ConvTranspose", {model.node("Elu", {y}), weights({2, 2, 2, 2})});
    y = model.node("AveragePool", {y}, {{"kernel_shape", std::vector<int64_t>{3, 3}}, {"pads", ones}});
    y = model.node("Resize", {y, "", model.constant(floats({4}, {1, 1, 2, 2}))}, {{"mode", std::string("linear")}});
    y = model.node("Softmax",
                   {model.node("ReduceLogSumExp", {y}, {{"axes", std::vector<int64_t>{0}}, {"keepdims", int64_t{0}}})});
    model.output(model.node("GRU", {y, weights({1, 9, 10}), weights({1, 9, 3})}));
    return model.run({converted_floats(random_floats({1, 2, 4, 4}, 1), dtype)})[0];
  };
  EXPECT_EQ(mismatch(run(Float64), converted_floats(run(Float32), Float64)), "");
}

TEST(Types, TheStatisticsOfALayerNormHaveItsStashType) {
  for (const DType dtype : {Float16, Float64}) {
    ModelBuilder model;
    const TensorData x = converted_floats(floats({2}, {1, 4}), dtype);
    model.node("LayerNormalization", {model.input("x", {2}, dtype), model.constant(x)}, {"y", "mean"}, {});
    model.output("mean");
    EXPECT_EQ(model.run({x})[0], floats({1}, {2.5}));
  }
}

// Each as "NODE of BUFFER: LOW to HIGH".
std::vector<std::string> checks_of(const ModelBuilder& model) {
  const Program program = extract_program(model.import());
  std::vector<std::string> lines;
  for (const Call& call : program.calls) {
    for (const IndexCheck& one : call.checks) {
      lines.push_back(fmt::format("{} of {}: {} to {}", one.node, program.buffer(one.indices.buffer).name,
                                  one.allowed.low, one.allowed.high));
    }
  }
  return lines;
}

TEST(IndexChecks, LookAtTheInputItselfAndLeaveTheTasksAlone) {
  ModelBuilder model;
  const std::string ids = cast_to(model, model.input("ids", {1, 5}, Int32), Int64);
  model.node("Gather", {model.weights({10, 4}), ids}, {"embedded"}, {});
  model.output("embedded");
  EXPECT_THAT(checks_of(model), ElementsAre("the Gather node 'embedded' of ids: -10 to 9"));
  ImportedModel unchecked = model.import();
  unchecked.flow.checks.clear();
  const Program program = extract_program(model.import());
  ASSERT_EQ(program.tasks.size(), 1);
  EXPECT_EQ(program.tasks[0].key, extract_program(unchecked).tasks.at(0).key);
}

TEST(IndexChecks, AreLeftOutWhereNoneCanFailOrMatter) {
  ModelBuilder model;
  const std::string x = model.input("x", {3, 7}), ids = model.input("ids", {4}, Int64);
  const auto bound = [&](int64_t value) { return model.constant(integers({value}).reshaped({})); };
  model.output(model.node("Gather", {x, model.node("Clip", {ids, bound(-3), bound(2)})}));
  model.output(model.node("GatherElements", {x, model.node("ArgMax", {x})}));
  model.output(model.node("Shape", {model.node("Gather", {x, ids})}));
  model.output(model.node("Pad", {x, model.constant(integers({1, 1, 1, 1}))}, {{"mode", std::string("edge")}}));
  EXPECT_THAT(checks_of(model), IsEmpty());
  model.output(model.node("Gather", {x, model.node("Clip", {ids, bound(-3), bound(3)})}));
  EXPECT_THAT(checks_of(model), ElementsAre(HasSubstr("-3 to 2")));
}

TEST(IndexChecks, AConstantIndexIsRefusedAtImport) {
  ModelBuilder model;
  model.output(model.node("GatherND", {model.input("x", {3, 7}), model.constant(integers({3, 6}))}));
  EXPECT_THAT([&] { model.import(); }, ThrowsMessage<UserError>(HasSubstr("the index 3 is out of range")));
}

}  // namespace
}  // namespace tilesmith::testing
