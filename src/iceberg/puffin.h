#pragma once

#include <roaring/roaring64map.hh>
#include <string>
#include <string_view>

#include "base/extent.h"
#include "base/json.h"

namespace meltrun::iceberg {

// Positions of rows in one data file.
using Bitmap = roaring::Roaring64Map;

// The blob of a deletion vector: length, magic, bitmap and checksum. Decoding throws if any is wrong.
std::string EncodeVector(Bitmap positions);
Bitmap DecodeVector(std::string_view blob);

// Builds a Puffin file of deletion vectors in memory.
class PuffinWriter {
 public:
  Extent AddVector(const std::string& data_file, const Bitmap& positions);
  std::string Finish() &&;

 private:
  static constexpr std::string_view kMagic = "PFA1";

  std::string file_{kMagic};
  Json blobs_ = Json::array();
};

}  // namespace meltrun::iceberg
