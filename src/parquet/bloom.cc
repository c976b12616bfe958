#include "parquet/bloom.h"

#include <arrow/io/memory.h>
#include <parquet/bloom_filter.h>
#include <parquet/metadata.h>
#include <parquet/properties.h>

namespace meltrun::parquet {
namespace {

namespace pq = ::parquet;

// As the column stores it, which is what a filter has hashed. A value that is too wide for it is in no row anyway.
std::string PlainForm(const pq::ColumnDescriptor& column, std::string_view value) {
  const pq::Type::type type = column.physical_type();
  const bool is_integer = type == pq::Type::INT32 || type == pq::Type::INT64;
  const bool is_decimal = column.logical_type()->is_decimal();
  std::string plain(value);
  if (!is_integer && !is_decimal) return plain;
  if (is_decimal) std::ranges::reverse(plain);
  plain.resize(is_integer ? pq::GetTypeByteSize(type) : column.type_length(), plain.back() < 0 ? '\xff' : '\0');
  if (!is_integer) std::ranges::reverse(plain);
  return plain;
}

}  // namespace

std::optional<Extent> BloomFilterExtent(const Footer& footer, int row_group, int leaf) {
  const auto chunk = footer.metadata()->RowGroup(row_group)->ColumnChunk(leaf);
  const pq::ColumnDescriptor& column = *footer.metadata()->schema()->Column(leaf);
  // Such a decimal may have any length.
  if (column.physical_type() == pq::Type::BYTE_ARRAY && column.logical_type()->is_decimal()) return std::nullopt;
  if (column.physical_type() == pq::Type::INT96) return std::nullopt;
  const std::optional<int64_t> offset = chunk->bloom_filter_offset();
  const std::optional<int64_t> length = chunk->bloom_filter_length();
  return offset && length ? std::optional(Extent{*offset, *length}) : std::nullopt;
}

std::function<bool(std::string_view)> ParseBloomFilter(const Footer& footer, int leaf, const BufferPtr& bytes) try {
  arrow::io::BufferReader input(bytes);
  const auto filter = std::make_shared<pq::BlockSplitBloomFilter>(
      pq::BlockSplitBloomFilter::Deserialize(pq::default_reader_properties(), &input, bytes->size()));
  return [filter, &column = *footer.metadata()->schema()->Column(leaf)](std::string_view value) {
    return filter->FindHash(filter->Hash(std::string_view(PlainForm(column, value))));
  };
} catch (const pq::ParquetException&) {
  return nullptr;
}

}  // namespace meltrun::parquet
