#pragma once

#include <map>
#include <set>

#include "table/keys.h"
#include "table/table.h"

namespace meltrun::table {

// What is wrong with the data and delete files of the current snapshot, one line for each. It reads only their ends.
std::vector<std::string> FindAbsentFiles(const Table& table);

// The data files of the current snapshot whose rows contradict the counts or bounds in their manifests, one line for
// each. Engines skip files by those, so filters would miss rows. It reads every row.
std::vector<std::string> FindWrongStatistics(const Table& table);

// Gives its batches to `consume`, as often as it is called.
using RowSupply = std::function<void(const std::function<void(const BatchPtr&)>& consume)>;
RowSupply CurrentRows(const Table& table, const iceberg::Type& columns);

// Compares rows by 128-bit hashes, which go to disk if need be.
class Comparison {
 public:
  enum Kind { kDuplicated, kMissing, kExtra, kDifferent };
  struct Fault {
    Kind kind;
    Key key;
    Key ours;  // Hashes of the rows.
    Key theirs;

    auto operator<=>(const Fault&) const = default;
  };
  static constexpr size_t kFaultsMax = 500'000;

  // `key` names some of the batches' columns. Without any, equal rows may repeat and are counted.
  // Without `theirs`, it looks only for duplicates.
  Comparison(const Table& table, std::vector<std::string> key, const RowSupply& ours,
             const RowSupply& theirs = nullptr);

  int64_t our_rows() const { return our_rows_; }
  int64_t their_rows() const { return their_rows_; }
  const std::map<Kind, int64_t>& counts() const { return counts_; }
  // The first kFaultsMax.
  const std::multiset<Fault>& faults() const { return faults_; }
  // Leaves only the faults that `earlier` has too. Returns how many others there were.
  int64_t KeepThoseOf(const Comparison& earlier);
  // The keys of a few faults of one kind, as JSON. It reads the rows again.
  std::vector<std::string> Examples(Kind kind, const RowSupply& rows) const;

 private:
  struct Entry {
    Key key;
    Key row;
    bool is_ours;

    auto operator<=>(const Entry&) const = default;
  };

  BatchPtr KeyColumnsOf(const BatchPtr& batch) const;
  void Judge(std::span<const Entry> same_key, bool has_theirs);

  std::vector<std::string> key_;
  int64_t our_rows_ = 0;
  int64_t their_rows_ = 0;
  std::map<Kind, int64_t> counts_;
  std::multiset<Fault> faults_;
};

}  // namespace meltrun::table
