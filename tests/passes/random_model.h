// Seeded random networks of the layers and views that passes rewrite.
#pragma once

#include <algorithm>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "sized_runs.h"

namespace tilesmith::testing {

class RandomModel {
 public:
  // If it `varies`, some of its input's sizes have ranges, and it has no `inputs`.
  explicit RandomModel(uint64_t seed, bool varies = false) : random_(seed), varies_(varies) {
    const Shape shape = {pick(1, 2), pick(1, 2) * 4, pick(2, 4), pick(1, 4)};
    if (varies) {
      symbolic_input(builder, "x", symbols(shape));
    } else {
      builder.input("x", shape);
      inputs.push_back(random_floats(shape, seed));
    }
    builder.output("x");
    note("x");
    for (int64_t step = pick(3, 12); step > 0; --step) {
      const Value x = operand();
      const std::string name = count_of(x.shape).high() > kLargestValue ? slice(x) : layer(x);
      note(name);
      if (step == 1 || pick(0, 7) == 0) builder.output(name);
    }
  }

  ModelBuilder builder;
  std::vector<TensorData> inputs;
  ImportOptions options;

 private:
  using Ints = std::vector<int64_t>;
  static constexpr int64_t kLargestValue = 600;

  struct Value {
    std::string name;
    Dims shape;
    int64_t rank() const { return std::ssize(shape); }
  };

