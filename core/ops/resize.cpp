// Resize and Upsample. The positions and weights along each axis are tables: see resampling.h.
#include <algorithm>
#include <cmath>

#include "ops/data_operands.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"
#include "ops/resampling.h"
#include "ops/scaled_size.h"
#include "ops/size_needs.h"

namespace tilesmith {
namespace {

using namespace formula;

// With more taps for each element than this, a pass for each axis is cheaper than one pass over all.
constexpr int64_t kMaxTapsInOnePass = 8;
// So it is from this many outputs for each input, since all passes but the last are then small.
constexpr int64_t kGrowthForSeveralPasses = 16;

// `names` follow the enumerators, and the first is the default.
template <typename Enum>
Enum enumerator(const OpContext& op, std::string_view attribute, std::initializer_list<std::string_view> names) {
  return static_cast<Enum>(std::ranges::find(names, op.choice(attribute, names)) - names.begin());
}

ResampleRule legacy_rule(const OpContext& op) {
  const bool nearest = op.choice("mode", {"nearest", "linear", "bilinear"}) == "nearest";
  return {.filter = nearest ? ResampleRule::Filter::Nearest : ResampleRule::Filter::Linear};
}

ResampleRule read_rule(const OpContext& op) {
  return {
      .filter = enumerator<ResampleRule::Filter>(op, "mode", {"nearest", "linear", "cubic"}),
      .coordinates = enumerator<ResampleRule::Coordinates>(
          op, "coordinate_transformation_mode",
          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
           "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      .rounding = enumerator<ResampleRule::Rounding>(op, "nearest_mode",
                                                     {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      .cubic_a = op.real("cubic_coeff_a", -0.75F),
      .exclude_outside = op.flag("exclude_outside"),
      .antialias = op.flag("antialias"),
  };
}

// Every axis of a tensor, and which of them the node's lists speak of.
class Geometry {
 public:
  Geometry(OpContext& op, const Dims& shape, std::vector<int> listed) : op_(op), listed_(std::move(listed)) {
    for (const Size& size : shape) axes_.push_back({size, size});
  }

  const std::vector<ResizedAxis>& axes() const { return axes_; }

  void set_scales(const std::vector<float>& scales) {
    require_count(scales.size(), 1, "scales");
    for (size_t i = 0; i < scales.size(); ++i) {
      if (!(scales[i] > 0)) fail("the scale {} is not positive", scales[i]);
      set_scale(axes_[listed_[i]], scales[i], false);
    }
  }

  void set_sizes(const Dims& sizes, std::string_view policy) {
    require_count(sizes.size(), 1, "sizes");
    std::vector<float> scales;
    for (size_t i = 0; i < sizes.size(); ++i) {
      ResizedAxis& axis = axes_[listed_[i]];
      require_at_most(op_, 0, sizes[i], "cannot resize {} elements to {}", axis.input, sizes[i]);
      const bool is_empty = op_.decide(at_most(axis.input, 0));
      if (is_empty) require_at_most(op_, sizes[i], 0, "cannot resize 0 elements to {}", sizes[i]);
      axis.output = sizes[i];
      if (!is_empty) axis.scale = fixed_ratio(axis.output, axis.input);
      if (axis.scale) scales.push_back(*axis.scale);
    }
    if (policy == "stretch") return;
    if (scales.size() < sizes.size()) unsupported("keep_aspect_ratio_policy = {} with a scale that varies", policy);
    const float scale = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
    for (const int axis : listed_) set_scale(axes_[axis], scale, true);
  }

  void set_region(const std::vector<float>& roi) {
    require_count(roi.size(), 2, "roi");
    for (size_t i = 0; i < listed_.size(); ++i) {
      axes_[listed_[i]].start = roi[i];
      axes_[listed_[i]].end = roi[i + listed_.size()];
    }
  }

 private:
  void require_count(size_t count, size_t each, std::string_view what) const {
    if (count != each * listed_.size()) fail("{} has {} values for {} axes", what, count, listed_.size());
  }

  static void set_scale(ResizedAxis& axis, float scale, bool to_nearest) {
    axis.scale = scale;
    axis.output = scaled_size(axis.input, scale, to_nearest);
  }

  OpContext& op_;
  std::vector<ResizedAxis> axes_;
  std::vector<int> listed_;
};

struct AxisTables : Resampling {
  int axis = 0;
};

// One element of the result, with the taps of each axis in `tables` written out.
Expr sampled(const Array& x, std::span<const AxisTables> tables, const Indices& at, std::vector<Index> source) {
  if (tables.empty()) return x.gather(std::move(source));
  const AxisTables& table = tables.front();
  Expr total;
  for (int64_t tap = 0; tap < table.taps().fixed(); ++tap) {
    source[table.axis] = Index(0, table.sources.at({at[table.axis], tap}));
    Expr term = sampled(x, tables.subspan(1), at, source);
    if (table.weights) term = term * table.weights->at({at[table.axis], tap});
    total = total ? total + term : term;
  }
  return total;
}

Array resized_along(OpContext& op, const Array& x, const AxisTables& table) {
  Dims shape = x.shape;
  shape[table.axis] = table.sources.shape[0];
  return op.compute("resize", shape, [&](Stage& stage, const Indices& at) {
    const Indices entry = {at[table.axis], stage.add_reduction("tap", table.taps())};
    std::vector<Index> source(at.begin(), at.end());
    source[table.axis] = Index(0, table.sources.at(entry));
    stage.reducer = Op::Add;
    return x.gather(source) * table.weights->at(entry);
  });
}

Title title_of(const Array& x, const Dims& shape) { return {"resize", dims_text(x.shape) + ">" + dims_text(shape)}; }

Array resized(OpContext& op, Array x, const Dims& shape, std::vector<AxisTables> tables) {
  if (tables.empty()) return x;
  const Title title = title_of(x, shape);
  int64_t taps = 1;
  for (const AxisTables& table : tables) {
    taps = std::min(table.taps().is_fixed() ? taps * table.taps().fixed() : INT64_MAX, kMaxTapsInOnePass + 1);
  }
  const int64_t growth = count_of(shape).typical() / std::max<int64_t>(x.size().typical(), 1);
  if (taps > kMaxTapsInOnePass || (taps > 2 && growth >= kGrowthForSeveralPasses)) {
    // The largest pass runs along the outermost axis, where it reads whole rows.
    if (growth > 0) std::ranges::reverse(tables);
    for (const AxisTables& table : tables) x = op.titled(resized_along(op, x, table), title);
    return x;
  }
  const auto element = [&](Stage&, const Indices& at) { return sampled(x, tables, at, {at.begin(), at.end()}); };
  return op.titled(op.compute("resize", shape, element), title);
}

// Each copy of an element gets an axis, so that no index is loaded.
Array repeated(OpContext& op, const Array& x, const Dims& shape, const std::vector<ResizedAxis>& axes) {
  Dims split;
  for (const ResizedAxis& axis : axes) {
    split.push_back(axis.input);
    if (axis.output != axis.input) split.push_back(floor_div(axis.output, axis.input));
  }
  const Array y = op.compute("resize", split, [&](Stage&, Indices at) {
    for (int d = 0; d < x.rank(); ++d) {
      if (axes[d].output != axes[d].input) at.erase(at.begin() + d + 1);
    }
    return x.at(at);
  });
  return op.reshape(op.titled(y, title_of(x, shape)), shape);
}

bool is_unchanged(const ResizedAxis& axis) { return axis.scale == 1 && axis.input == axis.output && axis.is_whole(); }

void lower(OpContext& op, const ResampleRule& rule, const Geometry& geometry) {
  const bool nearest = rule.filter == ResampleRule::Filter::Nearest;
  const Array& x = nearest ? op.input(0) : op.float_input(0);
  const std::vector<ResizedAxis>& axes = geometry.axes();
  Dims shape;
  for (const ResizedAxis& axis : axes) shape.push_back(axis.output);
  if (std::ranges::any_of(shape, [&](const Size& size) { return op.decide(at_most(size, 0)); })) {
    return op.set_output(op.expand(op.scalar(x.dtype, 0), shape));
  }
  // Tables of fixed sizes cost a run nothing, and the others must be computed.
  const auto varies = [](const ResizedAxis& axis) { return !axis.input.is_fixed() && !is_unchanged(axis); };
  const auto repeats = [&](const ResizedAxis& axis) { return is_unchanged(axis) || only_repeats(rule, axis); };
  if (2 * x.rank() <= kMaxRank && std::ranges::any_of(axes, varies) && std::ranges::all_of(axes, repeats)) {
    return op.set_output(repeated(op, x, shape, axes));
  }

  std::vector<AxisTables> tables;
  for (int d = 0; d < x.rank(); ++d) {
    if (!is_unchanged(axes[d])) tables.push_back({resample(op, rule, axes[d], x.dtype, x.rank() - d), d});
  }
  Array y = resized(op, x, shape, tables);
  for (const AxisTables& table : tables) {
    if (!table.outside) continue;
    y = op.map("extrapolate", {y, *table.outside},
               [&](const Elements& e) { return select(e[1], like(e[0], op.real("extrapolation_value", 0)), e[0]); });
  }
  op.set_output(y);
}

std::vector<float> legacy_scales(const OpContext& op) {
  if (op.has("scales")) return op.get<std::vector<float>>("scales");
  if (op.has("height_scale")) return {1, 1, op.real("height_scale"), op.real("width_scale")};
  return op.input_reals(1);
}

void upsample(OpContext& op) {
  Geometry geometry(op, op.input(0).shape, axis_range(0, op.input(0).rank()));
  geometry.set_scales(legacy_scales(op));
  lower(op, legacy_rule(op), geometry);
}

void resize(OpContext& op) {
  if (op.opset() < 11) return upsample(op);
  const Array& x = op.input(0);
  const ResampleRule rule = read_rule(op);
  const std::string policy = op.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const std::vector<int> listed = resolve_axes(op.integers("axes", std::vector<int64_t>()), x.rank());
  Geometry geometry(op, x.shape, listed.empty() ? axis_range(0, x.rank()) : listed);
  // Before opset 13 an input that is not used is an empty tensor.
  const auto given = [&](int position) { return op.has_input(position) && op.input(position).size() != 0; };
  if (given(2) == given(3)) fail("exactly one of scales and sizes must be given");
  if (given(2)) geometry.set_scales(op.input_reals(2));
  if (given(3)) geometry.set_sizes(sizes_from(op, 3), policy);
  if (given(1) && rule.coordinates == ResampleRule::Coordinates::TfCropAndResize)
    geometry.set_region(op.input_reals(1));
  lower(op, rule, geometry);
}

constexpr Operator kOperators[] = {
    {"Resize", 10, resize,
     "mode coordinate_transformation_mode nearest_mode cubic_coeff_a exclude_outside extrapolation_value antialias "
     "axes "
     "keep_aspect_ratio_policy",
     "`roi` and `scales` are constant; linear and cubic take float32; "
     "`keep_aspect_ratio_policy` needs fixed sizes"},
    {"Upsample", 1, upsample, "mode scales height_scale width_scale", "`scales` is constant"},
};

}  // namespace

std::span<const Operator> resize_operators() { return kOperators; }

}  // namespace tilesmith
