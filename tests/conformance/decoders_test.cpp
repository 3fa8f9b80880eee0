// ONNX Runtime's layers for decoders, against plain loops.
#include <gmock/gmock.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "conformance/node_cases.h"
#include "conformance/stored_case.h"
#include "deploy/loaded_model.h"

namespace tilesmith::testing {
namespace {

using ::testing::HasSubstr;
using Vector = std::vector<double>;

constexpr int64_t kHeads = 4;
constexpr int64_t kKeyHeads = 2;
constexpr int64_t kSize = 6;
constexpr int64_t kPairs = 2;  // so two values of a head do not turn
constexpr int64_t kWidth = (kHeads + 2 * kKeyHeads) * kSize;
constexpr int64_t kPositions = 16;
const std::string kAttention = "com.microsoft.GroupQueryAttention";

TensorData ints(const std::vector<int32_t>& values) {
  return TensorData::of(DType::Int32, {std::ssize(values)}, values);
}

Vector part(const TensorData& x, int64_t first, int64_t count) {
  const auto values = x.values<float>().subspan(first, count);
  return {values.begin(), values.end()};
}

// One sequence, whose tokens each hold the heads of a query, a key and a value.
struct Decoder {
  bool interleaved = false;
  int64_t window = kPositions;
  std::optional<TensorData> sinks;
  TensorData tokens = random_floats({1, kPositions, kWidth}, 1);
  TensorData cosines = random_floats({kPositions, kPairs}, 2);
  TensorData sines = random_floats({kPositions, kPairs}, 3);

  Vector head(int64_t token, int64_t number) const {
    Vector x = part(tokens, token * kWidth + number * kSize, kSize);
    for (int64_t pair = 0; pair < kPairs && number < kHeads + kKeyHeads; ++pair) {
      double& a = x[interleaved ? 2 * pair : pair];
      double& b = x[interleaved ? 2 * pair + 1 : pair + kPairs];
      const double cosine = cosines.real_at(token * kPairs + pair);
      const double sine = sines.real_at(token * kPairs + pair);
      std::tie(a, b) = std::pair(a * cosine - b * sine, a * sine + b * cosine);
    }
    return x;
  }

  TensorData packed(int64_t first, int64_t count) const {
    const Vector values = part(tokens, first * kWidth, count * kWidth);
    return floats({1, count, kWidth}, {values.begin(), values.end()});
  }

  // `first` is the first head of the keys, or of the values.
  TensorData cache(int64_t first, int64_t length) const {
    std::vector<float> values;
    for (int64_t i = 0; i < kKeyHeads * length; ++i) {
      std::ranges::copy(head(i % length, first + i / length), std::back_inserter(values));
    }
    return floats({1, kKeyHeads, length, kSize}, values);
  }

  Vector attended(int64_t token, int64_t number) const {
    const Vector query = head(token, number);
    const int64_t key_head = kHeads + number / (kHeads / kKeyHeads);
    double total = sinks ? std::exp(sinks->real_at(number)) : 0;
    Vector sum(kSize);
    for (int64_t seen = std::max<int64_t>(token + 1 - window, 0); seen <= token; ++seen) {
      const double score = std::inner_product(query.begin(), query.end(), head(seen, key_head).begin(), 0.0);
      const double weight = std::exp(score / std::sqrt(kSize));
      total += weight;
      for (int64_t i = 0; i < kSize; ++i) sum[i] += weight * head(seen, key_head + kKeyHeads)[i];
    }
    for (double& value : sum) value /= total;
    return sum;
  }

  TensorData output(int64_t first, int64_t count) const {
    std::vector<float> values;
    for (int64_t i = 0; i < count * kHeads; ++i) {
      std::ranges::copy(attended(first + i / kHeads, i % kHeads), std::back_inserter(values));
    }
    return floats({1, count, kHeads * kSize}, values);
  }

