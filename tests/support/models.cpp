#include "support/models.h"

#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include <cmath>

#include "base/overloaded.h"
#include "base/random_tensor.h"
#include "compute/evaluator.h"

namespace tilesmith::testing {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;

int onnx_type(DType dtype) { return traits_of(dtype).onnx; }

void write_tensor(TensorProto& proto, const TensorData& value) {
  proto.set_data_type(onnx_type(value.dtype()));
  for (const int64_t size : value.shape()) proto.add_dims(size);
  std::string bytes(as_text(value.bytes()));
  if (traits_of(value.dtype()).bits == 4) {
    for (size_t i = 0; i < bytes.size(); i += 2) bytes[i / 2] = static_cast<char>((bytes[i] & 15) | bytes[i + 1] * 16);
    bytes.resize((bytes.size() + 1) / 2);
  }
  proto.set_raw_data(bytes);
}

AttributeProto::AttributeType write_attribute(AttributeProto& proto, const Attribute& attribute) {
  return match(
      attribute, [&](int64_t value) { return proto.set_i(value), AttributeProto::INT; },
      [&](float value) { return proto.set_f(value), AttributeProto::FLOAT; },
      [&](const std::string& value) { return proto.set_s(value), AttributeProto::STRING; },
      [&](const std::vector<int64_t>& values) {
        return proto.mutable_ints()->Add(values.begin(), values.end()), AttributeProto::INTS;
      },
      [&](const std::vector<float>& values) {
        return proto.mutable_floats()->Add(values.begin(), values.end()), AttributeProto::FLOATS;
      },
      [&](const std::vector<std::string>& values) {
        return proto.mutable_strings()->Add(values.begin(), values.end()), AttributeProto::STRINGS;
      },
      [&](const TensorData& value) { return write_tensor(*proto.mutable_t(), value), AttributeProto::TENSOR; },
      [&](const OpaqueAttribute&) { return proto.mutable_g(), AttributeProto::GRAPH; });
}

}  // namespace

ModelBuilder::ModelBuilder(int opset) : proto_(std::make_unique<onnx::ModelProto>()) {
  proto_->set_ir_version(8);
  proto_->add_opset_import()->set_version(opset);
  proto_->mutable_graph()->set_name("test");
}

ModelBuilder::~ModelBuilder() = default;

std::string ModelBuilder::input(const std::string& name, const Shape& shape, DType dtype) {
  onnx::ValueInfoProto& info = *proto_->mutable_graph()->add_input();
  info.set_name(name);
  info.mutable_type()->mutable_tensor_type()->set_elem_type(onnx_type(dtype));
  onnx::TensorShapeProto& sizes = *info.mutable_type()->mutable_tensor_type()->mutable_shape();
  for (const int64_t size : shape) {
    if (size < 0) {
      sizes.add_dim()->set_dim_param("batch");
    } else {
      sizes.add_dim()->set_dim_value(size);
    }
  }
  return name;
}

std::string ModelBuilder::constant(const TensorData& value, std::string name) {
  if (name.empty()) name = fmt::format("constant{}", next_name_++);
  TensorProto& tensor = *proto_->mutable_graph()->add_initializer();
  tensor.set_name(name);
  write_tensor(tensor, value);
  return name;
}

std::string ModelBuilder::weights(const Shape& shape, float low, float high) {
  return constant(random_floats(shape, 1000 + next_name_, low, high));
}

std::string ModelBuilder::node(const std::string& op, const std::vector<std::string>& inputs,
                               const Attributes& attributes) {
  std::string name = fmt::format("value{}", next_name_++);
  node(op, inputs, {name}, attributes);
  return name;
}

void ModelBuilder::node(const std::string& op, const std::vector<std::string>& inputs,
                        const std::vector<std::string>& outputs, const Attributes& attributes) {
  onnx::NodeProto& added = *proto_->mutable_graph()->add_node();
  const size_t dot = op.rfind('.');
  if (dot != std::string::npos) added.set_domain(op.substr(0, dot));
  added.set_op_type(op.substr(dot + 1));
  for (const std::string& name : inputs) added.add_input(name);
  for (const std::string& name : outputs) added.add_output(name);
  for (const auto& [name, value] : attributes) {
    AttributeProto& attribute = *added.add_attribute();
    attribute.set_name(name);
    attribute.set_type(write_attribute(attribute, value));
  }
}

