#include "compute/evaluator.h"

#include <algorithm>
#include <random>

#include "compute/stage_evaluator.h"

namespace tilesmith {
namespace {

using Point = std::vector<int64_t>;

// A pointer for each tensor: the first arguments are the caller's, and the rest is allocated here.
class Memory {
 public:
  Memory(const Dag& dag, std::span<const void* const> given) : pointers_(dag.tensors.size()) {
    const std::vector<TensorId> arguments = dag.arguments();
    for (size_t i = 0; i < given.size(); ++i) pointers_[arguments.at(i).index()] = const_cast<void*>(given[i]);
    for (size_t t = 0; t < pointers_.size(); ++t) {
      const Tensor& tensor = dag.tensors[t];
      if (tensor.role == Role::Table) pointers_[t] = const_cast<std::byte*>(tensor.table.bytes().data());
      if (pointers_[t] == nullptr) pointers_[t] = owned_.emplace_back(tensor.span_bytes()).data();
    }
  }

  std::span<void* const> pointers() const { return pointers_; }

 private:
  std::vector<void*> pointers_;
  std::vector<Bytes> owned_;
};

// The elements of computed tensors that the sampled outputs depend on.
class Demand {
 public:
  explicit Demand(const Dag& dag) : dag_(dag), wanted_(dag.tensors.size()) {}

  void want(TensorId id, int64_t offset) { marks(id)[offset] = true; }

  // The points of `stage` that are wanted, or nothing if that is so many that it should run whole. Marks all that
  // they read.
  std::optional<std::vector<Point>> trace(const Stage& stage) {
    if (wanted_[stage.store.tensor.index()].empty()) return std::vector<Point>{};
    std::optional<std::vector<Point>> points = stage.ordered ? std::nullopt : wanted_points(stage);
    if (stage.ordered) want_all(stage.store.tensor);
    const std::vector<int> reductions = axes_of(stage, true);
    for (const Load* load : stage.loads()) {
      const Tensor& source = dag_.tensor(load->access.tensor);
      if (source.role != Role::Temporary && source.role != Role::Output) continue;
      if (!points || !load->access.is_affine()) {
        want_all(load->access.tensor);
        continue;
      }
      const Affine offset = flat_offset(source, load->access);
      for (Point point : *points) {
        for_each_point(stage, reductions, point, [&] {
          if (guards_hold(load->access, point)) want(load->access.tensor, offset.evaluate(point));
        });
      }
    }
    return points;
  }

 private:
  std::vector<bool>& marks(TensorId id) {
    const Tensor& tensor = dag_.tensor(id);
    wanted_[id.index()].resize(element_span(tensor.shape, tensor.strides));
    return wanted_[id.index()];
  }

  void want_all(TensorId id) { marks(id).assign(marks(id).size(), true); }

  std::optional<std::vector<Point>> wanted_points(const Stage& stage) {
    const std::vector<bool>& wanted = marks(stage.store.tensor);
    // Single points cost about ten times as much as rows do, unless a reduction gives them rows of their own.
    const int64_t share = stage.reduction_size() > 16 ? 2 : 10;
    if (std::count(wanted.begin(), wanted.end(), true) * share > std::ssize(wanted)) return std::nullopt;
    const Affine offset = flat_offset(dag_.tensor(stage.store.tensor), stage.store);
    std::vector<Point> points;
    Point point(stage.axes.size());
    for_each_point(stage, axes_of(stage, false), point, [&] {
      if (guards_hold(stage.store, point) && wanted[offset.evaluate(point)]) points.push_back(point);
    });
    return points;
  }

  const Dag& dag_;
  std::vector<std::vector<bool>> wanted_;
};

std::vector<Point> corners_then_random(const Stage& stage, int count, std::mt19937_64& random) {
  std::vector<int> axes = axes_of(stage, false);
  std::erase_if(axes, [&](int axis) { return stage.axes[axis].extent == 1; });
  const int corners = std::min(1 << std::min<size_t>(axes.size(), 16), count);
  std::vector<Point> points(std::min<int64_t>(count, stage.spatial_size()), Point(stage.axes.size()));
  for (int i = 0; i < std::ssize(points); ++i) {
    // Opposite corners take turns, so that the first two are the first and the last element.
    const uint64_t corner = i % 2 == 0 ? i / 2 : ~static_cast<uint64_t>(i / 2);
    int64_t serial = i;
    for (size_t a = 0; a < axes.size(); ++a) {
      const int64_t extent = stage.axes[axes[a]].extent;
      int64_t& value = points[i][axes[a]];
      if (stage.spatial_size() <= count) {
        value = serial % extent;
        serial /= extent;
      } else {
        value = static_cast<int64_t>(i < corners ? (corner >> a & 1) * (extent - 1) : random() % extent);
      }
    }
  }
  return points;
}

}  // namespace

void evaluate(const Dag& dag, std::span<void* const> arguments) {
  check(arguments.size() == dag.arguments().size(), "every argument is given");
  const Memory memory(dag, std::vector<const void*>(arguments.begin(), arguments.end()));
  for (const Stage& stage : dag.stages) evaluate_stage(dag, stage, memory.pointers());
}

std::vector<TensorData> evaluate(const Dag& dag, const std::vector<TensorData>& inputs) {
  Dag dense = dag;
  std::vector<void*> arguments;
  std::vector<TensorData> outputs;
  for (const TensorId id : dag.arguments()) {
    Tensor& tensor = dense.tensors[id.index()];
    tensor.strides = row_major_strides(tensor.shape);
    const TensorData& data = tensor.role == Role::Output
                                 ? outputs.emplace_back(tensor.dtype, tensor.shape, Bytes(tensor.span_bytes()))
                                 : inputs.at(arguments.size());
    check(data.dtype() == tensor.dtype && data.size() == element_count(tensor.shape), "an input fits its tensor");
    arguments.push_back(const_cast<std::byte*>(data.bytes().data()));
  }
  evaluate(dense, arguments);
  return outputs;
}

std::vector<OutputSample> sample_outputs(const Dag& dag, std::span<const void* const> inputs, int count,
                                         uint64_t seed) {
  const std::vector<TensorId> arguments = dag.arguments();
  std::mt19937_64 random(seed);
  Demand demand(dag);
  std::vector<OutputSample> samples;
  for (const Stage& stage : dag.stages) {
    const Tensor& result = dag.tensor(stage.store.tensor);
    if (result.role != Role::Output || !stage.store.is_affine()) continue;
    const auto argument = static_cast<int>(std::ranges::find(arguments, stage.store.tensor) - arguments.begin());
    for (const Point& point : corners_then_random(stage, count, random)) {
      if (!guards_hold(stage.store, point)) continue;
      samples.push_back({argument, flat_offset(result, stage.store).evaluate(point)});
      demand.want(stage.store.tensor, samples.back().offset);
    }
  }

  std::vector<std::optional<std::vector<Point>>> points(dag.stages.size());
  for (size_t s = dag.stages.size(); s-- > 0;) points[s] = demand.trace(dag.stages[s]);
  const Memory memory(dag, inputs);
  for (size_t s = 0; s < dag.stages.size(); ++s) {
    if (points[s]) {
      evaluate_points(dag, dag.stages[s], memory.pointers(), *points[s]);
    } else {
      evaluate_stage(dag, dag.stages[s], memory.pointers());
    }
  }
  for (OutputSample& sample : samples) {
    const TensorId id = arguments[sample.argument];
    sample.value = read_scalar(dag.tensor(id).dtype, memory.pointers()[id.index()], sample.offset);
  }
  return samples;
}

}  // namespace tilesmith
