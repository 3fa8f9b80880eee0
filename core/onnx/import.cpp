#include "onnx/import.h"

#include <fmt/format.h>
#include <google/protobuf/stubs/logging.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <limits>
#include <memory>
#include <string_view>

#include "base/file_kind.h"
#include "base/files.h"
#include "onnx/cutter.h"
#include "onnx/file_facts.h"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestFile = std::numeric_limits<int>::max();  // protobuf's limit

// What a file that does not hold a model holds instead, by its first bytes.
std::string_view diagnosis(std::string_view opening, bool parsed) {
  if (opening.empty()) return "the file is empty";
  const FileKind kind = file_kind(opening);
  if (kind == FileKind::Unknown) return "it is not an ONNX model";
  if (kind == FileKind::JsonArray || kind == FileKind::JsonObject) return "it is JSON, not an ONNX model";
  if (kind != FileKind::Onnx) return file_kind_text(kind);
  return parsed ? "it holds no graph: it is truncated, or not an ONNX model" : "the file is truncated or damaged";
}

// Adds the file's name to any fault.
template <typename Function>
auto naming(const std::string& path, Function function) {
  const google::protobuf::LogSilencer silencer;
  try {
    return function();
  } catch (const UserError& error) {
    throw UserError(fmt::format("{}: {}", path, error.what()), error.kind());
  }
}

// `parse` fills a ModelProto and says whether it could.
template <typename Parse>
ImportedModel import_parsed(const fs::path& path, std::string_view opening, const std::optional<fs::path>& file,
                            const ImportOptions& options, const ImportProgress& progress, Parse parse) {
  ImportedModel model = naming(path.string(), [&] {
    const auto proto = std::make_shared<onnx::ModelProto>();
    const bool parsed = parse(*proto);
    if (!parsed || !proto->has_graph()) fail("{}", diagnosis(opening, parsed));
    if (proto->graph().output().empty()) fail("its graph has no outputs");
    if (proto->opset_import().empty() && proto->ir_version() >= 3) fail("it names no opset, so it may be truncated");
    ImportedModel part = import_part(*proto, {proto, file}, options, progress);
    add_file_facts(*proto, part);
    return part;
  });
  model.name = path.stem().string();
  model.path = path.string();
  return model;
}

}  // namespace

ImportedModel import_onnx(const fs::path& path, const ImportOptions& options, const ImportProgress& progress) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  if (error) fail("cannot read {}: {}", path.string(), error.message());
  std::ifstream file(path, std::ios::binary);
  std::string opening(std::min<uint64_t>(size, kTellingBytes), '\0');
  if (!file.read(opening.data(), std::ssize(opening))) fail("cannot read {}: {}", path.string(), std::strerror(errno));
  return import_parsed(path, opening, fs::absolute(path), options, progress, [&](onnx::ModelProto& proto) {
    if (size > kLargestFile && opening[0] == '\x08')
      fail("it is over ONNX's limit of 2 GiB; save it with external data");
    return size <= kLargestFile && file.seekg(0) && proto.ParseFromIstream(&file);
  });
}

ImportedModel import_onnx(ByteView content, const std::string& name, const ImportOptions& options,
                          const ImportProgress& progress) {
  return import_parsed(
      name, as_text(content).substr(0, kTellingBytes), std::nullopt, options, progress, [&](auto& proto) {
        return content.size() <= kLargestFile && proto.ParseFromArray(content.data(), static_cast<int>(content.size()));
      });
}

TensorData read_onnx_tensor(const fs::path& path) {
  const Bytes content = read_file(path);
  return naming(path.string(), [&] {
    const auto proto = std::make_shared<onnx::TensorProto>();
    if (content.size() > kLargestFile || !proto->ParseFromArray(content.data(), static_cast<int>(content.size())) ||
        proto->data_type() == onnx::TensorProto::UNDEFINED) {
      fail("it is not an ONNX tensor");
    }
    const StoredTensor tensor = stored_tensor(*proto, {proto, fs::absolute(path)});
    if (!tensor.read) {
      throw UserError(fmt::format("the type {} is not supported", tensor.type.name), UserError::Kind::Unsupported);
    }
    return tensor.read();
  });
}

}  // namespace tilesmith
