#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace parquet {
class FileMetaData;
}

namespace meltrun::parquet {

struct RowGroup {
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t offset = 0;  // Of its first byte in the file.
};

struct ChunkStatistics {
  int64_t compressed_bytes = 0;
  int64_t values = 0;  // Nulls included.
  std::optional<int64_t> nulls;
  // Numbers are little-endian, and decimals big-endian two's complement. NaN is never among them.
  std::optional<std::string> min;
  std::optional<std::string> max;
};

// What a file says about itself.
class Footer {
 public:
  explicit Footer(std::shared_ptr<::parquet::FileMetaData> metadata);

  int64_t rows() const;
  const std::vector<RowGroup>& row_groups() const { return row_groups_; }
  // Empty unless the field is a primitive outside any list or map.
  std::optional<ChunkStatistics> Statistics(size_t row_group, int field_id) const;
  const std::shared_ptr<::parquet::FileMetaData>& metadata() const { return metadata_; }

 private:
  std::shared_ptr<::parquet::FileMetaData> metadata_;
  std::vector<RowGroup> row_groups_;
  std::map<int, int> column_of_field_;
};

}  // namespace meltrun::parquet