  Attributes attributes() const {
    return {{"num_heads", kHeads},
            {"kv_num_heads", kKeyHeads},
            {"do_rotary", number(1)},
            {"local_window_size", window},
            {"rotary_interleaved", number(interleaved)}};
  }
};

void name_size(ModelBuilder& model, int input, int axis, const std::string& name) {
  auto* type = model.proto().mutable_graph()->mutable_input(input)->mutable_type()->mutable_tensor_type();
  type->mutable_shape()->mutable_dim(axis)->set_dim_param(name);
}

TEST(Decoders, AttentionTurnsCachesAndHidesAsPlainLoopsDo) {
  NodeCases cases(22);
  for (const Decoder& decoder : {Decoder{}, Decoder{true, 3}, Decoder{.sinks = random_floats({kHeads}, 4)}}) {
    for (const auto [past, count] : {std::pair(0, 5), {4, 1}, {3, 2}}) {
      cases.add(kAttention,
                {decoder.packed(past, count), kOmitted, kOmitted, decoder.cache(kHeads, past),
                 decoder.cache(kHeads + kKeyHeads, past), ints({past + count - 1}), ints({past + count}),
                 fixed(decoder.cosines), fixed(decoder.sines), kOmitted, kOmitted,
                 decoder.sinks ? fixed(*decoder.sinks) : kOmitted},
                decoder.attributes(),
                {decoder.output(past, count), decoder.cache(kHeads, past + count),
                 decoder.cache(kHeads + kKeyHeads, past + count)});
    }
  }
  cases.check();
}

TEST(Decoders, RotationTakesEachPositionOrTheFirst) {
  NodeCases cases(22);
  const Operand cosines = fixed(floats({3, 1}, {1, 0, -1}));
  const Operand sines = fixed(floats({3, 1}, {0, 1, 0}));
  const TensorData x = floats({1, 2, 4}, {1, 2, 3, 4, 5, 6, 7, 8});
  cases.add("com.microsoft.RotaryEmbedding", {x, longs({1, 2}, {2, 0}), cosines, sines}, {},
            {floats({1, 2, 4}, {-1, -2, -3, -4, 5, 6, 7, 8})});
  cases.add("com.microsoft.RotaryEmbedding", {x, integers({1}), cosines, sines},
            {{"num_heads", number(1)}, {"rotary_embedding_dim", number(2)}},
            {floats({1, 2, 4}, {-2, 1, 3, 4, -5, -6, 7, 8})});
  cases.check();
}

TEST(Decoders, ACacheGrowsInPlaceAndOtherLengthsAreReported) {
  const Decoder decoder{.window = 6};
  ModelBuilder model(22);
  const Shape cache = {1, kKeyHeads, 1, kSize};
  model.node(kAttention,
             {model.input("x", {1, 1, kWidth}), "", "", model.input("past.k", cache), model.input("past.v", cache),
              model.input("lengths", {1}, DType::Int32), model.input("total", {1}, DType::Int32),
              model.constant(decoder.cosines), model.constant(decoder.sines)},
             {"y", "present.k", "present.v"}, decoder.attributes());
  for (const char* name : {"y", "present.k", "present.v"}) model.output(name);
  name_size(model, 0, 1, "new");
  for (const int input : {1, 2}) name_size(model, input, 2, "past");
  const Program program = extract_program(
      model.import({.dim_ranges = {{"new", {1, 5}}, {"past", {0, 11}}}, .states = {{"present.*", "past.*"}}}));
  ASSERT_EQ(program.states.size(), 2);
  for (const ProgramState& state : program.states) EXPECT_TRUE(state.in_place);

  LoadedModel loaded(program, default_schedules(program), {.target = test_target()});
  for (int past = 0; const int count : {5, 1, 1, 3, 1, 2}) {
    const TensorData x = decoder.packed(past, count);
    loaded.run({x, ints({past + count - 2}), ints({past + count})});
    EXPECT_THAT(loaded.bad_index(), HasSubstr("GroupQueryAttention"));
    const TensorData y = loaded.run({x, ints({past + count - 1}), ints({past + count})}).at(0);
    EXPECT_EQ(loaded.bad_index(), "");
    EXPECT_EQ(mismatch(y, decoder.output(past, count)), "") << "after " << past;
    past += count;
  }
}

TEST(Decoders, ASharedBufferIsRefusedIfItsLengthsAreKnown) {
  const Decoder decoder;
  const TensorData buffer = decoder.cache(kHeads, 8);
  const UserError error =
      refusal_of(kAttention, {decoder.packed(0, 1), kOmitted, kOmitted, buffer, buffer, ints({2}), fixed(ints({3}))},
                 {{"num_heads", kHeads}, {"kv_num_heads", kKeyHeads}});
  EXPECT_EQ(error.kind(), UserError::Kind::Unsupported);
  EXPECT_THAT(error.what(), HasSubstr("total_sequence_length = 3"));
}

TensorData random_bytes(const Shape& shape, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<uint8_t> values(element_count(shape));
  for (uint8_t& value : values) value = static_cast<uint8_t>(random());
  return TensorData::of(DType::UInt8, shape, values);
}

// MatMulNBits with 4 bits.
struct BlockLayer {
  int64_t depth, columns, block;
  bool has_zero_points;
  int64_t level = 4;
  int64_t blocks = ceil_div(depth, block);
  TensorData weights = random_bytes({columns, blocks, block / 2}, depth);
  TensorData scales = random_floats({columns, blocks}, 2);
  TensorData zero_points = random_bytes({columns, ceil_div(blocks, 2)}, 3);

