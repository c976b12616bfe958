#include "connectors/files/file_source.h"

#include <algorithm>

#include "base/datetime.h"
#include "connectors/files/file_names.h"
#include "storage/stores.h"

namespace meltrun::ingest {
namespace {

// While following, these are how long to wait for a file that may be in the middle of a change.
constexpr int64_t kSealingMs = 60'000;    // A compressed, Parquet or Avro file that cannot be read yet.
constexpr int64_t kRewritingMs = 10'000;  // A file that has shrunk, and has some of its old records.
constexpr int64_t kTruncatingMs = 1'000;  // A file that has shrunk, and has none of its old records so far.
constexpr int64_t kMovingMs = 5'000;      // A copy whose original may be about to be deleted or emptied.
// While following, how long a replaced file's position is kept, in case the file turns up under another name.
constexpr int64_t kReplacedKeptMs = 60'000;

constexpr const char* kEncodingMember = "encoding";

// A block without records, which only carries Block::forgotten_streams.
struct ForgetFilesBlock final : Block {
  Json PositionAfter(size_t /*count*/) const override { return {}; }
  int64_t ReachOf(const Json& /*position*/) const override { return 0; }
  std::string PlaceOf(size_t /*record*/) const override { return {}; }
};

std::string StampText(const FileStamp& stamp) {
  return stamp.changed_ns == 0 ? "" : fmt::format("{}-{}", stamp.size, stamp.changed_ns);
}

Error WouldDoubleRows(const SourceFile& file) {
  return Error(fmt::format("{} has changed in what the table has already taken from it, so reading it again would "
                           "double rows",
                           file.path == "-" ? "standard input" : file.path),
               "To update rows by their key, give --key COLUMNS. To replace the table's rows with this input, give "
               "--write-mode overwrite. To add all of it again, give --on-replaced append.",
               ErrorKind::kUnsafe);
}

}  // namespace

void FileSource::Open(RecordSink& sink) {
  sink_ = &sink;
  known_.Load(sink.Known());
  queue_ = std::make_unique<FileQueue>(environment_.store, options_, known_);
  tracer_ = std::make_unique<FileTracer>(opener_, known_, queue_->finished());
  for (const SourceFile& file : queue_->files()) bytes_total_ += file.stamp.size;
}

int64_t FileSource::UnchangedMs(const SourceFile& file) const {
  return environment_.clock.NowMs() - file.stamp.changed_ns / kMillisecond;
}

Resumption FileSource::PositionsOf(const KnownFile& known) const {
  if (!known.ahead) return sink_->Resume(known.stream, "");
  Resumption from = *known.ahead;
  from.wanted.push_back(known.position);
  return from;
}

void FileSource::OpenReader(SourceFile& file, const std::string& stream, bool has_moved) {
  FileLabel label{.stream = stream, .has_moved = has_moved};
  if (!file.is_pipe) {
    label.folder_columns = FolderColumnsOf(file.path);
    label.members = KnownFiles::MembersFor(
        stream, file.location,
        {queue_->RootIdentityOf(file), file.stamp.identity, file.stamp.changed_ns / kMillisecond});
    if (!options_.format.encoding.empty()) label.members[kEncodingMember] = options_.format.encoding;
    label.stamp = StampText(file.stamp);
  }
  const KnownFile* known = known_.Find(stream);
  const bool is_complete = known && known->was_rotated && UnchangedMs(file) >= kRotatedQuietMs;
  current_ = {.stream = stream};
  current_.reader = opener_.Open(file, std::move(label), options_.follows && !file.is_pipe);
  if (LineReader* lines = current_.lines()) {
    lines->set_block_bytes(sink_->BlockBytes());
    if (is_complete) lines->TakeLastRowAsWhole();
  }
}

FileSource::Step FileSource::Start(SourceFile& file) {
  FileOpener::OpenHandle(file);
  if (file.is_pipe) {
    StartPipe(file);
    return Step::kRead;
  }
  KnownFile* known = file.stream.empty() ? known_.At(file.location) : known_.Find(file.stream);
  const bool may_match = known != nullptr && (!file.stream.empty() || !WasRotatedAway(*known, file));
  const PositionMatch match = may_match ? StartKnown(file, *known) : PositionMatch::kNone;
  if (match == PositionMatch::kAll) return Step::kRead;
  if (file.stream.empty()) return StartUnmatched(file, known, match);
  current_ = {};  // It has changed again since it was recognised.
  return Step::kRead;
}

// Whether `known` has been renamed by log rotation. Matching the position cannot tell, because the successor may start
// with exactly the bytes that were read.
bool FileSource::WasRotatedAway(const KnownFile& known, const SourceFile& successor) {
  const uint32_t identity = FileTrace::In(known.position).identity;
  if (identity == 0 || identity == successor.stamp.identity) return false;
  const std::vector<SourceFile> rotated = tracer_->RotatedFrom(known, successor, queue_->files());
  return std::ranges::any_of(rotated, [&](const SourceFile& file) {
    return file.stamp.identity == identity && IsRotatedName(file.location, successor.location);
  });
}

// A pipe is expected to bring different data each time, so it counts as edited only if it has most of the old records.
void FileSource::StartPipe(SourceFile& file) {
  const KnownFile* known = known_.Find(file.location);
  OpenReader(file, file.location, /*has_moved=*/false);
  const PositionMatch match = current_.reader->Resume(known ? PositionsOf(*known) : sink_->Resume(file.location, ""));
  if (const int64_t skipped = current_.lines()->progress().offset; skipped > 0) {
    options_.notify(
        fmt::format("{} starts with the {} that the table already holds, so they are skipped; to take them again, give "
                    "another --name",
                    file.path == "-" ? "standard input" : file.path, FormatBytes(skipped)));
  }
  if (match == PositionMatch::kAll || known == nullptr || !RefusesEdits()) return;
  const auto overlap = opener_.OverlapWith(file, current_.reader.get(), known->position, /*may_grow=*/false);
  if (overlap.found > 0 && 2 * overlap.found >= std::min(overlap.samples, overlap.records)) throw WouldDoubleRows(file);
}

PositionMatch FileSource::StartKnown(SourceFile& file, KnownFile& known, bool has_moved) {
  // Hashing a large file every time that it grows would take a whole core, so hashing gets only a share of the time.
  constexpr int64_t kHashingIdleFactor = 50;
  const Resumption from = PositionsOf(known);
  has_moved |= KnownFiles::LocationOf(known.stream, known.position) != file.location;
  const auto is_finished = [&, stamp = StampText(file.stamp)](const Json& position) {
    return !stamp.empty() && OptionalMember<std::string>(position, "stamp") == stamp;
  };
  current_ = {};
  if (!has_moved && std::ranges::all_of(from.wanted, is_finished)) return PositionMatch::kAll;

  OpenReader(file, known.stream, has_moved);
  const int64_t start_ms = environment_.clock.NowMs();
  if (known.progress && start_ms < known.hashing_due_ms && current_.lines() &&
      current_.lines()->Continue(*known.progress)) {
    current_.is_done = false;
    return PositionMatch::kAll;
  }
  const PositionMatch match = current_.reader->Resume(from);
  known.hashing_due_ms = start_ms + kHashingIdleFactor * (1 + environment_.clock.NowMs() - start_ms);
  if (match == PositionMatch::kAll) known.shortened_ms.reset();
  return match;
}

FileSource::Step FileSource::StartUnmatched(SourceFile& file, KnownFile* earlier, PositionMatch match) {
  using Kind = FileTracer::Origin::Kind;
  std::string stream = file.location;
  for (int number = 2; sink_->Knows(stream); ++number) stream = fmt::format("{} #{}", file.location, number);
  OpenReader(file, stream, /*has_moved=*/false);
  std::shared_ptr<const Block>& first = current_.first_block;
  while (!first && !current_.reader->ended()) first = current_.reader->Next({});

  // With a key, a file that gets back its former content must be applied again.
  const bool appends = sink_->Appends();
  const bool may_have_moved = earlier == nullptr || appends || RotationNumberOf(file.location) > 0;
  FileTracer::Origin origin;
  if (first && !first->records.empty() && may_have_moved)
    origin = tracer_->OriginOf(file, first->PositionAfter(std::min(2UZ, first->records.size())), appends);
  if (origin.kind == Kind::kMoved) {
    StartMoved(file, *origin.known);
  } else if (origin.kind == Kind::kRotatedEarly) {
    StartAtEnd(file);
  } else if (origin.kind == Kind::kMayBeMoving && options_.follows && UnchangedMs(file) < kMovingMs) {
    Postpone();
  } else if (origin.kind == Kind::kMovedEdited && RefusesEdits() &&
             WasEdited(file, *origin.known, /*was_rotated=*/false)) {
    throw WouldDoubleRows(file);
  } else if (earlier != nullptr && !queue_->IsBesideNamedFile(file)) {
    return StartReplaced(file, *earlier, match);
  }
  return Step::kRead;
}

void FileSource::StartMoved(SourceFile& file, KnownFile& known) {
  if (FileTrace::In(known.position).identity != file.stamp.identity || file.stamp.identity == 0) {
    options_.notify(
        fmt::format("{} starts with all that was read of {}, which is no longer there, so it goes on from "
                    "that position",
                    file.path, known.location));
  }
  known.was_rotated = IsRotatedName(file.location, known.location);
  is_at_risk_ |= uncommitted_.Has(known.stream);
  known_.Move(known, file.location, environment_.clock.NowMs());
  // Another table may have read further than the position by which the file was recognised.
  if (StartKnown(file, known, /*has_moved=*/true) != PositionMatch::kAll && RefusesEdits()) throw WouldDoubleRows(file);
}

void FileSource::StartAtEnd(SourceFile& file) {
  std::shared_ptr<const Block> last = current_.first_block;
  while (!current_.reader->ended()) {
    if (auto block = current_.reader->Next({})) last = std::move(block);
  }
  OpenReader(file, std::string(current_.stream), /*has_moved=*/true);
  current_.reader->Resume({std::vector(1, last->PositionAfter(last->records.size()))});
}

// Whether `file`, which is open as a new stream, contains records that were read from `earlier`.
bool FileSource::WasEdited(const SourceFile& file, const KnownFile& earlier, bool was_rotated) const {
  const Block& first = *current_.first_block;
  const Json start = first.PositionAfter(1);
  const bool has_same_head = start.value("head", "") == earlier.position.value("head", "");
  const auto overlap = opener_.OverlapWith(file, nullptr, earlier.position, options_.follows);
  // A log's successor may start with the same banner.
  if (was_rotated) return overlap.found > 1 && 2 * overlap.found > overlap.samples;
  // Positions of earlier versions have no samples.
  if (overlap.samples == 0) return first.csv || has_same_head;
  // Adding or removing a column changes every row.
  const bool has_other_header =
      first.csv && !first.csv->text.empty() && !has_same_head && !start.contains(LineReader::kCrNewlinesMember);
  return overlap.found > 0 || has_other_header;
}

// The file is already open as a new stream.
FileSource::Step FileSource::StartReplaced(SourceFile& file, KnownFile& earlier, PositionMatch match) {
  const int64_t now_ms = environment_.clock.NowMs();
  const bool has_records = current_.first_block && !current_.first_block->records.empty();
  std::vector<SourceFile> rotated = tracer_->RotatedFrom(earlier, file, queue_->files());
  const bool was_rotated = !rotated.empty() && IsRotatedName(rotated[0].location, file.location);
  const bool may_be_half_written =
      options_.follows && !was_rotated && !file.is_sealed && earlier.position.at("offset") > file.stamp.size;
  const bool was_edited = has_records && (may_be_half_written || RefusesEdits()) &&
                          ((match == PositionMatch::kSome && rotated.empty()) || WasEdited(file, earlier, was_rotated));
  if (may_be_half_written && has_records) {
    if (!earlier.shortened_ms) earlier.shortened_ms = now_ms;
    if (now_ms - earlier.shortened_ms.value_or(now_ms) < (was_edited ? kRewritingMs : kTruncatingMs) ||
        (was_edited && UnchangedMs(file) < kTruncatingMs)) {
      Postpone();
      return Step::kRead;
    }
  }
  if (was_edited && RefusesEdits()) throw WouldDoubleRows(file);
  if (!has_records && !was_rotated) {
    current_ = {};  // A file that is empty for a moment may be about to get its old lines back.
    return Step::kRead;
  }

  is_at_risk_ |= uncommitted_.Has(earlier.stream);
  options_.notify(fmt::format("{} is not as it was when last read, so it is read from the start", file.path));
  if (earlier.has_unfinished_row) {
    options_.notify(fmt::format("what {} held before ended in a line without a newline, which was not read{}",
                                file.path, rotated.empty() ? "" : " yet"));
  }
  if (rotated.empty()) {
    // Tables whose positions still match keep them.
    if (match == PositionMatch::kSome) StartKnown(file, earlier);
    return Step::kRead;
  }
  current_ = {};
  earlier.was_rotated = true;
  known_.Move(earlier, rotated[0].location, now_ms);
  rotated[0].stream = earlier.stream;
  // A copy beside a named file is read only if rotation has made it.
  if (was_rotated || FileTrace::In(earlier.position).identity == rotated[0].stamp.identity) queue_->PutFirst(rotated);
  return Step::kQueueChanged;
}

std::shared_ptr<const Block> FileSource::ReadBlock(SourceFile& file, Millis patience) {
  if (LineReader* lines = current_.lines()) lines->set_block_bytes(sink_->BlockBytes());
  std::shared_ptr<const Block> block = std::exchange(current_.first_block, nullptr);
  if (!block && current_.reader && !current_.reader->ended()) block = current_.reader->Next(patience);
  if (!block) return nullptr;
  if (known_.Find(current_.stream) == nullptr && !file.is_pipe) sink_->Resume(current_.stream, "");
  KnownFile& known = known_.Advance(current_.stream, file.location, block->PositionAfter(block->records.size()),
                                    environment_.clock.NowMs());
  known.ahead = current_.reader->Unreached();
  known.progress.reset();
  if (options_.follows && !file.is_pipe) uncommitted_.Add(current_.stream, {file.path, file.stamp});
  return block;
}

void FileSource::FinishFile() {
  const SourceFile& file = queue_->files().front();
  bytes_finished_ += file.stamp.size;
  KnownFile* known = known_.Find(current_.stream);
  if (const LineReader* lines = current_.lines(); options_.follows && known && lines && !file.is_sealed) {
    const Resumption ahead = lines->Unreached();
    // A small file is hashed again whenever it grows, which takes less memory.
    const bool is_continued = lines->progress().offset > kMiB && ahead.wanted.empty() && ahead.others.empty();
    known->progress = is_continued ? std::make_unique<LineReader::Progress>(lines->progress()) : nullptr;
    known->has_unfinished_row = lines->has_unfinished_row();
    current_.is_done &= !known->was_rotated || !known->has_unfinished_row;
  }
  queue_->Pop(known ? known->stream : "", current_.is_done);
  current_ = {};
}

// Returns a block that drops the positions of deleted and replaced files, or null if there are none. Being a block, it
// takes effect only after the blocks before it.
std::shared_ptr<const Block> FileSource::ForgetFiles() {
  tracer_->DropListings();
  const auto block = std::make_shared<ForgetFilesBlock>();
  block->forgotten_streams = known_.Forget(
      environment_.clock.NowMs() - (options_.follows ? kReplacedKeptMs : 0),
      [&](const KnownFile& known) { return queue_->IsGone(known); }, queue_->OpenStreams());
  return block->forgotten_streams.empty() ? nullptr : block;
}

std::shared_ptr<const Block> FileSource::Next(Millis patience) {
  is_at_risk_ = is_at_risk_ || uncommitted_.IsAnyAtRisk(environment_.clock.NowMs());
  std::deque<SourceFile>& files = queue_->files();
  if (files.empty() && std::exchange(may_forget_, false)) {
    if (auto block = ForgetFiles()) return block;
  }
  if (files.empty() && queue_->is_watching() && patience > Millis(0)) {
    std::this_thread::sleep_for(std::min(patience, Millis(50)));
    is_rescanning_ = true;
    queue_->Poll(environment_.clock.NowMs());
    may_forget_ = true;
    ++polls_;
  }
  if (files.empty()) return nullptr;
  std::shared_ptr<const Block> block;
  try {
    if (!current_.reader && Start(files.front()) == Step::kQueueChanged) return nullptr;
    block = ReadBlock(files.front(), patience);
    if (!block && files.front().is_pipe) ++empty_pipe_reads_;
    if (current_.reader && !current_.reader->ended()) return block;
  } catch (const Error& error) {
    const SourceFile& file = files.front();
    const bool may_be_unfinished = options_.follows && file.handle && file.is_sealed &&
                                   UnchangedMs(file) < kSealingMs && error.kind() != ErrorKind::kUnsafe;
    if (!may_be_unfinished && (error.kind() != ErrorKind::kNotFound || !is_rescanning_)) throw;
    Postpone();
  }
  FinishFile();
  return block;
}

void FileSource::Acknowledge(const table::Positions& least, bool /*is_drained*/) {
  uncommitted_.Remove([&](const std::string& stream) {
    const KnownFile* known = known_.Find(stream);
    return known == nullptr ||
           (least.contains(stream) && least.at(stream).at("offset") >= known->position.at("offset"));
  });
  is_at_risk_ = false;
}

// A pipe has no end to ask for, and has been read to it once it is empty.
std::function<bool()> FileSource::MarkEnd() {
  queue_->SweepNext();
  return [this, polls = polls_, empty_pipe_reads = empty_pipe_reads_] {
    return (polls_ > polls && queue_->files().empty()) || empty_pipe_reads_ > empty_pipe_reads;
  };
}

bool FileSource::CanReplay(storage::ObjectStore& store, const std::string& stream, const Json& position) {
  if (!stream.starts_with("file:") && !storage::IsRemote(stream)) return false;
  const FileOpener opener(store, {.kind = FileSyntax::Kind::kRaw, .encoding = position.value(kEncodingMember, "")}, {});
  const std::optional<SourceFile> file = opener.Find(KnownFiles::LocationOf(stream, position));
  return file && opener.MatchesPosition(*file, position);
}

double FileSource::share_read() const {
  int64_t read = bytes_finished_;
  if (const LineReader* lines = current_.lines(); lines && !queue_->files().front().is_sealed)
    read += std::min(lines->progress().offset, queue_->files().front().stamp.size);
  return bytes_total_ == 0 ? 0 : std::min(1.0, static_cast<double>(read) / static_cast<double>(bytes_total_));
}

}  // namespace meltrun::ingest
