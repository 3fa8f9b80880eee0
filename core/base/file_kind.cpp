#include "base/file_kind.h"

#include <algorithm>
#include <initializer_list>

namespace tilesmith {
namespace {

using namespace std::string_view_literals;
using enum FileKind;

struct Signature {
  size_t offset;
  std::string_view bytes;
  FileKind kind;
};

constexpr Signature kSignatures[] = {
    {4, "TFL3", TfLite},           {4, "ORTM", Ort},
    {0, "PK\x03\x04", Zip},        {0, "\x80\x02", Pickle},
    {0, "\x80\x03", Pickle},       {0, "\x80\x04", Pickle},
    {0, "\x80\x05", Pickle},       {0, "\x89HDF", Hdf5},
    {0, "\x1f\x8b", Gzip},         {0, "GGUF", Gguf},
    {0, "\x93NUMPY", Npy},         {0, "SQLite format 3", Store},
    {6, "\0\0{\""sv, Safetensors}, {0, "\xff\xfe", Utf16},
    {0, "\xfe\xff", Utf16},        {0, "\x08", Onnx},  // writers start with the IR version
};

std::string_view past_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

std::string_view first_line(std::string_view text) { return text.substr(0, text.find_first_of("\r\n")); }

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

FileKind object_kind(std::string_view text) {
  if (has_any(text, {R"("ir_version")", R"("irVersion")"})) return OnnxJson;
  // Record lines have their fields in the order of the alphabet.
  for (const std::string_view field : {R"("baseline")"sv, R"("best")"sv, R"("i")"sv}) {
    if (first_line(text.substr(1)).starts_with(field)) return Records;
  }
  return has_any(text, {R"("format")"}) && has_any(text, {R"("tasks")"}) && !has_any(text, {R"("define")"})
             ? Tasks
             : JsonObject;
}

FileKind text_kind(std::string_view text) {
  while (text.starts_with('#')) text = past_blanks(text.substr(first_line(text).size()));
  if (text.empty()) return Unknown;
  const std::string_view next = past_blanks(text.substr(1));
  if (text.starts_with("version https://git-lfs")) return LfsPointer;
  // ONNX's textual syntax opens with `<ir_version: 10, ...>`, and protobuf's text format with the bare field.
  for (const std::string_view field : {"ir_version"sv, "opset_import"sv, "producer_name"sv}) {
    if (text.starts_with(field) || (text.starts_with('<') && next.starts_with(field))) return OnnxText;
  }
  if (text.starts_with('<')) {
    return has_any(text, {"<html", "<HTML", "<!DOCTYPE html", "<!doctype html", "<head", "<body"}) ? Html : Xml;
  }
  if (text.starts_with('{')) return object_kind(text);
  // A log's "[12:00:01] ..." is no array.
  const bool is_array = text.starts_with('[') && (next.empty() || next.find_first_of("{[]\"") == 0);
  return is_array ? JsonArray : Unknown;
}

}  // namespace

FileKind file_kind(std::string_view opening) {
  opening = opening.substr(0, kTellingBytes);
  for (const auto& [offset, bytes, kind] : kSignatures) {
    if (opening.size() > offset && opening.substr(offset).starts_with(bytes)) return kind;
  }
  return text_kind(past_blanks(opening.starts_with("\xef\xbb\xbf") ? opening.substr(3) : opening));
}

std::string_view file_kind_text(FileKind kind) {
  switch (kind) {
    case Onnx: return "it is an ONNX model, or a tensor whose name should end in .pb";
    case Npy: return "it is a NumPy tensor, which is given as the value of an input";
    case Store: return "it is an SQLite database; if it is a store, open or merge it instead";
    case Records: return "it holds records of trials, which `tilesmith records import` reads";
    case Tasks: return "it is a task file, which is opened as a model by a name that ends in .json";
    case OnnxText:
      return "it is an ONNX model in a text format; save it as binary, with onnx.save(onnx.load(FILE), 'model.onnx')";
    case OnnxJson:
      return "it is an ONNX model as JSON; save it as binary, with onnx.save(onnx.load(FILE), 'model.onnx')";
    case JsonArray: return "it is a JSON array";
    case JsonObject: return "it is a JSON object";
    case Html: return "it is an HTML page; download the file itself";
    case Xml: return "it is XML, such as an OpenVINO model or a server's error";
    case Utf16: return "it is text in UTF-16; save it as UTF-8";
    case LfsPointer: return "it is a Git LFS pointer; fetch the file with 'git lfs pull'";
    case Gzip: return "it is compressed with gzip; unpack it first";
    case Zip:
      return "it is a zip archive, such as a PyTorch checkpoint or an .npz file; unpack it, or export it to ONNX";
    case Pickle: return "it is a Python pickle, such as a PyTorch checkpoint; export it to ONNX";
    case Hdf5: return "it is an HDF5 file, such as a Keras model; convert it to ONNX first";
    case TfLite: return "it is a TFLite model; convert it to ONNX first";
    case Ort: return "it is in ONNX Runtime's own format, not ONNX";
    case Gguf: return "it is a GGUF model, not ONNX";
    case Safetensors: return "it is a safetensors file, which has no graph";
    case Unknown: break;
  }
  return {};
}

}  // namespace tilesmith
