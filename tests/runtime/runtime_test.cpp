#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <ctime>
#include <memory>
#include <thread>
#include <vector>

#include "runtime/pages.h"
#include "runtime/plan.h"
#include "runtime/pool.h"

namespace {

using namespace std::chrono_literals;

class Pool {
 public:
  explicit Pool(int threads) : pool_(ts_pool_create(threads), ts_pool_destroy), numbers_(threads) {
    for (int thread = 0; thread < threads; ++thread) {
      numbers_[thread] = thread;
      locals_.push_back(&numbers_[thread]);
    }
  }

  // Runs a step for each count. `work` gets the step, the item and the thread.
  template <typename Work>
  void run(const std::vector<int64_t>& counts, Work work, int keeping_step = -1) {
    std::vector<std::pair<Work*, int>> contexts(counts.size());
    std::vector<ts_step> steps;
    const ts_phase_function function = [](void* const*, void* scratch, void* local, int64_t begin, int64_t end) {
      const auto [own_work, step] = *static_cast<std::pair<Work*, int>*>(scratch);
      for (int64_t item = begin; item < end; ++item) (*own_work)(step, item, *static_cast<int*>(local));
    };
    for (int step = 0; step < std::ssize(counts); ++step) {
      contexts[step] = {&work, step};
      steps.push_back({{function, counts[step]}, nullptr, &contexts[step], step == keeping_step});
    }
    ts_pool_run(pool_.get(), steps.data(), std::ssize(steps), locals_.data(), nullptr);
  }

 private:
  std::unique_ptr<ts_pool, void (*)(ts_pool*)> pool_;
  std::vector<int> numbers_;
  std::vector<void*> locals_;
};

TEST(Pool, DoesEachItemOnceAndEachStepAfterTheLast) {
  std::vector<int64_t> counts;
  for (int64_t count = 0; count < 70; ++count) counts.push_back(count);
  counts.push_back(1009);
  for (const int threads : {1, 2, 3, 7}) {
    Pool pool(threads);
    for (int repeat = 0; repeat < 5; ++repeat) {
      std::vector<std::vector<int>> visits;
      for (const int64_t count : counts) visits.emplace_back(count);
      std::atomic<int> early = 0;
      pool.run(counts, [&](int step, int64_t item, int) {
        ++visits[step][item];
        if (step > 1 && visits[step - 1][(item * 7 + 3) % counts[step - 1]] != 1) ++early;
      });
      EXPECT_EQ(early, 0);
      for (const std::vector<int>& step : visits) ASSERT_EQ(std::ranges::count(step, 1), std::ssize(step));
    }
  }
}

TEST(Pool, OthersTakeOverMostOfAStalledThreadsShare) {
  constexpr int kItems = 640;
  Pool pool(2);
  std::atomic<int> by_helper = 0;
  pool.run({kItems}, [&](int, int64_t, int thread) {
    if (thread == 1) ++by_helper;
    for (int waited = 0; thread == 0 && by_helper < kItems * 3 / 4 && waited < 30; ++waited) {
      std::this_thread::sleep_for(waited < 20 ? 1ms : 20ms);
    }
  });
  EXPECT_GE(by_helper, kItems * 3 / 4);
}

TEST(Pool, AStepOfOneItemStaysOnTheCaller) {
  Pool pool(3);
  pool.run(std::vector<int64_t>(100, 1), [](int, int64_t, int thread) { EXPECT_EQ(thread, 0); });
}

TEST(Pool, IdleThreadsSleepAndWakeAgain) {
  Pool pool(4);
  std::atomic<int> done = 0;
  pool.run({100}, [&](int, int64_t, int) { ++done; });
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(300ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 20);  // processor time, which load does not raise
  pool.run({100}, [&](int, int64_t, int) { ++done; });
  EXPECT_EQ(done, 200);
}

TEST(Pool, FlushesDenormalsUnlessAStepKeepsThemAndRestoresTheCallersMode) {
  const auto denormal = [] {
    volatile float tiny = 1e-30F;
    return tiny * 1e-10F;
  };
  Pool pool(2);
  std::fesetround(FE_UPWARD);
  pool.run({64}, [&](int, int64_t, int) { EXPECT_EQ(denormal(), 0); });
  for (const int keeping : {0, 1, 2}) {
    pool.run({64, 1, 64}, [&](int step, int64_t, int) { EXPECT_EQ(denormal() > 0, step == keeping); }, keeping);
  }
  EXPECT_GT(denormal(), 0);
  volatile float one = 1;
  EXPECT_GT(one + 1e-20F, 1);
  std::fesetround(FE_TONEAREST);
}

TEST(Pages, LargeOnesAreZeroedAndStartOnAHugePage) {
  const ts_pages pages = ts_map_pages(3 << 20);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(pages.data) % (2 << 20), 0U);
  EXPECT_GE(pages.bytes, 3 << 20);
  EXPECT_EQ(pages.data[pages.bytes - 1], 0);
  ts_unmap_pages(pages);
  EXPECT_EQ(ts_map_pages(int64_t{1} << 60).data, nullptr);
}

TEST(Pages, AReservationBeyondTheMachinesMemoryCostsOnlyThePagesThatAreTouched) {
  const ts_pages pages = ts_reserve_pages(int64_t{1} << 39, true);
  if (pages.data == nullptr) GTEST_SKIP() << "this system does not overcommit, or has few addresses";
  constexpr int64_t kStretch = 8 << 20;
  char* last = pages.data + pages.bytes - kStretch;
  last[kStretch / 2] = 1;
  std::vector<unsigned char> resident(kStretch / sysconf(_SC_PAGESIZE));
  ASSERT_EQ(mincore(last, kStretch, resident.data()), 0);
  EXPECT_EQ(std::ranges::count(resident, 1), 1);
  ts_unmap_pages(pages);
}

TEST(Checksum, AddsUpOverPiecesAndNoticesEveryBit) {
  std::vector<char> bytes(45);
  for (size_t position = 0; position < bytes.size(); ++position) bytes[position] = static_cast<char>(position * 37);
  const uint64_t whole = ts_checksum_piece(bytes.data(), 0, 45);
  EXPECT_EQ(ts_checksum_piece(bytes.data(), 0, 16) + ts_checksum_piece(&bytes[16], 16, 29), whole);
  for (int bit = 0; bit < 45 * 8; ++bit) {
    std::vector<char> changed = bytes;
    changed[bit / 8] = static_cast<char>(changed[bit / 8] ^ 1 << bit % 8);
    EXPECT_NE(ts_checksum_piece(changed.data(), 0, 45), whole);
  }
}

}  // namespace
