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

// The position of a row group in its file.
struct RowGroup {
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t offset = 0;  // The file offset of its first byte.
};

// The statistics of a column chunk or of a page.
struct Statistics {
  int64_t values = 0;  // Nulls included.
  std::optional<int64_t> nulls;
  // The bounds, in Iceberg's binary form: numbers are little-endian, and decimals big-endian two's complement.
  std::optional<std::string> min;
  std::optional<std::string> max;
  // Tests a value, encoded like `min`, against the chunk's Bloom filter. Null if no filter was read.
  std::function<bool(std::string_view)> may_hold;

  // Sets `min` and `max` from bounds as Parquet encodes them.
  void SetBounds(const ::parquet::ColumnDescriptor& column, std::string lowest, std::string highest);
};

// The parsed metadata of a Parquet file. A "leaf" is a primitive column, identified by its index in the file's schema.
class Footer {
 public:
  explicit Footer(std::shared_ptr<::parquet::FileMetaData> metadata);

  int64_t rows() const;
  const std::vector<RowGroup>& row_groups() const { return row_groups_; }
  const std::shared_ptr<::parquet::FileMetaData>& metadata() const { return metadata_; }

  // Returns the leaf that `path`, a list of child indexes, reaches through structs. Returns nullopt unless the path
  // ends at a primitive column outside any list or map.
  std::optional<int> LeafAt(std::span<const int> path) const;
  Extent ChunkExtent(int row_group, int leaf) const;
  // Estimates the decoded size of a column chunk. For dictionary-encoded strings it is too low, unless
  // KnowsDecodedBytes.
  int64_t DecodedBytes(int row_group, int leaf) const;
  // False for a chunk of strings or binary values whose writer did not record their decoded size.
  bool KnowsDecodedBytes(int row_group, int leaf) const;
  Statistics ChunkStatistics(int row_group, int leaf) const;

 private:
  std::shared_ptr<::parquet::FileMetaData> metadata_;
  std::vector<RowGroup> row_groups_;
};

}  // namespace meltrun::parquet
