#include "ingest/source/line_reader.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/arrow.h"
#include "base/units.h"

namespace meltrun::ingest {
namespace {

constexpr size_t kBlockBytes = kMiB;
constexpr size_t kLineBytesMax = 64 * kMiB;
constexpr size_t kHeadBytesMax = 4 * kKiB;
constexpr size_t kTailBytesMax = kKiB;

int64_t Newlines(std::string_view bytes) { return std::ranges::count(bytes, '\n'); }

std::string Hex(uint64_t hash) { return fmt::format("{:016x}", hash); }

void RefuseOtherFormats(std::string_view start, const std::string& name) {
  using namespace std::string_view_literals;
  struct Format {
    std::string_view magic, description, remedy;
  };
  constexpr std::string_view kConvert = "Convert it first: iconv -f UTF-16 -t UTF-8 FILE | meltrun ingest - ...";
  constexpr std::string_view kExport = "This version reads JSON Lines: one JSON object on each line.";
  constexpr auto kFormats = std::to_array<Format>({
      {"\xff\xfe", "UTF-16 text", kConvert},
      {"\xfe\xff", "UTF-16 text", kConvert},
      {"{\0"sv, "UTF-16 text", kConvert},
      {"\0{"sv, "UTF-16 text", kConvert},
      {"\x1f\x8b", "compressed with gzip", "Unpack it on the way in: zcat FILE | meltrun ingest - ..."},
      {"\x28\xb5\x2f\xfd", "compressed with zstd", "Unpack it on the way in: zstdcat FILE | meltrun ingest - ..."},
      {"PK\x03\x04", "a zip archive", "Unpack it first."},
      {"PAR1", "a Parquet file", kExport},
      {"Obj\x01", "an Avro file", kExport},
  });
  for (const auto& [magic, description, remedy] : kFormats) {
    if (start.starts_with(magic)) throw Error(fmt::format("{} is {}", name, description), std::string(remedy));
  }
}

class Lines final : public Block {
 public:
  Lines(BufferPtr buffer, std::string_view text, std::string name, LineReader::Progress start)
      : buffer_(std::move(buffer)), text_(text), name_(std::move(name)), start_(std::move(start)) {
    while (!text.empty()) {
      const size_t newline = text.find('\n');
      // Joining files leaves byte-order marks at the start of any line.
      const std::string_view line =
          absl::StripAsciiWhitespace(absl::StripPrefix(text.substr(0, newline), "\xef\xbb\xbf"));
      if (!line.empty()) records.push_back(line);
      if (newline == std::string_view::npos) break;
      text.remove_prefix(newline + 1);
      ++newlines;
    }
  }

  Json PositionAfter(size_t count) const override {
    const size_t newline = text_.find('\n', records[count - 1].end() - text_.begin());
    const std::string_view done = newline == std::string_view::npos ? text_ : text_.substr(0, newline + 1);
    LineReader::Progress progress = start_;
    progress.Add(done, Newlines(done));
    return progress.ToPosition();
  }

  std::string PlaceOf(size_t record) const override {
    return fmt::format("{} line {}", name_, start_.lines + Newlines({text_.begin(), records[record].begin()}) + 1);
  }

  int64_t newlines = 0;

