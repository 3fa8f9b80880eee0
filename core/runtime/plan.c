#include "runtime/plan.h"

#include <string.h>

uint64_t ts_checksum_piece(const void* piece, int64_t offset, int64_t bytes) {
  uint64_t sum = 0;
  for (int64_t position = 0; position < bytes; position += 8) {
    uint64_t word = 0;
    if (bytes - position >= 8) {
      memcpy(&word, (const char*)piece + position, 8);
    } else {
      memcpy(&word, (const char*)piece + position, (size_t)(bytes - position));
    }
    /* An odd factor loses no bit, so any change to one word changes the sum. */
    sum += (word ^ (word >> 29)) * ((uint64_t)(offset + position + 1) * UINT64_C(0x9e3779b97f4a7c15));
  }
  return sum;
}
