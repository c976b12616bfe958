#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "optimize/history.h"
#include "optimize/planner.h"
#include "table/write/dead_rows.h"

namespace meltrun::optimize {

// The results of all tasks of one partition's plan.
struct PartitionResult {
  const PartitionPlan* plan = nullptr;
  std::vector<TaskResult> results;
};

// Commits the results of tasks that read one snapshot onto the table's latest version. Rows that were deleted in the
// meantime are deleted in the new files too.
class Publisher {
 public:
  // `start` is the version that the tasks read. `keep` is called with each new file that a commit added or may have
  // added, which must therefore not be deleted.
  Publisher(table::Table& table, const iceberg::TableMetadata& start,
            std::function<void(const History::Entry&)> on_commit, std::function<void(const std::string&)> keep);

  // Commits the results. Returns the partitions that were left out because the table has changed in a way that
  // invalidates their results, such as a rollback.
  std::set<iceberg::Partition> Publish(const std::vector<PartitionResult>& batch);

 private:
  class CurrentFiles;
  struct Draft;

  // An input's late deletes, and their places in the outputs (see table::Rewrite). Cached between attempts.
  struct Carried {
    iceberg::Bitmap positions;
    iceberg::Bitmap places;
  };

  void Commit(const std::vector<PartitionResult>& batch, const std::function<void(const CurrentFiles&, Draft&)>& fill);
  void AddConversions(const std::vector<PartitionResult>& batch, const CurrentFiles& current, Draft& draft);
  void AddRewrites(const std::vector<PartitionResult>& batch, const CurrentFiles& current, Draft& draft);
  bool StillFits(const PartitionResult& partition, const CurrentFiles& current) const;
  // Returns the places in a task's outputs of the rows that have been deleted since the task read them.
  iceberg::Bitmap DeadPlaces(const TaskResult& result, const CurrentFiles& current);

  table::Table& table_;
  const iceberg::TableMetadata& start_;
  const int64_t start_sequence_number_;
  std::function<void(const History::Entry&)> on_commit_;
  std::function<void(const std::string&)> keep_;

  int64_t anchor_;                   // The newest snapshot that must still be an ancestor at the next commit.
  std::set<std::string> converted_;  // Data files whose own position deletes now cover their other deletes.
  std::set<iceberg::Partition> outdated_;
  table::DeadRows dead_;
  std::map<const table::FileTask*, Carried> carried_;
};

}  // namespace meltrun::optimize
