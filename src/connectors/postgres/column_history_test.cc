#include "connectors/postgres/column_history.h"

#include "testing/support.h"

namespace meltrun::ingest::postgres {
namespace {

// Runs one random ALTER TABLE as the transaction `xid`. With `reuses_names`, it may take any name that is free, and
// all columns have one type.
void Alter(TableDefinition& table, int xid, bool reuses_names, test::Dice& dice) {
  std::string name = fmt::format("c{}", reuses_names ? dice.Below(5) : xid);
  if (table.ColumnNamed(name) != nullptr) name = fmt::format("new{}", xid);
  const auto column = table.columns.begin() + dice.Below(std::ssize(table.columns));
  const int64_t choice = dice.Below(3);
  if (choice == 0) {
    table.columns.push_back({.number = xid, .name = name, .type = reuses_names ? 0U : xid, .stamp = xid});
  } else if (choice == 1 || table.columns.size() == 1) {
    column->name = name;
    column->stamp = xid;
  } else {
    table.columns.erase(column);
  }
}

TEST(ColumnHistory, MatchesTheStreamsColumnsRightlyOrNotAtAll) {
  constexpr int kFirstXid = 10;
  for (int seed = 0; seed < 2000; ++seed) {
    SCOPED_TRACE(seed);
    test::Dice dice(seed);
    const bool reuses_names = seed % 2 == 0;
    std::vector<TableDefinition> versions(1);
    versions[0].columns = {{.number = 1, .name = "c1"}, {.number = 2, .name = "c2"}, {.number = 3, .name = "c3"}};
    ColumnHistory history;
    for (int step = 0; step < 6; ++step) {
      TableDefinition next = versions.back();
      Alter(next, kFirstXid + step, reuses_names, dice);
      history.Note(versions.back(), next, /*until=*/step + 1);
      versions.push_back(next);
    }
    // The transaction that commits at n has changed a row of version n.
    for (const auto& [number, version] : std::views::enumerate(versions)) {
      Relation relation{};
      std::vector<std::string> expected;
      for (const TableDefinition::Column& column : version.columns) {
        relation.columns.push_back({column.name, false, column.type});
        const TableDefinition::Column* present = versions.back().ColumnNumbered(column.number);
        expected.push_back(present == nullptr ? "" : present->name);
      }
      const Begin transaction{.commit_lsn = number, .xid = static_cast<uint32_t>(kFirstXid + number - 1)};
      const std::optional<Relation> matched = history.Match(relation, versions.back(), transaction);
      ASSERT_TRUE(matched || reuses_names);
      if (!matched) continue;
      ASSERT_EQ(std::vector(std::from_range, matched->columns | std::views::transform(&Relation::Column::name)),
                expected);
    }
  }
}

}  // namespace
}  // namespace meltrun::ingest::postgres
