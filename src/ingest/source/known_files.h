#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ingest/source/file_opener.h"

namespace meltrun::ingest {

// What a position says of the file itself, when it was last read. All 0 in the positions of earlier versions.
struct FileTrace {
  uint32_t root = 0;  // The identity of the folder that it was found through.
  uint32_t identity = 0;
  int64_t changed_ms = 0;

  static FileTrace In(const Json& position);
  void StoreIn(Json& position) const;
};

// A stream of records, and the file that holds it. The stream keeps its name when the file moves, and a new file at the
// same location is another stream. So no table ever has to rename a position, however far behind the others it is.
struct KnownFile {
  std::string stream;
  std::string location;
  Json position;  // After the last block that was given, or else as some table has it.
  // Once a block has been given, where the tables are that are further. They cannot be asked again until it is
  // committed.
  std::optional<Resumption> ahead;
  std::optional<int64_t> replaced_ms;  // When another file was found at its location.
  bool is_missing = false;             // From the last full listing.

  // Only while following.
  std::optional<int64_t> shortened_ms;  // When it was first found shorter than its position.
  bool was_rotated = false;
  bool has_unfinished_row = false;
  std::unique_ptr<LineReader::Progress> progress;  // Lets a large file go on without being hashed again,
  int64_t hashing_due_ms = 0;                      // until this time.
};

// All files that the tables have positions in, and those read since.
class KnownFiles {
 public:
  void Load(const table::Positions& positions);
  // The members that tell a position where its stream is.
  static Json MembersFor(const std::string& stream, const std::string& location, const FileTrace& trace);
  static std::string LocationOf(const std::string& stream, const Json& position);

  size_t size() const { return files_.size(); }
  KnownFile* Find(const std::string& stream);
  // The one that was last seen there.
  KnownFile* At(const std::string& location);
  // The newest of the streams that started at `location` and have moved away.
  KnownFile* LastMovedFrom(const std::string& location);
  // Those that a file may have been moved or copied from, by its identity and the position after its first records.
  std::vector<KnownFile*> SimilarTo(uint32_t identity, const Json& start) const;

  // After a block of `stream` was given. It replaces any other at `location`.
  KnownFile& Advance(const std::string& stream, const std::string& location, Json position, int64_t now_ms);
  void Move(KnownFile& file, const std::string& location, int64_t now_ms);
  void NoteListing(const std::set<std::string>& locations);

  // Forgets those that were replaced up to `replaced_until_ms`. After a listing, it also forgets the missing ones that
  // `is_gone` confirms, but for the newest few. Those that are `in_use` stay. Returns the streams.
  std::vector<std::string> Forget(int64_t replaced_until_ms, const std::function<bool(const KnownFile&)>& is_gone,
                                  const std::set<std::string>& in_use);

 private:
  using Index = std::map<std::string, std::vector<KnownFile*>>;

  void AddToIndex(KnownFile& file, const Json& position_before);

  std::map<std::string, KnownFile> files_;  // By stream.
  std::map<std::string, KnownFile*> by_location_;
  Index by_start_or_identity_;
  Index missing_by_start_;
  std::set<KnownFile*> replaced_;
  bool has_new_listing_ = false;
};

}  // namespace meltrun::ingest
