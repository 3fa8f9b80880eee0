// How an ONNX operator is defined: one function that checks a node and lowers it to tensors of a Dataflow, which
// gives its shape rule and its tensor expression at once. Each family's file ends with a table of its operators.
//
// A malformed node calls fail(), and one that is valid but not implemented calls unsupported(). The importer adds
// the file and the node to either message.
#pragma once

#include <span>
#include <string_view>

#include "graph/attributes.h"
#include "graph/builder.h"

namespace tilesmith {

constexpr int kNewestOpset = 29;

template <typename... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  throw UserError(fmt::format(format, std::forward<Args>(args)...), UserError::Kind::Unsupported);
}

// Thrown when a tensor that decides a shape is not a constant.
struct ValueNeeded {
  TensorId tensor;
  bool may_be_data = false;  // if the importer finds that it is, it lowers the node again, and says so
};

using OptionalArrays = std::vector<std::optional<Array>>;

// One node while it is lowered.
class OpContext : public FlowBuilder {
 public:
  OpContext(const FlowBuilder& builder, std::vector<std::string>& notices, int opset, const Attributes& attributes,
            OptionalArrays inputs, std::vector<bool> wanted_outputs);

  int opset() const { return opset_; }
  void notice(std::string text);

  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has_input(int position) const;
  const Array& input(int position) const;
  const Array& float_input(int position) const;  // Float32 or Float64; any other type is unsupported
  std::vector<Array> inputs() const;
  // The first input that is given past the last that the operator has asked about.
  std::optional<int> unread_input() const;
  // For an input that must be known now. These throw ValueNeeded otherwise.
  TensorData input_value(int position) const;
  std::vector<int64_t> input_integers(int position) const;
  std::vector<float> input_reals(int position) const;
  // Integers that may also be formulas of the sizes that vary, as a Shape node's are.
  Dims input_sizes(int position) const;
  // For an input that the operator can also take from data: whether it must. If not, it is known now or has
  // size_values.
  bool input_is_data(int position) const;
  void set_data(std::vector<TensorId> tensors) { data_ = std::move(tensors); }

  // An attribute with no fallback is required. T is an alternative of Attribute.
  bool has(std::string_view name) const { return attributes_.contains(name); }
  template <typename T>
  T get(std::string_view name, std::optional<T> fallback = {}) const {
    const auto found = attributes_.find(name);
    if (found == attributes_.end() && fallback) return *fallback;
    if (found == attributes_.end()) fail("the attribute {} is missing", name);
    if (const T* value = std::get_if<T>(&found->second)) return *value;
    fail("the attribute {} has the wrong type", name);
  }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback) != 0; }
  float real(std::string_view name, std::optional<float> fallback = {}) const;
  std::vector<int64_t> integers(std::string_view name, std::optional<std::vector<int64_t>> fallback = {}) const;
  // A string among `choices`, of which the first is the default. Any other is unsupported.
  std::string choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  // A list that was an attribute in older opsets and is an input in newer ones.
  std::optional<std::vector<int64_t>> attribute_or_input(std::string_view name, int position) const;
  std::optional<Dims> attribute_or_sizes(std::string_view name, int position) const;
  // The type with this number in ONNX's TensorProto.DataType. It may be a storage type, which inputs never are, except
  // those of the casts.
  DType dtype_of(int64_t onnx_type);

  int output_count() const { return static_cast<int>(wanted_outputs_.size()); }
  bool wants_output(int position) const;
  void set_output(int position, const Array& value);  // does nothing if the node lacks that output
  void set_output(const Array& value) { set_output(0, value); }
  const OptionalArrays& outputs() const { return outputs_; }

  // Lowers another operator, by the rules of the newest opset, and gives its first output.
  Array call(std::string_view op, OptionalArrays inputs, const Attributes& attributes = {});
  bool is_called() const { return is_called_; }  // by another operator, and not for a node of the model

 private:
  std::vector<std::string>& notices_;
  int opset_;
  const Attributes& attributes_;
  OptionalArrays inputs_;
  mutable int last_asked_ = -1;
  std::vector<bool> wanted_outputs_;
  OptionalArrays outputs_;
  bool is_called_ = false;
  std::vector<TensorId> data_;
};

// A dimension of a tensor of `rank`; a negative one counts from the end.
int resolve_axis(int64_t axis, int rank);
std::vector<int> resolve_axes(const std::vector<int64_t>& axes, int rank);  // in the given order; no repeats

struct Operator {
  std::string_view name;
  int since;  // the oldest opset whose rules `lower` follows
  void (*lower)(OpContext&);
  std::string_view attributes = "";  // separated by spaces; a node with any other is unsupported
  std::string_view limits = "";      // for the manual's table

  bool takes(std::string_view attribute) const;
};

struct OperatorFamily {
  std::string_view title;
  std::span<const Operator> operators;
};

std::span<const OperatorFamily> operator_families();
const Operator* find_operator(std::string_view name);

}  // namespace tilesmith
