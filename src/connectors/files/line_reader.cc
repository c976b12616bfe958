#include "connectors/files/line_reader.h"

#include <absl/strings/ascii.h>
#include <re2/re2.h>

#include <algorithm>

namespace meltrun::ingest {
namespace {

constexpr size_t kLineBytesMax = 64 * kMiB;
constexpr size_t kHeadBytesMax = 4 * kKiB;
constexpr size_t kTailBytesMax = kKiB;

constexpr const char* kInArrayMember = "array";

int64_t Newlines(std::string_view bytes) { return std::ranges::count(bytes, '\n'); }

std::string Hex(uint64_t hash) { return fmt::format("{:016x}", hash); }

void RefuseOtherFormats(std::string_view start, const std::string& name) {
  // Two letters of ASCII in UTF-16.
  static const RE2 kUtf16(R"(^(([\t-~]\x00){2}|(\x00[\t-~]){2}))", RE2::Latin1);
  if (RE2::PartialMatch(start, kUtf16)) {
    throw Error(name + " looks like UTF-16 text without a byte-order mark",
                fmt::format("If it is, give --encoding UTF-16{}.", start[0] == '\0' ? "BE" : "LE"));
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

bool FirstLineEndsInCr(std::string_view text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  return line.find_first_not_of('\r', line.find('\r')) != std::string_view::npos;
}

void TurnCrIntoNewlines(std::span<char> text) {
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && (i + 1 == text.size() || text[i + 1] != '\n')) text[i] = '\n';
  }
}

// A block whose records point into one buffer of text.
class LineBlock final : public Block {
 public:
  // Returns the progress after the first `count` records, up to the end of the last one's line.
  LineReader::Progress ProgressAfter(size_t count) const {
    LineReader::Progress progress = start;
    const size_t size = SizeOfRecords(count);
    progress.Add(bytes().substr(0, size), Newlines(text.substr(0, size)));
    progress.samples.Add(*this, count, start.offset);
    if (count > 0) progress.is_in_array = count <= array_items;
    return progress;
  }

  size_t SizeOfRecords(size_t count) const {
    if (count == 0) return 0;
    const size_t size = records[count - 1].value.end() - text.begin();
    if (count <= array_items) return size;
    const size_t next = text.find_first_not_of(" \t\r\f\v", size);
    if (next == std::string_view::npos) return text.size();
    return text[next] == '\n' ? next + 1 : size;
  }

  Json PositionAfter(size_t count) const override {
    Json position = count == records.size() && !end.is_null() ? end : ProgressAfter(count).ToPosition();
    position.update(members);
    return position;
  }

  int64_t ReachOf(const Json& position) const override {
    const auto is_same = [&](const Json& other) {
      return other["offset"] == position.at("offset") && other["hash"] == position.at("hash");
    };
    return !position.is_null() && std::ranges::any_of(*verified, is_same) ? position["offset"].get<int64_t>() : 0;
  }

  std::string PlaceOf(size_t record) const override {
    const std::string_view before(text.begin(), records[record].value.begin());
    const std::string place = fmt::format("{} line {}", name, start.lines + Newlines(before) + 1);
    return record < array_items ? fmt::format("{}, at byte {}", place, start.offset + std::ssize(before)) : place;
  }

  // The block's text as it is in the file, before carriage returns were replaced.
  std::string_view bytes() const {
    return start.has_cr_newlines ? std::string_view(with_cr).substr(0, text.size()) : text;
  }

