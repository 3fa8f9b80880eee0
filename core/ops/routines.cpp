#include "ops/routines.h"

#include <algorithm>

#include "graph/control_builder.h"
#include "ops/casts.h"
#include "ops/formulas.h"
#include "ops/operands.h"

namespace tilesmith {
namespace {

using namespace formula;

constexpr RoutineOutput kCount = {DType::Int64, 1};

Size count_in(ControlBuilder& control, int cell, const DataRange& range) {
  return control.read_size(control.held({cell}, {}), range);
}

// An Int64 that sorts as the element does. Both zeros are one value, and so are all NaNs, which come last.
Expr sort_key(const Expr& x) {
  const auto integer = [](int64_t value) { return literal(DType::Int64, Scalar{.integer = value}); };
  if (x.dtype() == DType::UInt64) return compute(Op::Xor, {bit_cast(DType::Int64, x), integer(INT64_MIN)});
  if (!is_float(x.dtype())) return cast(DType::Int64, x);
  const Expr bits =
      cast(DType::Int64, bit_cast(x.dtype() == DType::Float32 ? DType::Int32 : DType::Int64, magnitude(x)));
  return select(is_not_a_number(x), integer(INT64_MAX), select(is_negative(x), -bits, bits));
}

}  // namespace

Array nonzero_positions_in_run(OpContext& op, const Array& x) {
  ControlBuilder control(op);
  const Array flat = op.reshape(x, {x.size()});
  const auto* view = op.definition(flat).as<flow::Reshaped>();
  const TensorId same = view != nullptr ? view->source : flat.id;
  // Exporters repeat the node for each tensor that a mask selects from. One size then serves them all.
  if (control.nonzero_positions().contains(same)) return op.array(control.nonzero_positions().at(same));
  const DataRange range{0, x.size()};
  const int64_t room = control.high_end(range);
  const std::vector<int> cells = control.call_routine(TS_NON_ZERO, {cast_array(op, x, DType::Bool)}, {x.size(), room},
                                                      {kCount, {DType::Int64, room}});
  const Array positions = control.held({cells[1]}, {count_in(control, cells[0], range)});
  control.nonzero_positions()[same] = positions.id;
  return positions;
}

DistinctSlices distinct_slices_in_run(OpContext& op, const Array& x, int axis, bool sorted) {
  std::vector<int> order = axis_range(0, x.rank());
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  const Array keys = op.map("keys", {op.transpose(x, order)}, [](const Elements& e) { return sort_key(e[0]); });
  const Size& rows = x.shape[axis];
  const RoutineOutput each = {DType::Int64, rows.high()};
  ControlBuilder control(op);
  const std::vector<int> cells = control.call_routine(
      TS_UNIQUE, {keys}, {rows, count_of({keys.shape.begin() + 1, keys.shape.end()}), sorted ? 1 : 0},
      {kCount, each, each, each, each});
  const Size count = count_in(control, cells[0], {rows.low() > 0 ? 1 : 0, rows});
  return {control.held({cells[1]}, {count}), control.held({cells[2]}, {rows}), control.held({cells[3]}, {count})};
}

Array kept_boxes_in_run(OpContext& op) {
  const Dims& shape = op.input(1).shape;
  if (shape[2].high() > INT32_MAX) unsupported("{} boxes", shape[2].high());
  const auto setting = [&](int position, DType dtype) {
    return op.has_input(position) ? cast_array(op, scalar_input(op, position), dtype) : op.scalar(dtype, 0);
  };
  const Array most = setting(2, DType::Int64);
  const std::optional<Dims> known = op.known_sizes(most);
  const DataRange range{0, shape[0] * shape[1] * (known ? max(min(known->front(), shape[2]), 0) : shape[2])};
  ControlBuilder control(op);
  const int64_t room = control.high_end(range);
  const std::vector<int> cells = control.call_routine(
      TS_SUPPRESS, {op.input(0), op.input(1), most, setting(3, DType::Float32), setting(4, DType::Float32)},
      {shape[0], shape[1], shape[2], room, op.flag("center_point_box") ? 1 : 0, op.has_input(4) ? 1 : 0},
      {kCount, {DType::Int64, 3 * room}, {DType::Int64, TS_SUPPRESSION_SCRATCH * shape[2].high()}});
  return control.held({cells[1]}, {count_in(control, cells[0], range), 3});
}

}  // namespace tilesmith
