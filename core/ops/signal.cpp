// Fourier transforms, and the windows and mel filters that go with them.
//
// A short transform is a product with a constant matrix, and a longer one an FFT. Either is summed in doubles, because
// a weak frequency beside a strong one is a small difference of large terms.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "ops/borders.h"
#include "ops/casts.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/fourier.h"
#include "ops/operands.h"
#include "ops/size_needs.h"

namespace tilesmith {
namespace {

using namespace formula;

constexpr double kTurn = 2 * std::numbers::pi;
constexpr int64_t kLargestMatrix = int64_t{1} << 25;
constexpr int64_t kLongestDenseTransform = 64;

int64_t positive_input(OpContext& op, int position, std::string_view name) {
  const int64_t value = known_integer(op, position);
  if (value < 1 || value > kMaxTensorBytes) fail("{} cannot be {}", name, value);
  return value;
}

// Through float32, so that a peak a rounding below 1 still gives the integer 1.
void set_generated(OpContext& op, const Array& values) {
  const DType dtype = op.dtype_of(op.integer("output_datatype", 1));
  op.set_output(cast_array(op, cast_array(op, values, float_type_for(dtype)), dtype));
}

// a - b cos(x) + c cos(2x).
void cosine_window(OpContext& op, double a, double b, double c) {
  const int64_t size = positive_input(op, 0, "the size");
  const auto period = static_cast<double>(op.flag("periodic", true) ? size : size - 1);
  set_generated(op, op.compute("window", {size}, [&](Stage&, const Indices& at) {
    const Expr x = cast(DType::Float64, axis_value(at[0])) * (kTurn / period);
    return a - compute(Op::Cos, {x}) * b + compute(Op::Cos, {x * 2}) * c;
  }));
}

void hamming_window(OpContext& op) {
  if (op.opset() < 29) return cosine_window(op, 25.0 / 46, 21.0 / 46, 0);
  cosine_window(op, op.real("alpha", 0.54F), op.real("beta", 0.46F), 0);
}

// Triangles, each from its neighbours' peaks to its own. The peaks are evenly spaced in mels, and rounded down to bins.
void mel_weight_matrix(OpContext& op) {
  const int64_t bands = positive_input(op, 0, "num_mel_bins");
  const int64_t length = positive_input(op, 1, "dft_length");
  const auto rate = static_cast<double>(positive_input(op, 2, "sample_rate"));
  const auto pitch = [&](int position) {
    scalar_input(op, position);
    return std::log1p(op.input_value(position).real_at(0) / 700);
  };
  const int64_t bins = length / 2 + 1;
  if (bands > kLargestMatrix / bins) unsupported("{} bands of {} bins", bands, bins);
  const double lowest = pitch(3);
  const double step = (pitch(4) - lowest) / static_cast<double>(bands + 2);
  std::vector<double> peaks;
  for (int64_t i = 0; i < bands + 2; ++i) {
    const double hertz = 700 * std::expm1(lowest + static_cast<double>(i) * step);
    const double bin = peaks.emplace_back(std::floor(static_cast<double>(length + 1) * hertz / rate));
    if (!(step >= 0 && bin >= 0 && bin <= static_cast<double>(bins))) fail("the edges are not within the spectrum");
  }
  const Array table = op.constant(TensorData::of(DType::Float64, {bands + 2}, peaks));
  set_generated(op, op.compute("mel", {bins, bands}, [&](Stage&, const Indices& at) {
    const Expr bin = cast(DType::Float64, axis_value(at[0]));
    const Expr peak = table.at({at[1] + 1});
    const Expr foot = select(less(bin, peak), table.at({at[1]}), table.at({at[1] + 2}));
    const Expr slope = select(equal(foot, peak), like(bin, 0), maximum((bin - foot) / (peak - foot), like(bin, 0)));
    return select(equal(bin, peak), like(bin, 1), slope);
  }));
}

struct Transform {
  int64_t length = 1;
  bool inverse = false;
  bool one_sided = false;  // the signal is real, and the spectrum leaves out its mirrored half

