#include "base/datetime.h"

#include "testing/support.h"

namespace meltrun {
namespace {

std::string InUtc(std::string_view text) {
  const auto time = ParseTimestamp(text);
  return time ? FormatTimestamp(static_cast<int64_t>(time->nanos / kMicrosecond), kMicrosecond) : "none";
}

TEST(Timestamp, TakesIso8601AndNothingElse) {
  EXPECT_EQ(InUtc("2024-02-29"), "2024-02-29T00:00:00.000000");
  EXPECT_EQ(InUtc("2024-03-01 00:15+0530"), "2024-02-29T18:45:00.000000");
  EXPECT_EQ(InUtc("1969-12-31T20:59:59.25-03"), "1969-12-31T23:59:59.250000");
  for (const char* text : {"2023-02-29", "01/02/2024", "24-01-02", "2024-01-02T24:00:00", "2024-01-02T10",
                           "2024-01-02T10:00:00 CET", "2024-01-02T10:00:00.1234567891", "2024-01-02x", ""}) {
    EXPECT_EQ(InUtc(text), "none") << text;
  }
}

TEST(Timestamp, SurvivesText) {
  test::Dice dice(1);
  for (int i = 0; i < 2000; ++i) {
    const int64_t value = dice.AnyInteger();
    const int64_t unit = i % 2 == 0 ? 1 : kMicrosecond;
    EXPECT_EQ(ParseTimestamp(FormatTimestamp(value, unit)).value_or(Timestamp()).nanos, Int128{value} * unit) << value;
  }
}

}  // namespace
}  // namespace meltrun
