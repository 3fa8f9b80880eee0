// Casts and 64-bit arithmetic, in the evaluator, the interpreter and compiled code, against values worked out apart.
#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <limits>
#include <nlohmann/json.hpp>

#include "codegen/compile.h"
#include "compiler/harness.h"
#include "compute/dag_json.h"
#include "compute/evaluator.h"
#include "loops/lower.h"

namespace tilesmith::test {
namespace {

using enum DType;
using Formula = std::function<Expr(const Expr&)>;

template <typename T>
TensorData row(DType dtype, const std::vector<T>& values) {
  return TensorData::of(dtype, {std::ssize(values)}, values);
}

State in_vectors(DType dtype, int64_t size, const std::vector<Formula>& formulas, int64_t lanes) {
  Dag dag;
  Steps steps;
  const Expr x = dag.load(dag.add_tensor({"x", Role::Input, dtype, {size}}), {Affine::variable(0)});
  for (const Formula& formula : formulas) {
    const StageId id(dag.stages.size());
    const TensorId y = dag.add_tensor({"y", Role::Output, formula(x).dtype(), {size}});
    dag.stages.push_back({"y", {{"i", size}}, {y, {Affine::variable(0)}}, formula(x)});
    steps.insert(steps.end(), {step::Tile{id, 0, {lanes}}, step::Mark{id, {0, 1}, LoopKind::Vector}});
  }
  return *apply_steps(dag_from_json(dag_to_json(dag)), steps);
}

void expect_bits(const TensorData& input, const Formula& formula, const TensorData& expected) {
  const State state = in_vectors(input.dtype(), input.size(), {formula}, std::min<int64_t>(8, input.size()));
  const std::vector<TensorData> results = {evaluate(state.dag, {input})[0],
                                           run_schedule(state, {input}, Engine::Interpreter)[0],
                                           run_schedule(state, {input}, Engine::Compiled)[0]};
  for (size_t engine = 0; engine < results.size(); ++engine) {
    const ByteView got = results[engine].bytes();
    const int64_t i = (std::ranges::mismatch(got, expected.bytes()).in1 - got.begin()) / byte_size(expected.dtype());
    ASSERT_EQ(i, expected.size()) << fmt::format("engine {} takes the {} {} to {}, not {}", engine,
                                                 to_string(input.dtype()), input.real_at(i), results[engine].real_at(i),
                                                 expected.real_at(i));
  }
}

Formula to(DType dtype) {
  return [=](const Expr& x) { return cast(dtype, x); };
}

// By IEEE 754's definition. The first infinity comes out as the power of two that it stands in for.
double value_of_bits(int bits, int fraction_bits, int bias) {
  const int exponent = bits >> fraction_bits, fraction = bits % (1 << fraction_bits);
  return std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0), std::max(exponent, 1) - bias - fraction_bits);
}

// Each finite value, the tie above it, and the nearest T on both sides of that tie.
template <typename T>
void expect_ties_go_to_even(DType from, DType storage, int fraction_bits, int bias, int first) {
  std::vector<T> values;
  std::vector<uint16_t> expected;
  for (int bits = first; bits < 0x8000 - (1 << fraction_bits); ++bits) {
    const double low = value_of_bits(bits, fraction_bits, bias);
    const auto tie = static_cast<T>((low + value_of_bits(bits + 1, fraction_bits, bias)) / 2);
    const T sign = bits % 3 == 0 ? -1 : 1;
    for (const T value : {static_cast<T>(low), std::nextafter(tie, T{0}), tie, std::nextafter(tie, 2 * tie)}) {
      values.push_back(sign * value);
    }
    for (const int result : {bits, bits, bits + bits % 2, bits + 1})
      expected.push_back(result | (sign < 0 ? 0x8000 : 0));
  }
  expect_bits(row(from, values), to(storage), row(storage, expected));
}

TEST(StorageTypes, EveryTieGoesToEvenAndNothingIsRoundedTwice) {
  expect_ties_go_to_even<float>(Float32, Float16, 10, 15, 0);
  expect_ties_go_to_even<double>(Float64, Float16, 10, 15, 0);
  expect_ties_go_to_even<float>(Float32, BFloat16, 7, 127, 0);
  expect_ties_go_to_even<double>(Float64, BFloat16, 7, 127, 0);
}

TEST(StorageTypes, WidenExactlyAndKeepInfinitiesAndNan) {
  std::vector<uint16_t> halves;
  std::vector<float> values;
  for (int bits = 0; bits < 0x7c00; ++bits) {
    halves.push_back(bits);
    values.push_back(static_cast<float>(value_of_bits(bits, 10, 15)));
  }
  expect_bits(row(Float16, halves), to(Float32), row(Float32, values));

  // Infinities, a NaN, and a NaN whose payload lies wholly in the bits that are dropped.
  const TensorData edges = row<uint32_t>(UInt32, {0x7f800000, 0xff800000, 0x7fc00000, 0x7f800001});
  for (const DType wide : {Float32, Float64}) {
    const auto through = [&](DType storage) {
      return [=](const Expr& x) {
        return bit_cast(UInt32, cast(Float32, cast(storage, cast(wide, bit_cast(Float32, x)))));
      };
    };
    const TensorData expected = row<uint32_t>(UInt32, {0x7f800000, 0xff800000, 0x7fc00000, 0x7fc00000});
    expect_bits(edges, through(Float16), expected);
    expect_bits(edges, through(BFloat16), expected);
  }
}

