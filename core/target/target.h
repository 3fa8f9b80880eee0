// The CPU that code is built for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilesmith {

enum class Isa { Avx2, Avx512, Neon };

struct Target {
  Isa isa = Isa::Avx2;  // the instructions that code may use: x86-64-v3, x86-64-v4 or ARMv8-A
  std::string cpu;      // LLVM's name for the core, which only tunes instruction choice and order
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int64_t l3_bytes = 8 << 20;
  int threads = 1;

  int lanes() const { return isa == Isa::Avx512 ? 16 : isa == Isa::Avx2 ? 8 : 4; }  // floats in a vector
  int vector_registers() const { return isa == Isa::Avx2 ? 16 : 32; }
  double l3_bytes_per_cycle() const;  // that one core can stream
  std::string triple() const { return isa == Isa::Neon ? "aarch64-linux-gnu" : "x86_64-linux-gnu"; }
  std::string name() const { return triple() + ":" + cpu; }  // parse_target reads it back

  bool operator==(const Target&) const = default;
};

// This machine, with as many threads as the affinity mask has cores.
Target host_target();

// Reads "native", "CPU" or "TRIPLE:CPU". Throws a usage error that lists the known CPUs.
Target parse_target(std::string_view text);

bool host_can_run(const Target& target);

}  // namespace tilesmith
