#include "iceberg/metrics.h"

#include "testing/support.h"

namespace meltrun::iceberg {
namespace {

TEST(Metrics, AShortenedUpperBoundStaysAbove) {
  const std::vector<std::tuple<TypeId, std::string, std::optional<std::string>>> cases = {
      {TypeId::kString, "ab", "ab"},
      {TypeId::kString, "abc", "ac"},
      {TypeId::kString, "a\x7fz", "a\u0080"},
      {TypeId::kString, "ä\ud7ffz", "ä\ue000"},
      {TypeId::kString, "a\uffffz", "a\U00010000"},
      {TypeId::kString, "a\U0010ffffz", "b"},
      {TypeId::kString, "\U0010ffff\U0010ffffz", std::nullopt},
      {TypeId::kBinary, "\x01\xff\x01", "\x02"},
      {TypeId::kBinary, "\xff\xff\x01", std::nullopt}};
  for (const auto& [type, value, expected] : cases) {
    EXPECT_EQ(MetricsMode(true, 2).Apply({type}, {.upper = value}).upper, expected) << value;
  }
}

TEST(Metrics, ModesComeFromProperties) {
  TableMetadata table = test::TableOf("a string, b string, c struct<d: string>");
  table.properties = {{"write.metadata.metrics.max-inferred-column-defaults", "1"},
                      {"write.metadata.metrics.column.c.d", "Full"}};
  const auto modes = MetricsModes(table);
  EXPECT_EQ(modes.at(1).bound_length, 16);
  EXPECT_FALSE(modes.at(2).counts);
  EXPECT_EQ(modes.at(4).bound_length, SIZE_MAX);
}

}  // namespace
}  // namespace meltrun::iceberg
