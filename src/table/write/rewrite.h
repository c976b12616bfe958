#pragma once

#include <functional>
#include <vector>

#include "table/commit/change.h"
#include "table/read/equality_deletes.h"
#include "table/sort/sorted_writer.h"

// Reads whole data files, to copy their live rows to new files or only to find which rows are live. Nothing here
// commits.
namespace meltrun::table {

// How a rewrite reads its input files.
struct InputOptions {
  const EqualityDeletes* shared_deletes = nullptr;  // See Scan::Options.
  // Called often, with the number of rows read since the last call, which is 0 while sorting. May throw to cancel.
  std::function<void(int64_t)> on_rows = [](int64_t) {};
};

// The result of a rewrite: the new files, and where each old row went. A row's "place" is its index in the
// concatenation of all outputs.
struct Rewrite {
  // Which rows were copied from one input file.
  struct Origin {
    iceberg::Bitmap copied;   // Their positions in the input.
    int64_t rows_before = 0;  // The number of rows copied from other inputs before them.
  };

  std::vector<iceberg::DataFile> outputs;
  std::vector<Origin> origins;  // One for each input.
  RowPermutation places;        // From the order in which rows were read to the order in which they were written.
  std::vector<size_t> parts;    // After a shuffle, the part of the divided sort that each output belongs to.

  // Returns the places of the rows at `positions` in an input, ignoring rows that were not copied.
  iceberg::Bitmap PlacesOf(size_t input, const iceberg::Bitmap& positions) const;
  // Converts the `chosen` places to positions in each output.
  std::vector<iceberg::Bitmap> PositionsAt(const iceberg::Bitmap& chosen) const;
};

// Returns the live rows of each input, in Origin::copied, without copying them. Reads only the key columns that
// equality deletes need.
std::vector<Rewrite::Origin> FindLiveRows(const Table& table, const std::vector<FileTask>& inputs,
                                          const InputOptions& reading);

// What a rewrite writes.
struct RewriteTarget {
  const iceberg::TableMetadata& metadata;  // Its current schema's columns are filled by name.
  int64_t file_bytes = 0;                  // 0 means the table's target file size.
  bool takes_current_spec = true;          // If false, rows stay in their partition even if its spec is old.
  std::optional<Sorting> sorting;          // Ignored if rows change their partition spec. Needs `file_bytes`.
  bool shuffles = false;                   // Only splits the rows into the parts of `sorting->division`.
  // If set, transforms each batch before it is converted to the new schema.
  std::function<BatchPtr(const BatchPtr&)> edit;
};

// Copies the live rows of `inputs`, which must share a partition, to new files. Row lineage is preserved.
Rewrite RewriteFiles(const Table& table, const std::vector<FileTask>& inputs, const RewriteTarget& target,
                     const InputOptions& reading = {});

// Makes `change` also remove the delete files that will apply to no data file once it commits. `is_absorbed` returns
// true if `deletes` no longer matters to `file`, because the file's other deletes cover the same rows.
void DropUnusedDeletes(
    const Table& table, Change& change,
    const std::function<bool(const iceberg::DataFile& file, const iceberg::DataFile& deletes)>& is_absorbed = {});

}  // namespace meltrun::table
