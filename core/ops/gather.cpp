// Reading and writing at indices that are data. Loaded indices are clamped, so none can leave its tensor.
#include <algorithm>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/index_range.h"
#include "ops/operands.h"
#include "ops/size_needs.h"
#include "ops/window.h"

namespace tilesmith {
namespace {

using namespace formula;

// Entry i of `indices` selects from extents[i % extents.size()].
void check_indices(OpContext& op, const Array& indices, const Dims& extents) {
  if (indices.size() == 0) return;
  if (count_of(extents) == 0) fail("an empty axis cannot be indexed");
  if (std::ranges::count(extents, extents[0]) == std::ssize(extents))
    return require_indices(op, indices, -extents[0], extents[0] - 1);
  for (int64_t d = 0; d < std::ssize(extents); ++d) {
    require_indices(op, op.slice(indices, indices.rank() - 1, d, 1), -extents[d], extents[d] - 1);
  }
}

struct Progression {
  Size start;
  int64_t step = 1;
};

// Indices that rise evenly make a view, if they are constants or sizes.
std::optional<Progression> as_progression(const OpContext& op, const Array& indices, const Size& extent) {
  const std::optional<TensorData> values = op.known(indices);
  const Dims& sizes = op.definition(indices).size_values;
  const int64_t count = values ? values->size() : std::ssize(sizes);
  if (count == 0) return std::nullopt;
  const auto at = [&](int64_t i) {
    const Size index = values ? values->integer_at(i) : sizes[i];
    return index + less(index, 0) * extent;
  };
  const Size step = count > 1 ? at(1) - at(0) : 1;
  if (!step.is_fixed() || step.fixed() < 1) return std::nullopt;
  for (int64_t i = 1; i < count; ++i) {
    if (at(i) - at(i - 1) != step) return std::nullopt;
  }
  return Progression{at(0), step.fixed()};
}

void gather(OpContext& op) {
  const Array& x = op.input(0);
  const Array& indices = index_input(op, 1);
  const int axis = resolve_axis(op.integer("axis", 0), x.rank());
  check_indices(op, indices, {x.shape[axis]});
  Dims shape = x.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  if (const std::optional<Progression> run = as_progression(op, indices, x.shape[axis])) {
    return op.set_output(op.reshape(op.slice(x, axis, run->start, indices.size(), run->step), shape));
  }
  const Array y = op.compute("gather", shape, [&](Stage&, const Indices& at) {
    const auto first = at.begin() + axis;
    const auto rest = first + indices.rank();
    std::vector<Index> source(at.begin(), first);
    source.emplace_back(0, from_end(indices.at(Indices(first, rest)), x.shape[axis]));
    source.insert(source.end(), rest, at.end());
    return x.gather(source);
  });
  op.set_output(op.titled(y, {"gather", dims_text(x.shape) + ">" + dims_text(shape)}));
}

// Where in the data each point of a gather's output, or of a scatter's updates, lies.
struct Selection {
  Dims shape;
  std::function<std::vector<Index>(const Indices&)> place;
};

Selection select_elements(OpContext& op) {
  const Array& x = op.input(0);
  const Array& indices = index_input(op, 1);
  const int axis = resolve_axis(op.integer("axis", 0), x.rank());
  require_rank(indices, x.rank(), x.rank(), "the indices");
  for (int d = 0; d < x.rank(); ++d) {
    if (d == axis) continue;
    require_at_most(op, indices.shape[d], x.shape[d], "the indices are larger than the data along axis {}", d);
  }
  check_indices(op, indices, {x.shape[axis]});
  return {indices.shape, [=](const Indices& at) {
            std::vector<Index> place(at.begin(), at.end());
            place[axis] = Index(0, from_end(indices.at(at), x.shape[axis]));
            return place;
          }};
}

Selection select_slices(OpContext& op) {
  const Array& x = op.input(0);
  const Array& indices = index_input(op, 1);
  require_rank(indices, 1, kMaxRank, "the indices");
  const int64_t batch = op.integer("batch_dims", 0);
  const int64_t depth = indices.shape.back().fixed();
  const int outer = indices.rank() - 1;
  if (batch < 0 || batch > outer || batch + depth > x.rank() ||
      !op.unify_shapes({x.shape.begin(), x.shape.begin() + batch},
                       {indices.shape.begin(), indices.shape.begin() + batch})) {
    fail("indices of shape {} do not fit data of shape {}", dims_text(indices.shape), dims_text(x.shape));
  }
  const auto inner = x.shape.begin() + batch + depth;
  check_indices(op, indices, Dims(x.shape.begin() + batch, inner));
  Dims shape(indices.shape.begin(), indices.shape.end() - 1);
  shape.insert(shape.end(), inner, x.shape.end());
  return {shape, [=](const Indices& at) {
            std::vector<Index> place(at.begin(), at.begin() + batch);
            Indices entry(at.begin(), at.begin() + outer);
            entry.emplace_back();
            for (int64_t d = 0; d < depth; ++d) {
              entry.back() = d;
              place.emplace_back(0, from_end(indices.at(entry), x.shape[batch + d]));
            }
            place.insert(place.end(), at.begin() + outer, at.end());
            return place;
          }};
}

void gather_selection(OpContext& op, const Selection& selection) {
  const Array& x = op.input(0);
  const Array y =
      op.compute("gather", selection.shape, [&](Stage&, const Indices& at) { return x.gather(selection.place(at)); });
  op.set_output(op.titled(y, {"gather", dims_text(x.shape) + ">" + dims_text(y.shape)}));
}

// A copy of the data, and then the updates one by one, so that of two with the same index the later one stays.
Array scattered(OpContext& op, const Array& x, const Array& updates, const Selection& selection,
                std::optional<Op> combine) {
  Stage copy{.name = "copy"};
  copy.body = x.at(cover(copy, x.shape));
  Stage update{.name = "scatter", .ordered = true};
  const Indices at = cover(update, updates.shape);
  update.store.indices = selection.place(at);
  update.body = updates.at(at);
  if (combine) {
    if (x.dtype == DType::Bool) combine = combine == Op::Add || combine == Op::Max ? Op::Or : Op::And;
    const Expr combined = compute(*combine, {Array{{}, x.dtype, x.shape}.gather(update.store.indices), update.body});
    const bool may_drop_nan = is_float(x.dtype) && (combine == Op::Min || combine == Op::Max);
    update.body = may_drop_nan ? select(is_not_a_number(update.body), update.body, combined) : combined;
  }
  const Array y = op.define("scatter", x.dtype, x.shape, {copy, update});
  return op.titled(y, {"scatter", dims_text(updates.shape) + ">" + dims_text(x.shape)});
}

// The mean of each element and its updates. Their sum may overflow where the mean does not, so each term is also
// divided by its group's size first.
Array scattered_mean(OpContext& op, const Array& x, const Array& updates, const Selection& selection) {
  const Array one = op.scalar(DType::Int64, 1);
  const Array counts = scattered(op, op.expand(one, x.shape), op.expand(one, updates.shape), selection, Op::Add);
  const Array update_counts =
      op.compute("count", updates.shape, [&](Stage&, const Indices& at) { return counts.gather(selection.place(at)); });
  const DType wide = is_float(x.dtype) || x.dtype == DType::UInt64 ? x.dtype : DType::Int64;
  const auto sum_of = [&](const std::function<Expr(const Expr& value, const Expr& count)>& term) {
    const auto body = [&](const Elements& e) { return term(cast(wide, e[0]), cast(wide, e[1])); };
    return scattered(op, op.map("share", {x, counts}, body), op.map("share", {updates, update_counts}, body), selection,
                     Op::Add);
  };
  if (is_float(x.dtype)) {
    const Array shares = sum_of([](const Expr& value, const Expr& count) { return value / count; });
    return op.map("mean", {scattered(op, x, updates, selection, Op::Add), shares, counts}, [&](const Elements& e) {
      return select(less(magnitude(e[0]), like(e[0], kInfinity)), e[0] / cast(wide, e[2]), e[1]);
    });
  }
  // Integers are rounded down.
  const Array wholes = sum_of([&](const Expr& value, const Expr& count) {
    return value / count - cast(wide, is_negative(compute(Op::Rem, {value, count})));
  });
  return op.map("mean", {wholes, sum_of(modulo), counts},
                [&](const Elements& e) { return cast(x.dtype, e[0] + e[1] / cast(wide, e[2])); });
}

void scatter(OpContext& op, const Selection& selection) {
  const std::string reduction = op.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  const Array& x = reduction == "mean" ? number_input(op, 0) : op.input(0);
  const Array& updates = op.input(2);
  require_same_type({x, updates});
  require_shape(op, updates, selection.shape, "the updates");
  if (updates.size() == 0) return op.set_output(x);
  op.set_output(reduction == "mean" ? scattered_mean(op, x, updates, selection)
                                    : scattered(op, x, updates, selection, parse_op(reduction)));
}

void scatter_elements(OpContext& op) { scatter(op, select_elements(op)); }

// The indices count through the whole output, whose shape is by default the smallest that pools to the input's.
void max_unpool(OpContext& op) {
  const Array& x = op.float_input(0);
  const Array& indices = index_input(op, 1);
  require_shape(op, indices, x.shape, "the indices");
  Window window = read_window(op, x, op.integers("kernel_shape"));
  for (WindowAxis& axis : window) axis.output = (axis.input - 1) * axis.stride + axis.kernel - axis.before - axis.after;
  const Dims shape = op.has_input(2) ? op.input_sizes(2) : output_shape(x.shape[0], x.shape[1], window);
  if (shape.size() != x.shape.size()) fail("output_shape has {} entries instead of {}", shape.size(), x.rank());
  const Array zeros = op.expand(op.scalar(x.dtype, 0), {count_of(shape)});
  require_positions(op, indices, zeros.size());
  if (x.size() == 0) return op.set_output(op.reshape(zeros, shape));
  const auto place = [&](const Indices& at) { return std::vector{Index(0, cast(DType::Int64, indices.at(at)))}; };
  op.set_output(op.reshape(scattered(op, zeros, x, {x.shape, place}, std::nullopt), shape));
}

// Written as a gather from the update, so that it runs in parallel.
void tensor_scatter(OpContext& op) {
  const Array& cache = op.input(0);
  const Array& update = op.input(1);
  require_same_type({cache, update});
  const int axis = resolve_axis(op.integer("axis", -2), cache.rank());
  const bool circular = op.choice("mode", {"linear", "circular"}) == "circular";
  if (axis == 0) fail("the axis cannot be the batch");
  require_rank(update, cache.rank(), cache.rank(), "the update");
  Dims shape = cache.shape;
  shape[axis] = update.shape[axis];
  require_at_most(op, shape[axis], cache.shape[axis], "an update of shape {} does not fit a cache of shape {}",
                  dims_text(update.shape), dims_text(cache.shape));
  require_shape(op, update, shape, "the update");
  if (op.has_input(2)) require_shape(op, index_input(op, 2), {cache.shape[0]}, "write_indices");
  if (update.size() == 0) return op.set_output(cache);
  if (op.has_input(2) && !circular) require_indices(op, op.input(2), 0, cache.shape[axis] - shape[axis]);
  op.set_output(op.compute("tensor_scatter", cache.shape, [&](Stage&, const Indices& at) {
    Expr position = axis_value(at[axis]);
    if (op.has_input(2)) position = position - cast(DType::Int64, op.input(2).at({at[0]}));
    if (circular) position = modulo(position, extent_value(cache.shape[axis]));
    std::vector<Index> source(at.begin(), at.end());
    source[axis] = Index(0, position);
    return select(within(position, shape[axis]), update.gather(source), cache.at(at));
  }));
}

void reverse_sequence(OpContext& op) {
  const Array& x = op.input(0);
  const Array& lengths = index_input(op, 1);
  const std::vector<int> axes = resolve_axes({op.integer("batch_axis", 1), op.integer("time_axis", 0)}, x.rank());
  require_shape(op, lengths, {x.shape[axes[0]]}, "sequence_lens");
  require_indices(op, lengths, 0, x.shape[axes[1]]);
  op.set_output(op.compute("reverse", x.shape, [&](Stage&, const Indices& at) {
    const Expr length = cast(DType::Int64, lengths.at({at[axes[0]]}));
    const Expr time = axis_value(at[axes[1]]);
    std::vector<Index> source(at.begin(), at.end());
    source[axes[1]] = Index(0, select(less(time, length), length - time - 1, time));
    return x.gather(source);
  }));
}

constexpr std::string_view kClamped = "an index out of range at run time is clamped, and gives status 8";
constexpr std::string_view kOrdered =
    "runs on one thread; an index out of range at run time is clamped, and gives status 8";

constexpr Operator kOperators[] = {
    {"Gather", 1, gather, "axis", kClamped},
    {"GatherElements", 11, [](OpContext& op) { gather_selection(op, select_elements(op)); }, "axis", kClamped},
    {"GatherND", 11, [](OpContext& op) { gather_selection(op, select_slices(op)); }, "batch_dims", kClamped},
    {"Scatter", 9, scatter_elements, "axis", kOrdered},
    {"ScatterElements", 11, scatter_elements, "axis reduction", kOrdered},
    {"ScatterND", 11, [](OpContext& op) { scatter(op, select_slices(op)); }, "reduction", kOrdered},
    {"MaxUnpool", 9, max_unpool, "kernel_shape pads strides",
     "`output_shape` is constant or follows from shapes; runs on one thread"},
    {"TensorScatter", 24, tensor_scatter, "axis mode"},
    {"ReverseSequence", 10, reverse_sequence, "batch_axis time_axis"},
};

}  // namespace

std::span<const Operator> gather_operators() { return kOperators; }

}  // namespace tilesmith
