#pragma once

#include <roaring/roaring64map.hh>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/extent.h"
#include "base/json.h"

namespace meltrun::iceberg {

// Positions of rows in one data file.
using Bitmap = roaring::Roaring64Map;

// The blob of a deletion vector: length, magic, bitmap and checksum. Decoding throws if any is wrong.
std::string EncodeVector(Bitmap positions);
Bitmap DecodeVector(std::string_view blob);

struct DeletionVector {
  std::string_view data_file;
  const Bitmap* positions;
};

struct PuffinFile {
  std::string bytes;
  std::vector<Extent> extents;  // Of each vector, in the order in which they were given.
};

// DuckDB 1.5 extends a read up to the next range that it has cached, if that gap is no longer than the read. It then
// takes the vector at the start of the range for any other within it. So each vector here ends further behind the one
// before it than that one is long.
PuffinFile WritePuffin(std::span<const DeletionVector> vectors);

}  // namespace meltrun::iceberg