TEST(StorageTypes, EightBitFloatsWidenExactlyAndRoundToEven) {
  struct Format {
    DType dtype;
    int fraction_bits, bias, overflow;
  };
  for (const auto [dtype, fraction_bits, bias, overflow] : {Format{Float8E4M3Fn, 3, 7, 0x7f},
                                                            {Float8E4M3Fnuz, 3, 8, 0x80},
                                                            {Float8E5M2, 2, 15, 0x7c},
                                                            {Float8E5M2Fnuz, 2, 16, 0x80}}) {
    std::vector<uint8_t> finite, rounded;
    std::vector<double> exact, values;
    for (int bits = 0; bits < overflow; ++bits) {
      const double sign = bits % 3 == 1 ? -1 : 1;
      const int sign_bit = sign < 0 ? 0x80 : 0;
      finite.push_back(bits | sign_bit);
      exact.push_back(sign * value_of_bits(bits, fraction_bits, bias));
      const double tie = (exact.back() + sign * value_of_bits(bits + 1, fraction_bits, bias)) / 2;
      values.insert(values.end(), {std::nextafter(tie, 0), tie, std::nextafter(tie, 2 * tie)});
      for (const int result : {bits, bits + bits % 2, bits + 1}) rounded.push_back(result | sign_bit);
    }
    values.insert(values.end(), {-1e-30, HUGE_VAL});
    rounded.insert(rounded.end(), {static_cast<uint8_t>(overflow == 0x80 ? 0 : 0x80), static_cast<uint8_t>(overflow)});
    expect_bits(row(dtype, finite), to(Float64), row(Float64, exact));
    expect_bits(row(Float64, values), to(dtype), row(dtype, rounded));
  }
}

TEST(LongIntegers, RoundOnceToAnyFloat) {
  // Each is just past a tie, by less than a double can show.
  constexpr int64_t kOne = 1;
  constexpr int64_t kPastFloat = (kOne << 60) + (kOne << 36) + 1, kPastBfloat = (kOne << 60) + (kOne << 52) + 1;
  expect_bits(row<int64_t>(Int64, {kPastFloat, -kPastFloat, kPastFloat - 1}), to(Float32),
              row<float>(Float32, {0x1.000002p60F, -0x1.000002p60F, 0x1p60F}));
  expect_bits(row<int64_t>(Int64, {kPastBfloat, -kPastBfloat, kPastBfloat - 1, 257}), to(BFloat16),
              row<uint16_t>(BFloat16, {0x5d81, 0xdd81, 0x5d80, 0x4380}));
  expect_bits(row<uint64_t>(UInt64, {(uint64_t{1} << 63) + (kOne << 39) + 1, UINT64_MAX}), to(Float32),
              row<float>(Float32, {0x1.000002p63F, 0x1p64F}));
  expect_bits(row<int64_t>(Int64, {16'777'217, (kOne << 53) - 1}), to(Float64),
              row<double>(Float64, {16'777'217, 0x1p53 - 1}));
}

TEST(LongIntegers, UnsignedOnesHaveNoSign) {
  constexpr uint64_t kTop = uint64_t{1} << 63;
  const TensorData x = row<uint64_t>(UInt64, {UINT64_MAX, kTop, 5});
  const auto with = [](Op op, uint64_t value) {
    return [=](const Expr& e) {
      return compute(op, {e, literal(UInt64, Scalar{.integer = static_cast<int64_t>(value)})});
    };
  };
  expect_bits(x, with(Op::Div, 3), row<uint64_t>(UInt64, {UINT64_MAX / 3, kTop / 3, 1}));
  expect_bits(x, with(Op::Div, UINT64_MAX), row<uint64_t>(UInt64, {1, 0, 0}));
  expect_bits(x, with(Op::Rem, 10), row<uint64_t>(UInt64, {5, 8, 5}));
  expect_bits(x, with(Op::ShiftRight, 63), row<uint64_t>(UInt64, {1, 1, 0}));
  expect_bits(x, with(Op::Max, 7), row<uint64_t>(UInt64, {UINT64_MAX, kTop, 7}));
  expect_bits(x, with(Op::Less, 7), row<uint8_t>(Bool, {0, 0, 1}));
  expect_bits(row<double>(Float64, {0x1p63, 0x1.8p63, 1e30, 2.9}), to(UInt64),
              row<uint64_t>(UInt64, {kTop, kTop + kTop / 2, UINT64_MAX, 2}));
}

TEST(Doubles, KeepTheirDigitsInLiteralsAndFunctions) {
  expect_bits(
      row<double>(Float64, {1, 4}), [](const Expr& x) { return compute(Op::Sqrt, {x}) + literal(Float64, 0.1); },
      row<double>(Float64, {1 + 0.1, 2 + 0.1}));
  expect_bits(
      row<double>(Float64, {1e-200, 0}), [](const Expr& x) { return compute(Op::Log1p, {x}); },
      row<double>(Float64, {1e-200, 0}));
}

// An export links only libc and libm, which lack the compiler's own conversion routines.
TEST(Casts, CallNothingOnAnyTarget) {
  for (const char* cpu : {"x86-64-v3", "x86-64-v4", "cortex-a53"}) {
    for (const DType from : {Float16, BFloat16, Float32, Float64, UInt64, Float8E5M2}) {
      const State state =
          in_vectors(from, 19, {to(Float16), to(BFloat16), to(Float64), to(UInt64), to(Float8E4M3Fnuz)}, 16);
      EXPECT_THAT(kernel_assembly(lower(state), parse_target(cpu)),
                  ::testing::Not(::testing::ContainsRegex("\t(callq|bl)\t")))
          << to_string(from) << " on " << cpu;
    }
  }
}

}  // namespace
}  // namespace tilesmith::test
