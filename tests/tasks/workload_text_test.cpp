#include "tasks/workload_text.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "compute/dag_json.h"
#include "compute/evaluator.h"
#include "support/models.h"
#include "tasks/registry.h"

namespace tilesmith {
namespace {

using testing::floats;
using ::testing::HasSubstr;
using testing::integers;

constexpr std::string_view kProduct = "input A[2, 3]\ninput B[3, 4]\nC[i, j] = sum(k) A[i, k] * B[k, j]\n";

std::string key_of(std::string_view text) { return structural_key(parse_workload(text, "w").dag); }

TensorData result_of(const std::string& text, const std::vector<TensorData>& inputs) {
  return evaluate(parse_workload(text, "w").dag, inputs).back();
}

TEST(WorkloadText, AProductIsTheSameTaskAsTheNamedOne) {
  EXPECT_EQ(key_of(kProduct), structural_key(WorkloadRegistry().find("matmul(2,4,3)").dag));
  EXPECT_EQ(parse_workload(kProduct, "folder/my product.workload").name, "my product");
}

TEST(WorkloadText, EveryWayOfSavingATextReadsTheSame) {
  for (const std::string_view text :
       {"\xEF\xBB\xBFinput A[2, 3]\r\ninput B[3, 4]\r\n\r\nC[i, j] = sum(k) A[i, k] * B[k, j]\r\n",
        "input A[2, 3]\rinput B[3, 4]\rC[i, j] = sum(k) A[i, k] * B[k, j]",
        "input A[2,3]; input float32 B[3,4,]; C[i,j]=sum(k)A[i,k]*B[k,j]",
        "# caf\xC3\xA9\n\tinput\u00A0A[2, 3]  # left\ninput B[3,\n  4]\nC[i, j] = sum(k) (A[i, k] *\n B[k, j])  \n\n",
        "dim n = 3\ninput A[n - 1, n]\ninput B[n, 2 * (n - 1)]\nC[i < 2, j] = sum(k < n) A[i, k] * B[k, j]"}) {
    EXPECT_EQ(key_of(text), key_of(kProduct)) << text;
  }
}

TEST(WorkloadText, FormulasComputeWhatTheySay) {
  const TensorData x = floats({4}, {1, -2, 3, 4});
  const auto of = [&](const std::string& formula) { return result_of("input X[4]\n" + formula, {x}); };
  EXPECT_EQ(of("Y[i] = 1 - X[i] * 2 - 3 / 2"), floats({4}, {-2.5, 3.5, -6.5, -8.5}));
  EXPECT_EQ(of("Y[i] = max(X[i], 0) + -abs(X[i]) * 1e1"), floats({4}, {-9, -20, -27, -36}));
  EXPECT_EQ(of("Y[i] = select(X[i] > 1, 5, X[i])"), floats({4}, {1, -2, 5, 5}));
  EXPECT_EQ(of("Y[i] = select(X[i] != 3, float32(i >= 1), 7)"), floats({4}, {0, 1, 7, 1}));
  EXPECT_EQ(of("Y[i] = X[3 - i]"), floats({4}, {4, 3, -2, 1}));
  EXPECT_EQ(of("Y[i < 6] = X[i / 2]"), floats({6}, {1, 1, -2, -2, 3, 3}));
  EXPECT_EQ(of("Y[i < 3] = max(i, 1) - 1"), integers({0, 0, 1}));
  EXPECT_EQ(of("p = product(k) X[k]\nm = min(k) X[k]\nY[i] = X[i] + p * m"), floats({4}, {49, 46, 51, 52}));
  EXPECT_EQ(of("Y[i] = max(r < 2) X[2 * i + r]"), floats({2}, {1, 4}));
  EXPECT_EQ(of("Y[i < 4] = pad(X[i + 1], 9)"), floats({4}, {-2, 3, 4, 9}));
}

TEST(WorkloadText, AWindowsExtentIsInferredOrPadded) {
  const std::vector<TensorData> inputs{floats({4}, {1, 2, 3, 4}), floats({3}, {100, 10, 1})};
  const std::string head = "input X[4]\nconst W[3]\n";
  EXPECT_EQ(result_of(head + "Y[i] = sum(r) X[i + r] * W[r]", inputs), floats({2}, {123, 234}));
  EXPECT_EQ(result_of(head + "Y[i < 4] = sum(r) pad(X[i + r - 1], 0) * W[r]", inputs),
            floats({4}, {12, 123, 234, 340}));
}

TEST(WorkloadText, ALoadedIndexStaysInsideItsTensor) {
  EXPECT_EQ(result_of("input T[3]\ninput int64 rows[4]\nY[i] = T[rows[i]]",
                      {floats({3}, {5, 6, 7}), integers({2, 0, 99, -4})}),
            floats({4}, {7, 5, 7, 5}));
}

TEST(WorkloadText, OutputsAreWhatNothingReadsOrWhatIsNamed) {
  const std::string text = "input X[2]\nA[i] = X[i] + 1\nB[i] = A[i] * 2\n";
  const std::vector<TensorData> inputs{floats({2}, {1, 2})};
  EXPECT_THAT(evaluate(parse_workload(text, "w").dag, inputs), ::testing::ElementsAre(floats({2}, {4, 6})));
  EXPECT_THAT(evaluate(parse_workload(text + "output A", "w").dag, inputs),
              ::testing::ElementsAre(floats({2}, {2, 3}), floats({2}, {4, 6})));
}

TEST(WorkloadText, DimsCanBeOverriddenButNotInvented) {
  const std::string text = "dim n = 2\ndim m = 2 * n\ninput X[m]\nY[i] = X[i]";
  EXPECT_EQ(parse_workload(text, "w", {{"n", 5}}).dag.tensors.back().shape, Shape{10});
  EXPECT_THAT([&] { parse_workload(text, "w", {{"batch", 1}}); },
              ::testing::ThrowsMessage<UserError>(HasSubstr("no dim 'batch'")));
}

TEST(WorkloadText, FaultsHaveALineAndAColumn) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"Y[i] = Z[i]", "w:3:8: Z is not defined"},
      {"Y[i] = X[i, i]", "w:3:8: X takes 1 indices, not 2"},
      {"Y[i] = X[i] + V[i]", "w:3:17: i runs over 5 here, but over 4 before"},
      {"Y[i] = X[i] * V[k]", "w:3:17: k is not an axis"},
      {"Y[i, j] = X[i]", "w:3:6: nothing gives the extent of j"},
      {"Y[i < 4] = X[i + 1]", "w:3:16: this index runs from 1 to 4"},
      {"Y[i] = X[i] + i", "w:3:13: + does not take float32 and int64"},
      {"Y[i] = X[X[i]]", "w:3:10: an index is a whole number"},
      {"Y[i] = relu(X[i])", "w:3:8: there is no function relu"},
      {"Y[i] = exp(X[i], 2)", "w:3:8: exp takes 1 values, not 2"},
      {"Y[i] = pad(-X[i], 0)", "w:3:8: write pad("},
      {"Y = 2 * sum(k) X[k]", "w:3:16: found 'X', but expected an operator"},
      {"Y[i] = (X[i]\nZ[i] = Y[i]", "w:3:8: this '(' is never closed"},
      {"Y[i] = X[i] +", "w:3:14: the line ends"},
      {"Y[i] = X[i] * 1.2.3", "w:3:15: 1.2.3 is not a number"},
      {"Y[i] = X[i] \xC3\x97 2", "w:3:13: outside comments, write only ASCII"},
      {"X[i] = V[i]", "w:3:1: X is defined already"},
      {"input half Z[2]", "w:3:7: the types are"},
      {"input Z[0]", "w:3:9: a size is a whole number"},
      {"input Z[n]", "w:3:9: n has no size"},
      {"input Z[99999, 99999]", "w:3:7: a tensor has at most"},
      {"output X", "w:3:8: no formula above defines X"},
      {"", "w:1:1: there is no formula"},
      {"Y = " + std::string(100, '(') + "1" + std::string(100, ')'), "nesting is at most 64 deep"},
      {"Y = 1" + std::string(100'000, '-') + "1", "a line has at most"}};
  for (const auto& fault : cases) {
    EXPECT_THAT([&] { parse_workload("input X[4]\r\ninput V[5]\n" + fault.first, "w"); },
                ::testing::ThrowsMessage<WorkloadTextError>(HasSubstr(fault.second)));
  }
}

}  // namespace
}  // namespace tilesmith
