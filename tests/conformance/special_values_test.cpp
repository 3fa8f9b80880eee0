// NaN, infinities, signed zeros and subnormals, in each lane of a vector and in its tail. The expected values are
// ONNX's definitions, written out in double precision.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "conformance/node_cases.h"
#include "conformance/stored_case.h"
#include "deploy/loaded_model.h"
#include "search/space.h"

namespace tilesmith::testing {
namespace {

using Row = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int64_t kLength = 19;  // a vector of any width, and a tail
const Row kSpecials = {kNan, -kNan, kInfinity, -kInfinity, 0.0, -0.0, 0x1p-140, -0x1p-140, 1, -1, 2.5};

enum class Zeros { Signed, Either };

// The first element that differs, if any.
std::string difference(const TensorData& actual, const Row& expected, Zeros zeros) {
  if (actual.size() != std::ssize(expected)) return "the sizes differ";
  for (int64_t i = 0; i < actual.size(); ++i) {
    const double got = actual.real_at(i);
    const double want = static_cast<float>(expected[i]);
    const bool same = std::isnan(want) ? std::isnan(got)
                      : want == 0      ? got == 0 && (zeros == Zeros::Either || std::signbit(got) == std::signbit(want))
                      : std::isinf(want) ? got == want
                                         : std::abs(got - want) <= 1e-5 * std::abs(want) + 0x1p-148;
    if (!same) return fmt::format("element {} is {}, not {}", i, got, want);
  }
  return "";
}

// One model, whose outputs are checked by the evaluator and under the default and some random schedules.
class Batch {
 public:
  ModelBuilder model{22};

  std::string input(const Shape& shape, const Row& values) {
    inputs_.push_back(floats(shape, {values.begin(), values.end()}));
    return model.input(fmt::format("in{}", inputs_.size()), shape);
  }
  std::string scalar(float value) { return model.constant(floats({}, {value})); }

  void expect(const std::string& label, const std::string& value, Row expected, Zeros zeros = Zeros::Signed) {
    model.output(value);
    outputs_.push_back({label, std::move(expected), zeros});
  }

  void check(int random_schedules) const {
    const Program program = extract_program(model.import());
    compare("evaluated", evaluate_program(program, inputs_));
    std::mt19937_64 random(1);
    for (int round = 0; round <= random_schedules; ++round) {
      std::vector<Steps> schedules;
      for (const Task& task : program.tasks) {
        const Space space(task.dag, test_target());
        const Result<Candidate> drawn = round == 0 ? space.default_candidate() : space.sample(random);
        schedules.push_back(drawn ? drawn->steps : space.default_candidate().steps);
      }
      compare(fmt::format("schedule {}", round),
              LoadedModel(program, schedules, {.target = test_target()}).run(inputs_));
    }
  }

 private:
  struct Output {
    std::string label;
    Row expected;
    Zeros zeros;
  };

  void compare(const std::string& engine, const std::vector<TensorData>& results) const {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      EXPECT_EQ(difference(results.at(i), outputs_[i].expected, outputs_[i].zeros), "")
          << outputs_[i].label << ", " << engine;
    }
  }

  std::vector<TensorData> inputs_;
  std::vector<Output> outputs_;
};

double larger(double a, double b) { return std::isnan(a) || a > b || (a == b && !std::signbit(a)) ? a : b; }
double smaller(double a, double b) { return -larger(-a, -b); }
double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return larger(x, 0) + std::log1p(std::exp(-std::abs(x))); }
double hard_sigmoid(double x, double slope) { return smaller(larger(slope * x + 0.5, 0), 1); }

struct Unary {
  const char* op;
  double (*function)(double);
  Zeros zeros = Zeros::Signed;
};

