#pragma once

#include <map>

#include "connectors/files/file_watcher.h"

namespace meltrun::ingest {

// Watches the files whose rows wait for a commit. Once such a file is gone, a crash would lose those rows.
class UncommittedFiles {
 public:
  explicit UncommittedFiles(storage::ObjectStore& store) : store_(store) {}

  void Add(const std::string& stream, FoundFile file) { files_[stream] = std::move(file); }
  bool Has(const std::string& stream) const { return files_.contains(stream); }
  // Forgets the files of the streams that `is_committed` chooses.
  void Remove(const std::function<bool(const std::string& stream)>& is_committed);

  // Whether some file has been rotated, emptied or deleted, or there are more objects than a few requests can check. It
  // looks at local files once a second. Requests cost money, so it looks at objects every ten seconds.
  bool IsAnyAtRisk(int64_t now_ms);

 private:
  void RemoveListed(std::map<std::string, FoundFile>& objects) const;
  bool IsGone(const FoundFile& file) const;

  storage::ObjectStore& store_;
  std::map<std::string, FoundFile> files_;  // By their streams.
  int64_t files_due_ms_ = 0;
  int64_t objects_due_ms_ = 0;
};

}  // namespace meltrun::ingest
