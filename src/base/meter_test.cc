#include "base/meter.h"

#include <gmock/gmock.h>

#include <random>

#include "base/thread_pool.h"

namespace meltrun {
namespace {

void SpinForNs(int64_t ns) {
  for (const int64_t end_ns = ThreadCpuNs() + ns; ThreadCpuNs() < end_ns;) continue;
}

TEST(Meter, LosesAndMisplacesNoCountWhileItIsDrained) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::map<Account, int64_t> expected;
  std::map<Account, int64_t> drained;
  const auto drain = [&] {
    for (const auto& [account, usage] : DrainMeters()) {
      if (account.name.starts_with("drawn")) drained[account] += usage[Counter::kRecords];
    }
  };
  {
    ThreadPool pool(3);
    std::vector<std::future<void>> tasks;
    for (int i = 0; i < 2000; ++i) {
      const Account account{Account::kPipeline, "drawn " + std::to_string(random() % 7)};
      const Charging charging(account);
      expected[account] += 4;
      tasks.push_back(pool.Submit([&] { pool.ForEach(4, [](size_t) { Count(Counter::kRecords); }); }));
      if (random() % 20 == 0) drain();
    }
    for (auto& task : tasks) task.get();
  }
  drain();
  EXPECT_EQ(drained, expected);
}

TEST(Meter, SharesOutTheTimeOfThreadsThatHaveNoAccount) {
  const Account light{Account::kPipeline, "light"};
  const Account heavy{Account::kPipeline, "heavy"};
  DrainMeters();
  for (const auto& [account, ms] : {std::pair(light, 10), std::pair(heavy, 30)}) {
    const Charging charging(account);
    SpinForNs(ms * int64_t{1'000'000});
  }
  std::thread(SpinForNs, 40'000'000).join();
  const std::map<Account, Usage> used = DrainMeters();
  EXPECT_GT(used.at(light)[Counter::kCpuNs], 15'000'000);
  EXPECT_GT(used.at(heavy)[Counter::kCpuNs], 50'000'000);
}

TEST(Meter, CountsNoTimeAgainWhenItsThreadGetsAnAccount) {
  const Account late{Account::kPipeline, "late"};
  CurrentMeter();
  std::thread([&] {
    SpinForNs(40'000'000);
    DrainMeters();
    const Charging charging(late);
  }).join();
  int64_t ns = 0;
  for (const auto& [account, usage] : DrainMeters()) ns += usage[Counter::kCpuNs];
  EXPECT_LT(ns, 20'000'000);
}

}  // namespace
}  // namespace meltrun
