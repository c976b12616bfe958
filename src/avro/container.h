#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "avro/datum.h"
#include "base/compression.h"

// Avro object container files.
namespace meltrun::avro {

// The key-value pairs in a file's header.
using Metadata = std::map<std::string, std::string>;

// Reads an Avro container file from start to end, as Arrow batches or one record at a time.
class ContainerReader {
 public:
  // `start` is the whole file or its first part. `more` returns each following part, and then null.
  explicit ContainerReader(BufferPtr start, std::function<BufferPtr()> more = nullptr);

  const Metadata& metadata() const { return metadata_; }
  // The file's Avro schema.
  const Node& record() const { return *record_; }
  // The Arrow schema of the selected columns.
  const SchemaPtr& schema() const { return schema_; }
  // Makes later batches hold only `columns`, which are ascending indexes of the record's fields. The others are
  // skipped.
  void Select(const std::vector<int>& columns);
  // Returns the next batch of rows, or null at the end of the file.
  BatchPtr Next();
  // Reads the next record, or returns false at the end of the file. `record` is valid until the next call.
  bool Next(Datum& record);
  // Whether the file may have been truncated between blocks, which Avro itself cannot detect. True if there are no
  // blocks, or if the last one looks full by the limits of common writers. Call it after reading to the end.
  bool may_be_cut() const;

 private:
  // Returns the unread bytes, after fetching until there are at least `count` or the file ends.
  std::string_view& Unread(int64_t count);
  int64_t NextLong();
  std::string_view NextBytes();
  bool NextBlock();

  std::function<BufferPtr()> more_;
  BufferPtr held_;
  std::string_view unread_;
  Metadata metadata_;
  std::string sync_marker_;
  Codec codec_ = Codec::kNone;
  std::shared_ptr<const Node> record_;
  std::vector<uint8_t> selected_;  // A flag for each of the record's members.
  SchemaPtr schema_;
  std::string block_;
  size_t block_offset_ = 0;
  int64_t block_rows_left_ = 0;
  int64_t block_rows_ = 0;
  int64_t previous_block_rows_ = 0;
};

// How an Avro container file is compressed, and what its header holds.
struct ContainerOptions {
  Codec codec = Codec::kDeflate;
  std::optional<int> level;
  std::string record_name = "row";
  Metadata metadata;
};

// Returns the codec for a value of Iceberg's `write.avro.compression-codec`, or for Avro's own name. Throws if unknown.
Codec CodecNamed(const std::string& name);

// Writes Arrow batches as an Avro container file, passing the file's bytes to `sink` in order.
class ContainerWriter {
 public:
  ContainerWriter(const arrow::Schema& schema, ContainerOptions options, std::function<void(std::string_view)> sink);

  void Write(const arrow::RecordBatch& rows);
  void Close() { WriteBlock(); }

 private:
  void WriteBlock();

  ContainerOptions options_;
  std::function<void(std::string_view)> sink_;
  std::shared_ptr<const Node> record_;
  std::string sync_marker_;
  std::string block_;
  int64_t block_rows_ = 0;
};

// Returns the bytes of a complete Avro file that holds `rows`.
std::string WriteFile(const arrow::RecordBatch& rows, ContainerOptions options);

}  // namespace meltrun::avro
