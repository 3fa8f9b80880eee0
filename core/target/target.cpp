#include "target/target.h"

#include <fmt/ranges.h>
#include <sched.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <fstream>
#include <optional>
#include <vector>

#include "base/error.h"
#include "runtime/cpu.h"
#include "runtime/pool.h"

namespace tilesmith {
namespace {

static_assert(static_cast<int>(Isa::Avx2) == TS_ISA_AVX2 && static_cast<int>(Isa::Avx512) == TS_ISA_AVX512 &&
              static_cast<int>(Isa::Neon) == TS_ISA_NEON);

struct KnownCpu {
  std::string_view name;
  Isa isa;
  int64_t l1_kib, l2_kib, l3_mib;  // typical; a machine that we run on reports its own
  bool mesh = false;  // the third level is spread over a mesh, and gives one core little more than memory does
};

// The first of each instruction set stands for any core that has it.
constexpr KnownCpu kKnownCpus[] = {
    {"x86-64-v3", Isa::Avx2, 32, 512, 8},
    {"haswell", Isa::Avx2, 32, 256, 8},
    {"broadwell", Isa::Avx2, 32, 256, 8},
    {"skylake", Isa::Avx2, 32, 256, 8},
    {"alderlake", Isa::Avx2, 48, 1280, 24},
    {"znver1", Isa::Avx2, 32, 512, 8},
    {"znver2", Isa::Avx2, 32, 512, 16},
    {"znver3", Isa::Avx2, 32, 512, 32},
    {"x86-64-v4", Isa::Avx512, 32, 1024, 16, true},
    {"skylake-avx512", Isa::Avx512, 32, 1024, 32, true},
    {"cascadelake", Isa::Avx512, 32, 1024, 32, true},
    {"icelake-client", Isa::Avx512, 48, 512, 8},
    {"icelake-server", Isa::Avx512, 48, 1280, 48, true},
    {"tigerlake", Isa::Avx512, 48, 1280, 12},
    {"sapphirerapids", Isa::Avx512, 48, 2048, 64, true},
    {"emeraldrapids", Isa::Avx512, 48, 2048, 128, true},
    {"graniterapids", Isa::Avx512, 48, 2048, 128, true},
    {"znver4", Isa::Avx512, 32, 1024, 32},
    {"znver5", Isa::Avx512, 48, 1024, 32},
    {"generic", Isa::Neon, 32, 512, 2},
    {"cortex-a53", Isa::Neon, 32, 512, 1},
    {"cortex-a55", Isa::Neon, 32, 128, 2},
    {"cortex-a57", Isa::Neon, 32, 1024, 2},
    {"cortex-a72", Isa::Neon, 32, 1024, 1},
    {"cortex-a76", Isa::Neon, 64, 512, 2},
    {"cortex-a78", Isa::Neon, 64, 256, 2},
    {"neoverse-n1", Isa::Neon, 64, 1024, 32, true},
    {"neoverse-n2", Isa::Neon, 64, 1024, 32, true},
    {"neoverse-v1", Isa::Neon, 64, 1024, 32, true},
    {"neoverse-v2", Isa::Neon, 64, 2048, 32, true},
    {"apple-m1", Isa::Neon, 128, 3072, 12},
};

const KnownCpu* find_cpu(std::string_view name) {
  const auto* found =
      std::find_if(std::begin(kKnownCpus), std::end(kKnownCpus), [&](const KnownCpu& cpu) { return cpu.name == name; });
  return found == std::end(kKnownCpus) ? nullptr : found;
}

int affinity_count() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::min<int>(CPU_COUNT(&cores), TS_MAX_THREADS) : 1;
}

Target target_of(const KnownCpu& cpu) {
  return {cpu.isa, std::string(cpu.name), cpu.l1_kib << 10, cpu.l2_kib << 10, cpu.l3_mib << 20, affinity_count()};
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

const KnownCpu& host_cpu() {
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

const KnownCpu& host_cpu() {
  constexpr std::pair<uint64_t, std::string_view> kArmParts[] = {
      {0xd03, "cortex-a53"},  {0xd05, "cortex-a55"},  {0xd07, "cortex-a57"},  {0xd08, "cortex-a72"},
      {0xd0b, "cortex-a76"},  {0xd41, "cortex-a78"},  {0xd42, "cortex-a78"},  {0xd0c, "neoverse-n1"},
      {0xd49, "neoverse-n2"}, {0xd40, "neoverse-v1"}, {0xd4f, "neoverse-v2"},
  };
  constexpr uint64_t kArmLimited = 0x41;
  uint64_t identity = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1") >> std::hex >> identity;
  for (const auto& [part, name] : kArmParts) {
    if ((identity >> 24 & 0xff) == kArmLimited && (identity >> 4 & 0xfff) == part) return *find_cpu(name);
  }
  return *find_cpu("generic");
}

#endif

void read_cache_sizes(Target& target) {
  for (int index = 0;; ++index) {
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/", index);
    int level = 0;
    int64_t kib = 0;
    std::string type;
    std::ifstream(folder + "level") >> level;
    std::ifstream(folder + "size") >> kib;
    std::ifstream(folder + "type") >> type;
    if (level == 0) return;
    if (kib <= 0 || level > 3 || type == "Instruction") continue;
    (level == 1 ? target.l1_bytes : level == 2 ? target.l2_bytes : target.l3_bytes) = kib << 10;
  }
}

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

}  // namespace

double Target::l3_bytes_per_cycle() const {
  const KnownCpu* known = find_cpu(cpu);
  return known != nullptr && known->mesh ? 5 : 16;
}

Target host_target() {
  Target target = target_of(host_cpu());
  read_cache_sizes(target);
  return target;
}

Target parse_target(std::string_view text) {
  if (text == "native") return host_target();
  const size_t colon = text.find(':');
  const std::optional<bool> arm = triple_is_arm(text.substr(0, colon));
  if (colon != std::string_view::npos && !arm) refuse_target(text);

  std::string_view name = text;
  if (arm) name = colon == std::string_view::npos ? "generic" : text.substr(colon + 1);
  if (arm == false && name == "generic") name = "x86-64-v3";
  const KnownCpu* cpu = find_cpu(name);
  if (cpu == nullptr || (arm && *arm != (cpu->isa == Isa::Neon))) refuse_target(text);
  return cpu == &host_cpu() ? host_target() : target_of(*cpu);
}

bool host_can_run(const Target& target) { return ts_cpu_supports(static_cast<ts_isa>(target.isa)); }

}  // namespace tilesmith
