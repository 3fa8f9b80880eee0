#include "onnx/stored_tensor.h"

#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "onnx/sparse_tensor.h"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;
using onnx::AttributeProto;
using onnx::TensorProto;

template <typename From, typename Convert>
Bytes converted(ByteView bytes, Convert convert) {
  using To = decltype(convert(From{}));
  Bytes result(bytes.size() / sizeof(From) * sizeof(To));
  for (size_t i = 0; i < bytes.size() / sizeof(From); ++i) {
    From from;
    std::memcpy(&from, &bytes[i * sizeof(From)], sizeof(From));
    const To to = convert(from);
    std::memcpy(&result[i * sizeof(To)], &to, sizeof(To));
  }
  return result;
}

// Two to a byte, the first in its low half.
Bytes unpacked_halves(ByteView bytes, int64_t count, bool is_signed) {
  Bytes result(count);
  for (int64_t i = 0; i < count; ++i) {
    const int half = std::to_integer<int>(bytes[i / 2]) >> (i % 2 * 4) & 15;
    result[i] = static_cast<std::byte>(is_signed && half > 7 ? half + 240 : half);
  }
  return result;
}

// `bytes` are the values as raw_data has them.
TensorData decoded(int type, const Shape& shape, ByteView bytes, std::shared_ptr<const void> owner) {
  const DType dtype = describe_onnx_type(type).dtype.value();
  if (dtype == DType::Bool) return {dtype, shape, converted<uint8_t>(bytes, [](uint8_t byte) { return byte != 0; })};
  if (traits_of(dtype).bits == 4) {
    return {dtype, shape, unpacked_halves(bytes, element_count(shape), is_signed_integer(dtype))};
  }
  return {dtype, shape, bytes, std::move(owner)};
}

TensorData decoded(int type, const Shape& shape, Bytes bytes) {
  const auto owner = std::make_shared<const Bytes>(std::move(bytes));
  return decoded(type, shape, *owner, owner);
}

template <typename Field>
ByteView bytes_of(const Field& field) {
  return std::as_bytes(std::span(field.data(), static_cast<size_t>(field.size())));
}

// Elements, or pairs of 4-bit ones.
int64_t entry_count(const TensorProto& proto, const Shape& shape) {
  const int64_t count = element_count(shape);
  return traits_of(describe_onnx_type(proto.data_type()).dtype.value()).bits == 4 ? count - count / 2 : count;
}

std::function<TensorData()> inner_reader(const TensorProto& proto, const Shape& shape, int64_t element_bytes,
                                         const std::shared_ptr<const void>& owner) {
  const int type = proto.data_type();
  const bool in_uint64 = type == TensorProto::UINT32 || type == TensorProto::UINT64;
  const ByteView bytes = proto.has_raw_data()          ? bytes_of(proto.raw_data())
                         : type == TensorProto::FLOAT  ? bytes_of(proto.float_data())
                         : type == TensorProto::DOUBLE ? bytes_of(proto.double_data())
                         : type == TensorProto::INT64  ? bytes_of(proto.int64_data())
                         : in_uint64                   ? bytes_of(proto.uint64_data())
                                                       : bytes_of(proto.int32_data());
  // Outside raw_data, a short value has a whole entry to itself.
  const int64_t each = proto.has_raw_data() ? element_bytes : std::max<int64_t>(element_bytes, in_uint64 ? 8 : 4);
  if (std::ssize(bytes) % each != 0 || std::ssize(bytes) / each != entry_count(proto, shape)) {
    fail("the tensor '{}' has the shape {} but holds {} values", proto.name(), shape_text(shape),
         std::ssize(bytes) / each);
  }
  return [=] {
    if (each == element_bytes) return decoded(type, shape, bytes, owner);
    if (in_uint64) {
      return decoded(type, shape, converted<uint64_t>(bytes, [](uint64_t v) { return static_cast<uint32_t>(v); }));
    }
    return decoded(type, shape,
                   element_bytes == 2 ? converted<int32_t>(bytes, [](int32_t v) { return static_cast<uint16_t>(v); })
                                      : converted<int32_t>(bytes, [](int32_t v) { return static_cast<uint8_t>(v); }));
  };
}

struct ExternalData {
  std::string location;
  uint64_t offset = 0;
  std::optional<uint64_t> length;
};

ExternalData external_data(const TensorProto& proto) {
  ExternalData data;
  for (const auto& entry : proto.external_data()) {
    const std::string& text = entry.value();
    if (entry.key() == "location") data.location = text;
    if (entry.key() != "offset" && entry.key() != "length") continue;
    uint64_t& number = entry.key() == "offset" ? data.offset : data.length.emplace();
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size()) {
      fail("the tensor '{}' has the {} '{}' in its external data", proto.name(), entry.key(), text);
    }
  }
  if (data.location.empty()) fail("the tensor '{}' has external data but names no file", proto.name());
  return data;
}

