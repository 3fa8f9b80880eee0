// Content digests for keys and caches.
#pragma once

#include <string>

#include "base/bytes.h"

namespace tilesmith {

// XXH3's 128 bits as 32 hexadecimal digits. Stored keys depend on it, so it never changes.
std::string digest(ByteView bytes);
inline std::string digest(std::string_view text) { return digest(as_byte_view(text)); }

}  // namespace tilesmith
