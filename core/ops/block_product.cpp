// A term of the sum is a group: up to 32 values of one block. Word w of a group with n words holds its values w, n + w,
// 2n + w and 3n + w, so that packing the activations reads adjacent values into adjacent lanes. Word u of the weights
// has the partners of word 2u in its low nibbles, and those of word 2u + 1 in its high ones.
//
// The weights lie in panels of columns whatever the schedule, so the tasks for one row and for many share them.
#include "ops/block_product.h"

#include <algorithm>
#include <utility>

#include "ops/borders.h"
#include "ops/formulas.h"

namespace tilesmith {
namespace {

using namespace formula;

constexpr int64_t kPanel = 16;  // the words in the widest vector
constexpr int64_t kLongestGroup = 32;
constexpr int64_t kWordBytes = 4;
constexpr double kLargestByte = 127;
constexpr double kUsualZero = 8;

struct Blocking {
  explicit Blocking(const Shape& packed)
      : columns(packed[0]), blocks(packed[1]), block(2 * packed[2]), group(std::min(block, kLongestGroup)) {}

  int64_t panels() const { return ceil_div(columns, kPanel); }
  int64_t groups() const { return block / group; }      // in a block
  int64_t words() const { return group / kWordBytes; }  // of activations, in a group
  Shape weight_shape() const { return {panels(), blocks, block / (2 * kWordBytes), kPanel}; }

