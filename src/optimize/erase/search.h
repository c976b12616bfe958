#pragma once

#include <absl/container/flat_hash_set.h>

#include "table/keys.h"
#include "table/read/scan.h"

// Finds the rows to erase, and the files and snapshots that hold them. It changes nothing.
namespace meltrun::optimize {

// A condition on the rows of a table's current schema.
struct RowCondition {
  iceberg::Predicate predicate;  // Files are pruned by this.
  iceberg::Type columns;         // The top-level columns that the condition reads.
  // If this is set, it is a further test. It is given `columns`, and clears the flags of the rows that fail it.
  std::function<void(const arrow::RecordBatch&, std::span<uint8_t>)> test;
};

// All files of all of a table's snapshots.
class FileHistory {
 public:
  // Reads the manifests that it has not seen yet.
  void Update(const table::Table& table);

  // By path. They include those that a manifest lists only as removed.
  const std::map<std::string, iceberg::FilePtr>& files() const { return files_; }
  // Whether a snapshot that Update has seen has the file, and does not only list it as removed.
  bool IsInUse(const std::string& path) const { return used_.contains(path); }
  // Whether the snapshot's manifests list one of those files in any way. False if Update has not seen the snapshot.
  bool Lists(int64_t snapshot_id, const std::set<std::string>& paths) const;

 private:
  std::map<std::string, iceberg::FilePtr> files_;
  absl::flat_hash_set<std::string_view> used_;
  std::map<std::string, std::vector<const std::string*>> paths_in_manifest_;
  std::map<int64_t, std::vector<const std::vector<const std::string*>*>> manifests_of_snapshot_;
};

// The rows that an erasure is about.
struct FoundRows {
  iceberg::Type columns;  // See ErasedRows::IdentifyingColumns.
  bool has_key = false;
  absl::flat_hash_set<table::Key> keys;  // Of those columns.
  std::vector<BatchPtr> values;          // The same as values, if the table has a key.
  std::set<std::string> files;           // The data and delete files that hold such a row, dead or alive.

  // A condition that holds for all rows with the keys, and perhaps for others.
  iceberg::Predicate Bounds(const RowCondition& condition) const;
  // A RowCondition::test that the rows with the keys pass. `rows` have the columns of a key, and no others.
  void TestKeys(const arrow::RecordBatch& rows, std::span<uint8_t> matches) const;
};

// A key counts if its live row matches. A dead row that matches makes its key count only if that has no live row, and
// otherwise just its file.
FoundRows FindRows(const table::Table& table, const FileHistory& history, const RowCondition& condition);

// The positions of the found rows that are live in the current snapshot, for each task that has any.
std::vector<std::pair<table::FileTask, iceberg::Bitmap>> LivePositionsOf(const table::Table& table,
                                                                         const FoundRows& found,
                                                                         const RowCondition& condition);

// Calls `visit` with the `columns` of the rows of `tasks` that meet the condition, and with their task and positions.
using VisitRows = std::function<void(const table::FileTask&, const BatchPtr& rows, std::span<const int32_t> numbers,
                                     int64_t first_position)>;
void ForMatchingRows(const table::Table& table, const std::vector<table::FileTask>& tasks,
                     const RowCondition& condition, const iceberg::Type& columns, const VisitRows& visit);

}  // namespace meltrun::optimize
