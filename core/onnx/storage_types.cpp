#include "onnx/storage_types.h"

#include <optional>
#include <set>
#include <string_view>

#include "onnx/control_nodes.h"
#include "ops/casts.h"

namespace tilesmith {
namespace {

// These need the types themselves, or only pass a value on.
bool takes_storage_types(const GraphNode& node) {
  return node.op == "Cast" || node.op == "CastLike" || node.op == "BitCast" || node.op == "Identity" ||
         is_control_node(node.op);
}

// The 4-bit integers and 8-bit floats reach the operators that quantise, and those that only move elements, as they
// are.
bool takes_as_stored(const GraphNode& node, DType dtype) {
  static const std::set<std::string_view> kOperators = {"QuantizeLinear",
                                                        "DequantizeLinear",
                                                        "QLinearMatMul",
                                                        "com.microsoft.QuantizeLinear",
                                                        "com.microsoft.DequantizeLinear",
                                                        "com.microsoft.GatherBlockQuantized",
                                                        "Reshape",
                                                        "Flatten",
                                                        "Squeeze",
                                                        "Unsqueeze",
                                                        "Transpose",
                                                        "Shape",
                                                        "Size"};
  return !is_storage(dtype) || (byte_size(dtype) == 1 && kOperators.contains(node.op));
}

// The type that ONNX gives to an output that was computed as float32. For most, that of the first float input.
DType declared_type(const GraphNode& node, const OptionalArrays& inputs, size_t output) {
  for (const char* names_the_type : {"dtype", "output_dtype", "output_datatype"}) {
    const auto found = node.attributes.find(names_the_type);
    if (found == node.attributes.end()) continue;
    const auto* number = std::get_if<int64_t>(&found->second);
    if (number == nullptr || *number != 0) return DType::Float32;
  }
  if (node.op == "LayerNormalization" && output > 0) return DType::Float32;
  if (node.op == "MelWeightMatrix") return DType::Float32;
  size_t first = 0;
  if (node.op.ends_with("DequantizeLinear")) first = 1;
  if (node.op == "com.microsoft.GatherBlockQuantized") first = 2;
  if (node.op == "LinearAttention" && output > 0 && inputs.size() > 3 && inputs[3]) first = 3;
  if (node.op == "RMSNormalization" || node.op == "SimplifiedLayerNormalization") first = 1;
  if (node.op == "OneHot") first = 2;
  if (node.op == "BatchNormalization" && output > 0) first = 3;
  for (size_t i = first; i < inputs.size(); ++i) {
    if (inputs[i] && (is_float(inputs[i]->dtype) || is_storage(inputs[i]->dtype))) return inputs[i]->dtype;
  }
  return DType::Float32;
}

// A bound that Clip leaves out is the limit of the declared type, which the operator does not get to see.
void add_clip_bounds(FlowBuilder& builder, const GraphNode& node, OptionalArrays& inputs) {
  if (node.op != "Clip" || !node.attributes.empty() || inputs.empty() || !inputs[0]) return;
  const DType dtype = inputs[0]->dtype;
  if (!is_storage_float(dtype)) return;
  if (inputs.size() < 3) inputs.resize(3);
  if (!inputs[1]) inputs[1] = builder.scalar(computed_in(dtype), -largest_finite(dtype));
  if (!inputs[2]) inputs[2] = builder.scalar(computed_in(dtype), largest_finite(dtype));
}

}  // namespace

OptionalArrays StorageTypes::widened(FlowBuilder& builder, const GraphNode& node, OptionalArrays inputs) {
  if (takes_storage_types(node)) return inputs;
  add_clip_bounds(builder, node, inputs);
  for (std::optional<Array>& input : inputs) {
    if (!input || takes_as_stored(node, input->dtype)) continue;
    TensorId& wide = wide_[input->id];
    if (!wide.valid()) wide = cast_array(builder, *input, computed_in(input->dtype)).id;
    input = builder.array(wide);
  }
  return inputs;
}

OptionalArrays StorageTypes::narrowed(FlowBuilder& builder, const GraphNode& node, const OptionalArrays& inputs,
                                      OptionalArrays outputs) {
  if (takes_storage_types(node)) return outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DType declared = declared_type(node, inputs, i);
    if (!outputs[i] || !is_storage(declared) || outputs[i]->dtype != computed_in(declared)) continue;
    const TensorId wide = outputs[i]->id;
    outputs[i] = cast_array(builder, *outputs[i], declared);
    if (byte_size(declared) > 1) wide_[outputs[i]->id] = wide;
  }
  return outputs;
}

}  // namespace tilesmith
