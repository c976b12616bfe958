#pragma once

#include <parquet/column_page.h>

#include <optional>

#include "base/arrow.h"
#include "parquet/file_assembly.h"

// meltrun's own encoder for the most common columns: top-level strings, and types that are stored as integers. It is
// faster than Arrow's encoders, which make a call for each value that they pack or compare.
namespace meltrun::parquet {

// Whether Parquet stores `type` as INT32 or INT64: integers, dates, times, and decimals of up to 18 digits.
bool IsStoredAsInteger(const arrow::DataType& type);
// Whether EncodeChunk supports a top-level column of `type`.
inline bool CanEncode(const arrow::DataType& type) {
  return IsStoredAsInteger(type) || arrow::is_binary_like(type.id());
}

// One column chunk as compressed pages in memory, so that chunks can be encoded in parallel and written in order.
struct EncodedChunk {
  std::optional<::parquet::DictionaryPage> dictionary;
  std::vector<::parquet::DataPageV1> pages;
  bool outgrew_dictionary = false;  // Whether the dictionary reached its size limit.
  ::parquet::EncodedStatistics statistics;
  ::parquet::SizeStatistics sizes;

  // Writes the pages and statistics to `output`, and closes its page writer.
  void WriteTo(const ChunkOutput& output) const;
};

// Encodes `values` with the encoding, codec and page size in `properties`. The values are also added to `bloom_filter`,
// unless it is null.
EncodedChunk EncodeChunk(const arrow::ArrayVector& values, const ::parquet::ColumnDescriptor& column,
                         const ::parquet::WriterProperties& properties, ::parquet::BloomFilter* bloom_filter);

}  // namespace meltrun::parquet
