#pragma once

#include <absl/container/btree_set.h>

#include "connectors/mirror/source_table.h"
#include "iceberg/predicate.h"

namespace meltrun::ingest::mirror {

// Finds a mirror's rows in a range of text keys, which only the source can order.
//
// The mirror is scanned between the least and the greatest of the source's keys in the range, by their bytes. A key
// found there that the source did not give may be of another range, or of a row that should be gone, so the source is
// asked.
class CollatedRange {
 public:
  // `column` is the first of the key, and the only one that the range's bounds have.
  CollatedRange(SourceTable& source, KeyRange range, std::string column)
      : source_(source), range_(std::move(range)), column_(std::move(column)) {}

  // Must first be given all of the source's rows in the range.
  void NoteSourceRows(const arrow::RecordBatch& rows);
  // A condition for the mirror's rows, of the type `row`, that may be in the range.
  iceberg::Predicate Bounds(const iceberg::Type& row) const;
  // Those of the mirror's `rows` that are in the range. The source is asked about only a limited number of keys, whose
  // bytes are between the range's bounds. Any other row that the source did not give is left out.
  BatchPtr RowsWithin(const BatchPtr& rows);

 private:
  SourceTable& source_;
  const KeyRange range_;
  const std::string column_;
  absl::btree_set<std::string> within_;  // The values that are known to be in the range.
  int questions_left_ = 20'000;
};

}  // namespace meltrun::ingest::mirror
