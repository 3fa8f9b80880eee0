#include "sized_runs.h"

#include <onnx/onnx_pb.h>

#include <cctype>
#include <utility>

#include "tasks/sized_program.h"

namespace tilesmith::testing {

std::string symbolic_input(ModelBuilder& model, const std::string& name, const std::vector<std::string>& sizes,
                           DType dtype) {
  model.input(name, {}, dtype);
  auto& shape =
      *model.proto().mutable_graph()->mutable_input()->rbegin()->mutable_type()->mutable_tensor_type()->mutable_shape();
  for (const std::string& size : sizes) {
    if (std::isdigit(size[0]) != 0) {
      shape.add_dim()->set_dim_value(std::stoll(size));
    } else {
      shape.add_dim()->set_dim_param(size);
    }
  }
  return name;
}

std::string sliced(ModelBuilder& model, const std::string& x, int64_t axis, int64_t start, int64_t end) {
  return model.node("Slice", {x, model.constant(integers({start})), model.constant(integers({end})),
                              model.constant(integers({axis}))});
}

std::string size_product(ModelBuilder& model, const std::string& x, int64_t first, int64_t end) {
  const std::string shape = model.node("Shape", {x});
  std::string product = sliced(model, shape, 0, first, first + 1);
  for (int64_t d = first + 1; d < end; ++d) product = model.node("Mul", {product, sliced(model, shape, 0, d, d + 1)});
  return product;
}

std::string repeated(ModelBuilder& model, const std::string& x, int64_t rank, int64_t times) {
  std::vector<int64_t> counts(rank + 1, 1);
  counts[2] = times;
  const std::string wide = model.node(
      "Expand", {model.node("Unsqueeze", {x, model.constant(integers({2}))}), model.constant(integers(counts))});
  std::vector<std::string> sizes{size_product(model, wide, 0, 1), size_product(model, wide, 1, 3)};
  for (int64_t d = 3; d <= rank; ++d) sizes.push_back(size_product(model, wide, d, d + 1));
  return model.node("Reshape", {wide, model.node("Concat", sizes, {{"axis", int64_t{0}}})},
                    {{"allowzero", int64_t{1}}});
}

Instance::Instance(Program program) : program_(std::move(program)) {
  for (const SizeVariable& variable : program_.variables) rest_.push_back(variable.low);
  memory_.resize(program_.states.size());
}

std::vector<TensorData> Instance::run(const std::vector<TensorData>& inputs) {
  std::vector<Shape> shapes;
  for (const TensorData& input : inputs) shapes.push_back(input.shape());
  const SizeValues sizes = *sizes_of_inputs(program_, shapes, rest_);
  Program run = program_at(program_, sizes).program;
  std::vector<TensorData> given = inputs;
  const size_t own_outputs = run.outputs.size();
  for (size_t s = 0; s < run.states.size(); ++s) {
    const auto [past, present, in_place] = run.states[s];
    const Buffer& read = run.buffer(in_place ? present : past);
    // What a growing state has not reached is poisoned.
    const TensorData start(read.dtype, read.shape, Bytes(read.bytes(), in_place ? std::byte{0xff} : std::byte{0}));
    given.push_back(memory_[s].size() > 0 ? memory_[s] : start);
    run.inputs.push_back(in_place ? present : past);
    run.outputs.push_back(present);
    run.buffers[present.index()].kind = Buffer::Kind::Output;
  }
  std::vector<TensorData> outputs = evaluate_program(run, given);
  memory_.assign(outputs.begin() + static_cast<ptrdiff_t>(own_outputs), outputs.end());
  outputs.resize(own_outputs);
  for (size_t s = 0; s < run.states.size() && !sizes.empty(); ++s) {
    const Dims past = program_.buffer(run.states[s].past).dims();
    const Dims& present = program_.cases[*case_at(program_, sizes)].state_shapes[s];
    for (size_t d = 0; d < past.size(); ++d) {
      if (!past[d].is_fixed()) rest_[past[d].variables()[0].number] = present[d].at(sizes);
    }
  }
  return outputs;
}

}  // namespace tilesmith::testing
