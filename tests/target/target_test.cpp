#include "target/target.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>

#include <fstream>
#include <iterator>
#include <set>
#include <string>
#include <thread>
#include <utility>

#include "base/error.h"

namespace tilesmith {
namespace {

TEST(Target, ACpuImpliesItsTripleAndItsVectors) {
  EXPECT_EQ(parse_target("haswell").name(), "x86_64-linux-gnu:haswell");
  EXPECT_EQ(parse_target("haswell").lanes(), 8);
  EXPECT_EQ(parse_target("x86_64-pc-linux-gnu:znver4").lanes(), 16);
  EXPECT_EQ(parse_target("cortex-a72").name(), "aarch64-linux-gnu:cortex-a72");
  EXPECT_EQ(parse_target("aarch64-unknown-linux-gnu").lanes(), 4);
  EXPECT_EQ(parse_target("x86_64-linux-gnu:generic").cpu, "x86-64-v3");
}

TEST(Target, TheHostsNameReadsBackAndRunsHere) {
  EXPECT_EQ(parse_target(host_target().name()), parse_target("native"));
  EXPECT_TRUE(host_can_run(host_target()));
  EXPECT_NE(host_can_run(parse_target("haswell")), host_can_run(parse_target("cortex-a53")));
}

TEST(Target, FeaturesAreTabledAndCanBeChangedWithoutChangingTheName) {
  using ::testing::ElementsAre;
  EXPECT_THAT(parse_target("cortex-a72+dotprod").features.names(), ElementsAre("dotprod"));
  EXPECT_THAT(parse_target("neoverse-v2+nobf16+nofullfp16").features.names(), ElementsAre("dotprod", "i8mm"));
  const Target changed = parse_target("x86_64-linux-gnu:haswell+avxvnni");
  EXPECT_THAT(changed.features.names(), ElementsAre("f16c", "avxvnni"));
  EXPECT_EQ(changed.name(), "x86_64-linux-gnu:haswell");
  EXPECT_EQ(changed.name({}), changed.name());
  EXPECT_EQ(parse_target(changed.name(CpuFeatures::of({CpuFeature::AvxVnni}))), changed);
  for (const char* text : {"haswell+", "haswell+dotprod", "haswell+avx512vnni", "haswell+nof16c", "+avxvnni"}) {
    EXPECT_THROW(parse_target(text), UserError) << text;
  }
}

TEST(Target, TheHostsFeaturesAreThoseThatLinuxLists) {
  using enum CpuFeature;
  std::ifstream file("/proc/cpuinfo");
  const std::set<std::string> words{std::istream_iterator<std::string>(file), {}};
  // An old Linux has no flag for a new feature.
  const CpuFeatures features = host_target().features;
  for (const auto& [feature, flag] : {std::pair(F16c, "f16c"),
                                      {AvxVnni, "avx_vnni"},
                                      {Avx512Vnni, "avx512_vnni"},
                                      {Avx512Bf16, "avx512_bf16"},
                                      {Avx512Fp16, "avx512_fp16"},
                                      {ArmDotProduct, "asimddp"},
                                      {ArmFp16, "asimdhp"},
                                      {ArmBf16, "bf16"},
                                      {ArmI8mm, "i8mm"}}) {
    EXPECT_TRUE(features.has(feature) || !words.contains(flag)) << flag;
  }
  EXPECT_EQ(features.has(Avx512Vnni), words.contains("avx512_vnni"));
}

TEST(Target, ThreadsFollowTheAffinityMask) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(host_target().threads, 1);
  }).join();
}

TEST(Target, AnUnknownOneIsAUsageErrorThatListsTheKnown) {
  for (const char* text : {"", "pentium", "aarch64-linux-gnu:haswell", "x86_64-apple-darwin:haswell", "native:"}) {
    try {
      parse_target(text);
      ADD_FAILURE() << text;
    } catch (const UserError& error) {
      EXPECT_EQ(error.kind(), UserError::Kind::Usage);
      EXPECT_THAT(error.what(), ::testing::HasSubstr("neoverse-n1"));
    }
  }
}

}  // namespace
}  // namespace tilesmith
