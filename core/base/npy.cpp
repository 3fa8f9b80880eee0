#include "base/npy.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <string>

#include "base/conversion.h"
#include "base/error.h"

namespace tilesmith {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;

struct Header {
  std::string_view type;  // "f4"
  bool big_endian = false;
  bool column_major = false;
  Shape shape;
};

// The text that follows 'key': in the header's Python dictionary.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const size_t start =
      dictionary.find_first_not_of(' ', std::min(dictionary.find(':', dictionary.find(key)), dictionary.size()) + 1);
  if (start == std::string_view::npos) fail("the .npy header has no '{}'", key);
  return dictionary.substr(start);
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(') || text.find(')') == std::string_view::npos) fail("the .npy header's shape is malformed");
  text = text.substr(1, text.find(')') - 1);
  Shape shape;
  // Python 2 wrote an L after each size.
  for (size_t at = 0; (at = text.find_first_not_of(", L", at)) != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(text.data() + at, text.data() + text.size(), shape.emplace_back());
    if (error != std::errc()) fail("the .npy header's shape is malformed");
    at = end - text.data();
  }
  return shape;
}

Header parse_header(std::string_view dictionary) {
  const std::string_view description = value_of(dictionary, "descr");
  const size_t end = description.find_first_of("'\"", 2);
  if (description.starts_with('[')) fail("the array has a structured type, not numbers");
  if (end == std::string_view::npos) fail("the .npy header's type is malformed");
  return {description.substr(2, end - 2), description[1] == '>',
          value_of(dictionary, "fortran_order").starts_with("True"), parse_shape(value_of(dictionary, "shape"))};
}

template <typename Stored>
TensorData convert(const Header& header, ByteView data, DType dtype) {
  const int64_t count = element_count(header.shape);
  if (data.size() % sizeof(Stored) != 0 || std::cmp_not_equal(data.size() / sizeof(Stored), count)) {
    fail("the array's shape is {}, at {} bytes an element, but the file holds {} bytes of data",
         shape_text(header.shape), sizeof(Stored), data.size());
  }
  const Strides strides = row_major_strides(header.shape);
  std::vector<Stored> values(count);
  for (int64_t stored = 0; stored < count; ++stored) {
    std::array<std::byte, sizeof(Stored)> raw;
    std::memcpy(raw.data(), data.data() + stored * sizeof(Stored), sizeof(Stored));
    if (header.big_endian) std::ranges::reverse(raw);
    int64_t position = header.column_major ? 0 : stored;
    for (int64_t rest = stored - position, d = 0; rest > 0; rest /= header.shape[d++]) {
      position += rest % header.shape[d] * strides[d];
    }
    const auto value = std::bit_cast<Stored>(raw);
    values[position] = dtype == DType::Bool ? static_cast<Stored>(value != 0) : value;
  }
  return TensorData::of(dtype, header.shape, values);
}

}  // namespace

TensorData parse_npy(ByteView file) {
  const std::string_view text = as_text(file);
  if (text.starts_with("PK")) fail("this is a .npz archive; save the one array with numpy.save");
  if (!text.starts_with(kMagic) || text.size() < kMagic.size() + 6) fail("this is not a .npy file");
  const int version = std::to_integer<int>(file[kMagic.size()]);
  if (version < 1 || version > 3) fail("version {} of the .npy format is unknown", version);

  const size_t length_bytes = version == 1 ? 2 : 4;
  const size_t start = kMagic.size() + 2 + length_bytes;
  uint32_t length = 0;
  std::memcpy(&length, file.data() + start - length_bytes, length_bytes);
  if (length > file.size() - start) fail("the .npy header is cut short");
  const Header header = parse_header(text.substr(start, length));
  const ByteView data = file.subspan(start + length);

  if (header.type == "V1" || header.type == "f1") {
    fail("the file does not say which 4-bit or 8-bit type it holds; save the array as int8, uint8 or float32");
  }
  for (const TypeTraits& type : all_types()) {
    if (header.type != type.npy) continue;
    return with_element_type(type.dtype, [&]<typename T>(T) { return convert<T>(header, data, type.dtype); });
  }
  fail("the array's type {:?} is not supported; use bool, an integer type, float16, float32 or float64", header.type);
}

Bytes to_npy(const TensorData& tensor) {
  const TypeTraits& type = traits_of(tensor.dtype());
  if (type.npy.starts_with('V')) return to_npy(converted_floats(tensor, DType::Float32));
  std::string dictionary =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", type.bytes == 1 ? '|' : '<',
                  type.npy, fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "");
  const size_t start = kMagic.size() + 4;
  dictionary.resize(round_up(start + dictionary.size() + 1, kHeaderAlignment) - start, ' ');
  dictionary.back() = '\n';

  std::string header(kMagic);
  header += {'\1', '\0', static_cast<char>(dictionary.size() & 0xff), static_cast<char>(dictionary.size() >> 8)};
  Bytes file = to_bytes(as_byte_view(header + dictionary));
  file.insert(file.end(), tensor.bytes().begin(), tensor.bytes().end());
  return file;
}

}  // namespace tilesmith
