// Stockham's form, which needs no reordering. After the factors whose product is L, a tensor holds the transforms of
// length L of each signal's interleaved subsequences, and the signals are its innermost dimension. Each step's matrices
// have its twiddle factors in them. A length with a large prime factor is a convolution of a longer one, by Bluestein.
#include "ops/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "base/conversion.h"
#include "ops/borders.h"

namespace tilesmith {
namespace {

using Complex = std::complex<double>;

constexpr int64_t kUsualRadix = 8;
constexpr int64_t kLargestRadix = 64;

Complex root(int64_t step, int64_t length, bool inverse) {
  const auto [cosine, sine] = unit_root(step % length, length);
  return {cosine, inverse ? sine : -sine};
}

// Largest first, where the matrices are fewest.
std::vector<int64_t> radices_of(int64_t length) {
  std::vector<int64_t> radices;
  while (length > 1) {
    int64_t radix = std::min(length, kUsualRadix);
    while (radix > 1 && length % radix != 0) --radix;
    for (int64_t prime = kUsualRadix + 1; radix == 1; ++prime) radix = length % prime == 0 ? prime : 1;
    radices.push_back(radix);
    length /= radix;
  }
  std::ranges::sort(radices, std::greater());
  return radices;
}

// What part `from` of a number adds to part `to` of its product with `factor`.
double real_factor(const Complex& factor, int64_t to, int64_t from) {
  return to == from ? factor.real() : to == 1 ? factor.imag() : -factor.imag();
}

Array real_constant(OpContext& op, DType dtype, const Shape& shape, std::function<std::vector<double>()> entries) {
  return op.deferred_constant(dtype, shape, [=, entries = std::move(entries)] {
    return converted_floats(TensorData::of(DType::Float64, shape, entries()), dtype);
  });
}

// `x` is done x parts x the rest. Gives (radix * done) x 2 x (the rest / radix).
Array combined(OpContext& op, const Array& x, int64_t radix, const Size& columns, bool inverse) {
  const int64_t done = x.shape[0].fixed(), parts = x.shape[1].fixed();
  const Array matrices = real_constant(op, x.dtype, {done, radix, 2, parts * radix}, [=] {
    std::vector<double> entries;
    for (int64_t row = 0; row < done * radix * 2; ++row) {
      const int64_t frequency = row / 2 % radix * done + row / 2 / radix;
      for (int64_t term = 0; term < parts * radix; ++term) {
        entries.push_back(real_factor(root(term % radix * frequency, done * radix, inverse), row % 2, term / radix));
      }
    }
    return entries;
  });
  const Array terms = op.reshape(x, {done, parts * radix, columns});
  const Array sums = op.compute("fft", {radix, done, 2, columns}, [&](Stage& stage, const Indices& at) {
    const Affine term = stage.add_reduction("k", parts * radix);
    stage.reducer = Op::Add;
    return terms.at({at[1], term, at[3]}) * matrices.at({at[1], at[0], at[2], term});
  });
  op.titled(sums, {"fft", fmt::format("{} of {}x{}", columns, radix, done)});
  return op.reshape(sums, {radix * done, 2, columns});
}

// `x` is length x parts x signals. Gives 2 x length x signals.
Array times(OpContext& op, const Array& x, const std::function<std::vector<Complex>()>& factors) {
  const int64_t length = x.shape[0].fixed(), parts = x.shape[1].fixed();
  const Array table = real_constant(op, x.dtype, {length, 2, parts}, [=] {
    std::vector<double> entries;
    for (const Complex& factor : factors()) {
      for (int64_t pair = 0; pair < 2 * parts; ++pair)
        entries.push_back(real_factor(factor, pair / parts, pair % parts));
    }
    return entries;
  });
  return op.compute("chirp", {2, length, x.shape[2]}, [&](Stage&, const Indices& at) {
    const auto term = [&](int64_t part) { return x.at({at[1], part, at[2]}) * table.at({at[1], at[0], part}); };
    return parts == 1 ? term(0) : term(0) + term(1);
  });
}

// Of a constant whose length is a power of two.
std::vector<Complex> spectrum_of(const std::vector<Complex>& values) {
  const int64_t half = std::ssize(values) / 2;
  if (half == 0) return values;
  std::vector<Complex> even, odd, both(values.size());
  for (int64_t i = 0; i < 2 * half; ++i) (i % 2 == 0 ? even : odd).push_back(values[i]);
  even = spectrum_of(even);
  odd = spectrum_of(odd);
  for (int64_t k = 0; k < 2 * half; ++k) both[k] = even[k % half] + root(k, 2 * half, false) * odd[k % half];
  return both;
}

Array by_convolution(OpContext& op, const Array& x, bool inverse) {
  const int64_t length = x.shape[1].fixed();
  const auto longer = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
  const auto chirp = [=] {
    std::vector<Complex> values;
    for (int64_t n = 0; n < length; ++n) values.push_back(root(n * n, 2 * length, inverse));
    return values;
  };
  const auto filter = [=] {
    std::vector<Complex> values(longer);
    int64_t n = 0;
    for (const Complex& value : chirp()) {
      values[n] = values[(longer - n) % longer] = std::conj(value) / static_cast<double>(longer);
      ++n;
    }
    return spectrum_of(values);
  };
  const Array signal = lengthened(op, times(op, op.transpose(x, {1, 0, 2}), chirp), 1, longer);
  const Array filtered = fast_fourier(op, times(op, fast_fourier(op, signal, false), filter), true);
  return op.transpose(times(op, op.slice(filtered, 0, 0, length), chirp), {1, 0, 2});
}

}  // namespace

std::array<double, 2> unit_root(int64_t step, int64_t length) {
  const double angle = 2 * std::numbers::pi * static_cast<double>(step) / static_cast<double>(length);
  if (4 * step % length == 0) return {std::round(std::cos(angle)), std::round(std::sin(angle))};
  return {std::cos(angle), std::sin(angle)};
}

Array fast_fourier(OpContext& op, const Array& x, bool inverse) {
  int64_t rest = x.shape[1].fixed();
  const std::vector<int64_t> radices = radices_of(rest);
  if (radices.at(0) > kLargestRadix) return by_convolution(op, x, inverse);
  Array y = op.reshape(x, {1, x.shape[0], rest * x.shape[2]});
  for (const int64_t radix : radices) {
    rest /= radix;
    y = combined(op, y, radix, rest * x.shape[2], inverse);
  }
  return y;
}

}  // namespace tilesmith
