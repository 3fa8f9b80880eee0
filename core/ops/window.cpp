#include "ops/window.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "ops/borders.h"
#include "ops/size_needs.h"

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

Dims spatial_shape(const Array& image) {
  if (image.rank() < 3) fail("an input of shape {} has no spatial dimension", dims_text(image.shape));
  return {image.shape.begin() + 2, image.shape.end()};
}

Window read_window(const OpContext& op, const Array& image, const Shape& kernel) {
  const Dims sizes = spatial_shape(image);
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

Window sliding_window(OpContext& op, const Array& image, const Shape& kernel) {
  const std::string auto_pad = op.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  Window window = read_window(op, image, kernel);
  for (WindowAxis& axis : window) {
    if (auto_pad == "VALID") axis.before = axis.after = 0;
    if (auto_pad.starts_with("SAME")) {
      const Size steps = ceil_div(axis.input, axis.stride) - 1;
      const Size total = max(steps * axis.stride + axis.span() - axis.input, 0);
      axis.before = auto_pad == "SAME_UPPER" ? floor_div(total, 2) : ceil_div(total, 2);
      axis.after = total - axis.before;
      axis.output = steps + 1;
      continue;
    }
    const Size room = axis.before + axis.input + axis.after - axis.span();
    axis.output = floor_div(room, axis.stride) + 1;
    if (op.flag("ceil_mode")) {
      // The extra window must start inside the input or the padding before it.
      const Size starts = ceil_div(axis.before + axis.input, axis.stride);
      axis.output = max(axis.output, min(ceil_div(room, axis.stride) + 1, starts));
    }
    require_at_most(op, op.decide(at_most(axis.input, 0)) ? 0 : 1, axis.output,
                    "a window of {} does not fit a padded size of {}", axis.span(), room + axis.span());
  }
  return window;
}

Dims output_shape(const Size& batch, const Size& channels, const Window& window) {
  Dims shape = {batch, channels};
  for (const WindowAxis& axis : window) shape.push_back(axis.output);
  return shape;
}

Array with_border(OpContext& op, const Array& image, const Dims& before, const Dims& sizes, double fill) {
  Dims shape = {image.shape[0], image.shape[1]};
  Dims shifts(2);
  bool needed = false;
  for (size_t d = 0; d < sizes.size(); ++d) {
    shape.push_back(sizes[d]);
    shifts.push_back(before[d]);
    needed = needed || before[d] != 0 || !always(at_most(sizes[d], image.shape[d + 2]));
  }
  if (!needed) return image;
  return shifted_by(op, shape, shifts, [&](const Dims& larger, const Shape& most) {
    return op.compute("pad", larger, [&](Stage& stage, Indices at) {
      for (size_t d = 0; d < most.size(); ++d) at[d] += -most[d];
      return image.padded(stage, at, fill);
    });
  });
}

Array padded_for(OpContext& op, const Array& image, const Window& window, double fill) {
  Dims before;
  Dims sizes;
  for (const WindowAxis& axis : window) {
    before.push_back(axis.before);
    sizes.push_back(axis.reach());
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
