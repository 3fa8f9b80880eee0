// The CPU that code is built for.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace tilesmith {

enum class Isa { Avx2, Avx512, Neon };

// Instructions for narrow types, which only some cores have. Exports and workers' messages hold these numbers.
enum class CpuFeature {
  F16c,  // converts float16; part of x86-64-v3
  AvxVnni,
  Avx512Vnni,
  Avx512Bf16,
  Avx512Fp16,
  ArmDotProduct,
  ArmFp16,
  ArmBf16,
  ArmI8mm,
};

struct CpuFeatures {
  uint64_t bits = 0;  // one for each CpuFeature, by its number

  static constexpr CpuFeatures of(std::initializer_list<CpuFeature> list) {
    CpuFeatures set;
    for (const CpuFeature feature : list) set.bits |= uint64_t{1} << static_cast<int>(feature);
    return set;
  }

  constexpr bool empty() const { return bits == 0; }
  constexpr bool has(CpuFeature feature) const { return includes(of({feature})); }
  constexpr bool includes(CpuFeatures other) const { return (bits & other.bits) == other.bits; }
  constexpr CpuFeatures without(CpuFeatures other) const { return {bits & ~other.bits}; }
  constexpr CpuFeatures operator|(CpuFeatures other) const { return {bits | other.bits}; }
  constexpr CpuFeatures operator&(CpuFeatures other) const { return {bits & other.bits}; }
  bool operator==(const CpuFeatures&) const = default;

  std::vector<std::string> names() const;  // LLVM's: "avx512vnni", "dotprod", ...
};

struct Target {
  Isa isa = Isa::Avx2;  // the instructions that code may use: x86-64-v3, x86-64-v4 or ARMv8-A
  std::string cpu;      // LLVM's name for the core, which only tunes instruction choice and order
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int64_t l3_bytes = 8 << 20;
  int threads = 1;
  CpuFeatures features;  // those that code may use; it needs only those that it does use

  int lanes() const { return isa == Isa::Avx512 ? 16 : isa == Isa::Avx2 ? 8 : 4; }  // floats in a vector
  int vector_registers() const { return isa == Isa::Avx2 ? 16 : 32; }
  double l3_bytes_per_cycle() const;  // that one core can stream
  std::string triple() const { return isa == Isa::Neon ? "aarch64-linux-gnu" : "x86_64-linux-gnu"; }
  std::string name() const { return triple() + ":" + cpu; }  // parse_target reads it back
  std::string name(CpuFeatures used) const;                  // the same, and "+FEATURE" for each

  bool operator==(const Target&) const = default;
};

// This machine, with as many threads as the affinity mask has cores, or as a container's CPU limit allows if fewer.
Target host_target();

// Reads "native", "CPU" or "TRIPLE:CPU", and then any "+FEATURE" or "+noFEATURE". Throws a usage error that lists the
// known CPUs or features.
Target parse_target(std::string_view text);

// Whether this machine has the target's instruction set. Code that uses a feature asks for it when it is loaded.
bool host_can_run(const Target& target);

}  // namespace tilesmith
