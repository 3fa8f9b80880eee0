// Named workloads, task files and real input buffers.
#include "tasks/registry.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "compute/dag_json.h"
#include "compute/evaluator.h"
#include "support/models.h"
#include "tasks/input_buffers.h"
#include "tasks/task_file.h"
#include "tasks/workload_text.h"

namespace tilesmith {
namespace {

using testing::floats;
using ::testing::HasSubstr;
using testing::integers;
using testing::mismatch;
using testing::random_floats;
using ::testing::ThrowsMessage;

Dag named(std::string_view call) { return WorkloadRegistry().find(call).dag; }

struct Window {
  int64_t stride = 1, pad = 0, dilation = 1, groups = 1;
  bool transposed = false;
};

// By the definition, on one channels-last image, with weights as [row, column, in, out].
TensorData convolved(const TensorData& image, const TensorData& weights, const Shape& shape, const Window& w) {
  const Shape& in = image.shape();
  const Shape& k = weights.shape();
  const Shape& dense = w.transposed ? in : shape;  // the side that has every position
  const Shape& spread = w.transposed ? shape : in;
  std::vector<float> result(element_count(shape));
  for (int64_t point = 0; point < dense[1] * dense[2]; ++point) {
    for (int64_t tap = 0; tap < k[0] * k[1]; ++tap) {
      const int64_t row = point / dense[2] * w.stride + tap / k[1] * w.dilation - w.pad;
      const int64_t column = point % dense[2] * w.stride + tap % k[1] * w.dilation - w.pad;
      if (row < 0 || row >= spread[1] || column < 0 || column >= spread[2]) continue;
      const int64_t from = w.transposed ? point : row * spread[2] + column;
      const int64_t to = w.transposed ? row * spread[2] + column : point;
      for (int64_t pair = 0; pair < k[2] * k[3]; ++pair) {
        const int64_t filter = pair % k[3];
        const int64_t channel = filter / (k[3] / w.groups) * k[2] + pair / k[3];
        result[to * k[3] + filter] += image.real_at(from * in[3] + channel) * weights.real_at(tap * k[2] * k[3] + pair);
      }
    }
  }
  return floats(shape, result);
}

TEST(NamedWorkloads, EachExampleIsAValidProgramUnderItsOwnName) {
  const WorkloadRegistry registry;
  EXPECT_EQ(registry.named().size(), 13);
  for (const NamedWorkload& workload : registry.named()) {
    const Program program = workload_program(registry.find(workload.example));
    EXPECT_EQ(program.name, workload.example);
    EXPECT_GT(program.tasks.at(0).dag.flops(), 0);
  }
}

TEST(NamedWorkloads, ConvolutionsMatchTheirDefinition) {
  const std::vector<std::tuple<std::string, Shape, Window>> cases{
      {"conv2d(1,6,7,3,4,3,stride=2,pad=1)", {1, 3, 4, 4}, {2, 1}},
      {"group_conv2d(1,5,5,4,6,2,3)", {1, 3, 3, 6}, {.groups = 2}},
      {"depthwise_conv2d(1,5,4,3,3,pad=1)", {1, 5, 4, 3}, {.pad = 1, .groups = 3}},
      {"dilated_conv2d(1,6,6,2,2,3,pad=1)", {1, 4, 4, 2}, {.pad = 1, .dilation = 2}},
      {"conv2d_transpose(1,3,4,2,3,4,stride=2,pad=1)", {1, 6, 8, 3}, {.stride = 2, .pad = 1, .transposed = true}},
      {"conv2d_transpose(1,3,2,2,2,3,stride=2)", {1, 7, 5, 2}, {.stride = 2, .transposed = true}},
      {"conv2d_transpose(1,2,2,2,2,2,stride=3)", {1, 5, 5, 2}, {.stride = 3, .transposed = true}}};
  for (const auto& [call, shape, window] : cases) {
    const Dag dag = named(call);
    const TensorData image = random_floats(dag.tensors[0].shape, 1);
    const TensorData weights = random_floats(dag.tensors[1].shape, 2);
    EXPECT_EQ(mismatch(evaluate(dag, {image, weights})[0], convolved(image, weights, shape, window)), "") << call;
  }
}

TEST(NamedWorkloads, TheOthersGiveValuesWorkedOutByHand) {
  const auto gives = [](std::string_view call, const std::vector<TensorData>& inputs, const TensorData& expected) {
    EXPECT_EQ(mismatch(evaluate(named(call), inputs)[0], expected), "") << call;
  };
  gives("matmul(1,2,2)", {floats({1, 2}, {1, 2}), floats({2, 2}, {3, 4, 5, 6})}, floats({1, 2}, {13, 16}));
  gives("batch_matmul(2,1,1,2)", {floats({2, 1, 2}, {1, 2, 3, 4}), floats({2, 2, 1}, {5, 6, 7, 8})},
        floats({2, 1, 1}, {17, 53}));
  gives("conv1d(1,3,1,1,2)", {floats({1, 3, 1}, {1, 2, 3}), floats({2, 1, 1}, {10, 1})}, floats({1, 2, 1}, {12, 23}));
  gives("conv3d(1,2,1,1,1,1,1)", {floats({1, 2, 1, 1, 1}, {2, 3}), floats({1, 1, 1, 1, 1}, {4})},
        floats({1, 2, 1, 1, 1}, {8, 12}));
  gives("conv_bn_relu(1,1,2,1,1,1)",
        {floats({1, 1, 2, 1}, {1, -1}), floats({1, 1, 1, 1}, {2}), floats({1}, {3}), floats({1}, {1})},
        floats({1, 1, 2, 1}, {7, 0}));
  gives("softmax(1,2)", {floats({1, 2}, {100, 100 + std::log(3.0F)})}, floats({1, 2}, {0.25, 0.75}));
  gives("norm(2,1,2)", {floats({2, 1, 2}, {3, 4, 5, 12})}, floats({2}, {5, 13}));
}

TEST(NamedWorkloads, ASparseProductReadsOnlyItsPatternWhichIsPartOfItsKey) {
  const Dag dag = named("sparse_dense(1,4,8,block_n=2,percent=25)");
  const TensorData starts = dag.tensors[2].table;
  std::vector<float> expected;
  for (int column = 0; column < 4; ++column)
    expected.push_back(starts.real_at(column / 2 * 2) + starts.real_at(column / 2 * 2 + 1));
  EXPECT_EQ(
      evaluate(dag, {floats({1, 8}, {0, 1, 2, 3, 4, 5, 6, 7}), floats({2, 2, 1, 2}, std::vector<float>(8, 1))})[0],
      floats({1, 4}, expected));
  EXPECT_NE(structural_key(named("sparse_dense(8,64,64)")), structural_key(named("sparse_dense(8,64,64,seed=1)")));
}

TEST(Registry, EverySpellingOfACallHasOneName) {
  EXPECT_EQ(WorkloadRegistry().find(" matmul ( 2, k = 4, n=3 , const=B) ").name, "matmul(2,3,4,const=B)");
  EXPECT_NE(structural_key(named("matmul(1,12,4)")), structural_key(named("matmul(11,2,4)")));
  EXPECT_NE(structural_key(named("matmul(2,3,4)")), structural_key(named("matmul(2,3,4,const=B)")));
}

TEST(Registry, ABadKeyIsAClearError) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"matmal(1,2,3)", "there is no workload 'matmal'; there are matmul,"},
      {"matmul(1,2", "is neither a task's key nor a call"},
      {"matmul(1,2)", "k is missing"},
      {"matmul(1,2,3,4)", "too many arguments"},
      {"matmul(1,2,0)", "k is '0'"},
      {"matmul(1,2,5 12)", "k is '5 12'"},
      {"matmul(1,2,3,m=1)", "m is given twice"},
      {"matmul(1,2,3,const=C)", "has no input 'C'"},
      {"conv2d(1,2,2,1,1,5)", "does not fit"},
      {"matmul(1..8,4,4)", "only a model's sizes can vary"},
      {"matmul(1000000,1000000,1)", "the limit is"},
      {std::string(32, 'a'), "no task has the key"}};
  for (const auto& fault : cases) {
    EXPECT_THAT([&] { workload_program(WorkloadRegistry().find(fault.first)); },
                ThrowsMessage<UserError>(HasSubstr(fault.second)));
  }
}

