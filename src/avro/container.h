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

using Metadata = std::map<std::string, std::string>;

class Reader {
 public:
  // `more` gives the pieces of the file that follow `start`, and then null.
  explicit Reader(BufferPtr start, std::function<BufferPtr()> more = nullptr);

  const Metadata& metadata() const { return metadata_; }
  const Node& record() const { return *record_; }
  const SchemaPtr& schema() const { return schema_; }
  // From now on the other columns are passed over. `columns` are ascending.
  void Select(const std::vector<int>& columns);
  // Null at the end of the file.
  BatchPtr Next();
  // False at the end of the file. `record` is valid until the next call.
  bool Next(Datum& record);
  // At the end: whether a writer would have closed the last block for its size, or there was none. A file that is cut
  // between blocks looks whole but for this.
  bool may_be_cut() const;

 private:
  // The unread bytes: at least `count`, unless the file ends first.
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

struct WriteOptions {
  Codec codec = Codec::kDeflate;
  std::optional<int> level;
  std::string record_name = "row";
  Metadata metadata;
};

// By the names of Iceberg's `write.avro.compression-codec`, and Avro's own.
Codec CodecNamed(const std::string& name);

class Writer {
 public:
  Writer(const arrow::Schema& schema, WriteOptions options, std::function<void(std::string_view)> sink);

  void Write(const arrow::RecordBatch& rows);
  void Close() { WriteBlock(); }

 private:
  void WriteBlock();

  WriteOptions options_;
  std::function<void(std::string_view)> sink_;
  std::shared_ptr<const Node> record_;
  std::string sync_marker_;
  std::string block_;
  int64_t block_rows_ = 0;
};

// A whole file that holds `rows`.
std::string WriteFile(const arrow::RecordBatch& rows, WriteOptions options);

}  // namespace meltrun::avro
