#include "base/redaction.h"

#include <gtest/gtest.h>

namespace meltrun {
namespace {

TEST(WithoutValues, CutsAMessageBeforeItsFirstValue) {
  for (const auto& [safe, value] : std::vector<std::pair<std::string, std::string>>{
           {"a.jsonl line 2: column n is of type decimal(10,2) and cannot hold ", "\"x\""},
           {"in/a b.csv line 2: column n1 is of type long and cannot hold ", "true"},
           {"t[0] offset 1: the record is not valid JSON at byte 2: ", "plain words"},
           {"a.jsonl line 1: the line is not a JSON object: ", "a.b line 3: more"},
           {"shop.orders: column at has the value ", "infinity, which a date cannot hold"},
           {"column body of the row ", "ann holds a placeholder"},
           {"a.csv line 3: ", "1.234 in column n has two meanings"},
           {"a.jsonl line 3: ", "\"x\" is not one of Debezium's operations"},
           {"some new message shows ", "ann@example.com"},
       }) {
    EXPECT_EQ(WithoutValues(safe + value), safe + "...");
  }
}

TEST(WithoutValues, KeepsAMessageThatHasNone) {
  for (const std::string message : {"t[0]: offset 2 is next to be read, but the partition now begins at 4",
                                    "a.jsonl line 7: the key column id is missing or null",
                                    "cannot write /data/a.parquet: No space left on device"}) {
    EXPECT_EQ(WithoutValues(message), message);
  }
  EXPECT_EQ(WithoutValues(Error("no answer: Timeout (5 s)", "", ErrorKind::kOutage)), "no answer: Timeout (5 s)");
}

}  // namespace
}  // namespace meltrun