  BufferPtr buffer;
  std::string_view text;  // Points into `buffer`.
  std::string with_cr;    // The text before its carriage returns became newlines, if they did.
  LineReader::Progress start;
  size_t array_items = 0;
  std::string name;
  Json members;
  std::shared_ptr<const std::vector<Json>> verified;
  Json end;  // The position after the whole block. Null if blank lines follow the last record.
};

}  // namespace

void LineReader::Progress::Add(std::string_view bytes, int64_t newlines) {
  offset += std::ssize(bytes);
  lines += newlines;
  hash.Add(bytes);
  tail += bytes.substr(bytes.size() - std::min(bytes.size(), kTailBytesMax));
  tail.erase(0, tail.size() - std::min(tail.size(), kTailBytesMax));
  if (head_is_whole) return;
  const std::string_view start = bytes.substr(0, kHeadBytesMax - head.size());
  head += start.substr(0, start.find('\n'));
  head_is_whole = start.contains('\n') || head.size() == kHeadBytesMax;
}

Json LineReader::Progress::ToPosition() const {
  Json position = {{"offset", offset}, {"lines", lines}, {"hash", Hex(hash.value())}, {"head", Hex(Hash64(head))}};
  samples.StoreIn(position);
  if (has_cr_newlines) position[kCrNewlinesMember] = true;
  if (is_in_array) position[kInArrayMember] = true;
  return position;
}

// Reads up to each of the sorted `positions`, and stores the matching ones in `verified_`. Returns the progress at the
// lowest wanted position that matches.
std::optional<LineReader::Progress> LineReader::Verify(const std::vector<Json>& positions, std::string& first_bytes) {
  std::vector<Json> verified;
  std::optional<Progress> least;
  Progress seen;
  std::vector<char> buffer(std::min(kUsualBlockBytes, positions.back().at("offset").get<size_t>()));
  for (const Json& position : positions) {
    const int64_t offset = position["offset"];
    while (seen.offset < offset && (!seen.head_is_whole || position.at("head") == Hex(Hash64(seen.head)))) {
      const size_t count =
          input_->ReadSome(std::span(buffer).first(std::min(std::ssize(buffer), offset - seen.offset)));
      if (count == 0) break;
      const std::string_view bytes(buffer.data(), count);
      seen.Add(bytes, /*newlines=*/0);  // The position has the count.
      if (options_.is_csv && first_bytes.size() < kUsualBlockBytes) first_bytes += bytes;
      if (replay_) replay_->Write(bytes);
    }
    if (seen.offset != offset || position.at("hash") != Hex(seen.hash.value())) continue;
    verified.push_back(position);
    if (least || !std::ranges::contains(wanted_, position)) continue;
    least = seen;
    least->lines = position.at("lines");
    least->samples = RecordSamples::In(position);
    least->has_cr_newlines = position.contains(kCrNewlinesMember);
    least->is_in_array = position.contains(kInArrayMember);
  }
  verified_ = std::make_shared<const std::vector<Json>>(std::move(verified));
  return least;
}

// Reads more of a pipe until `bytes` are spilled, but only briefly, since the producer may be slow.
void LineReader::SpillWhatIsReady(int64_t bytes) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  std::vector<char> buffer(kUsualBlockBytes);
  while (replay_->Size() < bytes && std::chrono::steady_clock::now() < deadline && input_->Await(Millis(100))) {
    const size_t count = input_->ReadSome(buffer);
    if (count == 0) return;
    replay_->Write({buffer.data(), count});
  }
}

PositionMatch LineReader::Resume(const Resumption& from) {
  wanted_ = from.wanted;
  std::vector<Json> positions = from.wanted;
  positions.append_range(from.others);
  std::erase(positions, Json());
  if (positions.empty()) return PositionMatch::kAll;
  std::ranges::sort(positions, {}, [](const Json& position) { return position.at("offset").get<int64_t>(); });

  if (!input_->Seek(0) && !options_.spill_folder.empty())
    replay_ = std::make_shared<File>(File::Temporary(options_.spill_folder));
  std::string first_bytes;
  const std::optional<Progress> least = Verify(positions, first_bytes);
  const auto matches = [&](const Json& one) { return std::ranges::contains(*verified_, one); };
  const bool all_match = std::ranges::all_of(wanted_, [&](const Json& one) { return one.is_null() || matches(one); });
  resumed_ = all_match && least && least->offset > 0 && !std::ranges::contains(wanted_, Json());
  if (resumed_ && least) progress_ = *least;
  if (!all_match && replay_ && options_.is_pipe) SpillWhatIsReady(2 * positions.back()["offset"].get<int64_t>());
  if (replay_) {
    replay_->Seek(progress_.offset);
  } else {
    input_->Seek(progress_.offset);
  }
  if (resumed_ && options_.is_csv) {
    first_bytes.resize(std::min<size_t>(first_bytes.size(), progress_.offset));
    if (progress_.has_cr_newlines) TurnCrIntoNewlines(first_bytes);
    CheckFormat(first_bytes);
    if (options_.is_csv) ReadCsvStart(first_bytes, /*is_checked=*/false);
  }
  if (all_match) return PositionMatch::kAll;
  const bool some_match =
      std::ranges::any_of(wanted_, [&](const Json& one) { return matches(one) && one["offset"] > 0; });
  return some_match ? PositionMatch::kSome : PositionMatch::kNone;
}

