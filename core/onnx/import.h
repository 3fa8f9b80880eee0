// Reads ONNX models and tensors. A file that is malformed throws UserError, with its name and the cause.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "base/bytes.h"
#include "graph/model.h"

namespace tilesmith {

// A model past these limits is refused. Nodes are counted with every function inlined.
constexpr int64_t kMaxNodes = 250'000;
constexpr int kMaxNesting = 24;  // of subgraphs and function calls

// A name that the model does not have is a usage error.
struct ImportOptions {
  std::map<std::string, Shape> shapes;          // --shape, by input
  std::map<std::string, int64_t> dims;          // --dim, by symbol
  std::map<std::string, TensorData> constants;  // --const: these inputs are fixed, and the program does not take them
  // What `run` is given. These inputs take their sizes from here, and are fixed only where their value decides a
  // shape or a branch, or replaces an initializer.
  std::map<std::string, TensorData> values;
};

// Unsupported nodes and unbound sizes do not throw: see ImportedModel::require_complete. Weights are held once,
// as the file has them, and external data stays on disk until it is used.
ImportedModel import_onnx(const std::filesystem::path& path, const ImportOptions& options = {});

// The same from memory, with no external data.
ImportedModel import_onnx(ByteView content, const std::string& name, const ImportOptions& options = {});

// A serialised TensorProto, as in ONNX's test data. A type that Tilesmith does not compute in is Unsupported.
TensorData read_onnx_tensor(const std::filesystem::path& path);

}  // namespace tilesmith