  int64_t pick(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  Value operand() { return pick(0, 3) > 0 ? values_.back() : values_[pick(0, std::ssize(values_) - 1)]; }

  std::vector<std::string> symbols(const Shape& shape) {
    std::vector<std::string> sizes;
    for (const int64_t size : shape) sizes.push_back(std::to_string(size));
    const int64_t varying = pick(1, 7);
    if ((varying & 1) != 0) options.dim_ranges[sizes[0] = "batch"] = {std::min<int64_t>(pick(0, 3), 1), 3};
    if ((varying & 2) != 0) options.dim_ranges[sizes[2] = "height"] = {pick(0, 2), 7};
    if ((varying & 4) != 0) options.dim_ranges[sizes[3] = "width"] = {pick(1, 2), 5};
    return sizes;
  }

  void note(const std::string& name) {
    const ImportedModel model = builder.import(options);
    model.require_complete();
    values_.push_back({name, model.flow[std::ranges::find(model.graph.values, name, &GraphValue::name)->tensor].shape});
  }

  std::string same_shaped(const Value& x) {
    std::vector<std::string> names;
    for (const Value& value : values_) {
      if (value.shape == x.shape) names.push_back(value.name);
    }
    return names[pick(0, std::ssize(names) - 1)];
  }

  std::string layer(const Value& x) {
    const int64_t axis = pick(0, x.rank() - 1);
    switch (pick(x.rank() < 3 || !x.shape[1].is_fixed() ? 4 : -2, varies_ ? 22 : 19)) {
      case -2: return averaged(x);
      case -1: return group_norm(x);
      case 0:
      case 1: return convolution(x, "Conv");
      case 2: return convolution(x, "ConvTranspose");
      case 3:
        return builder.node(axis == 1 ? "MaxPool" : "AveragePool", {x.name},
                            {{"kernel_shape", Ints(x.rank() - 2, 2)}, {"auto_pad", "SAME_UPPER"}});
      case 4: return builder.node("Mul", {x.name, builder.node("Sigmoid", {x.name})});
      case 5: return builder.node(pick(0, 1) == 0 ? "Add" : "Sub", {same_shaped(x), x.name});
      case 6:
      case 7: return with_constant(x.name, x.shape);
      case 8: return concat(x, axis);
      case 9: return slice(x);
      case 10:
      case 11: return transpose(x);
      case 12:
      case 13: return reshape(x);
      case 14: return x.shape.back().is_fixed() ? projections(x) : transpose(x);
      case 15: return scores(x);
      case 16: return builder.node("Softmax", {x.name}, {{"axis", axis}});
      case 17: return builder.node("Sub", {x.name, builder.node("ReduceMean", {x.name}, {{"axes", Ints{axis}}})});
      case 18: return rejoined(x, axis);
      case 19: return expand(x, axis);
      case 20: return x.rank() > 3 ? shared_heads(x) : scores(x);
      case 21: return rotated(x);
      default: return sliced(builder, x.name, axis, -2, 99999);
    }
  }

  std::string convolution(const Value& x, const std::string& op) {
    const int64_t depth = x.shape[1].fixed();
    const int64_t groups = pick(0, 1) == 0 ? 1 : depth % 2 == 0 && pick(0, 1) == 0 ? 2 : depth;
    const int64_t each = groups > 2 ? 1 : pick(1, 4) * 2;
    const int64_t kernel = pick(1, 3);
    Shape weights = op == "Conv" ? Shape{groups * each, depth / groups} : Shape{depth, each};
    weights.resize(x.rank(), 1);
    weights.back() = kernel;
    Ints strides(x.rank() - 2, 1);
    strides.back() = pick(1, 2);
    const Shape channels = {groups * each};
    std::string y =
        builder.node(op, {x.name, builder.weights(weights), pick(0, 1) == 0 ? "" : builder.weights(channels)},
                     {{"group", groups}, {"strides", strides}, {"auto_pad", "SAME_UPPER"}});
    if (pick(0, 1) == 0) return y;
    return builder.node("BatchNormalization", {y, builder.weights(channels), builder.weights(channels),
                                               builder.weights(channels), builder.weights(channels, 1, 2)});
  }

  std::string averaged(const Value& x) {
    Ints window(x.rank() - 2, 1);
    window[0] = 2;
    return builder.node("AveragePool", {convolution(x, "Conv")},
                        {{"kernel_shape", window}, {"strides", window}, {"auto_pad", "SAME_UPPER"}});
  }

  std::string group_norm(const Value& x) {
    const std::string image = builder.node("MaxPool", {x.name}, {{"kernel_shape", Ints(x.rank() - 2, 1)}});
    const int64_t groups = std::gcd(x.shape[1].fixed(), 2);
    const std::string rows = builder.node("Reshape", {image, builder.constant(integers({0, groups, -1}))});
    const std::string normal = builder.node(
        "InstanceNormalization", {rows, builder.weights({groups}), builder.weights({groups})}, {{"epsilon", 0.1F}});
    return builder.node("Reshape", {normal, builder.node("Shape", {x.name})});
  }

  std::string rejoined(const Value& x, int64_t axis) {
    const auto part = [&](int64_t start, int64_t end) { return sliced(builder, x.name, axis, start, end); };
    return builder.node("Concat", {part(0, 1), part(pick(0, 2), pick(2, 9)), x.name}, {{"axis", axis}});
  }

  std::string with_constant(const std::string& name, const Dims& dims) {
    Shape shape;
    for (const Size& size : dims) shape.push_back(pick(0, 2) == 0 && size.is_fixed() ? size.fixed() : 1);
    const std::string constant = builder.weights(shape, 0.5, 2);
    const std::string op = std::vector<std::string>{"Add", "Sub", "Mul", "Div"}[pick(0, 3)];
    return op != "Div" && pick(0, 1) == 0 ? builder.node(op, {constant, name}) : builder.node(op, {name, constant});
  }

  std::string concat(const Value& x, int64_t axis) {
    const std::vector<std::string> parts = {same_shaped(x), x.name};
    std::string pair = builder.node("Concat", parts, {{"axis", axis}});
    if (pick(0, 2) > 0) return pair;
    builder.output(pair);
    return builder.node("Concat", {parts[0], parts[1], builder.node("Relu", {x.name})}, {{"axis", axis}});
  }

  std::string slice(const Value& x) {
    const int64_t axis = std::ranges::max_element(x.shape, {}, &Size::high) - x.shape.begin();
    const int64_t start = pick(0, x.shape[axis].is_fixed() ? x.shape[axis].fixed() / 2 : 1);
    return builder.node("Slice", {x.name, builder.constant(integers({start})), builder.constant(integers({99999})),
                                  builder.constant(integers({axis})), builder.constant(integers({pick(1, 2)}))});
  }

  std::string transpose(const Value& x) {
    Ints order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    for (int64_t d = 1; d < x.rank(); ++d) std::swap(order[d], order[pick(0, d)]);
    return builder.node("Transpose", {x.name}, {{"perm", order}});
  }

  // Merges two dimensions, splits one, or both.
  std::string reshape(const Value& x) {
    Dims shape = x.shape;
    std::vector<std::string> sizes;
    for (int64_t d = 0; d < x.rank(); ++d) sizes.push_back(size_product(builder, x.name, d, d + 1));
    if (shape.size() > 2 && (shape.size() > 4 || pick(0, 1) == 0)) {
      const int64_t d = pick(1, x.rank() - 1);
      shape[d - 1] *= shape[d];
      shape.erase(shape.begin() + d);
      sizes[d - 1] = size_product(builder, x.name, d - 1, d + 1);
      sizes.erase(sizes.begin() + d);
    }
    if (pick(0, 1) == 0) {
      const int64_t d = pick(0, std::ssize(shape) - 1);
      const int64_t count = std::gcd(shape[d].is_fixed() ? shape[d].fixed() : 1, pick(2, 3));
      const std::string factor = builder.constant(integers({count}));
      sizes[d] = builder.node("Div", {sizes[d], factor});
      sizes.insert(sizes.begin() + d, factor);
    }
    return builder.node("Reshape", {x.name, builder.node("Concat", sizes, {{"axis", int64_t{0}}})},
                        {{"allowzero", int64_t{1}}});
  }

  std::string projections(const Value& x) {
    const bool biased = pick(0, 1) == 0;
    std::vector<std::string> parts;
    for (int64_t i = pick(1, 3); i > 0; --i) {
      const int64_t width = pick(1, 4);
      std::string y = builder.node("MatMul", {x.name, builder.weights({x.shape.back().fixed(), width})});
      if (biased) y = builder.node("Add", {builder.weights({width}), y});
      parts.push_back(builder.node("Transpose", {y}));
    }
    return builder.node("Concat", parts, {{"axis", int64_t{0}}});
  }

  std::string attention(const std::string& query, const std::string& keys, const std::string& values, int64_t rank) {
    Ints order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[rank - 2], order.back());
    const std::string columns = builder.node("Transpose", {with_constant(keys, {})}, {{"perm", order}});
    const std::string product = builder.node("MatMul", {with_constant(query, {}), columns});
    return builder.node("MatMul", {builder.node("Softmax", {product}), values});
  }

