// Small models whose sizes vary, or that have state.
#pragma once

#include <onnx/onnx_pb.h>

#include "deploy/networks.h"

namespace tilesmith::testing {

// A dimension is a name, or a number in digits.
inline std::string sized_input(ModelBuilder& model, const std::string& name, const std::vector<std::string>& dims,
                               DType dtype = DType::Float32) {
  model.input(name, Shape(dims.size(), 1), dtype);
  auto* shape = model.proto().mutable_graph()->mutable_input()->rbegin()->mutable_type()->mutable_tensor_type();
  for (int d = 0; d < std::ssize(dims); ++d) {
    auto* dim = shape->mutable_shape()->mutable_dim(d);
    if (std::isdigit(dims[d].front()) != 0) {
      dim->set_dim_value(std::stoll(dims[d]));
    } else {
      dim->set_dim_param(dims[d]);
    }
  }
  return name;
}

inline Program imported_with(const ModelBuilder& model, const ImportOptions& options) {
  const ImportedModel imported = model.import(options);
  imported.require_complete();
  return extract_program(imported);
}

// What the reference evaluator gives for the model when it is imported at the shapes of these inputs.
inline std::vector<TensorData> at_fixed_sizes(ModelBuilder& model, const std::vector<TensorData>& inputs) {
  ImportOptions options;
  for (int input = 0; input < std::ssize(inputs); ++input) {
    options.shapes[model.proto().graph().input(input).name()] = inputs[input].shape();
  }
  return evaluate_program(imported_with(model, options), inputs);
}

// Attention of `rows` over themselves, or over the keys that it is given.
inline std::string attention(ModelBuilder& model, const std::string& rows, const std::string& keys) {
  const std::string turned = model.node("Transpose", {keys}, {{"perm", std::vector<int64_t>{0, 2, 1}}});
  return model.node("MatMul", {model.node("Softmax", {model.node("MatMul", {rows, turned})}), keys});
}

// ids[batch, length] gives hidden[batch, length, width] and mean[batch, width].
inline void build_encoder(ModelBuilder& model, int64_t width = 8) {
  const std::string ids = sized_input(model, "ids", {"batch", "length"}, DType::Int64);
  const std::string rows = model.node("Gather", {model.weights({5, width}), ids});
  const std::string keys = model.node("MatMul", {rows, model.weights({width, width}, -0.2F, 0.2F)});
  const std::string mixed = model.node("MatMul", {attention(model, rows, keys), model.weights({width, width})});
  model.node("Add", {mixed, rows}, {"hidden"}, {});
  model.node("ReduceMean", {"hidden"}, {"mean"}, {{"axes", std::vector<int64_t>{1}}, {"keepdims", int64_t{0}}});
  model.output("hidden");
  model.output("mean");
}

// ids[batch, new] gives y[batch, new, 4]. A cache grows from `past` to `present`, and a sum from `sum` to `next_sum`.
inline void build_decoder(ModelBuilder& model) {
  const std::string ids = sized_input(model, "ids", {"batch", "new"}, DType::Int64);
  const std::string past = sized_input(model, "past", {"batch", "length", "4"});
  const std::string sum = sized_input(model, "sum", {"batch", "1", "4"});
  const std::string rows = model.node("Gather", {model.weights({5, 4}), ids});
  model.node("Concat", {past, model.node("MatMul", {rows, model.weights({4, 4})})}, {"present"},
             {{"axis", int64_t{1}}});
  const std::string most = model.node("ReduceMax", {rows}, {{"axes", std::vector<int64_t>{1}}});
  model.node("Add", {sum, most}, {"next_sum"}, {});
  model.node("Add", {attention(model, rows, "present"), sum}, {"y"}, {});
  for (const char* output : {"y", "present", "next_sum"}) model.output(output);
}

constexpr int64_t kCapacity = 6;

inline Program decoder_with_state(const ModelBuilder& model) {
  return imported_with(model, {.dim_ranges = {{"batch", {1, 2}}, {"new", {1, 3}}, {"length", {0, kCapacity}}},
                               .states = {{"present", "past"}, {"next_sum", "sum"}}});
}

// x[1, 1, height] is pooled by 4, repeated by 4 and put beside itself by the node 'join', so only multiples of 4 work.
inline Program multiples_of_four() {
  ModelBuilder model;
  const std::string x = sized_input(model, "x", {"1", "1", "height"});
  const std::vector<int64_t> four{4};
  const std::string pooled = model.node("MaxPool", {x}, {{"kernel_shape", four}, {"strides", four}});
  const std::string repeated = model.node("Tile", {pooled, model.constant(integers({1, 1, 4}))});
  model.node("Concat", {x, repeated}, {"join"}, {{"axis", int64_t{1}}});
  model.output("join");
  return imported_with(model, {.dim_ranges = {{"height", {4, 40}}}});
}

// Seeded indices into five rows.
inline TensorData token_ids(const Shape& shape, uint64_t seed) {
  std::vector<int64_t> ids(element_count(shape));
  for (int64_t& id : ids)
    id = static_cast<int64_t>((seed = seed * 6364136223846793005U + 1442695040888963407U) >> 33) % 5;
  return integers(ids).reshaped(shape);
}

}  // namespace tilesmith::testing
