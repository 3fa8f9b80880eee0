#include "ops/window.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace tilesmith {
namespace {

// Products of two of these cannot overflow.
constexpr int64_t kLargestSetting = int64_t{1} << 28;

std::vector<int64_t> checked(std::vector<int64_t> values, std::string_view name, size_t count, int64_t least) {
  if (values.size() != count) fail("{} has {} entries instead of {}", name, values.size(), count);
  if (!std::ranges::all_of(values, [&](int64_t value) { return value >= least && value <= kLargestSetting; })) {
    fail("{} = [{}] is out of range", name, fmt::join(values, ", "));
  }
  return values;
}

std::vector<int64_t> setting(const OpContext& op, std::string_view name, size_t count, int64_t least) {
  const std::vector<int64_t> values = op.integers(name, std::vector<int64_t>{});
  return values.empty() ? std::vector(count, least) : checked(values, name, count, least);
}

}  // namespace

Shape spatial_shape(const Array& image) {
  if (image.rank() < 3) fail("an input of shape {} has no spatial dimension", shape_text(image.shape));
  return {image.shape.begin() + 2, image.shape.end()};
}

Window read_window(const OpContext& op, const Array& image, const Shape& kernel) {
  const Shape sizes = spatial_shape(image);
  const size_t rank = sizes.size();
  checked(kernel, "kernel_shape", rank, 1);
  const std::vector<int64_t> strides = setting(op, "strides", rank, 1);
  const std::vector<int64_t> dilations = setting(op, "dilations", rank, 1);
  const std::vector<int64_t> pads = setting(op, "pads", 2 * rank, 0);
  Window window;
  for (size_t d = 0; d < rank; ++d) {
    window.push_back({sizes[d], kernel[d], strides[d], dilations[d], pads[d], pads[rank + d]});
  }
  return window;
}

Window sliding_window(const OpContext& op, const Array& image, const Shape& kernel) {
  const std::string auto_pad = op.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  Window window = read_window(op, image, kernel);
  for (WindowAxis& axis : window) {
    if (auto_pad == "VALID") axis.before = axis.after = 0;
    if (auto_pad.starts_with("SAME")) {
      const int64_t steps = ceil_div(axis.input, axis.stride) - 1;
      const int64_t total = std::max<int64_t>(steps * axis.stride + axis.span() - axis.input, 0);
      axis.before = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
      axis.after = total - axis.before;
    }
    const int64_t room = axis.before + axis.input + axis.after - axis.span();
    axis.output = floor_div(room, axis.stride) + 1;
    // The extra window must start inside the input or the padding before it.
    if (op.flag("ceil_mode") && room % axis.stride != 0 && axis.output * axis.stride < axis.before + axis.input) {
      ++axis.output;
    }
    if (axis.input == 0 && auto_pad.starts_with("SAME")) axis.output = 0;
    if (axis.output < (axis.input == 0 ? 0 : 1)) {
      fail("a window of {} does not fit a padded size of {}", axis.span(), room + axis.span());
    }
  }
  return window;
}

Shape output_shape(int64_t batch, int64_t channels, const Window& window) {
  Shape shape = {batch, channels};
  for (const WindowAxis& axis : window) shape.push_back(axis.output);
  return shape;
}

Array with_border(OpContext& op, const Array& image, const Shape& before, const Shape& sizes, double fill) {
  Shape shape = {image.shape[0], image.shape[1]};
  bool needed = false;
  for (size_t d = 0; d < sizes.size(); ++d) {
    shape.push_back(sizes[d]);
    needed = needed || before[d] > 0 || sizes[d] > image.shape[d + 2];
  }
  if (!needed) return image;
  return op.compute("pad", shape, [&](Stage& stage, Indices at) {
    for (size_t d = 0; d < before.size(); ++d) at[d + 2] += -before[d];
    return image.padded(stage, at, fill);
  });
}

Array padded_for(OpContext& op, const Array& image, const Window& window, double fill) {
  Shape before;
  Shape sizes;
  for (const WindowAxis& axis : window) {
    before.push_back(axis.before);
    sizes.push_back(axis.output == 0 ? 0 : (axis.output - 1) * axis.stride + axis.span());
  }
  return with_border(op, image, before, sizes, fill);
}

std::string spatial_axis_name(const Window& window, size_t dimension) {
  return window.size() > 3 ? fmt::format("x{}", dimension) : std::string(1, "dhw"[3 - window.size() + dimension]);
}

std::string window_text(const Window& window) {
  Shape kernel;
  Shape strides;
  Shape dilations;
  for (const WindowAxis& axis : window) {
    kernel.push_back(axis.kernel);
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
  }
  const auto suffix = [](std::string_view mark, const Shape& values) -> std::string {
    if (std::ranges::min(values) != std::ranges::max(values)) return fmt::format("{}{}", mark, shape_text(values));
    return values[0] == 1 ? "" : fmt::format("{}{}", mark, values[0]);
  };
  return shape_text(kernel) + suffix("/", strides) + suffix(" dilated ", dilations);
}

}  // namespace tilesmith
