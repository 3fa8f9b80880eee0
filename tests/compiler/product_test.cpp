// Which stages are products, of what, and along which axes.
#include "compute/product.h"

#include <gmock/gmock.h>

#include "compiler/harness.h"
#include "schedule/winograd.h"
#include "search/stage_profile.h"

namespace tilesmith::test {
namespace {

using testing::ElementsAre;

const std::string kOperands =
    "input A[4, 6, 8]\ninput uint8 U[4, 6, 8]\nconst B[4, 8, 32]\nconst int8 Q[4, 8, 32]\n"
    "const int8 zero[32]\nconst scale[32]\n";

Dag formula(const std::string& right_side) { return dag_of(kOperands + "C[b, i, j] = " + right_side); }

std::string name_read(const Dag& dag, const Factor& factor) { return dag.tensor(factor.load()->access.tensor).name; }

TEST(Product, GivesTheOperandsAndTheRoleOfEachAxis) {
  const Dag dag = dag_of(kOperands + "C[b, i, r < 3, j] = sum(k) A[b, i, k] * B[b, k, j]");
  const std::optional<Product> product = match_product(dag.stages[0]);
  ASSERT_TRUE(product && product->has_plain_operands());
  EXPECT_EQ(name_read(dag, product->factors[0]), "A");
  EXPECT_EQ(name_read(dag, product->factors[1]), "B");
  EXPECT_THAT(product->roles(dag.stages[0]),
              ElementsAre(AxisRole::Batch, AxisRole::Row, AxisRole::Repeat, AxisRole::Column, AxisRole::Summed));
}

TEST(Product, AnOperandDoesNotMoveAlongAStrideOfZero) {
  Dag dag = formula("sum(k) A[b, i, k] * B[b, k, j]");
  const Product product = match_product(dag.stages[0]).value();
  dag.tensors[product.factors[1].load()->access.tensor.index()].strides[0] = 0;
  EXPECT_EQ(product.roles(dag.stages[0])[0], AxisRole::Batch);
  EXPECT_EQ(product.roles(dag.stages[0], &dag)[0], AxisRole::Row);
}

TEST(Product, SeesThroughCastsZeroPointsAndScales) {
  const Dag dag = formula("sum(k) (0.5 * float32(U[b, i, k])) * ((float32(Q[b, k, j]) - float32(zero[j])) * scale[j])");
  const Product product = match_product(dag.stages[0]).value();
  ASSERT_TRUE(product.has_two_operands());
  EXPECT_FALSE(product.has_plain_operands());
  EXPECT_EQ(product.dtype, DType::Float32);
  const auto& [input, weights] = product.factors;
  EXPECT_EQ(input.stored_type(), DType::UInt8);
  EXPECT_EQ(input.scales.size(), 1);
  EXPECT_EQ(name_read(dag, weights), "Q");
  EXPECT_EQ(weights.stored_type(), DType::Int8);
  EXPECT_EQ(weights.scales.size(), 1);
  EXPECT_EQ(weights.zero_points.size(), 1);

  // So the rules tile it as they do any product.
  const StageProfile profile(initial_state(dag), StageId(0));
  ASSERT_GE(profile.panels, 0);
  EXPECT_EQ(dag.tensor(profile.body[profile.panels].access.tensor).name, "Q");
  EXPECT_EQ(dag.tensor(profile.body[profile.other].access.tensor).name, "U");
  EXPECT_THAT(profile.batch, ElementsAre(0));
  EXPECT_THAT(profile.rows, ElementsAre(1));
  EXPECT_THAT(profile.columns, ElementsAre(2));
}

TEST(Product, AnIntegerSumHasItsOwnType) {
  const Dag dag = formula("sum(k) int32(U[b, i, k]) * int32(Q[b, k, j])");
  const Product product = match_product(dag.stages[0]).value();
  EXPECT_TRUE(product.has_two_operands());
  EXPECT_EQ(product.dtype, DType::Int32);
}

TEST(Product, AnyOtherFormulaIsAFactorButNoOperand) {
  for (const char* text : {"sum(k) exp(A[b, i, k]) * B[b, k, j]", "sum(k) (A[b, i, k] * 2) * B[b, k, j]",
                           "sum(k) (float32(U[b, i, k]) * B[b, k, j]) * scale[j]"}) {
    const Dag dag = formula(text);
    const Product product = match_product(dag.stages[0]).value();
    EXPECT_EQ(product.factors[0].load(), nullptr) << text;
    EXPECT_FALSE(product.has_two_operands()) << text;
  }
}

TEST(Product, NeedsASumOfAMultiplication) {
  for (const char* text :
       {"max(k) A[b, i, k] * B[b, k, j]", "sum(k) A[b, i, k] + B[b, k, j]", "A[b, i, 0] * B[b, 0, j]"}) {
    EXPECT_FALSE(match_product(formula(text).stages[0])) << text;
  }
}

TEST(Product, WinogradLeavesConvertedWeightsAlone) {
  const std::string start =
      "input X[20, 8]\nconst W[3, 8, 8]\nconst int8 Q[3, 8, 8]\nY[w < 18, f] = sum(r, c) X[w + r, c] * ";
  EXPECT_EQ(winograd_windows(initial_state(dag_of(start + "W[r, c, f]")), StageId(0)).size(), 1);
  EXPECT_EQ(winograd_windows(initial_state(dag_of(start + "float32(Q[r, c, f])")), StageId(0)).size(), 0);
}

}  // namespace
}  // namespace tilesmith::test