bool LineReader::Continue(const Progress& earlier) {
  const auto holds = [&](int64_t offset, const std::string& expected) {
    std::string found(expected.size(), '\0');
    return input_->Seek(offset) && input_->ReadSome(found) == found.size() && found == expected;
  };
  resumed_ = holds(0, earlier.head) && holds(earlier.offset - std::ssize(earlier.tail), earlier.tail);
  if (!resumed_) {
    input_->Seek(0);
    return false;
  }
  progress_ = earlier;
  options_.is_csv = earlier.csv != nullptr;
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

bool LineReader::has_unfinished_row() const {
  return (options_.is_csv || options_.is_raw) && !absl::StripAsciiWhitespace(unfinished_).empty();
}

size_t LineReader::ReadSome(std::span<char> into) {
  if (const size_t count = replay_ ? replay_->ReadSome(into) : 0; count > 0) return count;
  replay_.reset();
  const size_t count = input_->ReadSome(into);
  if (count == 0 && !options_.may_grow && input_->is_cut_off()) {
    throw Error(options_.label.name + " is cut off within a character",
                "If the file is still being written, run the command again later. Otherwise check --encoding.");
  }
  ended_ = count == 0;
  return count;
}

// Fills `room` with the unfinished record and new input, and returns the size. A failure is deferred until the lines
// before it have been returned.
size_t LineReader::Fill(std::span<char> room, Millis patience) {
  if (failure_) std::rethrow_exception(failure_);
  size_t size = unfinished_.copy(room.data(), room.size());
  try {
    for (; !ended_ && size < room.size() && (replay_ || input_->Await(patience)); patience = {})
      size += ReadSome(room.subspan(size));
  } catch (const Error&) {
    failure_ = std::current_exception();
  }
  return size;
}

void LineReader::CheckFormat(std::string_view start) {
  static const RE2 kJson(R"(^(\xef\xbb\xbf)?(\{|\[\s*\{))", RE2::Latin1);
  RefuseOtherFormats(start, options_.label.name);
  if (options_.may_be_json && options_.is_csv && RE2::PartialMatch(start, kJson)) options_.is_csv = false;
}

void LineReader::ReadCsvStart(std::string_view start, bool is_checked) {
  const int64_t line = 1 + Newlines({start.begin(), FromFirstRow(start).begin()});
  progress_.csv = At(fmt::format("{} line {}", options_.label.name, line), [&] {
    const auto header = std::make_shared<const CsvHeader>(CsvHeaderIn(start, options_.csv));
    if (is_checked) RequireUnambiguous(start, csv_start_, options_.csv);
    return header;
  });
  const bool is_enough = start.size() >= kUsualBlockBytes || HasEnoughRows(start, *progress_.csv);
  csv_start_ = is_enough ? std::string_view() : start;
}

// The first rows may arrive one by one, so the header is checked again with each until there are enough.
CutText LineReader::CutCsv(std::string_view text, TextEnd end) {
  if (progress_.csv && csv_start_.empty()) return CutCsvRows(text, end, *progress_.csv, /*skipped=*/0);
  const bool is_first = progress_.csv == nullptr;
  const CsvHeader syntax = is_first ? CsvSyntaxOf(text, options_.csv) : *progress_.csv;
  size_t skipped = is_first ? text.size() - FromFirstRow(text).size() : 0;
  const std::string_view whole = text.substr(0, CutCsvRows(text, end, syntax, skipped).size);
  if (whole.size() == skipped) return {};
  ReadCsvStart(csv_start_ + std::string(whole), /*is_checked=*/true);
  if (is_first) skipped += progress_.csv->text.size();
  return CutCsvRows(text, end, *progress_.csv, skipped);
}

CutText LineReader::Cut(std::string_view text) {
  TextEnd end = TextEnd::kMore;
  if (ended_) end = options_.may_grow ? TextEnd::kPaused : TextEnd::kFinal;
  if (options_.is_csv) return CutCsv(text, end);
  if (options_.is_raw) return CutRawLines(text, end);
  if (progress_.is_in_array) return CutJsonRecords(text, end, JsonPlace::kInArray);
  return CutJsonRecords(text, end, progress_.offset == 0 ? JsonPlace::kFileStart : JsonPlace::kBetweenLines);
}

// Throws if a table's position is in the middle of a row. Unlike a JSON object, a row without a newline may have been
// read while it was still being written.
void LineReader::RefuseGrownRow(std::string_view next) const {
  if (!options_.is_csv && !options_.is_raw) return;
  std::vector<size_t> ends;  // The offsets in `next` at which some table has stopped.
  if (progress_.offset > 0) ends.push_back(0);
  for (const Json& position : Unreached().wanted) ends.push_back(position["offset"].get<int64_t>() - progress_.offset);
  for (const size_t end : ends) {
    if (end >= next.size() || next[end] == '\n' || next[end] == '\r') continue;
    const std::string_view before = next.substr(0, end);
    const char last = before.empty() ? progress_.tail.back() : before.back();
    if (last == '\n' || (last == '\r' && !options_.is_raw)) continue;
    throw Error(fmt::format("{} line {}: the row has grown since it was read, so the table holds only its start",
                            options_.label.name, progress_.lines + Newlines(before) + 1),
                "Undo that commit with meltrun table rollback, or ingest into a new table. For a file that is still "
                "being written, use --follow.",
                ErrorKind::kUnsafe);
  }
}

std::shared_ptr<const Block> LineReader::Next(Millis patience) {
  const FileLabel& label = options_.label;
  const size_t capacity = unfinished_.size() * 2 + block_bytes_;
  const auto block = std::make_shared<LineBlock>();
  block->buffer = Unwrap(arrow::AllocateBuffer(static_cast<int64_t>(capacity + kRecordPadding)));
  const std::span room(block->buffer->mutable_data_as<char>(), capacity + kRecordPadding);
  const size_t size = Fill(room.first(capacity), patience);
  std::ranges::fill(room.subspan(size, kRecordPadding), ' ');
  const std::string_view text(room.data(), size);
  if (progress_.offset == 0) CheckFormat(text);
  if (progress_.lines == 0 && !options_.is_raw) progress_.has_cr_newlines |= FirstLineEndsInCr(text);
  if (progress_.has_cr_newlines) {
    block->with_cr = text;
    TurnCrIntoNewlines(room.first(size));
  }
  RefuseGrownRow(text);

  CutText cut = Cut(text);
  if ((cut.records.empty() ? size - cut.size : cut.records[0].value.size()) > kLineBytesMax) {
    throw Error(fmt::format("{} line {}: the line is longer than {}", label.name, progress_.lines + 1,
                            FormatBytes(kLineBytesMax)),
                options_.is_csv ? "Look for a quote there that is never closed." : "Put each record on its own line.");
  }
  unfinished_ = (progress_.has_cr_newlines ? std::string_view(block->with_cr) : text).substr(cut.size);
  label.ApplyTo(*block);
  block->text = text.substr(0, cut.size);
  block->start = progress_;
  block->records = std::move(cut.records);
  for (Record& record : block->records) record.offset += progress_.offset;
  block->array_items = cut.array_items;
  block->name = label.name;
  block->members = label.members;
  block->verified = verified_;
  block->resumes = resumed_;
  block->csv = progress_.csv;

  const size_t count = block->records.size();
  progress_.samples.Add(*block, count, progress_.offset);
  progress_.Add(block->bytes(), cut.newlines);
  if (count > 0) progress_.is_in_array = count == cut.array_items;
  if (cut.failure)
    failure_ = std::make_exception_ptr(cut.failure->At(fmt::format("{} line {}", label.name, progress_.lines + 1)));

  const bool is_at_end = ended() && progress_.offset > 0;
  const bool is_stamped = is_at_end && !label.stamp.empty();
  const bool records_move = is_at_end && label.has_moved && !has_returned_block_;
  if (count == 0 && !is_stamped && !records_move) return nullptr;
  if (is_stamped || block->SizeOfRecords(count) == cut.size) block->end = progress_.ToPosition();
  if (is_stamped) block->end["stamp"] = label.stamp;
  block->is_first = !std::exchange(has_returned_block_, true) && !resumed_;
  return block;
}

}  // namespace meltrun::ingest
