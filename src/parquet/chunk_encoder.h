#pragma once

#include "base/arrow.h"
#include "parquet/file_assembly.h"

// Arrow's encoders pack bits and compare strings a value at a time, through calls. So the commonest columns are
// encoded here: top-level strings, and whatever is stored as an integer.
namespace meltrun::parquet {

bool IsStoredAsInteger(const arrow::DataType& type);
inline bool CanEncode(const arrow::DataType& type) {
  return IsStoredAsInteger(type) || arrow::is_binary_like(type.id());
}

// Writes one column chunk, with the encoding and the size of pages that `properties` give.
void EncodeChunk(const arrow::ArrayVector& values, const ::parquet::WriterProperties& properties, ChunkOutput output);

}  // namespace meltrun::parquet
