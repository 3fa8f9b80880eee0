#include "session/size_options.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <set>

namespace tilesmith {
namespace {

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::vector<std::string_view> parts_of(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size(); start += parts.back().size() + 1) {
    parts.push_back(text.substr(start, text.find_first_of(separators, start) - start));
  }
  return parts;
}

std::optional<int64_t> size_of(std::string_view text) {
  text = trimmed(text);
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  return error == std::errc() && end == text.data() + text.size() && size >= 0 ? std::optional(size) : std::nullopt;
}

bool is_one_value(const Interval& range) { return range.low == range.high; }

}  // namespace

Result<Interval> parse_size_range(std::string_view text) {
  const size_t dots = text.find("..");
  const std::optional<int64_t> low = size_of(text.substr(0, dots));
  const std::optional<int64_t> high = dots == std::string_view::npos ? low : size_of(text.substr(dots + 2));
  if (!low || !high) return refuse("a size is a whole number, or a range such as 1..512");
  if (*low > *high) return refuse("a range starts at its low end, as in {}..{}", *high, *low);
  if (*low < *high && *high > kLargestSizeVariable) return refuse("a range ends at {} or less", kLargestSizeVariable);
  return Interval{*low, *high};
}

Result<std::vector<Interval>> parse_ranged_shape(std::string_view text) {
  text = trimmed(text);
  std::vector<Interval> shape;
  if (text == "scalar") return shape;
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  for (const std::string_view part : parts_of(text, "xX,")) {
    const Result<Interval> range = parse_size_range(part);
    if (!range) return range.refusal();
    shape.push_back(*range);
  }
  return shape;
}

Result<std::vector<int64_t>> parse_typical_sizes(std::string_view text) {
  std::set<int64_t> values;
  for (const std::string_view part : parts_of(text, ",")) {
    const std::optional<int64_t> value = size_of(part);
    if (!value) return refuse("typical values are whole numbers with commas between them");
    values.insert(*value);
  }
  return std::vector(values.begin(), values.end());
}

Result<std::pair<std::string, std::string>> parse_state(std::string_view text) {
  const size_t sign = std::min(text.find('='), text.size());
  const std::string output(trimmed(text.substr(0, sign))), input(trimmed(text.substr(std::min(sign + 1, text.size()))));
  if (output.empty() || input.empty()) return refuse("a state names an output, and the input that it feeds");
  const auto stars = std::ranges::count(output, '*');
  if (stars > 1 || stars != std::ranges::count(input, '*')) return refuse("a state has one * on each side, or none");
  return std::pair(output, input);
}

std::string range_text(const Interval& range) {
  return is_one_value(range) ? fmt::to_string(range.low) : fmt::format("{}..{}", range.low, range.high);
}

std::string ranged_shape_text(const std::vector<Interval>& shape) {
  std::string text;
  for (const Interval& range : shape) text += (text.empty() ? "" : "x") + range_text(range);
  return shape.empty() ? shape_text({}) : text;
}

void set_dim(RememberedSizes& sizes, const std::string& name, const Interval& range) {
  sizes.dims.erase(name);
  sizes.dim_ranges.erase(name);
  if (is_one_value(range)) {
    sizes.dims[name] = range.low;
  } else {
    sizes.dim_ranges[name] = range;
  }
}

void set_shape(RememberedSizes& sizes, const std::string& input, const std::vector<Interval>& shape) {
  sizes.shapes.erase(input);
  sizes.shape_ranges.erase(input);
  if (std::ranges::all_of(shape, is_one_value)) {
    std::ranges::transform(shape, std::back_inserter(sizes.shapes[input]), &Interval::low);
  } else {
    sizes.shape_ranges[input] = shape;
  }
}

std::optional<Interval> dim_of(const RememberedSizes& sizes, const std::string& name) {
  if (sizes.dim_ranges.contains(name)) return sizes.dim_ranges.at(name);
  if (!sizes.dims.contains(name)) return std::nullopt;
  return Interval{sizes.dims.at(name), sizes.dims.at(name)};
}

std::optional<std::vector<Interval>> shape_of(const RememberedSizes& sizes, const std::string& input) {
  if (sizes.shape_ranges.contains(input)) return sizes.shape_ranges.at(input);
  if (!sizes.shapes.contains(input)) return std::nullopt;
  std::vector<Interval> shape;
  for (const int64_t size : sizes.shapes.at(input)) shape.push_back({size, size});
  return shape;
}

RememberedSizes sizes_in(const ImportOptions& options) {
  return {options.dims, options.shapes, options.dim_ranges, options.shape_ranges, options.typical, options.states};
}

ImportOptions with_sizes(ImportOptions options, const RememberedSizes& sizes) {
  const auto add = [](auto& own, const auto& more) { std::ranges::copy(more, std::inserter(own, own.end())); };
  add(options.dims, sizes.dims);
  add(options.shapes, sizes.shapes);
  add(options.dim_ranges, sizes.dim_ranges);
  add(options.shape_ranges, sizes.shape_ranges);
  add(options.typical, sizes.typical);
  add(options.states, sizes.states);
  return options;
}

std::vector<std::string> size_words(const RememberedSizes& sizes) {
  std::vector<std::string> words;
  const auto add = [&](const char* option, const std::string& name, const auto& value) {
    words.insert(words.end(), {option, fmt::format("{}={}", name, value)});
  };
  for (const auto& [name, size] : sizes.dims) add("--dim", name, size);
  for (const auto& [name, range] : sizes.dim_ranges) add("--dim", name, range_text(range));
  for (const auto& [input, shape] : sizes.shapes) add("--shape", input, shape_text(shape));
  for (const auto& [input, shape] : sizes.shape_ranges) add("--shape", input, ranged_shape_text(shape));
  for (const auto& [name, values] : sizes.typical) add("--typical", name, fmt::to_string(fmt::join(values, ",")));
  for (const auto& [output, input] : sizes.states) add("--state", output, input);
  return words;
}

}  // namespace tilesmith
