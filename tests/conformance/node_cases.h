// Many independent nodes in one model, so that one compilation checks them all.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/models.h"

namespace tilesmith::testing {

// An input of the model, unless it is fixed or omitted.
struct Operand {
  Operand() = default;
  Operand(TensorData data) : value(std::move(data)) {}

  std::optional<TensorData> value;
  bool is_fixed = false;
};

inline const Operand kOmitted;
Operand fixed(const TensorData& value);

using Ints = std::vector<int64_t>;
TensorData longs(Shape shape, const Ints& values);
TensorData bools(Shape shape, const std::vector<uint8_t>& values);
TensorData list(const std::vector<float>& values);  // of rank 1
TensorData counting(const Shape& shape);            // 0, 1, 2, ...
Attribute number(int64_t value);

class NodeCases {
 public:
  explicit NodeCases(int opset) : model_(opset) {}

  void add(const std::string& op, const std::vector<Operand>& operands, const Attributes& attributes,
           const std::vector<TensorData>& expected);
  // Fails the test for each output that the reference evaluator or the compiled code gets wrong.
  void check() const;

  ImportedModel import() const { return model_.import(); }

 private:
  ModelBuilder model_;
  std::vector<TensorData> inputs_;
  std::vector<TensorData> expected_;
  std::vector<std::string> descriptions_;
};

// The error that a model of this one node is refused with.
UserError refusal_of(const std::string& op, const std::vector<Operand>& operands, const Attributes& attributes = {});

}  // namespace tilesmith::testing