  bool gives_reals() const { return inverse && one_sided; }
  int64_t most_inputs() const { return gives_reals() ? length / 2 + 1 : length; }
  int64_t outputs() const { return one_sided && !inverse ? length / 2 + 1 : length; }
  int64_t output_parts() const { return gives_reals() ? 1 : 2; }
};

// A row for each part, real or imaginary, of each input, and likewise a column for each of an output.
TensorData fourier_matrix(const Transform& transform, int64_t inputs, int64_t parts) {
  std::vector<std::array<double, 2>> roots;
  for (int64_t step = 0; step < transform.length; ++step) roots.push_back(unit_root(step, transform.length));
  std::vector<double> entries;
  for (int64_t row = 0; row < inputs * parts; ++row) {
    const int64_t input = row / parts;
    const bool stands_for_two = transform.one_sided && 2 * input % transform.length != 0;
    const double scale = transform.inverse ? (stands_for_two ? 2.0 : 1.0) / static_cast<double>(transform.length) : 1;
    for (int64_t output = 0; output < transform.outputs(); ++output) {
      const std::array<double, 2>& root = roots[input * output % transform.length];
      const double cosine = root[0] * scale;
      const double sine = root[1] * (transform.inverse ? scale : -scale);
      entries.push_back(row % parts == 0 ? cosine : -sine);
      if (transform.output_parts() == 2) entries.push_back(row % parts == 0 ? sine : cosine);
    }
  }
  return TensorData::of(DType::Float64, {inputs * parts, transform.outputs() * transform.output_parts()}, entries);
}

// `rows` is signals x inputs x parts, with as many inputs as the transform takes. So is the result, with its outputs.
Array by_fast_transform(OpContext& op, const Array& rows, const Transform& transform) {
  const int64_t length = transform.length;
  const Array whole = op.compute("signals", {rows.shape[2], length, rows.shape[0]}, [&](Stage&, const Indices& at) {
    if (!transform.gives_reals()) {
      const Expr given = cast(DType::Float64, rows.at({at[2], at[1], at[0]}));
      return transform.inverse ? given / static_cast<double>(length) : given;
    }
    // The half that is left out mirrors the other, with its imaginary parts negated.
    const Expr place = axis_value(at[1]), mirrored = axis_value(Affine(length) - at[1]);
    const Expr value = cast(DType::Float64, rows.gather({at[2], Index(0, minimum(place, mirrored)), at[0]}));
    const Expr is_negated = both(less(mirrored, place), opposite(is_zero(axis_value(at[0]))));
    return select(is_negated, -value, value) / static_cast<double>(length);
  });
  const Array spectrum = op.transpose(fast_fourier(op, whole, transform.inverse), {2, 0, 1});
  return op.slice(op.slice(spectrum, 1, 0, transform.outputs()), 2, 0, transform.output_parts());
}

// Along the last dimension but one. A short signal counts as padded with zeros, and a long one is cut.
Array transformed(OpContext& op, const Array& x, const Transform& transform) {
  const int axis = x.rank() - 2;
  const bool is_fast = transform.length > kLongestDenseTransform;
  const int64_t inputs = is_fast ? transform.most_inputs() : std::min(x.shape[axis].high(), transform.most_inputs());
  const int64_t parts = x.shape.back().fixed();
  if (parts != 1 && parts != 2) fail("the last dimension must be 1 or 2, for real or complex values");
  if (transform.one_sided && parts != (transform.inverse ? 2 : 1)) fail("onesided is for real signals alone");
  if (transform.length > kLongestTransform) unsupported("a transform of length {}", transform.length);
  Dims shape(x.shape.begin(), x.shape.end() - 2);
  const Size signals = count_of(shape);
  shape.insert(shape.end(), {transform.outputs(), transform.output_parts()});
  const Array signal = lengthened(op, op.slice(x, axis, 0, min(x.shape[axis], inputs)), axis, inputs);
  if (is_fast) {
    const Array result = by_fast_transform(op, op.reshape(signal, {signals, inputs, parts}), transform);
    return op.reshape(cast_array(op, result, op.input(0).dtype), shape);
  }
  const Array matrix =
      op.deferred_constant(DType::Float64, {inputs * parts, transform.outputs() * transform.output_parts()},
                           [=] { return fourier_matrix(transform, inputs, parts); });
  const Array rows = op.reshape(signal, {signals, inputs * parts});
  const Array product = op.call("MatMul", {cast_array(op, rows, DType::Float64), matrix});
  op.titled(product, {"dft", fmt::format("{} of {}", rows.shape[0], transform.length)});
  return op.reshape(cast_array(op, product, op.input(0).dtype), shape);
}

// The axis is an attribute before opset 20, with another default.
void dft(OpContext& op) {
  const Array& x = op.float_input(0);
  const int64_t asked = op.opset() < 20 ? op.integer("axis", 1) : op.has_input(2) ? known_integer(op, 2) : -2;
  const int axis = resolve_axis(asked, x.rank());
  if (axis == x.rank() - 1) fail("the last dimension holds the parts of a number, and cannot be the axis");
  Transform transform{1, op.flag("inverse"), op.flag("onesided")};
  const Size whole = transform.gives_reals() ? 2 * (x.shape[axis] - 1) : x.shape[axis];
  transform.length = op.has_input(1) ? positive_input(op, 1, "dft_length") : whole.fixed();
  if (transform.length < 1) fail("the signal is too short");
  std::vector<int> swap = axis_range(0, x.rank());
  std::swap(swap[axis], swap[x.rank() - 2]);
  op.set_output(op.transpose(transformed(op, op.transpose(x, swap), transform), swap));
}

void stft(OpContext& op) {
  const Array& given = op.float_input(0);
  require_rank(given, 2, 3, "the signal");
  // ONNX Runtime takes a real signal without its last dimension, and exporters write one.
  const Array x = given.rank() == 2 ? op.reshape(given, {given.shape[0], given.shape[1], 1}) : given;
  const int64_t step = positive_input(op, 1, "frame_step");
  const Size whole = op.has_input(2) ? op.float_input(2).size() : x.shape[1];
  const int64_t length = op.has_input(3) ? positive_input(op, 3, "frame_length") : whole.fixed();
  if (op.has_input(2)) require_shape(op, op.input(2), {length}, "the window");
  if (length < 1) fail("a frame of {} does not fit a signal of {}", length, x.shape[1]);
  require_at_most(op, length, x.shape[1], "a frame of {} does not fit a signal of {}", length, x.shape[1]);
  const Dims shape = {x.shape[0], floor_div(x.shape[1] - length, step) + 1, length, x.shape[2]};
  const Array frames = op.compute("frames", shape, [&](Stage&, const Indices& at) {
    const Expr sample = cast(DType::Float64, x.at({at[0], at[1] * step + at[2], at[3]}));
    return op.has_input(2) ? sample * cast(DType::Float64, op.input(2).at({at[2]})) : sample;
  });
  op.set_output(transformed(op, frames, {length, false, op.flag("onesided", true)}));
}

constexpr std::string_view kWindow = "output_datatype periodic";
constexpr std::string_view kSize = "`size` is constant";

constexpr Operator kOperators[] = {
    {"DFT", 17, dft, "axis inverse onesided",
     "`dft_length` and `axis` are constant; an axis that varies needs `dft_length`; "
     "lengths up to 524,288"},
    {"STFT", 17, stft, "onesided", "`frame_step` and `frame_length` are constant; frames as long as DFT takes"},
    {"HannWindow", 17, [](OpContext& op) { cosine_window(op, 0.5, 0.5, 0); }, kWindow, kSize},
    {"HammingWindow", 17, hamming_window, "alpha beta output_datatype periodic", kSize},
    {"BlackmanWindow", 17, [](OpContext& op) { cosine_window(op, 0.42, 0.5, 0.08); }, kWindow, kSize},
    {"MelWeightMatrix", 17, mel_weight_matrix, "output_datatype", "all inputs are constant"},
};

}  // namespace

std::span<const Operator> signal_operators() { return kOperators; }

}  // namespace tilesmith
