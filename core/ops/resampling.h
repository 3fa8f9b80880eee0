// Along one axis of a Resize: which input positions each output position reads, and with what weights.
#pragma once

#include <cstdint>
#include <vector>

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
  int64_t input = 0;
  int64_t output = 0;
  float scale = 1;
  float start = 0;  // of the region that TfCropAndResize takes, as fractions
  float end = 1;
};

struct Resampling {
  int64_t taps = 1;
  std::vector<int64_t> sources;  // output x taps, all inside the input
  std::vector<double> weights;   // likewise
  std::vector<uint8_t> outside;  // for each output position, whether it takes the extrapolation value
};

Resampling resample(const ResampleRule& rule, const ResizedAxis& axis);

}  // namespace tilesmith
