#include "base/json.h"

#include <gmock/gmock.h>

namespace meltrun {
namespace {

TEST(Json, AnIntegerIsReadAsItIsOrNotAtAll) {
  for (const char* text : {"2.5", "2147483648", "-2147483649", "4294967298", "2e28", "true", "\"2\"", "null"})
    EXPECT_THROW(ParseJson(text).get<int>(), Json::exception) << text;
  EXPECT_THROW(ParseJson("9223372036854775808").get<int64_t>(), Json::exception);
  EXPECT_THROW(ParseJson("[1, -1]").get<std::vector<uint64_t>>(), Json::exception);

  EXPECT_THAT(ParseJson("[-2147483648, 2.0, 2147483647]").get<std::vector<int>>(),
              testing::ElementsAre(INT_MIN, 2, INT_MAX));
  EXPECT_EQ(Json::parse("9223372036854775807").get<int64_t>(), INT64_MAX);
  EXPECT_EQ(ParseJson("18446744073709551615").get<uint64_t>(), UINT64_MAX);
}

}  // namespace
}  // namespace meltrun
