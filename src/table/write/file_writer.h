#pragma once

#include <memory>
#include <vector>

#include "iceberg/metrics.h"
#include "iceberg/projection.h"
#include "table/table.h"
#include "table/write/file_encoder.h"

namespace meltrun::table {

// Returns a unique location in the table's data folder, or in the subfolder of `partition`, that ends in `suffix`.
std::string NewFileLocation(const iceberg::TableMetadata& table, const std::optional<iceberg::Partition>& partition,
                            std::string_view suffix);

// Writes rows of one partition as data or delete files, following the table's `write.*` properties. It starts a new
// file at the target size.
class FileWriter {
 public:
  struct Options {
    iceberg::Type row;
    iceberg::DataFile prototype;  // The content, partition and so on that every file gets.
    int64_t target_bytes = 0;     // 0 means the table's write.target-file-size-bytes.
    std::string mark;             // Appended to each file's name, before the extension.
    std::vector<int> sorted_ids;  // The field ids of the sort columns, which get longer bounds in the metrics.
    int64_t buffer_bytes_max = INT64_MAX;
  };

  FileWriter(const Environment& environment, const iceberg::TableMetadata& table, Options options);

  // The batch may have dictionaries and narrow decimals; see Projection::KeepCompact.
  void Write(const BatchPtr& batch);
  // Closes the current file, if one is open, so that the next row starts a new one.
  void EndFile();
  int64_t bytes_written() const { return bytes_written_; }
  // Closes the last file, and returns all files in the order written. There are none if no row was written.
  std::vector<iceberg::DataFile> Finish();

 private:
  void OpenFile();

  storage::ObjectStore& store_;
  const iceberg::TableMetadata& table_;
  Options options_;
  iceberg::Type stored_;  // The row type without columns of the unknown type, which are never stored.
  iceberg::Projection to_stored_;
  FileFormat format_;
  std::map<int, iceberg::MetricsMode> metrics_modes_;

  std::vector<iceberg::DataFile> files_;
  int64_t bytes_written_ = 0;
  std::unique_ptr<storage::OutputFile> output_;
  std::unique_ptr<FileEncoder> encoder_;
};

}  // namespace meltrun::table
