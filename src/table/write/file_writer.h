#pragma once

#include <memory>
#include <vector>

#include "iceberg/metrics.h"
#include "iceberg/projection.h"
#include "table/table.h"
#include "table/write/file_encoder.h"

namespace meltrun::table {

// Where a new file goes: in its partition's folder, if it has just one. `suffix` ends its name.
std::string NewFileLocation(const iceberg::TableMetadata& table, const std::optional<iceberg::Partition>& partition,
                            std::string_view suffix);

// Writes rows of one partition by the table's `write.*` properties, and starts a new file at the target size.
class FileWriter {
 public:
  struct Options {
    iceberg::Type row;
    iceberg::DataFile prototype;  // The content, partition and so on that every file gets.
    int64_t target_bytes = 0;     // With 0, the table's target.
    std::string mark;             // Ends each file's name, before the extension.
    std::vector<int> sorted_ids;  // Columns whose bounds are worth keeping long.
    int64_t buffer_bytes_max = INT64_MAX;
  };

  FileWriter(const Environment& environment, const iceberg::TableMetadata& table, Options options);

  // The batch may be compact.
  void Write(const BatchPtr& batch);
  void EndFile();
  int64_t bytes_written() const { return bytes_written_; }
  // The files, in the order of their rows. None if no row was written.
  std::vector<iceberg::DataFile> Finish();

 private:
  void OpenFile();

  storage::ObjectStore& store_;
  const iceberg::TableMetadata& table_;
  Options options_;
  iceberg::Type stored_;
  iceberg::Projection to_stored_;
  FileFormat format_;
  std::map<int, iceberg::MetricsMode> metrics_modes_;

  std::vector<iceberg::DataFile> files_;
  int64_t bytes_written_ = 0;
  std::unique_ptr<storage::OutputFile> output_;
  std::unique_ptr<FileEncoder> encoder_;
};

}  // namespace meltrun::table