const Unary kUnaries[] = {
    {"Abs", std::abs},
    {"Neg", [](double x) { return -x; }},
    {"Sqrt", std::sqrt},
    {"Exp", std::exp},
    {"Log", std::log},
    {"Erf", std::erf},
    {"Tanh", std::tanh},
    {"Floor", std::floor},
    {"Ceil", std::ceil},
    {"Round", std::nearbyint},
    {"Sin", std::sin},
    {"Acos", std::acos},
    {"Atanh", std::atanh},
    {"Reciprocal", [](double x) { return 1 / x; }},
    {"IsNaN", [](double x) { return std::isnan(x) ? 1.0 : 0; }},
    {"IsInf", [](double x) { return std::isinf(x) ? 1.0 : 0; }},
    {"Sign", [](double x) { return x == 0          ? 0
                                   : std::isnan(x) ? x
                                                   : std::copysign(1.0, x); }},
    {"Relu", [](double x) { return larger(x, 0); }, Zeros::Either},
    {"LeakyRelu", [](double x) { return x < 0 ? 0.01 * x : x; }},
    {"ThresholdedRelu", [](double x) { return x > 1 ? x : 0; }},
    {"Sigmoid", logistic},
    {"HardSigmoid", [](double x) { return hard_sigmoid(x, 0.2); }},
    {"HardSwish", [](double x) { return x * hard_sigmoid(x, 1.0 / 6); }},
    {"Softplus", softplus},
    {"Softsign", [](double x) { return x / (1 + std::abs(x)); }},
    {"Mish", [](double x) { return x * std::tanh(softplus(x)); }},
    {"Gelu", [](double x) { return x * std::erfc(-x / std::sqrt(2)) / 2; }},
    {"Elu", [](double x) { return x < 0 ? std::expm1(x) : x; }},
    {"Celu", [](double x) { return x < 0 ? std::expm1(x) : x; }},
    {"Selu", [](double x) { return 1.05070102 * (x < 0 ? 1.67326319 * std::expm1(x) : x); }},
};

struct Binary {
  const char* op;
  double (*function)(double, double);
  Zeros zeros = Zeros::Signed;
};

const Binary kBinaries[] = {
    {"Add", [](double a, double b) { return a + b; }},
    {"Mul", [](double a, double b) { return a * b; }},
    {"Div", [](double a, double b) { return a / b; }},
    {"Pow", std::pow},
    {"Max", larger, Zeros::Either},
    {"Min", smaller, Zeros::Either},
    {"Equal", [](double a, double b) { return a == b ? 1.0 : 0; }},
    {"GreaterOrEqual", [](double a, double b) { return a >= b ? 1.0 : 0; }},
    {"PRelu", [](double a, double b) { return a < 0 ? a * b : a; }},
};

Row mapped(const Row& x, const std::function<double(double)>& function) {
  Row y;
  std::ranges::transform(x, std::back_inserter(y), function);
  return y;
}

// Every pair of special values, at every place in a row.
TEST(SpecialValues, ElementwiseOperatorsTreatEachLaneAlike) {
  Batch batch;
  Row a, b;
  const auto count = std::ssize(kSpecials);
  for (int64_t row = 0; row < count * count; ++row) {
    for (int64_t lane = 0; lane < kLength; ++lane) {
      a.push_back(kSpecials[(row + lane) % count]);
      b.push_back(kSpecials[(row / count + lane) % count]);
    }
  }
  const std::string x = batch.input({count * count, kLength}, a);
  const std::string y = batch.input({count * count, kLength}, b);
  for (const auto& [op, function, zeros] : kUnaries)
    batch.expect(op, batch.model.node(op, {x}), mapped(a, function), zeros);
  for (const auto& [op, function, zeros] : kBinaries) {
    Row expected;
    std::ranges::transform(a, b, std::back_inserter(expected), function);
    batch.expect(op, batch.model.node(op, {x, y}), expected, zeros);
  }
  for (const float exponent : {0.0F, 0.5F, -0.5F, 3.0F, -1.0F}) {
    batch.expect(fmt::format("Pow {}", exponent), batch.model.node("Pow", {x, batch.scalar(exponent)}),
                 mapped(a, [&](double v) { return std::pow(v, exponent); }));
  }
  batch.expect("Clip", batch.model.node("Clip", {x, batch.scalar(-1), batch.scalar(2)}),
               mapped(a, [](double v) { return smaller(larger(v, -1), 2); }));
  batch.expect("Where", batch.model.node("Where", {batch.model.node("IsNaN", {x}), batch.scalar(7), x}),
               mapped(a, [](double v) { return std::isnan(v) ? 7 : v; }));
  Ints places(a.size());
  std::iota(places.begin(), places.end(), 0);
  Row largest;
  std::ranges::transform(a, b, std::back_inserter(largest), larger);
  const Shape flat = {std::ssize(a)};
  batch.expect("ScatterElements",
               batch.model.node("ScatterElements",
                                {batch.input(flat, a), batch.model.constant(integers(places)), batch.input(flat, b)},
                                {{"reduction", "max"}}),
               largest, Zeros::Either);
  batch.check(0);
}

