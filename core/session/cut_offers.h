// The parts of a model that do without its unsupported nodes.
#pragma once

#include <string>
#include <vector>

#include "onnx/cut.h"
#include "session/model.h"

namespace tilesmith {

struct CutOffer {
  Cut cut;              // in the place of the model's own
  std::string summary;  // "the 212 nodes before them"
  // The starts whose shapes only the user can give. With none, the part has been opened and found complete.
  std::vector<std::string> unknown_shapes;
};

// The part before them, and then the part after. It opens the file again, so it takes as long as a few imports.
std::vector<CutOffer> offer_cuts(const Model& model);

// The options with another cut, and without what they said of the starts that it drops.
ImportOptions recut(ImportOptions options, const Cut& cut);

}  // namespace tilesmith
