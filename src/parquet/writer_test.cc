#include "parquet/writer.h"

#include <arrow/compute/api_vector.h>
#include <arrow/io/memory.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include "iceberg/metrics.h"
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

// Stretches of runs, of few values, of any values and of nulls. Arrow encodes the columns f and r.
BatchPtr RowsInStretches(test::Dice& dice, int count) {
  Json rows;
  for (int64_t row = 0, kind = dice.Below(4), nulls_in_four = 0, n = 0; row < count; ++row) {
    if (dice.Below(200) == 0) nulls_in_four = 2 * dice.Below(3);
    if (dice.Below(3000) == 0) kind = dice.Below(4);
    const std::array<int64_t, 4> choices = {dice.Below(20) == 0 ? dice.Below(9) : n, dice.Below(6) - 3,
                                            dice.AnyInteger(), dice.Below(2) == 0 ? INT64_MIN : INT64_MAX};
    n = choices.at(kind);
    const std::string text = n == 0 ? ""
                                    : fmt::format("{}{}",
                                                  n % 3 == 0   ? "a long prefix "
                                                  : n % 3 == 1 ? "é"
                                                               : "",
                                                  n);
    Json values = {n,
                   static_cast<int32_t>(n >> (n % 2 == 0 ? 0 : 32)),
                   Json::array({n, text}),
                   text,
                   text,
                   0.5,
                   fmt::format("{}.25", n % 100'000),
                   fmt::format("{}.25", n / 10'000),
                   n};
    for (Json& value : values) value = dice.Below(4) < nulls_in_four ? Json() : value;
    rows.push_back(values);
  }
  return test::BatchOf(test::RowOf("l long, i int, r struct<a: long, b: string>, s string, b binary, f double, "
                                   "d9 decimal(9,2), d18 decimal(18,2), t timestamp"),
                       rows.dump());
}

void ExpectStatisticsOf(const arrow::Array& values, const iceberg::Type& type, const Statistics& stored) {
  const iceberg::ColumnMetrics truth = Measure(type, values);
  const auto canonical = [&](const std::string& bound) { return ToBytes(type, FromBytes(type, bound)); };
  EXPECT_EQ(stored.nulls, truth.nulls);
  EXPECT_EQ(stored.min.transform(canonical), truth.lower);
  EXPECT_EQ(stored.max.transform(canonical), truth.upper);
}

TEST(Parquet, ArrowReadsWhatIsWrittenAndTheStatisticsAreTrue) {
  for (int seed = 0; seed < test::SeedCount(25); ++seed) {
    SCOPED_TRACE(seed);
    test::Dice dice(seed);
    const BatchPtr rows = RowsInStretches(dice, 3000);
    std::string bytes;
    Writer writer(rows->schema(),
                  {.codec = seed % 5 == 0 ? "none" : "zstd",
                   .delta_encoding = dice.Below(3) > 0,
                   .row_group_rows = 500 + dice.Below(3000),
                   .page_rows = 20 + dice.Below(1200),
                   .page_bytes = 200 + dice.Below(20'000),
                   .dictionary_bytes = 1 + dice.Below(300)},
                  [&](std::string_view more) { bytes += more; });
    for (int64_t row = 0; row < rows->num_rows();) {
      BatchPtr part = rows->Slice(row, 1 + dice.Below(700));
      row += part->num_rows();
      if (dice.Below(2) == 0) {
        const ArrayPtr indexes = Unwrap(arrow::compute::DictionaryEncode(part->column(3))).make_array();
        part = Unwrap(part->SetColumn(3, arrow::field("s", indexes->type()), indexes));
      }
      writer.Write(part);
    }
    const Footer footer = writer.Close();

    const BufferPtr file = arrow::Buffer::FromString(bytes);
    const auto reader = Unwrap(
        ::parquet::arrow::OpenFile(std::make_shared<arrow::io::BufferReader>(file), arrow::default_memory_pool()));
    const BatchPtr read = Unwrap(Unwrap(reader->ReadTable())->CombineChunksToBatch());
    ASSERT_EQ(test::TextOf(*read), test::TextOf(*rows));

    const iceberg::Type row = iceberg::FromArrow(*rows->schema());
    for (int group = 0; group < std::ssize(footer.row_groups()); ++group) {
      for (const int column : {0, 1, 3, 4, 6, 7, 8}) {
        const int leaf = footer.LeafAt({&column, 1}).value_or(-1);
        const auto expect = [&](int64_t first, int64_t count, const Statistics& stored) {
          ExpectStatisticsOf(*rows->column(column)->Slice(first, count), row.fields[column].type, stored);
        };
        expect(footer.row_groups()[group].first_row, footer.row_groups()[group].rows,
               footer.ChunkStatistics(group, leaf));
        const auto chunk = footer.metadata()->RowGroup(group)->ColumnChunk(leaf);
        const auto part = [&](const auto& index) {
          return SliceBuffer(file, index.value().offset, index.value().length);
        };
        for (const Page& page : ParsePages(footer, group, leaf, part(chunk->GetOffsetIndexLocation()),
                                           part(chunk->GetColumnIndexLocation()))) {
          expect(page.rows.begin, page.rows.size(), page.statistics);
        }
      }
    }
  }
}

TEST(Parquet, ANullInARequiredColumnIsRefused) {
  const BatchPtr rows = test::BatchOf(test::RowOf("id long"), "[[1], [null]]");
  Writer writer(arrow::schema({rows->schema()->field(0)->WithNullable(false)}), {}, [](std::string_view) {});
  writer.Write(rows);
  EXPECT_THAT([&] { writer.Close(); }, test::FailsWith("column id is required"));
}

}  // namespace
}  // namespace meltrun::parquet
