// Convolutions and pools across their attributes, against loops written from the specification's formulas.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "conformance/node_cases.h"

namespace tilesmith::testing {
namespace {

// A window along one axis.
struct Sweep {
  int64_t size, kernel, stride, dilation;
  int64_t before = 0;
  int64_t after = 0;
  bool ceil = false;

  int64_t span() const { return (kernel - 1) * dilation + 1; }
  int64_t source(int64_t output, int64_t tap) const { return output * stride + tap * dilation - before; }
  bool inside(int64_t position) const { return position >= 0 && position < size; }

  // A window that would start in the padding after the input is dropped.
  int64_t outputs() const {
    const int64_t count = (size + before + after - span() + (ceil ? stride - 1 : 0)) / stride + 1;
    return ceil && (count - 1) * stride >= size + before ? count - 1 : count;
  }

  Sweep same(bool lower) const {
    const int64_t total = std::max<int64_t>(((size + stride - 1) / stride - 1) * stride + span() - size, 0);
    const int64_t first = lower ? total - total / 2 : total / 2;
    return {size, kernel, stride, dilation, first, total - first};
  }

  Attributes attributes() const {
    return {{"kernel_shape", Ints{kernel}}, {"strides", Ints{stride}}, {"dilations", Ints{dilation}}};
  }
};

Attributes with(Attributes attributes, const Attributes& more) {
  attributes.insert(more.begin(), more.end());
  return attributes;
}

TensorData signal(int64_t size) { return random_floats({1, 1, size}, size); }

// `combine` gets the window's values inside the input, and how many of its taps are inside the padded input.
TensorData pooled(const Sweep& sweep, const std::function<float(const std::vector<float>&, int)>& combine) {
  const TensorData x = signal(sweep.size);
  std::vector<float> y;
  for (int64_t output = 0; output < sweep.outputs(); ++output) {
    std::vector<float> values;
    int padded_taps = 0;
    for (int64_t tap = 0; tap < sweep.kernel; ++tap) {
      const int64_t position = sweep.source(output, tap);
      if (sweep.inside(position)) values.push_back(x.values<float>()[position]);
      padded_taps += position < sweep.size + sweep.after;
    }
    y.push_back(combine(values, padded_taps));
  }
  return floats({1, 1, sweep.outputs()}, y);
}

void add_pools(NodeCases& cases, const Sweep& sweep, const Attributes& attributes) {
  const auto sum = [](const std::vector<float>& values) { return std::accumulate(values.begin(), values.end(), 0.0F); };
  cases.add("MaxPool", {signal(sweep.size)}, attributes,
            {pooled(sweep, [](const auto& values, int) { return std::ranges::max(values); })});
  cases.add("AveragePool", {signal(sweep.size)}, attributes,
            {pooled(sweep, [&](const auto& values, int) { return sum(values) / static_cast<float>(values.size()); })});
  const bool overhangs = sweep.source(sweep.outputs() - 1, sweep.kernel - 1) >= sweep.size + sweep.after;
  if (sweep.dilation > 1 && overhangs) return;
  cases.add("AveragePool", {signal(sweep.size)}, with(attributes, {{"count_include_pad", number(1)}}),
            {pooled(sweep, [&](const auto& values, int taps) { return sum(values) / static_cast<float>(taps); })});
}

TEST(Windows, SamePaddingPutsTheOddElementOnTheNamedSide) {
  NodeCases cases(19);
  for (const bool lower : {false, true}) {
    for (const Sweep& plain :
         std::vector<Sweep>{{7, 2, 1, 1}, {7, 2, 2, 1}, {8, 4, 3, 1}, {8, 3, 2, 1}, {9, 2, 2, 3}, {8, 1, 3, 1}}) {
      const Sweep sweep = plain.same(lower);
      const Attributes attributes = with(sweep.attributes(), {{"auto_pad", lower ? "SAME_LOWER" : "SAME_UPPER"}});
      const TensorData x = signal(sweep.size);
      const TensorData weights = random_floats({1, 1, sweep.kernel}, 99);
      std::vector<float> y(sweep.outputs());
      for (int64_t output = 0; output < sweep.outputs(); ++output) {
        for (int64_t tap = 0; tap < sweep.kernel; ++tap) {
          const int64_t position = sweep.source(output, tap);
          if (sweep.inside(position)) y[output] += x.values<float>()[position] * weights.values<float>()[tap];
        }
      }
      cases.add("Conv", {x, fixed(weights)}, attributes, {floats({1, 1, sweep.outputs()}, y)});
      add_pools(cases, sweep, attributes);
    }
  }
  cases.check();
}

TEST(Windows, PoolsFollowDilationAndCeilMode) {
  NodeCases cases(19);
  const std::vector<Sweep> sweeps = {{8, 3, 2, 1, 0, 0}, {8, 3, 2, 1, 1, 1},  {9, 2, 2, 3, 1, 0},
                                     {5, 2, 2, 1, 1, 1}, {10, 3, 3, 2, 2, 1}, {6, 3, 4, 1, 0, 2}};
  for (const bool ceil : {false, true}) {
    for (Sweep sweep : sweeps) {
      sweep.ceil = ceil;
      add_pools(cases, sweep,
                with(sweep.attributes(), {{"pads", Ints{sweep.before, sweep.after}}, {"ceil_mode", number(ceil)}}));
    }
  }
  cases.check();
}

TEST(Windows, TheLastWindowUnderCeilModeDividesByItsPartOfThePaddedInput) {
  NodeCases cases(19);
  const Attributes attributes = {{"kernel_shape", Ints{3}},
                                 {"strides", Ints{2}},
                                 {"pads", Ints{1, 1}},
                                 {"ceil_mode", number(1)},
                                 {"count_include_pad", number(1)}};
  // The windows are (pad 3 6), (6 9 12) and (12 pad).
  cases.add("AveragePool", {floats({1, 1, 4}, {3, 6, 9, 12})}, attributes, {floats({1, 1, 3}, {3, 9, 6})});
  cases.check();
}

TEST(Windows, TransposedConvolutionsScatterEachInputOverTheirWindow) {
  NodeCases cases(17);
  for (const Sweep& sweep : std::vector<Sweep>{
           {4, 2, 2, 1}, {4, 4, 2, 1, 1, 1}, {5, 3, 3, 2, 2, 0}, {3, 2, 4, 1, 0, 1}, {4, 3, 2, 2, 1, 2}}) {
    const int64_t extra = sweep.stride - 1;
    const int64_t size = (sweep.size - 1) * sweep.stride + sweep.span() - sweep.before - sweep.after + extra;
    const TensorData x = signal(sweep.size);
    const TensorData weights = random_floats({1, 1, sweep.kernel}, 99);
    std::vector<float> y(size, 0.5F);
    for (int64_t input = 0; input < sweep.size; ++input) {
      for (int64_t tap = 0; tap < sweep.kernel; ++tap) {
        const int64_t position = sweep.source(input, tap);
        if (position >= 0 && position < size) y[position] += x.values<float>()[input] * weights.values<float>()[tap];
      }
    }
    cases.add("ConvTranspose", {x, fixed(weights), fixed(list({0.5F}))},
              with(sweep.attributes(), {{"pads", Ints{sweep.before, sweep.after}}, {"output_padding", Ints{extra}}}),
              {floats({1, 1, size}, y)});
  }
  cases.check();
}

}  // namespace
}  // namespace tilesmith::testing
