#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <optional>
#include <vector>

#include "iceberg/pruning.h"
#include "optimize/planner.h"

namespace meltrun::optimize {

// How the files of one partition stand to an order, and which to sort together. It goes by their bounds and names.
//
// The settled files barely overlap. Newcomers are sorted together with the settled files that they overlap. If those
// are too many to be worth it yet, they become a provisional run, which later newcomers take along once it is small
// enough beside them.
class Clustering {
 public:
  using Files = std::vector<table::FileTask>;

  struct Limits {
    double reach = 0;  // Newcomers take along files of up to so many times their rows.
    int64_t file_bytes = 0;
    bool all_are_new = false;
  };

  // `order` fits the table, and `files` outlive this.
  Clustering(const iceberg::TableMetadata& table, const table::RowOrder& order, const Files& files);

  table::Standing StandingOf(const table::FileTask& task) const {
    return members_[index_.at(task.file.get())].standing;
  }
  // The sum, over the files, of the others that each one's bounds overlap. It is estimated if they are many.
  double Overlaps() const;

  // Groups the `chosen` files, and adds to each group that `is_worth_it` the others that should go with it.
  std::vector<Task> Gather(const Files& chosen, const Limits& limits,
                           const std::function<bool(const Files&)>& is_worth_it) const;

 private:
  using Box = std::vector<iceberg::Range>;  // One for each field of the order.
  using Indexes = std::vector<size_t>;      // Into `members_`, ascending.

  struct Member {
    const table::FileTask* task;
    Box box;
    table::Standing standing;
  };
  struct Draft;

  void DropCommonFields();
  void SettleThoseApart(int sort_order_id);
  void SortByLowerBound(Indexes& indexes) const;
  bool Overlap(const Box& a, const Box& b) const;
  Indexes Touched(const Box& box, const Indexes& among) const;
  bool Join(Draft& draft, const Draft& next, const Indexes& settled, const Limits& limits) const;
  table::Standing Widen(Draft& draft, Indexes& provisional, Indexes& settled, double reach) const;

  table::RowOrder order_;
  size_t leading_field_ = 0;  // The boxes leave out those before it.
  std::vector<Member> members_;
  absl::flat_hash_map<const iceberg::DataFile*, size_t> index_;
};

}  // namespace meltrun::optimize
