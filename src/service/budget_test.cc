#include "service/budget.h"

#include "testing/warehouse.h"

namespace meltrun::service {
namespace {

using namespace std::chrono_literals;

// A pipeline with two tables, whose commits have a fixed price and come as its budget says.
class BudgetedPipeline {
 public:
  BudgetedPipeline(double budget_usd, double commit_usd, double fixed_usd_per_month)
      : commit_usd_(commit_usd),
        fixed_usd_(fixed_usd_per_month),
        budget_({.name = "shop",
                 .options = {.freshness = 1s, .readers = readers_},
                 .budget_usd = budget_usd,
                 .freshness_max = 1h},
                clock_,
                {[this] { return spending_; }, [](const catalog::TableName&, Millis) {},
                 [this](const std::string& text) { log += text + "\n"; }}) {}

  // Runs some rounds, and returns what the last would cost if it were repeated for a month.
  double Run(bool has_reader, bool commits_together = false) {
    double usd_per_month = 0;
    for (int round = 0; round < 60; ++round) {
      const auto [of_read, of_unread] = pace();
      clock_.Sleep(of_unread);
      if (has_reader) readers_->NoteRead({"shop", "read"}, 0);
      const double months = static_cast<double>(of_unread.count()) / cost::kMonthMs;
      const double read_usd = commit_usd_ * (has_reader ? std::chrono::duration<double>(of_unread) / of_read : 1);
      spending_.of_table[{"shop", "read"}] += read_usd;
      spending_.of_table[{"shop", "unread"}] += commit_usd_;
      spending_.other += fixed_usd_ * months;
      usd_per_month = fixed_usd_ + (read_usd + commit_usd_) / months;
      budget_.NoteRound(commits_together);
    }
    return usd_per_month;
  }

  ingest::Pace pace() const { return budget_.pace(); }

  std::string log;

 private:
  double commit_usd_;
  double fixed_usd_;
  test::ManualClock clock_;
  std::shared_ptr<ingest::TailPublisher> readers_ = std::make_shared<ingest::TailPublisher>(clock_, ingest::Promises());
  Budget::Spending spending_;
  Budget budget_;
};

constexpr double kCommitUsd = 25e-6;  // A commit each second costs $65.70 a month.

TEST(Budgets, SlowUnreadTablesFirst) {
  BudgetedPipeline pipeline(100, kCommitUsd, 2);
  EXPECT_NEAR(pipeline.Run(/*has_reader=*/true), 100, 0.1);
  EXPECT_EQ(pipeline.pace().of_read, 1s);
  EXPECT_GT(pipeline.pace().of_unread, 2s);
  EXPECT_THAT(pipeline.log, testing::HasSubstr("in tables that nobody reads, to stay within its budget of $100.00"));
}

TEST(Budgets, GiveTablesThatCommitTogetherOnePace) {
  BudgetedPipeline pipeline(100, kCommitUsd, 2);
  EXPECT_NEAR(pipeline.Run(/*has_reader=*/true, /*commits_together=*/true), 100, 0.1);
  EXPECT_EQ(pipeline.pace().of_read, pipeline.pace().of_unread);
}

TEST(Budgets, ThatFixedCostsExceedEndAtTheLongestFreshness) {
  BudgetedPipeline pipeline(1, kCommitUsd, 2);
  pipeline.Run(/*has_reader=*/false);
  EXPECT_EQ(pipeline.pace(), (ingest::Pace{1h, 1h}));
  EXPECT_THAT(pipeline.log,
              testing::HasSubstr("cannot be met: pipeline shop commits every 1h and is expected to cost $2.04"));
}

TEST(Budgets, AreSpentAndNotExceeded) {
  test::Dice dice(22);
  for (int run = 0; run < 200; ++run) {
    const auto budget_usd = static_cast<double>(3 + dice.Below(200));
    BudgetedPipeline pipeline(budget_usd, kCommitUsd, static_cast<double>(dice.Below(3)));
    const double usd = pipeline.Run(/*has_reader=*/dice.Below(2) == 0);
    EXPECT_LE(usd, budget_usd * 1.001);
    EXPECT_TRUE(usd > 0.99 * budget_usd || pipeline.pace() == (ingest::Pace{1s, 1s})) << usd << " of " << budget_usd;
  }
}

}  // namespace
}  // namespace meltrun::service