TEST(Registry, AUsersWorkloadCannotTakeAShippedName) {
  WorkloadRegistry registry;
  const auto build = [](const WorkloadArguments& a) {
    return parse_workload("dim n = 1; input X[n]; Y[i] = -X[i]", "", a);
  };
  registry.add_named({"negate", "", "negate(4)", {{"n"}}, build});
  EXPECT_EQ(registry.find("negate(7)").dag.tensors[0].shape, Shape{7});
  EXPECT_THROW(registry.add_named({"matmul", "", "", {}, build}), UserError);
}

TEST(TaskFile, LoadsInAFreshRegistryUnderTheStoredKeys) {
  Task task = workload_program(WorkloadRegistry().find("softmax(2,3)")).tasks[0];
  task.name = "matmul(2,2,2)";  // only a name: it must not replace the named workload
  task.weight = 3;
  task.share = 0.25;
  task.ops = {"Softmax"};
  task.dag.needs_exact_sums = true;
  WorkloadRegistry fresh;
  const Program program = workload_program("loaded", load_task_file("\xEF\xBB\xBF" + task_file_text({task}), fresh));
  EXPECT_EQ(program.tasks.at(0).key, task.key);
  EXPECT_EQ(program.tasks[0].weight, 3);
  EXPECT_EQ(program.tasks[0].runs(), 0.75);
  EXPECT_EQ(program.tasks[0].ops, task.ops);
  EXPECT_TRUE(program.tasks[0].dag.needs_exact_sums);
  EXPECT_EQ(structural_key(fresh.find(task.key).dag), task.key);
  EXPECT_EQ(fresh.find("matmul(2,2,2)").dag.flops(), 16);
}

