// Weights that stay narrow, and products that are rounded to bfloat16.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "base/conversion.h"
#include "compute/arithmetic_kind.h"
#include "conformance/node_cases.h"
#include "conformance/stored_case.h"
#include "deploy/loaded_model.h"
#include "loops/lower.h"
#include "schedule/widening_pack.h"
#include "search/space.h"

namespace tilesmith::testing {
namespace {

using enum DType;

TensorData rounded(const TensorData& values, DType dtype) {
  return converted_floats(converted_floats(values, dtype), Float32);
}

TensorData random_values(DType dtype, const Shape& shape, uint64_t seed) {
  if (is_float(dtype)) return converted_floats(random_floats(shape, seed), dtype);
  std::mt19937_64 random(seed);
  const int count = 1 << traits_of(dtype).bits;
  std::vector<int8_t> values(element_count(shape));
  for (int8_t& value : values) {
    value = static_cast<int8_t>(static_cast<int>(random() % count) - (is_signed_integer(dtype) ? count / 2 : 0));
  }
  return TensorData::of(dtype, shape, values);
}

enum class Zero { None, Middle, Random };

struct Stored {
  DType dtype;
  Shape shape;
  int axis = 0;       // of the scales
  int64_t block = 0;  // 0: one for each position along the axis
  Zero zero = Zero::None;
};

// A model with narrow weights, and its twin with the same weights worked out as float32.
class Twins {
 public:
  // Adds op(x, weights), or for Gather op(weights, x).
  void add(const std::string& op, const TensorData& x, const Stored& stored, const Attributes& attributes = {}) {
    const std::string name = fmt::format("x{}", inputs.size());
    inputs.push_back(x);
    const auto [weights, real] =
        stored.dtype == Float16 || stored.dtype == BFloat16 ? cast(stored) : dequantized(stored);
    for (const auto& [model, operand] : {std::pair(&narrow, weights), std::pair(&wide, wide.constant(real))}) {
      std::vector<std::string> operands = {model->input(name, x.shape(), x.dtype()), operand};
      if (op == "Gather") std::swap(operands[0], operands[1]);
      model->output(model->node(op, operands, attributes));
    }
  }

  ModelBuilder narrow{23}, wide{23};
  std::vector<TensorData> inputs;

 private:
  std::pair<std::string, TensorData> cast(const Stored& stored) {
    const TensorData values = random_values(stored.dtype, stored.shape, inputs.size());
    return {narrow.node("Cast", {narrow.constant(values)}, {{"to", number(1)}}), converted_floats(values, Float32)};
  }

