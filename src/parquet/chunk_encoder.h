#pragma once

#include <parquet/column_page.h>

#include <optional>

#include "base/arrow.h"
#include "parquet/file_assembly.h"

// Arrow's encoders pack bits and compare strings a value at a time, through calls. So the commonest columns are
// encoded here: top-level strings, and whatever is stored as an integer.
namespace meltrun::parquet {

bool IsStoredAsInteger(const arrow::DataType& type);
inline bool CanEncode(const arrow::DataType& type) {
  return IsStoredAsInteger(type) || arrow::is_binary_like(type.id());
}

// One column chunk as compressed pages, so that any thread can make it before its turn in the file.
struct EncodedChunk {
  std::optional<::parquet::DictionaryPage> dictionary;
  std::vector<::parquet::DataPageV1> pages;
  bool outgrew_dictionary = false;
  ::parquet::EncodedStatistics statistics;
  ::parquet::SizeStatistics sizes;

  void WriteTo(const ChunkOutput& output) const;
};

// With the encoding and the size of pages that `properties` give. `bloom_filter` may be null.
EncodedChunk EncodeChunk(const arrow::ArrayVector& values, const ::parquet::ColumnDescriptor& column,
                         const ::parquet::WriterProperties& properties, ::parquet::BloomFilter* bloom_filter);

}  // namespace meltrun::parquet
