#include "runner/trial_data.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/conversion.h"
#include "base/error.h"
#include "base/random_tensor.h"

namespace tilesmith {
namespace {

TensorData elements_of(DType dtype, ByteView bytes) {
  return {dtype, {std::ssize(bytes) / byte_size(dtype)}, bytes, {}};
}

// Calls `function` with a function that reads a float of `dtype` at a position.
template <typename Function>
auto with_reader(DType dtype, Function function) {
  if (dtype == DType::Float32)
    return function([](const TensorData& x, int64_t i) { return double{x.values<float>()[i]}; });
  return function([](const TensorData& x, int64_t i) { return x.real_at(i); });
}

bool is_poison(const TensorData& floats, int64_t position) {
  const int64_t size = byte_size(floats.dtype());
  return std::ranges::count(floats.bytes().subspan(position * size, size), std::byte{0xff}) == size;
}

int64_t first_float_apart(const TensorData& actual, const TensorData& expected, double tolerance) {
  return with_reader(actual.dtype(), [&](auto read) {
    const int64_t size = actual.size();
    for (int64_t i = 0; i < size; ++i) {
      const double a = read(actual, i), b = read(expected, i);
      if (std::abs(a - b) <= tolerance || a == b) continue;
      if (!std::isnan(a) || !std::isnan(b) || is_poison(actual, i) != is_poison(expected, i)) return i;
    }
    return size;
  });
}

std::string value_text(const TensorData& values, int64_t position) {
  const DType dtype = values.dtype();
  if (is_unsigned_integer(dtype)) return fmt::to_string(static_cast<uint64_t>(values.integer_at(position)));
  if (!is_float(dtype)) return fmt::to_string(values.integer_at(position));
  if (is_poison(values, position)) return "unwritten";
  const double value = values.real_at(position);
  return dtype == DType::Float64 ? fmt::to_string(value) : fmt::to_string(static_cast<float>(value));
}

}  // namespace

void fill_argument(const message::TrialArgument& argument, std::span<std::byte> into) {
  if (!argument.data.empty()) {
    if (argument.data.size() != into.size()) fail("an argument's data does not fit it");
    std::ranges::copy(argument.data, into.begin());
    return;
  }
  if (!is_float(argument.dtype)) {
    const DType drawn = argument.scale > 1 && !is_storage(argument.dtype) ? DType::UInt8 : argument.dtype;
    const TensorData values = random_tensor(drawn, {std::ssize(into) / byte_size(drawn)}, argument.seed);
    std::ranges::copy(values.bytes(), into.begin());
    return;
  }
  std::vector<float> levels(16);
  for (int level = 0; level < 16; ++level) {
    const float value = static_cast<float>(2 * level - 15) / 16 * argument.scale;
    levels[level] = argument.positive ? std::abs(value) : value;
  }
  const TensorData typed = converted_floats(TensorData::of(DType::Float32, {16}, levels), argument.dtype);
  std::mt19937_64 random(argument.seed);
  with_element_type(argument.dtype, [&]<typename T>(T) {
    const std::span<const T> choices = typed.values<T>();
    auto* values = reinterpret_cast<T*>(into.data());
    uint64_t bits = 0;
    for (size_t position = 0; position < into.size() / sizeof(T); ++position, bits >>= 4) {
      if (position % 16 == 0) bits = random();
      values[position] = choices[bits & 15];
    }
  });
}

double tolerance_for(DType dtype, ByteView floats, float rounding) {
  if (!is_float(dtype)) return rounding;
  const TensorData values = elements_of(dtype, floats);
  return with_reader(dtype, [&](auto read) {
    double largest = 0;
    for (int64_t i = 0, size = values.size(); i < size; ++i) {
      const double magnitude = std::abs(read(values, i));
      if (magnitude > largest && std::isfinite(magnitude)) largest = magnitude;
    }
    return 1e-5 + (1e-3 + rounding) * largest;
  });
}

std::string first_difference(DType dtype, ByteView actual, ByteView expected, double tolerance, int64_t first) {
  check(actual.size() == expected.size(), "compared outputs have one size");
  if (as_text(actual) == as_text(expected)) return {};
  const TensorData found = elements_of(dtype, actual), wanted = elements_of(dtype, expected);
  const int64_t position = is_float(dtype) || tolerance > 0
                               ? first_float_apart(found, wanted, tolerance)
                               : (std::ranges::mismatch(actual, expected).in1 - actual.begin()) / byte_size(dtype);
  if (position == found.size()) return {};
  return fmt::format("element {} is {}, not {}", first + position, value_text(found, position),
                     value_text(wanted, position));
}

int64_t written_floats(DType dtype, ByteView floats) {
  const TensorData values = elements_of(dtype, floats);
  return with_reader(dtype, [&](auto read) {
    int64_t written = 0;
    for (int64_t i = 0, size = values.size(); i < size; ++i)
      written += !std::isnan(read(values, i)) || !is_poison(values, i);
    return written;
  });
}

}  // namespace tilesmith