  std::pair<std::string, TensorData> dequantized(const Stored& stored) {
    const TensorData values = random_values(stored.dtype, stored.shape, inputs.size());
    const int64_t length = stored.shape[stored.axis];
    Shape shape = stored.block > 0 ? stored.shape : Shape{length};
    if (stored.block > 0) shape[stored.axis] = ceil_div(length, stored.block);
    const TensorData scales = random_floats(shape, 7, 0.01F, 0.1F);
    const auto middle = static_cast<uint8_t>(1 << (traits_of(stored.dtype).bits - 1));
    const TensorData zeros = stored.zero == Zero::Random
                                 ? random_values(stored.dtype, shape, 8)
                                 : TensorData::of(stored.dtype, shape, std::vector(element_count(shape), middle));
    const int64_t inner = row_major_strides(stored.shape)[stored.axis];
    std::vector<float> real;
    for (int64_t i = 0; i < values.size(); ++i) {
      const int64_t along = i / inner % length;
      const int64_t entry = stored.block > 0
                                ? (i / inner / length * shape[stored.axis] + along / stored.block) * inner + i % inner
                                : along;
      const double zero = stored.zero == Zero::None ? 0 : zeros.real_at(entry);
      real.push_back(static_cast<float>((values.real_at(i) - zero) * scales.real_at(entry)));
    }
    const std::string name = narrow.node(
        "DequantizeLinear",
        {narrow.constant(values), narrow.constant(scales), stored.zero == Zero::None ? "" : narrow.constant(zeros)},
        {{"axis", number(stored.axis)}, {"block_size", number(stored.block)}});
    return {name, floats(stored.shape, real)};
  }
};

void expect_close(const std::vector<TensorData>& actual, const std::vector<TensorData>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i)
    EXPECT_EQ(mismatch(actual[i], expected[i], 1e-4, 2e-4), "") << "output " << i;
}

TEST(NarrowWeights, GiveWhatTheirFloat32ValuesGiveFromFewerBytes) {
  const TensorData rows = random_floats({25, 64}, 1);
  const TensorData image = random_floats({1, 16, 6, 6}, 2);
  const TensorData ids = longs({2, 2}, {0, 39, -3, 17});
  const Attributes padded = {{"pads", Ints{1, 1, 1, 1}}};
  Twins twins;
  std::vector<int> bits;
  const auto add = [&](const std::string& op, const TensorData& x, const Stored& stored, const Attributes& more = {}) {
    twins.add(op, x, stored, more);
    bits.push_back(traits_of(stored.dtype).bits);
  };
  add("MatMul", rows, {Float16, {64, 20}});
  add("MatMul", random_floats({1, 64}, 3), {BFloat16, {64, 20}});
  add("MatMul", rows, {Float8E4M3Fn, {64, 20}, 1});
  add("MatMul", rows, {Int8, {64, 20}, 1, 0, Zero::Random});
  add("MatMul", rows, {UInt8, {64, 20}, 0, 0, Zero::Middle});
  add("MatMul", rows, {UInt4, {64, 20}, 0, 16, Zero::Middle});
  add("MatMul", random_floats({3, 64}, 4), {UInt4, {64, 20}, 0, 32, Zero::Random});
  // A short last block, an odd sum, and blocks across the sum.
  add("MatMul", random_floats({25, 41}, 5), {Int4, {41, 20}, 0, 16, Zero::Random});
  add("MatMul", random_floats({2, 41}, 5), {Int4, {41, 20}, 1});
  add("MatMul", rows, {Int4, {64, 20}, 1, 8});
  add("Gemm", rows, {UInt4, {20, 64}, 1, 16, Zero::Random}, {{"transB", number(1)}});
  add("Conv", image, {Float16, {8, 16, 3, 3}}, padded);
  add("Conv", image, {Int4, {8, 16, 3, 3}, 0}, padded);
  add("Conv", image, {Int8, {8, 8, 3, 3}, 1, 3}, {{"group", number(2)}});
  add("ConvTranspose", image, {Int8, {16, 4, 3, 3}, 1}, {{"strides", Ints{2, 2}}});
  add("Gather", ids, {Float16, {40, 24}});
  add("Gather", ids, {Int8, {40, 24}, 0, 0, Zero::Random});
  add("Gather", ids, {UInt4, {40, 40}, 1, 16, Zero::Random});
  add("Gather", ids, {Int4, {40, 25}, 0, 16});

  const Program program = extract_program(twins.narrow.import());
  const std::vector<TensorData> expected = twins.wide.run(twins.inputs);
  expect_close(evaluate_program(program, twins.inputs), expected);
  expect_close(run_compiled(program, twins.inputs), expected);
  expect_close(twins.narrow.run(twins.inputs, {.fuse = false}), expected);

  // Each call's first constant is its weights. Short blocks are filled up. Copies of the outputs come last.
  const Program wide = extract_program(twins.wide.import());
  const auto weights = [](const Program& of, size_t call) {
    for (const Argument& argument : of.calls.at(call).arguments) {
      if (of.buffer(argument.buffer).kind == Buffer::Kind::Constant) return of.buffer(argument.buffer).bytes();
    }
    return int64_t{0};
  };
  ASSERT_EQ(program.calls.size(), bits.size() + 4);  // one for each convolution
  ASSERT_EQ(program.calls.size(), wide.calls.size());
  for (size_t call = 0; call < bits.size(); ++call) {
    EXPECT_LE(weights(program, call) * 32, weights(wide, call) * bits[call] * 5 / 4) << "call " << call;
  }
}

TEST(NarrowWeights, OtherReadersGetConstants) {
  ModelBuilder model;
  const TensorData values = converted_floats(random_floats({16, 16}, 1), Float16);
  const std::string weights = model.constant(values);
  const std::string x = model.input("x", {16, 16}, Float16);
  model.output(model.node("Add", {model.node("MatMul", {x, weights}), model.node("Neg", {weights})}));
  const Program program = extract_program(model.import());
  EXPECT_EQ(program.calls.size(), 1);

  std::vector<float> identity(256);
  for (size_t i = 0; i < identity.size(); i += 17) identity[i] = 1;
  EXPECT_EQ(run_compiled(program, {converted_floats(floats({16, 16}, identity), Float16)}).at(0),
            converted_floats(floats({16, 16}, std::vector<float>(256)), Float16));
}

TEST(NarrowWeights, StayNarrowWhetherTilesOrPanelsWidenThem) {
  Twins twins;
  twins.add("MatMul", random_floats({37, 256}, 1), {UInt4, {256, 48}, 0, 32, Zero::Random});
  const Program program = extract_program(twins.narrow.import());
  const std::vector<TensorData> expected = twins.wide.run(twins.inputs);
  const Space space(program.tasks.at(0).dag, test_target());
  std::mt19937_64 random(1);
  std::array<int, 2> seen{};
  for (int attempt = 0; attempt < 50 && std::ranges::min(seen) < 2; ++attempt) {
    const Result<Candidate> candidate = space.sample(random);
    if (!candidate || ++seen.at(widening_pack(candidate->state, StageId(0)) != nullptr ? 1 : 0) > 2) continue;
    LoadedModel loaded(program, {candidate->steps}, {.target = test_target()});
    expect_close(loaded.run(twins.inputs), expected);
    const ir::Kernel kernel = lower(candidate->state);
    EXPECT_FALSE(kernel.run_uses.at(1));
    EXPECT_LT(std::reduce(kernel.prepared_bytes.begin(), kernel.prepared_bytes.end()), 256 * 48);
  }
  EXPECT_GE(std::ranges::min(seen), 2);
}

TEST(Precision, ProductsRoundBothOperandsAndSumInFloat32) {
  const TensorData matrix = random_floats({24, 20}, 1);
  const TensorData filters = random_floats({8, 16, 3, 3}, 2);
  const TensorData windows = random_floats({16, 1, 3, 3}, 3);
  const TensorData halves = converted_floats(matrix, Float16);
  const auto fill = [&](ModelBuilder& model, DType dtype) {
    const std::string x = model.input("x", {9, 24});
    const std::string image = model.input("image", {1, 16, 5, 5});
    model.output(model.node("MatMul", {x, model.constant(rounded(matrix, dtype))}));
    model.output(model.node("MatMul", {x, model.node("Transpose", {x})}));
    const std::string widened = dtype == Float32 ? model.node("Cast", {model.constant(halves)}, {{"to", number(1)}})
                                                 : model.constant(rounded(halves, dtype));
    model.output(model.node("MatMul", {x, widened}));
    model.output(model.node("Conv", {image, model.constant(rounded(filters, dtype))}, {{"pads", Ints{1, 1, 1, 1}}}));
    model.output(
        model.node("Conv", {model.input("other", {1, 16, 5, 5}), model.constant(windows)}, {{"group", number(16)}}));
  };
  ModelBuilder model;
  ModelBuilder by_hand;
  fill(model, Float32);
  fill(by_hand, BFloat16);
  const TensorData x = random_floats({9, 24}, 4);
  const TensorData image = random_floats({1, 16, 5, 5}, 5);
  const std::vector<TensorData> expected = by_hand.run({rounded(x, BFloat16), rounded(image, BFloat16), image});

  const Program program = extract_program(model.import(), {.precision = BFloat16});
  expect_close(run_compiled(program, {x, image, image}), expected);
  EXPECT_NE(mismatch(model.run({x, image, image}).at(0), expected.at(0), 1e-4, 2e-4), "");
  int products = 0;
  for (const Call& call : program.calls)
    products += arithmetic_of(program.task(call.task).dag) == ArithmeticKind::BFloat16;
  EXPECT_EQ(products, 4);
}

}  // namespace
}  // namespace tilesmith::testing
