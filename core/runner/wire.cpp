#include "runner/wire.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "base/error.h"
#include "runtime/plan.h"
#include "runtime/pool.h"

namespace tilesmith {
namespace {

constexpr uint32_t kMagic = 0x57535402;
constexpr uint64_t kMaxPayloadBytes = uint64_t{1} << 36;

uint64_t checksum_of(ByteView bytes) { return ts_checksum_piece(bytes.data(), 0, std::ssize(bytes)); }

uint64_t checksum_of(const FrameHeader& header) {
  return checksum_of(bytes_of(header).first(offsetof(FrameHeader, header_checksum)));
}

[[noreturn]] void malformed() { fail("a worker's message is malformed"); }

}  // namespace

FrameHeader frame_header(MessageKind kind, uint32_t serial, ByteView payload, double deadline_seconds) {
  const auto deadline_ms = static_cast<uint32_t>(std::clamp(std::ceil(deadline_seconds * 1e3), 0.0, 4e9));
  FrameHeader header{kMagic, kind, serial, deadline_ms, payload.size(), checksum_of(payload)};
  header.header_checksum = checksum_of(header);
  return header;
}

bool is_sound(const FrameHeader& header) {
  return header.magic == kMagic && header.bytes <= kMaxPayloadBytes && header.header_checksum == checksum_of(header);
}

bool is_sound(const FrameHeader& header, ByteView payload) { return header.payload_checksum == checksum_of(payload); }

void Encoder::put(const Target& target) {
  put(target.isa);
  put(target.cpu);
  for (const int64_t size : {target.l1_bytes, target.l2_bytes, target.l3_bytes, int64_t{target.threads}}) put(size);
  put(target.features.bits);
}

void Encoder::append(ByteView bytes) { bytes_.insert(bytes_.end(), bytes.begin(), bytes.end()); }

void Decoder::get(bool& value) { value = take(1)[0] != std::byte{0}; }

void Decoder::get(DType& value) { value = static_cast<DType>(number_in(0, std::ssize(all_types()) - 1)); }

void Decoder::get(std::string& value) { value = as_text(take(count())); }

void Decoder::get(Bytes& value) { value = to_bytes(take(count())); }

void Decoder::get(Target& target) {
  target.isa = static_cast<Isa>(number_in(0, static_cast<int64_t>(Isa::Neon)));
  get(target.cpu);
  for (int64_t* size : {&target.l1_bytes, &target.l2_bytes, &target.l3_bytes}) *size = number_in(1, int64_t{1} << 36);
  target.threads = static_cast<int>(number_in(1, TS_MAX_THREADS));
  get(target.features.bits);
}

void Decoder::expect_end() const {
  if (!rest_.empty()) malformed();
}

ByteView Decoder::take(uint64_t bytes) {
  if (bytes > rest_.size()) malformed();
  const ByteView taken = rest_.first(bytes);
  rest_ = rest_.subspan(bytes);
  return taken;
}

uint64_t Decoder::count() { return static_cast<uint64_t>(number_in(0, std::ssize(rest_))); }

int64_t Decoder::number_in(int64_t low, int64_t high) {
  int64_t number = 0;
  get(number);
  if (number < low || number > high) malformed();
  return number;
}

}  // namespace tilesmith
