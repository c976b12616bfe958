#include "ingest/source/line_reader.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/arrow.h"
#include "base/text.h"
#include "base/units.h"
#include "ingest/source/csv.h"
#include "ingest/source/csv_header.h"

namespace meltrun::ingest {
namespace {

constexpr size_t kLineBytesMax = 64 * kMiB;
constexpr size_t kHeadBytesMax = 4 * kKiB;
constexpr size_t kTailBytesMax = kKiB;

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

int64_t Newlines(std::string_view bytes) { return std::ranges::count(bytes, '\n'); }

std::string Hex(uint64_t hash) { return fmt::format("{:016x}", hash); }

void RefuseOtherFormats(std::string_view start, const std::string& name) {
  // With a byte-order mark, or with two letters of ASCII.
  static const RE2 kUtf16(R"(^(\xff\xfe|\xfe\xff|([\t-~]\x00){2}|(\x00[\t-~]){2}))", RE2::Latin1);
  if (RE2::PartialMatch(start, kUtf16)) {
    throw Error(name + " is UTF-16 text", "Convert it first: iconv -f UTF-16 -t UTF-8 FILE > NEW_FILE");
  }
  struct Format {
    std::string_view magic, description, remedy;
  };
  constexpr std::string_view kExport =
      "Give it as a file that is not compressed, and on S3 under a name that ends in .parquet or .avro.";
  constexpr auto kFormats = std::to_array<Format>({
      {"\x1f\x8b", "compressed twice", "Unpack it on the way in: zcat FILE | meltrun ingest - ..."},
      {"\xfd"
       "7zXZ",
       "compressed with xz", "Unpack it on the way in: xzcat FILE | meltrun ingest - ..."},
      {"BZh91AY&SY", "compressed with bzip2", "Unpack it on the way in: bzcat FILE | meltrun ingest - ..."},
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
  Lines(BufferPtr buffer, std::string_view text, LineReader::Progress start)
      : buffer_(std::move(buffer)), text_(text), start_(std::move(start)) {}

  // Returns the number of newlines.
  int64_t Cut(size_t skipped) {
    int64_t newlines = Newlines(text_.substr(0, skipped));
    for (std::string_view rest = text_.substr(skipped); !rest.empty();) {
      const size_t newline = csv ? EndOfCsvRow(rest, csv->delimiter) : rest.find('\n');
      // Joining files leaves byte-order marks at the start of any line.
      std::string_view line = absl::StripPrefix(rest.substr(0, newline), kByteOrderMark);
      line = csv ? absl::StripSuffix(line, "\r") : absl::StripAsciiWhitespace(line);
      // A spreadsheet saves an empty row as its delimiters.
      const auto is_filler = [&](char c) { return c == ' ' || c == csv->delimiter; };
      const bool is_blank = csv && csv->names.size() > 1 ? std::ranges::all_of(line, is_filler) : line.empty();
      if (!is_blank) records.push_back({line, start_.offset + (rest.begin() - text_.begin())});
      if (csv) newlines += Newlines(line);
      if (newline == std::string_view::npos) break;
      rest.remove_prefix(newline + 1);
      ++newlines;
    }
    return newlines;
  }

  // The text to the end of the line of the first `count` records.
  std::string_view ThroughRecords(size_t count) const {
    if (count == 0) return text_.substr(0, 0);
    const size_t newline = text_.find('\n', records[count - 1].value.end() - text_.begin());
    return newline == std::string_view::npos ? text_ : text_.substr(0, newline + 1);
  }

  Json PositionAfter(size_t count) const override {
    if (count == records.size() && !end.is_null()) return end;
    const std::string_view done = ThroughRecords(count);
    LineReader::Progress progress = start_;
    progress.Add(done, Newlines(done));
    return progress.ToPosition();
  }

  int64_t ReachOf(const Json& position) const override {
    const auto is_it = [&](const Json& other) {
      return other["offset"] == position.at("offset") && other["hash"] == position.at("hash");
    };
    return !position.is_null() && std::ranges::any_of(*verified, is_it) ? position["offset"].get<int64_t>() : 0;
  }

  std::string PlaceOf(size_t record) const override {
    return fmt::format("{} line {}", name, start_.lines + Newlines({text_.begin(), records[record].value.begin()}) + 1);
  }

  std::string name;
  std::shared_ptr<const std::vector<Json>> verified;
  Json end;  // The position after all of it, unless blank lines follow the last record.

 private:
  BufferPtr buffer_;
  std::string_view text_;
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

bool LineReader::Resume(const Resumption& from, const std::filesystem::path& spill_folder) {
  wanted_ = from.wanted;
  std::vector<Json> positions = from.wanted;
  positions.append_range(from.others);
  std::erase(positions, Json());
  if (positions.empty()) return true;
  std::ranges::sort(positions, {}, [](const Json& position) { return position.at("offset").get<int64_t>(); });

  File* file = input_->seekable();
  const int64_t start = file ? lseek(file->descriptor(), 0, SEEK_CUR) : 0;
  if (!file) replay_ = File::Temporary(spill_folder);
  std::vector<Json> verified;
  std::optional<Progress> least;
  Progress seen;
  std::string first_bytes;
  std::vector<char> buffer(std::min(kUsualBlockBytes, positions.back()["offset"].get<size_t>()));
  for (const Json& position : positions) {
    const int64_t offset = position["offset"];
    while (seen.offset < offset && (!seen.head_is_whole || position.at("head") == Hex(Hash64(seen.head)))) {
      const size_t count =
          input_->ReadSome(std::span(buffer).first(std::min(std::ssize(buffer), offset - seen.offset)));
      if (count == 0) break;
      const std::string_view bytes(buffer.data(), count);
      seen.Add(bytes, bytes.contains('\n') ? 1 : 0);  // The position has the true count.
      if (options_.is_csv && first_bytes.size() < kUsualBlockBytes) first_bytes += bytes;
      if (replay_) replay_->Write(bytes);
    }
    if (seen.offset != offset || position.at("hash") != Hex(seen.hash.value())) continue;
    verified.push_back(position);
    if (!least && std::ranges::contains(from.wanted, position)) least.emplace(seen).lines = position.at("lines");
  }

  const bool holds = std::ranges::all_of(
      from.wanted, [&](const Json& one) { return one.is_null() || std::ranges::contains(verified, one); });
  resumed_ = holds && least && least->offset > 0 && !std::ranges::contains(from.wanted, Json());
  if (resumed_ && least) {
    progress_ = *least;
    after_records_ = progress_.ToPosition();
  }
  NoteStart(first_bytes);
  if (resumed_ && options_.is_csv) {
    ReadCsvHeader(first_bytes);
    KeepCsvStart(std::string_view(first_bytes).substr(0, progress_.offset));
  }
  (replay_ ? *replay_ : *file).Seek(start + progress_.offset);
  verified_ = std::make_shared<const std::vector<Json>>(std::move(verified));
  return holds;
}

bool LineReader::Continue(const Progress& earlier) {
  File* file = input_->seekable();
  const auto holds = [&](int64_t offset, const std::string& expected) {
    std::string found(expected.size(), '\0');
    return file->ReadAt(offset, found) == found.size() && found == expected;
  };
  resumed_ = file && holds(0, earlier.head) && holds(earlier.offset - std::ssize(earlier.tail), earlier.tail);
  if (!resumed_) return false;
  progress_ = earlier;
  options_.is_csv = earlier.csv != nullptr;
  file->Seek(earlier.offset);
  return true;
}

Resumption LineReader::Unreached() const {
  Resumption ahead;
  for (const Json& position : *verified_) {
    if (position["offset"] <= progress_.offset) continue;
    (std::ranges::contains(wanted_, position) ? ahead.wanted : ahead.others).push_back(position);
  }
  return ahead;
}

bool LineReader::has_unfinished_line() const { return !absl::StripAsciiWhitespace(unfinished_line_).empty(); }

size_t LineReader::ReadSome(std::span<char> into) {
  if (const size_t count = replay_ ? replay_->ReadSome(into) : 0; count > 0) return count;
  replay_.reset();
  const size_t count = input_->ReadSome(into);
  ended_ = count == 0;
  return count;
}

// A failure waits until the lines before it are given.
size_t LineReader::Fill(std::span<char> room, Millis patience) {
  if (failure_) std::rethrow_exception(failure_);
  size_t size = unfinished_line_.copy(room.data(), room.size());
  try {
    for (; !ended_ && size < room.size() && (replay_ || input_->Await(patience)); patience = {})
      size += ReadSome(room.subspan(size));
  } catch (const Error&) {
    failure_ = std::current_exception();
  }
  return size;
}

void LineReader::NoteStart(std::string_view start) {
  RefuseOtherFormats(start, options_.name);
  if (options_.may_be_json && absl::StripPrefix(start, kByteOrderMark).starts_with('{')) options_.is_csv = false;
}

std::string LineReader::PlaceOfHeader(std::string_view start) const {
  return fmt::format("{} line {}", options_.name, 1 + Newlines({start.begin(), FromHeaderRow(start).begin()}));
}

// Returns where it ends.
size_t LineReader::ReadCsvHeader(std::string_view start) {
  const std::string_view text = FromHeaderRow(start);
  CsvHeader header{.delimiter = CsvDelimiterOf(start, options_.delimiter),
                   .has_decimal_commas = options_.has_decimal_commas};
  const std::string_view row = text.substr(0, EndOfCsvRow(text, header.delimiter));
  header.names = At(PlaceOfHeader(start), [&] { return CsvNamesIn(row, header.delimiter); });
  header.shows_decimal_commas = ColumnWithDecimalComma(text, header).has_value();
  progress_.csv = std::make_shared<const CsvHeader>(std::move(header));
  return row.end() - start.begin();
}

// The first rows may come one by one, so each is checked with those before it. Returns how much of `next` is header.
size_t LineReader::CheckCsvStart(std::string_view next) {
  const bool is_first = csv_start_.empty();
  const std::string_view earlier = FromHeaderRow(csv_start_);
  const auto doubts = [&](std::string_view rows) {
    return rows.empty() ? std::vector<std::string>() : DoubtsAbout(rows, *progress_.csv);
  };
  std::set<std::string> told(std::from_range, doubts(earlier));
  const std::string start = csv_start_ + std::string(next);
  const size_t header_end = ReadCsvHeader(start);
  const std::string_view text = FromHeaderRow(start);
  const bool is_delimiter_given = options_.delimiter != 0 || start.find("sep=") < start.size() - text.size();
  At(PlaceOfHeader(start), [&] { RefuseMisreading(text, earlier, *progress_.csv, is_delimiter_given); });
  // What the new rows show may cast doubt on the earlier ones.
  for (const std::string_view rows : {earlier, text}) {
    for (const std::string& doubt : doubts(rows)) {
      if (told.insert(doubt).second) options_.notify(fmt::format("{}: {}", options_.name, doubt));
    }
  }
  KeepCsvStart(start);
  return is_first ? header_end : 0;
}

void LineReader::KeepCsvStart(std::string_view start) {
  const bool is_enough = start.size() >= kUsualBlockBytes || HasRowsEnough(FromHeaderRow(start), *progress_.csv);
  csv_start_ = is_enough ? std::string_view() : start;
}

std::string_view LineReader::WholeRecords(std::string_view read) const {
  std::string_view rest = options_.is_csv && !progress_.csv ? FromHeaderRow(read) : read;
  if (rest.empty()) return read.substr(0, 0);
  if (ended_ && !options_.may_grow) return read;
  if (options_.is_csv) {
    const char delimiter = progress_.csv ? progress_.csv->delimiter : CsvDelimiterOf(read, options_.delimiter);
    const size_t size = rest.size();
    for (size_t end = 0; (end = EndOfCsvRow(rest, delimiter)) != std::string_view::npos;) rest.remove_prefix(end + 1);
    return read.substr(0, rest.size() == size ? 0 : read.size() - rest.size());
  }
  const std::string_view lines = read.substr(0, read.rfind('\n') + 1);
  // Nothing can be added to an object that is closed.
  rest = absl::StripAsciiWhitespace(read.substr(lines.size()));
  return ended_ && !options_.is_raw && rest.ends_with('}') && Json::accept(rest) ? read : lines;
}

// Unlike a JSON object, a row without a newline may have been read while it was being written.
void LineReader::RefuseGrownRow(std::string_view next) const {
  if (!options_.is_csv && !options_.is_raw) return;
  std::vector<size_t> ends;  // Where some table has stopped in `next`.
  if (progress_.offset > 0) ends.push_back(0);
  for (const Json& position : Unreached().wanted) ends.push_back(position["offset"].get<int64_t>() - progress_.offset);
  for (const size_t end : ends) {
    if (end >= next.size() || next[end] == '\n' || next[end] == '\r') continue;
    const std::string_view before = next.substr(0, end);
    if ((before.empty() ? progress_.tail : before).ends_with('\n')) continue;
    throw Error(fmt::format("{} line {}: the row has grown since it was read, so the table holds only its start",
                            options_.name, progress_.lines + Newlines(before) + 1),
                "Undo that commit with meltrun table rollback, or ingest into a new table. For a file that is still "
                "being written, use --follow.",
                ErrorKind::kUnsafe);
  }
}

std::shared_ptr<const Block> LineReader::Next(Millis patience) {
  const size_t capacity = unfinished_line_.size() * 2 + block_bytes_;
  const BufferPtr buffer = Unwrap(arrow::AllocateBuffer(static_cast<int64_t>(capacity + kRecordPadding)));
  const std::span room(buffer->mutable_data_as<char>(), capacity + kRecordPadding);
  const size_t size = Fill(room.first(capacity), patience);
  std::ranges::fill(room.subspan(size, kRecordPadding), ' ');
  const std::string_view read(room.data(), size);
  if (progress_.offset == 0) NoteStart(read);
  RefuseGrownRow(read);
  const std::string_view whole = WholeRecords(read);
  if ((whole.empty() ? size : std::min(read.find('\n'), size)) > kLineBytesMax) {
    throw Error(
        fmt::format("{} line {}: the line is longer than {}", options_.name, progress_.lines + 1,
                    FormatBytes(kLineBytesMax)),
        options_.is_csv
            ? "Look for a quote there that is never closed."
            : "Put each record on its own line. For one JSON array, use: jq -c '.[]' FILE | meltrun ingest - ...");
  }

  unfinished_line_ = read.substr(whole.size());
  const bool is_csv_start = options_.is_csv && !whole.empty() && (!progress_.csv || !csv_start_.empty());
  const size_t header_size = is_csv_start ? CheckCsvStart(whole) : 0;
  auto block = std::make_shared<Lines>(buffer, whole, progress_);
  block->stream = options_.stream;
  block->name = options_.name;
  block->verified = verified_;
  block->resumes = resumed_;
  block->csv = progress_.csv;
  progress_.Add(whole, block->Cut(header_size));
  const bool is_stamped = ended_ && !options_.stamp.empty() && progress_.offset > 0;
  if (block->records.empty() && !is_stamped) return nullptr;
  if (is_stamped || block->ThroughRecords(block->records.size()).size() == whole.size())
    block->end = progress_.ToPosition();
  if (is_stamped) block->end["stamp"] = options_.stamp;
  if (options_.may_grow) after_records_ = block->PositionAfter(block->records.size());
  block->is_first = !std::exchange(has_given_block_, true) && !resumed_;
  return block;
}

}  // namespace meltrun::ingest
