#pragma once

#include "iceberg/time_travel.h"
#include "table/live/tail_overlay.h"
#include "table/read/difference.h"

namespace meltrun::table {

// A table as a query sees it: one version, and perhaps changes that are not committed yet.
struct LiveTable {
  std::shared_ptr<const Table> table;          // With an overlay, its current schema has the columns that are to come.
  std::shared_ptr<const TailOverlay> overlay;  // Null if there are no such changes.
  // If this is set, the table is read without the rows that it shares with this snapshot. See RowsOnlyIn.
  const iceberg::Snapshot* without = nullptr;

  // `filter` is bound to the view's schema. With an overlay, the view must be the present one.
  ScanPlan Plan(const iceberg::TableView& view, const iceberg::Predicate& filter) const {
    if (without != nullptr)
      return {RowsOnlyIn(*table, view.snapshot, without), ListFiles(*table, view.snapshot).data_files_total};
    return overlay ? overlay->Plan(*table, filter) : ScanPlan::Of(*table, view.snapshot, filter, view.schema->row);
  }
};

// How fresh a statement's tables are to be.
struct ReadMode {
  bool is_live = true;  // Whether to see what pipelines have not committed yet.
  bool syncs = false;   // Whether to wait first until pipelines have all that their sources have now.
};

// Loads the tables of one query after another, all of a query's as they were at one moment.
class TableReader {
 public:
  virtual ~TableReader() = default;

  // Runs `bind`, which looks up one statement's tables with the functions below. Should those throw because a commit
  // has come between, or `bind` throw ErrorKind::kNotFound for a table that is about to be created, it is run again.
  virtual void Bind(ReadMode mode, const std::function<void()>& bind) = 0;
  // Chooses the moment, and ends the use of the tables loaded so far. With `lasts`, later statements may load more.
  virtual void Pin(bool lasts) = 0;
  // These two throw if there is no such table.
  virtual LiveTable Load(const catalog::TableName& name) = 0;
  virtual LiveTable LoadCommitted(const catalog::TableName& name) = 0;
  // Says that the statement is going to read the files of this snapshot.
  virtual void NoteRead(const Table& /*table*/, const iceberg::Snapshot& /*snapshot*/) {}
};

}  // namespace meltrun::table
