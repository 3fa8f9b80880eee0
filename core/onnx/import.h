// Reads ONNX models and tensors. A file that is malformed throws UserError, with its name and the cause.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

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
  // Whether a size in `dims` outranks an input's entry in `shapes`. Without this, sizes that contradict each other are
  // an error. With it they give a warning, and a tensor's own shape outranks both.
  std::function<bool(const std::string& dim, const std::string& input)> dim_outranks_shape;
  // The graph is cut at these tensors. Those in `start_at` become inputs. With any in `stop_at`, those are the outputs.
  std::vector<std::string> start_at = {}, stop_at = {};

  // Sizes that vary between runs. They outrank the shapes of `values`.
  std::map<std::string, Interval> dim_ranges = {};                 // --dim NAME=LOW..HIGH
  std::map<std::string, std::vector<Interval>> shape_ranges = {};  // --shape with a range; low == high where fixed
  std::map<std::string, std::vector<int64_t>> typical = {};        // --typical, by variable; INPUT.AXIS if unnamed
  std::vector<std::pair<std::string, std::string>> states = {};    // --state OUTPUT=INPUT, with a * in each or in none

  Bounds bounds = {};
  // If so, one of `values` is fixed only where no run could take it: the program is to serve other values too.
  bool values_are_samples = false;
};

// Called while constants are folded, once that is slow enough to notice. It may throw to end the import.
using ImportProgress = std::function<void(std::string_view activity, int64_t done, int64_t total)>;

// Unsupported nodes and unbound sizes do not throw: see ImportedModel::require_complete. Weights are held once,
// as the file has them, and external data stays on disk until it is used.
ImportedModel import_onnx(const std::filesystem::path& path, const ImportOptions& options = {},
                          const ImportProgress& progress = {});

// The same from memory, with no external data.
ImportedModel import_onnx(ByteView content, const std::string& name, const ImportOptions& options = {},
                          const ImportProgress& progress = {});

// A serialised TensorProto, as in ONNX's test data. A type that Tilesmith does not compute in is Unsupported.
TensorData read_onnx_tensor(const std::filesystem::path& path);

}  // namespace tilesmith
