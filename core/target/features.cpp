#include "target/features.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/error.h"
#include "runtime/cpu.h"

namespace tilesmith {
namespace {

using enum CpuFeature;

struct NamedFeature {
  CpuFeature feature;
  uint64_t runtime_bit;
  std::string_view name;  // records hold these, so they never change
};

constexpr NamedFeature kFeatures[] = {
    {F16c, TS_FEATURE_F16C, "f16c"},
    {AvxVnni, TS_FEATURE_AVX_VNNI, "avxvnni"},
    {Avx512Vnni, TS_FEATURE_AVX512_VNNI, "avx512vnni"},
    {Avx512Bf16, TS_FEATURE_AVX512_BF16, "avx512bf16"},
    {Avx512Fp16, TS_FEATURE_AVX512_FP16, "avx512fp16"},
    {ArmDotProduct, TS_FEATURE_ARM_DOT_PRODUCT, "dotprod"},
    {ArmFp16, TS_FEATURE_ARM_FP16, "fullfp16"},
    {ArmBf16, TS_FEATURE_ARM_BF16, "bf16"},
    {ArmI8mm, TS_FEATURE_ARM_I8MM, "i8mm"},
};

static_assert(std::ranges::all_of(kFeatures, [](const NamedFeature& one) {
  return CpuFeatures::of({one.feature}).bits == one.runtime_bit;
}));

}  // namespace

std::vector<std::string> CpuFeatures::names() const {
  std::vector<std::string> names;
  for (const NamedFeature& one : kFeatures) {
    if (has(one.feature)) names.emplace_back(one.name);
  }
  return names;
}

std::string Target::name(CpuFeatures used) const {
  std::string text = name();
  for (const std::string& feature : used.names()) text += "+" + feature;
  return text;
}

CpuFeatures possible_features(Isa isa) {
  if (isa == Isa::Neon) return CpuFeatures::of({ArmDotProduct, ArmFp16, ArmBf16, ArmI8mm});
  if (isa == Isa::Avx2) return CpuFeatures::of({F16c, AvxVnni});
  return CpuFeatures::of({F16c, AvxVnni, Avx512Vnni, Avx512Bf16, Avx512Fp16});
}

void change_features(Target& target, std::string_view changes) {
  const CpuFeatures optional = possible_features(target.isa).without(CpuFeatures::of({F16c}));
  while (!changes.empty()) {
    const std::string_view change = changes.substr(0, changes.find('+', 1));
    changes.remove_prefix(change.size());
    const bool removes = change.starts_with("+no");
    const auto* named = std::ranges::find(kFeatures, change.substr(removes ? 3 : 1), &NamedFeature::name);
    if (named == std::end(kFeatures) || !(removes ? optional : possible_features(target.isa)).has(named->feature)) {
      throw UserError(fmt::format("{} cannot take '{}'; give +FEATURE or +noFEATURE, with one of these: {}",
                                  target.name(), change, fmt::join(optional.names(), ", ")),
                      UserError::Kind::Usage);
    }
    const CpuFeatures changed = CpuFeatures::of({named->feature});
    target.features = removes ? target.features.without(changed) : target.features | changed;
  }
}

}  // namespace tilesmith
