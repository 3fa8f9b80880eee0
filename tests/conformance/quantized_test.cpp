// Quantised operators. Unless a test works its values out, they are ONNX Runtime 1.32's, with its optimiser off.
#include <gmock/gmock.h>

#include <cmath>

#include "conformance/node_cases.h"
#include "conformance/stored_case.h"
#include "support/environment.h"

namespace tilesmith::testing {
namespace {

using enum DType;
using ::testing::AllOf;
using ::testing::HasSubstr;

TensorData of(DType dtype, Shape shape, const std::vector<double>& values) {
  Bytes bytes(values.size() * byte_size(dtype));
  for (int64_t i = 0; i < std::ssize(values); ++i) write_scalar(dtype, bytes.data(), i, make_scalar(dtype, values[i]));
  return {dtype, std::move(shape), std::move(bytes)};
}

Operand one(DType dtype, double value) { return fixed(of(dtype, {}, {value})); }

TEST(Quantised, ScalesApplyByTensorChannelAndBlock) {
  NodeCases cases(21);
  cases.add("QuantizeLinear",
            {of(Float32, {10}, {1, 3, 5, -1, -3, -5, 300, -300, 1e+20, -1e+20}), one(Float32, 2), one(Int8, 3)}, {},
            {of(Int8, {10}, {3, 5, 5, 3, 1, 1, 127, -128, 127, -128})});
  cases.add("QuantizeLinear",
            {of(Float32, {2, 3}, {1, -2, 3, 40000, -5, 6}), fixed(of(Float32, {2}, {0.5, 0.25})),
             fixed(of(Int16, {2}, {7, -7}))},
            {{"axis", number(0)}}, {of(Int16, {2, 3}, {9, 3, 13, 32767, -27, 17})});
  cases.add("QuantizeLinear",
            {of(Float32, {2, 5}, {1, -2, 30, 4, -50, 6, 7, -8, 9, 2.5}), fixed(of(Float32, {2, 2}, {1, 2, 4, 0.5})),
             fixed(of(Int4, {2, 2}, {0, 1, -1, 2}))},
            {{"block_size", number(3)}}, {of(Int4, {2, 5}, {1, -2, 7, 3, -8, 1, 1, -3, 7, 7})});
  cases.add("QuantizeLinear", {of(Float32, {4}, {0.3, -17, 1000, 0.002}), one(Float32, 2), one(Float8E4M3Fn, 0)}, {},
            {of(Float8E4M3Fn, {4}, {0.15625, -8, 448, 0.001953125})});
  cases.add("DequantizeLinear",
            {fixed(of(UInt4, {3, 2}, {15, 10, 10, 14, 9, 12})), fixed(of(Float16, {2, 2}, {0.5, 2, 4, 0.25})),
             fixed(of(UInt4, {2, 2}, {13, 3, 0, 4}))},
            {{"axis", number(0)}, {"block_size", number(2)}}, {of(Float16, {3, 2}, {1, 14, -1.5, 22, 36, 2})});
  cases.add("DynamicQuantizeLinear", {of(Float32, {4}, {1, -2.5, 7, 0.3})}, {},
            {of(UInt8, {4}, {94, 0, 255, 75}), of(Float32, {}, {0.0372549}), of(UInt8, {}, {67})});
  cases.add("DynamicQuantizeLinear", {of(Float32, {2}, {0, 0})}, {},
            {of(UInt8, {2}, {0, 0}), of(Float32, {}, {1}), of(UInt8, {}, {0})});
  cases.check();
}

TEST(Quantised, ProductsSumExactlyAndPadWithTheZeroPoint) {
  NodeCases cases(21);
  cases.add("ConvInteger",
            {of(UInt8, {1, 1, 2, 2}, {72, 223, 233, 1}), fixed(of(UInt8, {1, 1, 2, 2}, {127, 210, 33, 204})),
             one(UInt8, 100), one(UInt8, 128)},
            {{"pads", Ints{1, 0, 0, 1}}}, {of(Int32, {1, 1, 2, 2}, {12008, -11685, -10045, 9282})});
  cases.add("com.microsoft.QLinearConv",
            {of(Int8, {1, 3, 2}, {-98, -9, 81, -51, -41, -57}), one(Float32, 0.5), one(Int8, -9),
             fixed(of(Int8, {2, 1, 2}, {56, -63, 125, -15})), fixed(of(Float32, {2}, {0.01, 0.02})),
             fixed(of(Int8, {2}, {0, 0})), one(Float32, 2), one(Int8, 4), fixed(of(Int32, {2}, {900, -700}))},
            {{"channels_last", number(1)}, {"group", number(2)}, {"pads", Ints{1, 0}}},
            {of(Int8, {1, 3, 2}, {20, 0, -20, 4, 24, -22})});
  cases.add("com.microsoft.QGemm",
            {of(UInt8, {3, 2}, {122, 129, 149, 141, 130, 254}), one(Float32, 0.5), one(UInt8, 120),
             fixed(of(Int8, {2, 3}, {39, 37, 25, 15, -21, 62})), fixed(of(Float32, {2}, {0.01, 0.02})),
             fixed(of(Int8, {2}, {1, -2})), fixed(of(Int32, {2}, {900, -700}))},
            {{"transA", number(1)}, {"transB", number(1)}, {"alpha", 0.5F}},
            {of(Float32, {2, 2}, {5.65, -2.885, 13.035, 38.15})});
  cases.add("com.microsoft.MatMulIntegerToFloat",
            {of(UInt8, {2, 3}, {119, 55, 216, 41, 219, 156}), fixed(of(UInt8, {3, 2}, {29, 11, 113, 9, 36, 131})),
             fixed(of(Float32, {2, 1}, {0.5, 0.25})), fixed(of(Float32, {2}, {0.01, 0.02})), one(UInt8, 7),
             fixed(of(UInt8, {2}, {100, 130}))},
            {}, {of(Float32, {2, 2}, {-103.52, -189.27, -22.985, -147.745})});
  cases.add("com.microsoft.DynamicQuantizeMatMul",
            {of(Float32, {1, 3}, {1, -2.5, 7}), fixed(of(UInt8, {3, 2}, {248, 119, 206, 234, 210, 161})),
             fixed(of(Float32, {2}, {0.01, 0.02})), fixed(of(UInt8, {2}, {100, 130})), fixed(of(Float32, {2}, {1, 2}))},
            {}, {of(Float32, {1, 2}, {7.547176, 0.9292941})});
  cases.add("com.microsoft.DynamicQuantizeLSTM",
            {of(Float32, {2, 1, 2}, {1, -0.7, 0.4, 2}), fixed(of(Int8, {1, 2, 4}, {-8, 1, -30, -1, -16, -33, 63, -63})),
             fixed(of(Int8, {1, 1, 4}, {-52, -40, 60, 24})), kOmitted, kOmitted, kOmitted, kOmitted, kOmitted,
             fixed(of(Float32, {1}, {0.01})), fixed(of(Int8, {1}, {0})), fixed(of(Float32, {1}, {0.02})),
             fixed(of(Int8, {1}, {0}))},
            {{"hidden_size", number(1)}}, {of(Float32, {2, 1, 1, 1}, {0.1137534, -0.05117086})});
  cases.check();
}

TEST(Quantised, LayersOfBytesMatchOnnxRuntime) {
  NodeCases cases(21);
  cases.add("com.microsoft.QLinearAdd",
            {of(UInt8, {2, 2}, {225, 51, 184, 94}), one(Float32, 0.03), one(UInt8, 20), of(UInt8, {2}, {125, 0}),
             one(Float32, 0.07), one(UInt8, 128), one(Float32, 0.11), one(UInt8, 60)},
            {}, {of(UInt8, {2, 2}, {114, 0, 103, 0})});
  cases.add("com.microsoft.QLinearMul",
            {of(Int8, {3}, {30, 84, 41}), one(Float32, 0.03), one(Int8, 20), of(Int8, {3}, {-89, 8, -60}),
             one(Float32, 0.03), one(Int8, 20), one(Float32, 0.11), one(Int8, -5)},
            {}, {of(Int8, {3}, {-14, -11, -19})});
  cases.add(
      "com.microsoft.QLinearSigmoid",
      {of(Int8, {4}, {119, 97, -81, 2}), one(Float32, 0.03), one(Int8, 20), one(Float32, 0.00390625), one(Int8, -128)},
      {}, {of(Int8, {4}, {116, 105, -116, -34})});
  cases.add("com.microsoft.QLinearLeakyRelu",
            {of(Int8, {4}, {112, 88, 53, 35}), one(Float32, 0.03), one(Int8, 20), one(Float32, 0.023), one(Int8, -3)},
            {{"alpha", 0.25F}}, {of(Int8, {4}, {117, 86, 40, 17})});
  cases.add("com.microsoft.QLinearSoftmax",
            {of(UInt8, {1, 2, 2}, {10, 189, 121, 23}), one(Float32, 0.03), one(UInt8, 20), one(Float32, 0.00390625),
             one(UInt8, 0)},
            {{"axis", number(1)}, {"opset", number(11)}}, {of(UInt8, {1, 2, 2}, {1, 224, 29, 2})});
  cases.add("com.microsoft.QLinearConcat",
            {one(Float32, 0.03), one(UInt8, 20), of(UInt8, {2}, {62, 138}), one(Float32, 0.03), one(UInt8, 20),
             of(UInt8, {2}, {186, 129}), one(Float32, 0.011), one(UInt8, 9)},
            {{"axis", number(0)}}, {of(UInt8, {4}, {62, 138, 85, 64})});
  cases.add("com.microsoft.QLinearWhere",
            {of(Bool, {2}, {1, 0}), of(UInt8, {2}, {156, 223}), one(Float32, 0.03), one(UInt8, 20),
             of(UInt8, {2}, {175, 92}), one(Float32, 0.03), one(UInt8, 20), one(Float32, 0.07), one(UInt8, 9)},
            {}, {of(UInt8, {2}, {67, 40})});
  cases.add("com.microsoft.QLinearAveragePool",
            {of(UInt8, {1, 1, 4}, {164, 153, 27, 15}), one(Float32, 0.03), one(UInt8, 20), one(Float32, 0.023),
             one(UInt8, 9)},
            {{"kernel_shape", Ints{3}}, {"pads", Ints{1, 1}}, {"count_include_pad", number(1)}},
            {of(UInt8, {1, 1, 4}, {129, 132, 68, 10})});
  cases.add("com.microsoft.QLinearGlobalAveragePool",
            {of(Int8, {1, 3, 2}, {41, -29, 25, -46, -71, -90}), one(Float32, 0.03), one(Int8, 20), one(Float32, 0.023),
             one(Int8, 9)},
            {{"channels_last", number(1)}}, {of(Int8, {1, 1, 2}, {-19, -89})});
  cases.add("com.microsoft.NhwcMaxPool", {of(Int8, {1, 3, 2}, {-31, 80, -26, -31, 19, 122})},
            {{"kernel_shape", Ints{2}}}, {of(Int8, {1, 2, 2}, {-26, 80, 19, 122})});
  cases.check();
}

TEST(Quantised, PackedWeightsHaveTheirLowBitsFirst) {
  NodeCases cases(21);
  cases.add("com.microsoft.MatMulNBits",
            {of(Float32, {1, 18}, {-5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}),
             fixed(of(UInt8, {1, 2, 8}, {100, 151, 112, 154, 114, 163, 140, 173, 244, 38, 143, 112, 91, 61, 13, 103})),
             fixed(of(Float32, {1, 2}, {0.5, 0.25})), fixed(of(UInt8, {1, 1}, {163})), kOmitted,
             fixed(of(Float32, {1}, {3}))},
            {{"K", number(18)}, {"N", number(1)}, {"block_size", number(16)}}, {of(Float32, {1, 1}, {151})});
  cases.add("com.microsoft.MatMulNBits",
            {of(Float32, {1, 5}, {1, 2, 3, 4, 5}), of(UInt8, {2, 1, 4}, {211, 24, 103, 247, 243, 55, 1, 171}),
             fixed(of(Float32, {2}, {0.5, 0.25}))},
            {{"K", number(5)}, {"N", number(2)}, {"bits", number(2)}, {"block_size", number(16)}},
            {of(Float32, {1, 2}, {-6, 2.25})});
  cases.add("com.microsoft.GatherBlockQuantized",
            {fixed(of(UInt8, {3, 2}, {3, 76, 127, 223, 23, 169})), of(Int64, {3}, {-1, 0, 3}),
             fixed(of(Float32, {3, 1}, {0.5, 0.25, 2}))},
            {{"block_size", number(16)}}, {of(Float32, {3, 4}, {-2, -14, 2, 4, -2.5, -4, 2, -2, 0, 0, 0, 0})});
  cases.add("com.microsoft.GatherBlockQuantized",
            {fixed(of(Int4, {18, 1}, {0, -6, 5, 5, -1, 7, 1, 6, 7, 1, -4, -6, 1, -5, 4, 6, -5, 0})),
             of(Int32, {2}, {17, 2}), fixed(of(Float32, {2, 1}, {0.5, 2})), fixed(of(Int4, {2, 1}, {-3, 4}))},
            {{"block_size", number(16)}, {"quantize_axis", number(0)}}, {of(Float32, {2, 1}, {-8, 4})});
  cases.check();
}

TEST(Quantised, EachRowOfWeightsMayNameItsBlock) {
  std::vector<double> picks(32), blocks(32);
  picks[0] = blocks[0] = 1;
  picks[31] = 100;
  NodeCases cases(21);
  cases.add("com.microsoft.MatMulNBits",
            {of(Float32, {32}, picks), fixed(of(UInt8, {1, 2, 8}, std::vector<double>(16, 0xb9))),
             fixed(of(Float32, {1, 2}, {2, 0.5})), kOmitted, fixed(of(Int32, {32}, blocks))},
            {{"K", number(32)}, {"N", number(1)}, {"block_size", number(16)}},
            {of(Float32, {1}, {(9 - 8) * 0.5 + 100 * (11 - 8) * 2})});
  cases.check();
}

TEST(Quantised, CastsToFourBitsRoundAndThoseToEightBitFloatsSaturate) {
  NodeCases cases(21);
  const auto to = [](DType dtype) { return Attributes{{"to", number(traits_of(dtype).onnx)}}; };
  cases.add("Cast", {list({0.5F, 1.5F, 2.7F, -2.5F, 9})}, to(Int4), {of(Int4, {5}, {0, 2, 3, -2, 0})});
  cases.add("Cast", {of(Int4, {2}, {-1, 7})}, to(UInt4), {of(UInt4, {2}, {15, 7})});
  cases.add("Cast", {list({1e9F, -HUGE_VALF})}, to(Float8E4M3Fnuz), {of(Float8E4M3Fnuz, {2}, {240, -240})});
  cases.add("Transpose", {of(Int4, {2, 2}, {1, -2, 3, -4})}, {}, {of(Int4, {2, 2}, {1, 3, -2, -4})});
  cases.add("Pad", {of(Int4, {1}, {-8}), fixed(integers({1, 0}))}, {}, {of(Int4, {2}, {0, -8})});
  cases.check();
}

// Each quotient is a tie, which a product with the reciprocal of 41 can miss.
TEST(Quantised, NoPassMovesATie) {
  std::vector<double> values, even;
  for (int step = -100; step < 100; ++step) {
    values.push_back((step + 0.5) * 41);
    even.push_back(step + (step & 1));
  }
  ASSERT_TRUE(std::ranges::any_of(values, [](double x) { return static_cast<float>(x) * (1.0F / 41) != x / 41; }));
  ModelBuilder model(21);
  const std::string x = model.input("x", {200});
  const std::string divisor = model.constant(floats({}, {41}));
  const std::string zero = model.constant(of(Int8, {}, {0}));
  model.output(model.node("QuantizeLinear", {x, divisor, zero}));
  model.output(model.node("QuantizeLinear", {model.node("Div", {x, divisor}), model.constant(floats({}, {1})), zero}));
  for (const TensorData& output : run_compiled(extract_program(model.import()), {of(Float32, {200}, values)})) {
    EXPECT_EQ(mismatch(output, of(Int8, {200}, even)), "");
  }
}

TEST(Quantised, AMalformedScaleZeroPointOrBlockSizeIsRefusedByName) {
  const auto expect = [](const std::string& op, const std::vector<Operand>& operands, const Attributes& attributes,
                         const std::string& cause) {
    const UserError error = refusal_of(op, operands, attributes);
    EXPECT_NE(error.kind(), UserError::Kind::Unsupported) << error.what();
    EXPECT_THAT(error.what(), AllOf(HasSubstr(op + " node 'out0'"), HasSubstr(cause)));
  };
  const TensorData x = counting({2, 5});
  const TensorData bytes = of(UInt8, {2, 2}, {1, 2, 3, 4});
  const Operand unit = one(Float32, 1);
  const Operand zero = one(UInt8, 0);
  expect("QuantizeLinear", {x, list({1, 2})}, {}, "does not fit axis 1");
  expect("QuantizeLinear", {x, list({1, 2}), zero}, {{"axis", number(0)}}, "the zero point has the shape");
  expect("QuantizeLinear", {x, counting({2, 2})}, {{"block_size", number(2)}}, "does not fit blocks of 2");
  expect("QuantizeLinear", {x, counting({2, 2})}, {{"block_size", number(-3)}}, "the block size is -3");
  expect("QuantizeLinear", {x, unit, one(Int64, 0)}, {}, "nothing is quantised to int64");
  expect("DequantizeLinear", {bytes, unit, one(Int8, 0)}, {}, "the zero point holds int8");
  expect("DequantizeLinear", {bytes, zero}, {}, "the scale cannot hold uint8");
  expect("MatMulInteger", {bytes, bytes, zero, of(UInt8, {3}, {1, 2, 3})}, {}, "does not fit");
  expect("QLinearMatMul", {bytes, unit, zero, bytes, unit, zero, list({1, 2, 3}), zero}, {}, "must hold one value");
  const auto sizes = [](int64_t block) {
    return Attributes{{"K", number(5)}, {"N", number(1)}, {"block_size", number(block)}};
  };
  const TensorData packed = of(UInt8, {1, 1, 8}, std::vector<double>(8));
  expect("com.microsoft.MatMulNBits", {x, packed, list({1})}, sizes(0), "the block size is 0");
  expect("com.microsoft.MatMulNBits", {x, packed, list({1, 2})}, sizes(16), "the shape of the scales");
}

TEST(Quantised, TheStoredModelsAreRight) {
  if (!test_data_folder()) GTEST_SKIP() << "TILESMITH_TEST_DATA is not set";
  const std::vector<std::filesystem::path> folders = case_folders(*test_data_folder() / "cases/types");
  ASSERT_FALSE(folders.empty());
  for (const std::filesystem::path& folder : folders) {
    const StoredCase stored(folder);
    const Program program = stored.program();
    EXPECT_EQ(model_mismatch(run_compiled(program, stored.inputs(program)), stored.expected()), "") << stored.name();
  }
}

}  // namespace
}  // namespace tilesmith::testing
