// libFuzzer's entry for the reader that TILESMITH_READER names.
#include <cstddef>
#include <cstdint>

#include "base/error.h"
#include "fuzz/readers.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    tilesmith::testing::readers().at(TILESMITH_READER)(std::as_bytes(std::span(data, size)));
  } catch (const tilesmith::UserError&) {
    // Refusing is as right as accepting.
  }
  return 0;
}