void ModelBuilder::output(const std::string& name) { proto_->mutable_graph()->add_output()->set_name(name); }

Bytes ModelBuilder::bytes() const { return to_bytes(as_byte_view(proto_->SerializeAsString())); }

ImportedModel ModelBuilder::import(const ImportOptions& options) const {
  return import_onnx(bytes(), "test.onnx", options);
}

std::vector<TensorData> ModelBuilder::run(const std::vector<TensorData>& inputs, const ExtractOptions& options) const {
  const ImportedModel model = import();
  model.require_complete();
  return evaluate_program(extract_program(model, options), inputs);
}

TensorData floats(Shape shape, const std::vector<float>& values) {
  return TensorData::of(DType::Float32, std::move(shape), values);
}

TensorData integers(const std::vector<int64_t>& values) {
  return TensorData::of(DType::Int64, {std::ssize(values)}, values);
}

TensorData random_floats(const Shape& shape, uint64_t seed, float low, float high) {
  const TensorData unit = random_tensor(DType::Float32, shape, seed);
  std::vector<float> values;
  for (const float value : unit.values<float>()) values.push_back(low + (value + 1) / 2 * (high - low));
  return floats(shape, values);
}

std::vector<TensorData> evaluate_program(const Program& program, const std::vector<TensorData>& inputs) {
  check(inputs.size() == program.inputs.size(), "every input is given");
  std::vector<Bytes> memory;
  for (const Buffer& buffer : program.buffers) {
    const bool constant = buffer.kind == Buffer::Kind::Constant;
    memory.push_back(constant ? to_bytes(buffer.value().bytes()) : Bytes(buffer.bytes(), std::byte{0xff}));
    check(std::ssize(memory.back()) == buffer.bytes(), "a constant fills its buffer");
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Buffer& buffer = program.buffer(program.inputs[i]);
    check(inputs[i].dtype() == buffer.dtype && inputs[i].size() == element_count(buffer.shape), "an input fits");
    memory[program.inputs[i].index()] = to_bytes(inputs[i].bytes());
  }
  for (const Call& call : program.calls) {
    const Dag& dag = program.task(call.task).dag;
    const std::vector<TensorId> tensors = dag.arguments();
    check(tensors.size() == call.arguments.size(), "a call gives every argument");
    std::vector<void*> pointers;
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Tensor& tensor = dag.tensor(tensors[i]);
      const Buffer& buffer = program.buffer(call.arguments[i].buffer);
      const int64_t start = call.arguments[i].offset * byte_size(tensor.dtype);
      check(tensor.dtype == buffer.dtype && start >= 0 && start + tensor.span_bytes() <= buffer.bytes(),
            "an argument fits its buffer");
      check(tensor.role != Role::Constant || buffer.kind == Buffer::Kind::Constant, "a constant has its value");
      check(
          tensor.role != Role::Output || buffer.kind == Buffer::Kind::Output || buffer.kind == Buffer::Kind::Temporary,
          "inputs and constants are not written");
      pointers.push_back(memory[call.arguments[i].buffer.index()].data() + start);
    }
    evaluate(dag, pointers);
  }
  std::vector<TensorData> outputs;
  for (const BufferId id : program.outputs) {
    outputs.emplace_back(program.buffer(id).dtype, program.buffer(id).shape, memory[id.index()]);
  }
  return outputs;
}

std::string mismatch(const TensorData& actual, const TensorData& expected, double relative, double absolute) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return fmt::format("it is {} instead of {}", attribute_text(actual), attribute_text(expected));
  }
  for (int64_t i = 0; i < actual.size(); ++i) {
    const double got = actual.real_at(i);
    const double wanted = expected.real_at(i);
    const bool close = got == wanted || (std::isnan(got) && std::isnan(wanted)) ||
                       (std::isfinite(wanted) && std::abs(got - wanted) <= absolute + relative * std::abs(wanted));
    if (is_float(actual.dtype()) ? !close : actual.integer_at(i) != expected.integer_at(i)) {
      return fmt::format("element {} is {} instead of {}", i, got, wanted);
    }
  }
  return {};
}

}  // namespace tilesmith::testing
