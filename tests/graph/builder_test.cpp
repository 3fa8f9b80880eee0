#include "graph/builder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "support/models.h"

namespace tilesmith {
namespace {

using testing::floats;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Builder : public ::testing::Test {
 protected:
  Array given(Dims shape) { return builder.add({"input", DType::Float32, std::move(shape), flow::Given{}}); }

  Dataflow flow;
  FlowBuilder builder{flow};
};

TEST_F(Builder, WhatDependsOnlyOnConstantsIsAConstant) {
  const Array a = builder.constant(floats({2, 3}, {1, 2, 3, 4, 5, 6}));
  const Array joined = builder.concat({builder.transpose(a, {1, 0}), builder.reshape(a, {3, 2})}, 1);
  EXPECT_EQ(builder.known(joined), floats({3, 4}, {1, 4, 1, 2, 2, 5, 3, 4, 3, 6, 5, 6}));
  EXPECT_EQ(builder.known(builder.reduce("sum", builder.slice(joined, 1, 3, 2, -2), {0}, Op::Add)),
            floats({1, 2}, {12, 15}));
  EXPECT_FALSE(builder.known(builder.apply(Op::Add, {a, given({3})})));
}

TEST_F(Builder, LargeWeightsAreNotReadUntilTheyAreUsed) {
  int reads = 0;
  const Array weights = builder.deferred_constant(DType::Float32, {100, 100}, [&] {
    ++reads;
    return floats({100, 100}, std::vector<float>(10000, 3));
  });
  const Array scaled = builder.apply(Op::Mul, {builder.transpose(weights, {1, 0}), builder.scalar(DType::Float32, 2)});
  EXPECT_EQ(reads, 0);
  EXPECT_EQ(builder.known(scaled), floats({100, 100}, std::vector<float>(10000, 6)));
  EXPECT_EQ(reads, 1);
}

TEST_F(Builder, ALadderOfLargeConstantsIsNotRecomputedAtEveryRung) {
  Array x = builder.filled(floats({}, {1}), {5000});
  for (int i = 0; i < 60; ++i) x = builder.apply(Op::Add, {x, builder.apply(Op::Abs, {x})});
  EXPECT_EQ(builder.known(x), floats({5000}, std::vector<float>(5000, 0x1p60F)));
}

TEST_F(Builder, ViewsThatCancelLeaveTheTensorItself) {
  const Array x = given({2, 1, 3, 4});
  EXPECT_EQ(builder.transpose(builder.transpose(x, {0, 2, 3, 1}), {0, 3, 1, 2}).id, x.id);
  EXPECT_EQ(builder.reshape(builder.reshape(x, {24}), x.shape).id, x.id);
  EXPECT_EQ(builder.concat({given({2, 0, 3, 4}), x}, 1).id, x.id);
  EXPECT_NE(builder.slice(x, 3, 0, 2).id, x.id);
}

TEST_F(Builder, AReductionOverNothingIsItsIdentity) {
  EXPECT_EQ(builder.known(builder.reduce("product", given({2, 0}), {1}, Op::Mul)), floats({2, 1}, {1, 1}));
}

TEST_F(Builder, TensorsPastTheLimitsAreRefusedBeforeTheyAreMade) {
  const TensorData one = floats({}, {1});
  EXPECT_TRUE(builder.is_constant(builder.filled(one, {kMaxTensorBytes / 4})));
  EXPECT_THAT([&] { builder.filled(one, {kMaxTensorBytes / 4 + 1}); }, ThrowsMessage<UserError>(HasSubstr("8 GiB")));
  EXPECT_THAT([&] { builder.filled(one, {0, 1LL << 40, 1LL << 40}); },
              ThrowsMessage<UserError>(HasSubstr("overflows")));
  EXPECT_THAT([&] { given(Dims(kMaxRank + 1, 1)); }, ThrowsMessage<UserError>(HasSubstr("17 dimensions")));
}

}  // namespace
}  // namespace tilesmith
