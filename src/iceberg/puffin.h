#pragma once

#include <roaring/roaring64map.hh>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/extent.h"
#include "base/json.h"

namespace meltrun::iceberg {

// A set of row positions in one data file.
using Bitmap = roaring::Roaring64Map;

// These convert to and from the Puffin blob of a deletion vector: length, magic, bitmap and checksum. DecodeVector
// throws if any of those is invalid.
std::string EncodeVector(Bitmap positions);
Bitmap DecodeVector(std::string_view blob);

// The deleted rows of one data file, as input to WritePuffin.
struct DeletionVector {
  std::string_view data_file;
  const Bitmap* positions;
};

// An encoded Puffin file.
struct PuffinFile {
  std::string bytes;
  std::vector<Extent> extents;  // The byte range of each vector, in the order of the input.
};

// Encodes deletion vectors as one Puffin file.
//
// The layout works around a bug in DuckDB 1.5, which extends a read up to its next cached range if the gap is no longer
// than the read, and then mistakes the vector at the start of the range for any other within it. So the vectors are
// ordered by size, with a byte of padding between those of equal size.
PuffinFile WritePuffin(std::span<const DeletionVector> vectors);

}  // namespace meltrun::iceberg
