#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "connectors/files/file_opener.h"

namespace meltrun::ingest {

// The metadata that a file had when it was last read, as stored in its position. All fields are 0 in positions that
// earlier releases stored.
struct FileTrace {
  uint32_t root = 0;      // Identifies the source folder or prefix under which the file was found.
  uint32_t identity = 0;  // See FileStamp::identity.
  int64_t changed_ms = 0;

  static FileTrace In(const Json& position);
};

// A stream of records, and the file that holds it. The stream keeps its name when the file moves, and a new file at the
// same location is another stream. So no table ever has to rename a position, however far behind the others it is.
struct KnownFile {
  std::string stream;
  std::string location;
  Json position;  // The position after the last block that was returned, or before that, some table's position.
  // The positions of the tables that are ahead of `position`. Set once a block has been returned, because the tables
  // cannot be asked again until that block is committed.
  std::optional<Resumption> ahead;
  std::optional<int64_t> replaced_ms;  // When another file was found at its location.
  bool is_missing = false;             // Whether the last full listing lacked it.

  // The remaining fields are used only while following.
  std::optional<int64_t> shortened_ms;  // When it was first found shorter than its position.
  bool was_rotated = false;
  bool has_unfinished_row = false;  // Whether its last line was left unread for lack of a newline.
  // Lets a large file that has grown be continued without hashing it again, until `hashing_due_ms`.
  std::unique_ptr<LineReader::Progress> progress;
  int64_t hashing_due_ms = 0;
};

// An index of all files in which the tables have positions, and of the files that have been read since.
class KnownFiles {
 public:
  // Adds the files and pipes among the tables' stored positions.
  void Load(const table::Positions& positions);
  // Returns the JSON members by which a position records the location and the metadata of its file.
  static Json MembersFor(const std::string& stream, const std::string& location, const FileTrace& trace);
  // Returns the location that MembersFor has recorded in `position`.
  static std::string LocationOf(const std::string& stream, const Json& position);

  size_t size() const { return files_.size(); }
  // Returns the file that holds `stream`, or null.
  KnownFile* Find(const std::string& stream);
  // Returns the file that was last seen at `location`, or null.
  KnownFile* At(const std::string& location);
  // Returns the newest file that started at `location` and has moved away, or null.
  KnownFile* LastMovedFrom(const std::string& location);
  // Returns the files from which a file may have been moved or copied, given its identity and the position after its
  // first records.
  std::vector<KnownFile*> SimilarTo(uint32_t identity, const Json& start) const;

  // Records that `stream` has been read up to `position`. Any other file at `location` then counts as replaced.
  KnownFile& Advance(const std::string& stream, const std::string& location, Json position, int64_t now_ms);
  // Records that `file` is now at `location`. Any other file there then counts as replaced.
  void Move(KnownFile& file, const std::string& location, int64_t now_ms);
  // Marks the files that are not among the `locations` of a full listing as missing.
  void NoteListing(const std::set<std::string>& locations);

  // Forgets the files that were replaced at or before `replaced_until_ms`. After a listing, it also forgets the missing
  // files that `is_gone` confirms, except for the newest few. Streams that are `in_use` are kept. Returns the forgotten
  // streams.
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
  bool has_new_listing_ = false;  // Whether NoteListing has been called since Forget.
};

}  // namespace meltrun::ingest
