#include "avro/container.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <array>

#include "base/bytes.h"
#include "base/hash.h"
#include "base/memo.h"
#include "base/random.h"
#include "base/row_cursor.h"
#include "base/units.h"

namespace meltrun::avro {
namespace {

constexpr std::string_view kMagic = "Obj\x01";
constexpr int kSyncMarkerBytes = 16;
constexpr int kLongBytesMax = 10;
constexpr int64_t kBlockBytes = 256 * kKiB;

using NamedCodec = std::pair<std::string_view, Codec>;
constexpr std::array<NamedCodec, 6> kCodecs = {{{"null", Codec::kNone},
                                                {"deflate", Codec::kDeflate},
                                                {"snappy", Codec::kSnappy},
                                                {"zstandard", Codec::kZstd},
                                                {"bzip2", Codec::kBzip2},
                                                {"xz", Codec::kXz}}};

std::string PackBlock(Codec codec, std::optional<int> level, std::string_view plain) {
  std::string packed = Compress(codec, plain, level);
  if (codec == Codec::kSnappy) AppendBig(packed, Crc32(plain));
  return packed;
}

std::string UnpackBlock(Codec codec, std::string_view packed) {
  if (codec != Codec::kSnappy) return Decompress(codec, packed);
  std::string plain = Decompress(codec, TakeFixed(packed, std::ssize(packed) - 4));
  if (LoadBig<uint32_t>(packed) != Crc32(plain)) throw Error("an Avro block fails its checksum");
  return plain;
}

std::string FingerprintOf(const arrow::Schema& schema) { return schema.fingerprint() + schema.metadata_fingerprint(); }

}  // namespace

ContainerReader::ContainerReader(BufferPtr start, std::function<BufferPtr()> more)
    : more_(std::move(more)), held_(std::move(start)), unread_(*held_) {
  if (!Unread(kMagic.size()).starts_with(kMagic)) throw Error("this is not an Avro file");
  unread_.remove_prefix(kMagic.size());
  while (int64_t count = NextLong()) {
    if (count < 0) NextLong();  // The size in bytes.
    for (; count != 0; count += count < 0 ? 1 : -1) {
      const std::string key(NextBytes());
      metadata_[key] = NextBytes();
    }
  }
  sync_marker_ = TakeFixed(Unread(kSyncMarkerBytes), kSyncMarkerBytes);
  if (const auto name = metadata_.find("avro.codec"); name != metadata_.end()) {
    const auto* known = std::ranges::find(kCodecs, name->second, &NamedCodec::first);
    if (known == kCodecs.end()) throw Error(fmt::format("the Avro codec {} is not supported", name->second));
    codec_ = known->second;
  }
  record_ = CompileShared(metadata_["avro.schema"]);
  selected_.assign(record_->children.size(), 1);
  schema_ = ArrowSchema(*record_);
}

std::string_view& ContainerReader::Unread(int64_t count) {
  while (std::ssize(unread_) < count && more_) {
    const BufferPtr piece = more_();
    if (!piece) break;
    held_ = arrow::Buffer::FromString(std::string(unread_).append(std::string_view(*piece)));
    unread_ = std::string_view(*held_);
  }
  return unread_;
}

int64_t ContainerReader::NextLong() { return TakeLong(Unread(kLongBytesMax)); }

std::string_view ContainerReader::NextBytes() {
  const int64_t size = NextLong();
  return TakeFixed(Unread(size <= kGiB ? size : 0), size);
}

bool ContainerReader::NextBlock() {
  if (block_offset_ != block_.size()) throw Error("an Avro block holds more than its header says");
  if (Unread(1).empty()) return false;
  block_rows_left_ = NextLong();
  previous_block_rows_ = std::exchange(block_rows_, block_rows_left_);
  block_ = UnpackBlock(codec_, NextBytes());
  block_offset_ = 0;
  if (TakeFixed(Unread(kSyncMarkerBytes), kSyncMarkerBytes) != sync_marker_ || block_rows_left_ < 0 ||
      block_rows_left_ > std::ssize(block_)) {
    throw Error("an Avro block is damaged");
  }
  return true;
}

void ContainerReader::Select(const std::vector<int>& columns) {
  arrow::FieldVector fields;
  std::ranges::fill(selected_, 0);
  for (const int column : columns) {
    fields.push_back(record_->children[column].field);
    selected_[column] = 1;
  }
  schema_ = arrow::schema(std::move(fields));
}

BatchPtr ContainerReader::Next() {
  const auto builder = MakeBatchBuilder(schema_);
  std::vector<arrow::ArrayBuilder*> targets;
  for (int next = 0; const uint8_t selected : selected_)
    targets.push_back(selected != 0 ? builder->child(next++) : nullptr);
  for (size_t bytes = 0;
       builder->length() < kBatchRowsMax && bytes < kBatchBytes && (block_rows_left_ > 0 || NextBlock());) {
    const int64_t rows = std::min(block_rows_left_, kBatchRowsMax - builder->length());
    std::string_view input = std::string_view(block_).substr(block_offset_);
    for (int64_t row = 0; row < rows; ++row) {
      for (size_t i = 0; const Node& member : record_->children) {
        arrow::ArrayBuilder* target = targets[i++];
        if (target != nullptr) {
          TakeValue(input, member, *target);
        } else {
          SkipValue(input, member);
        }
      }
    }
    Check(As<arrow::StructBuilder>(*builder).AppendValues(rows, nullptr));
    bytes += block_.size() - block_offset_ - input.size();
    block_offset_ = block_.size() - input.size();
    block_rows_left_ -= rows;
  }
  return builder->length() == 0 ? nullptr : FinishBatch(schema_, *builder);
}

bool ContainerReader::Next(Datum& record) {
  while (block_rows_left_ == 0) {
    if (!NextBlock()) return false;
  }
  std::string_view input = std::string_view(block_).substr(block_offset_);
  TakeDatum(input, *record_, record);
  block_offset_ = block_.size() - input.size();
  --block_rows_left_;
  return true;
}

bool ContainerReader::may_be_cut() const {
  constexpr std::array<int64_t, 3> kUsualBlockBytes = {16'000, 64'000,
                                                       kBlockBytes};  // Python's and Rust's, Java's, ours.
  const auto just_exceeds = [&](int64_t bytes) {
    return std::ssize(block_) >= bytes && std::ssize(block_) - bytes <= std::ssize(block_) / block_rows_ * 2;
  };
  return block_rows_ == 0 || block_rows_ == previous_block_rows_ || std::ranges::any_of(kUsualBlockBytes, just_exceeds);
}

Codec CodecNamed(const std::string& name) {
  static const std::map<std::string, Codec> kByName = {{"gzip", Codec::kDeflate},      {"deflate", Codec::kDeflate},
                                                       {"zstd", Codec::kZstd},         {"zstandard", Codec::kZstd},
                                                       {"snappy", Codec::kSnappy},     {"none", Codec::kNone},
                                                       {"uncompressed", Codec::kNone}, {"null", Codec::kNone}};
  const auto codec = kByName.find(absl::AsciiStrToLower(name));
  if (codec != kByName.end()) return codec->second;
  throw Error(fmt::format("\"{}\" is not an Avro codec", name),
              "Set write.avro.compression-codec to gzip, zstd, snappy or uncompressed.");
}

ContainerWriter::ContainerWriter(const arrow::Schema& schema, ContainerOptions options,
                                 std::function<void(std::string_view)> sink)
    : options_(std::move(options)), sink_(std::move(sink)), sync_marker_(RandomBytes(kSyncMarkerBytes)) {
  static Memo<std::pair<std::string, std::string>, std::string> texts;
  const std::string described = texts.Get({FingerprintOf(schema), options_.record_name},
                                          [&] { return SchemaFor(schema, options_.record_name).dump(); });
  record_ = CompileShared(described);
  const auto* known = std::ranges::find(kCodecs, options_.codec, &NamedCodec::second);
  Invariant(known != kCodecs.end());
  options_.metadata["avro.schema"] = described;
  options_.metadata["avro.codec"] = known->first;

  std::string header(kMagic);
  PutLong(header, std::ssize(options_.metadata));
  for (const auto& [key, value] : options_.metadata) {
    PutBytes(header, key);
    PutBytes(header, value);
  }
  PutLong(header, 0);
  sink_(header + sync_marker_);
}

void ContainerWriter::Write(const arrow::RecordBatch& rows) {
  const arrow::ArrayVector& columns = rows.columns();
  for (int64_t row = 0; row < rows.num_rows(); ++row) {
    for (size_t i = 0; i < columns.size(); ++i) PutValue(block_, record_->children[i], *columns[i], row);
    ++block_rows_;
    if (std::ssize(block_) >= kBlockBytes) WriteBlock();
  }
}

void ContainerWriter::WriteBlock() {
  if (block_rows_ == 0) return;
  std::string framed;
  PutLong(framed, std::exchange(block_rows_, 0));
  PutBytes(framed, PackBlock(options_.codec, options_.level, block_));
  sink_(framed += sync_marker_);
  block_.clear();
}

std::string WriteFile(const arrow::RecordBatch& rows, ContainerOptions options) {
  std::string file;
  ContainerWriter writer(*rows.schema(), std::move(options), [&](std::string_view bytes) { file += bytes; });
  writer.Write(rows);
  writer.Close();
  return file;
}

}  // namespace meltrun::avro
