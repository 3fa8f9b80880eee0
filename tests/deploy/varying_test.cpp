// One library for every size, and its state. The runner puts a guard page after each of the caller's tensors.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <numeric>
#include <random>
#include <set>

#include "base/files.h"
#include "deploy/formula_table.h"
#include "deploy/loaded_model.h"
#include "deploy/size_survey.h"
#include "deploy/varying_networks.h"
#include "deploy/workspace.h"
#include "measure/worker_pool.h"
#include "tasks/sized_program.h"

namespace tilesmith::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

LoadedModel loaded(const Program& program) { return {program, default_steps(program, host_target()), {host_target()}}; }

void expect_same(const std::vector<TensorData>& actual, const std::vector<TensorData>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t output = 0; output < actual.size(); ++output) {
    EXPECT_EQ(mismatch(actual[output], expected[output], 1e-3, 1e-4), "") << "output " << output;
  }
}

template <typename Call>
void expect_refusal(Call call, const std::string& first, const std::string& second = "") {
  EXPECT_THAT(call, ThrowsMessage<UserError>(AllOf(HasSubstr(first), HasSubstr(second))));
}

int64_t value_of(ts_size size, const FormulaTable& table, const SizeValues& values) {
  using enum SizeStep::Kind;
  std::vector<int64_t> slots(TS_FIRST_VARIABLE);
  slots.insert(slots.end(), values.begin(), values.end());
  for (const auto& [operation, a, b] : table.formulas()) {
    const SizeStep::Kind kind = std::array{Add, Multiply, Divide, Min, Max}.at(operation);
    slots.push_back(combine_sizes(kind, a.constant + slots.at(a.slot), b.constant + slots.at(b.slot)));
  }
  return size.constant + slots.at(size.slot);
}

TEST(FormulaTable, GivesEachSizesValueAndSharesParts) {
  const Size a = Size::of({0, "a", 0, 40, 1}), b = Size::of({1, "b", 1, 9, 1});
  const Dims sizes{7,           a + 3,          a * b * 4 - b, ceil_div(a - 5, b), min(a, 2 * b) + max(a - 7, b),
                   equal(a, b), remainder(a, 8)};
  FormulaTable table(2);
  for (const Size& size : sizes) {
    const ts_size entry = table.add(size);
    for (int64_t point = 0; point < int64_t{41} * 9; ++point) {
      const SizeValues values{point / 9, 1 + point % 9};
      ASSERT_EQ(value_of(entry, table, values), size.at(values)) << size.text();
    }
  }
  const size_t before = table.formulas().size();
  table.add(a * b * 4 - b + 100);
  EXPECT_EQ(table.formulas().size(), before);
  table.forget_from(0);
  EXPECT_GE(table.add(sizes[2]).slot, TS_FIRST_VARIABLE + 2 + static_cast<int64_t>(before));
}

TEST(Workspace, BelowTheBoundBlocksSinkAndStillNeverOverlap) {
  std::mt19937_64 random(2);
  const Size n = Size::of({0, "n", 1, 50, 1});
  for (int network = 0; network < 30; ++network) {
    FormulaTable table(1);
    Dims sizes;
    std::vector<ts_size> bytes;
    std::vector<Lifetime> blocks;
    for (int64_t call = 0; call <= network; ++call) {
      sizes.push_back(std::array<Size, 3>{n, n * n, 3}[random() % 3] * static_cast<int64_t>(64 * (1 + random() % 4)));
      bytes.push_back(table.add(sizes.back()));
      blocks.push_back({sizes.back().high(), call, call + static_cast<int64_t>(random() % 5)});
    }
    const WorkspacePlan plan = plan_workspace(blocks);
    const Restacked stacked = restack(blocks, plan, bytes, table);
    EXPECT_EQ(value_of(stacked.bytes, table, {50}), plan.bytes);
    for (const SizeValues& at : {SizeValues{1}, {7}, {49}}) {
      Shape starts;
      for (const ts_size offset : stacked.offsets) starts.push_back(value_of(offset, table, at));
      const Shape lengths = shape_at(sizes, at);
      const int64_t whole = value_of(stacked.bytes, table, at);
      EXPECT_LE(whole, std::min(plan.bytes, std::reduce(lengths.begin(), lengths.end())));
      for (size_t a = 0; a < blocks.size(); ++a) {
        ASSERT_LE(starts[a] + lengths[a], whole);
        for (size_t b = a + 1; b < blocks.size() && blocks[b].first_call <= blocks[a].last_call; ++b) {
          ASSERT_LE(std::min(starts[a] + lengths[a], starts[b] + lengths[b]), std::max(starts[a], starts[b]));
        }
      }
    }
  }
}

