// Recurrent layers and attention, against the specification's equations written as plain loops.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "conformance/node_cases.h"

namespace tilesmith::testing {
namespace {

constexpr int64_t kSteps = 4, kBatch = 2, kFeatures = 3, kHidden = 5;
using Vector = std::vector<float>;

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

// A bidirectional layer whose second sequence is short.
struct Layer {
  explicit Layer(int64_t gate_count) : gates(gate_count) {}

  // The input's and the state's part of gate `g`, for unit `j` in direction `d`.
  float from_input(int d, int64_t g, int64_t j, int64_t time, int64_t item) const {
    float sum = biases.values<float>()[(2 * d * gates + g) * kHidden + j];
    for (int64_t i = 0; i < kFeatures; ++i) {
      sum += x.values<float>()[(time * kBatch + item) * kFeatures + i] *
             w.values<float>()[((d * gates + g) * kHidden + j) * kFeatures + i];
    }
    return sum;
  }
  float from_state(int d, int64_t g, int64_t j, const Vector& state) const {
    float sum = biases.values<float>()[((2 * d + 1) * gates + g) * kHidden + j];
    for (int64_t i = 0; i < kHidden; ++i)
      sum += state[i] * r.values<float>()[((d * gates + g) * kHidden + j) * kHidden + i];
    return sum;
  }

  // `step` gives the next hidden state, and may change the cell state. The result is Y, Y_h and Y_c.
  using Step = std::function<Vector(int d, int64_t time, int64_t item, const Vector& state, Vector& cell)>;
  std::vector<TensorData> run(const Step& step) const {
    Vector all(kSteps * 2 * kBatch * kHidden), states, cells;
    for (int d = 0; d < 2; ++d) {
      for (int64_t item = 0; item < kBatch; ++item) {
        const auto first = initial.values<float>().begin() + (d * kBatch + item) * kHidden;
        Vector state(first, first + kHidden), cell(kHidden);
        for (int64_t i = 0; i < lengths[item]; ++i) {
          const int64_t time = d == 0 ? i : lengths[item] - 1 - i;
          state = step(d, time, item, state, cell);
          std::ranges::copy(state, all.begin() + ((time * 2 + d) * kBatch + item) * kHidden);
        }
        states.insert(states.end(), state.begin(), state.end());
        cells.insert(cells.end(), cell.begin(), cell.end());
      }
    }
    return {floats({kSteps, 2, kBatch, kHidden}, all), floats(initial.shape(), states), floats(initial.shape(), cells)};
  }

  std::vector<Operand> operands() const {
    return {x, fixed(w), fixed(r), fixed(biases), TensorData::of(DType::Int32, {kBatch}, lengths), initial};
  }

