#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "connectors/files/known_files.h"

namespace meltrun::ingest {

// Finds out what has happened to files since they were read: which have moved, and which were edited. It changes
// nothing. Names and inode identities only say where to look; records are skipped only if all the bytes that were read
// still match.
class FileTracer {
 public:
  // `finished` is FileQueue::finished().
  FileTracer(const FileOpener& opener, KnownFiles& known, const std::map<std::string, FileStamp>& finished)
      : opener_(opener), known_(known), finished_(finished) {}

  // How a file relates to one that was read before, which is `known`.
  struct Origin {
    enum class Kind {
      kNone,          // The file is new.
      kMoved,         // It starts with all that was read of `known`, which has left its old location.
      kMovedEdited,   // It has the identity or a rotated name of `known`, but differs in what was read.
      kRotatedEarly,  // It is a copy that rotation made before the last records of `known` were written.
      kMayBeMoving,   // It looks like a copy of `known`, which is still at its location.
    };
    Kind kind = Kind::kNone;
    KnownFile* known = nullptr;
  };
  // Traces a file that matches no position at its location. `start` is the position after its first two records.
  // `appends` says whether reading a copy again would duplicate rows.
  Origin OriginOf(const SourceFile& file, const Json& start, bool appends) const;

  // Finds where `known` went, now that `successor` has its location. It searches the `queued` files and the successor's
  // folder. Returns that file followed by any that were rotated after it, oldest first, or nothing if it is not found.
  std::vector<SourceFile> RotatedFrom(const KnownFile& known, const SourceFile& successor,
                                      const std::deque<SourceFile>& queued);
  // Clears the folder listings that RotatedFrom has cached.
  void DropListings() { listings_.clear(); }

 private:
  // Whether the file at the location of `known` still matches its position.
  bool IsInPlace(const KnownFile& known) const;
  const std::vector<SourceFile>& FilesBeside(const SourceFile& file);

  const FileOpener& opener_;
  KnownFiles& known_;
  const std::map<std::string, FileStamp>& finished_;
  std::map<std::filesystem::path, std::vector<SourceFile>> listings_;
};

}  // namespace meltrun::ingest
