#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "ingest/source/known_files.h"

namespace meltrun::ingest {

// Finds the files of the given sources that are new or have changed, and keeps them in the order of reading.
class FileQueue {
 public:
  struct Options {
    std::vector<std::string> paths;  // "-" is standard input.
    std::string pipe_name;           // Tells this pipeline's standard input from that of others.
    std::string warehouse;           // Skipped if it lies in a folder that is read.
    bool follows = false;
    Millis list_interval;
    std::function<void(const std::string&)> notify;
  };

  static bool IsPipe(const std::string& given);

  // Queues all files. Throws if a path does not exist.
  FileQueue(storage::ObjectStore& store, Options options, KnownFiles& known);

  std::deque<SourceFile>& files() { return files_; }
  const std::deque<SourceFile>& files() const { return files_; }
  // The stamp with which each location was last read to its end.
  const std::map<std::string, Stamp>& finished() const { return finished_; }
  bool is_watching() const;
  uint32_t RootIdentityOf(const SourceFile& file) const { return roots_[file.root].identity; }
  // Whether only rotation has brought it here, and the user has named its successor.
  bool IsBesideNamedFile(const SourceFile& file) const {
    return roots_[file.root].is_named_file && file.path != roots_[file.root].path;
  }

  // Queues what has changed since the last look.
  void Look(int64_t now_ms);
  // Moves `files` to the front, in their order.
  void PutFirst(const std::vector<SourceFile>& files);
  // Takes the first file off, which holds `stream` if that is not empty. Unless it `is_done`, it is queued again soon.
  void Pop(const std::string& stream, bool is_done);

  // Whether a missing file is one of these sources', and has been deleted. A file of another machine is not.
  bool IsGone(const KnownFile& known) const;
  std::set<std::string> OpenStreams() const;

 private:
  // A file that was named stays open, so that its last lines can be read wherever it is moved.
  struct OpenFile {
    std::string stream;
    SourceFile file;
  };
  struct Root {
    std::string path;
    uint32_t identity = 0;
    bool is_named_file = false;
    std::unique_ptr<Watch> watch;
    std::deque<OpenFile> open;  // The file at the path, after the one that was there before it.
  };

  std::unique_ptr<Watch> NewWatch(const Root& root, bool follows) const;
  void Add(const std::vector<FoundFile>& found, size_t root, std::set<std::string>& queued);
  void AddPredecessor(size_t root);
  void AddMovedAway(Root& root, int64_t now_ms);
  void ListAllAgain(std::set<std::string>& queued);

  storage::ObjectStore& store_;
  const Options options_;
  KnownFiles& known_;
  std::vector<Root> roots_;
  std::deque<SourceFile> files_;
  std::map<std::string, Stamp> finished_;
  size_t listed_count_ = 0;  // Of the last full listing.
};

// A rotated file that has not changed for this long is complete, though its last row has no newline.
inline constexpr int64_t kRotatedQuietMs = 5'000;

}  // namespace meltrun::ingest
