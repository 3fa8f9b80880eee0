// Finds what is unsupported inside the graphs of a node that could not be lowered: a Loop, a Scan, or an If whose
// condition is unknown. Shapes are unknown there, so it judges operators, attributes and the types of weights.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "onnx/findings.h"
#include "onnx/scope.h"

namespace tilesmith {

// What NonZero and its like need to know, and what is said of them where they read data.
constexpr const char* kOutputSize = "an output size";
constexpr const char* kSizeFromData = "an output size that is known only when the model runs";

// Whether an operator's results can differ with the values of its inputs, and not only with their shapes.
bool reads_values(const std::string& op);

// `is_data` says whether a value of `scope` depends on the values of the model's inputs. Only nodes that the graphs'
// outputs need are judged.
std::vector<ImportFinding> survey_bodies(const onnx::NodeProto& node, const Scope& scope, const Functions& functions,
                                         const TensorSource& source,
                                         const std::function<bool(const std::string&)>& is_data);

}  // namespace tilesmith
