// The sliding window that convolutions and pooling share.
#pragma once

#include <string>
#include <vector>

#include "ops/operator.h"

namespace tilesmith {

// Along one spatial dimension.
struct WindowAxis {
  Size input = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Size before = 0;  // padding
  Size after = 0;
  Size output = 1;

  int64_t span() const { return (kernel - 1) * dilation + 1; }
  Size reach() const { return output == 0 ? 0 : (output - 1) * stride + span(); }  // from the start of the padding
};

using Window = std::vector<WindowAxis>;

// The dimensions after the batch and the channels.
Dims spatial_shape(const Array& image);

// Reads strides, dilations and explicit pads. The outputs are not set.
Window read_window(const OpContext& op, const Array& image, const Shape& kernel);

// The same with auto_pad and ceil_mode applied, and the outputs set.
Window sliding_window(OpContext& op, const Array& image, const Shape& kernel);

Dims output_shape(const Size& batch, const Size& channels, const Window& window);

// `image` with `before` more elements at the start of each spatial dimension, and as many at the end as make `sizes`.
// It is `image` itself if nothing has to be added.
Array with_border(OpContext& op, const Array& image, const Dims& before, const Dims& sizes, double fill);

// All that the window reads, starting at index 0.
Array padded_for(OpContext& op, const Array& image, const Window& window, double fill);

std::string spatial_axis_name(const Window& window, size_t dimension);  // "d", "h" or "w"
std::string window_text(const Window& window);                          // "3x3", "7x7/2"

}  // namespace tilesmith
