#pragma once

#include <map>

#include "connectors/files/file_watcher.h"

namespace meltrun::ingest {

// Watches the files whose rows wait for a commit. Once such a file is gone, a crash would lose those rows.
class UncommittedFiles {
 public:
  explicit UncommittedFiles(storage::ObjectStore& store) : store_(store) {}

  void Add(const std::string& stream, FoundFile file);
  bool Has(const std::string& stream) const { return files_.contains(stream); }
  // Forgets the files of the streams that `is_committed` chooses.
  void Remove(const std::function<bool(const std::string& stream)>& is_committed);

  // Whether some file has been rotated, emptied or deleted. It looks at local files once a second. Requests cost money,
  // so it looks at objects every ten seconds: the first that was read, and a few of the others in turn.
  bool IsAnyGone(int64_t now_ms);

 private:
  struct Entry {
    FoundFile file;
    int64_t added = 0;  // A file that was read later has a higher number.
    int64_t checked_ms = 0;
  };

  bool IsGone(const FoundFile& file) const;

  storage::ObjectStore& store_;
  std::map<std::string, Entry> files_;  // By their streams.
  int64_t added_ = 0;
  int64_t files_due_ms_ = 0;
  int64_t objects_due_ms_ = 0;
};

}  // namespace meltrun::ingest
