#include "optimize/optimizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/units.h"
#include "optimize/clean/maintenance_commits.h"
#include "optimize/divided_sort.h"
#include "optimize/indexing.h"
#include "optimize/publisher.h"
#include "optimize/remote/task_json.h"
#include "storage/staging_store.h"
#include "table/claims.h"
#include "table/commit/commit.h"
#include "table/write/table_writer.h"

namespace meltrun::optimize {
namespace {

using namespace iceberg;
using table::FileTask;

// Small partitions share a commit, so that a table of thousands does not get thousands of snapshots.
constexpr int64_t kCommitInputBytes = kGiB;

void RunAdmitted(const Options& options, const std::stop_token& stop, const Job& job) {
  if (options.admit) return options.admit(stop, job);
  job.work([&] { RequireRunning(stop); });
}

// One plan, carried out from one snapshot.
class Round {
 public:
  Round(table::Table& table, const Policy& policy, const Options& options, Work& done)
      : policy_(policy),
        options_(options),
        store_(table.environment().store, std::bind_front(RequireRunning, stop_.get_token())),
        environment_(table.environment().WithStore(store_)),
        start_(environment_, table.name(), table.version()),
        publisher_(
            table, start_.metadata(),
            [&](const History::Entry& entry) {
              done += entry.work;
              if (options.on_commit) options.on_commit(entry);
            },
            std::bind_front(&storage::StagingStore::Keep, &store_)),
        // The spare thread keeps a task waiting, so that the table is in line whenever room comes free.
        workers_((options.executor ? options.executor->width() : environment_.pool.size()) + (options.admit ? 1 : 0)) {}
  ~Round() { stop_.request_stop(); }

