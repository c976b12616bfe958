#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "connectors/files/known_files.h"

namespace meltrun::ingest {

// Which files a FileSource reads, and how.
struct FileSourceOptions {
  std::vector<std::string> paths;  // "-" is standard input.
  std::string pipe_name;           // Distinguishes this pipeline's standard input from that of other pipelines.
  std::string warehouse;           // Skipped if it lies within a folder that is read.
  std::function<void(const std::string&)> notify;  // Shows a notice to the user.
  bool follows = false;  // Whether to wait for files to grow and for new files to appear. Pipes still end.
  Millis list_interval = std::chrono::seconds(5);  // How often a remote prefix is listed while following.
  FileSyntax format;
  bool appends_replaced = false;  // Whether an edited file is read again even if that duplicates rows.

  bool has_pipe() const;
};

// Finds the new and changed files under the source paths, and holds them in the order in which they are to be read.
class FileQueue {
 public:
  // Queues all files under the paths. Throws if a local path does not exist. `options` must outlive the queue.
  FileQueue(storage::ObjectStore& store, const FileSourceOptions& options, KnownFiles& known);

  // The files that wait to be read. The first is the one being read.
  std::deque<SourceFile>& files() { return files_; }
  // For each location, the stamp that its file had when it was last read to its end.
  const std::map<std::string, FileStamp>& finished() const { return finished_; }
  // Whether Poll may still find more files.
  bool is_watching() const;
  // Identifies the folder or prefix under which `file` was found. See FileTrace::root.
  uint32_t RootIdentityOf(const SourceFile& file) const { return roots_[file.root].identity; }
  // Whether `file` is queued only because it is a rotated predecessor of a file that the user has named.
  bool IsBesideNamedFile(const SourceFile& file) const {
    return roots_[file.root].is_named_file && file.path != roots_[file.root].path;
  }

  // Queues the files that have changed since the last call.
  void Poll(int64_t now_ms);
  // See FileWatcher::SweepNext.
  void SweepNext();
  // Puts `files` at the front of the queue, in the given order.
  void PutFirst(const std::vector<SourceFile>& files);
  // Removes the first file. `stream` is the stream that it holds, or empty if it has none yet. Unless `is_done`, the
  // file is queued again soon even if it does not change.
  void Pop(const std::string& stream, bool is_done);

  // Whether a file that the last listing lacked was under one of the source paths and has been deleted. False for a
  // file that was read on another machine.
  bool IsGone(const KnownFile& known) const;
  // The streams of the files that are kept open in case they are rotated.
  std::set<std::string> OpenStreams() const;

 private:
  // A file that the user has named stays open, so that its last lines can be read wherever it is moved.
  struct OpenFile {
    std::string stream;
    SourceFile file;
  };
  // One of the source paths.
  struct Root {
    std::string path;
    uint32_t identity = 0;
    bool is_named_file = false;            // Whether the path is a local file, and not a folder.
    std::unique_ptr<FileWatcher> watcher;  // Null unless the path is being followed.
    std::deque<OpenFile> open;             // The previous file at the path, if any, and then the current one.
  };

  std::unique_ptr<FileWatcher> NewWatcher(const Root& root, bool follows) const;
  void Add(const std::vector<FoundFile>& found, size_t root, std::set<std::string>& queued);
  void AddPredecessor(size_t root);
  void AddMovedAway(Root& root, int64_t now_ms);
  void ListAllAgain(std::set<std::string>& queued);

  storage::ObjectStore& store_;
  const FileSourceOptions& options_;
  KnownFiles& known_;
  std::vector<Root> roots_;
  std::deque<SourceFile> files_;
  std::map<std::string, FileStamp> finished_;
  size_t listed_count_ = 0;  // How many files the last full listing had.
};

// A rotated file that has not changed for this long counts as complete, even if its last row has no newline.
inline constexpr int64_t kRotatedQuietMs = 5'000;

}  // namespace meltrun::ingest
