// Operators whose results follow from constants and sizes alone.
#include <algorithm>

#include "ops/data_operands.h"
#include "ops/families.h"

namespace tilesmith {
namespace {

TensorData constant_value(const OpContext& op) {
  if (op.has("value_int")) return TensorData::of(DType::Int64, {}, std::vector{op.integer("value_int")});
  if (op.has("value_float")) return TensorData::of(DType::Float32, {}, std::vector{op.real("value_float")});
  if (op.has("value_ints")) {
    const std::vector<int64_t> values = op.integers("value_ints");
    return TensorData::of(DType::Int64, {std::ssize(values)}, values);
  }
  if (op.has("value_floats")) {
    const auto values = op.get<std::vector<float>>("value_floats");
    return TensorData::of(DType::Float32, {std::ssize(values)}, values);
  }
  return op.get<TensorData>(op.has("sparse_value") ? "sparse_value" : "value");
}

void constant(OpContext& op) { op.set_output(op.constant(constant_value(op))); }

void constant_of_shape(OpContext& op) {
  const TensorData zero = TensorData::of(DType::Float32, {}, std::vector{0.0F});
  op.set_output(op.filled(op.get<TensorData>("value", zero), sizes_from(op, 0)));
}

void shape(OpContext& op) {
  const Dims& sizes = op.input(0).shape;
  const int64_t rank = std::ssize(sizes);
  const auto place = [&](int64_t axis) {
    return sizes.begin() + std::clamp<int64_t>(axis + (axis < 0 ? rank : 0), 0, rank);
  };
  const auto start = place(op.integer("start", 0));
  const Dims part(start, std::max(start, place(op.integer("end", rank))));
  op.set_output(op.sizes({std::ssize(part)}, part));
}

void size(OpContext& op) { op.set_output(op.sizes({}, {op.input(0).size()})); }

// These entries list the operators and their attributes, and are reached in no other way.
void with_graphs(OpContext&) { broken("the importer lowers the nodes that have graphs"); }

constexpr Operator kOperators[] = {
    {"Constant", 1, constant, "sparse_value value value_float value_floats value_int value_ints", "no strings"},
    {"ConstantOfShape", 9, constant_of_shape, "value"},
    {"If", 1, with_graphs, "else_branch then_branch", "where a run decides, both branches give one type and rank"},
    {"Loop", 1, with_graphs, "body", "a carried value keeps its rank; with sequences, the trips are constant"},
    {"Scan", 8, with_graphs,
     "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
     "no `sequence_lens`"},
    {"Shape", 1, shape, "end start"},
    {"Size", 1, size},
};

}  // namespace

std::span<const Operator> constant_operators() { return kOperators; }

}  // namespace tilesmith
