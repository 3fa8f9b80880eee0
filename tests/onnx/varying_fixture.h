// What the tests of sizes that vary share. Their reference is the same model, imported at one fixed size after another.
#pragma once

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

#include "onnx/fixture.h"
#include "tasks/sized_program.h"

namespace tilesmith::testing {

using Ranges = std::map<std::string, Interval>;

// Each size is a number or a name.
inline void declare(onnx::ValueInfoProto& tensor, const std::vector<std::string>& sizes) {
  onnx::TensorShapeProto& shape = *tensor.mutable_type()->mutable_tensor_type()->mutable_shape();
  for (const std::string& size : sizes) {
    if (size.find_first_not_of("0123456789") == std::string::npos) {
      shape.add_dim()->set_dim_value(std::stoll(size));
    } else {
      shape.add_dim()->set_dim_param(size);
    }
  }
}

inline std::string input(ModelBuilder& model, const std::string& name, const std::vector<std::string>& sizes) {
  model.input(name, {});
  declare(*graph_of(model).mutable_input()->rbegin(), sizes);
  return name;
}

inline std::string list(ModelBuilder& model, const std::vector<int64_t>& values) {
  return model.constant(integers(values));
}

// As a list of one element, in the way that exporters write it.
inline std::string size_of(ModelBuilder& model, const std::string& tensor, int64_t axis) {
  const std::string size = model.node("Gather", {model.node("Shape", {tensor}), scalar(model, axis)});
  return model.node("Unsqueeze", {size, list(model, {0})});
}

inline std::vector<std::string> output_shapes(const ImportedModel& model) {
  std::vector<std::string> shapes;
  for (const FlowPort& output : model.flow.outputs) shapes.push_back(dims_text(model.flow[output.tensor].shape));
  return shapes;
}

inline void expect_as_fixed(const ModelBuilder& model, const ImportedModel& varying, const Program& program,
                            const SizeValues& values) {
  SCOPED_TRACE(fmt::format("at {}", fmt::join(values, ", ")));
  ImportOptions options;
  for (const SizeVariable& variable : varying.variables) options.dims[variable.name] = values[variable.number];
  const auto holds = [&](const SizeCase& each) { return each.when.at(values) != 0; };
  ASSERT_EQ(std::ranges::count_if(varying.cases, holds), 1);
  const std::string fault = refusal(model, options);
  ASSERT_EQ(case_at(program, values).ok(), fault == "0") << fault;
  if (fault != "0") return;
  std::vector<TensorData> inputs;
  for (const Dims& shape : varying.input_shapes)
    inputs.push_back(random_floats(shape_at(shape, values), inputs.size()));
  const std::vector<TensorData> expected = evaluate_program(extract_program(model.import(options)), inputs);
  const std::vector<TensorData> actual = evaluate_program(program_at(program, values).program, inputs);
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_EQ(mismatch(actual.at(i), expected[i]), "") << "output " << i;
}

// At every size in the ranges, the model gives what it gives when fixed there, and is refused where that is.
inline ImportedModel expect_right_throughout(const ModelBuilder& model, const Ranges& ranges) {
  ImportedModel varying = model.import({.dim_ranges = ranges});
  varying.require_complete();
  const Program program = extract_program(varying);
  SizeValues values;
  for (const SizeVariable& variable : varying.variables) values.push_back(variable.low);
  for (size_t carried = 0; carried < values.size();) {
    expect_as_fixed(model, varying, program, values);
    for (carried = 0; carried < values.size() && ++values[carried] > varying.variables[carried].high; ++carried) {
      values[carried] = varying.variables[carried].low;
    }
  }
  return varying;
}

}  // namespace tilesmith::testing
