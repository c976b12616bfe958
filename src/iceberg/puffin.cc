#include "iceberg/puffin.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/hash.h"
#include "iceberg/data_file.h"

namespace meltrun::iceberg {
namespace {

constexpr std::string_view kVectorMagic = "\xD1\xD3\x39\x64";

// The library checks only the lengths, which must be right by now, and trusts the order of what it has read.
bool IsWellFormed(std::string_view bitmap) {
  auto buckets = LoadLittle<uint64_t>(bitmap);
  bitmap.remove_prefix(sizeof buckets);
  for (int64_t last_key = -1; buckets > 0; --buckets) {
    const auto key = LoadLittle<uint32_t>(bitmap);
    bitmap.remove_prefix(sizeof key);
    const auto bucket = roaring::Roaring::readSafe(bitmap.data(), bitmap.size());
    if (key <= std::exchange(last_key, key) || !roaring_bitmap_internal_validate(&bucket.roaring, nullptr))
      return false;
    bitmap.remove_prefix(roaring::Roaring::serializedSizeInBytesSafe(bitmap.data(), bitmap.size()));
  }
  return true;
}

}  // namespace

std::string EncodeVector(Bitmap positions) {
  positions.runOptimize();
  std::string body(kVectorMagic);
  body.resize(kVectorMagic.size() + positions.getSizeInBytes());
  positions.write(&body[kVectorMagic.size()]);
  std::string blob;
  AppendBig(blob, static_cast<uint32_t>(body.size()));
  blob += body;
  AppendBig(blob, Crc32(body));
  return blob;
}

Bitmap DecodeVector(std::string_view blob) {
  constexpr size_t kFrameBytes = 8;
  if (blob.size() < kFrameBytes || LoadBig<uint32_t>(blob) != blob.size() - kFrameBytes) {
    throw Error("a deletion vector has the wrong length");
  }
  const std::string_view body = blob.substr(4, blob.size() - kFrameBytes);
  if (!body.starts_with(kVectorMagic) || LoadBig<uint32_t>(blob.substr(blob.size() - 4)) != Crc32(body)) {
    throw Error("a deletion vector is damaged");
  }
  const std::string_view bitmap = body.substr(kVectorMagic.size());
  Bitmap positions = Bitmap::readSafe(bitmap.data(), bitmap.size());
  if (!IsWellFormed(bitmap)) throw Error("a deletion vector is malformed");
  return positions;
}

PuffinFile WritePuffin(std::span<const DeletionVector> vectors) {
  constexpr std::string_view kFileMagic = "PFA1";
  std::vector<std::pair<std::string, size_t>> blobs;  // Each with the index of its vector.
  for (const DeletionVector& vector : vectors) blobs.emplace_back(EncodeVector(*vector.positions), blobs.size());
  std::ranges::stable_sort(blobs, {}, [](const auto& blob) { return blob.first.size(); });

  PuffinFile file{std::string(kFileMagic), std::vector<Extent>(vectors.size())};
  Json entries = Json::array();
  size_t previous_length = 0;
  for (const auto& [blob, i] : blobs) {
    if (std::exchange(previous_length, blob.size()) == blob.size()) file.bytes += '\0';
    file.extents[i] = {std::ssize(file.bytes), std::ssize(blob)};
    file.bytes += blob;
    entries.push_back({
        {"type", "deletion-vector-v1"},
        {"fields", {kPositionFieldId}},
        {"snapshot-id", -1},
        {"sequence-number", -1},
        {"offset", file.extents[i].offset},
        {"length", file.extents[i].length},
        {"properties",
         {{"referenced-data-file", vectors[i].data_file},
          {"cardinality", std::to_string(vectors[i].positions->cardinality())}}},
    });
  }
  const std::string footer = Json{{"blobs", std::move(entries)}, {"properties", {{"created-by", "meltrun"}}}}.dump();
  file.bytes += kFileMagic;
  file.bytes += footer;
  AppendLittle(file.bytes, static_cast<uint32_t>(footer.size()));
  AppendLittle(file.bytes, uint32_t{0});  // No flags: the footer is not compressed.
  file.bytes += kFileMagic;
  return file;
}

}  // namespace meltrun::iceberg