  std::string scores(const Value& x) {
    const std::string keys = same_shaped(x);
    return attention(x.name, keys, same_shaped(x), x.rank());
  }

  std::string shared_heads(const Value& x) {
    const std::string query = builder.node("Concat", {x.name, same_shaped(x)}, {{"axis", int64_t{1}}});
    const std::string keys = repeated(builder, same_shaped(x), x.rank(), 2);
    return attention(query, keys, repeated(builder, x.name, x.rank(), 2), x.rank());
  }

  // As a rotary embedding does.
  std::string rotated(const Value& x) {
    if (!x.shape.back().is_fixed() || x.shape.back().fixed() % 2 != 0) return transpose(x);
    const int64_t half = x.shape.back().fixed() / 2;
    const std::string turned = builder.node(
        "Concat",
        {builder.node("Neg", {sliced(builder, x.name, -1, half, 2 * half)}), sliced(builder, x.name, -1, 0, half)},
        {{"axis", int64_t{-1}}});
    return builder.node("Add", {with_constant(x.name, x.shape), builder.node("Mul", {turned, same_shaped(x)})});
  }

  std::string expand(const Value& x, int64_t axis) {
    Shape shape(x.rank(), 1);
    if (x.shape[axis] == 1) shape[axis] = 2;
    return builder.node("Expand", {x.name, builder.constant(integers(shape))});
  }

  std::mt19937_64 random_;
  bool varies_;
  std::vector<Value> values_;
};

}  // namespace tilesmith::testing
