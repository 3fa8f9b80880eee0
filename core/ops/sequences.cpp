#include "ops/sequences.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "ops/families.h"
#include "ops/operands.h"

namespace tilesmith {
namespace {

using Output = std::optional<Container>;

constexpr int64_t kLongestSequence = 1 << 14;

const std::vector<TensorId>& elements_of(const Container* first) {
  if (first == nullptr || !first->is_sequence) fail("input 1 is not a sequence");
  return first->elements;
}

void check_length(int64_t length) {
  if (length > kLongestSequence)
    unsupported("a sequence of {} tensors, where the limit is {}", length, kLongestSequence);
}

// The position that an input gives, from 0 to `last`. A negative one counts from the end.
int64_t place_in(OpContext& op, int input, int64_t length, int64_t last) {
  const int64_t place = known_integer(op, input);
  if (place < -length || place > last) fail("a sequence of {} tensors has no position {}", length, place);
  return place < 0 ? place + length : place;
}

Output empty(OpContext&, const Container*) { return Container(); }

Output construct(OpContext& op, const Container*) {
  require_same_type(op.inputs());
  Container sequence;
  for (const Array& input : op.inputs()) sequence.elements.push_back(input.id);
  return sequence;
}

Output at(OpContext& op, const Container* first) {
  const std::vector<TensorId>& elements = elements_of(first);
  op.set_output(op.array(elements[place_in(op, 1, std::ssize(elements), std::ssize(elements) - 1)]));
  return std::nullopt;
}

Output insert(OpContext& op, const Container* first) {
  std::vector<TensorId> elements = elements_of(first);
  const int64_t length = std::ssize(elements);
  check_length(length + 1);
  if (length > 0) require_same_type({op.array(elements.front()), op.input(1)});
  elements.insert(elements.begin() + (op.has_input(2) ? place_in(op, 2, length, length) : length), op.input(1).id);
  return Container{.elements = std::move(elements)};
}

Output erase(OpContext& op, const Container* first) {
  std::vector<TensorId> elements = elements_of(first);
  const int64_t length = std::ssize(elements);
  if (length == 0) fail("the sequence is empty");
  elements.erase(elements.begin() + (op.has_input(1) ? place_in(op, 1, length, length - 1) : length - 1));
  return Container{.elements = std::move(elements)};
}

Output length(OpContext& op, const Container* first) {
  op.set_output(op.scalar(DType::Int64, static_cast<double>(elements_of(first).size())));
  return std::nullopt;
}

// How many parts there are decides the graph, so each number that the sizes allow has a case of its own.
int64_t decided_count(const OpContext& op, const Size& count) {
  check_length(count.high());
  int64_t value = count.high();
  while (op.decide(less(count, value))) --value;
  return value;
}

Dims split_lengths(OpContext& op, const Size& total) {
  Dims lengths = op.has_input(1) ? op.input_sizes(1) : Dims{1};
  if (op.has_input(1) && op.input(1).rank() > 0) {
    check_length(std::ssize(lengths));
    require_parts(op, lengths, total,
                  [&] { return fmt::format("[{}] does not split {}", fmt::join(lengths, ", "), total); });
    return lengths;
  }
  const Size each = lengths.front();
  if (op.decide(less(each, 1))) fail("it cannot split into parts of {}", each);
  lengths.assign(decided_count(op, ceil_div(total, each)), each);
  if (!lengths.empty()) lengths.back() = total - each * (std::ssize(lengths) - 1);
  return lengths;
}

Output split(OpContext& op, const Container*) {
  const Array& x = op.input(0);
  const int axis = resolve_axis(op.integer("axis", 0), x.rank());
  const bool keeps_axis = op.has_input(1) || op.flag("keepdims", true);
  Dims without_axis = x.shape;
  without_axis.erase(without_axis.begin() + axis);
  Container sequence;
  Size start;
  for (const Size& count : split_lengths(op, x.shape[axis])) {
    const Array part = op.slice(x, axis, start, count);
    sequence.elements.push_back(keeps_axis ? part.id : op.reshape(part, without_axis).id);
    start += count;
  }
  return sequence;
}

Output concat(OpContext& op, const Container* first) {
  const bool stacks = op.flag("new_axis");
  OptionalArrays parts;
  for (const TensorId element : elements_of(first)) {
    const Array part = op.array(element);
    Dims shape = part.shape;
    if (stacks) shape.insert(shape.begin() + resolve_axis(op.integer("axis"), part.rank() + 1), 1);
    parts.emplace_back(op.reshape(part, shape));
  }
  if (parts.empty()) fail("the sequence is empty");
  op.set_output(op.call("Concat", parts, {{"axis", op.integer("axis")}}));
  return std::nullopt;
}

Output pass_on(OpContext& op, const Container* first) {
  if (first != nullptr) return *first;
  op.set_output(op.input(0));
  return std::nullopt;
}

bool holds_value(const OpContext& op, const Container* first) {
  return op.has_input(0) || (first != nullptr && first->is_sequence);
}

Output wrap(OpContext& op, const Container* first) {
  return holds_value(op, first) ? pass_on(op, first) : Container{.is_sequence = false};
}

Output has_element(OpContext& op, const Container* first) {
  op.set_output(op.scalar(DType::Bool, holds_value(op, first) ? 1 : 0));
  return std::nullopt;
}

Output get_element(OpContext& op, const Container* first) {
  if (!holds_value(op, first)) fail("the optional is empty");
  return pass_on(op, first);
}

// These entries list the operators and their attributes. The importer inlines SequenceMap's body itself.
void listed(OpContext&) { broken("the importer calls container_lowering"); }

constexpr Operator kOperators[] = {
    {"ConcatFromSequence", 11, listed, "axis new_axis"},
    {"Optional", 15, listed, "type"},
    {"OptionalGetElement", 15, listed},
    {"OptionalHasElement", 15, listed},
    {"SequenceAt", 11, listed, "", "the position is constant"},
    {"SequenceConstruct", 11, listed},
    {"SequenceEmpty", 11, listed, "dtype"},
    {"SequenceErase", 11, listed, "", "the position is constant"},
    {"SequenceInsert", 11, listed, "", "the position is constant"},
    {"SequenceLength", 11, listed},
    {"SequenceMap", 17, listed, "body"},
    {"SplitToSequence", 11, listed, "axis keepdims", "split is constant, or follows from sizes"},
};

}  // namespace

ContainerLowering container_lowering(std::string_view op) {
  static const std::map<std::string_view, ContainerLowering> kLowerings{{"ConcatFromSequence", concat},
                                                                        {"Identity", pass_on},
                                                                        {"Optional", wrap},
                                                                        {"OptionalGetElement", get_element},
                                                                        {"OptionalHasElement", has_element},
                                                                        {"SequenceAt", at},
                                                                        {"SequenceConstruct", construct},
                                                                        {"SequenceEmpty", empty},
                                                                        {"SequenceErase", erase},
                                                                        {"SequenceInsert", insert},
                                                                        {"SequenceLength", length},
                                                                        {"SplitToSequence", split}};
  const auto found = kLowerings.find(op);
  return found == kLowerings.end() ? nullptr : found->second;
}

std::span<const Operator> sequence_operators() { return kOperators; }

}  // namespace tilesmith
