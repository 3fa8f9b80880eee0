#include "compute/stage_evaluator.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <unordered_map>

#include "base/overloaded.h"
#include "compute/reducer.h"

namespace tilesmith {
namespace {

constexpr int64_t kRowLength = 256;

// `length` consecutive points along one axis, or a single point if `axis` is negative.
struct Row {
  std::span<const int64_t> start;
  int axis = -1;
  int64_t length = 1;
};

// Evaluates an expression at each point of a row.
class RowEvaluator {
 public:
  RowEvaluator(const Dag& dag, std::span<void* const> memory, const Expr& expr, const Access* store = nullptr)
      : dag_(dag), memory_(memory) {
    const auto add = [&](const Expr& part) {
      if (rows_.try_emplace(part.node(), kRowLength).second) parts_.push_back(part);
    };
    for (const Index& index : store != nullptr ? store->indices : std::vector<Index>{}) visit(index.loaded, add);
    visit(expr, add);
    result_ = expr.node();
  }

  const Scalar* run(const Row& row, const Scalar* reduction_results = nullptr) {
    for (const Expr& part : parts_) {
      const std::span<Scalar> out(rows_[part.node()].data(), row.length);
      match(
          part.node()->content, [&](const Literal& constant) { std::ranges::fill(out, constant.value); },
          [&](const Reduced&) { std::copy_n(reduction_results, row.length, out.begin()); },
          [&](const AxisValue& axis) {
            const int64_t first = axis.value.evaluate(row.start) + axis.varying.typical();
            const int64_t step = axis.value.coefficient(row.axis);
            for (int64_t i = 0; i < row.length; ++i) out[i] = {.integer = first + i * step};
          },
          [&](const Load& load) {
            const void* base = memory_[load.access.tensor.index()];
            const std::span<const int64_t> places = offsets(load.access, row);
            for (int64_t i = 0; i < row.length; ++i) {
              out[i] = places[i] < 0 ? load.fill : read_scalar(part.dtype(), base, places[i]);
            }
          },
          [&](const Apply& apply) {
            std::array<const Scalar*, 3> operands{};
            for (size_t i = 0; i < apply.operands.size(); ++i) operands[i] = rows_[apply.operands[i].node()].data();
            apply_op(apply.op, apply.operands.back().dtype(), part.dtype(), {operands.data(), apply.operands.size()},
                     out);
          });
    }
    return rows_[result_].data();
  }

  // Where each point's element lies, or -1 where a guard fails. Loaded indices come from the last run().
  std::span<const int64_t> offsets(const Access& access, const Row& row) {
    const Tensor& tensor = dag_.tensor(access.tensor);
    int64_t first = 0;
    int64_t step = 0;
    for (size_t d = 0; d < access.indices.size(); ++d) {
      if (access.indices[d].loaded) continue;
      first += access.indices[d].affine.evaluate(row.start) * tensor.strides[d];
      step += access.indices[d].affine.coefficient(row.axis) * tensor.strides[d];
    }
    for (int64_t i = 0; i < row.length; ++i) offsets_[i] = first + i * step;
    for (size_t d = 0; d < access.indices.size(); ++d) {
      const Index& index = access.indices[d];
      for (int64_t i = 0; index.loaded && i < row.length; ++i) {
        const int64_t affine = index.affine.evaluate(row.start) + i * index.affine.coefficient(row.axis);
        const int64_t loaded = rows_[index.loaded.node()][i].integer;
        offsets_[i] += (affine + std::clamp(loaded, -affine, tensor.shape[d] - 1 - affine)) * tensor.strides[d];
      }
    }
    for (const Guard& guard : access.guards) {
      int64_t value = guard.value.evaluate(row.start);
      const int64_t change = guard.value.coefficient(row.axis);
      for (int64_t i = 0; i < row.length; ++i, value += change) {
        if (value < 0 || value >= guard.extent) offsets_[i] = -1;
      }
    }
    return {offsets_.data(), static_cast<size_t>(row.length)};
  }

