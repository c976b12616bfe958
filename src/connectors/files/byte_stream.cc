#include "connectors/files/byte_stream.h"

#include <iconv.h>
#include <unistd.h>

#include <array>

#include "base/compression.h"
#include "base/text.h"
#include "base/units.h"

namespace meltrun::ingest {
namespace {

constexpr std::string_view kGzipMagic = "\x1f\x8b";
constexpr std::string_view kZstdMagic = "\x28\xb5\x2f\xfd";
constexpr std::string_view kZstdSkippableMagic = "\x50\x2a\x4d\x18";  // pzstd starts with one.

Codec CodecOf(std::string_view start) {
  if (start.starts_with(kGzipMagic)) return Codec::kGzip;
  return start.starts_with(kZstdMagic) || start.starts_with(kZstdSkippableMagic) ? Codec::kZstd : Codec::kNone;
}

// Returns the encoding that a byte-order mark indicates, or else `given`. Returns "" for UTF-8.
std::string EncodingOf(std::string_view start, const std::string& given) {
  using std::string_view_literals::operator""sv;
  if (start.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (start.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (start.starts_with("\xff\xfe")) return "UTF-16LE";
  if (start.starts_with("\xfe\xff")) return "UTF-16BE";
  const bool is_utf8 = absl::EqualsIgnoreCase(given, "UTF-8") || absl::EqualsIgnoreCase(given, "UTF8");
  return is_utf8 || start.starts_with(kByteOrderMark) ? "" : given;
}

using IconvHandle = std::unique_ptr<std::remove_pointer_t<iconv_t>, decltype(&iconv_close)>;

IconvHandle OpenConverter(const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw Error::Usage(fmt::format("there is no encoding \"{}\"", Excerpt(encoding)),
                       "Give a name like UTF-8, UTF-16LE, windows-1252, ISO-8859-1 or Shift_JIS.");
  }
  return {converter, iconv_close};
}

// Keeps its own offset, so that several streams can read one open file.
class RegularFileStream final : public ByteStream {
 public:
  explicit RegularFileStream(std::shared_ptr<File> file)
      : file_(std::move(file)), start_(lseek(file_->descriptor(), 0, SEEK_CUR)) {}

  size_t ReadSome(std::span<char> into) override {
    const size_t count = file_->ReadAt(start_ + offset_, into);
    offset_ += static_cast<int64_t>(count);
    return count;
  }
  bool Seek(int64_t offset) override {
    offset_ = offset;
    return true;
  }
  bool may_grow() const override { return true; }

 private:
  std::shared_ptr<File> file_;
  int64_t start_;  // Not 0 if standard input is a file that has been partly read.
  int64_t offset_ = 0;
};

class PipeStream final : public ByteStream {
 public:
  explicit PipeStream(std::shared_ptr<File> file) : file_(std::move(file)) {}

  size_t ReadSome(std::span<char> into) override { return file_->ReadSome(into); }
  bool Await(Millis patience) override { return file_->AwaitInput(patience); }

 private:
  std::shared_ptr<File> file_;
};

// Reads into `buffer` until the bytes tell whether the input has a magic number or a byte-order mark.
std::string_view ReadMagic(ByteStream& input, std::span<char> buffer) {
  constexpr size_t kMagicBytes = 4;
  std::string_view start;
  for (size_t count = 1; count > 0 && start.size() < kMagicBytes && !start.contains('\n');) {
    count = input.ReadSome(buffer.subspan(start.size()));
    start = {buffer.data(), start.size() + count};
  }
  return start;
}

size_t MoveBytes(std::string_view& from, std::span<char> into) {
  const size_t count = from.copy(into.data(), into.size());
  from.remove_prefix(count);
  return count;
}

class ObjectStream final : public ByteStream {
 public:
  ObjectStream(storage::ObjectStore& store, std::string location, int64_t size)
      : store_(store), location_(std::move(location)), size_(size) {}

  size_t ReadSome(std::span<char> into) override {
    if (unread_.empty() && fetched_ < size_) {
      piece_ = store_.ReadRange(location_, fetched_, std::min(8 * kMiB, size_ - fetched_));
      fetched_ += piece_->size();
      unread_ = std::string_view(*piece_);
    }
    return MoveBytes(unread_, into);
  }

 private:
  storage::ObjectStore& store_;
  std::string location_;
  int64_t size_;
  int64_t fetched_ = 0;
  BufferPtr piece_;
  std::string_view unread_;
};

// Decompresses the input if it starts with a known magic number, and otherwise passes it through.
class DecompressingStream final : public ByteStream {
 public:
  DecompressingStream(std::unique_ptr<ByteStream> compressed, std::string name)
      : compressed_(std::move(compressed)), name_(std::move(name)) {}

  bool Await(Millis patience) override { return !unread_.empty() || filled_output_ || compressed_->Await(patience); }

  size_t ReadSome(std::span<char> into) override {
    if (buffer_.empty()) Start();
    if (stream_) return At(name_, [&, &stream = *stream_] { return Decompress(stream, into); });
    if (unread_.empty()) return compressed_->ReadSome(into);
    return MoveBytes(unread_, into);
  }

 private:
  void Start() {
    buffer_.resize(256 * kKiB);
    unread_ = ReadMagic(*compressed_, buffer_);
    if (const Codec codec = CodecOf(unread_); codec != Codec::kNone) stream_.emplace(codec);
  }

  size_t Take(Decompressor& stream, std::span<char> into) try {
    return stream.Take(unread_, into);
  } catch (const Error& error) {
    throw Error(
        fmt::format("the compressed data is damaged ({})", error.what()),
        "Its checksum comes last, so wrong rows may have been committed. Roll the table back to before this file, "
        "and read a sound copy.");
  }

  size_t Decompress(Decompressor& stream, std::span<char> into) {
    while (true) {
      const size_t count = unread_.empty() && !filled_output_ ? 0 : Take(stream, into);
      filled_output_ = count == into.size();
      if (count > 0) return count;
      if (!unread_.empty()) continue;
      unread_ = {buffer_.data(), compressed_->ReadSome(buffer_)};
      if (unread_.empty() && stream.is_whole()) return 0;
      if (unread_.empty())
        throw Error("the compressed data is cut off",
                    "If the file is still being written, run the command again later.");
    }
  }

  std::unique_ptr<ByteStream> compressed_;
  std::string name_;
  std::vector<char> buffer_;
  std::string_view unread_;
  std::optional<Decompressor> stream_;
  bool filled_output_ = false;  // If set, the decompressor may have more output without more input.
};

// Converts the input to UTF-8 if it has a byte-order mark or a stated encoding, and otherwise passes it through.
class Utf8Stream final : public ByteStream {
 public:
  Utf8Stream(std::unique_ptr<ByteStream> encoded, std::string name, std::string encoding)
      : encoded_(std::move(encoded)), name_(std::move(name)), encoding_(std::move(encoding)) {}

  bool Await(Millis patience) override { return !text_.empty() || is_invalid_ || encoded_->Await(patience); }
  bool may_grow() const override { return encoded_->may_grow(); }
  bool is_cut_off() const override { return !unconverted_.empty(); }

  size_t ReadSome(std::span<char> into) override {
    if (read_.empty()) Start();
    if (!converter_ && text_.empty()) return encoded_->ReadSome(into);
    while (text_.empty()) {
      if (is_invalid_) {
        throw Error(fmt::format("{} is not {} text at byte {}", name_, encoding_, converted_bytes_),
                    "Name the file's encoding with --encoding.");
      }
      const size_t count = encoded_->ReadSome(read_);
      if (count == 0) return Flush(into);
      Convert({read_.data(), count});
    }
    return MoveBytes(text_, into);
  }

 private:
  void Start() {
    read_.resize(64 * kKiB);
    text_ = ReadMagic(*encoded_, read_);
    encoding_ = EncodingOf(text_, encoding_);
    if (encoding_.empty()) return;
    converter_ = OpenConverter(encoding_);
    Convert(text_);
  }

  // Some encodings hold a letter back, in case an accent follows it.
  size_t Flush(std::span<char> into) {
    char* out = converted_.data();
    size_t out_left = converted_.size();
    iconv(converter_.get(), nullptr, nullptr, &out, &out_left);
    text_ = {converted_.data(), out};
    return MoveBytes(text_, into);
  }

  // An incomplete character at the end of `bytes` is kept for the next call.
  void Convert(std::string_view bytes) {
    constexpr size_t kGrowthMax = 12;  // A byte of some encodings stands for up to four code points.
    unconverted_ += bytes;
    converted_.resize(std::max(converted_.size(), kGrowthMax * unconverted_.size()));
    char* in = unconverted_.data();
    char* out = converted_.data();
    size_t in_left = unconverted_.size();
    size_t out_left = converted_.size();
    is_invalid_ = iconv(converter_.get(), &in, &in_left, &out, &out_left) == SIZE_MAX && errno != EINVAL;
    converted_bytes_ += unconverted_.size() - in_left;
    unconverted_.erase(0, unconverted_.size() - in_left);
    text_ = {converted_.data(), out};
  }

  std::unique_ptr<ByteStream> encoded_;
  std::string name_;
  std::string encoding_;
  IconvHandle converter_{nullptr, iconv_close};
  std::vector<char> read_;
  std::string unconverted_;
  std::vector<char> converted_;
  std::string_view text_;  // Output that ReadSome has not returned yet.
  size_t converted_bytes_ = 0;
  bool is_invalid_ = false;
};

}  // namespace

std::unique_ptr<ByteStream> ByteStream::Of(const std::shared_ptr<File>& file, const std::string& name,
                                           const std::string& encoding) {
  if (!file->IsRegular())
    return std::make_unique<Utf8Stream>(std::make_unique<DecompressingStream>(std::make_unique<PipeStream>(file), name),
                                        name, encoding);
  std::unique_ptr<ByteStream> input = std::make_unique<RegularFileStream>(file);
  std::array<char, 4> magic{};
  const std::string_view start(magic.data(), input->ReadSome(magic));
  input->Seek(0);
  if (CodecOf(start) != Codec::kNone) {
    input = std::make_unique<DecompressingStream>(std::move(input), name);
  } else if (EncodingOf(start, encoding).empty()) {
    return input;
  }
  return std::make_unique<Utf8Stream>(std::move(input), name, encoding);
}

std::unique_ptr<ByteStream> ByteStream::Of(storage::ObjectStore& store, const std::string& location, int64_t size,
                                           const std::string& encoding) {
  auto decompressed =
      std::make_unique<DecompressingStream>(std::make_unique<ObjectStream>(store, location, size), location);
  return std::make_unique<Utf8Stream>(std::move(decompressed), location, encoding);
}

void RequireEncoding(const std::string& encoding) {
  if (!EncodingOf("", encoding).empty()) OpenConverter(encoding);
}

}  // namespace meltrun::ingest
