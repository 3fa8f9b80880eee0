// The reference evaluator against values worked by hand, the verifier, and the stored form of a DAG.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "compiler/harness.h"
#include "compute/dag_json.h"
#include "compute/evaluator.h"
#include "compute/printer.h"

namespace tilesmith::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TensorData floats(Shape shape, const std::vector<float>& values) {
  return TensorData::of(DType::Float32, std::move(shape), values);
}

std::vector<float> first_output(const char* workload, const std::vector<TensorData>& inputs) {
  const TensorData output = evaluate(dag_of(workload), inputs).at(0);
  return {output.values<float>().begin(), output.values<float>().end()};
}

TEST(Evaluator, MultipliesMatrices) {
  EXPECT_THAT(
      first_output("matmul(2,2,3)", {floats({2, 3}, {1, 2, 3, 4, 5, 6}), floats({3, 2}, {7, 8, 9, 10, 11, 12})}),
      ElementsAre(58, 64, 139, 154));
}

TEST(Evaluator, FillsWhereAGuardFails) {
  EXPECT_THAT(first_output("input X[3]\nY[i < 3] = sum(r < 3) pad(X[i + r - 1], 10)", {floats({3}, {1, 2, 4})}),
              ElementsAre(13, 7, 16));
}

TEST(Evaluator, ClampsALoadedIndex) {
  const TensorData indices = TensorData::of(DType::Int64, {3}, std::vector<int64_t>{-5, 1, 99});
  EXPECT_THAT(first_output("input X[3]\ninput int64 I[3]\nY[i] = X[I[i]]", {floats({3}, {1, 2, 4}), indices}),
              ElementsAre(1, 2, 4));
}

TEST(Evaluator, SampledPointsAgreeWithTheWholeAndHoldTheCorners) {
  const Dag dag = dag_of("conv_bn_relu(1,6,7,3,5,3,pad=1)");
  const std::vector<TensorData> inputs = whole_inputs(dag, 1);
  const TensorData whole = evaluate(dag, inputs).at(0);
  std::vector<const void*> pointers;
  for (const TensorData& input : inputs) pointers.push_back(input.bytes().data());
  std::vector<int64_t> offsets;
  for (const OutputSample& sample : sample_outputs(dag, pointers, 20, 7)) {
    EXPECT_EQ(sample.value.real, whole.real_at(offsets.emplace_back(sample.offset)));
  }
  EXPECT_THAT(offsets, testing::IsSupersetOf<int64_t>({0, whole.size() - 1}));
}

TEST(Verifier, RefusesAnIndexThatLeavesItsDimensionAndAReadBeforeAWrite) {
  const Dag sound = dag_of("input X[4]\nA[i] = X[i] + 1\nY[i] = A[i] * 2");
  EXPECT_FALSE(verify(sound));
  Dag astray = sound;
  astray.stages[0].body = astray.load(TensorId(0), {Affine::variable(0) + 1});
  EXPECT_THAT(verify(astray)->reason, HasSubstr("reaches 1 to 4"));
  Dag swapped = sound;
  std::swap(swapped.stages[0], swapped.stages[1]);
  EXPECT_TRUE(verify(swapped));
}

TEST(DagJson, ARoundTripLosesNothing) {
  for (const char* workload :
       {"conv2d_transpose(1,4,4,3,2,4,stride=2,pad=1,const=W)", "softmax(3,5)", "sparse_dense(2,32,8)"}) {
    const Dag dag = dag_of(workload);
    const Dag read = dag_from_json(nlohmann::json::parse(dag_to_json(dag).dump()));
    EXPECT_EQ(to_text(read), to_text(dag));
    EXPECT_EQ(evaluate(read, whole_inputs(dag, 2)), evaluate(dag, whole_inputs(dag, 2)));
  }
}

TEST(StructuralKey, IgnoresNamesAndNothingElse) {
  const auto key = [](const char* workload) { return structural_key(dag_of(workload)); };
  EXPECT_EQ(key("input A[1, 12]\nB[i, j] = A[i, j] + 1"), key("input P[1, 12]\nQ[u, v] = P[u, v] + 1"));
  for (const char* other : {"input A[11, 2]\nB[i, j] = A[i, j] + 1", "const A[1, 12]\nB[i, j] = A[i, j] + 1",
                            "input A[1, 12]\nB[i, j] = A[i, j] + 2", "input int32 A[1, 12]\nB[i, j] = A[i, j] + 1"}) {
    EXPECT_NE(key(other), key("input A[1, 12]\nB[i, j] = A[i, j] + 1")) << other;
  }
}

}  // namespace
}  // namespace tilesmith::test
