#include "tasks/named_workloads.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace tilesmith {
namespace {

using Arguments = WorkloadArguments;
using Indices = std::vector<Index>;

constexpr int64_t kMaxTransposedStride = 16;  // a stage for each phase of each dimension
constexpr int64_t kMaxSparseBlocks = int64_t{1} << 22;

TensorId add(Dag& dag, std::string name, Role role, Shape shape) {
  return dag.add_tensor({.name = std::move(name), .role = role, .shape = std::move(shape)});
}

// A stage with a spatial axis for each dimension of `output`, named by the letters of `axes`.
Stage covering(const Dag& dag, TensorId output, std::string_view axes) {
  Stage stage{.name = dag.tensor(output).name, .store = {.tensor = output}};
  for (size_t d = 0; d < axes.size(); ++d) {
    stage.store.indices.emplace_back(stage.add_axis(std::string(1, axes[d]), dag.tensor(output).shape[d]));
  }
  return stage;
}

void finish(Dag& dag, Stage stage, Expr body, std::optional<Op> reducer = std::nullopt) {
  stage.body = std::move(body);
  stage.reducer = reducer;
  dag.stages.push_back(std::move(stage));
}

Workload matmul(const Shape& batch, const Arguments& a) {
  const auto batched = [&](int64_t rows, int64_t columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  Dag dag;
  const TensorId left = add(dag, "A", Role::Input, batched(a.at("m"), a.at("k")));
  const TensorId right = add(dag, "B", Role::Input, batched(a.at("k"), a.at("n")));
  Stage stage = covering(dag, add(dag, "C", Role::Output, batched(a.at("m"), a.at("n"))), batch.empty() ? "ij" : "bij");
  Indices in_left = stage.store.indices;
  Indices in_right = stage.store.indices;
  in_left.back() = in_right[batch.size()] = stage.add_reduction("k", a.at("k"));
  finish(dag, stage, dag.load(left, in_left) * dag.load(right, in_right), Op::Add);
  return {.dag = dag};
}

std::string image_axes(size_t dimensions) { return "n" + std::string("dhw").substr(3 - dimensions) + "c"; }

TensorId padded(Dag& dag, TensorId image, int64_t before, int64_t after) {
  if (before == 0 && after == 0) return image;
  Shape shape = dag.tensor(image).shape;
  for (size_t d = 1; d + 1 < shape.size(); ++d) shape[d] += before + after;
  const TensorId result = add(dag, "padded", Role::Temporary, shape);
  const Stage stage = covering(dag, result, image_axes(shape.size() - 2));
  Indices source = stage.store.indices;
  for (size_t d = 1; d + 1 < shape.size(); ++d) source[d].affine += -before;
  finish(dag, stage, dag.load_padded(stage, image, source, 0));
  return result;
}

struct Convolution {
  Shape input;  // batch, the image's sizes, channels
  int64_t filters, kernel, stride, pad, dilation, groups;

  size_t dimensions() const { return input.size() - 2; }
  Shape weight_shape() const {
    Shape shape(dimensions(), kernel);
    shape.insert(shape.end(), {input.back() / groups, filters});
    return shape;
  }
};

Convolution convolution_of(const Arguments& a) {
  const auto optional = [&](const char* name, int64_t fallback) { return a.contains(name) ? a.at(name) : fallback; };
  Shape input;
  for (const char* name : {"n", "d", "h", "w", "c"}) {
    if (a.contains(name)) input.push_back(a.at(name));
  }
  return {input,       optional("filters", a.at("c")), a.at("kernel"),       a.at("stride"),
          a.at("pad"), optional("dilation", 1),        optional("groups", 1)};
}

Shape convolved_shape(const Convolution& conv) {
  if (conv.input.back() % conv.groups != 0 || conv.filters % conv.groups != 0) {
    fail("{} groups do not divide {} channels and {} filters", conv.groups, conv.input.back(), conv.filters);
  }
  const int64_t window = (conv.kernel - 1) * conv.dilation + 1;
  Shape shape = conv.input;
  for (size_t d = 1; d <= conv.dimensions(); ++d) {
    const int64_t size = shape[d] + 2 * conv.pad;
    if (size < window) fail("a window of {} does not fit a padded size of {}", window, size);
    shape[d] = (size - window) / conv.stride + 1;
  }
  shape.back() = conv.filters;
  return shape;
}

TensorId convolve(Dag& dag, const Convolution& conv, const std::string& name, Role role) {
  const Shape shape = convolved_shape(conv);
  const TensorId image = add(dag, "X", Role::Input, conv.input);
  const TensorId weights = add(dag, "W", Role::Input, conv.weight_shape());
  const TensorId source = padded(dag, image, conv.pad, conv.pad);
  const TensorId result = add(dag, name, role, shape);

  const std::string axes = image_axes(conv.dimensions());
  Stage stage = covering(dag, result, axes.substr(0, axes.size() - 1));
  const int64_t filters = conv.filters / conv.groups;
  const int64_t channels = conv.input.back() / conv.groups;
  const Affine group = conv.groups > 1 ? stage.add_axis("g", conv.groups) : Affine();
  const Affine filter = group * filters + (filters > 1 ? stage.add_axis("f", filters) : Affine());
  Indices in_image = stage.store.indices;
  Indices in_weights;
  for (size_t d = 1; d <= conv.dimensions(); ++d) {
    const Affine tap = stage.add_reduction(std::string("k") + axes[d], conv.kernel);
    in_image[d] = in_image[d].affine * conv.stride + tap * conv.dilation;
    in_weights.emplace_back(tap);
  }
  const Affine channel = channels > 1 ? stage.add_reduction("c", channels) : Affine();
  in_image.emplace_back(group * channels + channel);
  in_weights.insert(in_weights.end(), {channel, filter});
  stage.store.indices.emplace_back(filter);
  finish(dag, stage, dag.load(source, in_image) * dag.load(weights, in_weights), Op::Add);
  return result;
}

Workload convolution(const Arguments& a) {
  Dag dag;
  convolve(dag, convolution_of(a), "Y", Role::Output);
  return {.dag = dag};
}

Workload depthwise_convolution(Arguments a) {
  a["groups"] = a.at("c");
  return convolution(a);
}

Workload conv_bn_relu(const Arguments& a) {
  Dag dag;
  const TensorId convolved = convolve(dag, convolution_of(a), "conv", Role::Temporary);
  const Shape shape = dag.tensor(convolved).shape;
  const TensorId scale = add(dag, "scale", Role::Input, {shape.back()});
  const TensorId offset = add(dag, "offset", Role::Input, {shape.back()});

  const TensorId normalised = add(dag, "bn", Role::Temporary, shape);
  const Stage bn = covering(dag, normalised, "nhwf");
  const Indices& at = bn.store.indices;
  finish(dag, bn, dag.load(convolved, at) * dag.load(scale, {at.back()}) + dag.load(offset, {at.back()}));
  const Stage relu = covering(dag, add(dag, "Y", Role::Output, shape), "nhwf");
  finish(dag, relu, compute(Op::Max, {dag.load(normalised, at), literal(DType::Float32, 0.0)}));
  return {.dag = dag};
}

// Outputs `stride` apart meet the same taps, so each phase is an ordinary convolution and multiplies no inserted zero.
void add_phase(Dag& dag, const Convolution& conv, TensorId source, int64_t margin, TensorId weights, TensorId result,
               const std::vector<int64_t>& phase) {
  const Shape shape = dag.tensor(result).shape;
  Stage stage{.name = fmt::format("Y{}_{}", phase[0], phase[1]), .store = {.tensor = result}};
  Indices in_image{stage.add_axis("n", shape[0])};
  stage.store.indices = in_image;
  for (size_t d = 0; d < 2; ++d) {
    const Affine step = stage.add_axis(d == 0 ? "h" : "w", ceil_div(shape[d + 1] - phase[d], conv.stride));
    stage.store.indices.emplace_back(step * conv.stride + phase[d]);
    in_image.emplace_back(step + (phase[d] + conv.pad) / conv.stride + margin);
  }
  const Affine filter = stage.add_axis("f", conv.filters);
  stage.store.indices.emplace_back(filter);
  if (std::ranges::any_of(phase, [&](int64_t p) { return (p + conv.pad) % conv.stride >= conv.kernel; })) {
    return finish(dag, stage, literal(DType::Float32, 0.0));
  }

  Indices in_weights;
  for (size_t d = 0; d < 2; ++d) {
    const int64_t first = (phase[d] + conv.pad) % conv.stride;
    const Affine tap = stage.add_reduction(d == 0 ? "kh" : "kw", ceil_div(conv.kernel - first, conv.stride));
    in_image[d + 1].affine.add(tap, -1);
    in_weights.emplace_back(tap * conv.stride + first);
  }
  const Affine channel = stage.add_reduction("c", conv.input.back());
  in_image.emplace_back(channel);
  in_weights.insert(in_weights.end(), {channel, filter});
  finish(dag, stage, dag.load(source, in_image) * dag.load(weights, in_weights), Op::Add);
}

Workload transposed_convolution(const Arguments& a) {
  const Convolution conv = convolution_of(a);
  if (conv.stride > kMaxTransposedStride) fail("a transposed convolution's stride is at most {}", kMaxTransposedStride);
  Shape shape = conv.input;
  for (size_t d = 1; d <= 2; ++d) {
    shape[d] = (shape[d] - 1) * conv.stride + conv.kernel - 2 * conv.pad;
    if (shape[d] < 1) fail("a padding of {} leaves no output", conv.pad);
  }
  shape.back() = conv.filters;

  Dag dag;
  const TensorId image = add(dag, "X", Role::Input, conv.input);
  const TensorId weights = add(dag, "W", Role::Input, conv.weight_shape());
  const int64_t margin = std::max<int64_t>(conv.kernel - 1 - conv.pad, 0) / conv.stride;
  const TensorId source = padded(dag, image, margin, margin);
  const TensorId result = add(dag, "Y", Role::Output, shape);
  for (int64_t row = 0; row < std::min(conv.stride, shape[1]); ++row) {
    for (int64_t column = 0; column < std::min(conv.stride, shape[2]); ++column) {
      add_phase(dag, conv, source, margin, weights, result, {row, column});
    }
  }
  return {.dag = dag};
}

TensorId reduce_rows(Dag& dag, TensorId matrix, const std::string& name, Op reducer) {
  const Shape shape = dag.tensor(matrix).shape;
  const TensorId result = add(dag, name, Role::Temporary, {shape[0]});
  Stage stage = covering(dag, result, "i");
  const Indices at{stage.store.indices[0], stage.add_reduction("j", shape[1])};
  finish(dag, stage, dag.load(matrix, at), reducer);
  return result;
}

Workload softmax(const Arguments& a) {
  const Shape shape{a.at("m"), a.at("n")};
  Dag dag;
  const TensorId input = add(dag, "X", Role::Input, shape);
  const TensorId peak = reduce_rows(dag, input, "peak", Op::Max);
  const TensorId powers = add(dag, "powers", Role::Temporary, shape);
  const Stage raise = covering(dag, powers, "ij");
  const Indices& at = raise.store.indices;
  finish(dag, raise, compute(Op::Exp, {dag.load(input, at) - dag.load(peak, {at[0]})}));
  const TensorId total = reduce_rows(dag, powers, "total", Op::Add);
  const Stage divide = covering(dag, add(dag, "Y", Role::Output, shape), "ij");
  finish(dag, divide, dag.load(powers, at) / dag.load(total, {at[0]}));
  return {.dag = dag};
}

Workload matrix_norm(const Arguments& a) {
  Dag dag;
  const TensorId input = add(dag, "X", Role::Input, {a.at("batch"), a.at("m"), a.at("n")});
  const TensorId squares = add(dag, "squares", Role::Temporary, {a.at("batch")});
  Stage sum = covering(dag, squares, "b");
  const Index batch = sum.store.indices[0];
  const Expr element = dag.load(input, {batch, sum.add_reduction("i", a.at("m")), sum.add_reduction("j", a.at("n"))});
  finish(dag, sum, element * element, Op::Add);
  const Stage root = covering(dag, add(dag, "Y", Role::Output, {a.at("batch")}), "b");
  finish(dag, root, compute(Op::Sqrt, {dag.load(squares, {batch})}));
  return {.dag = dag};
}

// For each row of blocks, the first column of each block that it keeps, ascending.
TensorData sparsity_pattern(int64_t rows, int64_t columns, int64_t kept, int64_t block_width, int64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<int64_t> order(columns);
  std::iota(order.begin(), order.end(), 0);
  std::vector<int64_t> starts;
  for (int64_t row = 0; row < rows; ++row) {
    // std::shuffle differs between libraries, and the pattern is part of the task's key.
    for (int64_t i = 0; i < kept; ++i) std::swap(order[i], order[i + random() % (columns - i)]);
    std::sort(order.begin(), order.begin() + kept);
    for (int64_t i = 0; i < kept; ++i) starts.push_back(order[i] * block_width);
  }
  return TensorData::of(DType::Int64, {rows, kept}, starts);
}

Workload sparse_dense(const Arguments& a) {
  const int64_t height = a.at("block_n");
  const int64_t width = a.at("block_k");
  if (a.at("n") % height != 0 || a.at("k") % width != 0) fail("{}x{} blocks do not divide n and k", height, width);
  if (a.at("percent") > 100) fail("percent is at most 100");
  const int64_t rows = a.at("n") / height;
  const int64_t columns = a.at("k") / width;
  const int64_t kept = ceil_div(columns * a.at("percent"), 100);
  if (std::max(rows * kept, columns) > kMaxSparseBlocks) fail("a pattern has at most {} blocks", kMaxSparseBlocks);

  Dag dag;
  const TensorId input = add(dag, "X", Role::Input, {a.at("m"), a.at("k")});
  const TensorId blocks = add(dag, "W", Role::Input, {rows, kept, width, height});
  const TensorId starts = dag.add_tensor({.name = "starts",
                                          .role = Role::Table,
                                          .dtype = DType::Int64,
                                          .shape = {rows, kept},
                                          .table = sparsity_pattern(rows, columns, kept, width, a.at("seed"))});
  Stage stage = covering(dag, add(dag, "Y", Role::Output, {a.at("m"), a.at("n")}), "i");
  const Affine row = stage.add_axis("r", rows);
  const Affine j = stage.add_axis("j", height);
  const Affine block = stage.add_reduction("b", kept);
  const Affine k = stage.add_reduction("k", width);
  stage.store.indices.emplace_back(row * height + j);
  const Expr element = dag.load(input, {stage.store.indices[0], Index(k, dag.load(starts, {row, block}))});
  finish(dag, stage, element * dag.load(blocks, {row, block, k, j}), Op::Add);
  return {.dag = dag};
}

// The sizes that `required` names, then a window's parameters, then `optional`.
std::vector<NamedWorkload::Parameter> windowed(const std::vector<std::string>& required,
                                               const std::vector<NamedWorkload::Parameter>& optional = {}) {
  std::vector<NamedWorkload::Parameter> parameters;
  for (const std::string& name : required) parameters.push_back({name});
  parameters.insert(parameters.end(), {{"kernel"}, {"stride", 1}, {"pad", 0, 0}});
  parameters.insert(parameters.end(), optional.begin(), optional.end());
  return parameters;
}

}  // namespace

std::vector<NamedWorkload> shipped_workloads() {
  const std::vector<NamedWorkload::Parameter> general{{"dilation", 1}, {"groups", 1}};
  const std::vector<std::string> image{"n", "h", "w", "c", "filters"};
  return {
      {"matmul",
       "C[m, n] = A[m, k] B[k, n]",
       "matmul(512,512,512)",
       {{"m"}, {"n"}, {"k"}},
       [](const Arguments& a) { return matmul({}, a); }},
      {"batch_matmul",
       "A matrix product for each item of a batch",
       "batch_matmul(12,128,128,64)",
       {{"batch"}, {"m"}, {"n"}, {"k"}},
       [](const Arguments& a) { return matmul({a.at("batch")}, a); }},
      {"conv1d", "1D convolution", "conv1d(1,256,64,128,3,pad=1)", windowed({"n", "w", "c", "filters"}, general),
       convolution},
      {"conv2d", "2D convolution", "conv2d(1,56,56,64,64,3,pad=1)", windowed(image, general), convolution},
      {"conv3d", "3D convolution", "conv3d(1,8,28,28,32,32,3,pad=1)",
       windowed({"n", "d", "h", "w", "c", "filters"}, general), convolution},
      {"group_conv2d", "2D convolution in groups of channels", "group_conv2d(1,56,56,128,128,4,3,pad=1)",
       windowed({"n", "h", "w", "c", "filters", "groups"}), convolution},
      {"depthwise_conv2d", "2D convolution of each channel by itself", "depthwise_conv2d(1,56,56,144,3,pad=1)",
       windowed({"n", "h", "w", "c"}), depthwise_convolution},
      {"dilated_conv2d", "2D convolution with gaps between its taps", "dilated_conv2d(1,56,56,64,64,3,pad=2)",
       windowed(image, {{"dilation", 2}}), convolution},
      {"conv2d_transpose", "Transposed 2D convolution", "conv2d_transpose(1,8,8,256,128,4,stride=2,pad=1)",
       windowed(image), transposed_convolution},
      {"conv_bn_relu", "2D convolution, a scale and offset for each filter, and ReLU",
       "conv_bn_relu(1,56,56,64,64,3,pad=1)", windowed(image, general), conv_bn_relu},
      {"softmax", "Softmax of each row", "softmax(1536,128)", {{"m"}, {"n"}}, softmax},
      {"norm",
       "The Frobenius norm of each matrix of a batch",
       "norm(1,1024,1024)",
       {{"batch"}, {"m"}, {"n"}},
       matrix_norm},
      {"sparse_dense",
       "X[m, k] times a block-sparse [k, n] matrix with a seeded pattern",
       "sparse_dense(128,768,768)",
       {{"m"}, {"n"}, {"k"}, {"block_n", 16}, {"block_k", 1}, {"percent", 15}, {"seed", 0, 0}},
       sparse_dense},
  };
}

}  // namespace tilesmith
