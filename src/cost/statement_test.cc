#include "cost/statement.h"

#include <gmock/gmock.h>

#include <random>

#include "base/units.h"
#include "cost/advice.h"

namespace meltrun::cost {
namespace {

using enum Counter;
using testing::DoubleNear;

LedgerEntry Used(int64_t hour, Account account, std::initializer_list<std::pair<Counter, int64_t>> counts) {
  LedgerEntry entry{hour * kHourMs, (hour + 1) * kHourMs, std::move(account)};
  for (const auto& [counter, amount] : counts) entry.usage[counter] = amount;
  return entry;
}

LedgerEntry Kept(int64_t hour, const std::string& table, const table::Footprint& footprint) {
  LedgerEntry entry = Used(hour, {kStorage, "", table}, {});
  entry.footprint = footprint;
  return entry;
}

TEST(Statement, PricesEachDimensionAndProjectsAMonth) {
  const Prices prices{"", 1, 0.5, 73, 0, 4, 0, 2, 0, 0, 3};
  const std::vector entries = {Used(0, {Account::kPipeline, "p", "t"},
                                    {{kCpuNs, 1800'000'000'000},
                                     {kMemoryKibSeconds, 3600 * kMiB},
                                     {kPutRequests, 1000},
                                     {kGetRequests, 1500},
                                     {kStateGetRequests, 500},
                                     {kCrossZoneBytes, kGiB}}),
                               Kept(0, "t", {.data_bytes = 10 * kGiB}), Used(1, {Account::kPipeline, "p", "t"}, {})};
  const Item item = Statement::Of(entries, prices).of_kind.at(Account::kPipeline).at("p");
  EXPECT_THAT(item.bill, testing::FieldsAre(1, 1 + 2, 3, 4 + 2));
  EXPECT_EQ(item.per_month.total(), 11 * 365 + 730);
}

TEST(Statement, TakesAShortCommandToBeRunHourly) {
  for (const auto& [follows, periods] : {std::pair(false, 730), std::pair(true, 730 * 3600)}) {
    const std::vector<LedgerEntry> entries = {{0, 1000, {Account::kPipeline, "p"}, "", {follows}}};
    EXPECT_EQ(Statement::Of(entries, {}).of_kind.at(Account::kPipeline).at("p").periods_per_month, periods);
  }
}

TEST(Statement, DoesNotProjectACommandAtTheRateOfAFollower) {
  std::vector<LedgerEntry> entries = {{0, 1000, {Account::kOptimizer, "default", "t"}},
                                      {1000, 4000, {Account::kPipeline, "p", "u"}, "", {true}}};
  entries[0].usage[kPutRequests] = 1000;
  const Statement statement = Statement::Of(entries, {}, 5000);
  EXPECT_DOUBLE_EQ(statement.tables.at("t").per_month.total(), 730 * Prices().put_thousand);
  EXPECT_DOUBLE_EQ(statement.total.per_month.total(), 730 * Prices().put_thousand);
}

TEST(Statement, ChargesForBytesThatNoCommitOfThePeriodHasTouched) {
  const std::vector entries = {Kept(0, "t", {.data_bytes = kGiB}), Kept(1, "t", {.data_bytes = 1024 * kGiB}),
                               Kept(2, "gone", {.data_bytes = kGiB}), Kept(3, "gone", {})};
  const Statement statement = Statement::Of(EntriesFrom(entries, 1000 * kHourMs), {}, 1365 * kHourMs);
  EXPECT_EQ(statement.tables.size(), 1);
  EXPECT_DOUBLE_EQ(statement.total.per_month.state, 1024 * 0.023);
  EXPECT_DOUBLE_EQ(statement.total.bill.state, 512 * 0.023);
}

TEST(Statement, HasTheSameMoneyInEveryView) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    const auto some = [&] { return static_cast<int64_t>(random() % 1'000'000'000); };
    std::vector<LedgerEntry> entries;
    for (int64_t hour = 0; hour < 20; ++hour) {
      const Account account{std::array{Account::kPipeline, Account::kOptimizer, Account::kQuery}[random() % 3],
                            std::to_string(random() % 3), std::to_string(random() % 4)};
      entries.push_back(Used(hour, account, {{kPutRequests, some()}, {kRowsAdded, some()}}));
      entries.push_back(Used(hour, {account.kind, account.name}, {{kGetRequests, some()}}));
      entries.back().settings.follows = random() % 2 == 0;
      entries.push_back(Kept(hour, std::to_string(random() % 5), {.data_bytes = some() * 1000}));
    }
    const Statement statement = Statement::Of(entries, {});
    const auto sum = [](const Statement::Items& items) {
      double usd = 0;
      for (const Item& item : items | std::views::values) usd += item.bill.total() + item.per_month.total();
      return usd;
    };
    EXPECT_THAT(sum(statement.tables), DoubleNear(sum({{"", statement.total}}), 1e-3)) << seed;
    EXPECT_THAT(sum(statement.owners), DoubleNear(sum(statement.of_kind.at(Account::kPipeline)), 1e-3)) << seed;
  }
}

TEST(Advise, CallsAProcessIdleOnlyIfAllItsPipelinesAreAndOnlyForAWeek) {
  std::vector entries = {Used(0, {Account::kPipeline, "quiet"}, {}),
                         Used(0, {Account::kPipeline, "busy"}, {{kCpuNs, 1800'000'000'000}})};
  for (LedgerEntry& entry : entries) {
    entry.settings = {.follows = true, .freshness_ms = 1000, .process = "busy"};
    entry.running_ms = kHourMs;
  }
  EXPECT_EQ(Advise(entries, {}).size(), 0);
  entries[0].settings.process = "quiet";
  EXPECT_EQ(Advise(entries, {}).size(), 1);
  EXPECT_EQ(Advise(entries, {}, 8 * kDayMs).size(), 0);
}

TEST(Advise, FindsAKeyIndexThatFindsNothing) {
  for (const auto& [index_bytes, replaced, count] :
       {std::tuple(kGiB, 10, 1U), std::tuple(kGiB, 50'000, 0U), std::tuple(kMiB, 10, 0U)}) {
    const std::vector entries = {
        Used(0, {Account::kPipeline, "p", "t"}, {{kRowsAdded, 1'000'000}, {kRowsReplaced, replaced}}),
        Kept(0, "t", {.data_bytes = kGiB, .key_index_bytes = index_bytes})};
    const std::vector<Advice> advice = Advise(entries, {});
    ASSERT_EQ(advice.size(), count);
    for (const Advice& one : advice) EXPECT_THAT(one.usd_per_month, DoubleNear(Prices().disk_gib_month, 1e-9));
  }
}

}  // namespace
}  // namespace meltrun::cost
