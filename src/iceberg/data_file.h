#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "iceberg/file_metrics.h"
#include "iceberg/partition.h"

namespace meltrun::iceberg {

// The field ids of the metadata columns that the Iceberg specification reserves.
inline constexpr int kPositionFieldId = 2147483645;
inline constexpr int kDeletedPathFieldId = 2147483546;
inline constexpr int kDeletedPositionFieldId = 2147483545;
inline constexpr int kRowIdFieldId = 2147483540;
inline constexpr int kLastUpdatedFieldId = 2147483539;

// The two row lineage columns of format version 3.
inline Field RowIdField() { return {kRowIdFieldId, "_row_id", {TypeId::kLong}}; }
inline Field LastUpdatedField() { return {kLastUpdatedFieldId, "_last_updated_sequence_number", {TypeId::kLong}}; }
// The row type of a position delete file.
inline Type PositionDeleteRow() {
  return Type::Struct({{kDeletedPathFieldId, "file_path", {TypeId::kString}, true},
                       {kDeletedPositionFieldId, "pos", {TypeId::kLong}, true}});
}

// What a DataFile holds. The values are the codes that manifests store.
enum class Content { kData, kPositionDeletes, kEqualityDeletes };

// A manifest's description of a data file, a delete file, or one deletion vector in a Puffin file.
struct DataFile {
  Content content = Content::kData;
  std::string path;
  std::string format = "PARQUET";  // In capitals.
  Partition partition;
  int64_t record_count = 0;
  int64_t size_bytes = 0;
  FileMetrics metrics;
  std::optional<std::string> key_metadata;
  std::vector<int64_t> split_offsets;  // Where readers may split the file, such as at Parquet row groups.
  std::vector<int64_t> equality_ids;   // The field ids that equality deletes compare.
  std::optional<int64_t> sort_order_id;
  std::optional<std::string> referenced_data_file;  // The only data file that position deletes apply to.
  // The byte range of a deletion vector within its Puffin file.
  std::optional<int64_t> content_offset;
  std::optional<int64_t> content_size;

  // The commit that adds the file sets the four fields below.
  std::optional<int64_t> first_row_id;
  int64_t snapshot_id = 0;
  int64_t sequence_number = 0;  // The data sequence number, which decides what deletes apply.
  int64_t file_sequence_number = 0;

  bool is_vector() const { return content == Content::kPositionDeletes && format == "PUFFIN"; }
  int64_t content_bytes() const { return content_size.value_or(size_bytes); }
  // A unique key for the file or vector. Deletion vectors share a Puffin file, so the path alone is not unique.
  std::string identity() const { return content_offset ? path + "#" + std::to_string(*content_offset) : path; }

  // Returns the path of the data file that these position deletes apply to, or nullopt if there may be several.
  std::optional<std::string_view> only_target() const {
    return referenced_data_file ? std::optional<std::string_view>(*referenced_data_file)
                                : metrics.OnlyValueOf(kDeletedPathFieldId);
  }

  bool operator==(const DataFile&) const = default;
};

using FilePtr = std::shared_ptr<const DataFile>;

}  // namespace meltrun::iceberg
