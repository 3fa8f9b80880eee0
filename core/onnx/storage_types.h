// float16 and bfloat16 in a graph. A value has the type that ONNX gives it, but operators compute in float32: they get
// their inputs widened, and a result goes on to the next operator as it was before it was rounded. So only a Cast, a
// BitCast and the model's outputs see a rounded result.
#pragma once

#include <map>

#include "graph/model.h"
#include "ops/operator.h"

namespace tilesmith {

class StorageTypes {
 public:
  OptionalArrays widened(FlowBuilder& builder, const GraphNode& node, OptionalArrays inputs);
  // `inputs` are those from before widened().
  OptionalArrays narrowed(FlowBuilder& builder, const GraphNode& node, const OptionalArrays& inputs,
                          OptionalArrays outputs);

 private:
  std::map<TensorId, TensorId> wide_;  // the float32 tensor that operators read in each narrow one's place
};

}  // namespace tilesmith
