// Long transforms against their definition.
#include <complex>
#include <numbers>

#include "conformance/built_model.h"

namespace tilesmith::testing {
namespace {

TensorData defined_transform(const TensorData& x, int64_t outputs) {
  const int64_t length = x.shape()[1], parts = x.shape()[2];
  std::vector<float> values;
  for (int64_t k = 0; k < x.shape()[0] * outputs; ++k) {
    std::complex<double> sum;
    for (int64_t n = 0; n < length; ++n) {
      const int64_t at = (k / outputs * length + n) * parts;
      const double angle = -2 * std::numbers::pi * static_cast<double>(k % outputs * n) / static_cast<double>(length);
      sum += std::complex(x.real_at(at), parts == 2 ? x.real_at(at + 1) : 0) * std::polar(1.0, angle);
    }
    values.insert(values.end(), {static_cast<float>(sum.real()), static_cast<float>(sum.imag())});
  }
  return floats({x.shape()[0], outputs, 2}, values);
}

TEST(Fourier, AShortLengthAPowerOfTwoAMixedOneAndAPrimeAreRightBothWays) {
  for (const int64_t length : {10, 128, 330, 101}) {
    BuiltModel model(
        fmt::format(R"((float[3, {0}, 1] x, float[2, {0}, 2] z) => (float[3, N, 2] half, float[2, {0}, 2] all,
                                     float[3, {0}, 1] back, float[2, {0}, 2] whole) <int64 length = {{{0}}}> {{
      half = DFT<onesided = 1>(x)
      all = DFT(z)
      whole = DFT<inverse = 1>(all)
      back = DFT<onesided = 1, inverse = 1>(half, length) }})",
                    length));
    const TensorData x = random_floats({3, length, 1}, 1), z = random_floats({2, length, 2}, 2);
    const Tensors y = model.loaded().run({x, z});
    EXPECT_EQ(mismatch(y[0], defined_transform(x, length / 2 + 1)), "") << length;
    EXPECT_EQ(mismatch(y[1], defined_transform(z, length)), "") << length;
    EXPECT_EQ(mismatch(y[2], x), "") << length;
    EXPECT_EQ(mismatch(y[3], z), "") << length;
  }
}

TEST(Fourier, TheWorkGrowsLittleFasterThanTheLength) {
  const auto flops = [](int64_t length) {
    const Program program =
        program_of(fmt::format("(float[1, {0}, 2] x) => (float[1, {0}, 2] y) {{ y = DFT(x) }}", length));
    double sum = 0;
    for (const Task& task : program.tasks) sum += task.dag.flops() * task.runs();
    return sum;
  };
  EXPECT_LT(flops(4096), 12 * flops(512));
  EXPECT_LT(flops(4099), 20 * flops(4096));
}

}  // namespace
}  // namespace tilesmith::testing
