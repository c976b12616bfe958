#pragma once

#include <functional>
#include <string>

#include "ingest/source/file_reader.h"
#include "ingest/source/record_samples.h"
#include "storage/object_store.h"

namespace meltrun::ingest {

// Reads rows that come decoded, and the same each time: those of a Parquet or Avro file, or of a table's snapshot.
// Its position is their number, with a hash that tells them from any others.
class BatchReader final : public FileReader {
 public:
  struct Options {
    FileLabel label;  // Without a location for a table.
    std::string hash;
    std::move_only_function<BatchPtr()> next;  // Null after the last.
    const iceberg::TableMetadata* table = nullptr;
    // Whether they are the rows of a raw table, to be given as the messages they were. Each batch has one topic.
    bool holds_messages = false;
    bool has_sibling_partitions = false;
  };

  explicit BatchReader(Options options) : options_(std::move(options)) {}

  // `format` is PARQUET or AVRO. Only the columns that `wants` are read.
  static Options OfFile(storage::ObjectStore& store, const std::string& location, const std::string& format,
                        const std::function<bool(std::string_view)>& wants);

  Match Resume(const Resumption& from) override;
  std::shared_ptr<const Block> Next(Millis patience) override;
  bool ended() const override { return ended_; }

 private:
  Options options_;
  int64_t first_wanted_ = 0;
  int64_t read_ = 0;
  RecordSamples samples_;
  bool ended_ = false;
};

}  // namespace meltrun::ingest
