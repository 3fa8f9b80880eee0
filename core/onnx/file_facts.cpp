#include "onnx/file_facts.h"

#include <onnx/onnx_pb.h>

#include "onnx/structure.h"

namespace tilesmith {

void add_file_facts(const onnx::ModelProto& proto, ImportedModel& model) {
  for (const auto& opset : proto.opset_import()) {
    model.opsets.emplace_back(is_onnx_domain(opset.domain()) ? "ai.onnx" : opset.domain(), opset.version());
  }
  const auto add = [&](const std::string& name, const std::string& value) {
    if (!value.empty()) model.properties.emplace_back(name, value);
  };
  const auto unless_zero = [](int64_t number) { return number == 0 ? "" : std::to_string(number); };
  add("IR version", unless_zero(proto.ir_version()));
  add("Domain", proto.domain());
  add("Version", unless_zero(proto.model_version()));
  add("Graph", proto.graph().name());
  add("Description", proto.doc_string());
  add("Functions", unless_zero(proto.functions_size()));
  for (const auto& entry : proto.metadata_props()) add(entry.key(), entry.value());
}

}  // namespace tilesmith
