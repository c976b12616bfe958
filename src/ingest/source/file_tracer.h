#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "ingest/source/known_files.h"

namespace meltrun::ingest {

// Finds out what has happened to files since they were read: which have moved, and which were edited. It changes
// nothing. Only a match of all the bytes that were read ever lets records be skipped; names and identities say where to
// look.
class FileTracer {
 public:
  // `finished` has the stamp with which each location was last read to its end.
  FileTracer(const FileOpener& opener, KnownFiles& known, const std::map<std::string, Stamp>& finished)
      : opener_(opener), known_(known), finished_(finished) {}

  struct Origin {
    enum class Kind {
      kNone,
      kMoved,         // The file starts with all that was read of `known`, which is no longer in its old place.
      kMovedEdited,   // It is that file by its identity or its name, and differs in what was read.
      kRotatedEarly,  // It is a copy that rotation made before the last records of `known` were written and read.
      kMayBeMoving,   // It looks like a copy of `known`, which is still in its place.
    };
    Kind kind = Kind::kNone;
    KnownFile* known = nullptr;
  };
  // Where a file came from that does not match any position at its location. `start` is the position after its first
  // two records. With `appends`, reading a copy again would double its rows.
  Origin OriginOf(const SourceFile& file, const Json& start, bool appends) const;

  // Where `known` went, now that `successor` is in its place: among the `queued` files or beside it. That file comes
  // first, and after it any that were rotated since, oldest first. Empty if it is not found.
  std::vector<SourceFile> RotatedFrom(const KnownFile& known, const SourceFile& successor,
                                      const std::deque<SourceFile>& queued);
  // RotatedFrom lists each folder once until this is called.
  void DropListings() { listings_.clear(); }

 private:
  bool IsInPlace(const KnownFile& known) const;
  const std::vector<SourceFile>& FilesBeside(const SourceFile& file);

  const FileOpener& opener_;
  KnownFiles& known_;
  const std::map<std::string, Stamp>& finished_;
  std::map<std::filesystem::path, std::vector<SourceFile>> listings_;
};

}  // namespace meltrun::ingest
