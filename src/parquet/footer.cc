#include "parquet/footer.h"

#include <fmt/format.h>
#include <parquet/metadata.h>
#include <parquet/schema.h>
#include <parquet/size_statistics.h>
#include <parquet/statistics.h>

#include <algorithm>

#include "base/error.h"

namespace meltrun::parquet {

namespace pq = ::parquet;

void Statistics::SetBounds(const pq::ColumnDescriptor& column, std::string lowest, std::string highest) {
  const pq::Type::type type = column.physical_type();
  if (type == pq::Type::INT96) return;
  if ((type == pq::Type::INT32 || type == pq::Type::INT64) && column.logical_type()->is_decimal()) {
    std::ranges::reverse(lowest);
    std::ranges::reverse(highest);
  }
  min = std::move(lowest);
  max = std::move(highest);
}

Footer::Footer(std::shared_ptr<pq::FileMetaData> metadata) : metadata_(std::move(metadata)) {
  int64_t first_row = 0;
  for (int i = 0; i < metadata_->num_row_groups(); ++i) {
    const int64_t rows = metadata_->RowGroup(i)->num_rows();
    row_groups_.push_back({first_row, rows, metadata_->num_columns() == 0 ? 0 : ChunkExtent(i, 0).offset});
    if (rows < 0 || __builtin_add_overflow(first_row, rows, &first_row)) throw Error("a row count is out of range");
  }
  // Early writers in Rust left the file's count at 0.
  if (first_row != metadata_->num_rows() && metadata_->num_rows() != 0)
    throw Error(fmt::format("the file claims {} rows, and its row groups {}", metadata_->num_rows(), first_row));
}

int64_t Footer::rows() const {
  return row_groups_.empty() ? 0 : row_groups_.back().first_row + row_groups_.back().rows;
}

std::optional<int> Footer::LeafAt(std::span<const int> path) const {
  const pq::schema::Node* node = metadata_->schema()->group_node();
  for (const int index : path) {
    if (!node->is_group() || index >= As<pq::schema::GroupNode>(*node).field_count()) return std::nullopt;
    node = As<pq::schema::GroupNode>(*node).field(index).get();
    if (node->is_repeated()) return std::nullopt;
  }
  return node->is_primitive() ? std::optional(metadata_->schema()->ColumnIndex(*node)) : std::nullopt;
}

Extent Footer::ChunkExtent(int row_group, int leaf) const {
  const auto chunk = metadata_->RowGroup(row_group)->ColumnChunk(leaf);
  const int64_t data = chunk->data_page_offset();
  const int64_t dictionary = chunk->has_dictionary_page() ? chunk->dictionary_page_offset() : 0;
  const int64_t size = chunk->total_compressed_size();
  if (data < 0 || size < 0 || size > INT64_MAX - data) throw Error("a column's place in the file is out of range");
  return {dictionary > 0 && dictionary < data ? dictionary : data, size};
}

int64_t Footer::DecodedBytes(int row_group, int leaf) const {
  const auto chunk = metadata_->RowGroup(row_group)->ColumnChunk(leaf);
  const auto sizes = chunk->size_statistics();
  return std::max(chunk->total_uncompressed_size(), sizes ? sizes->unencoded_byte_array_data_bytes.value_or(0) : 0);
}

bool Footer::KnowsDecodedBytes(int row_group, int leaf) const {
  if (metadata_->schema()->Column(leaf)->physical_type() != pq::Type::BYTE_ARRAY) return true;
  const auto sizes = metadata_->RowGroup(row_group)->ColumnChunk(leaf)->size_statistics();
  return sizes && sizes->unencoded_byte_array_data_bytes;
}

Statistics Footer::ChunkStatistics(int row_group, int leaf) const {
  const auto chunk = metadata_->RowGroup(row_group)->ColumnChunk(leaf);
  Statistics result{.values = chunk->num_values()};
  const auto stored = chunk->statistics();
  if (stored && stored->HasNullCount()) result.nulls = stored->null_count();
  if (stored && stored->HasMinMax()) result.SetBounds(*stored->descr(), stored->EncodeMin(), stored->EncodeMax());
  return result;
}

}  // namespace meltrun::parquet
