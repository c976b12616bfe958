#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "optimize/policy.h"
#include "optimize/task.h"

// Decides which files of a snapshot to rewrite or convert. Planning does no I/O.
namespace meltrun::optimize {

// A minor pass merges fragments and converts deletes. A major pass also rewrites undersized files and files with many
// deleted rows. A full pass leaves no deletes, and moves all rows to the current partition spec.
enum class Mode { kMinor, kMajor, kFull };

const char* ToString(Mode mode);

// The tasks of one partition, which commit together.
struct PartitionPlan {
  iceberg::Partition partition;
  Mode mode = Mode::kMinor;
  std::string reason;  // Why the partition is optimized, for the user.
  std::vector<Task> tasks;

  // Returns the input files of all tasks of one kind.
  std::vector<iceberg::FilePtr> Inputs(Task::Kind kind) const;
};

// The circumstances of one planning round, as opposed to the table's standing Policy.
struct PlanOptions {
  std::optional<Mode> mode;   // If unset, the triggers decide.
  bool is_asked_for = false;  // A user started the pass, so the minor interval is not waited for.
  bool full_is_due = false;   // Policy::full_interval has passed since the last full pass.
  int64_t now_ms = 0;
  std::set<iceberg::Partition> finished;  // Partitions not to rewrite again.
  std::optional<table::RowOrder> order;   // Overrides the table's order. All files are settled in it, at any cost.
  // If there are any, just the data files and delete files with these paths are to be removed from the table.
  std::set<std::string> purged_files;
  bool divides_sorts = false;  // Splits large sorts among tasks. That copies rows twice, so it needs a cluster to pay.
};

// Plans the work for each partition that needs any. `files` are all of a snapshot's data files. Carrying out a plan
// clears the trigger that caused it.
std::vector<PartitionPlan> Plan(const iceberg::TableMetadata& table, std::vector<table::FileTask> files,
                                const Policy& policy, const PlanOptions& planning);

// Parses Policy::filter against the current schema. Throws if it is invalid.
iceberg::Predicate FilterOf(const iceberg::TableMetadata& table, const Policy& policy);

// Returns the order that optimizing keeps the table in: the policy's Z-order if it has one, or else the table's sort
// order. Returns nullopt if there is none or meltrun cannot compute it, so that other optimizing continues. Calls
// `complain` if the Z-order is invalid.
std::optional<table::RowOrder> ConfiguredOrder(const iceberg::TableMetadata& table, const Policy& policy,
                                               const std::function<void(const Error&)>& complain = nullptr);

// Bin-packs files into groups whose live rows take up to `bytes_max`. Files keep their order within a group.
std::vector<std::vector<table::FileTask>> Pack(const std::vector<table::FileTask>& files, int64_t bytes_max);

}  // namespace meltrun::optimize
