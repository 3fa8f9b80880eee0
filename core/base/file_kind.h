// Tells what a file is by its first bytes, so that a reader which is given the wrong kind can say so.
#pragma once

#include <cstddef>
#include <string_view>

namespace tilesmith {

constexpr size_t kTellingBytes = 4096;

enum class FileKind {
  Unknown,
  // Ours, and those that we read.
  Onnx,
  Npy,
  Store,
  Records,
  Tasks,
  // Others.
  OnnxText,
  OnnxJson,
  JsonArray,
  JsonObject,
  Html,
  Xml,
  Utf16,
  LfsPointer,
  Gzip,
  Zip,
  Pickle,
  Hdf5,
  TfLite,
  Ort,
  Gguf,
  Safetensors,
};

// Reads at most kTellingBytes. It is a guess, which only words a refusal.
FileKind file_kind(std::string_view opening);

// What it is and what to do with it: "it is compressed with gzip; unpack it first". Empty for Unknown.
std::string_view file_kind_text(FileKind kind);

}  // namespace tilesmith