  int64_t gates;
  TensorData x = random_floats({kSteps, kBatch, kFeatures}, 1);
  TensorData w = random_floats({2, gates* kHidden, kFeatures}, 2);
  TensorData r = random_floats({2, gates* kHidden, kHidden}, 3);
  TensorData biases = random_floats({2, 2 * gates* kHidden}, 4);
  TensorData initial = random_floats({2, kBatch, kHidden}, 5);
  std::vector<int32_t> lengths = {kSteps, 2};
};

TEST(Recurrent, LstmHonoursDirectionsLengthsPeepholesAndClip) {
  const Layer layer(4);
  const TensorData peepholes = random_floats({2, 3 * kHidden}, 6);
  const auto step = [&](int d, int64_t time, int64_t item, const Vector& state, Vector& cell) {
    Vector next(kHidden);
    for (int64_t j = 0; j < kHidden; ++j) {
      const auto sum = [&](int64_t g) {
        const float seen = g < 3 ? peepholes.values<float>()[(d * 3 + g) * kHidden + j] * cell[j] : 0;
        return std::clamp(layer.from_input(d, g, j, time, item) + layer.from_state(d, g, j, state) + seen, -1.5F, 1.5F);
      };
      cell[j] = sigmoid(sum(2)) * cell[j] + sigmoid(sum(0)) * std::tanh(sum(3));
      next[j] = sigmoid(sum(1)) * std::tanh(cell[j]);
    }
    return next;
  };
  std::vector<Operand> operands = layer.operands();
  operands.insert(operands.end(), {kOmitted, fixed(peepholes)});
  NodeCases cases(17);
  cases.add("LSTM", operands, {{"direction", "bidirectional"}, {"clip", 1.5F}}, layer.run(step));
  cases.check();
}

TEST(Recurrent, GruResetsBeforeOrAfterItsProduct) {
  const Layer layer(3);
  NodeCases cases(17);
  for (const bool late : {false, true}) {
    std::vector<TensorData> expected = layer.run([&](int d, int64_t time, int64_t item, const Vector& state, Vector&) {
      const auto gate = [&](int64_t g, int64_t j) {
        return sigmoid(layer.from_input(d, g, j, time, item) + layer.from_state(d, g, j, state));
      };
      Vector reset(kHidden), next(kHidden);
      for (int64_t j = 0; j < kHidden; ++j) reset[j] = gate(1, j) * state[j];
      for (int64_t j = 0; j < kHidden; ++j) {
        const float recurrent = late ? gate(1, j) * layer.from_state(d, 2, j, state) : layer.from_state(d, 2, j, reset);
        next[j] =
            (1 - gate(0, j)) * std::tanh(layer.from_input(d, 2, j, time, item) + recurrent) + gate(0, j) * state[j];
      }
      return next;
    });
    expected.pop_back();
    cases.add("GRU", layer.operands(), {{"direction", "bidirectional"}, {"linear_before_reset", number(late)}},
              expected);
  }
  cases.check();
}

TEST(Recurrent, EachDirectionHasItsOwnActivation) {
  const Layer layer(1);
  std::vector<TensorData> expected = layer.run([&](int d, int64_t time, int64_t item, const Vector& state, Vector&) {
    Vector next(kHidden);
    for (int64_t j = 0; j < kHidden; ++j) {
      const float sum = layer.from_input(d, 0, j, time, item) + layer.from_state(d, 0, j, state);
      next[j] = d == 0 ? sigmoid(sum) : std::max(sum, sum / 4);
    }
    return next;
  });
  expected.pop_back();
  NodeCases cases(17);
  cases.add("RNN", layer.operands(),
            {{"direction", "bidirectional"},
             {"activations", std::vector<std::string>{"Sigmoid", "LeakyRelu"}},
             {"activation_alpha", Vector{0.25F}}},
            expected);
  cases.check();
}

TEST(Recurrent, ALongerSequenceAddsNoTasksAndNoCalls) {
  for (const auto& [op, gates] : std::vector<std::pair<std::string, int64_t>>{{"RNN", 1}, {"GRU", 3}, {"LSTM", 4}}) {
    const auto program_for = [&](int64_t steps) {
      ModelBuilder model;
      model.output(model.node(
          op, {model.input("x", {steps, 2, 8}), model.weights({2, gates * 16, 8}), model.weights({2, gates * 16, 16})},
          {{"direction", "bidirectional"}}));
      return extract_program(model.import());
    };
    const Program brief = program_for(80);
    const Program longer = program_for(2000);
    EXPECT_EQ(longer.tasks.size(), brief.tasks.size()) << op;
    EXPECT_EQ(longer.calls.size(), brief.calls.size()) << op;
  }
}

// Four query heads share two key heads.
TensorData attended(const TensorData& q, const TensorData& k, const TensorData& v,
                    const std::function<bool(int64_t query, int64_t key)>& sees) {
  const int64_t queries = q.shape()[2], keys = k.shape()[2], size = q.shape()[3];
  Vector y(q.size());
  for (int64_t row = 0; row < 4 * queries; ++row) {
    const int64_t first_key = row / queries / 2 * keys;
    Vector weights(keys);
    float total = 0;
    for (int64_t key = 0; key < keys; ++key) {
      float score = 0;
      for (int64_t i = 0; i < size; ++i)
        score += q.values<float>()[row * size + i] * k.values<float>()[(first_key + key) * size + i];
      total += weights[key] = sees(row % queries, key) ? std::exp(score / std::sqrt(static_cast<float>(size))) : 0;
    }
    for (int64_t key = 0; total > 0 && key < keys; ++key) {
      for (int64_t i = 0; i < size; ++i)
        y[row * size + i] += weights[key] / total * v.values<float>()[(first_key + key) * size + i];
    }
  }
  return floats(q.shape(), y);
}

TEST(Attention, GroupedHeadsSeeOnlyTheKeysThatMasksAllow) {
  const TensorData q = random_floats({1, 4, 3, 6}, 1), k = random_floats({1, 2, 5, 6}, 2),
                   v = random_floats({1, 2, 5, 6}, 3);
  const Attributes causal = {{"is_causal", number(1)}};
  NodeCases cases(24);
  cases.add("Attention", {q, k, v}, {}, {attended(q, k, v, [](int64_t, int64_t) { return true; })});
  cases.add("Attention", {q, k, v}, causal,
            {attended(q, k, v, [](int64_t query, int64_t key) { return key <= query; })});
  cases.add("Attention", {q, k, v, kOmitted, kOmitted, kOmitted, integers({4})}, causal,
            {attended(q, k, v, [](int64_t query, int64_t key) { return key <= query + 1; })});
  // The mask is shorter than the keys, and leaves the first query nothing.
  cases.add("Attention", {q, k, v, bools({3, 2}, {0, 0, 1, 0, 1, 1})}, {},
            {attended(q, k, v, [](int64_t query, int64_t key) { return key < query; })});
  cases.check();
}

TEST(Attention, ThePastComesBeforeTheNewKeys) {
  const auto one = [](float value) { return floats({1, 1, 1, 1}, {value}); };
  NodeCases cases(23);
  // The weights are 1/4 and 3/4.
  cases.add("Attention", {one(1), one(std::log(3.0F)), one(8), kOmitted, one(0), one(4)}, {{"is_causal", number(1)}},
            {one(7), floats({1, 1, 2, 1}, {0, std::log(3.0F)}), floats({1, 1, 2, 1}, {4, 8})});
  cases.check();
}

TEST(Attention, RotaryEmbeddingTurnsHalvesOrNeighbours) {
  // Position 1 gives the first pair a quarter turn and the second none. The last two values are not rotated.
  const std::vector<Operand> operands = {floats({1, 1, 6}, {1, 2, 3, 4, 5, 6}), fixed(floats({2, 2}, {1, 1, 0, 1})),
                                         fixed(floats({2, 2}, {0, 0, 1, 0})), longs({1, 1}, {1})};
  Attributes attributes = {{"num_heads", number(1)}, {"rotary_embedding_dim", number(4)}};
  NodeCases cases(23);
  cases.add("RotaryEmbedding", operands, attributes, {floats({1, 1, 6}, {-3, 2, 1, 4, 5, 6})});
  attributes["interleaved"] = number(1);
  cases.add("RotaryEmbedding", operands, attributes, {floats({1, 1, 6}, {-2, 1, 3, 4, 5, 6})});
  cases.check();
}

}  // namespace
}  // namespace tilesmith::testing
