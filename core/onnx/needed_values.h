// Finds the values that decide shapes and branches, or says why they cannot be known at import.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/import.h"

namespace tilesmith {

struct Lack {
  std::string reason;
  std::vector<std::string> inputs_to_fix;  // whose values the options hold, and would make it known
  bool has_advice = false;                 // the reason names --const options
  bool is_light = false;                   // it would then take no more than arithmetic on shapes does
};

class NeededValues {
 public:
  NeededValues(Dataflow& flow, const ImportOptions& options, const ImportProgress& progress)
      : flow_(flow), options_(options), progress_(progress) {}

  // Leaves the tensor's value at hand, or else says at once why not. `what` names it: "a condition".
  std::optional<Lack> obtain(TensorId tensor, std::string_view what);

  // Where the import is among the nodes of the model's graph. Passes it on once folding has taken a while.
  void reach(int64_t node, int64_t nodes);

 private:
  void report(double settling) const;

  Dataflow& flow_;
  const ImportOptions& options_;
  const ImportProgress& progress_;
  double settled_work_ = 0;
  int64_t node_ = 0;
  int64_t nodes_ = 0;
};

}  // namespace tilesmith