TEST(TaskFile, AFaultNamesItsTaskAndRegistersNothing) {
  const Task task = workload_program(WorkloadRegistry().find("softmax(2,3)")).tasks[0];
  const nlohmann::json good = nlohmann::json::parse(task_file_text({task}));
  nlohmann::json forged = good["tasks"][0];
  forged["key"] = std::string(32, '0');
  const std::vector<std::pair<nlohmann::json, std::string>> cases{
      {forged, "task 2: its key is 0000"},
      {{{"key", "matmul(1,1,1)"}, {"share", 0}}, "task 2: a share is above 0"},
      {{{"key", "nothing(1)"}}, "task 2: there is no workload 'nothing'"},
      {{{"key", "matmul(1,1,1)"}, {"weight", 1.5}}, "task 2: a weight is a whole number"}};
  for (const auto& fault : cases) {
    nlohmann::json file = good;
    file["tasks"].push_back(fault.first);
    WorkloadRegistry registry;
    EXPECT_THAT([&] { load_task_file(file.dump(), registry); }, ThrowsMessage<UserError>(HasSubstr(fault.second)));
    EXPECT_THROW(registry.find(task.key), UserError);
  }
}

TEST(InputBuffers, AreStoredWithTheTaskButLeaveItsKeyAlone) {
  Program program =
      workload_program(parse_workload("input T[9, 2]; input int64 rows[3]; Y[i, j] = T[rows[i], j]", "w"));
  EXPECT_FALSE(has_buffers(program.tasks[0].dag));
  EXPECT_THROW(carry_inputs(program, {{"rows", integers({1, 2})}}), UserError);
  carry_inputs(program, {{"rows", integers({8, 0, 5})}});

  WorkloadRegistry registry;
  const Dag loaded = load_task_file(task_file_text(program.tasks), registry).at(0).dag;
  EXPECT_EQ(loaded.tensors[1].table, integers({8, 0, 5}));
  EXPECT_EQ(loaded.tensors[0].table.size(), 0);
  EXPECT_EQ(structural_key(loaded), program.tasks[0].key);
  EXPECT_FALSE(has_buffers(without_buffers(loaded)));
}

}  // namespace
}  // namespace tilesmith
