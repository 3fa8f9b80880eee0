// Along one axis of a Resize: which input positions each output position reads, and with what weights.
#pragma once

#include <optional>

#include "ops/operator.h"

namespace tilesmith {

struct ResampleRule {
  enum class Filter { Nearest, Linear, Cubic };
  enum class Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TfHalfPixelForNn,
    TfCropAndResize,
  };
  // Inward is the rule before opset 11: down when enlarging and up when shrinking.
  enum class Rounding { PreferFloor, PreferCeil, Floor, Ceil, Inward };

  Filter filter = Filter::Nearest;
  Coordinates coordinates = Coordinates::Asymmetric;
  Rounding rounding = Rounding::Inward;
  float cubic_a = -0.75F;
  bool exclude_outside = false;
  bool antialias = false;
};

struct ResizedAxis {
  Size input;
  Size output;
  std::optional<float> scale = 1;  // none if it is output / input, and that varies
  float start = 0;                 // of the region that TfCropAndResize takes, as fractions
  float end = 1;

  bool is_whole() const { return start == 0 && end == 1; }
};

// Tables, or small tensors that each run computes if the axis varies.
struct Resampling {
  Array sources;                 // output x taps
  std::optional<Array> weights;  // likewise; none for the nearest pixel
  std::optional<Array> outside;  // for each output position, whether it takes the extrapolation value

  const Size& taps() const { return sources.shape[1]; }
};

// The weights have the type `dtype`. `outside` has `rank` dimensions, of which all but the first are 1.
Resampling resample(OpContext& op, const ResampleRule& rule, const ResizedAxis& axis, DType dtype, int rank);

// Whether, at every size of the axis, the rule only repeats each element `scale` times.
bool only_repeats(const ResampleRule& rule, const ResizedAxis& axis);

}  // namespace tilesmith
