// Random chains of operators whose shapes come from each other's sizes. Most work at some sizes only.
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "onnx/varying_fixture.h"

namespace tilesmith {
namespace {

using namespace testing;

// Every tensor has two dimensions.
class RandomShapes {
 public:
  explicit RandomShapes(int seed) : random_(seed) {
    tensors_ = {input(model, "a", {"m", "n"}), input(model, "b", {"n", "2"}), model.weights({3, 2})};
    for (int64_t steps = 2 + below(3); steps > 0; --steps)
      tensors_.push_back(step(tensors_[below(2) == 0 ? tensors_.size() - 1 : below(std::ssize(tensors_))]));
    model.output(tensors_.back());
    model.output(model.node("Neg", {tensors_[tensors_.size() - 2]}));
  }

  ModelBuilder model;

 private:
  int64_t below(int64_t end) { return static_cast<int64_t>(random_() % end); }
  std::string tensor() { return tensors_[below(std::ssize(tensors_))]; }

  std::string size(int depth = 1) {
    if (below(3) == 0) return list(model, {below(5) - 1});
    if (depth == 0 || below(2) == 0) {
      const std::string of = tensor();
      return size_of(model, of, below(2));
    }
    const char* op = std::vector{"Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"}[below(7)];
    return model.node(op, {size(depth - 1), size(0)});
  }

  std::string shape() { return model.node("Concat", {size(), size()}, {{"axis", int64_t{0}}}); }

  std::string step(const std::string& x) {
    const int64_t axis = below(2);
    switch (below(10)) {
      case 0: return model.node("Add", {x, tensor()});
      case 1: return model.node("Concat", {x, tensor()}, {{"axis", axis}});
      case 2: return model.node("Transpose", {x});
      case 3: return model.node("Expand", {x, shape()});
      case 4: return model.node("Reshape", {x, shape()});
      case 5:
        return model.node("Reshape", {x, model.node("Concat", {list(model, {-1}), size()}, {{"axis", int64_t{0}}})});
      case 6: return model.node("ReduceSum", {x, list(model, {axis})});
      case 7: return model.node("MatMul", {x, tensor()});
      default:
        return model.node("Slice", {x, size(), below(2) == 0 ? size() : list(model, {INT64_MAX}), list(model, {axis}),
                                    list(model, {Shape{1, 1, 2, -1}[below(4)]})});
    }
  }

  std::mt19937 random_;
  std::vector<std::string> tensors_;
};

TEST(RandomShapes, TheyAreRightOrRefusedAsAtEachFixedSize) {
  constexpr int kModels = 100;
  constexpr int64_t kHigh = 4;
  int working = 0;
  for (int seed = 0; seed < kModels; ++seed) {
    SCOPED_TRACE(seed);
    const RandomShapes random(seed);
    const int64_t low = seed % 2;
    const Ranges ranges = {{"m", {low, kHigh}}, {"n", {low, kHigh}}};
    if (refusal(random.model, {.dim_ranges = ranges}) == "0") {
      expect_right_throughout(random.model, ranges);
      ++working;
      continue;
    }
    for (int64_t m = low; m <= kHigh; ++m) {
      for (int64_t n = low; n <= kHigh; ++n) {
        EXPECT_NE(refusal(random.model, {.dims = {{"m", m}, {"n", n}}}), "0")
            << m << ", " << n << ": " << refusal(random.model, {.dim_ranges = ranges});
      }
    }
  }
  EXPECT_GT(working, kModels / 2);
}

}  // namespace
}  // namespace tilesmith
