#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/extent.h"

namespace parquet {
class ColumnDescriptor;
class FileMetaData;
}  // namespace parquet

namespace meltrun::parquet {

struct RowGroup {
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t offset = 0;  // Of its first byte in the file.
};

// Of a column chunk or a page.
struct Statistics {
  int64_t values = 0;  // Nulls included.
  std::optional<int64_t> nulls;
  // Numbers are little-endian, and decimals big-endian two's complement.
  std::optional<std::string> min;
  std::optional<std::string> max;
  std::function<bool(std::string_view)> may_hold;  // By a Bloom filter, if it is not null. Takes the form of `min`.

  // From the form that the file has them in.
  void SetBounds(const ::parquet::ColumnDescriptor& column, std::string lowest, std::string highest);
};

// What a file says about itself. A leaf is a primitive column, by its number in the file.
class Footer {
 public:
  explicit Footer(std::shared_ptr<::parquet::FileMetaData> metadata);

  int64_t rows() const;
  const std::vector<RowGroup>& row_groups() const { return row_groups_; }
  const std::shared_ptr<::parquet::FileMetaData>& metadata() const { return metadata_; }

  // `path` leads through the members of structs. Empty unless it ends at a primitive outside any list or map.
  std::optional<int> LeafAt(std::span<const int> path) const;
  Extent ChunkExtent(int row_group, int leaf) const;
  // Too low for strings in a dictionary, unless the writer noted their size.
  int64_t DecodedBytes(int row_group, int leaf) const;
  bool KnowsDecodedBytes(int row_group, int leaf) const;
  Statistics ChunkStatistics(int row_group, int leaf) const;

 private:
  std::shared_ptr<::parquet::FileMetaData> metadata_;
  std::vector<RowGroup> row_groups_;
};

}  // namespace meltrun::parquet
