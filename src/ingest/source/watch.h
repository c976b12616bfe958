#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/file.h"
#include "storage/object_store.h"

namespace meltrun::ingest {

// What tells that a file has changed.
struct Stamp {
  int64_t size = 0;
  uint32_t identity = 0;  // Stays the same when a local file is renamed. 0 on S3.
  int64_t modified_ns = 0;
  int64_t changed_ns = 0;  // Unlike the time of modification, no program can set it back.

  static Stamp Of(const File& file);
  bool operator==(const Stamp&) const = default;
};

struct FoundFile {
  std::string path;  // Local, or a location on S3.
  Stamp stamp;
};

// Finds the files at one place: in order of name, at any depth, without drafts and markers such as _SUCCESS.
//
// Once it has found them all, looking again costs as much as has changed. What that cannot see, it finds by going
// through everything slowly.
class Watch {
 public:
  virtual ~Watch() = default;

  // `warehouse` is passed over if it lies within.
  static std::unique_ptr<Watch> OfLocal(const std::filesystem::path& path, const std::string& warehouse, bool follows);
  static std::unique_ptr<Watch> OfS3(storage::ObjectStore& store, const std::string& location,
                                     const std::string& warehouse, Millis interval);

  // The first time all, and then those that may have changed. It does not wait.
  virtual std::vector<FoundFile> Look() = 0;
};

}  // namespace meltrun::ingest