bool is_inside(const fs::path& folder, const fs::path& path) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

// Links are followed, so that none leads out of the model's folder. Where the model is itself a link, as in a download
// cache, the folder that really holds it counts too.
fs::path file_beside(const fs::path& model, const std::string& location) {
  std::error_code error;
  const fs::path folder = fs::canonical(model.parent_path(), error);
  const fs::path real_folder = error ? fs::path() : fs::canonical(model, error).parent_path();
  const fs::path named = (folder / location).lexically_normal();
  const bool looks_inside =
      fs::path(location).is_relative() && location.find('\0') == std::string::npos && is_inside(folder, named);
  fs::path file = looks_inside && !error ? fs::canonical(named, error) : fs::path();
  if (error) fail("cannot read the external data file {}: {}", named.string(), error.message());
  if (!looks_inside || !(is_inside(folder, file) || is_inside(real_folder, file))) {
    fail("the external data file {} is outside the model's folder", location);
  }
  return file;
}

std::function<TensorData()> external_reader(const TensorProto& proto, const Shape& shape, int64_t element_bytes,
                                            const TensorSource& source) {
  const ExternalData data = external_data(proto);
  if (!source.file) fail("the external data file {} cannot be found for a model in memory", data.location);
  const fs::path file = file_beside(*source.file, data.location);
  std::error_code error;
  const uint64_t available = fs::file_size(file, error);
  if (error) fail("cannot read the external data file {}: {}", file.string(), error.message());
  const uint64_t length = element_count({entry_count(proto, shape), element_bytes});
  if (data.length.value_or(length) != length) {
    fail("the tensor '{}' takes {} bytes, but is given {} of the external data file {}", proto.name(), length,
         *data.length, file.string());
  }
  if (data.offset > available || length > available - data.offset) {
    fail("the external data file {} is too short: it has {} bytes, and the tensor '{}' takes {} from offset {}",
         file.string(), available, proto.name(), length, data.offset);
  }
  return [file, offset = data.offset, length, shape, type = proto.data_type()] {
    Bytes bytes(length);
    std::ifstream stream(file, std::ios::binary);
    stream.seekg(static_cast<std::streamoff>(offset));
    if (!stream.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) {
      fail("cannot read the external data file {}", file.string());
    }
    return decoded(type, shape, std::move(bytes));
  };
}

// The oldest files leave the type out.
int attribute_type(const AttributeProto& proto) {
  if (proto.type() != AttributeProto::UNDEFINED) return proto.type();
  if (proto.has_f()) return AttributeProto::FLOAT;
  if (proto.has_i()) return AttributeProto::INT;
  if (proto.has_s()) return AttributeProto::STRING;
  if (proto.has_t()) return AttributeProto::TENSOR;
  if (proto.has_g()) return AttributeProto::GRAPH;
  if (proto.floats_size() > 0) return AttributeProto::FLOATS;
  return proto.strings_size() > 0 ? AttributeProto::STRINGS : AttributeProto::INTS;
}

}  // namespace

StoredTensor stored_tensor(const TensorProto& proto, const TensorSource& source) {
  StoredTensor tensor{describe_onnx_type(proto.data_type()), Shape(proto.dims().begin(), proto.dims().end())};
  if (!tensor.type.dtype) return tensor;
  const int64_t element_bytes = byte_size(*tensor.type.dtype);
  tensor.read = proto.data_location() == TensorProto::EXTERNAL
                    ? external_reader(proto, tensor.shape, element_bytes, source)
                    : inner_reader(proto, tensor.shape, element_bytes, source.owner);
  return tensor;
}

Attribute stored_attribute(const AttributeProto& proto, const TensorSource& source) {
  switch (attribute_type(proto)) {
    case AttributeProto::FLOAT: return proto.f();
    case AttributeProto::INT: return int64_t{proto.i()};
    case AttributeProto::STRING: return proto.s();
    case AttributeProto::FLOATS: return std::vector<float>(proto.floats().begin(), proto.floats().end());
    case AttributeProto::INTS: return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
    case AttributeProto::STRINGS: return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    case AttributeProto::GRAPH: return OpaqueAttribute{fmt::format("a graph of {} nodes", proto.g().node_size())};
    case AttributeProto::SPARSE_TENSOR:
    case AttributeProto::TENSOR: {
      const StoredTensor tensor = proto.has_sparse_tensor() ? stored_sparse_tensor(proto.sparse_tensor(), source)
                                                            : stored_tensor(proto.t(), source);
      if (tensor.read) return tensor.read();
      return OpaqueAttribute{fmt::format("a tensor of type {}", tensor.type.name)};
    }
    default: return OpaqueAttribute{"a type, or a list of tensors or graphs"};
  }
}

}  // namespace tilesmith
