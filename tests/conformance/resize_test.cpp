// Resize on a ramp, whose value is its coordinate, against the specification's formulas in exact fractions.
#include <gtest/gtest.h>

#include <algorithm>

#include "conformance/node_cases.h"

namespace tilesmith::testing {
namespace {

constexpr int64_t kInput = 7;
const std::vector<std::string> kCoordinateModes = {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                                   "align_corners", "asymmetric"};

struct Fraction {
  int64_t top;
  int64_t bottom;
  float value() const { return static_cast<float>(top) / static_cast<float>(bottom); }
};

// Each is exact in float32, and none gives a whole number of outputs.
const std::vector<Fraction> kScales = {{1, 4}, {3, 4}, {3, 2}, {5, 2}};

int64_t output_size(Fraction scale) { return kInput * scale.top / scale.bottom; }

Fraction coordinate(const std::string& mode, Fraction scale, int64_t x) {
  const int64_t output = output_size(scale);
  const Fraction half_pixel = {(2 * x + 1) * scale.bottom - scale.top, 2 * scale.top};
  if (mode == "asymmetric") return {x * scale.bottom, scale.top};
  if (mode == "half_pixel") return half_pixel;
  if (mode == "half_pixel_symmetric")
    return {half_pixel.top + kInput * scale.top - output * scale.bottom, half_pixel.bottom};
  if (output == 1) return {0, 1};
  return mode == "align_corners" ? Fraction{x * (kInput - 1), output - 1} : half_pixel;
}

int64_t nearest(const std::string& mode, Fraction x) {
  if (mode == "floor") return floor_div(x.top, x.bottom);
  if (mode == "ceil") return ceil_div(x.top, x.bottom);
  if (mode == "round_prefer_ceil") return floor_div(2 * x.top + x.bottom, 2 * x.bottom);
  return ceil_div(2 * x.top - x.bottom, 2 * x.bottom);
}

void add_ramps(NodeCases& cases, Attributes attributes, const std::function<float(Fraction)>& sample) {
  for (const std::string& mode : kCoordinateModes) {
    attributes["coordinate_transformation_mode"] = mode;
    for (const Fraction scale : kScales) {
      std::vector<float> y;
      for (int64_t x = 0; x < output_size(scale); ++x)
        y.push_back(std::clamp<float>(sample(coordinate(mode, scale, x)), 0, kInput - 1));
      cases.add("Resize", {counting({kInput}), kOmitted, fixed(list({scale.value()}))}, attributes, {list(y)});
    }
  }
}

TEST(Resize, NearestPicksThePixelThatEachModeNames) {
  NodeCases cases(19);
  for (const std::string rounding : {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}) {
    add_ramps(cases, {{"nearest_mode", rounding}},
              [&](Fraction x) { return static_cast<float>(nearest(rounding, x)); });
  }
  cases.check();
}

TEST(Resize, ATieSurvivesTheRoundingOfItsScale) {
  NodeCases cases(19);
  cases.add("Resize", {counting({4}), kOmitted, fixed(list({2.4F}))},
            {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "round_prefer_ceil"}},
            {list({0, 0, 1, 1, 2, 2, 3, 3, 3})});
  cases.check();
}

TEST(Resize, LinearReproducesARamp) {
  NodeCases cases(19);
  add_ramps(cases, {{"mode", "linear"}}, [](Fraction x) { return x.value(); });
  cases.check();
}

TEST(Resize, BilinearReproducesAPlaneInOnePassOrTwo) {
  NodeCases cases(19);
  for (const int64_t steps : {2, 8}) {
    std::vector<float> y;
    for (int64_t row = 0; row <= steps; ++row) {
      for (int64_t column = 0; column <= 2 * steps; ++column) y.push_back(Fraction{3 * row + column, steps}.value());
    }
    const Shape shape = {1, 1, steps + 1, 2 * steps + 1};
    cases.add("Resize", {counting({1, 1, 2, 3}), kOmitted, kOmitted, fixed(integers(shape))},
              {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}}, {floats(shape, y)});
  }
  cases.check();
}

TEST(Resize, NewerAttributesAreHonoured) {
  NodeCases cases(19);
  // Halving stretches the triangle over four pixels: 1/8, 3/8, 3/8, 1/8.
  cases.add("Resize", {list({0, 0, 8, 0, 0, 16}), kOmitted, fixed(list({0.5F}))},
            {{"mode", "linear"}, {"antialias", number(1)}}, {list({1, 3, 8})});
  cases.add("Resize", {counting({2, 4}), kOmitted, kOmitted, fixed(integers({2, 2}))},
            {{"keep_aspect_ratio_policy", "not_larger"}}, {floats({1, 2}, {0, 2})});
  cases.add("Resize", {counting({2, 4}), kOmitted, kOmitted, fixed(integers({2, 9}))},
            {{"keep_aspect_ratio_policy", "not_larger"}}, {counting({2, 4})});
  cases.add("Resize", {counting({2, 2}), kOmitted, kOmitted, fixed(integers({4}))}, {{"axes", Ints{-1}}},
            {floats({2, 4}, {0, 0, 1, 1, 2, 2, 3, 3})});
  cases.add(
      "Resize", {counting({5}), fixed(list({0.5F, 1.25F})), kOmitted, fixed(integers({4}))},
      {{"mode", "linear"}, {"coordinate_transformation_mode", "tf_crop_and_resize"}, {"extrapolation_value", -1.0F}},
      {list({2, 3, 4, -1})});
  cases.check();
}

TEST(Resize, BeforeOpset11CoordinatesAreAsymmetric) {
  NodeCases cases(10);
  cases.add("Resize", {counting({3}), fixed(list({2}))}, {{"mode", "linear"}}, {list({0, 0.5F, 1, 1.5F, 2, 2})});
  cases.add("Resize", {counting({3}), fixed(list({1.5F}))}, {}, {list({0, 0, 1, 2})});
  cases.check();
}

}  // namespace
}  // namespace tilesmith::testing
