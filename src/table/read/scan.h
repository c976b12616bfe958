#pragma once

#include <atomic>
#include <deque>
#include <optional>
#include <vector>

#include "table/read/equality_deletes.h"
#include "table/read/file_reader.h"
#include "table/read/position_deletes.h"

namespace meltrun::table {

// Consecutive rows of a data file, the deleted ones still among them, so that a consumer can skip them without a copy.
struct ScannedRows {
  BatchPtr batch;
  int64_t first_position = 0;
  std::vector<uint8_t> live;  // 1 or 0 for each row. Empty if all are live.

  BatchPtr LiveRows() const;
};

// Merge on read: the rows of some data files, less those that their deletes name.
// Queries, rewrites and the key index all read through it.
class Scan {
  using Stream = std::move_only_function<std::optional<ScannedRows>()>;

 public:
  struct Options {
    iceberg::Type columns;
    iceberg::Predicate filter;
    bool filters_rows = true;         // Otherwise the filter only skips row groups, and the consumer applies it.
    bool keeps_dictionaries = false;  // String columns may come dictionary-encoded.
  };

  // One thread's way through a scan. It takes the next split that no cursor has taken, so a lone one reads in order.
  class Cursor {
   public:
    explicit Cursor(Scan& scan) : scan_(scan) {}

    // Nothing once every split is taken and its own are read.
    std::optional<ScannedRows> Next();
    // The split that the last rows came from.
    size_t split() const { return split_; }

   private:
    Scan& scan_;
    size_t split_ = 0;
    Stream stream_;
  };

  Scan(const Table& table, const std::vector<FileTask>& tasks, Options options);

  // Reads everything in order on the calling thread.
  void ForEach(const std::function<void(const ScannedRows&)>& consume);

  // Splits are in the order of the tasks and of their rows.
  size_t split_count() const { return splits_.size(); }
  size_t splits_taken() const { return next_split_; }
  int64_t rows_read() const { return rows_read_; }

 private:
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
  struct Split {
    Source* source;
    ByteRange range;
  };

  Stream Open(size_t split);
  void AddSplits(Source& source);
  FileReader::Request RequestFor(const Source& source) const;
  ScannedRows Merge(const Source& source, const iceberg::Bitmap& dead, const iceberg::Type& row,
                    const FileRows& rows) const;

  const Table& table_;
  Options options_;
  PositionDeletes position_deletes_;
  EqualityDeletes equality_deletes_;
  std::deque<Source> sources_;
  std::vector<Split> splits_;
  std::atomic<size_t> next_split_;
  std::atomic<int64_t> rows_read_;
};

}  // namespace meltrun::table
