#pragma once

#include <functional>
#include <span>
#include <vector>

#include "table/commit/change.h"
#include "table/read/equality_deletes.h"
#include "table/sort/sorted_writer.h"

// Reading some data files to their end, to copy their live rows or only to learn which those are. Neither commits.
namespace meltrun::table {

struct Reading {
  const EqualityDeletes* shared_deletes = nullptr;  // As in Scan::Options.
  // Hears of the rows read, and as often of none while sorting. It may throw.
  std::function<void(int64_t)> on_rows = [](int64_t) {};
};

// New files, and where in them each old row went.
struct Rewrite {
  struct Origin {
    iceberg::Bitmap copied;
    int64_t rows_before = 0;  // Those of other inputs that were read earlier.
  };

  std::vector<iceberg::DataFile> outputs;
  std::vector<Origin> origins;  // One for each input.
  Places places;
  std::vector<size_t> parts;  // If it has dealt the rows: that of each output.

  // The places of those rows of an input that were copied. A place counts through all outputs.
  iceberg::Bitmap PlacesOf(size_t input, const iceberg::Bitmap& positions) const;
  // For each output, the positions at these places.
  std::vector<iceberg::Bitmap> PositionsAt(const iceberg::Bitmap& chosen) const;
};

// For each input, its live rows, as if they were copied. It reads only the keys that equality deletes need.
std::vector<Rewrite::Origin> FindLiveRows(const Table& table, const std::vector<FileTask>& inputs,
                                          const Reading& reading);

struct RewriteTarget {
  const iceberg::TableMetadata& metadata;  // Its current schema's columns are filled by name.
  int64_t file_bytes = 0;                  // With 0, the table's target.
  bool takes_current_spec = true;          // Otherwise rows stay in their partition, of whichever spec.
  std::optional<Sorting> sorting;          // Only for rows that stay in their partition, and with `file_bytes`.
  bool deals = false;                      // Only into the parts of the sorting's division.
  // If set, it changes each batch while that still has the columns of the old schema.
  std::function<BatchPtr(const BatchPtr&)> edit;
};

// Copies the live rows of `inputs`, which share a partition, with their lineage.
Rewrite RewriteFiles(const Table& table, const std::vector<FileTask>& inputs, const RewriteTarget& target,
                     const Reading& reading = {});

// Makes `change` also remove the delete files that apply to no data file after it. `is_absorbed` tells of those that
// still apply to a file, but hold nothing that its other deletes do not.
void DropUnusedDeletes(
    const Table& table, Change& change,
    const std::function<bool(const iceberg::DataFile& file, const iceberg::DataFile& deletes)>& is_absorbed = {});

}  // namespace meltrun::table
