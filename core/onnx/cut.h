// Parts of a model's graph, as --start-at and --stop-at name them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "onnx/import.h"

namespace tilesmith {

// As in ImportOptions.
struct Cut {
  std::vector<std::string> start_at;
  std::vector<std::string> stop_at;

  static Cut of(const ImportOptions& options) { return {options.start_at, options.stop_at}; }
  ImportOptions applied_to(ImportOptions options) const;
  bool empty() const { return start_at.empty() && stop_at.empty(); }
  std::vector<std::string> words() const;  // of the command line, not yet quoted
  bool operator==(const Cut&) const = default;
};

struct CutFile {
  std::filesystem::path path;
  std::vector<std::string> inputs;
};

// Writes the part that `options` name into `folder`, with its external data, for another runtime to open.
CutFile write_cut_onnx(const std::filesystem::path& model, const ImportOptions& options,
                       const std::filesystem::path& folder);

// The part before every unsupported node and the part after them all, where those hold anything. `imported` is the
// model as `cut` leaves it, with all of its sizes given.
std::vector<Cut> cuts_around_unsupported(const ImportedModel& imported, const Cut& cut);

// `wanted`, without those of its starts that the outputs then no longer read. `graph` holds all of that part.
Cut without_idle_starts(const Graph& graph, Cut wanted);

}  // namespace tilesmith
