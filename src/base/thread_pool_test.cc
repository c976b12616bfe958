#include "base/thread_pool.h"

#include "testing/support.h"

namespace meltrun {
namespace {

TEST(ThreadPool, LoopsNestWithoutStalling) {
  ThreadPool pool(2);
  std::atomic<size_t> sum = 0;
  pool.ForEach(10, [&](size_t outer) { pool.ForEach(10, [&](size_t inner) { sum += outer * 10 + inner; }); });
  EXPECT_EQ(sum, 4950);
}

TEST(ThreadPool, AFailureWaitsForTheOtherCalls) {
  ThreadPool pool(4);
  std::atomic<int> running = 0;
  const auto work = [&](size_t index) {
    if (index == 3) throw Error("third");
    ++running;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    --running;
  };
  EXPECT_THAT([&] { pool.ForEach(100, work); }, test::FailsWith("third"));
  EXPECT_EQ(running, 0);
}

}  // namespace
}  // namespace meltrun
