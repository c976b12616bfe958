#include "parquet/reader.h"

#include <arrow/compute/cast.h>
#include <arrow/io/memory.h>
#include <fmt/format.h>
#include <parquet/arrow/writer.h>

#include "base/bytes.h"
#include "testing/support.h"

namespace meltrun::parquet {
namespace {

namespace pq = ::parquet;

// The first column is the row's position. Stretches of the others are all null, partly null or never null.
BatchPtr RandomRows(test::Dice& dice, int count) {
  Json rows;
  for (int64_t row = 0, nulls_in_four = 0, distinct = 3; row < count; ++row) {
    if (dice.Below(150) == 0) nulls_in_four = 2 * dice.Below(3);
    if (dice.Below(700) == 0) distinct = 1000;
    const int64_t n = dice.Below(distinct) - 1;
    const std::string cents = fmt::format("{}.25", n);
    Json values = {row,
                   n,
                   n % 2 == 0,
                   static_cast<double>(n) / 2,
                   n,
                   std::string(n % 20 + 1, 'x') + cents,
                   cents,
                   cents,
                   cents,
                   fmt::format("{:16}", n),
                   fmt::format("{:4}", n),
                   Json::array({n, n}),
                   Json::array({n, cents})};
    for (Json& value : values | std::views::drop(1)) value = dice.Below(4) < nulls_in_four ? Json() : value;
    rows.push_back(values);
  }
  return test::BatchOf(test::RowOf("position long, i int, b boolean, f double, d date, s string, d9 decimal(9,2), "
                                   "d18 decimal(18,2), d30 decimal(30,2), x16 fixed(16), x4 fixed(4), l list<long>, "
                                   "r struct<a: long, b: string>"),
                       rows.dump());
}

BufferPtr WrittenAnyhow(test::Dice& dice, const BatchPtr& rows) {
  pq::WriterProperties::Builder builder;
  builder.max_rows_per_page(1 + dice.Below(300))
      ->data_pagesize(100 + dice.Below(3000))
      ->write_batch_size(1 + dice.Below(50));
  builder.dictionary_pagesize_limit(1 + dice.Below(4000))->compression(arrow::Compression::SNAPPY);
  if (dice.Below(2) == 0) builder.data_page_version(pq::ParquetDataPageVersion::V2);
  if (dice.Below(2) == 0) builder.enable_store_decimal_as_integer();
  if (dice.Below(4) == 0) builder.disable_write_page_index();
  if (dice.Below(3) == 0) {
    builder.disable_dictionary()
        ->encoding("i", pq::Encoding::DELTA_BINARY_PACKED)
        ->encoding("f", pq::Encoding::BYTE_STREAM_SPLIT);
    builder.encoding("b", pq::Encoding::RLE)->encoding("d30", pq::Encoding::DELTA_BYTE_ARRAY);
    builder.encoding("s", dice.Below(2) == 0 ? pq::Encoding::DELTA_BYTE_ARRAY : pq::Encoding::DELTA_LENGTH_BYTE_ARRAY);
  }
  const auto out = Unwrap(arrow::io::BufferOutputStream::Create());
  Check(pq::arrow::WriteTable(*Unwrap(arrow::Table::FromRecordBatches({rows})), arrow::default_memory_pool(), out,
                              300 + dice.Below(2000), builder.build()));
  return Unwrap(out->Finish());
}

Reader Opened(const BufferPtr& file) {
  return {arrow::SliceBuffer(file, file->size() - 8), file->size(), [&](const std::vector<Extent>& extents) {
            std::vector<LazyBytes> results;
            for (const Extent extent : extents) {
              results.emplace_back([&file, extent] { return arrow::SliceBuffer(file, extent.offset, extent.length); });
            }
            return results;
          }};
}

Pruning ToPositions(const std::vector<int64_t>& wanted) {
  return {{0}, [wanted](const std::vector<Statistics>& own) {
            return std::ranges::any_of(wanted, [&](int64_t position) {
              return LoadLittle<int64_t>(own[0].min.value()) <= position &&
                     position <= LoadLittle<int64_t>(own[0].max.value());
            });
          }};
}

TEST(Parquet, AnyRowsOfAnyEncodingComeBack) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    test::Dice dice(seed);
    const BatchPtr rows = RandomRows(dice, 1500);
    const BufferPtr file = WrittenAnyhow(dice, rows);
    const Reader reader = Opened(file);
    std::vector<int64_t> unseen = {dice.Below(1500), dice.Below(1500), dice.Below(1500), dice.Below(1500)};
    const auto cursor = reader.Read({.columns = {std::from_range, std::views::iota(0, rows->num_columns())},
                                     .pruning = seed % 3 == 0 ? Pruning() : ToPositions(unseen),
                                     .compact = dice.Below(2) == 0});
    while (const auto batch = cursor->Next()) {
      std::erase_if(unseen, [&](int64_t position) { return batch->begin <= position && position < batch->end; });
      for (int column = 0; column < rows->num_columns(); ++column) {
        if (dice.Below(4) == 0) continue;
        RowRange part = *batch;
        if (dice.Below(2) == 0) part.begin += dice.Below(part.size());
        if (dice.Below(2) == 0) part.end -= dice.Below(part.size());
        ArrayPtr read = cursor->Read(column, part, {});
        const ArrayPtr expected = rows->column(column)->Slice(part.begin, part.size());
        Check(read->ValidateFull());
        read = Unwrap(arrow::compute::Cast(*read, expected->type()));
        ASSERT_TRUE(read->Equals(expected)) << rows->column_name(column) << read->Diff(*expected);
      }
    }
    EXPECT_THAT(unseen, testing::IsEmpty());
  }
}

TEST(Parquet, RowCountsThatDisagreeAreRefused) {
  test::Dice dice(1);
  std::string file = WrittenAnyhow(dice, RandomRows(dice, 77))->ToString();
  const size_t footer = file.size() - 8 - LoadLittle<uint32_t>(file.substr(file.size() - 8));
  file.replace(file.find("\x16\x9a\x01", footer), 3, "\x16\x9c\x01");  // The file's own count, in Thrift.
  EXPECT_THAT([&] { Opened(arrow::Buffer::FromString(file)); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("claims 78 rows, and its row groups 77")));
}

}  // namespace
}  // namespace meltrun::parquet