TEST(Varying, EverySizeOfARangeGivesWhatAFixedImportDoes) {
  ModelBuilder model;
  build_encoder(model);
  const Program program = imported_with(model, {.dim_ranges = {{"batch", {0, 2}}, {"length", {1, 19}}}});
  LoadedModel library = loaded(program);
  for (int64_t step = 0; step < int64_t{3} * 19; ++step) {
    const Shape shape{step % 3, 1 + step * 7 % 19};  // up and down, so that nothing is left from a smaller run
    SCOPED_TRACE(shape_text(shape));
    expect_same(library.run({token_ids(shape, step)}), at_fixed_sizes(model, {token_ids(shape, step)}));
  }
  EXPECT_NO_THROW(library.check());
}

TEST(Varying, ARefusalSaysWhyAndTheModelGoesOn) {
  ModelBuilder model;
  build_encoder(model);
  const Program program = imported_with(model, {.dim_ranges = {{"batch", {1, 2}}, {"length", {2, 9}}}});
  LoadedModel library = loaded(program);
  for (const Shape& shape : {Shape{1, 10}, {1, 1}, {1, 0}}) {
    expect_refusal([&] { library.run({token_ids(shape, 0)}); },
                   "length, which is dimension 1 of input 'ids', must be from 2 to 9", "'ids' is " + shape_text(shape));
    expect_same(library.run({token_ids({2, 5}, 1)}), at_fixed_sizes(model, {token_ids({2, 5}, 1)}));
  }
  expect_refusal([&] { library.run({token_ids({4}, 0)}); }, "must be int64 batch x length");
  library.run({integers({0, 1, 2, 0, 1, 5}).reshaped({2, 3})});
  EXPECT_THAT(library.bad_index(), HasSubstr("from -5 to 4, but is given 5"));
}

TEST(Varying, SizesThatANodeCannotTakeAreListedAndRefused) {
  const Program program = multiples_of_four();
  const std::vector<RefusedSizes> refused = refused_sizes(program);
  ASSERT_EQ(refused.size(), 1U);
  EXPECT_EQ(refused[0].example, SizeValues{5});
  EXPECT_THAT(refused[0].text, AllOf(HasSubstr("'join'"), HasSubstr("height can be 4 to 40 in steps of 4")));
  LoadedModel library = loaded(program);
  for (int64_t height = 4; height <= 40; ++height) {
    const auto run = [&] { return library.run({random_floats({1, 1, height}, 0)}); };
    if (height % 4 == 0) {
      EXPECT_EQ(run().at(0).shape(), (Shape{1, 2, height}));
    } else {
      expect_refusal(run, "status 10", "'join'");
    }
  }
}

TEST(Varying, ASizeOfOneBroadcastsAndOtherUnequalSizesAreRefused) {
  ModelBuilder model;
  const std::string a = sized_input(model, "a", {"m", "3"}), b = sized_input(model, "b", {"n", "3"});
  model.output(model.node("Sub", {a, b}));
  model.output(model.node("Expand", {b, model.node("Shape", {a})}));
  const Program program = imported_with(model, {.dim_ranges = {{"m", {0, 3}}, {"n", {0, 3}}}});
  LoadedModel library = loaded(program);
  for (int64_t point = 0; point < 16; ++point) {
    const int64_t m = point / 4, n = point % 4;
    SCOPED_TRACE(fmt::format("m={} n={}", m, n));
    const std::vector<TensorData> inputs{random_floats({m, 3}, 1), random_floats({n, 3}, 2)};
    if (m == n || m == 1 || n == 1) {
      expect_same(library.run(inputs), at_fixed_sizes(model, inputs));
    } else {
      expect_refusal([&] { library.run(inputs); }, "status 10");
    }
  }
}

TEST(Varying, ASumOverAnEmptyCacheIsZero) {
  ModelBuilder model;
  const std::string past = sized_input(model, "past", {"length", "4"}), row = model.input("row", {1, 4});
  model.output(model.node("Concat", {past, row}, {{"axis", int64_t{0}}}));
  model.output(model.node("MatMul", {model.node("MatMul", {row, model.node("Transpose", {past})}), past}));
  const Program program = imported_with(model, {.dim_ranges = {{"length", {0, 5}}}});
  LoadedModel library = loaded(program);
  for (int64_t length = 5; length >= 0; --length) {
    const std::vector<TensorData> inputs{random_floats({length, 4}, 1), random_floats({1, 4}, 2)};
    const std::vector<TensorData> outputs = library.run(inputs);
    expect_same(outputs, at_fixed_sizes(model, inputs));
    if (length == 0) EXPECT_EQ(outputs.at(1), floats({1, 4}, {0, 0, 0, 0}));
  }
}

