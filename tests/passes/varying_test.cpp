// What a model whose sizes vary becomes: its cases, regimes, shares and states.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <vector>

#include "compute/varying.h"
#include "sized_runs.h"
#include "tasks/exposed.h"
#include "tasks/input_buffers.h"
#include "tasks/sized_program.h"

namespace tilesmith {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::Instance;
using testing::integers;
using testing::mismatch;
using testing::ModelBuilder;
using testing::random_floats;
using testing::sliced;
using testing::symbolic_input;
using Ints = std::vector<int64_t>;
using Names = std::vector<std::string>;

std::string reshape(ModelBuilder& model, const std::string& x, const Shape& shape) {
  return model.node("Reshape", {x, model.constant(integers(shape))});
}

std::string transpose(ModelBuilder& model, const std::string& x, const Ints& order) {
  return model.node("Transpose", {x}, {{"perm", order}});
}

std::vector<TensorData> run_fixed(const ModelBuilder& model, const std::map<std::string, int64_t>& dims,
                                  const std::vector<TensorData>& inputs) {
  return testing::evaluate_program(extract_program(model.import({.dims = dims}), {.fuse = false}), inputs);
}

// For each call, the nodes that it computes.
std::vector<Names> call_ops(const Program& program) {
  std::vector<Names> ops;
  for (const Call& call : program.calls) ops.push_back(program.task(call.task).ops);
  return ops;
}

// A product with weights, and then a softmax.
Program projection(Interval rows, Ints typical) {
  ModelBuilder model;
  const std::string x = symbolic_input(model, "x", {"rows", "256"});
  model.output(model.node("Softmax", {model.node("MatMul", {x, model.weights({256, 256})})}));
  return extract_program(model.import({.dim_ranges = {{"rows", rows}}, .typical = {{"rows", std::move(typical)}}}));
}

const Task& first_task_at(const Program& program, const SizeValues& sizes) {
  return program.task(program_at(program, sizes).program.calls.at(0).task);
}

TEST(VaryingSizes, AnEncoderFusesAsItDoesAtOneSize) {
  ModelBuilder model;
  const std::string x = symbolic_input(model, "x", {"batch", "length", "32"});
  const auto heads = [&](const Ints& order) {
    const std::string sums =
        model.node("Add", {model.node("MatMul", {x, model.weights({32, 32})}), model.weights({32})});
    return transpose(model, reshape(model, sums, {0, 0, 4, 8}), order);
  };
  const std::string query = heads({0, 2, 1, 3}), keys = heads({0, 2, 3, 1}), values = heads({0, 2, 1, 3});
  const std::string scores = model.node("Div", {model.node("MatMul", {query, keys}), model.weights({}, 2, 3)});
  const std::string mixed = model.node("MatMul", {model.node("Softmax", {scores}), values});
  const std::string rows = reshape(model, transpose(model, mixed, {0, 2, 1, 3}), {0, 0, 32});
  const std::string sum = model.node("Add", {model.node("MatMul", {rows, model.weights({32, 32})}), x});
  model.output(model.node("LayerNormalization", {sum, model.weights({32}), model.weights({32})}));

  const Program fixed = extract_program(model.import({.dims = {{"batch", 2}, {"length", 19}}}));
  const Program program = extract_program(model.import({.dim_ranges = {{"batch", {1, 4}}, {"length", {1, 64}}}}));
  EXPECT_EQ(fixed.calls.size(), 4);
  EXPECT_EQ(call_ops(program_at(program, SizeValues{2, 19}).program), call_ops(fixed));
}

TEST(VaryingSizes, AGroupNormOfAnImageOfAnySizeCopiesNothing) {
  ModelBuilder model;
  const std::string x = symbolic_input(model, "x", {"1", "8", "height", "width"});
  const std::string image = model.node("Conv", {x, model.weights({8, 8, 1, 1})});
  const std::string normal =
      model.node("InstanceNormalization", {reshape(model, image, {0, 2, -1}), model.weights({2}), model.weights({2})});
  const std::string back = model.node("Reshape", {normal, model.node("Shape", {image})});
  model.output(model.node("GlobalMaxPool", {model.node("Conv", {back, model.weights({8, 8, 1, 1})})}));
  const Program program = extract_program(model.import({.dim_ranges = {{"height", {2, 9}}, {"width", {2, 9}}}}));
  for (const Task& task : program.tasks) EXPECT_FALSE(task.name.starts_with("copy")) << task.name;
  const TensorData input = random_floats({1, 8, 5, 3}, 1);
  EXPECT_EQ(mismatch(Instance(program).run({input})[0], run_fixed(model, {{"height", 5}, {"width", 3}}, {input})[0]),
            "");
}

TEST(VaryingSizes, ALengthThatVariesDoesNotGoInnermostInThePlaceOfAFixedSize) {
  ModelBuilder model;
  const std::string angles = transpose(model, symbolic_input(model, "x", {"16", "length"}), {1, 0});
  const std::string table = model.node("Cos", {model.node("Concat", {angles, angles}, {{"axis", int64_t{1}}})});
  for (const char* name : {"query", "keys"}) {
    model.output(model.node("Mul", {symbolic_input(model, name, {"3", "length", "32"}), table}));
  }
  const Program program = extract_program(model.import({.dim_ranges = {{"length", {1, 9}}}}));
  EXPECT_EQ(program.calls.size(), 3);
  for (const Tensor& tensor : program.task(program.calls.back().task).dag.tensors) EXPECT_EQ(tensor.steps().back(), 1);
}

TEST(VaryingSizes, AnIncompleteModelGivesTheTasksThatAreKnown) {
  ModelBuilder model;
  const std::string x = symbolic_input(model, "x", {"n", "8"});
  model.output(model.node("NoSuchOperator", {model.node("MatMul", {x, model.weights({8, 8})})}));
  const Program program = extract_program(model.import({.dim_ranges = {{"n", {0, 9}}}}));
  EXPECT_THAT(call_ops(program), ElementsAre(Names{"MatMul"}));
}

TEST(VaryingSizes, ACarriedInputRepeatsToFillATasksOwnSizes) {
  ModelBuilder model;
  model.output(model.node("Gather", {model.weights({9, 4}), symbolic_input(model, "at", {"count"}, DType::Int64)}));
  Program program = extract_program(model.import({.dim_ranges = {{"count", {1, 6}}}, .typical = {{"count", {5}}}}));
  EXPECT_THROW(carry_inputs(program, {{"at", integers(Ints(7))}}), UserError);
  carry_inputs(program, {{"at", integers({8, 3})}});
  const std::vector<Tensor>& tensors = program.tasks.at(0).dag.tensors;
  EXPECT_EQ(std::ranges::find(tensors, Role::Input, &Tensor::role)->table, integers({8, 3, 8, 3, 8}));
}

TEST(VaryingSizes, AFlatRowOfAnyLengthIsItsOwnMean) {
  ModelBuilder model;
  const std::string x = symbolic_input(model, "x", {"1", "length"});
  model.output(model.node("Sub", {x, model.node("ReduceMean", {x}, {{"axes", Ints{1}}})}));
  Instance instance(extract_program(model.import({.dim_ranges = {{"length", {1, 100}}}})));
  for (int64_t length = 1; length <= 100; ++length) {
    const std::vector<TensorData> outputs = instance.run({testing::floats({1, length}, std::vector(length, 1000.1F))});
    EXPECT_THAT(std::vector(outputs[0].values<float>().begin(), outputs[0].values<float>().end()), Each(0)) << length;
  }
}

TEST(VaryingSizes, AnIndexCheckFollowsTheRun) {
  ModelBuilder model;
  const std::string table = symbolic_input(model, "table", {"rows", "4"});
  model.output(model.node("Gather", {table, symbolic_input(model, "at", {"count"}, DType::Int64)}));
  const Program program = extract_program(model.import({.dim_ranges = {{"rows", {1, 9}}, {"count", {1, 9}}}}));
  const Program run = program_at(program, *sizes_of_inputs(program, {{5, 4}, {3}})).program;
  const IndexCheck& indices = run.calls.at(0).checks.at(0);
  EXPECT_EQ(indices.shape, Shape{3});
  EXPECT_EQ(indices.allowed, (Interval{-5, 4}));
}

TEST(VaryingSizes, InputsThatFitNoRunAreRefusedWithTheCause) {
  ModelBuilder model;
  model.output(model.node("Add", {symbolic_input(model, "a", {"n", "2"}), symbolic_input(model, "b", {"n", "2"})}));
  const Program program = extract_program(model.import({.dim_ranges = {{"n", {1, 9}}}}));
  EXPECT_THAT(*sizes_of_inputs(program, {{7, 2}, {7, 2}}), ElementsAre(7));
  EXPECT_THAT(sizes_of_inputs(program, {{7, 2}, {6, 2}}).reason(), HasSubstr("the input 'b' is n x 2 with n=7"));
  EXPECT_THAT(sizes_of_inputs(program, {{7}, {7, 2}}).reason(), HasSubstr("the input 'a'"));
  EXPECT_EQ(sizes_of_inputs(program, {{10, 2}, {10, 2}}).reason(), "n=10 is outside its range, 1..9");
}

TEST(VaryingSizes, AnInnerValueIsExposedAtTheSizesOfARun) {
  ModelBuilder model;
  const std::string x = symbolic_input(model, "x", {"n", "3"});
  model.node("Neg", {x}, {"inner"}, {});
  model.output(model.node("Relu", {"inner"}));
  const ExposedProgram exposed =
      extract_exposed(model.import({.dim_ranges = {{"n", {0, 9}}}}), {.fuse = false}, {"inner"}, SizeValues{2});
  const std::vector<TensorData> outputs = Instance(exposed.program).run({testing::floats({2, 3}, {1, 2, 3, 4, 5, 6})});
  EXPECT_EQ(mismatch(exposed.values_in(outputs).at("inner"), testing::floats({2, 3}, {-1, -2, -3, -4, -5, -6})), "");
}

TEST(TypicalRuns, MoveToTheNearestSizesThatTheModelTakes) {
  ModelBuilder model;
  model.output(model.node("Relu", {reshape(model, symbolic_input(model, "x", {"n"}), {-1, 32})}));
  const Program program =
      extract_program(model.import({.dim_ranges = {{"n", {1, 1000}}}, .typical = {{"n", {1, 30, 100, 1000}}}}));
  EXPECT_THAT(program.typical, ElementsAre(SizeValues{32}, SizeValues{96}, SizeValues{992}));
  EXPECT_THAT(case_at(program, SizeValues{33}).reason(), HasSubstr("Reshape"));
}

TEST(TypicalRuns, AreAFewDozenWithBothEnds) {
  ModelBuilder model;
  model.output(model.node("Relu", {symbolic_input(model, "x", {"a", "b", "c"})}));
  ImportOptions options;
  for (const char* name : {"a", "b", "c"}) {
    options.dim_ranges[name] = {1, 6};
    options.typical[name] = {1, 2, 3, 4, 5, 6};
  }
  const Program program = extract_program(model.import(options));
  EXPECT_EQ(program.typical.size(), 48);
  EXPECT_THAT(program.typical.front(), Each(1));
  EXPECT_THAT(program.typical.back(), Each(6));
}

TEST(Regimes, OneRowHasItsOwnAndTheRestPartAtTheGeometricMiddle) {
  const Program program = projection({1, 1024}, {1, 8, 16, 256, 512});
  std::set<std::string> keys;
  for (int64_t rows = 1; rows <= 1024; ++rows) {
    ASSERT_EQ(program_at(program, SizeValues{rows}).calls.size(), 2) << rows;
    const Task& task = first_task_at(program, {rows});
    EXPECT_THAT(task.name, ::testing::EndsWith(rows == 1 ? "at rows=1" : rows <= 64 ? "at rows=8" : "at rows=256"));
    EXPECT_EQ(task.family, program.tasks[0].family);
    for (const Tensor& tensor : task.dag.tensors) EXPECT_EQ(tensor.shared, tensor.role == Role::Constant);
    keys.insert(task.key);
  }
  EXPECT_EQ(keys.size(), 3);
  EXPECT_EQ(program.tasks.size(), 3 + 2);  // the softmax is serial or parallel
  EXPECT_EQ(std::ranges::count(program.buffers, Buffer::Kind::Constant, &Buffer::kind), 1);
}

TEST(Regimes, ANarrowSpreadIsOneTaskThatMayPackAsItLikes) {
  const Program program = projection({1, 1024}, {100, 200, 400});
  ASSERT_EQ(program.tasks.size(), 2);
  EXPECT_EQ(program.tasks[0].family, "");
  EXPECT_TRUE(std::ranges::none_of(program.tasks[0].dag.tensors, &Tensor::shared));
}

TEST(Regimes, AreTunedAtTheSmallestBatch) {
  ModelBuilder model;
  model.output(model.node("MatMul", {symbolic_input(model, "x", {"batch", "length", "64"}), model.weights({64, 64})}));
  const Program program = extract_program(model.import({.dim_ranges = {{"batch", {1, 8}}, {"length", {1, 512}}},
                                                        .typical = {{"batch", {1, 2}}, {"length", {128, 256}}}}));
  ASSERT_EQ(program.tasks.size(), 1);
  EXPECT_EQ(typical_text(program.tasks[0].dag), "batch=1, length=256");
}

TEST(Regimes, SharesMakeTheWorkOfTheTasksTheGeometricMeanOfTheRuns) {
  // So many rows that the weights and the calls cost next to nothing.
  const Program program = projection({1, 1 << 16}, {1 << 10, 1 << 13, 1 << 16});
  double flops = 0;
  for (const Task& task : program.tasks) flops += task.ops[0] == "MatMul" ? task.runs() * task.dag.flops() : 0;
  EXPECT_NEAR(flops / (2.0 * 256 * 256 * (1 << 13)), 1, 0.01);
}

TEST(SizeCases, ShareTheirBuffersAndTheTasksOfOneFormula) {
  ModelBuilder model;
  const std::string rows = model.node("MatMul", {model.input("x", {4, 8}), model.weights({8, 8})});
  const std::string more = symbolic_input(model, "more", {"n", "8"});
  const std::string both = model.node("Concat", {rows, model.node("Relu", {more})}, {{"axis", int64_t{0}}});
  model.output(model.node("Softmax", {both}));
  const ImportedModel imported = model.import({.dim_ranges = {{"n", {0, 5}}}, .typical = {{"n", {3}}}});
  const Program program = extract_program(imported);
  ASSERT_EQ(program.cases.size(), 2);
  EXPECT_EQ(program.buffer(program.outputs[0]).shape, (Shape{9, 8}));
  EXPECT_EQ(std::ranges::count(program.buffers, Buffer::Kind::Constant, &Buffer::kind), 1);
  EXPECT_EQ(&first_task_at(program, {0}), &first_task_at(program, {5}));
  EXPECT_TRUE(std::ranges::any_of(first_task_at(program, {0}).dag.tensors, &Tensor::shared));

  const Call last = program_at(program, SizeValues{0}).program.calls.back();
  EXPECT_EQ(imported.graph.nodes.at(last.origins.at(0)).op, "Softmax");
  EXPECT_GT(program.task(last.task).share, 0);
  EXPECT_LT(program.task(last.task).share, 0.01);  // no typical run is empty
  for (const int64_t n : {0, 1, 5}) {
    const std::vector inputs{random_floats({4, 8}, 1), random_floats({n, 8}, 2)};
    EXPECT_EQ(mismatch(Instance(program).run(inputs)[0], run_fixed(model, {{"n", n}}, inputs)[0]), "") << n;
  }
}

TEST(SizeCases, OneThatWouldChangeAnOutputsRankIsRefused) {
  ModelBuilder model;
  model.output(model.node("Squeeze", {model.node("Relu", {symbolic_input(model, "x", {"n", "3"})})}));
  const Program program = extract_program(model.import({.dim_ranges = {{"n", {1, 5}}}, .typical = {{"n", {1}}}}));
  EXPECT_THAT(case_at(program, SizeValues{1}).reason(), HasSubstr("rank"));
  EXPECT_THAT(program.typical, ElementsAre(SizeValues{2}));
}

// One layer, as optimum exports it: four heads of 8, which share two of keys and values.
void add_decoder(ModelBuilder& model) {
  const std::string x = symbolic_input(model, "x", {"batch", "length", "32"});
  const std::string turns = symbolic_input(model, "turns", {"batch", "1", "length", "8"});
  const auto heads = [&](int64_t count) {
    const std::string sums = model.node("MatMul", {x, model.weights({32, count * 8}, -0.3F, 0.3F)});
    return transpose(model, reshape(model, sums, {0, 0, count, 8}), {0, 2, 1, 3});
  };
  const auto rotated = [&](const std::string& y) {
    const Names halves{model.node("Neg", {sliced(model, y, 3, 4, 8)}), sliced(model, y, 3, 0, 4)};
    const std::string straight = model.node("Mul", {y, turns});
    return model.node("Add",
                      {straight, model.node("Mul", {model.node("Concat", halves, {{"axis", int64_t{3}}}), turns})});
  };
  const auto cached = [&](const std::string& name, const std::string& fresh) {
    const std::string past = symbolic_input(model, "past." + name, {"batch", "2", "past", "8"});
    model.node("Concat", {past, fresh}, {"present." + name}, {{"axis", int64_t{2}}});
    model.output("present." + name);
    return testing::repeated(model, "present." + name, 4, 2);
  };
  const auto scaled = [&](const std::string& y) { return model.node("Mul", {y, model.weights({}, 0.5, 0.6F)}); };
  const std::string query = rotated(heads(4));
  const std::string keys = cached("key", rotated(heads(2)));
  const std::string values = cached("value", heads(2));
  const std::string scores = model.node("MatMul", {scaled(query), scaled(transpose(model, keys, {0, 1, 3, 2}))});
  const std::string mixed = model.node("MatMul", {model.node("Softmax", {scores}), values});
  model.output(model.node(
      "MatMul", {reshape(model, transpose(model, mixed, {0, 2, 1, 3}), {0, 0, 32}), model.weights({32, 32})}));
}

Program decoder_program(const ModelBuilder& model, const ExtractOptions& options = {}) {
  return extract_program(model.import({.dim_ranges = {{"batch", {1, 2}}, {"length", {1, 5}}, {"past", {0, 11}}},
                                       .states = {{"present.*", "past.*"}}}),
                         options);
}

TEST(States, ACacheThatGrowsGivesWhatFeedingItBackDoes) {
  ModelBuilder model;
  add_decoder(model);
  for (const bool fuse : {true, false}) {
    Instance instance(decoder_program(model, {.fuse = fuse}));
    std::vector cache(2, random_floats({2, 2, 0, 8}, 0));
    for (const int64_t length : {3, 1, 1, 5, 1, 5}) {
      const int64_t past = cache[0].shape()[2];
      const TensorData x = random_floats({2, length, 32}, past), turns = random_floats({2, 1, length, 8}, past + 1);
      const std::vector<TensorData> expected =
          run_fixed(model, {{"batch", 2}, {"length", length}, {"past", past}}, {x, turns, cache[0], cache[1]});
      EXPECT_EQ(mismatch(instance.run({x, turns}).at(0), expected[2]), "") << past;
      cache = {expected[0], expected[1]};
    }
  }
}

TEST(States, AStepOfADecoderWritesNothingThatGrowsWithItsCache) {
  ModelBuilder model;
  add_decoder(model);
  const Program program = decoder_program(model);
  EXPECT_EQ(program.inputs.size(), 2);
  EXPECT_EQ(program.outputs.size(), 1);
  for (const ProgramState& state : program.states) {
    EXPECT_TRUE(state.in_place);
    EXPECT_EQ(program.buffer(state.present).shape, (Shape{2, 2, 11 + 5, 8}));
  }
  for (const int64_t past : {0, 11}) {
    const SizeValues sizes = *sizes_of_inputs(program, {{1, 1, 32}, {1, 1, 1, 8}}, SizeValues(3, past));
    const Program step = program_at(program, sizes).program;
    EXPECT_LE(step.calls.size(), 6);  // two projections, two rotations, the new values and attention
    for (const Call& call : step.calls) {
      const Task& task = step.task(call.task);
      EXPECT_LE(element_count(task.dag.tensor(task.dag.arguments().back()).shape), 64) << task.name;
    }
  }
}

TEST(States, AWindowOfFixedSizeHasTwoBuffersAndIsReadAfterItsSuccessorIsWritten) {
  ModelBuilder model;
  const std::string past = model.input("past", {3});
  const std::string all = model.node("Concat", {past, model.input("x", {1})}, {{"axis", int64_t{0}}});
  model.node("Relu", {sliced(model, all, 0, 1, 4)}, {"present"}, {});
  model.output("present");
  model.output(model.node("Sub", {"present", past}));
  const Program program = extract_program(model.import({.states = {{"present", "past"}}}));
  EXPECT_FALSE(program.states.at(0).in_place);
  EXPECT_TRUE(program.variables.empty());
  Instance instance(program);
  EXPECT_EQ(mismatch(instance.run({testing::floats({1}, {2})})[0], testing::floats({3}, {0, 0, 2})), "");
  EXPECT_EQ(mismatch(instance.run({testing::floats({1}, {7})})[0], testing::floats({3}, {0, 2, 5})), "");
}

TEST(States, OnlyAPastThatKeepsItsIndicesGrowsInPlace) {
  for (const std::string form : {"appended", "prepended", "turned", "changed"}) {
    SCOPED_TRACE(form);
    ModelBuilder model;
    Names parts{symbolic_input(model, "past", {"n", "2"}), model.input("x", {1, 2})};
    if (form == "prepended") std::swap(parts[0], parts[1]);
    if (form == "changed") parts[0] = model.node("Neg", {parts[0]});
    if (form == "turned") parts = {transpose(model, parts[0], {1, 0}), transpose(model, parts[1], {1, 0})};
    const std::string all = model.node("Concat", parts, {{"axis", int64_t{form == "turned" ? 1 : 0}}});
    model.node(form == "turned" ? "Transpose" : "Identity", {all}, {"present"}, {});
    model.output("present");
    model.output(model.node("Abs", {"present"}));
    const Program program =
        extract_program(model.import({.dim_ranges = {{"n", {0, 4}}}, .states = {{"present", "past"}}}));
    EXPECT_EQ(program.states.at(0).in_place, form == "appended" || form == "turned");
    Instance instance(program);
    instance.run({testing::floats({1, 2}, {1, 2})});
    instance.run({testing::floats({1, 2}, {3, 4})});
    const std::vector<float> expected =
        form == "prepended" ? std::vector<float>{5, 6, 3, 4, 1, 2} : std::vector<float>{1, 2, 3, 4, 5, 6};
    EXPECT_EQ(mismatch(instance.run({testing::floats({1, 2}, {5, 6})})[0], testing::floats({3, 2}, expected)), "");
  }
}

}  // namespace
}  // namespace tilesmith
