#include "session/typed_value.h"

#include <algorithm>
#include <charconv>
#include <utility>
#include <vector>

#include "base/conversion.h"

namespace tilesmith {
namespace {

struct Number {
  double real = 0;
  std::optional<int64_t> whole;
};

template <typename T>
std::optional<T> parsed(std::string_view word) {
  T value{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(value) : std::nullopt;
}

// None unless all of the text is numbers.
std::vector<Number> numbers_of(std::string_view text) {
  constexpr std::string_view kSeparators = ", []";
  std::vector<Number> numbers;
  for (size_t start = 0; (start = text.find_first_not_of(kSeparators, start)) != std::string_view::npos;) {
    std::string_view word = text.substr(start, text.find_first_of(kSeparators, start) - start);
    start += word.size();
    if (word == "true" || word == "false") word = word == "true" ? "1" : "0";
    const std::optional<double> real = parsed<double>(word);
    if (!real) return {};
    numbers.push_back({*real, parsed<int64_t>(word)});
  }
  return numbers;
}

std::optional<std::pair<DType, Shape>> type_of(const Model& model, const std::string& input) {
  for (const BufferId id : model.program.inputs) {
    const Buffer& buffer = model.program.buffer(id);
    if (buffer.name != input) continue;
    if (!buffer.varying.empty())
      fail("the input '{}' is {}, so numbers cannot fix it", input, dims_text(buffer.dims()));
    return std::pair(buffer.dtype, buffer.shape);
  }
  return std::nullopt;
}

bool holds(DType dtype, int64_t value) {
  constexpr int kWidest = 64;
  const int bits = dtype == DType::Bool ? 1 : traits_of(dtype).bits;
  if (!is_signed_integer(dtype)) return value >= 0 && (bits == kWidest || value >> bits == 0);
  return value >> (bits - 1) == (value < 0 ? -1 : 0);
}

}  // namespace

bool is_typed_value(std::string_view text) { return !numbers_of(text).empty(); }

TensorData typed_value(const Model& model, const std::string& input, std::string_view text) {
  std::vector<Number> numbers = numbers_of(text);
  const bool are_whole = std::ranges::all_of(numbers, [](const Number& number) { return number.whole.has_value(); });
  const auto [dtype, shape] = type_of(model, input)
                                  .value_or(std::pair(are_whole ? DType::Int64 : DType::Float32,
                                                      numbers.size() == 1 ? Shape() : Shape{std::ssize(numbers)}));
  if (numbers.size() == 1) numbers = std::vector(static_cast<size_t>(element_count(shape)), numbers.front());
  if (std::ssize(numbers) != element_count(shape)) {
    fail("the input '{}' is {}, but is given {} numbers", input, shape_text(shape), numbers.size());
  }
  if (is_float(dtype)) {
    std::vector<double> reals;
    for (const Number& number : numbers) reals.push_back(number.real);
    return converted_floats(TensorData::of(DType::Float64, shape, reals), dtype);
  }
  Bytes bytes;
  for (const Number& number : numbers) {
    if (!number.whole || !holds(dtype, *number.whole)) {
      fail("the input '{}' is {}, which does not hold {}", input, to_string(dtype), number.real);
    }
    const ByteView lowest = std::as_bytes(std::span(&*number.whole, 1)).first(static_cast<size_t>(byte_size(dtype)));
    bytes.insert(bytes.end(), lowest.begin(), lowest.end());
  }
  return {dtype, shape, std::move(bytes)};
}

}  // namespace tilesmith
