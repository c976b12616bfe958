#include "ingest/source/file_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/datetime.h"
#include "base/units.h"
#include "storage/local_store.h"

namespace meltrun::ingest {

namespace fs = std::filesystem;

FileSource::FileSource(Options options, table::Positions stored)
    : options_(std::move(options)), stored_(std::move(stored)) {
  int pipes = 0;
  for (const std::string& given : options_.paths) {
    const fs::path path = storage::LocalPath(given);
    if (given != "-" && !fs::exists(path)) {
      throw Error(fmt::format("there is no file {}", given), "Give a file, a folder, or - for standard input.",
                  ErrorKind::kNotFound);
    }
    if (given != "-" && (fs::is_directory(path) || fs::is_regular_file(path))) {
      Scan(path);
      if (options_.follows) watched_.push_back(path);
    } else {
      inputs_.push_back({path, fmt::format("pipe:{}:{}", options_.pipe_name, ++pipes)});
    }
  }
  DropRepeats();
  for (const Input& input : inputs_) bytes_total_ += input.stamp.size;
}

void FileSource::DropRepeats() {
  std::set<std::string> listed;
  std::erase_if(inputs_, [&](const Input& input) { return !listed.insert(input.stream).second; });
}

void FileSource::Scan(const fs::path& path) try {
  std::error_code ignored;  // Opening it gives the better message.
  fs::is_directory(path, ignored) ? AddFolder(path) : AddFile(path);
} catch (const std::exception&) {
  // What is followed may go away, and come back.
  if (std::error_code ignored; !is_rescanning_ || fs::exists(path, ignored)) throw;
}

void FileSource::AddFolder(const fs::path& folder) {
  if (!folders_seen_.insert(fs::canonical(folder)).second) return;
  std::set<fs::path> sorted;
  for (const auto& entry : fs::directory_iterator(folder)) sorted.insert(entry.path());
  for (const fs::path& path : sorted) {
    // By convention these are drafts and markers, such as _SUCCESS.
    if (path.filename().native().starts_with('.') || path.filename().native().starts_with('_')) continue;
    if (std::error_code ignored; !fs::equivalent(path, options_.warehouse, ignored)) Scan(path);
  }
}

FileSource::Stamp FileSource::Stamp::Of(const File& file) {
  const struct stat status = file.Status();
  return {status.st_size, status.st_ino, status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec};
}

// Those that grew before they were moved away. They come before what has taken their place.
void FileSource::AddMovedFiles() {
  for (const auto& [stream, followed] : followed_) {
    if (!followed.file) continue;
    const Stamp stamp = Stamp::Of(*followed.file);
    const auto is_it = [&](const Input& input) { return input.stream == stream && input.stamp.inode == stamp.inode; };
    if (stamp.size > followed.stamp.size && std::ranges::none_of(inputs_, is_it))
      inputs_.push_front({followed.file->path(), stream, stamp, /*was_moved=*/true});
  }
}

void FileSource::AddFile(const fs::path& path) {
  const Stamp stamp = Stamp::Of(File(path, O_RDONLY | O_NONBLOCK));
  const std::string stream = storage::LocalLocation(path);
  const auto known = followed_.find(stream);
  if (known == followed_.end() || known->second.stamp != stamp) inputs_.push_back({path, stream, stamp});
}

// Looking takes at most a twentieth of the time, however many files there are.
void FileSource::AwaitChanges(Millis patience) {
  using std::chrono::steady_clock;
  std::this_thread::sleep_until(std::min(next_scan_, steady_clock::now() + patience));
  const auto start = steady_clock::now();
  if (start < next_scan_) return;
  is_rescanning_ = true;
  folders_seen_.clear();
  for (const fs::path& path : watched_) At(path.native(), [&] { Scan(path); });
  AddMovedFiles();
  DropRepeats();
  next_scan_ = start + std::max<steady_clock::duration>(Millis(50), 20 * (steady_clock::now() - start));
}

void FileSource::Open(const Input& input) {
  const std::string name = input.path == "-" ? "standard input" : input.path;
  const bool is_pipe = input.stream.starts_with("pipe:");
  std::optional<File> moved =
      input.was_moved ? std::exchange(followed_[input.stream].file, std::nullopt) : std::nullopt;
  if (moved) moved->Seek(0);
  File file = moved ? *std::move(moved) : input.path == "-" ? File::StandardInput() : File(input.path, O_RDONLY);
  reader_ = std::make_unique<LineReader>(std::move(file), input.stream, name, options_.follows && !is_pipe);
  if (const auto known = followed_.find(input.stream); known != followed_.end() && known->second.progress.offset > 0) {
    const auto& [stamp, progress, kept] = known->second;
    if (stamp.inode == input.stamp.inode && stamp.size < input.stamp.size && reader_->Continue(progress)) return;
    stored_[input.stream] = progress.ToPosition();
  }
  const auto position = stored_.find(input.stream);
  if (position == stored_.end()) return;
  const bool resumed = reader_->Resume(position->second, options_.spill_folder);
  // Growth is what is expected of a file, and other data of a pipe.
  if (!resumed && !is_pipe)
    options_.notify(fmt::format("{} is not as it was when last read, so it is read from the start", name));
  if (resumed && is_pipe) {
    options_.notify(
        fmt::format("{} starts with the {} that the table already holds, so they are skipped; to take them again, give "
                    "another --name",
                    name, FormatBytes(reader_->progress().offset)));
  }
}

void FileSource::Finish(const Input& input) {
  bytes_finished_ += input.stamp.size;
  if (options_.follows) {
    Followed& followed = followed_[input.stream];
    followed.stamp = input.stamp;
    // A file that is empty for a moment may be about to get its old lines back.
    if (reader_->progress().offset > 0) followed.progress = reader_->progress();
    if (std::ranges::contains(watched_, fs::path(input.path))) followed.file = std::move(*reader_).TakeFile();
  }
  reader_.reset();
}

std::shared_ptr<const Block> FileSource::Next(Millis patience) {
  if (inputs_.empty() && !watched_.empty()) AwaitChanges(patience);
  if (inputs_.empty()) return nullptr;
  try {
    if (!reader_) Open(inputs_.front());
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound || !is_rescanning_) throw;
    inputs_.pop_front();
    return nullptr;
  }
  auto block = reader_->Next(patience);
  if (reader_->ended()) {
    Finish(inputs_.front());
    inputs_.pop_front();
  }
  return block;
}

bool FileSource::CanReplay(const std::string& stream, const Json& position) {
  if (!stream.starts_with("file:")) return false;
  const fs::path path = storage::LocalPath(stream);
  return fs::is_regular_file(path) && LineReader(File(path, O_RDONLY), stream, path).Resume(position, {});
}

double FileSource::share_read() const {
  const int64_t read =
      bytes_finished_ + (reader_ ? std::min(reader_->progress().offset, inputs_.front().stamp.size) : 0);
  return bytes_total_ == 0 ? 0 : static_cast<double>(read) / static_cast<double>(bytes_total_);
}

}  // namespace meltrun::ingest
