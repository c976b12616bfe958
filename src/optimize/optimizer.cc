#include "optimize/optimizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/units.h"
#include "optimize/planner.h"
#include "table/commit/commit.h"
#include "table/write/rewrite.h"

namespace meltrun::optimize {
namespace {

using namespace iceberg;
using table::FileTask;

constexpr int kRoundsMax = 5;
// Small partitions share a commit, so that a table of thousands does not get thousands of snapshots.
constexpr int64_t kCommitInputBytes = kGiB;

struct Rewritten {
  Partition partition;
  std::vector<FileTask> inputs;
  std::vector<DataFile> outputs;
};

int64_t SumOverInputs(const PartitionPlan& plan, int64_t DataFile::* amount) {
  int64_t sum = 0;
  for (const Task& task : plan.tasks) {
    for (const FileTask& input : task.inputs) sum += *input.file.*amount;
  }
  return sum;
}

// One plan, carried out from one snapshot.
class Round {
 public:
  Round(table::Table& table, const Options& options, Report& report)
      : table_(table), start_(table.environment(), table.name(), table.version()), options_(options), report_(report) {}

  // Returns the partitions that other writers changed meanwhile.
  std::set<Partition> Run(const std::vector<PartitionPlan>& plans) {
    for (const PartitionPlan& plan : plans) rows_total_ += SumOverInputs(plan, &DataFile::record_count);
    size_t begin = 0;
    int64_t bytes = 0;
    for (size_t end = 1; end <= plans.size(); ++end) {
      bytes += SumOverInputs(plans[end - 1], &DataFile::size_bytes);
      if (bytes < kCommitInputBytes && end < plans.size()) continue;
      const int64_t staged_ms = table_.environment().clock.NowMs();
      Publish(Rewrite(std::span(plans).subspan(begin, end - begin)), staged_ms);
      begin = end;
      bytes = 0;
    }
    if (plans.empty()) Publish({}, 0);  // There may still be delete files that apply to nothing.
    return outdated_;
  }

 private:
  std::vector<Rewritten> Rewrite(std::span<const PartitionPlan> plans) {
    std::vector<const Task*> tasks;
    for (const PartitionPlan& plan : plans) {
      for (const Task& task : plan.tasks) tasks.push_back(&task);
    }
    const int64_t target_bytes = Policy::Of(start_.metadata()).target_bytes;
    std::vector<std::vector<DataFile>> outputs(tasks.size());
    table_.environment().pool.ForEach(options_.dry_run ? 0 : tasks.size(), [&](size_t i) {
      outputs[i] = table::RewriteFiles(start_, tasks[i]->inputs, start_.metadata(), target_bytes, [&](int64_t rows) {
        if (options_.on_progress) options_.on_progress(rows_read_ += rows, rows_total_);
      });
    });
    std::vector<Rewritten> rewritten;
    for (size_t i = 0; const PartitionPlan& plan : plans) {
      Rewritten& result = rewritten.emplace_back(plan.partition);
      for (const Task& task : plan.tasks) {
        result.inputs.append_range(task.inputs);
        result.outputs.append_range(outputs[i++]);
      }
    }
    return rewritten;
  }

  // New equality deletes need no check: the outputs keep the starting sequence number, so those still apply.
  void DropOutdated(std::vector<Rewritten>& rewritten) {
    const bool history_intact = table_.metadata().IsAncestor(start_.current_snapshot()->id);
    std::map<std::string, std::set<std::string>> deletes_now;
    for (const FileTask& task : table::CurrentTasks(table_))
      deletes_now[task.file->path] = task.PositionDeleteIdentities();
    const auto is_unchanged = [&](const FileTask& input) {
      const auto now = deletes_now.find(input.file->path);
      return now != deletes_now.end() && std::ranges::includes(input.PositionDeleteIdentities(), now->second);
    };
    std::erase_if(rewritten, [&](const Rewritten& one) {
      if (history_intact && std::ranges::all_of(one.inputs, is_unchanged)) return false;
      for (const DataFile& output : one.outputs) table_.environment().store.Delete(output.path);
      outdated_.insert(one.partition);
      return true;
    });
  }

  void Publish(std::vector<Rewritten> rewritten, int64_t staged_ms) {
    Rewritten all;
    size_t removed = 0;
    const bool committed = table::Commit(table_, [&]() -> std::optional<table::Change> {
      DropOutdated(rewritten);
      all = {};
      for (const Rewritten& one : rewritten) {
        all.inputs.append_range(one.inputs);
        all.outputs.append_range(one.outputs);
      }
      table::Change change{
          .metadata = table_.metadata(), .summary = {{"meltrun.optimize", "full"}}, .staged_ms = staged_ms};
      table::SwapFiles(table_, all.inputs, all.outputs, start_.current_snapshot()->sequence_number, change);
      removed = change.removed.size();
      if (removed == 0 || options_.dry_run) return std::nullopt;
      return change;
    });
    report_.commits += committed ? 1 : 0;
    report_.partitions += std::ssize(rewritten);
    report_.data_files_removed += std::ssize(all.inputs);
    report_.delete_files_removed += static_cast<int64_t>(removed - all.inputs.size());
    report_.data_files_added += std::ssize(all.outputs);
    for (const FileTask& input : all.inputs) report_.bytes_read += input.file->size_bytes;
    for (const DataFile& output : all.outputs) {
      report_.bytes_written += output.size_bytes;
      report_.rows_written += output.record_count;
    }
  }

  table::Table& table_;
  const table::Table start_;
  const Options& options_;
  Report& report_;
  std::set<Partition> outdated_;
  std::atomic<int64_t> rows_read_;
  int64_t rows_total_ = 0;
};

}  // namespace

Report OptimizeFully(table::Table& table, const Options& options) {
  table::RequireWritable(table.metadata());
  Report report;
  std::set<Partition> outdated;
  for (int round = 0; round < kRoundsMax; ++round) {
    if (table.current_snapshot() == nullptr) return report;
    std::vector<PartitionPlan> plans =
        PlanFull(table::CurrentTasks(table), table.metadata().default_spec_id, Policy::Of(table.metadata()));
    if (round > 0) std::erase_if(plans, [&](const PartitionPlan& plan) { return !outdated.contains(plan.partition); });
    outdated = Round(table, options, report).Run(plans);
    if (outdated.empty()) return report;
  }
  throw Error(fmt::format("{} of {} kept changing while being rewritten", Counted(std::ssize(outdated), "partition"),
                          table.name().ToString()),
              "No row is affected. Run the command again when the table's writer is quieter.");
}

}  // namespace meltrun::optimize