  int64_t columns, blocks, block, group;
};

TensorData weight_words(const TensorData& packed, const Blocking& form) {
  const Shape shape = form.weight_shape();
  const int64_t words = form.words() / 2;
  Bytes bytes(element_count(shape) * kWordBytes);
  const ByteView source = packed.bytes();
  auto next = source.begin();
  for (int64_t column = 0; column < form.columns; ++column) {
    for (int64_t group = 0; group < form.blocks * form.groups(); ++group) {
      const int64_t first = (column / kPanel * form.blocks * form.groups() + group) * words;
      for (int64_t place = 0; place < kWordBytes; ++place) {
        for (int64_t word = first; word < first + words; ++word) {
          bytes[(word * kPanel + column % kPanel) * kWordBytes + place] = *next++;
        }
      }
    }
  }
  return {DType::Int32, shape, std::move(bytes)};
}

// From blocks x columns to panels x blocks x the columns of a panel.
Array in_panels(OpContext& op, const Array& x, const Blocking& form) {
  return op.compute("panels", {form.panels(), form.blocks, kPanel}, [&](Stage& stage, const Indices& at) {
    return x.padded(stage, {at[1], at[0] * kPanel + at[2]}, 0);
  });
}

template <typename T>
std::vector<T> followed_by(std::vector<T> first, std::initializer_list<T> rest) {
  first.insert(first.end(), rest);
  return first;
}

// Each starts with the dimensions of the rows.
struct RoundedRows {
  Array steps;  // x blocks: what a unit stands for
  Array words;  // x blocks x groups x words
  Array sums;   // x blocks x groups: the sum of the rounded values as float32, or what the usual zero point adds
};

// Products that read the same rows, as the two halves of a gated layer do, round them once.
Array computed_once(OpContext& op, const std::string& name, const Dims& shape, const Array& source,
                    const std::function<Expr(Stage&, const Indices&)>& body) {
  for (size_t t = source.id.index() + 1; t < op.flow().tensors.size(); ++t) {
    const FlowTensor& tensor = op.flow().tensors[t];
    if (tensor.name != name || tensor.shape != shape) continue;
    if (std::ranges::count(tensor.operands(), source.id) > 0) return op.array(TensorId(t));
  }
  return op.compute(name, shape, body);
}

RoundedRows rounded_rows(OpContext& op, const Array& a, const Blocking& form, bool has_usual_zero) {
  const Array x = lengthened(op, a, a.rank() - 1, form.blocks * form.block);
  const Dims rows(x.shape.begin(), x.shape.end() - 1);
  const auto row_of = [&](const Indices& at) { return Indices(at.begin(), at.begin() + std::ssize(rows)); };
  const size_t b = rows.size();
  RoundedRows result;
  const auto step = [&](Stage& stage, const Indices& at) {
    stage.reducer = Op::Max;
    stage.epilogue = reduced(x.dtype) / kLargestByte;
    return magnitude(x.at(followed_by(row_of(at), {at[b] * form.block + stage.add_reduction("k", form.block)})));
  };
  result.steps = computed_once(op, "block_step", followed_by<Size>(rows, {form.blocks}), x, step);
  // In a block of zeros this is any number, which the step of 0 cancels.
  const auto level = [&](const Indices& at, const Affine& position) {
    const Expr value = x.at(followed_by(row_of(at), {at[b] * form.block + at[b + 1] * form.group + position}));
    const Expr units = value / result.steps.at(followed_by(row_of(at), {at[b]}));
    return cast(DType::Int32, quantize(DType::Int8, units, like(units, 0)));
  };
  const auto word = [&](Stage&, const Indices& at) {
    Expr bits;
    for (int64_t place = 0; place < kWordBytes; ++place) {
      const Expr byte = compute(Op::And, {level(at, at.back() + place * form.words()), literal(DType::Int32, 255)});
      bits = bits ? compute(Op::Or, {bits, compute(Op::ShiftLeft, {byte, size_as(DType::Int32, 8 * place)})}) : byte;
    }
    return bits;
  };
  const Dims groups = followed_by<Size>(rows, {form.blocks, form.groups()});
  result.words = computed_once(op, "block_bytes", followed_by<Size>(groups, {form.words()}), x, word);
  const auto sum = [&](Stage& stage, const Indices& at) {
    stage.reducer = Op::Add;
    stage.epilogue = has_usual_zero ? reduced(DType::Int32) * -kUsualZero : cast(DType::Float32, reduced(DType::Int32));
    const Expr ones = literal(DType::Int32, 0x01010101);
    const Expr bytes = result.words.at(followed_by(at, {stage.add_reduction("w", form.words())}));
    return compute(Op::DotNibbles, {like(ones, 0), bytes, ones});
  };
  result.sums = computed_once(op, has_usual_zero ? "block_offset" : "block_sum", groups, result.words, sum);
  const Title title{"quantise blocks", dims_text(a.shape)};
  for (const Array& part : {result.steps, result.words, result.sums}) op.titled(part, title);
  return result;
}

}  // namespace

Array block_product(OpContext& op, const Array& a, const BlockWeights& weights) {
  const Blocking form(fixed_shape(weights.packed.shape));
  const auto read = op.definition(weights.packed).as<flow::Fixed>()->value;
  const Array nibbles =
      op.deferred_constant(DType::Int32, form.weight_shape(), [=] { return weight_words(read(), form); });
  const Array scales = in_panels(op, weights.scales, form);
  const std::optional<Array> zeros =
      weights.zero_points ? std::optional(in_panels(op, *weights.zero_points, form)) : std::nullopt;
  const RoundedRows rounded = rounded_rows(op, a, form, !zeros);

  Stage stage{.reducer = Op::Add};
  const Dims rows(a.shape.begin(), a.shape.end() - 1);
  Indices row;
  for (size_t d = 0; d < rows.size(); ++d) {
    row.push_back(stage.add_axis(d + 1 == rows.size() ? "i" : fmt::format("b{}", d), rows[d]));
  }
  const Affine panel = stage.add_axis("p", form.panels());
  const Affine column = stage.add_axis("j", kPanel);
  const Affine block = stage.add_reduction("k", form.blocks);
  const Affine group = form.groups() == 1 ? Affine() : stage.add_reduction("g", form.groups());
  stage.store.indices.assign(row.begin(), row.end());
  stage.store.indices.emplace_back(panel * kPanel + column);

  const Expr sum = rounded.sums.at(followed_by(row, {block, group}));
  Expr dot = zeros ? literal(DType::Int32, 0) : sum;
  for (int64_t word = 0; word < form.words(); word += 2) {
    const Expr low = nibbles.at({panel, block, group * (form.words() / 2) + word / 2, column});
    const auto bytes = [&](int64_t which) { return rounded.words.at(followed_by(row, {block, group, Affine(which)})); };
    dot = compute(Op::DotNibbles, {dot, bytes(word), low});
    dot = compute(Op::DotNibbles, {dot, bytes(word + 1), compute(Op::ShiftRight, {low, like(low, 4)})});
  }
  Expr units = cast(DType::Float32, dot);
  if (zeros) units = units - zeros->at({panel, block, column}) * sum;
  stage.body = units * (rounded.steps.at(followed_by(row, {block})) * scales.at({panel, block, column}));

  const Array product = op.define("matmul", a.dtype, followed_by<Size>(rows, {form.panels() * kPanel}), {stage});
  op.titled(product, {"matmul", fmt::format("{}>{}", dims_text(a.shape), form.columns)});
  return op.slice(product, a.rank() - 1, 0, form.columns);
}

}  // namespace tilesmith
