#include "target/target.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>

#include <thread>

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
