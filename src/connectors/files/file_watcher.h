#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/file.h"
#include "storage/object_store.h"

namespace meltrun::ingest {

// The file metadata that shows whether a file has changed.
struct FileStamp {
  int64_t size = 0;
  uint32_t identity = 0;  // A hash of the inode, which survives renaming. 0 for a remote file.
  int64_t modified_ns = 0;
  int64_t changed_ns = 0;  // The ctime. Unlike the modification time, no program can set it back.

  static FileStamp Of(const File& file);
  bool operator==(const FileStamp&) const = default;
};

struct FoundFile {
  std::string path;  // A local path, or a location in an object store.
  FileStamp stamp;
};

// Finds the files under one path or prefix, at any depth and in order of name. Hidden files and markers such as
// _SUCCESS are skipped.
//
// After the first listing, the cost of a poll depends only on how much has changed. Changes that such a poll cannot see
// are found by an occasional sweep of everything.
class FileWatcher {
 public:
  virtual ~FileWatcher() = default;

  // Watches a local file or folder, or an object or a prefix in an object store. `warehouse` is skipped if it lies
  // within. A store is listed at most once in each `interval`. With `follows`, a local folder is watched by inotify.
  static std::unique_ptr<FileWatcher> Of(storage::ObjectStore& store, const std::string& path,
                                         const std::string& warehouse, Millis interval, bool follows);

  // Returns all files on the first call, and after that the files that may have changed. It does not wait for changes.
  virtual std::vector<FoundFile> Poll() = 0;
  // Makes the next Poll look at every file, however recently one has.
  virtual void SweepNext() = 0;
};

}  // namespace meltrun::ingest
