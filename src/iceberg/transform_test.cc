#include "iceberg/transform.h"

#include "testing/support.h"

namespace meltrun::iceberg {
namespace {

// The values are those of the specification's appendix.
TEST(Transform, HashesAsTheSpecificationSays) {
  const std::vector<std::tuple<std::string, std::string, int32_t>> cases = {
      {"int", "34", 2017239379},
      {"long", "34", 2017239379},
      {"decimal(9,2)", "14.20", -500754589},
      {"date", "2017-11-16", -653330422},
      {"time", "22:31:08", -662762989},
      {"timestamp", "2017-11-16T22:31:08.000001", -1207196810},
      {"timestamptz", "2017-11-16T14:31:08-08:00", -2047944441},
      {"timestamp_ns", "2017-11-16T22:31:08.000001001", -1207196810},
      {"string", "iceberg", 1210000089},
      {"uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7", 1488055340},
      {"fixed[4]", "00010203", -188683207},
      {"binary", "00010203", -188683207}};
  for (const auto& [name, text, hash] : cases) {
    EXPECT_EQ(BucketHash(ParseType(name), FromText(ParseType(name), text).value_or(Literal())), hash) << name;
  }
}

TEST(Transform, RoundsDown) {
  const std::vector<std::array<std::string, 4>> cases = {
      {"truncate[10]", "int", "-1", "-10"},
      {"truncate[50]", "decimal(9,2)", "10.65", "10.50"},
      {"truncate[2]", "string", "äöü", "äö"},
      {"truncate[2]", "binary", "c3a4c3", "c3a4"},
      {"year", "date", "1969-12-31", "1969"},
      {"month", "timestamp_ns", "1969-12-31T23:59:59.999999999", "1969-12"},
      {"day", "timestamp", "1969-12-31T23:59", "1969-12-31"},
      {"hour", "timestamptz", "1969-12-31T23:59", "1969-12-31-23"},
      {"void", "int", "1", "null"}};
  for (const auto& [name, type_name, text, expected] : cases) {
    const Transform transform = Transform::Parse(name);
    const Type type = ParseType(type_name);
    EXPECT_EQ(transform.ToString(), name);
    EXPECT_EQ(transform.Describe(type, transform.Apply(type, FromText(type, text).value_or(Literal()))), expected);
    EXPECT_TRUE(IsNull(transform.Apply(type, {})));
  }
  EXPECT_FALSE(Transform::Parse("zorder[4]").Accepts({TypeId::kInt}));
}

}  // namespace
}  // namespace meltrun::iceberg