// Rows that have a special value at each place in turn: among numbers, among zeros of either sign, and with a second.
std::vector<Row> special_rows() {
  std::vector<Row> rows;
  for (int64_t place = 0; place < kLength; ++place) {
    for (const double special : {kNan, -kNan, kInfinity, -kInfinity}) {
      Row row;
      for (int64_t i = 0; i < kLength; ++i) row.push_back(static_cast<double>(i * 7 % 11) - 4.5);
      row[place] = special;
      rows.push_back(row);
      row[(place + 5) % kLength] = special;
      rows.push_back(row);
    }
    for (const double zero : {0.0, -0.0}) rows.emplace_back(kLength, zero)[place] = -zero;
  }
  for (const double all : {kNan, -kInfinity, kInfinity, -0.0}) rows.emplace_back(kLength, all);
  return rows;
}

double maximum(const Row& row) { return std::accumulate(row.begin(), row.end(), -kInfinity, larger); }
double minimum(const Row& row) { return std::accumulate(row.begin(), row.end(), kInfinity, smaller); }
double sum(const Row& row) { return std::accumulate(row.begin(), row.end(), 0.0); }

double place_of(const Row& row, double value, bool last = false) {
  const auto is_it = [&](double x) { return x == value || std::isnan(x); };
  return static_cast<double>(last ? row.rend() - std::find_if(row.rbegin(), row.rend(), is_it) - 1
                                  : std::ranges::find_if(row, is_it) - row.begin());
}

Row log_softmax(const Row& row) {
  const Row shifted = mapped(row, [peak = maximum(row)](double x) { return x - peak; });
  const double total = sum(mapped(shifted, [](double x) { return std::exp(x); }));
  return mapped(shifted, [&](double x) { return x - std::log(total); });
}

// A NaN is the largest, and of equals the earlier comes first.
Row top_places(const Row& row, bool largest) {
  Row places(row.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, [&](double i, double j) {
    const double low = row[static_cast<size_t>(largest ? j : i)], high = row[static_cast<size_t>(largest ? i : j)];
    return !std::isnan(low) && (low < high || std::isnan(high));
  });
  places.resize(4);
  return places;
}

// The special rows, laid along one axis of a matrix.
class Rows {
 public:
  Rows(Batch& batch, int64_t axis) : batch_(batch), axis_(axis) {
    const auto count = std::ssize(rows_);
    x = batch.input(axis == 1 ? Shape{count, kLength} : Shape{kLength, count},
                    each([](const Row& row) { return row; }));
  }

  Row each(const std::function<Row(const Row&)>& function) const {
    Row all;
    for (size_t r = 0; r < rows_.size(); ++r) {
      const Row result = function(rows_[r]);
      all.resize(rows_.size() * result.size());
      for (size_t i = 0; i < result.size(); ++i)
        all[axis_ == 1 ? r * result.size() + i : i * rows_.size() + r] = result[i];
    }
    return all;
  }

  void reduce(const std::string& op, const std::function<double(const Row&)>& function, Zeros zeros) {
    batch_.expect(label(op), batch_.model.node(op, {x, batch_.model.constant(integers({axis_}))}),
                  each([&](const Row& row) { return Row{function(row)}; }), zeros);
  }

  void along(const std::string& op, Attributes attributes, const std::function<Row(const Row&)>& function) {
    attributes["axis"] = axis_;
    batch_.expect(label(op), batch_.model.node(op, {x}, attributes), each(function), Zeros::Either);
  }

  std::string label(const std::string& op) const { return fmt::format("{} along {}", op, axis_); }

  std::string x;

 private:
  Batch& batch_;
  int64_t axis_;
  std::vector<Row> rows_ = special_rows();
};

