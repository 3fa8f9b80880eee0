#include "schedule/toom_cook.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/shape.h"

namespace tilesmith {
namespace {

constexpr std::array<double, 7> kPoints = {0, 1, -1, 2, -2, 0.5, -0.5};  // and infinity

// The matrices with no division, and what each point's products must be divided by.
Transforms undivided(int64_t outputs, int64_t taps, std::vector<double>& denominators) {
  const int64_t points = outputs + taps - 1;
  Transforms made{.output = std::vector<double>(outputs * points)};
  for (int64_t p = 0; p < points; ++p) {
    const bool infinite = p == points - 1;
    std::vector<double> product(points);  // the polynomial with a root at each other finite point
    product[0] = 1;
    double& denominator = denominators.emplace_back(1);
    for (int64_t other = 0; other < points - 1; ++other) {
      if (other == p) continue;
      for (int64_t i = points - 1; i >= 0; --i) product[i] = (i > 0 ? product[i - 1] : 0) - kPoints[other] * product[i];
      if (!infinite) denominator *= kPoints[p] - kPoints[other];
    }
    const auto power = [&](int64_t i, int64_t count) { return infinite ? i == count - 1 : std::pow(kPoints[p], i); };
    made.input.insert(made.input.end(), product.begin(), product.end());
    for (int64_t i = 0; i < taps; ++i) made.weights.push_back(power(i, taps));
    for (int64_t i = 0; i < outputs; ++i) made.output[i * points + p] = power(i, outputs);
  }
  return made;
}

// One tap saves nothing, and needs no transform.
Transforms one_tap(int64_t outputs) {
  std::vector<double> identity(outputs * outputs);
  for (int64_t i = 0; i < outputs; ++i) identity[i * outputs + i] = 1;
  return {identity, std::vector<double>(outputs, 1), identity};
}

}  // namespace

Transforms toom_cook(int64_t outputs, int64_t taps) {
  std::vector<double> denominators;
  Transforms made = undivided(outputs, taps, denominators);
  for (size_t i = 0; i < made.weights.size(); ++i) made.weights[i] /= denominators[i / taps];
  return made;
}

Transforms strided_toom_cook(int64_t outputs, int64_t taps, int64_t stride) {
  const int64_t points = stride * (outputs - 1) + taps;
  Transforms all{std::vector<double>(points * points), std::vector<double>(points * taps),
                 std::vector<double>(outputs * points)};
  for (int64_t step = 0; step < stride; ++step) {
    const int64_t own_taps = ceil_div(taps - step, stride), own_points = outputs + own_taps - 1;
    const Transforms own = own_taps > 1 ? toom_cook(outputs, own_taps) : one_tap(outputs);
    const auto spread = [&](int64_t i) { return stride * i + step; };
    for (int64_t p = 0; p < own_points; ++p) {
      for (int64_t i = 0; i < own_points; ++i)
        all.input[spread(p) * points + spread(i)] = own.input[p * own_points + i];
      for (int64_t i = 0; i < own_taps; ++i) all.weights[spread(p) * taps + spread(i)] = own.weights[p * own_taps + i];
      for (int64_t i = 0; i < outputs; ++i) all.output[i * points + spread(p)] = own.output[i * own_points + p];
    }
  }
  return all;
}

Transforms whole_toom_cook(int64_t outputs, int64_t taps) {
  std::vector<double> denominators;
  Transforms made = undivided(outputs, taps, denominators);
  for (const double denominator : denominators) made.divisor = std::lcm(made.divisor, std::llround(denominator));
  for (size_t i = 0; i < made.output.size(); ++i) {
    made.output[i] *= static_cast<double>(made.divisor) / denominators[i % denominators.size()];
  }
  return made;
}

double largest_gain(const std::vector<double>& matrix, int64_t columns) {
  std::vector<double> sums(matrix.size() / columns);
  for (size_t i = 0; i < matrix.size(); ++i) sums[i / columns] += std::abs(matrix[i]);
  return std::ranges::max(sums);
}

}  // namespace tilesmith
