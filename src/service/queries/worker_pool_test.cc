#include "service/queries/worker_pool.h"

#include <gmock/gmock.h>

#include "testing/support.h"

namespace meltrun::service {
namespace {

TEST(WorkerPool, LendsEachWorkerToOneClientAtATimeAndKeepsToItsSize) {
  WorkerPool pool({.command = {"/bin/sleep", "600"}, .spill_folder = testing::TempDir(), .size = 3});
  std::mutex mutex;
  std::set<WorkerProcess*> lent;
  std::set<WorkerProcess*> seen;
  const auto borrow = [&](int client) {
    test::Dice dice(test::FirstSeed() + client);
    WorkerPtr held;
    for (int round = 0; round < test::SeedCount(200); ++round) {
      const WorkerPtr worker = pool.Acquire(std::to_string(client % 3), held, [] {});
      EXPECT_TRUE(!held || worker == held);
      for (const bool takes : {true, false}) {
        std::this_thread::yield();
        const std::scoped_lock lock(mutex);
        EXPECT_TRUE(takes ? lent.insert(worker.get()).second : lent.erase(worker.get()) == 1);
        seen.insert(worker.get());
      }
      pool.Release(worker);
      held = dice.Below(2) == 0 ? worker : nullptr;
    }
  };
  {
    std::vector<std::jthread> clients;
    for (int client = 0; client < 8; ++client) clients.emplace_back(borrow, client);
  }
  EXPECT_EQ(seen.size(), 3);
}

}  // namespace
}  // namespace meltrun::service
