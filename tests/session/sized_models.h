// Small models with named sizes, for the tests of all that a user does with ranges and state. Link test_models.
#pragma once

#include <onnx/onnx_pb.h>

#include <string>
#include <vector>

#include "support/models.h"

namespace tilesmith::testing {

// A size that starts with a digit is a number, and any other a name.
inline std::string named_input(ModelBuilder& model, const std::string& name, const std::vector<std::string>& sizes) {
  Shape shape;
  for (const std::string& size : sizes) shape.push_back(size.front() <= '9' ? std::stoll(size) : -1);
  model.input(name, shape);
  auto& input = *model.proto().mutable_graph()->mutable_input()->rbegin();
  auto& declared = *input.mutable_type()->mutable_tensor_type()->mutable_shape();
  for (int d = 0; d < declared.dim_size(); ++d) {
    if (shape[d] < 0) declared.mutable_dim(d)->set_dim_param(sizes[d]);
  }
  return name;
}

// y = relu(x W) V, for x of batch x length x 32.
inline Bytes encoder_model() {
  ModelBuilder model;
  const std::string x = named_input(model, "x", {"batch", "length", "32"});
  const std::string hidden = model.node("Relu", {model.node("MatMul", {x, model.weights({32, 64})})});
  model.node("MatMul", {hidden, model.weights({64, 16})}, {"y"}, {});
  model.output("y");
  return model.bytes();
}

// present.0 is past.0 followed by the rows of x, and y is the mean of its rows.
inline Bytes cache_model() {
  ModelBuilder model;
  const std::string x = named_input(model, "x", {"1", "length", "2"});
  const std::string past = named_input(model, "past.0", {"1", "past", "2"});
  model.node("Concat", {past, x}, {"present.0"}, {{"axis", int64_t{1}}});
  model.node("ReduceMean", {"present.0"}, {"y"}, {{"axes", std::vector<int64_t>{1}}, {"keepdims", int64_t{0}}});
  model.output("y");
  model.output("present.0");
  return model.bytes();
}

// y is -x in rows of two, so only an even length works.
inline Bytes pairs_model() {
  ModelBuilder model;
  const std::string x = model.node("Neg", {named_input(model, "x", {"length"})});
  model.node("Reshape", {x, model.constant(integers({-1, 2}))}, {"y"}, {});
  model.proto().mutable_graph()->mutable_node()->rbegin()->set_name("pair up");
  model.output("y");
  return model.bytes();
}

}  // namespace tilesmith::testing
