#include "table/read/plan.h"

#include "testing/warehouse.h"

namespace meltrun::table {
namespace {

TEST(Plan, EqualityDeletesOnANestedColumnAreRefused) {
  using namespace iceberg;
  const test::Warehouse warehouse;
  const auto metadata = std::make_shared<TableMetadata>(test::TableOf("id long, tags list<string>"));
  const Table table(warehouse.environment, warehouse.name, {{"", metadata}});
  const auto deletes = std::make_shared<DataFile>(
      DataFile{.content = Content::kEqualityDeletes, .equality_ids = {metadata->schema().row.fields[1].id}});
  EXPECT_THAT([&] { PairWithDeletes(table, {.data = {std::make_shared<DataFile>()}, .deletes = {deletes}}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("go by tags, which is nested")));
}

}  // namespace
}  // namespace meltrun::table
