// A model in ONNX's text format, compiled once with default schedules and then run on any inputs.
#pragma once

#include <gmock/gmock.h>

#include "conformance/node_cases.h"
#include "conformance/stored_case.h"
#include "deploy/loaded_model.h"
#include "support/text_model.h"

namespace tilesmith::testing {

using Tensors = std::vector<TensorData>;

inline TensorData whole(int64_t value) { return longs({}, {value}); }
inline TensorData real(float value) { return floats({}, {value}); }

inline Program program_of(const std::string& graph, const ImportOptions& options = {}, int opset = 17) {
  const ImportedModel model = import_onnx(text_model(graph, opset), "text", options);
  model.require_complete();
  return extract_program(model);
}

class BuiltModel {
 public:
  explicit BuiltModel(const std::string& graph, const ImportOptions& options = {}, int opset = 17)
      : program_(program_of(graph, options, opset)),
        loaded_(program_, default_schedules(program_), {.target = test_target()}) {}

  const Program& program() const { return program_; }
  LoadedModel& loaded() { return loaded_; }

  // Empty if the outputs are these, and no index was out of range.
  std::string fault(const Tensors& inputs, const Tensors& expected) {
    const std::string found = element_mismatch(loaded_.run(inputs), expected);
    return found + loaded_.bad_index();
  }

  // What a run that must get a status says.
  std::string refusal(const Tensors& inputs) {
    try {
      loaded_.run(inputs);
    } catch (const UserError& error) {
      return error.what();
    }
    return "it ran";
  }

 private:
  Program program_;
  LoadedModel loaded_;
};

}  // namespace tilesmith::testing
