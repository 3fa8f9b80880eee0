#include "conformance/stored_case.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <set>

#include "deploy/loaded_model.h"
#include "search/space.h"
#include "support/models.h"

namespace tilesmith::testing {
namespace {

bool is_core_type(const onnx::TypeProto& type) {
  const int element = type.tensor_type().elem_type();
  return element == onnx::TensorProto::FLOAT || element == onnx::TensorProto::INT32 ||
         element == onnx::TensorProto::INT64 || element == onnx::TensorProto::BOOL;
}

std::string first_mismatch(const std::vector<TensorData>& actual, const std::vector<TensorData>& expected,
                           const std::function<std::string(const TensorData&, const TensorData&)>& compare) {
  if (actual.size() != expected.size()) return fmt::format("{} outputs instead of {}", actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    const std::string fault = compare(actual[i], expected[i]);
    if (!fault.empty()) return fmt::format("output {}: {}", i, fault);
  }
  return "";
}

}  // namespace

StoredCase::StoredCase(std::filesystem::path folder) : folder_(std::move(folder)) {
  onnx::ModelProto model;
  std::ifstream file(folder_ / "model.onnx", std::ios::binary);
  check(model.ParseFromIstream(&file), "a stored case has a model");
  const onnx::GraphProto& graph = model.graph();
  std::set<std::string> initializers;
  for (const auto& initializer : graph.initializer()) initializers.insert(initializer.name());
  for (const auto& input : graph.input()) {
    if (!initializers.contains(input.name())) input_names_.push_back(input.name());
  }
  for (const auto* values : {&graph.input(), &graph.output()}) {
    for (const auto& value : *values) {
      core_types_ &= is_core_type(value.type());
      tensors_only_ &= value.type().has_tensor_type() || value.type().value_case() == onnx::TypeProto::VALUE_NOT_SET;
    }
  }
  for (const auto& node : graph.node()) operators_.push_back(node.op_type());
  output_count_ = graph.output_size();
}

std::filesystem::path StoredCase::stored_file(std::string_view kind, size_t number) const {
  return folder_ / "test_data_set_0" / fmt::format("{}_{}.pb", kind, number);
}

bool StoredCase::is_random() const {
  const auto draws = [](const std::string& op) { return op.starts_with("Random") || op == "Bernoulli"; };
  return std::ranges::any_of(operators_, draws);
}

ImportOptions StoredCase::bindings() const {
  ImportOptions options;
  // A stored sequence is not a tensor file, so such a model is opened without its values.
  for (size_t i = 0; tensors_only_ && i < input_names_.size(); ++i) {
    options.values[input_names_[i]] = read_onnx_tensor(stored_file("input", i));
  }
  return options;
}

Program StoredCase::program() const {
  const ImportedModel model = import_onnx(folder_ / "model.onnx", bindings());
  model.require_complete();
  return extract_program(model);
}

std::vector<TensorData> StoredCase::inputs(const Program& program) const {
  const ImportOptions options = bindings();
  std::vector<TensorData> values;
  for (const BufferId input : program.inputs) values.push_back(options.values.at(program.buffer(input).name));
  return values;
}

std::vector<TensorData> StoredCase::expected() const {
  std::vector<TensorData> values;
  for (size_t i = 0; i < output_count_; ++i) values.push_back(read_onnx_tensor(stored_file("output", i)));
  return values;
}

std::vector<std::filesystem::path> case_folders(const std::filesystem::path& parent) {
  std::vector<std::filesystem::path> folders;
  for (const auto& entry : std::filesystem::directory_iterator(parent)) {
    if (exists(entry.path() / "model.onnx")) folders.push_back(entry.path());
  }
  std::ranges::sort(folders);
  return folders;
}

Target test_target() {
  Target target = host_target();
  target.threads = 2;
  return target;
}

std::vector<Steps> default_schedules(const Program& program) {
  const Target target = test_target();
  std::vector<Steps> schedules;
  for (const Task& task : program.tasks) schedules.push_back(Space(task.dag, target).default_candidate().steps);
  return schedules;
}

std::vector<TensorData> run_compiled(const Program& program, const std::vector<TensorData>& inputs,
                                     std::string* bad_index) {
  LoadedModel model(program, default_schedules(program), {.target = test_target()});
  std::vector<TensorData> outputs = model.run(inputs);
  if (bad_index != nullptr) *bad_index = model.bad_index();
  return outputs;
}

std::string element_mismatch(const std::vector<TensorData>& actual, const std::vector<TensorData>& expected) {
  return first_mismatch(actual, expected, [](const TensorData& a, const TensorData& b) {
    return mismatch(a, b, b.dtype() == DType::BFloat16 ? 0x1p-6 : 1e-3, 1e-7);
  });
}

std::string model_mismatch(const std::vector<TensorData>& actual, const std::vector<TensorData>& expected) {
  return first_mismatch(actual, expected, [](const TensorData& a, const TensorData& b) {
    double largest = 0;
    for (int64_t i = 0; b.dtype() == DType::Float32 && i < b.size(); ++i) {
      if (std::isfinite(b.real_at(i))) largest = std::max(largest, std::abs(b.real_at(i)));
    }
    return mismatch(a, b, 0, 1e-5 + 1e-3 * largest);
  });
}

}  // namespace tilesmith::testing
