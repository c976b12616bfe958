#pragma once

#include <memory>
#include <vector>

#include "iceberg/metrics.h"
#include "iceberg/projection.h"
#include "parquet/writer.h"
#include "table/table.h"

namespace meltrun::table {

// Where a new file goes: in its partition's folder, if it has just one. `suffix` ends its name.
std::string NewFileLocation(const iceberg::TableMetadata& table, const std::optional<iceberg::Partition>& partition,
                            std::string_view suffix);

// Writes rows of one partition as Parquet by the table's `write.*` properties, and starts a new file at the target
// size.
class FileWriter {
 public:
  struct Options {
    iceberg::Type row;
    iceberg::DataFile prototype;  // The content, partition and so on that every file gets.
    int64_t target_bytes = 0;     // With 0, the table's target.
  };

  FileWriter(const Environment& environment, const iceberg::TableMetadata& table, Options options);

  void Write(const BatchPtr& batch);
  // The files, in the order of their rows. None if no row was written.
  std::vector<iceberg::DataFile> Finish();

 private:
  void OpenFile();
  void CloseFile();
  void CountNans(const arrow::RecordBatch& batch);

  storage::ObjectStore& store_;
  const iceberg::TableMetadata& table_;
  Options options_;
  iceberg::Type stored_;
  iceberg::Projection to_stored_;
  parquet::WriteOptions parquet_options_;
  std::map<int, iceberg::MetricsMode> metrics_modes_;

  std::vector<iceberg::DataFile> files_;
  std::map<int, int64_t> nan_counts_;
  std::unique_ptr<storage::OutputFile> output_;
  std::unique_ptr<parquet::Writer> parquet_;
};

}  // namespace meltrun::table
