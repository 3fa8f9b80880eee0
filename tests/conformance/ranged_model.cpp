#include "conformance/ranged_model.h"

#include <fmt/ranges.h>
#include <gtest/gtest.h>
#include <onnx/onnx_pb.h>

#include <cmath>
#include <optional>
#include <random>
#include <sstream>

#include "conformance/stored_case.h"
#include "deploy/loaded_model.h"
#include "tasks/sized_program.h"

namespace tilesmith::testing {
namespace {

const std::map<std::string, Interval> kRanges = {
    {"n", {0, 3}}, {"l", {0, 19}}, {"p", {0, 7}}, {"h", {0, 13}}, {"w", {0, 18}}};
constexpr int kRandomSamples = 8;
constexpr int kFewestAccepted = 3;

}  // namespace

std::string RangedModel::real(const std::string& shape, float low, float high) {
  return add_input(shape, {{}, DType::Float32, low, high});
}

std::string RangedModel::whole(const std::string& shape, int low, int high, DType dtype) {
  return add_input(shape, {{}, dtype, static_cast<float>(low), static_cast<float>(high) + 0.99F});
}

std::string RangedModel::add_input(const std::string& shape, Input input) {
  std::istringstream words(shape);
  for (std::string word; words >> word;) input.shape.push_back(word);
  const std::string name = model_.input(fmt::format("in{}", inputs_.size()), Shape(input.shape.size(), 1), input.dtype);
  auto* declared = model_.proto().mutable_graph()->mutable_input()->rbegin()->mutable_type()->mutable_tensor_type();
  for (int d = 0; const std::string& word : input.shape) {
    auto* dimension = declared->mutable_shape()->mutable_dim(d++);
    if (kRanges.contains(word)) ranges_[word] = kRanges.at(word);
    kRanges.contains(word) ? dimension->set_dim_param(word) : dimension->set_dim_value(std::stoll(word));
  }
  inputs_.push_back(std::move(input));
  return name;
}

void RangedModel::result(const std::string& op, const std::vector<std::string>& inputs, const Attributes& attributes,
                         int outputs) {
  std::vector<std::string> names;
  for (int i = 0; i < outputs; ++i) model_.output(names.emplace_back(fmt::format("out{}", outputs_++)));
  model_.node(op, inputs, names, attributes);
}

// Both ends and the primes between, then each size by itself at 0 and at 1, then random ones.
std::vector<RangedModel::Sizes> RangedModel::samples() const {
  std::mt19937_64 random(16);
  const auto sample = [&](std::optional<int64_t> value) {
    Sizes sizes;
    for (const auto& [name, range] : ranges_) {
      sizes[name] = value ? std::min(*value, range.high) : 1 + static_cast<int64_t>(random() % range.high);
    }
    return sizes;
  };
  std::vector<Sizes> all;
  for (const int64_t value : {0, 1, 2, 3, 4, 7, 12, 19}) all.push_back(sample(value));
  for (const auto& [name, range] : ranges_) {
    for (const int64_t value : {0, 1}) all.emplace_back(sample({}))[name] = value;
  }
  for (int i = 0; i < kRandomSamples; ++i) all.push_back(sample({}));
  return all;
}

std::vector<TensorData> RangedModel::inputs_at(const Sizes& sizes) const {
  std::vector<TensorData> values;
  for (const Input& input : inputs_) {
    Shape shape;
    for (const std::string& word : input.shape)
      shape.push_back(sizes.contains(word) ? sizes.at(word) : std::stoll(word));
    const TensorData reals = random_floats(shape, values.size() + 1, input.low, input.high);
    Bytes bytes(reals.size() * byte_size(input.dtype));
    for (int64_t i = 0; i < reals.size(); ++i) {
      const double value = is_float(input.dtype) ? reals.real_at(i) : std::floor(reals.real_at(i));
      write_scalar(input.dtype, bytes.data(), i, make_scalar(input.dtype, value));
    }
    values.emplace_back(input.dtype, shape, std::move(bytes));
  }
  return values;
}

void RangedModel::check(bool compiled) const {
  const ImportedModel imported = model_.import({.dim_ranges = ranges_});
  imported.require_complete();
  const Program program = extract_program(imported);
  std::optional<LoadedModel> loaded;
  if (compiled || program.control)
    loaded.emplace(program, default_schedules(program), BuildOptions{.target = test_target()});

  int accepted = 0;
  for (const Sizes& sizes : samples()) {
    SCOPED_TRACE(fmt::format("at {}", sizes));
    const std::vector<TensorData> inputs = inputs_at(sizes);
    std::optional<Program> fixed;
    std::string refusal;
    try {
      const ImportedModel model = model_.import({.dims = sizes});
      model.require_complete();
      fixed = extract_program(model);
    } catch (const UserError& error) {
      refusal = error.what();
    }
    SizeValues values;
    for (const SizeVariable& variable : program.variables) values.push_back(sizes.at(variable.name));
    const Result<int> served = case_at(program, values);
    EXPECT_EQ(static_cast<bool>(served), fixed.has_value()) << (served ? refusal : served.refusal().reason);
    if (!served || !fixed) continue;
    ++accepted;
    const std::vector<TensorData> expected = evaluate_program(*fixed, inputs);
    const std::vector<TensorData> actual =
        loaded ? loaded->run(inputs) : evaluate_program(program_at(program, values).program, inputs);
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_EQ(mismatch(actual.at(i), expected[i]), "") << "output " << i;
  }
  EXPECT_GE(accepted, kFewestAccepted);
}

}  // namespace tilesmith::testing