 private:
  const Dag& dag_;
  std::span<void* const> memory_;
  std::vector<Expr> parts_;
  std::unordered_map<const ExprNode*, std::vector<Scalar>> rows_;
  const ExprNode* result_;
  std::array<int64_t, kRowLength> offsets_{};
};

// Removes and returns the longest of `axes`, or -1.
int take_longest(const Stage& stage, std::vector<int>& axes) {
  if (axes.empty()) return -1;
  const auto longest = std::ranges::max_element(axes, {}, [&](int axis) { return stage.axes[axis].extent; });
  const int axis = *longest;
  axes.erase(longest);
  return axis;
}

void for_each_row(const Stage& stage, std::span<const int> varying, int row_axis, std::vector<int64_t>& point,
                  const std::function<void(const Row&)>& visitor) {
  for_each_point(stage, varying, point, [&] {
    if (row_axis < 0) return visitor({point});
    const int64_t extent = stage.axes[row_axis].extent;
    for (point[row_axis] = 0; point[row_axis] < extent; point[row_axis] += kRowLength) {
      visitor({point, row_axis, std::min(kRowLength, extent - point[row_axis])});
    }
    point[row_axis] = 0;
  });
}

class StageEvaluator {
 public:
  StageEvaluator(const Dag& dag, const Stage& stage, std::span<void* const> memory)
      : stage_(stage),
        result_(memory[stage.store.tensor.index()]),
        body_(dag, memory, stage.body, &stage.store),
        epilogue_(dag, memory, stage.epilogue) {}

  // Computes and stores a row along a spatial axis. For a single point, the rows run along a reduction axis.
  void run(std::vector<int64_t>& point, const Row& row) {
    const Scalar* values = stage_.reducer ? reduce(point, row) : body_.run(row);
    if (stage_.epilogue) values = epilogue_.run(row, values);
    const DType dtype = (stage_.epilogue ? stage_.epilogue : stage_.body).dtype();
    const std::span<const int64_t> places = body_.offsets(stage_.store, row);
    for (int64_t i = 0; i < row.length; ++i) {
      if (places[i] >= 0) write_scalar(dtype, result_, places[i], values[i]);
    }
  }

 private:
  const Scalar* reduce(std::vector<int64_t>& point, const Row& row) {
    const DType dtype = stage_.body.dtype();
    const bool real_sum = stage_.reducer == Op::Add && dtype == DType::Float32;
    std::fill_n(totals_.begin(), row.length, identity_of(*stage_.reducer, dtype));
    std::fill_n(sums_.begin(), row.length, 0.0);
    std::vector<int> varying = axes_of(stage_, true);
    const int row_axis = row.axis < 0 ? take_longest(stage_, varying) : -1;
    for_each_row(stage_, varying, row_axis, point, [&](const Row& reduction_row) {
      const Row& terms = row.axis < 0 ? reduction_row : row;
      const Scalar* values = body_.run(terms);
      for (int64_t i = 0; i < terms.length; ++i) {
        const int64_t slot = row.axis < 0 ? 0 : i;
        if (real_sum) {
          sums_[slot] += values[i].real;
        } else {
          totals_[slot] = combine(*stage_.reducer, dtype, totals_[slot], values[i]);
        }
      }
    });
    for (int64_t i = 0; real_sum && i < row.length; ++i) totals_[i].real = static_cast<float>(sums_[i]);
    return totals_.data();
  }

  const Stage& stage_;
  void* result_;
  RowEvaluator body_;
  RowEvaluator epilogue_;
  std::array<Scalar, kRowLength> totals_;
  std::array<double, kRowLength> sums_{};
};

}  // namespace

void for_each_point(const Stage& stage, std::span<const int> varying, std::vector<int64_t>& point,
                    const std::function<void()>& visitor) {
  if (varying.empty()) return visitor();
  const int axis = varying.front();
  for (point[axis] = 0; point[axis] < stage.axes[axis].extent; ++point[axis]) {
    for_each_point(stage, varying.subspan(1), point, visitor);
  }
  point[axis] = 0;
}

std::vector<int> axes_of(const Stage& stage, bool reduction) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
    if (stage.axes[axis].reduction == reduction) axes.push_back(axis);
  }
  return axes;
}

bool guards_hold(const Access& access, std::span<const int64_t> point) {
  return std::ranges::all_of(access.guards, [&](const Guard& guard) {
    const int64_t value = guard.value.evaluate(point);
    return value >= 0 && value < guard.extent;
  });
}

void evaluate_stage(const Dag& dag, const Stage& stage, std::span<void* const> memory) {
  StageEvaluator evaluator(dag, stage, memory);
  std::vector<int> varying = axes_of(stage, false);
  std::vector<int> all(stage.axes.size());
  std::iota(all.begin(), all.end(), 0);
  const int longest = take_longest(stage, all);
  const bool single_points = stage.ordered || longest < 0 || stage.axes[longest].reduction;
  const int row_axis = single_points ? -1 : take_longest(stage, varying);
  std::vector<int64_t> point(stage.axes.size());
  for_each_row(stage, varying, row_axis, point, [&](const Row& row) { evaluator.run(point, row); });
}

void evaluate_points(const Dag& dag, const Stage& stage, std::span<void* const> memory,
                     const std::vector<std::vector<int64_t>>& points) {
  StageEvaluator evaluator(dag, stage, memory);
  for (std::vector<int64_t> point : points) evaluator.run(point, {point});
}

}  // namespace tilesmith
