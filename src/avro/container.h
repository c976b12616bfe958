#pragma once

#include <map>
#include <string>
#include <string_view>

#include "avro/schema.h"
#include "base/compression.h"

// Avro object container files.
namespace meltrun::avro {

using Metadata = std::map<std::string, std::string>;

class Reader {
 public:
  explicit Reader(BufferPtr file);

  const Metadata& metadata() const { return metadata_; }
  const SchemaPtr& schema() const { return schema_; }
  // Whole blocks until the batch has `rows_wanted`; null at the end of the file.
  BatchPtr Next(int64_t rows_wanted);
  BatchPtr ReadAll();

 private:
  BufferPtr file_;
  std::string_view rest_;
  Metadata metadata_;
  std::string_view sync_marker_;
  Codec codec_ = Codec::kNone;
  Node record_;
  SchemaPtr schema_;
};

// A whole file that holds `rows`.
std::string WriteFile(const arrow::RecordBatch& rows, const std::string& record_name, Metadata metadata, Codec codec);

}  // namespace meltrun::avro
