#include "connectors/files/file_queue.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/datetime.h"
#include "storage/stores.h"

namespace meltrun::ingest {
namespace {

// Returns the FileStamp::identity of a file or folder, or 0 if it does not exist.
uint32_t IdentityAt(const std::filesystem::path& path) try {
  return FileStamp::Of(File(path, O_PATH)).identity;
} catch (const Error&) {
  return 0;
}

// Whether a source path is standard input, a named pipe or a device.
bool IsPipe(const std::string& given) {
  if (given == "-" || storage::IsRemote(given)) return given == "-";
  return std::filesystem::is_other(storage::LocalPath(given));
}

}  // namespace

bool FileSourceOptions::has_pipe() const { return std::ranges::any_of(paths, IsPipe); }

FileQueue::FileQueue(storage::ObjectStore& store, const FileSourceOptions& options, KnownFiles& known)
    : store_(store), options_(options), known_(known) {
  std::set<std::string> queued;
  int pipes = 0;
  for (const std::string& given : options_.paths) {
    const bool is_remote = storage::IsRemote(given);
    const size_t number = roots_.size();
    Root& root = roots_.emplace_back(is_remote ? given : storage::LocalPath(given).native());
    if (IsPipe(given)) {
      const std::string stream = fmt::format("pipe:{}:{}", options_.pipe_name, ++pipes);
      files_.push_back({.path = root.path, .location = stream, .root = number, .is_pipe = true});
      continue;
    }
    if (is_remote) {
      root.identity = Crc32(storage::CanonicalLocation(given));
    } else if (std::filesystem::exists(root.path)) {
      root.is_named_file = !std::filesystem::is_directory(root.path);
      const std::filesystem::path path = std::filesystem::absolute(root.path);
      root.identity = IdentityAt(root.is_named_file ? path.parent_path() : path);
    } else {
      throw Error(fmt::format("there is no file {}", given),
                  "Give a file, a folder, an s3:// prefix, a kafka:// address, or - for standard input.",
                  ErrorKind::kNotFound);
    }
    root.watcher = NewWatcher(root, options_.follows);
    const std::vector<FoundFile> found = root.watcher->Poll();
    if (is_remote && found.empty() && !options_.follows)
      options_.notify(fmt::format("there are no files under {}", given));
    if (root.is_named_file) AddPredecessor(number);
    Add(found, number, queued);
    if (!options_.follows) root.watcher.reset();
  }
  known_.NoteListing(queued);
  listed_count_ = std::max(queued.size(), known_.size());
}

std::unique_ptr<FileWatcher> FileQueue::NewWatcher(const Root& root, bool follows) const {
  return FileWatcher::Of(store_, root.path, options_.warehouse, options_.list_interval, follows);
}

bool FileQueue::is_watching() const {
  return options_.follows && std::ranges::any_of(roots_, [](const Root& root) { return root.watcher != nullptr; });
}

void FileQueue::Add(const std::vector<FoundFile>& found, size_t root, std::set<std::string>& queued) {
  for (const FoundFile& one : found) {
    SourceFile file = SourceFile::Of(one, root);
    const auto finished = finished_.find(file.location);
    const bool is_unchanged = finished != finished_.end() && finished->second == file.stamp;
    if (queued.insert(file.location).second && !is_unchanged) files_.push_back(std::move(file));
  }
}

// Queues the rotated predecessor of a named file, since the writer may have appended to it after it was last read.
void FileQueue::AddPredecessor(size_t root) {
  KnownFile* known = known_.LastMovedFrom(storage::LocalLocation(roots_[root].path));
  if (known == nullptr) return;
  const std::filesystem::path path = storage::LocalPath(known->location);
  if (IdentityAt(path) != FileTrace::In(known->position).identity) return;
  known->was_rotated = true;
  files_.push_back({.path = path, .location = known->location, .root = root, .stream = known->stream});
}

// Queues the open files that have been moved away and have unread data. They go before the file that has replaced them.
void FileQueue::AddMovedAway(Root& root, int64_t now_ms) {
  for (const OpenFile& open : root.open | std::views::reverse) {
    KnownFile* known = known_.Find(open.stream);
    const FileStamp stamp = FileStamp::Of(*open.file.handle);
    const bool has_last_row = known->has_unfinished_row && now_ms >= stamp.changed_ns / kMillisecond + kRotatedQuietMs;
    if ((stamp.size <= open.file.stamp.size && !has_last_row) || IdentityAt(root.path) == stamp.identity) continue;
    known->was_rotated = true;
    known->has_unfinished_row = false;
    SourceFile& file = files_.emplace_front(open.file);
    file.location = known->location;
    file.stream = open.stream;
  }
}

// Watchers report only files that exist, so it takes a full listing to find out which have been deleted.
void FileQueue::ListAllAgain(std::set<std::string>& queued) {
  std::set<std::string> listed = queued;
  listed_count_ = known_.size();
  try {
    for (size_t root = 0; root < roots_.size(); ++root) {
      if (roots_[root].watcher) Add(NewWatcher(roots_[root], /*follows=*/false)->Poll(), root, listed);
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) throw;
    return;  // A file was deleted during the listing. The next listing will do.
  }
  known_.NoteListing(listed);
  std::erase_if(finished_, [&](const auto& one) { return !listed.contains(one.first); });
  queued.insert_range(files_ | std::views::transform(&SourceFile::location));
  listed_count_ = listed.size();
}

void FileQueue::Poll(int64_t now_ms) {
  constexpr size_t kGrowthMin = 64;
  std::set<std::string> queued(std::from_range, files_ | std::views::transform(&SourceFile::location));
  if (finished_.size() > 2 * listed_count_ + kGrowthMin) ListAllAgain(queued);
  for (size_t root = 0; root < roots_.size(); ++root) {
    if (roots_[root].watcher) Add(roots_[root].watcher->Poll(), root, queued);
  }
  for (Root& root : roots_) AddMovedAway(root, now_ms);
}

void FileQueue::SweepNext() {
  for (const Root& root : roots_) {
    if (root.watcher) root.watcher->SweepNext();
  }
}

void FileQueue::PutFirst(const std::vector<SourceFile>& files) {
  std::erase_if(files_, [&](const SourceFile& queued) {
    return queued.stream.empty() && std::ranges::contains(files, queued.location, &SourceFile::location);
  });
  for (const SourceFile& file : files | std::views::reverse) files_.push_front(file);
}

void FileQueue::Pop(const std::string& stream, bool is_done) {
  SourceFile file = std::move(files_.front());
  files_.pop_front();
  finished_[file.location] = is_done ? file.stamp : FileStamp();
  Root& root = roots_[file.root];
  if (!options_.follows || !root.is_named_file || stream.empty() || !file.handle || file.is_sealed) return;
  if (const auto same = std::ranges::find(root.open, stream, &OpenFile::stream); same != root.open.end()) {
    same->file = std::move(file);
    return;
  }
  root.open.emplace_back(stream, std::move(file));
  if (root.open.size() > 2) root.open.pop_front();
}

bool FileQueue::IsGone(const KnownFile& known) const {
  const uint32_t root = FileTrace::In(known.position).root;
  if (root == 0 || !std::ranges::contains(roots_, root, &Root::identity)) return false;
  std::error_code unknown;
  return storage::IsRemote(known.location) ||
         (!std::filesystem::exists(storage::LocalPath(known.location), unknown) && !unknown);
}

std::set<std::string> FileQueue::OpenStreams() const {
  std::set<std::string> streams;
  for (const Root& root : roots_) streams.insert_range(root.open | std::views::transform(&OpenFile::stream));
  return streams;
}

}  // namespace meltrun::ingest
