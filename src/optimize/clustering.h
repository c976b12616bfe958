#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <vector>

#include "iceberg/pruning.h"
#include "optimize/planner.h"

namespace meltrun::optimize {

// Decides which files of one partition to sort together, judging by their bounds and names.
//
// Settled files barely overlap each other. New files are sorted together with the settled files that they overlap. If
// that would rewrite too many rows, they are sorted alone into a provisional run, which a later sort includes once the
// run is small enough relative to that sort's new files.
class Clustering {
 public:
  using Files = std::vector<table::FileTask>;

  struct Limits {
    double reach = 0;          // A sort includes overlapping files of up to this many times its own rows.
    int64_t file_bytes = 0;    // The target size of an output file.
    bool all_are_new = false;  // Treats even the chosen files that are settled as new.
  };

  // `order` must fit the table's schema, and `files` must outlive this object.
  Clustering(const iceberg::TableMetadata& table, const table::RowOrder& order, const Files& files);

  table::SortState SortStateOf(const table::FileTask& task) const { return members_[index_.at(task.file.get())].state; }
  // Counts, for each file, the other files that its bounds overlap, and returns the sum. With many files it is
  // estimated from a sample.
  double Overlaps() const;

  // Groups the `chosen` files, and returns a sorting task for each group that `is_worth_it` accepts. A task also
  // includes the overlapping files that `limits` allow.
  std::vector<Task> Gather(const Files& chosen, const Limits& limits,
                           const std::function<bool(const Files&)>& is_worth_it) const;

 private:
  using Box = std::vector<iceberg::Range>;  // A file's bounds in each field of the order.
  using Indexes = std::vector<size_t>;      // Into `members_`, ascending.

  struct Member {
    const table::FileTask* task;
    Box box;
    table::SortState state;
  };
  struct Draft;  // A task being assembled.

  void DropCommonFields();
  void SettleDisjointFiles(int sort_order_id);
  void SortByLowerBound(Indexes& indexes) const;
  bool Overlap(const Box& a, const Box& b) const;
  // Returns the members of `among` that overlap `box`.
  Indexes Touched(const Box& box, const Indexes& among) const;
  // Merges `next` into `draft` if they should be one task, and returns whether it did.
  bool Join(Draft& draft, const Draft& next, const Indexes& settled, const Limits& limits) const;
  // Moves overlapping files from `provisional` and `settled` into `draft`, and returns the state of its output.
  table::SortState Widen(Draft& draft, Indexes& provisional, Indexes& settled, double reach) const;

  table::RowOrder order_;
  size_t leading_field_ = 0;  // The boxes omit the fields before this one, in which all files have one value.
  std::vector<Member> members_;
  absl::flat_hash_map<const iceberg::DataFile*, size_t> index_;
};

}  // namespace meltrun::optimize
