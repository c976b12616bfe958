#include "cost/query_shape.h"

#include <gtest/gtest.h>

namespace meltrun::cost {
namespace {

TEST(QueryShape, KeepsNoLiteralAndNoComment) {
  EXPECT_EQ(QueryShape("from t2 where a = 'it''s'\n and b in (12, -.5e3, 0xff) order by 1"),
            "from t2 where a = ? and b in (?, -?, ?) order by 1");
  EXPECT_EQ(QueryShape(R"(select 123456789, "ann" -- bob's)"), "select ?, ?");
  EXPECT_EQ(QueryShape("select /* ann */ x"), "select x");
}

TEST(QueryShape, EndsWhereALiteralMayBegin) {
  for (const char* rest : {"$$ann$$", "$a$ann$a$", R"('\' ann')", "'ann", "\"ann", "/* /* */ ann */", "`ann`", "‘ann’"})
    EXPECT_EQ(QueryShape(std::string("select ") + rest), "select ...") << rest;
}

}  // namespace
}  // namespace meltrun::cost
