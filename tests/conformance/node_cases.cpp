#include "conformance/node_cases.h"

#include <gtest/gtest.h>

#include <numeric>

#include "conformance/stored_case.h"
#include "ops/operator.h"

namespace tilesmith::testing {

Operand fixed(const TensorData& value) {
  Operand operand(value);
  operand.is_fixed = true;
  return operand;
}

TensorData longs(Shape shape, const Ints& values) { return TensorData::of(DType::Int64, std::move(shape), values); }

TensorData bools(Shape shape, const std::vector<uint8_t>& values) {
  return TensorData::of(DType::Bool, std::move(shape), values);
}

TensorData list(const std::vector<float>& values) { return floats({std::ssize(values)}, values); }

TensorData counting(const Shape& shape) {
  std::vector<float> values(element_count(shape));
  std::iota(values.begin(), values.end(), 0.0F);
  return floats(shape, values);
}

Attribute number(int64_t value) { return value; }

void NodeCases::add(const std::string& op, const std::vector<Operand>& operands, const Attributes& attributes,
                    const std::vector<TensorData>& expected) {
  std::string description = op;
  std::vector<std::string> inputs;
  for (const Operand& operand : operands) {
    description += " " + (operand.value ? attribute_text(*operand.value) : "-");
    if (!operand.value || operand.is_fixed) {
      inputs.push_back(operand.value ? model_.constant(*operand.value) : "");
      continue;
    }
    inputs.push_back(model_.input(fmt::format("in{}", inputs_.size()), operand.value->shape(), operand.value->dtype()));
    inputs_.push_back(*operand.value);
  }
  for (const auto& [name, value] : attributes) description += fmt::format(" {}={}", name, attribute_text(value));
  std::vector<std::string> outputs;
  for (const TensorData& value : expected) {
    descriptions_.push_back(fmt::format("output {} of {}", outputs.size(), description));
    model_.output(outputs.emplace_back(fmt::format("out{}", expected_.size())));
    expected_.push_back(value);
  }
  model_.node(op, inputs, outputs, attributes);
}

void NodeCases::check() const {
  const ImportedModel imported = import();
  imported.require_complete();
  const Program program = extract_program(imported);
  const std::vector<TensorData> evaluated = evaluate_program(program, inputs_);
  const std::vector<TensorData> compiled = run_compiled(program, inputs_);
  for (size_t i = 0; i < expected_.size(); ++i) {
    EXPECT_EQ(mismatch(evaluated.at(i), expected_[i]), "") << "evaluated " << descriptions_[i];
    EXPECT_EQ(mismatch(compiled.at(i), expected_[i]), "") << "compiled " << descriptions_[i];
  }
}

UserError refusal_of(const std::string& op, const std::vector<Operand>& operands, const Attributes& attributes) {
  NodeCases cases(kNewestOpset);
  cases.add(op, operands, attributes, {TensorData()});
  try {
    cases.import().require_complete();
  } catch (const UserError& error) {
    return error;
  }
  ADD_FAILURE() << op << " was accepted";
  return UserError("");
}

}  // namespace tilesmith::testing
