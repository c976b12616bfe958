#include "iceberg/projection.h"

#include "testing/support.h"

namespace meltrun::iceberg {
namespace {

TEST(Projection, GoesByIdAtAnyDepth) {
  TableMetadata table = test::TableOf("a int, s struct<x: float>, m map<string, list<struct<y: int>>>");
  const Type old = table.schema().row;
  EvolveSchema(
      table, ParseType("struct<a long, s struct<x: double, z: date>, m map<string, list<struct<y: long>>>, p string>"));
  Type now = table.schema().row;
  now.Child("a")->name = "renamed";
  now.Child("s")->type.Child("z")->attributes["initial-default"] = "2024-03-01";

  const BatchPtr batch = test::BatchOf(old, R"([[0, null, null], [1, {"x": 0.5}, [["k", [{"y": 2}, null]]]], {}])");
  EXPECT_EQ(
      test::TextOf(*Projection(old, now, Projection::Match::kById, {{now.Child("p")->id, "eu"}})(*batch->Slice(1))),
      R"({"renamed":1,"s":{"x":0.5,"z":"2024-03-01"},"m":{"k":[{"y":2},null]},"p":"eu"})"
      R"({"renamed":null,"s":null,"m":null,"p":"eu"})");
}

TEST(Projection, RefusesToLoseAValue) {
  const Type from = test::RowOf("n long");
  const Projection narrow(from, test::RowOf("n double"), Projection::Match::kByName);
  EXPECT_THAT([&] { narrow(*test::BatchOf(from, "[[9007199254740993]]")); }, test::FailsWith("column n holds long"));
  const Type text = test::RowOf("n string");
  const Projection parse(text, from, Projection::Match::kByName);
  EXPECT_THAT([&] { parse(*test::BatchOf(text, R"([["007"]])")); }, test::FailsWith("column n holds string"));
}

}  // namespace
}  // namespace meltrun::iceberg
