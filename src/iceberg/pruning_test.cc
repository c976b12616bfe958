#include "iceberg/pruning.h"

#include "testing/support.h"

namespace meltrun::iceberg {
namespace {

TEST(Pruning, RulesOutWhatStatisticsExclude) {
  const Type row = test::RowOf("s string");
  Range range{.may_be_null = false, .may_be_nan = false, .lower = "bb", .upper = "bd"};
  const auto may_match = [&](const char* text) {
    return MayMatch(ParsePredicate(text, row), [&](int) { return range; });
  };
  for (const char* text :
       {"s < 'bb'", "s > 'bd'", "s IN ('a', 'c')", "s IS NULL", "s LIKE 'a%'", "s LIKE 'be%'", "s NOT LIKE 'b%'"}) {
    EXPECT_FALSE(may_match(text)) << text;
  }
  for (const char* text :
       {"s <= 'bb'", "s >= 'bd'", "s <> 'bb'", "s LIKE 'b%'", "s LIKE 'bcz%'", "NOT (s = 'a' AND s IS NULL)"}) {
    EXPECT_TRUE(may_match(text)) << text;
  }
}

TEST(Pruning, NeverLosesAMatchingRowsPartition) {
  test::Dice dice(1);
  const auto near_an_edge = [&] {
    constexpr auto kEdges = std::to_array<int64_t>({INT64_MIN + 9, -86'400'000'000, 0, 3'600'000'000, INT64_MAX - 9});
    return kEdges.at(dice.Below(kEdges.size())) + (dice.Below(19) - 9);
  };
  int pruned = 0;
  for (const std::string partition_by :
       {"n", "truncate(7, n)", "bucket(3, n)", "hour(t)", "day(t)", "month(t)", "year(t)"}) {
    const TableMetadata table = test::TableOf(partition_by.contains("(t)") ? "t timestamp" : "n long", partition_by);
    const Type& row = table.schema().row;
    for (int i = 0; i < 1500; ++i) {
      const int64_t value = near_an_edge();
      const Predicate predicate{
          static_cast<Predicate::Op>(static_cast<int>(Predicate::Op::kLess) + dice.Below(6)), 1, {near_an_edge()}};
      std::array<uint8_t, 1> matches = {1};
      predicate.Evaluate(row, *test::BatchOf(row, "[[" + std::to_string(value) + "]]"), matches);
      const Literal partition = table.spec().fields[0].transform.Apply(row.fields[0].type, value);
      const bool kept = MayMatch(OnPartitions(predicate, table.spec(), row), [&](int) { return Range::Of(partition); });
      ASSERT_TRUE(kept || matches[0] == 0) << partition_by << " " << value;
      pruned += kept ? 0 : 1;
    }
  }
  EXPECT_GT(pruned, 2500);
}

}  // namespace
}  // namespace meltrun::iceberg
