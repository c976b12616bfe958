#pragma once

#include <atomic>
#include <deque>
#include <optional>
#include <vector>

#include "base/ahead.h"
#include "table/read/equality_deletes.h"
#include "table/read/position_deletes.h"
#include "table/read/splits.h"

namespace meltrun::table {

// Merge on read: streams the rows of some data files that match a filter and are not deleted. Queries, rewrites and the
// key index all read through it.
class Scan {
 public:
  struct Options {
    iceberg::Type columns;  // The columns to return, matched by field id.
    Filter filter;
    bool compact = false;  // Allows dictionaries and narrow decimals; see Projection::KeepCompact.
    SplitOrder order = SplitOrder::kAsGiven;
    // For a scan with one cursor: the pool's threads start decoding the splits that come next.
    bool decodes_ahead = false;
    // Limits the bytes read ahead, for a slow consumer that would not benefit from the full memory budget.
    int64_t enough_ahead = INT64_MAX;
    // If set, equality deletes shared with other scans. The tasks must already be registered with it.
    const EqualityDeletes* shared_deletes = nullptr;
    // False for data files that are about to be replaced, whose bytes would only evict others from the data cache.
    bool fills_cache = true;
  };

  // One thread's reader of a scan. It takes the next split that no cursor has taken, so a single cursor reads in order.
  class Cursor {
   public:
    explicit Cursor(Scan& scan) : scan_(scan) {}

    // Returns nullopt once this cursor has finished its split and no split is left to take.
    std::optional<FileRows> Next();
    // The indexes of the split and of the task that the last rows came from.
    size_t split() const { return split_; }
    size_t task() const { return scan_.splits_[split_].task; }

   private:
    Scan& scan_;
    size_t split_ = 0;
    FileStream stream_;
  };

  Scan(const Table& table, const std::vector<FileTask>& tasks, Options options);

  // Reads everything in order on the calling thread.
  void ForEach(const std::function<void(const FileRows&)>& consume);

  size_t split_count() const { return splits_.size(); }
  size_t splits_taken() const { return next_split_; }
  const RowCounts& counts() const { return counts_; }
  // The number of distinct delete files that apply to the tasks.
  int64_t delete_file_count() const { return delete_file_count_; }
  int64_t spilled_delete_sets() const { return equality_deletes_.spilled_sets(); }

 private:
  // A task's open file and deleted positions, which its splits share.
  struct Opened {
    FileReader reader;
    iceberg::Bitmap dead;
  };
  struct Source {
    FileTask task;
    std::vector<EqualitySet*> equality_sets;
    Once<Opened> opened;
    std::atomic<size_t> splits_left;
  };

  std::optional<Ahead<FileStream>> Take(size_t& split);
  void StartAhead();
  FileStream Open(const Split& split);

  const Table& table_;
  Options options_;
  PositionDeletes position_deletes_;
  EqualityDeletes equality_deletes_;
  std::deque<Source> sources_;
  std::vector<Split> splits_;
  int64_t delete_file_count_ = 0;
  RowCounts counts_;

  std::mutex mutex_;
  std::atomic<size_t> next_split_;
  int64_t bytes_ahead_ = 0;
  // Splits being read ahead, from `next_split_` on. Declared last, since their work uses the other members.
  std::deque<Ahead<FileStream>> ahead_;
};

}  // namespace meltrun::table
