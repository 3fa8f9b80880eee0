// Finds what is unsupported inside the graphs of a node that could not be lowered: a Loop, a Scan or an If. Shapes
// are unknown there, so it judges operators, attributes and the types of weights.
#pragma once

#include <vector>

#include "onnx/findings.h"
#include "onnx/scope.h"

namespace tilesmith {

// Only nodes that the graphs' outputs need are judged.
std::vector<ImportFinding> survey_bodies(const onnx::NodeProto& node, const Scope& scope, const Functions& functions,
                                         const TensorSource& source);

}  // namespace tilesmith
