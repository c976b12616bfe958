#include "ingest/source/file_source.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/datetime.h"
#include "base/units.h"
#include "ingest/source/batch_reader.h"
#include "storage/stores.h"

namespace meltrun::ingest {
namespace {

bool IsPipe(const std::string& given) {
  if (given == "-" || storage::IsOnS3(given)) return given == "-";
  return std::filesystem::is_other(storage::LocalPath(given));
}

bool IsNamedAsCsv(const std::string& path) {
  const std::string lower = absl::AsciiStrToLower(path);
  std::string_view name = lower;
  for (const char* packed : {".gz", ".zst", ".zstd"}) name = absl::StripSuffix(name, packed);
  return name.ends_with(".csv") || name.ends_with(".tsv");
}

// PARQUET, AVRO or nothing. On S3 it goes by the name, which costs no request.
std::string RowFormatOf(const std::string& path, File* file) {
  if (file == nullptr) return path.ends_with(".parquet") ? "PARQUET" : path.ends_with(".avro") ? "AVRO" : "";
  std::array<char, 4> bytes{};
  const std::string_view start(bytes.data(), file->IsRegular() && path != "-" ? file->ReadAt(0, bytes) : 0);
  return start == "PAR1" ? "PARQUET" : start == "Obj\x01" ? "AVRO" : "";
}

}  // namespace

bool FileSource::Options::has_pipe() const { return std::ranges::any_of(paths, IsPipe); }

void FileSource::Open(Destinations& destinations) {
  destinations_ = &destinations;
  int pipes = 0;
  for (const std::string& given : options_.paths) {
    const bool is_on_s3 = storage::IsOnS3(given);
    const std::string path = is_on_s3 ? given : storage::LocalPath(given).native();
    if (IsPipe(given)) {
      queue_.push_back({path, fmt::format("pipe:{}:{}", options_.pipe_name, ++pipes)});
      continue;
    }
    if (!is_on_s3 && !std::filesystem::exists(path)) {
      throw Error(fmt::format("there is no file {}", given),
                  "Give a file, a folder, an s3:// prefix, a kafka:// address, or - for standard input.",
                  ErrorKind::kNotFound);
    }
    auto watch = is_on_s3 ? Watch::OfS3(environment_.store, path, options_.warehouse, options_.list_interval)
                          : Watch::OfLocal(path, options_.warehouse, options_.follows);
    const std::vector<FoundFile> files = watch->Look();
    if (is_on_s3 && files.empty() && !options_.follows)
      options_.notify(fmt::format("there are no files under {}", given));
    Enqueue(files);
    if (!is_on_s3) named_streams_.push_back(storage::LocalLocation(path));
    if (options_.follows) watches_.push_back(std::move(watch));
  }
  for (const Queued& file : queue_) bytes_total_ += file.stamp.size;
}

void FileSource::Enqueue(const std::vector<FoundFile>& files) {
  std::set<std::string> queued(std::from_range, queue_ | std::views::transform(&Queued::stream));
  for (const auto& [path, stamp] : files) {
    const std::string stream = storage::CanonicalLocation(path);
    const auto known = followed_.find(stream);
    if ((known == followed_.end() || known->second.stamp != stamp) && queued.insert(stream).second)
      queue_.push_back({path, stream, stamp});
  }
}

// Those that grew before they were moved away. They come before what has taken their place.
void FileSource::EnqueueMovedFiles() {
  for (const std::string& stream : named_streams_) {
    const auto followed = followed_.find(stream);
    if (followed == followed_.end() || !followed->second.file) continue;
    const Stamp stamp = Stamp::Of(*followed->second.file);
    const auto is_it = [&](const Queued& file) { return file.stream == stream && file.stamp.inode == stamp.inode; };
    if (stamp.size <= followed->second.stamp.size || std::ranges::any_of(queue_, is_it)) continue;
    std::erase_if(queue_, [&](const Queued& file) { return file.stream == stream; });
    queue_.push_front({followed->second.file->path(), stream, stamp, /*was_moved=*/true});
  }
}

void FileSource::AwaitChanges(Millis patience) {
  if (patience <= Millis(0)) return;
  std::this_thread::sleep_for(std::min(patience, Millis(50)));
  is_rescanning_ = true;
  std::vector<FoundFile> files;
  for (const auto& watch : watches_) files.append_range(watch->Look());
  Enqueue(files);
  EnqueueMovedFiles();
}

// Leaves no reader if there is nothing to read.
void FileSource::OpenReader(const Queued& next) {
  const auto known = followed_.find(next.stream);
  const bool was_read = known != followed_.end() && !known->second.from.wanted.empty();
  const Resumption from = was_read ? known->second.from : destinations_->Resume(next.stream, "");
  const std::string stamp =
      next.stamp.modified_ns == 0 ? "" : fmt::format("{}-{}", next.stamp.size, next.stamp.modified_ns);
  const auto is_finished = [&](const Json& position) {
    return !stamp.empty() && OptionalMember<std::string>(position, "stamp") == stamp;
  };
  if (std::ranges::all_of(from.wanted, is_finished)) return;

  if (next.was_moved) {
    file_ = std::move(known->second.file);
    file_->Seek(0);
  } else if (!storage::IsOnS3(next.path)) {
    file_ = std::make_shared<File>(next.path == "-" ? File::StandardInput() : File(next.path, O_RDONLY));
  }
  const std::string format =
      options_.kind == Kind::kParquet && !next.is_pipe() ? "PARQUET" : RowFormatOf(next.path, file_.get());
  bool holds = true;
  if (format.empty()) {
    holds = OpenLines(next, from, stamp);
  } else {
    is_read_whole_ = true;
    BatchReader::Options options = BatchReader::OfFile(environment_.store, next.stream, format, options_.wants_column);
    options.stream = next.stream;
    options.name = next.path;
    options.stamp = stamp;
    auto rows = std::make_unique<BatchReader>(std::move(options));
    holds = rows->Resume(from);
    reader_ = std::move(rows);
  }
  // Growth is what is expected of a file, and other data of a pipe.
  if (holds || next.is_pipe()) return;
  options_.notify(fmt::format("{} is not as it was when last read, so it is read from the start", next.path));
  if (was_read && known->second.has_unfinished_line)
    options_.notify(
        fmt::format("what {} held before ended in a line without a newline, which was not read", next.path));
}

bool FileSource::OpenLines(const Queued& next, const Resumption& from, const std::string& stamp) {
  const std::string name = next.path == "-" ? "standard input" : next.path;
  const bool is_pipe = next.is_pipe();
  auto input = file_ ? Input::Of(file_, name) : Input::Of(environment_.store, next.stream, next.stamp.size);
  is_read_whole_ = !is_pipe && input->seekable() == nullptr;
  auto lines = std::make_unique<LineReader>(
      std::move(input), LineReader::Options{.stream = next.stream,
                                            .name = name,
                                            .may_grow = options_.follows && !is_pipe && !is_read_whole_,
                                            .is_csv = options_.kind == Kind::kCsv ||
                                                      (options_.kind == Kind::kByName && IsNamedAsCsv(next.path)),
                                            .is_raw = options_.kind == Kind::kRaw,
                                            .may_be_json = options_.kind == Kind::kByName,
                                            .delimiter = options_.delimiter,
                                            .has_decimal_commas = options_.has_decimal_commas,
                                            .notify = options_.notify,
                                            .stamp = is_read_whole_ ? stamp : ""});
  lines_ = lines.get();
  reader_ = std::move(lines);
  if (const auto known = followed_.find(next.stream); known != followed_.end() && known->second.progress) {
    const Stamp& before = known->second.stamp;
    if (before.inode == next.stamp.inode && before.size < next.stamp.size && lines_->Continue(*known->second.progress))
      return true;
  }
  const bool holds = lines_->Resume(from, environment_.cache_folder);
  if (is_pipe && lines_->progress().offset > 0) {
    options_.notify(
        fmt::format("{} starts with the {} that the table already holds, so they are skipped; to take them again, give "
                    "another --name",
                    name, FormatBytes(lines_->progress().offset)));
  }
  return holds;
}

void FileSource::Finish(const Queued& done) {
  bytes_finished_ += done.stamp.size;
  if (options_.follows) {
    Followed& followed = followed_[done.stream];
    followed.stamp = done.stamp;
    followed.has_unfinished_line = lines_ && !is_read_whole_ && lines_->has_unfinished_line();
    // A file that is empty for a moment may be about to get its old lines back.
    if (lines_ && !is_read_whole_ && lines_->progress().offset > 0) {
      const LineReader::Progress& progress = lines_->progress();
      followed.from = lines_->Unreached();
      // Otherwise it is hashed again when it grows, which misses no change and takes less memory.
      const bool is_continued = progress.offset > kMiB && followed.from.wanted.empty() && followed.from.others.empty();
      followed.progress = is_continued ? std::make_unique<LineReader::Progress>(progress) : nullptr;
      followed.from.wanted.push_back(lines_->PositionOfTables());
    }
    if (std::ranges::contains(named_streams_, done.stream)) followed.file = file_;
  }
  file_.reset();
  reader_.reset();
  lines_ = nullptr;
  is_read_whole_ = false;
  queue_.pop_front();
}

bool FileSource::MayBeUnfinished(const Queued& file) const {
  constexpr int64_t kPatienceMs = 60'000;
  return options_.follows && file_ && is_read_whole_ &&
         environment_.clock.NowMs() < file.stamp.modified_ns / kMillisecond + kPatienceMs;
}

std::shared_ptr<const Block> FileSource::Next(Millis patience) {
  if (queue_.empty() && !watches_.empty()) AwaitChanges(patience);
  if (queue_.empty()) return nullptr;
  Queued& next = queue_.front();
  std::shared_ptr<const Block> block;
  try {
    if (!reader_) OpenReader(next);
    if (lines_) lines_->set_block_bytes(destinations_->BlockBytes());
    if (reader_) block = reader_->Next(patience);
    if (block && options_.follows && is_read_whole_) {
      Resumption& from = followed_[next.stream].from = lines_ ? lines_->Unreached() : Resumption();
      from.wanted.push_back(block->PositionAfter(block->records.size()));
    }
    if (reader_ && !reader_->ended()) return block;
  } catch (const Error& error) {
    if (!MayBeUnfinished(next) && (error.kind() != ErrorKind::kNotFound || !is_rescanning_)) throw;
    next.stamp = {};  // So it is tried again when it is next found.
  }
  Finish(next);
  return block;
}

bool FileSource::CanReplay(storage::ObjectStore& store, const std::string& stream, const Json& position) try {
  if (!stream.starts_with("file:") && !storage::IsOnS3(stream)) return false;
  const auto file =
      storage::IsOnS3(stream) ? nullptr : std::make_shared<File>(storage::LocalPath(stream), O_RDONLY | O_NONBLOCK);
  if (file && !file->IsRegular()) return false;
  if (const std::string format = RowFormatOf(stream, file.get()); !format.empty())
    return BatchReader::OfFile(store, stream, format, [](std::string_view) { return false; }).hash ==
           position.at("hash").get<std::string>();
  auto input = file ? Input::Of(file, stream) : Input::Of(store, stream, store.ReadTail(stream, 1).file_size);
  return LineReader(std::move(input), {}).Resume({std::vector(1, position)}, std::filesystem::temp_directory_path());
} catch (const Error& error) {
  if (error.kind() == ErrorKind::kOutage) throw;
  return false;
}

double FileSource::share_read() const {
  const int64_t read = bytes_finished_ +
                       (lines_ && !is_read_whole_ ? std::min(lines_->progress().offset, queue_.front().stamp.size) : 0);
  return bytes_total_ == 0 ? 0 : static_cast<double>(read) / static_cast<double>(bytes_total_);
}

}  // namespace meltrun::ingest
