// Conv and ConvTranspose.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "ops/families.h"
#include "ops/products.h"
#include "ops/size_needs.h"
#include "ops/window.h"

namespace tilesmith {
namespace {

constexpr int64_t kMostPhases = 1 << 16;  // along one dimension
constexpr size_t kMostStages = 256;
constexpr int64_t kMostInspectedWeights = 1 << 16;

// An axis that would have one position is left out.
Affine spatial_axis(Stage& stage, std::string name, int64_t extent) {
  return extent == 1 ? Affine() : stage.add_axis(std::move(name), extent);
}

Affine reduction_axis(Stage& stage, std::string name, int64_t extent) {
  return extent == 1 ? Affine() : stage.add_reduction(std::move(name), extent);
}

// Comes after the taps, and stays if there are none.
Affine channel_axis(Stage& stage, int64_t extent) {
  return stage.axes.back().reduction ? reduction_axis(stage, "c", extent) : stage.add_reduction("c", extent);
}

Shape kernel_shape(const OpContext& op, const Array& image, const Array& weights) {
  if (weights.rank() != image.rank()) {
    fail("weights of shape {} do not fit an input of shape {}", dims_text(weights.shape), dims_text(image.shape));
  }
  Shape kernel = fixed_shape(spatial_shape(weights));
  const Shape stated = op.integers("kernel_shape", kernel);
  if (!stated.empty() && stated != kernel) {
    fail("kernel_shape is {}, but the weights are {}", shape_text(stated), dims_text(weights.shape));
  }
  return kernel;
}

// `weights` has a first dimension that the groups share out.
int64_t group_count(const OpContext& op, const Array& weights) {
  const int64_t groups = op.integer("group", 1);
  if (groups < 1 || weights.shape[0].fixed() % groups != 0) {
    fail("weights of shape {} cannot form {} groups", dims_text(weights.shape), groups);
  }
  return groups;
}

Array finished(OpContext& op, std::string_view kind, const Window& window, const Size& channels, int64_t groups,
               const Array& result) {
  const bool depthwise = groups > 1 && groups == channels;
  return op.titled(op.channels_last(result),
                   {fmt::format("{}{}", depthwise ? "depthwise " : "", kind),
                    fmt::format("{} {}>{}{}", window_text(window), channels, result.shape[1],
                                groups > 1 && !depthwise ? fmt::format(" in {} groups", groups) : ""),
                    spatial_shape(result)});
}

void set_with_bias(OpContext& op, const Array& sums) {
  op.set_output(op.has_input(2) ? with_filter_bias(op, sums, op.float_input(2)) : sums);
}

// Zero times such a weight is NaN. Large tensors are not read when a model opens.
bool has_non_finite(const OpContext& op, const Array& weights) {
  const FlowTensor& tensor = op.definition(weights);
  const Array stored = tensor.keeps_narrow ? op.array(tensor.operands().front()) : weights;
  const std::optional<TensorData> values =
      stored.size().high() <= kMostInspectedWeights ? op.known(stored) : std::nullopt;
  for (int64_t i = 0; values && i < values->size(); ++i) {
    if (!std::isfinite(values->real_at(i))) return true;
  }
  return false;
}

}  // namespace

Array with_filter_bias(OpContext& op, const Array& sums, const Array& bias) {
  if (!op.unify_shapes(bias.shape, {sums.shape[1]})) {
    fail("a bias of shape {} does not fit {} filters", dims_text(bias.shape), sums.shape[1]);
  }
  return op.compute("bias", sums.shape, [&](Stage&, const Indices& at) { return sums.at(at) + bias.at({at[1]}); });
}

Array convolved(OpContext& op, const Array& image, const Array& weights) {
  const Window window = sliding_window(op, image, kernel_shape(op, image, weights));
  const int64_t groups = group_count(op, weights);
  const int64_t filters = weights.shape[0].fixed() / groups;
  const int64_t channels = weights.shape[1].fixed();
  if (!op.unify(image.shape[1], weights.shape[1] * groups)) {
    fail("an input of shape {} does not fit weights of shape {} in {} group{}", dims_text(image.shape),
         dims_text(weights.shape), groups, groups == 1 ? "" : "s");
  }
  Array source = padded_for(op, image, window, 0);
  // Schedules skip the taps that fall on padding, unless it is computed.
  if (source.id != image.id && has_non_finite(op, weights)) {
    source = op.map("pad", {source}, [](const auto& e) { return e[0] + literal(e[0].dtype(), 0.0); });
  }

  Stage stage{.reducer = Op::Add};
  Indices at = {stage.add_axis("n", image.shape[0]), {}};
  for (size_t d = 0; d < window.size(); ++d)
    at.push_back(stage.add_axis(spatial_axis_name(window, d), window[d].output));
  const Affine group = spatial_axis(stage, "g", groups);
  at[1] = group * filters + spatial_axis(stage, "f", filters);
  stage.store.indices.assign(at.begin(), at.end());
  Indices in_weights = {at[1], {}};
  for (size_t d = 0; d < window.size(); ++d) {
    in_weights.push_back(reduction_axis(stage, "k" + spatial_axis_name(window, d), window[d].kernel));
    at[d + 2] = at[d + 2] * window[d].stride + in_weights.back() * window[d].dilation;
  }
  in_weights[1] = channel_axis(stage, channels);
  at[1] = group * channels + in_weights[1];
  stage.body = source.at(at) * weights.at(in_weights);
  const Dims shape = output_shape(image.shape[0], weights.shape[0], window);
  return finished(op, "conv", window, image.shape[1], groups, op.define("conv", image.dtype, shape, {stage}));
}

namespace {

void convolution(OpContext& op) {
  const Array& image = op.float_input(0);
  set_with_bias(op, convolved(op, image, op.float_input(1)));
}

// Along one dimension of a transposed convolution, the outputs `stride * q + p` form phase p. They all meet the same
// taps, so a phase is an ordinary convolution and no inserted zero is multiplied:
//   output[stride * q + p] = sum(t) input[q + shift - t * input_step] * weights[first + t * tap_step]
struct Phase {
  Size outputs;
  int64_t taps = 0;
  int64_t first = 0;
  int64_t shift = 0;
};

// Consecutive phases that differ by equal steps, and so share one stage with p as an axis.
struct PhaseRun {
  int64_t start = 0;
  int64_t count = 1;
  Phase phase;
  int64_t first_step = 0;
  int64_t shift_step = 0;
};

struct PhasedAxis {
  int64_t stride = 1;
  int64_t tap_step = 1;
  int64_t input_step = 1;
  std::vector<PhaseRun> runs;
  int64_t lowest = 0;  // these two bound the inputs that are read, and 0
  Size highest;
};

void append(std::vector<PhaseRun>& runs, int64_t position, const Phase& phase) {
  if (!runs.empty() && runs.back().phase.outputs == phase.outputs && runs.back().phase.taps == phase.taps) {
    PhaseRun& run = runs.back();
    if (run.count == 1) {
      run.first_step = phase.first - run.phase.first;
      run.shift_step = phase.shift - run.phase.shift;
    }
    if (phase.first == run.phase.first + run.count * run.first_step &&
        phase.shift == run.phase.shift + run.count * run.shift_step) {
      ++run.count;
      return;
    }
  }
  runs.push_back({position, 1, phase});
}

PhasedAxis phased(const OpContext& op, const WindowAxis& axis) {
  // With one input the stride is free, and a long one gives each output its single tap.
  const int64_t before = axis.before.fixed();
  const int64_t stride = axis.input == 1 ? axis.span() + axis.output.fixed() + std::abs(before) : axis.stride;
  int64_t count = std::min(stride, axis.output.high());
  if (count > kMostPhases) unsupported("a stride over {}", kMostPhases);
  while (!op.decide(at_most(count, axis.output))) --count;
  const int64_t common = std::gcd(stride, axis.dilation);
  PhasedAxis result{stride, stride / common, axis.dilation / common};
  std::vector<Phase> phases(count);
  for (int64_t first = 0; first < std::min(axis.kernel, result.tap_step); ++first) {
    const int64_t place = first * axis.dilation - before;
    const int64_t shift = -floor_div(place, stride);
    if (place + shift * stride >= std::ssize(phases)) continue;
    phases[place + shift * stride] = {0, ceil_div(axis.kernel - first, result.tap_step), first, shift};
  }
  for (int64_t p = 0; p < std::ssize(phases); ++p) {
    Phase& phase = phases[p];
    phase.outputs = ceil_div(axis.output - p, stride);
    append(result.runs, p, phase);
    if (phase.taps == 0) continue;
    result.lowest = std::min(result.lowest, phase.shift - (phase.taps - 1) * result.input_step);
    result.highest = max(result.highest, phase.shift + phase.outputs - 1);
  }
  return result;
}

Window transposed_window(OpContext& op, const Array& image, const Shape& kernel) {
  const std::string auto_pad = op.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  Window window = read_window(op, image, kernel);
  const std::vector<int64_t> extra = op.integers("output_padding", std::vector<int64_t>(window.size()));
  Shape wanted = op.integers("output_shape", Shape{});
  if (wanted.size() == window.size() + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  const auto fits = [&](const Shape& sizes) {
    return sizes.size() == window.size() && std::ranges::min(sizes) >= 0 && std::ranges::max(sizes) <= kMaxTensorBytes;
  };
  if (!fits(extra) || !(wanted.empty() || fits(wanted))) fail("output_padding or output_shape does not fit the input");
  for (size_t d = 0; d < window.size(); ++d) {
    WindowAxis& axis = window[d];
    const Size full = (axis.input - 1) * axis.stride + axis.span() + extra[d];
    if (auto_pad == "VALID") axis.before = axis.after = 0;
    axis.output = full - axis.before - axis.after;
    if (!wanted.empty() || auto_pad.starts_with("SAME")) {
      axis.output = wanted.empty() ? min(axis.input * axis.stride, full) : wanted[d];
      const Size total = max(full - axis.output, 0);
      axis.before = auto_pad == "SAME_UPPER" ? floor_div(total, 2) : ceil_div(total, 2);
    }
    require_at_most(op, 1, op.decide(at_most(axis.input, 0)) ? 0 : axis.output, "an input of shape {} leaves no output",
                    dims_text(image.shape));
  }
  return window;
}

// `weights` is groups x channels x filters x the kernel. `choice` picks a run of phases in each dimension.
Stage phase_stage(const Array& source, const Array& weights, const Window& window, const std::vector<PhasedAxis>& axes,
                  size_t choice) {
  Stage stage;
  Indices at = {stage.add_axis("n", source.shape[0]), {}};
  Indices in_source = at;
  Indices in_weights(3);
  std::vector<const PhaseRun*> runs;
  for (size_t d = 0; d < axes.size(); choice /= axes[d++].runs.size()) {
    const PhaseRun& run = *runs.emplace_back(&axes[d].runs[choice % axes[d].runs.size()]);
    const Affine q = stage.add_axis(spatial_axis_name(window, d), run.phase.outputs);
    const Affine p = spatial_axis(stage, "p" + spatial_axis_name(window, d), run.count);
    at.push_back(q * axes[d].stride + p + run.start);
    in_source.push_back(q + p * run.shift_step + (run.phase.shift - axes[d].lowest));
    in_weights.push_back(p * run.first_step + run.phase.first);
  }
  const Shape sizes = fixed_shape(weights.shape);
  in_weights[0] = spatial_axis(stage, "g", sizes[0]);
  in_weights[2] = spatial_axis(stage, "f", sizes[2]);
  at[1] = in_weights[0] * sizes[2] + in_weights[2];
  stage.store.indices.assign(at.begin(), at.end());
  if (std::ranges::any_of(runs, [](const PhaseRun* run) { return run->phase.taps == 0; })) {
    stage.body = literal(source.dtype, 0.0);
    return stage;
  }
  for (size_t d = 0; d < axes.size(); ++d) {
    // The taps run backwards, so that the input is read forwards.
    const int64_t taps = runs[d]->phase.taps;
    const Affine t = Affine(taps - 1) - reduction_axis(stage, "k" + spatial_axis_name(window, d), taps);
    in_source[d + 2].add(t, -axes[d].input_step);
    in_weights[d + 3].add(t, axes[d].tap_step);
  }
  in_weights[1] = channel_axis(stage, sizes[1]);
  in_source[1] = in_weights[0] * sizes[1] + in_weights[1];
  stage.body = source.at(in_source) * weights.at(in_weights);
  stage.reducer = Op::Add;
  return stage;
}

// `weights` is as for phase_stage.
Array spread(OpContext& op, const Array& image, const Array& weights, const Window& window) {
  std::vector<PhasedAxis> axes;
  Dims before;
  Dims sizes;
  size_t stage_count = 1;
  for (const WindowAxis& axis : window) {
    axes.push_back(phased(op, axis));
    before.emplace_back(-axes.back().lowest);
    sizes.push_back(axes.back().highest - axes.back().lowest + 1);
    if ((stage_count *= axes.back().runs.size()) > kMostStages) unsupported("over {} kinds of phase", kMostStages);
  }
  const Array source = with_border(op, image, before, sizes, 0);
  std::vector<Stage> stages;
  for (size_t choice = 0; choice < stage_count; ++choice) {
    stages.push_back(phase_stage(source, weights, window, axes, choice));
    if (choice > 0) stages.back().name = fmt::format("deconv_{}", choice);
  }
  const Dims shape = output_shape(image.shape[0], weights.shape[0] * weights.shape[2], window);
  const Array sums = op.define("deconv", image.dtype, shape, std::move(stages));
  return finished(op, "transposed conv", window, image.shape[1], weights.shape[0].fixed(), sums);
}

void transposed_convolution(OpContext& op) {
  const Array& image = op.float_input(0);
  const Array& weights = op.float_input(1);
  const Window window = transposed_window(op, image, kernel_shape(op, image, weights));
  const int64_t groups = group_count(op, weights);
  require_equal(op, image.shape[1], weights.shape[0], "an input of shape {} does not fit weights of shape {}",
                dims_text(image.shape), dims_text(weights.shape));
  Dims grouped = weights.shape;
  grouped[0] = floor_div(grouped[0], groups);
  grouped.insert(grouped.begin(), groups);

  // Where the padding varies, as beside an output_shape, so would the phases. There it is cut off afterwards.
  Window whole = window;
  for (WindowAxis& axis : whole) {
    if (!axis.before.is_fixed()) axis.output += std::exchange(axis.before, 0);
  }
  Array sums = spread(op, image, op.reshape(weights, grouped), whole);
  for (int d = 0; d < std::ssize(window); ++d) {
    if (!window[d].before.is_fixed()) sums = op.slice(sums, d + 2, window[d].before, window[d].output);
  }
  set_with_bias(op, sums);
}

constexpr Operator kOperators[] = {
    {"Conv", 1, convolution, "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", 1, transposed_convolution,
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
};

}  // namespace

std::span<const Operator> convolution_operators() { return kOperators; }

}  // namespace tilesmith