TEST(Varying, AnIfThatSizesDecideTakesEachBranch) {
  ModelBuilder model, squeezed, kept;
  const std::string x = sized_input(model, "x", {"3", "n"});
  const std::string one = model.constant(integers({1}), "one");
  squeezed.node("Squeeze", {x, one}, {"a"}, {});
  squeezed.output("a");
  kept.node("Identity", {x}, {"b"}, {});
  kept.output("b");
  const std::string chosen =
      model.node("If", {model.node("Equal", {model.node("Shape", {x}, {{"start", int64_t{1}}}), one})});
  for (const auto& [name, branch] : {std::pair("then_branch", &squeezed), std::pair("else_branch", &kept)}) {
    auto* attribute = model.proto().mutable_graph()->mutable_node()->rbegin()->add_attribute();
    attribute->set_name(name);
    attribute->set_type(onnx::AttributeProto::GRAPH);
    *attribute->mutable_g() = branch->proto().graph();
  }
  const std::string sum = model.node("Add", {chosen, model.constant(floats({3}, {10, 20, 30}))});
  model.output(model.node("Reshape", {sum, model.constant(integers({-1}))}));
  const Program program = imported_with(model, {.dim_ranges = {{"n", {0, 4}}}});
  LoadedModel library = loaded(program);
  EXPECT_EQ(library.run({floats({3, 1}, {1, 2, 3})}).at(0), floats({3}, {11, 22, 33}));
  EXPECT_EQ(library.run({floats({3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9})}).at(0),
            floats({9}, {11, 22, 33, 14, 25, 36, 17, 28, 39}));
  for (const int64_t n : {0, 2, 4}) expect_refusal([&] { library.run({random_floats({3, n}, 0)}); }, "status 10");
}

TEST(Varying, RegimesAndCasesStoreTheWeightsOnce) {
  constexpr int64_t kWidth = 96, kWeightsBytes = (2 * kWidth + 5) * kWidth * 4;
  ModelBuilder model;
  build_encoder(model, kWidth);
  const Program program = imported_with(model, {.dim_ranges = {{"batch", {1, 4}}, {"length", {1, 256}}}});
  ASSERT_TRUE(std::ranges::any_of(program.calls, [](const Call& call) { return !call.when.is_fixed(); }));
  const TemporaryFolder folder;
  const auto build = [&](const char* file) {
    return build_library(program, default_steps(program, host_target()), "m", folder.path() / file, {host_target()});
  };
  const BuiltLibrary library = build("first");
  EXPECT_LE(library.weights_bytes, kWeightsBytes * 14 / 10);
  build("second");
  EXPECT_TRUE(read_file(folder.path() / "first") == read_file(folder.path() / "second"));
  const SizeValues small{1, 4};
  EXPECT_LT(library_at(library, program, small).workspace_bytes, library.workspace_bytes / 50);
  EXPECT_EQ(library_at(library, program, small).live_bytes.size(), program_at(program, small).calls.size());

  std::set<TaskId> reached;
  for (const SizeValues& sizes : telling_sizes(program)) {
    for (const int64_t call : program_at(program, sizes).calls) reached.insert(program.calls[call].task);
  }
  EXPECT_EQ(reached.size(), program.tasks.size());
}

TEST(Build, EqualConstantsAreStoredOnce) {
  ModelBuilder model;
  std::string value = model.input("x", {8, 64});
  for (int layer = 0; layer < 4; ++layer) {
    value = model.node("Tanh", {model.node("MatMul", {value, model.constant(random_floats({64, 64}, layer % 2))})});
  }
  model.output(value);
  const Program program = extract_program(model.import());
  const TemporaryFolder folder;
  const BuiltLibrary library =
      build_library(program, default_steps(program, host_target()), "m", folder.path() / "w", {host_target()});
  EXPECT_LT(library.weights_bytes, 3 * 64 * 64 * 4);
  const std::vector<TensorData> inputs = random_inputs(program, 0);
  expect_same(LoadedModel(program, library, folder.path() / "w", {host_target()}).run(inputs), model.run(inputs));
}

// The decoder with its state fed back by hand, at fixed sizes.
class ByHand {
 public:
  ByHand(ModelBuilder& model, int64_t batch)
      : model_(model), state_{floats({batch, 0, 4}, {}), floats({batch, 1, 4}, std::vector<float>(4 * batch))} {}
  ByHand(ModelBuilder& model, std::vector<TensorData> state) : model_(model), state_(std::move(state)) {}

