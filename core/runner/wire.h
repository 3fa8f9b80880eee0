// How workers' messages become bytes. A frame is a header and a payload; a payload is a message's fields in order.
// Both ends are little-endian. Nothing that is read is trusted: a fault throws UserError.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "base/bytes.h"
#include "base/dtype.h"
#include "target/target.h"

namespace tilesmith {

enum class MessageKind : uint32_t {
  Answer,
  Refused,   // the payload is the reason
  Crashed,   // likewise; a fresh worker has taken over
  TimedOut,  // a fresh worker has taken over
  Hello,
  Retire,
  BuildTrial,
  SetTask,
  TimeKernels,
  BeginModel,
  AppendWeights,
  FinishModel,
  SetInputs,
  RunModel,
  RunCalls,
  TimeModel,
  MeasureCeilings,
  LinkModel,
  TraceModel,
  ResetModel,
};

struct FrameHeader {
  uint32_t magic = 0;
  MessageKind kind = MessageKind::Answer;
  uint32_t serial = 0;       // an answer repeats its request's
  uint32_t deadline_ms = 0;  // how long the worker may take; 0 for ever
  uint64_t bytes = 0;
  uint64_t payload_checksum = 0;
  uint64_t header_checksum = 0;
};

FrameHeader frame_header(MessageKind kind, uint32_t serial, ByteView payload, double deadline_seconds = 0);
bool is_sound(const FrameHeader& header);
bool is_sound(const FrameHeader& header, ByteView payload);

template <typename T>
ByteView bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

// A message lists its members in `fields()`. They are numbers, strings, vectors, targets or other messages.
class Encoder {
 public:
  void put(const Target& target);

  template <typename T>
  void put(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      append(bytes_of(value));
    } else if constexpr (std::is_enum_v<T>) {
      put(static_cast<int64_t>(value));
    } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, Bytes>) {
      put(uint64_t{value.size()});
      append(std::as_bytes(std::span(value)));
    } else if constexpr (requires { value.size(); }) {
      put(uint64_t{value.size()});
      for (const auto& element : value) put(element);
    } else {
      std::apply([&](const auto&... field) { (put(field), ...); }, const_cast<T&>(value).fields());
    }
  }

  Bytes take() { return std::move(bytes_); }

 private:
  void append(ByteView bytes);

  Bytes bytes_;
};

class Decoder {
 public:
  explicit Decoder(ByteView bytes) : rest_(bytes) {}

  void get(bool& value);
  void get(DType& value);
  void get(std::string& value);
  void get(Bytes& value);
  void get(Target& target);

  template <typename T>
  void get(T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      std::memcpy(&value, take(sizeof value).data(), sizeof value);
    } else if constexpr (requires { value.size(); }) {
      for (uint64_t left = count(); left > 0; --left) get(value.emplace_back());
    } else {
      std::apply([&](auto&... field) { (get(field), ...); }, value.fields());
    }
  }

  void expect_end() const;

 private:
  ByteView take(uint64_t bytes);
  uint64_t count();
  int64_t number_in(int64_t low, int64_t high);

  ByteView rest_;
};

template <typename Message>
Bytes encode(const Message& message) {
  Encoder encoder;
  encoder.put(message);
  return encoder.take();
}

template <typename Message>
Message decode(ByteView payload) {
  Message message;
  Decoder decoder(payload);
  decoder.get(message);
  decoder.expect_end();
  return message;
}

}  // namespace tilesmith
