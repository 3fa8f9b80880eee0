// A folder in the layout of ONNX's backend tests: model.onnx, and test_data_set_0 with input_N.pb and output_N.pb.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "onnx/import.h"
#include "schedule/steps.h"
#include "target/target.h"
#include "tasks/program.h"

namespace tilesmith::testing {

class StoredCase {
 public:
  explicit StoredCase(std::filesystem::path folder);

  std::string name() const { return folder_.filename(); }
  // These two go by the file alone, not by what the importer makes of it.
  bool has_only_core_types() const { return core_types_; }  // float32, int32, int64 and bool, in and out
  const std::vector<std::string>& operators() const { return operators_; }
  bool is_random() const;  // so that no other generator gives its stored answer

  // These throw UserError if the case is refused.
  ImportOptions bindings() const;  // the stored inputs, as `tilesmith run` gives them
  Program program() const;
  std::vector<TensorData> inputs(const Program& program) const;
  std::vector<TensorData> expected() const;

 private:
  std::filesystem::path stored_file(std::string_view kind, size_t number) const;

  std::filesystem::path folder_;
  std::vector<std::string> input_names_;  // without initializers
  std::vector<std::string> operators_;
  size_t output_count_ = 0;
  bool core_types_ = true;
  bool tensors_only_ = true;
};

// The cases in a folder's subfolders, by name.
std::vector<std::filesystem::path> case_folders(const std::filesystem::path& parent);

// This CPU with two threads, so that schedules are parallel whatever the machine.
Target test_target();

std::vector<Steps> default_schedules(const Program& program);  // for that target

// Builds the default schedules into a library, and runs that in a worker. `bad_index` gets what the run reported.
std::vector<TensorData> run_compiled(const Program& program, const std::vector<TensorData>& inputs,
                                     std::string* bad_index = nullptr);

// Empty if each element is within the tolerance of ONNX's own runner.
std::string element_mismatch(const std::vector<TensorData>& actual, const std::vector<TensorData>& expected);
// Empty if each element is within 1e-5 + 1e-3 * the largest magnitude in its expected tensor.
std::string model_mismatch(const std::vector<TensorData>& actual, const std::vector<TensorData>& expected);

}  // namespace tilesmith::testing
