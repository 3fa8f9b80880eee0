#include "runner/trial_data.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "base/error.h"
#include "base/random_tensor.h"

namespace tilesmith {
namespace {

template <typename T>
std::span<const T> values_of(ByteView bytes) {
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

bool is_poison(float value) { return std::bit_cast<uint32_t>(value) == UINT32_MAX; }

bool matches(float actual, float expected, float tolerance) {
  if (std::abs(actual - expected) <= tolerance || actual == expected) return true;
  return std::isnan(actual) && std::isnan(expected) && is_poison(actual) == is_poison(expected);
}

template <typename Integer>
bool matches(Integer actual, Integer expected, float) {
  return actual == expected;
}

std::string value_text(float value) { return is_poison(value) ? "unwritten" : fmt::format("{}", value); }

template <typename Integer>
std::string value_text(Integer value) {
  return fmt::format("{}", int64_t{value});
}

}  // namespace

void fill_argument(const message::TrialArgument& argument, std::span<std::byte> into) {
  if (!argument.data.empty()) {
    if (argument.data.size() != into.size()) fail("an argument's data does not fit it");
    std::ranges::copy(argument.data, into.begin());
    return;
  }
  if (argument.dtype != DType::Float32) {
    std::ranges::copy(random_tensor(argument.dtype, {argument.span}, argument.seed).bytes(), into.begin());
    return;
  }
  float levels[16];
  for (int level = 0; level < 16; ++level) {
    const float value = static_cast<float>(2 * level - 15) / 16 * argument.scale;
    levels[level] = argument.positive ? std::abs(value) : value;
  }
  std::mt19937_64 random(argument.seed);
  auto* values = reinterpret_cast<float*>(into.data());
  uint64_t bits = 0;
  for (size_t position = 0; position < into.size() / sizeof(float); ++position, bits >>= 4) {
    if (position % 16 == 0) bits = random();
    values[position] = levels[bits & 15];
  }
}

float tolerance_for(ByteView floats) {
  float largest = 0;
  for (const float value : values_of<float>(floats)) {
    if (std::abs(value) > largest && std::isfinite(value)) largest = std::abs(value);
  }
  return 1e-5F + 1e-3F * largest;
}

std::string first_difference(DType dtype, ByteView actual, ByteView expected, float tolerance, int64_t first) {
  check(actual.size() == expected.size(), "compared outputs have one size");
  if (as_text(actual) == as_text(expected)) return {};
  return with_element_type(dtype, [&]<typename T>(T) {
    const std::span<const T> found = values_of<T>(actual), wanted = values_of<T>(expected);
    for (int64_t position = 0; position < std::ssize(found); ++position) {
      if (matches(found[position], wanted[position], tolerance)) continue;
      return fmt::format("element {} is {}, not {}", first + position, value_text(found[position]),
                         value_text(wanted[position]));
    }
    return std::string();
  });
}

int64_t written_floats(ByteView floats) {
  return std::ranges::count_if(values_of<float>(floats), [](float value) { return !is_poison(value); });
}

}  // namespace tilesmith
