#include "parquet/footer.h"

#include <parquet/metadata.h>
#include <parquet/schema.h>
#include <parquet/statistics.h>

#include <algorithm>

namespace meltrun::parquet {
namespace {

namespace pq = ::parquet;

int64_t StartOf(const pq::RowGroupMetaData& group) {
  if (group.num_columns() == 0) return 0;
  const auto chunk = group.ColumnChunk(0);
  const bool dictionary_first = chunk->has_dictionary_page() && chunk->dictionary_page_offset() > 0;
  return dictionary_first ? chunk->dictionary_page_offset() : chunk->data_page_offset();
}

}  // namespace

Footer::Footer(std::shared_ptr<pq::FileMetaData> metadata) : metadata_(std::move(metadata)) {
  int64_t first_row = 0;
  for (int i = 0; i < metadata_->num_row_groups(); ++i) {
    const auto group = metadata_->RowGroup(i);
    row_groups_.push_back({first_row, group->num_rows(), StartOf(*group)});
    first_row += group->num_rows();
  }
  for (int i = 0; i < metadata_->num_columns(); ++i) {
    const pq::ColumnDescriptor& column = *metadata_->schema()->Column(i);
    if (column.max_repetition_level() == 0) column_of_field_[column.schema_node()->field_id()] = i;
  }
}

int64_t Footer::rows() const { return metadata_->num_rows(); }

std::optional<ChunkStatistics> Footer::Statistics(size_t row_group, int field_id) const {
  const auto column = column_of_field_.find(field_id);
  if (column == column_of_field_.end()) return std::nullopt;
  const auto chunk = metadata_->RowGroup(static_cast<int>(row_group))->ColumnChunk(column->second);
  ChunkStatistics result{.compressed_bytes = chunk->total_compressed_size(), .values = chunk->num_values()};
  const auto statistics = chunk->statistics();
  if (!statistics) return result;
  if (statistics->HasNullCount()) result.nulls = statistics->null_count();
  if (statistics->HasMinMax() && chunk->type() != pq::Type::INT96) {
    result.min = statistics->EncodeMin();
    result.max = statistics->EncodeMax();
    const bool is_integer = chunk->type() == pq::Type::INT32 || chunk->type() == pq::Type::INT64;
    if (is_integer && statistics->descr()->logical_type()->is_decimal()) {
      std::ranges::reverse(*result.min);
      std::ranges::reverse(*result.max);
    }
  }
  return result;
}

}  // namespace meltrun::parquet
