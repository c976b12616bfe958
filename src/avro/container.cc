#include "avro/container.h"

#include <fmt/format.h>

#include <array>

#include "avro/datum.h"
#include "base/bytes.h"
#include "base/hash.h"
#include "base/random.h"
#include "base/units.h"

namespace meltrun::avro {
namespace {

constexpr std::string_view kMagic = "Obj\x01";
constexpr int kSyncMarkerBytes = 16;
constexpr int64_t kBlockBytes = 256 * kKiB;

using NamedCodec = std::pair<std::string_view, Codec>;
constexpr std::array<NamedCodec, 4> kCodecs = {
    {{"null", Codec::kNone}, {"deflate", Codec::kDeflate}, {"snappy", Codec::kSnappy}, {"zstandard", Codec::kZstd}}};

std::string PackBlock(Codec codec, std::string_view plain) {
  std::string packed = Compress(codec, plain);
  if (codec == Codec::kSnappy) AppendBig(packed, Crc32(plain));
  return packed;
}

std::string UnpackBlock(Codec codec, std::string_view packed) {
  if (codec != Codec::kSnappy) return Decompress(codec, packed);
  std::string plain = Decompress(codec, TakeFixed(packed, std::ssize(packed) - 4));
  if (LoadBig<uint32_t>(packed) != Crc32(plain)) throw Error("an Avro block fails its checksum");
  return plain;
}

}  // namespace

Reader::Reader(BufferPtr file) : file_(std::move(file)), rest_(*file_) {
  if (!rest_.starts_with(kMagic)) throw Error("this is not an Avro file");
  rest_.remove_prefix(kMagic.size());
  while (const int64_t count = TakeBlockCount(rest_)) {
    for (int64_t i = 0; i < count; ++i) {
      const std::string key(TakeBytes(rest_));
      metadata_[key] = TakeBytes(rest_);
    }
  }
  sync_marker_ = TakeFixed(rest_, kSyncMarkerBytes);
  if (const auto name = metadata_.find("avro.codec"); name != metadata_.end()) {
    const auto* known = std::ranges::find(kCodecs, name->second, &NamedCodec::first);
    if (known == kCodecs.end()) throw Error(fmt::format("the Avro codec {} is not supported", name->second));
    codec_ = known->second;
  }
  record_ = Compile(Json::parse(metadata_["avro.schema"]));
  schema_ = ArrowSchema(record_);
}

BatchPtr Reader::Next(int64_t rows_wanted) {
  if (rest_.empty()) return nullptr;
  const auto builder = MakeBatchBuilder(schema_);
  while (!rest_.empty() && builder->length() < rows_wanted) {
    const int64_t rows = TakeLong(rest_);
    const std::string block = UnpackBlock(codec_, TakeBytes(rest_));
    if (TakeFixed(rest_, kSyncMarkerBytes) != sync_marker_ || rows > std::ssize(block)) {
      throw Error("an Avro block is damaged");
    }
    std::string_view input = block;
    for (int64_t row = 0; row < rows; ++row) TakeValue(input, record_, *builder);
    if (!input.empty()) throw Error("an Avro block holds more than its header says");
  }
  return FinishBatch(schema_, *builder);
}

BatchPtr Reader::ReadAll() {
  const BatchPtr rows = Next(INT64_MAX);
  return rows ? rows : Concatenate(schema_, {});
}

std::string WriteFile(const arrow::RecordBatch& rows, const std::string& record_name, Metadata metadata, Codec codec) {
  const Json schema = SchemaFor(*rows.schema(), record_name);
  const auto* known = std::ranges::find(kCodecs, codec, &NamedCodec::second);
  Invariant(known != kCodecs.end());
  metadata["avro.schema"] = schema.dump();
  metadata["avro.codec"] = known->first;

  std::string file(kMagic);
  PutLong(file, std::ssize(metadata));
  for (const auto& [key, value] : metadata) {
    PutBytes(file, key);
    PutBytes(file, value);
  }
  PutLong(file, 0);
  const std::string sync_marker = RandomBytes(kSyncMarkerBytes);
  file += sync_marker;

  const Node record = Compile(schema);
  const ArrayPtr records = Unwrap(rows.ToStructArray());
  for (int64_t row = 0; row < rows.num_rows();) {
    std::string block;
    const int64_t first_row = row;
    while (row < rows.num_rows() && std::ssize(block) < kBlockBytes) PutValue(block, record, *records, row++);
    PutLong(file, row - first_row);
    PutBytes(file, PackBlock(codec, block));
    file += sync_marker;
  }
  return file;
}

}  // namespace meltrun::avro
