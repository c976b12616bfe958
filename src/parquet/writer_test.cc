#include "parquet/writer.h"

#include <parquet/metadata.h>

#include "parquet/reader.h"
#include "testing/support.h"

namespace meltrun::parquet {
namespace {

TEST(Parquet, EncodingsFollowEachColumnsValues) {
  Json rows;
  for (int i = 0; i < 20'000; ++i)
    rows.push_back({i, i % 7, "status " + std::to_string(i % 5), "note " + std::to_string(i)});
  const BatchPtr batch = test::BatchOf(test::RowOf("id long, quantity int, status string, note string"), rows.dump());
  using enum ::parquet::Encoding::type;
  for (const bool delta : {false, true}) {
    std::string file;
    Writer writer(batch->schema(), {.delta_encoding = delta, .row_group_rows = 15'000},
                  [&](std::string_view bytes) { file += bytes; });
    writer.Write(batch);
    const auto group = writer.Close().metadata()->RowGroup(0);
    for (int i = 0;
         const auto expected : {delta ? DELTA_BINARY_PACKED : PLAIN, RLE_DICTIONARY, RLE_DICTIONARY, PLAIN}) {
      EXPECT_EQ(group->ColumnChunk(i++)->encoding_stats().back().encoding, expected);
    }
    const Reader reader(arrow::Buffer::FromString(file), std::ssize(file), nullptr);
    EXPECT_EQ(reader.footer().row_groups().at(1).first_row, 15'000);
  }
}

}  // namespace
}  // namespace meltrun::parquet
