#pragma once

// Checks of a table's files and rows, for `meltrun verify`.

#include <map>
#include <set>

#include "table/keys.h"
#include "table/read/scan.h"
#include "table/table.h"

namespace meltrun::table {

// Returns a message for each data or delete file of the current snapshot that is missing or has the wrong size.
std::vector<std::string> FindAbsentFiles(const Table& table);

// Returns a message for each current data file whose rows contradict the counts or bounds in its manifest. Engines skip
// files by those statistics, so filters would miss rows. Reads every row.
std::vector<std::string> FindWrongStatistics(const Table& table);

// A source of rows that can be read repeatedly: each call passes all of its batches to `consume`.
using RowSupply = std::function<void(const std::function<void(const BatchPtr&)>& consume)>;
// Supplies the live rows of some files, each time in the same order. `table` must outlive the result.
RowSupply RowsOf(const Table& table, std::vector<FileTask> tasks, Scan::Options options);

// Supplies the live rows of the table's current snapshot. `table` must outlive the result.
RowSupply CurrentRows(const Table& table, const iceberg::Type& columns, const Filter& filter = {});

// Compares a table's rows ("ours") with those of a reference ("theirs"), and finds duplicate keys. It works on 128-bit
// hashes, which spill to disk if they outgrow memory.
class Comparison {
 public:
  // A key occurs more than once in our rows, only in theirs, only in ours, or in both with different values.
  enum Kind { kDuplicated, kMissing, kExtra, kDifferent };
  struct Fault {
    Kind kind;
    Key key;
    Key ours;    // The hash of our row.
    Key theirs;  // The hash of their row.

    auto operator<=>(const Fault&) const = default;
  };
  static constexpr size_t kFaultsMax = 500'000;

  // Runs the comparison. `key` names the key columns; if it is empty, whole rows are compared, and may repeat as long
  // as both sides have as many. Without `theirs`, only duplicate keys are looked for. With `is_subset`, we are meant to
  // have only some of their rows, so kMissing is no fault.
  Comparison(const Table& table, std::vector<std::string> key, const RowSupply& ours, const RowSupply& theirs = nullptr,
             bool is_subset = false);

  int64_t our_rows() const { return our_rows_; }
  int64_t their_rows() const { return their_rows_; }
  const std::map<Kind, int64_t>& counts() const { return counts_; }
  // The first kFaultsMax faults found. counts() includes all faults.
  const std::multiset<Fault>& faults() const { return faults_; }
  // With a key: all of our rows whose keys they lack, and all of theirs that we lack or have with other values. Rows
  // are numbered from 0 as they were supplied.
  const iceberg::Bitmap& our_extra_rows() const { return our_extra_rows_; }
  const iceberg::Bitmap& their_new_rows() const { return their_new_rows_; }

  // Drops the faults that `earlier` did not find too, except duplicates, and returns how many were dropped. Drops none
  // if `earlier` reached kFaultsMax.
  int64_t KeepThoseOf(const Comparison& earlier);
  // Returns the keys of a few faults of one kind, as JSON. Reads `rows` again to find them.
  std::vector<std::string> Examples(Kind kind, const RowSupply& rows) const;

 private:
  struct Entry {
    Key key;
    Key row;
    bool is_ours : 1;
    uint64_t number : 63;

    auto operator<=>(const Entry&) const = default;
  };

  BatchPtr KeyColumnsOf(const BatchPtr& batch) const;
  // Records the faults among the entries of one key.
  void Judge(std::span<const Entry> same_key, bool has_theirs, bool is_subset);

  std::vector<std::string> key_;
  int64_t our_rows_ = 0;
  int64_t their_rows_ = 0;
  std::map<Kind, int64_t> counts_;
  std::multiset<Fault> faults_;
  iceberg::Bitmap our_extra_rows_;
  iceberg::Bitmap their_new_rows_;
};

}  // namespace meltrun::table
