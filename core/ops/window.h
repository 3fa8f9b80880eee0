// The sliding window that convolutions and pooling share.
#pragma once

#include <string>
#include <vector>

#include "ops/operator.h"

namespace tilesmith {

// Along one spatial dimension.
struct WindowAxis {
  int64_t input = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;  // padding
  int64_t after = 0;
  int64_t output = 1;

  int64_t span() const { return (kernel - 1) * dilation + 1; }
};

using Window = std::vector<WindowAxis>;

// The dimensions after the batch and the channels.
Shape spatial_shape(const Array& image);

// Reads strides, dilations and explicit pads. The outputs are not set.
Window read_window(const OpContext& op, const Array& image, const Shape& kernel);

// The same with auto_pad and ceil_mode applied, and the outputs set.
Window sliding_window(const OpContext& op, const Array& image, const Shape& kernel);

Shape output_shape(int64_t batch, int64_t channels, const Window& window);

// `image` with `before` more elements at the start of each spatial dimension, and as many at the end as make `sizes`.
// It is `image` itself if nothing has to be added.
Array with_border(OpContext& op, const Array& image, const Shape& before, const Shape& sizes, double fill);

// All that the window reads, starting at index 0.
Array padded_for(OpContext& op, const Array& image, const Window& window, double fill);

std::string spatial_axis_name(const Window& window, size_t dimension);  // "d", "h" or "w"
std::string window_text(const Window& window);                          // "3x3", "7x7/2"

}  // namespace tilesmith