TEST(SpecialValues, ReductionsDependOnNeitherPlaceNorSchedule) {
  Batch batch;
  for (const int64_t axis : {0, 1}) {
    Rows rows(batch, axis);
    rows.reduce("ReduceMax", maximum, Zeros::Signed);
    rows.reduce("ReduceMin", minimum, Zeros::Signed);
    rows.reduce("ReduceSum", sum, Zeros::Either);
    rows.reduce(
        "ReduceLogSumExp",
        [](const Row& row) { return std::log(sum(mapped(row, [](double x) { return std::exp(x); }))); }, Zeros::Signed);
    rows.along("ArgMax", {}, [](const Row& row) { return Row{place_of(row, maximum(row))}; });
    rows.along("ArgMin", {{"select_last_index", number(1)}},
               [](const Row& row) { return Row{place_of(row, minimum(row), true)}; });
    rows.along("LogSoftmax", {}, log_softmax);
    rows.along("Softmax", {},
               [](const Row& row) { return mapped(log_softmax(row), [](double x) { return std::exp(x); }); });
    rows.along("Hardmax", {}, [](const Row& row) {
      Row one(row.size());
      one[static_cast<size_t>(place_of(row, maximum(row)))] = 1;
      return one;
    });
    const std::string places = fmt::format("places{}", axis);
    batch.model.node("TopK", {rows.x, batch.model.constant(integers({4}))}, {"top" + places, places},
                     {{"axis", axis}, {"largest", axis}});
    batch.expect(rows.label("TopK"), places, rows.each([&](const Row& row) { return top_places(row, axis == 1); }));
  }
  batch.check(3);
}

// Each row is a channel of an image that is one pixel high.
TEST(SpecialValues, AWindowSpreadsAValueToItsOwnOutputsOnly) {
  Batch batch;
  Rows rows(batch, 1);
  const auto channels = std::ssize(special_rows());
  const std::string image =
      batch.model.node("Reshape", {rows.x, batch.model.constant(integers({1, channels, 1, kLength}))});
  const auto windows = [&](const std::function<double(const Row& taps, int64_t first)>& function) {
    return rows.each([&](const Row& row) {
      Row result;
      for (int64_t i = 0; i < kLength; ++i) {
        const int64_t first = std::max<int64_t>(i - 1, 0);
        result.push_back(function({row.begin() + first, row.begin() + std::min(i + 2, kLength)}, first));
      }
      return result;
    });
  };
  const Attributes window = {{"kernel_shape", Ints{1, 3}}, {"pads", Ints{0, 1, 0, 1}}};
  batch.model.node("MaxPool", {image}, {"largest", "place"}, window);
  batch.expect("MaxPool", "largest", windows([](const Row& taps, int64_t) { return maximum(taps); }));
  batch.expect("MaxPool's indices", batch.model.node("Mod", {"place", batch.model.constant(integers({kLength}))}),
               windows([](const Row& taps, int64_t first) {
                 return static_cast<double>(first) + place_of(taps, maximum(taps));
               }));
  batch.expect("AveragePool", batch.model.node("AveragePool", {image}, window),
               windows([](const Row& taps, int64_t) { return sum(taps) / static_cast<double>(taps.size()); }),
               Zeros::Either);
  batch.expect("GlobalMaxPool", batch.model.node("GlobalMaxPool", {image}),
               rows.each([](const Row& row) { return Row{maximum(row)}; }));
  const std::string ones = batch.model.constant(floats({channels, 1, 1, 3}, std::vector<float>(3 * channels, 1)));
  batch.expect("Conv", batch.model.node("Conv", {image, ones}, {{"group", channels}, {"pads", Ints{0, 1, 0, 1}}}),
               windows([](const Row& taps, int64_t) { return sum(taps); }), Zeros::Either);
  const std::string infinite =
      batch.model.constant(floats({1, 1, 1, 3}, {std::numeric_limits<float>::infinity(), 1, 1}));
  Row on_padding(kLength, kInfinity);
  on_padding[0] = kNan;
  batch.expect("an infinite weight",
               batch.model.node("Conv", {batch.input({1, 1, 1, kLength}, Row(kLength, 1)), infinite},
                                {{"pads", Ints{0, 1, 0, 1}}}),
               on_padding);
  batch.check(3);
}

// The maximum of a softmax may drop a NaN, since its sum does not. That of any other formula may not.
TEST(SpecialValues, AMaximumThatShiftsSomethingElseKeepsItsNan) {
  Batch batch;
  Rows rows(batch, 1);
  ModelBuilder& model = batch.model;
  const std::string axes = model.constant(integers({1}));
  const std::string zeros =
      batch.input({std::ssize(special_rows()), kLength}, rows.each([](const Row& row) { return Row(row.size()); }));
  const std::string powers = model.node("Exp", {model.node("Sub", {zeros, model.node("ReduceMax", {rows.x, axes})})});
  batch.expect("the sum", model.node("ReduceSum", {powers, axes}),
               rows.each([](const Row& row) { return Row{kLength * std::exp(-maximum(row))}; }));
  batch.check(1);
}

}  // namespace
}  // namespace tilesmith::testing
