#pragma once

#include <functional>
#include <string>

#include "connectors/files/block_reader.h"
#include "connectors/files/record_samples.h"
#include "storage/object_store.h"

namespace meltrun::ingest {

// Reads rows that are already decoded and always come in the same order: those of a Parquet or Avro file, or of a
// table's snapshot. A position is a row count, together with a hash that identifies the file or the snapshot.
class BatchReader final : public BlockReader {
 public:
  struct Options {
    FileLabel label;                                // Has no location if the rows come from a table.
    std::string hash;                               // Identifies the file's content, or the snapshot.
    std::move_only_function<BatchPtr()> next;       // Returns the next batch, or null after the last.
    const iceberg::TableMetadata* table = nullptr;  // Set if the rows come from a table.
    // Whether the rows are those of a raw table, and are to be replayed as the Kafka messages that they once were. Each
    // batch must then have a single topic.
    bool holds_messages = false;
    bool has_sibling_partitions = false;  // Whether those messages come from a topic with several partitions.
  };

  explicit BatchReader(Options options) : options_(std::move(options)) {}

  // Opens a file whose `format` is "PARQUET" or "AVRO". Only the columns that `wants` accepts are read.
  static Options OfFile(storage::ObjectStore& store, const std::string& location, const std::string& format,
                        const std::function<bool(std::string_view)>& wants);

  PositionMatch Resume(const Resumption& from) override;
  std::shared_ptr<const Block> Next(Millis patience) override;
  bool ended() const override { return ended_; }

 private:
  Options options_;
  int64_t first_wanted_ = 0;  // The rows before this one are skipped.
  int64_t read_ = 0;          // How many rows have been read, including skipped ones.
  RecordSamples samples_;
  bool ended_ = false;
};

}  // namespace meltrun::ingest