 private:
  BufferPtr buffer_;
  std::string_view text_;
  std::string name_;
  LineReader::Progress start_;
};

}  // namespace

void LineReader::Progress::Add(std::string_view bytes, int64_t newlines) {
  offset += std::ssize(bytes);
  lines += newlines;
  hash.Add(bytes);
  tail += bytes.substr(bytes.size() - std::min(bytes.size(), kTailBytesMax));
  tail.erase(0, tail.size() - std::min(tail.size(), kTailBytesMax));
  if (head_is_whole) return;
  head += bytes.substr(0, std::min(bytes.find('\n'), kHeadBytesMax - head.size()));
  head_is_whole = newlines > 0 || head.size() == kHeadBytesMax;
}

Json LineReader::Progress::ToPosition() const {
  return {{"offset", offset}, {"lines", lines}, {"hash", Hex(hash.value())}, {"head", Hex(Hash64(head))}};
}

bool LineReader::Resume(const Json& position, const std::filesystem::path& spill_folder) {
  const int64_t start = file_.IsRegular() ? lseek(file_.descriptor(), 0, SEEK_CUR) : 0;
  std::optional<File> spill = file_.IsRegular() ? std::nullopt : std::optional(File::Temporary(spill_folder));
  const int64_t offset = position.at("offset");
  Progress seen;
  std::vector<char> buffer(kBlockBytes);
  while (seen.offset < offset && (!seen.head_is_whole || position.at("head") == Hex(Hash64(seen.head)))) {
    const size_t count = file_.ReadSome(std::span(buffer).first(std::min(std::ssize(buffer), offset - seen.offset)));
    if (count == 0) break;
    const std::string_view bytes(buffer.data(), count);
    seen.Add(bytes, bytes.contains('\n') ? 1 : 0);  // The position has the true count.
    if (spill) spill->Write(bytes);
  }
  resumed_ = seen.offset == offset && position.at("hash") == Hex(seen.hash.value());
  if (resumed_) {
    progress_ = seen;
    progress_.lines = position.at("lines");
  } else if (spill) {
    spill->Seek(0);
    replay_ = std::move(spill);
  } else {
    file_.Seek(start);
  }
  return resumed_;
}

bool LineReader::Continue(const Progress& earlier) {
  const auto holds = [&](int64_t offset, const std::string& expected) {
    std::string found(expected.size(), '\0');
    return file_.ReadAt(offset, found) == found.size() && found == expected;
  };
  resumed_ = holds(0, earlier.head) && holds(earlier.offset - std::ssize(earlier.tail), earlier.tail);
  if (!resumed_) return false;
  progress_ = earlier;
  file_.Seek(earlier.offset);
  return true;
}

size_t LineReader::ReadSome(std::span<char> into) {
  if (const size_t count = replay_ ? replay_->ReadSome(into) : 0; count > 0) return count;
  replay_.reset();
  const size_t count = file_.ReadSome(into);
  ended_ = count == 0;
  return count;
}

std::shared_ptr<const Block> LineReader::Next(Millis patience) {
  const size_t capacity = unfinished_line_.size() * 2 + kBlockBytes;
  const BufferPtr buffer = Unwrap(arrow::AllocateBuffer(static_cast<int64_t>(capacity + kRecordPadding)));
  const std::span room(buffer->mutable_data_as<char>(), capacity + kRecordPadding);
  size_t size = unfinished_line_.copy(room.data(), capacity);
  for (; !ended_ && size < capacity && (replay_ || file_.AwaitInput(patience)); patience = {}) {
    size += ReadSome(room.first(capacity).subspan(size));
  }
  std::ranges::fill(room.subspan(size, kRecordPadding), ' ');
  const std::string_view read(room.data(), size);
  if (progress_.offset == 0) RefuseOtherFormats(read, name_);
  if (std::min(read.find('\n'), size) > kLineBytesMax) {
    throw Error(
        fmt::format("{} line {}: the line is longer than {}", name_, progress_.lines + 1, FormatBytes(kLineBytesMax)),
        "Put each record on its own line. For one JSON array, use: jq -c '.[]' FILE | meltrun ingest - ...");
  }

  std::string_view whole_lines = read.substr(0, read.rfind('\n') + 1);
  // Nothing can be added to an object that is closed.
  const std::string_view rest = absl::StripAsciiWhitespace(read.substr(whole_lines.size()));
  if (ended_ && (!may_grow_ || (rest.ends_with('}') && Json::accept(rest)))) whole_lines = read;
  unfinished_line_ = read.substr(whole_lines.size());
  auto block = std::make_shared<Lines>(buffer, whole_lines, name_, progress_);
  block->stream = stream_;
  block->resumes = resumed_;
  progress_.Add(whole_lines, block->newlines);
  if (block->records.empty()) return nullptr;
  block->is_first = !std::exchange(has_given_block_, true) && !resumed_;
  return block;
}

}  // namespace meltrun::ingest