  std::vector<TensorData> run(const TensorData& ids) {
    const std::vector<TensorData> outputs = at_fixed_sizes(model_, {ids, state_[0], state_[1]});
    state_ = {outputs[1], outputs[2]};
    return {outputs[0]};
  }

 private:
  ModelBuilder& model_;
  std::vector<TensorData> state_;
};

TEST(State, ACacheGrowsAsIfFedBackAndSurvivesEachStatus) {
  ModelBuilder model;
  build_decoder(model);
  const Program program = decoder_with_state(model);
  EXPECT_EQ(std::ranges::count(program.states, true, &ProgramState::in_place), 1);
  LoadedModel library = loaded(program);
  for (const int64_t batch : {2, 1}) {
    ByHand hand(model, batch);
    for (const int64_t count : {3, 1, 2, 3}) {  // the last starts at the capacity, and reaches past it
      const TensorData ids = token_ids({batch, count}, count + batch);
      expect_refusal([&] { library.run({token_ids({batch, 4}, 0)}); }, "status 10", "from 1 to 3");
      library.run({integers(std::vector<int64_t>(batch, 7)).reshaped({batch, 1})});
      EXPECT_NE(library.bad_index(), "");
      expect_same(library.run({ids}), hand.run(ids));
      if (count < 3) expect_refusal([&] { library.run({token_ids({3 - batch, 1}, 0)}); }, "status 10", "after a reset");
    }
    for (int again = 0; again < 2; ++again) {
      expect_refusal([&] { library.run({token_ids({batch, 1}, 0)}); }, "the state is full (status 11)", "'past'");
    }
    library.reset();
  }
}

TEST(State, AStepIsTimedAndCheckedAtAnyLengthWithoutAdvancing) {
  ModelBuilder model;
  build_decoder(model);
  const Program program = decoder_with_state(model);
  LoadedModel library = loaded(program);
  EXPECT_NO_THROW(library.check());
  SizeValues sizes;
  for (const SizeVariable& variable : program.variables) sizes.push_back(variable.name == "length" ? 5 : 2);
  library.set_sizes(sizes);
  const ModelTiming timing = library.time(0);
  EXPECT_EQ(timing.sizes, sizes);
  const size_t calls = program_at(program, sizes).calls.size();
  EXPECT_EQ(timing.call_seconds.size(), calls);
  EXPECT_EQ(library.trace(0).spans.back().call, calls - 1);
  const TensorData ids = token_ids({2, 1}, 3);
  expect_same(library.run({ids}), ByHand(model, random_states(program, 0, sizes)).run(ids));
}

TEST(State, OfFixedSizesStartsAtZero) {
  ModelBuilder model;
  model.node("Add", {model.input("total", {2}), model.input("x", {2})}, {"next"}, {});
  model.output(model.node("Neg", {"next"}));
  model.output("next");
  const Program program = imported_with(model, {.states = {{"next", "total"}}});
  LoadedModel library = loaded(program);
  for (int round = 0; round < 2; ++round) {
    for (const float count : {1.0F, 2.0F, 3.0F}) {
      EXPECT_EQ(library.run({floats({2}, {1, 10})}), std::vector{floats({2}, {-count, -10 * count})});
    }
    library.reset();
  }
}

TEST(Varying, TrialsPassAndOneBuildIsTimedAtSeveralSizes) {
  ModelBuilder model;
  build_encoder(model);
  const Program program = imported_with(model, {.dim_ranges = {{"batch", {1, 2}}, {"length", {1, 40}}}});
  const auto pool = start_workers({});
  const std::vector<Steps> steps = default_steps(program, pool->target());
  for (size_t task = 0; task < steps.size(); ++task) {
    const Measurement trial = pool->measure({{program.tasks[task], steps[task]}, steps[task]}, {}).incumbent;
    EXPECT_TRUE(trial.ok()) << program.tasks[task].name << ": " << trial.reason;
  }
  const std::vector<SizeValues> sizes{{1, 1}, {2, 37}};
  const auto timings = pool->time_models_at(program, {steps}, sizes, 0, {});
  for (size_t point = 0; point < sizes.size(); ++point) {
    EXPECT_EQ(timings.at(point).at(0).sizes, sizes[point]);
    EXPECT_EQ(timings[point][0].call_seconds.size(), program_at(program, sizes[point]).calls.size());
  }
}

}  // namespace
}  // namespace tilesmith::testing
