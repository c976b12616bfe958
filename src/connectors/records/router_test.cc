#include <gmock/gmock.h>

#include "connectors/records/record_feed.h"
#include "testing/log.h"
#include "testing/warehouse.h"

namespace meltrun::ingest {
namespace {

using test::Warehouse;

TEST(Router, ACrashBetweenAnyTwoCommitsLosesAndRepeatsNothing) {
  for (int seed = 0; seed < test::SeedCount(8); ++seed) {
    SCOPED_TRACE(seed);
    test::Dice dice(seed);
    Warehouse warehouse;
    const table::Environment& environment = warehouse.environment;
    std::vector<RecordRoute> routes;
    for (const char* table : {"by.{table}", "fixed.all", "fixed.rare"})
      routes.emplace_back(test::RouteTo(table, warehouse.clock, routes.size())).decode.transforms.select = {"id",
                                                                                                            "value"};
    routes.back().headers = {{"kind", "rare"}};
    test::Log::Topic topic;
    std::map<std::string, Warehouse::Rows> expected;
    std::optional<int64_t> commits_left;
    std::mutex mutex;
    const auto run = [&] {
      test::Ingest(environment, routes, std::make_shared<test::Log>(topic, dice), {.commit_rows = 4 + dice.Below(20)},
                   [&](Properties&, bool) {
                     const std::scoped_lock lock(mutex);
                     if (commits_left && --*commits_left < 0) throw Error("crash");
                   });
    };

    for (int64_t number = 0; number < 120; ++number) {
      const int64_t table = dice.Below(2 + number / 15);
      topic.partitions.at(dice.Below(2))
          .emplace_back(fmt::format(R"({{"id": {}, "value": 0, "__op": "c", "__table": "t{}"}})", number, table),
                        number % 23 == 22 ? "rare" : "usual");
      for (const std::string& name : {fmt::format("by.t{}", table), std::string("fixed.all"),
                                      std::string(number % 23 == 22 ? "fixed.rare" : "")}) {
        if (!name.empty()) expected[name].emplace(number, 0);
      }
      if (number % 10 != 9) continue;
      commits_left = dice.Below(12);
      try {
        run();
      } catch (const Error& error) {
        ASSERT_STREQ(error.what(), "crash");
      }
    }
    commits_left.reset();
    run();
    for (const auto& [name, rows] : expected) {
      warehouse.name = catalog::TableName::Parse(name);
      EXPECT_EQ(warehouse.Read(), rows) << name;
    }
  }
}

TEST(Router, AcknowledgesNoMoreThanItsSlowestTableHas) {
  test::Dice dice(0);
  Warehouse warehouse;
  std::vector routes = {test::RouteTo("fixed.all", warehouse.clock), test::RouteTo("fixed.rare", warehouse.clock, 1)};
  routes.back().headers = {{"kind", "rare"}};
  test::Log::Topic topic;
  for (int number = 0; number < 6; ++number) {
    topic.partitions[0].emplace_back(fmt::format(R"({{"id": {}, "value": 0, "__op": "c"}})", number),
                                     number == 0 ? "rare" : "usual");
  }
  const auto stored = [&](const char* name) -> int64_t {
    warehouse.name = catalog::TableName::Parse(name);
    return StoredPositions(warehouse.Load()).at(topic.StreamOf(0)).at("offset");
  };

  const auto log = std::make_shared<test::Log>(topic, dice);
  bool has_lagged = false;
  log->on_acknowledge = [&](int partition, int64_t offset) {
    if (partition != 0) return;
    EXPECT_LE(offset, stored("fixed.rare"));
    has_lagged |= stored("fixed.rare") < stored("fixed.all");
  };
  test::Ingest(warehouse.environment, routes, log, {.commit_rows = 1});
  EXPECT_TRUE(has_lagged);
}

}  // namespace
}  // namespace meltrun::ingest