  // Adds the partitions that it commits to `finished`, and throws afterwards if that is not all of them.
  void Run(const std::vector<PartitionPlan>& plans, std::set<Partition>& finished) {
    std::vector<std::vector<std::future<TaskResult>>> running = Start(plans);
    std::vector<PartitionResult> batch;
    int64_t batch_bytes = 0;
    for (const auto& [plan, futures] : std::views::zip(plans, running)) {
      try {
        PartitionResult partition{&plan};
        // A task on an engine that is cancelled just as it ends would leave its files.
        if (options_.executor) std::ranges::for_each(futures, &std::future<TaskResult>::wait);
        for (std::future<TaskResult>& future : futures) partition.results.push_back(future.get());
        batch.push_back(std::move(partition));
        for (const FilePtr& input : plan.Inputs(Task::Kind::kRewrite)) batch_bytes += input->size_bytes;
      } catch (const std::exception&) {
        if (!failure_) failure_ = std::current_exception();
      }
      if (stop_.stop_requested()) return;
      if (given_up_for_.load() || (batch_bytes < kCommitInputBytes && &plan != &plans.back())) continue;
      Publish(std::exchange(batch, {}), finished);
      batch_bytes = 0;
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::vector<std::vector<std::future<TaskResult>>> Start(const std::vector<PartitionPlan>& plans) {
    for (const Task& task : plans | std::views::transform(&PartitionPlan::tasks) | std::views::join) {
      for (const FileTask& input : task.inputs) {
        deletes_.Register(input);
        rows_total_ += input.file->record_count * (task.parts > 1 ? 3 : 1);
      }
    }
    std::vector<std::vector<std::future<TaskResult>>> running;
    for (const PartitionPlan& plan : plans) {
      running.emplace_back();
      for (const Task& task : plan.tasks) running.back().push_back(workers_.Submit([this, &task] { return Do(task); }));
    }
    return running;
  }

  TaskResult Do(const Task& task) {
    auto result = task.parts > 1 ? SortInParts(task, std::bind_front(&Round::RunAll, this), store_) : RunOne(task);
    if (options_.executor)
      RunAdmitted(options_, stop_.get_token(), {[&](auto&) { PrebuildKeyIndex(start_, result.rewrite.outputs); }});
    return result;
  }

  std::vector<TaskResult> RunAll(const std::vector<Task>& tasks) {
    std::vector<TaskResult> results(tasks.size());
    workers_.ForEach(tasks.size(), [&](size_t i) { results[i] = RunOne(tasks[i]); });
    return results;
  }

  TaskResult RunOne(const Task& task) {
    TaskResult result;
    const auto here = [&](const std::function<void()>& step) {
      result = Execute(start_, task, {&deletes_, [&](int64_t rows) {
                                        step();
                                        NoteProgress(rows);
                                      }});
      PrebuildKeyIndex(start_, result.rewrite.outputs);
    };
    const auto elsewhere = [&](const std::function<void()>& step) {
      const int64_t started_ms = environment_.clock.NowMs();
      NoteProgress(0);
      result = ResultFromJson(start_, task, RunElsewhere(task, step), store_);
      result.started_ms = started_ms;
      for (const FileTask& input : task.inputs) NoteProgress(input.file->record_count);
    };
    const bool is_long = task.sorting && LiveBytesOf(task.inputs) > policy_.task_bytes_max;
    RunAdmitted(options_, stop_.get_token(), options_.executor ? Job{elsewhere} : Job{here, is_long});
    return result;
  }

  // The engine has tried a failed task again already. Whoever waits for the pass should hear of it, with nothing more
  // started or committed. In the background, one bad partition must not hold up the others.
  Json RunElsewhere(const Task& task, const std::function<void()>& step) try {
    if (const auto failure = given_up_for_.load()) throw ExecutorFailure(*failure);
    return options_.executor->Run(TaskToJson(start_, task), step);
  } catch (const ExecutorFailure& failure) {
    if (options_.is_asked_for) given_up_for_ = std::make_shared<const ExecutorFailure>(failure);
    throw;
  }

  void NoteProgress(int64_t rows) {
    if (options_.on_progress) options_.on_progress(rows_read_ += rows, rows_total_);
  }

  void Publish(const std::vector<PartitionResult>& batch, std::set<Partition>& finished) {
    const std::set<Partition> outdated = publisher_.Publish(batch);
    for (const PartitionResult& partition : batch) {
      if (!outdated.contains(partition.plan->partition)) finished.insert(partition.plan->partition);
    }
    if (outdated.empty() || failure_) return;
    failure_ = std::make_exception_ptr(
        Error(fmt::format("{} of {} changed in a way that undid the work on it, as by a rollback or an expiry",
                          Counted(std::ssize(outdated), "partition"), start_.name().ToString()),
              "No row is affected. Run the command again."));
  }

  const Policy& policy_;
  const Options& options_;
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> pass_on_stop_{options_.stop, [this] { stop_.request_stop(); }};
  storage::StagingStore store_;
  const table::Environment environment_;
  const table::Table start_;
  const table::Claim keeps_start_{start_, table::Claim::Kind::kSnapshot, start_.current_snapshot()->id};
  table::EqualityDeletes deletes_{start_};  // Each is read once, however many tasks need it.
  Publisher publisher_;
  std::exception_ptr failure_;
  std::atomic<std::shared_ptr<const ExecutorFailure>> given_up_for_;
  std::atomic<int64_t> rows_read_;
  int64_t rows_total_ = 0;
  ThreadPool workers_;  // Last, since its tasks use the rest.
};

Work EstimateWork(const table::Table& table, const std::vector<PartitionPlan>& plans) {
  Work work{.partitions = std::ssize(plans)};
  table::Change change;
  std::set<const DataFile*> converted;
  for (const PartitionPlan& plan : plans) {
    for (const FilePtr& file : plan.Inputs(Task::Kind::kConvert)) converted.insert(file.get());
    for (const FilePtr& file : plan.Inputs(Task::Kind::kRewrite)) {
      change.removed.insert(file->identity());
      work += {.data_files_removed = 1, .bytes_read = file->size_bytes};
    }
    for (const Task& task : plan.tasks) work.data_files_sorted += task.sorting ? std::ssize(task.inputs) : 0;
  }
  const int64_t data_files = std::ssize(change.removed);
  DropUnusedDeletes(table, change, [&](const DataFile& file, const DataFile& deletes) {
    return converted.contains(&file) && !deletes.only_target();
  });
  return work += {.delete_files_removed = std::ssize(change.removed) - data_files,
                  .data_files_converted = std::ssize(converted)};
}

class Pass {
 public:
  Pass(table::Table& table, const Options& options)
      : table_(table),
        options_(options),
        policy_(Policy::Of(table.metadata().properties)),
        planning_{.mode = options.mode,
                  .is_asked_for = options.is_asked_for,
                  .now_ms = table.environment().clock.NowMs(),
                  .order = options.order,
                  .purged_files = options.purged_files,
                  .divides_sorts = options.executor != nullptr} {
    table::RequireWritable(table.metadata());
    FilterOf(table.metadata(), policy_);  // Throws now for an invalid filter, which no retry would fix.
    const std::optional<int64_t> last_full_ms = History::Of(table.metadata()).last_full_ms;
    planning_.full_is_due = !options.mode && policy_.full_interval &&
                            (!last_full_ms || Millis(planning_.now_ms - *last_full_ms) >= *policy_.full_interval);
  }

  PassReport Run() && {
    for (int64_t failures = 0; !options_.stop.stop_requested(); ++failures) {
      try {
        if (failures > 0) table_.Refresh();
        RunRounds();
        UpdateIndexes(table_,
                      {options_.dry_run, options_.is_asked_for && options_.purged_files.empty(),
                       std::bind_front(RunAdmitted, std::cref(options_), options_.stop), options_.before_work},
                      report_.work);
        break;
      } catch (const std::exception& error) {
        if (options_.stop.stop_requested()) break;
        if (failures == policy_.retries || options_.dry_run || dynamic_cast<const ExecutorFailure*>(&error)) throw;
        if (options_.on_retry) options_.on_retry(error.what());
        table_.environment().clock.Sleep(Millis(50 << std::min<int64_t>(failures, 4)));
      }
    }
    return std::move(report_);
  }

 private:
  // Converting deletes tells how many rows are dead, and merged files may be small enough to merge again. Beside a
  // writer there is always more to do, and that is left to the next pass.
  void RunRounds() {
    constexpr int kRoundsMax = 8;
    for (int round = 0; round < kRoundsMax && table_.current_snapshot() != nullptr; ++round) {
      std::vector<PartitionPlan> plans;
      RunAdmitted(options_, options_.stop,
                  {[&](const auto&) { plans = Plan(table_.metadata(), CurrentTasks(table_), policy_, planning_); }});
      if (options_.dry_run) {
        report_ = {EstimateWork(table_, plans), plans};
        return;
      }
      if (plans.empty()) break;
      options_.before_work();
      report_.plans.append_range(plans);
      const int64_t commits = report_.work.commits;
      const int64_t sequence_number = table_.metadata().last_sequence_number;
      Round(table_, policy_, options_, report_.work).Run(plans, planning_.finished);
      const int64_t own = report_.work.commits - commits;
      if (own == 0 || table_.metadata().last_sequence_number != sequence_number + own || options_.stop.stop_requested())
        return;
      planning_.finished.clear();
    }
    if (!options_.is_asked_for || options_.dry_run) return;
    const int64_t dropped = DropDanglingDeletes(table_, /*dry_run=*/false);
    report_.work += {.delete_files_removed = dropped, .commits = dropped > 0 ? 1 : 0};
  }

  table::Table& table_;
  const Options& options_;
  const Policy policy_;
  PlanOptions planning_;
  PassReport report_;
};

}  // namespace

PassReport Optimize(table::Table& table, const Options& options) { return Pass(table, options).Run(); }

}  // namespace meltrun::optimize