  void add_to(ModelBuilder& model, const std::string& x) const {
    model.output(model.node(
        "com.microsoft.MatMulNBits",
        {x, model.constant(weights), model.constant(scales), has_zero_points ? model.constant(zero_points) : ""},
        {{"K", depth}, {"N", columns}, {"block_size", block}, {"accuracy_level", level}}));
  }

  double weight(int64_t k, int64_t column) const {
    const auto nibble = [&](const TensorData& bytes, int64_t i) {
      return static_cast<double>(bytes.integer_at(column * bytes.size() / columns + i / 2) >> i % 2 * 4 & 15);
    };
    const double zero = has_zero_points ? nibble(zero_points, k / block) : 8;
    return (nibble(weights, k) - zero) * scales.real_at(column * blocks + k / block);
  }

  TensorData times(const TensorData& x) const {
    const int64_t rows = x.shape()[0];
    std::vector<float> y(rows * columns);
    for (int64_t i = 0; i < rows * depth; ++i) {
      const int64_t k = i % depth;
      const Vector near = part(x, i - k % block, std::min(block, depth - (k - k % block)));
      const double step = std::abs(std::ranges::max(near, {}, [](double value) { return std::abs(value); })) / 127;
      const double value = level == 4 && step > 0 ? std::nearbyint(x.real_at(i) / step) * step : x.real_at(i);
      for (int64_t j = 0; j < columns; ++j) y[i / depth * columns + j] += static_cast<float>(value * weight(k, j));
    }
    return floats({rows, columns}, y);
  }
};

TEST(Decoders, OnlyAccuracyLevel4RoundsEachBlockOfActivations) {
  constexpr int64_t kDepth = 150;
  const std::vector<BlockLayer> layers = {{kDepth, 48, 32, false},
                                          {kDepth, 21, 32, true},
                                          {kDepth, 16, 16, false},
                                          {kDepth, 3, 64, true},
                                          {kDepth, 5, 32, false, 3}};
  ModelBuilder model(22);
  model.input("x", {-1, kDepth});
  for (const BlockLayer& layer : layers) layer.add_to(model, "x");
  const Program program = extract_program(model.import({.dim_ranges = {{"batch", {1, 40}}}}));
  // With a dot instruction, if this CPU has one, and without.
  Target plain = test_target();
  plain.features = {};
  for (const Target& target : {test_target(), plain}) {
    LoadedModel loaded(program, default_schedules(program), {.target = target});
    for (const int64_t rows : {1, 7, 40}) {
      const TensorData random = random_floats({rows, kDepth}, rows);
      std::vector<float> values(random.values<float>().begin(), random.values<float>().end());
      std::fill_n(values.begin(), 64, 0.0F);
      const TensorData x = floats({rows, kDepth}, values);
      const std::vector<TensorData> y = loaded.run({x});
      for (size_t i = 0; i < layers.size(); ++i) {
        EXPECT_EQ(mismatch(y.at(i), layers[i].times(x), 1e-5, 1e-4), "") << "layer " << i << " at " << rows;
      }
    }
  }
}

}  // namespace
}  // namespace tilesmith::testing
