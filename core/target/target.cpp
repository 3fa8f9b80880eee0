#include "target/target.h"

#include <fmt/ranges.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <optional>
#include <vector>

#include "base/error.h"
#include "runtime/cpu.h"
#include "target/affinity.h"
#include "target/features.h"
#include "target/limits.h"
#include "target/topology.h"

namespace tilesmith {
namespace {

static_assert(static_cast<int>(Isa::Avx2) == TS_ISA_AVX2 && static_cast<int>(Isa::Avx512) == TS_ISA_AVX512 &&
              static_cast<int>(Isa::Neon) == TS_ISA_NEON);

using enum CpuFeature;

// What each generation adds to the one before it.
constexpr CpuFeatures kHaswell = CpuFeatures::of({F16c});
constexpr CpuFeatures kAlderLake = kHaswell | CpuFeatures::of({AvxVnni});
constexpr CpuFeatures kCascadeLake = kHaswell | CpuFeatures::of({Avx512Vnni});
constexpr CpuFeatures kZen4 = kCascadeLake | CpuFeatures::of({Avx512Bf16});
constexpr CpuFeatures kZen5 = kZen4 | CpuFeatures::of({AvxVnni});
constexpr CpuFeatures kSapphireRapids = kZen5 | CpuFeatures::of({Avx512Fp16});
constexpr CpuFeatures kCortexA55 = CpuFeatures::of({ArmDotProduct, ArmFp16});
constexpr CpuFeatures kNeoverseV1 = kCortexA55 | CpuFeatures::of({ArmBf16, ArmI8mm});

struct KnownCpu {
  std::string_view name;
  Isa isa;
  CpuFeatures features;
  int64_t l1_kib, l2_kib, l3_mib;  // typical; a machine that we run on reports its own
  bool mesh = false;  // the third level is spread over a mesh, and gives one core little more than memory does
};

// The first of each instruction set stands for any core that has it.
constexpr KnownCpu kKnownCpus[] = {
    {"x86-64-v3", Isa::Avx2, kHaswell, 32, 512, 8},
    {"haswell", Isa::Avx2, kHaswell, 32, 256, 8},
    {"broadwell", Isa::Avx2, kHaswell, 32, 256, 8},
    {"skylake", Isa::Avx2, kHaswell, 32, 256, 8},
    {"alderlake", Isa::Avx2, kAlderLake, 48, 1280, 24},
    {"znver1", Isa::Avx2, kHaswell, 32, 512, 8},
    {"znver2", Isa::Avx2, kHaswell, 32, 512, 16},
    {"znver3", Isa::Avx2, kHaswell, 32, 512, 32},
    {"x86-64-v4", Isa::Avx512, kHaswell, 32, 1024, 16, true},
    {"skylake-avx512", Isa::Avx512, kHaswell, 32, 1024, 32, true},
    {"cascadelake", Isa::Avx512, kCascadeLake, 32, 1024, 32, true},
    {"icelake-client", Isa::Avx512, kCascadeLake, 48, 512, 8},
    {"icelake-server", Isa::Avx512, kCascadeLake, 48, 1280, 48, true},
    {"tigerlake", Isa::Avx512, kCascadeLake, 48, 1280, 12},
    {"sapphirerapids", Isa::Avx512, kSapphireRapids, 48, 2048, 64, true},
    {"emeraldrapids", Isa::Avx512, kSapphireRapids, 48, 2048, 128, true},
    {"graniterapids", Isa::Avx512, kSapphireRapids, 48, 2048, 128, true},
    {"znver4", Isa::Avx512, kZen4, 32, 1024, 32},
    {"znver5", Isa::Avx512, kZen5, 48, 1024, 32},
    {"generic", Isa::Neon, {}, 32, 512, 2},
    {"cortex-a53", Isa::Neon, {}, 32, 512, 1},
    {"cortex-a55", Isa::Neon, kCortexA55, 32, 128, 2},
    {"cortex-a57", Isa::Neon, {}, 32, 1024, 2},
    {"cortex-a72", Isa::Neon, {}, 32, 1024, 1},
    {"cortex-a76", Isa::Neon, kCortexA55, 64, 512, 2},
    {"cortex-a78", Isa::Neon, kCortexA55, 64, 256, 2},
    {"neoverse-n1", Isa::Neon, kCortexA55, 64, 1024, 32, true},
    {"neoverse-n2", Isa::Neon, kNeoverseV1, 64, 1024, 32, true},
    {"neoverse-v1", Isa::Neon, kNeoverseV1, 64, 1024, 32, true},
    {"neoverse-v2", Isa::Neon, kNeoverseV1, 64, 2048, 32, true},
    {"apple-m1", Isa::Neon, kCortexA55, 128, 3072, 12},
};

const KnownCpu* find_cpu(std::string_view name) {
  const auto* found =
      std::find_if(std::begin(kKnownCpus), std::end(kKnownCpus), [&](const KnownCpu& cpu) { return cpu.name == name; });
  return found == std::end(kKnownCpus) ? nullptr : found;
}

Target target_of(const KnownCpu& cpu) {
  const CpuCounts counts{.cpus = std::ssize(allowed_cpus()), .limit = group_limits().cpus.value_or(0)};
  return {cpu.isa,          std::string(cpu.name),    cpu.l1_kib << 10, cpu.l2_kib << 10,
          cpu.l3_mib << 20, counts.default_threads(), cpu.features};
}

#if defined(__x86_64__)

std::string_view intel_core_name(unsigned model) {
  const std::pair<std::string_view, std::vector<unsigned>> cores[] = {
      {"haswell", {0x3c, 0x3f, 0x45, 0x46}},
      {"broadwell", {0x3d, 0x47, 0x4f, 0x56}},
      {"skylake", {0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6}},
      {"alderlake", {0x97, 0x9a, 0xb7, 0xba, 0xbf, 0xaa, 0xac}},
      {"skylake-avx512", {0x55}},
      {"icelake-client", {0x7d, 0x7e}},
      {"icelake-server", {0x6a, 0x6c}},
      {"tigerlake", {0x8c, 0x8d}},
      {"sapphirerapids", {0x8f}},
      {"emeraldrapids", {0xcf}},
      {"graniterapids", {0xad, 0xae}},
  };
  for (const auto& [name, models] : cores) {
    if (std::ranges::count(models, model) != 0) return name;
  }
  return {};
}

// A processor's cores all have one name, even if they are of two kinds.
const KnownCpu& host_cpu(int /*cpu*/) {
  const Isa isa = ts_cpu_supports(TS_ISA_AVX512) ? Isa::Avx512 : Isa::Avx2;
  unsigned signature = 0, b = 0, c = 0, d = 0;
  __get_cpuid(1, &signature, &b, &c, &d);
  const unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
  const unsigned model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
  std::string_view name;
  if (family == 0x06) name = intel_core_name(model);
  if (family == 0x17) name = model < 0x30 ? "znver1" : "znver2";
  if (family == 0x19) name = isa == Isa::Avx512 ? "znver4" : "znver3";
  if (family == 0x1a) name = "znver5";
  // A virtual machine may hide instructions that the core has.
  const KnownCpu* cpu = find_cpu(name);
  return cpu != nullptr && cpu->isa == isa ? *cpu : *find_cpu(isa == Isa::Avx512 ? "x86-64-v4" : "x86-64-v3");
}

#else

const KnownCpu& host_cpu(int cpu) { return *find_cpu(arm_core_name(cpu)); }

#endif

[[noreturn]] void refuse_target(std::string_view text) {
  std::string known;
  for (const auto& [isa, label] :
       {std::pair(Isa::Avx2, "x86_64-linux-gnu with AVX2"), std::pair(Isa::Avx512, "x86_64-linux-gnu with AVX-512"),
        std::pair(Isa::Neon, "aarch64-linux-gnu")}) {
    std::vector<std::string_view> names;
    for (const KnownCpu& cpu : kKnownCpus) {
      if (cpu.isa == isa) names.push_back(cpu.name);
    }
    known += fmt::format("\n  {}: {}", label, fmt::join(names, ", "));
  }
  throw UserError(fmt::format("unknown target '{}'; give native, CPU or TRIPLE:CPU, with one of these:{}", text, known),
                  UserError::Kind::Usage);
}

// Whether a Linux triple is for AArch64. The vendor field is optional, and means nothing to us.
std::optional<bool> triple_is_arm(std::string_view triple) {
  if (triple.find("-linux") == std::string_view::npos) return std::nullopt;
  if (triple.starts_with("aarch64-") || triple.starts_with("arm64-")) return true;
  if (triple.starts_with("x86_64-")) return false;
  return std::nullopt;
}

Target parse_cpu(std::string_view text) {
  if (text == "native") return host_target();
  const size_t colon = text.find(':');
  const std::optional<bool> arm = triple_is_arm(text.substr(0, colon));
  if (colon != std::string_view::npos && !arm) refuse_target(text);

  std::string_view name = text;
  if (arm) name = colon == std::string_view::npos ? "generic" : text.substr(colon + 1);
  if (arm == false && name == "generic") name = "x86-64-v3";
  const KnownCpu* cpu = find_cpu(name);
  if (cpu == nullptr || (arm && *arm != (cpu->isa == Isa::Neon))) refuse_target(text);
  return cpu == &host_cpu(0) && ts_cpu_supports(static_cast<ts_isa>(cpu->isa)) ? host_target() : target_of(*cpu);
}

}  // namespace

double Target::l3_bytes_per_cycle() const {
  const KnownCpu* known = find_cpu(cpu);
  return known != nullptr && known->mesh ? 5 : 16;
}

Target host_target() {
  const int fastest = fastest_cpu(allowed_cpus());
  Target target = target_of(host_cpu(fastest));
  target.cpu = host_cpu(0).name;  // stored trials are found by the name, so it does not follow the mask
  read_cache_sizes(target, fastest);
  if (host_can_run(target)) target.features = CpuFeatures{ts_cpu_features()} & possible_features(target.isa);
  return target;
}

Target parse_target(std::string_view text) {
  const std::string_view cpu = text.substr(0, text.find('+'));
  Target target = parse_cpu(cpu);
  change_features(target, text.substr(cpu.size()));
  return target;
}

bool host_can_run(const Target& target) { return ts_cpu_supports(static_cast<ts_isa>(target.isa)); }

}  // namespace tilesmith
