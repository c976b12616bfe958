#include "optimize/planner.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "base/units.h"
#include "optimize/clustering.h"

namespace meltrun::optimize {
namespace {

using namespace iceberg;
using table::FileTask;
using table::SortState;
using Files = std::vector<FileTask>;

constexpr int64_t kOutsizedRatio = 2;
constexpr double kBoundless = std::numeric_limits<double>::infinity();

Files Where(const Files& files, auto condition) { return {std::from_range, files | std::views::filter(condition)}; }

// A rewrite gives all of its files one data sequence number, below their own. Such a set is as good as it gets.
bool IsOneRewrite(const Files& files) {
  return std::ranges::all_of(files, [&](const FileTask& task) {
    return task.file->snapshot_id == files[0].file->snapshot_id &&
           task.file->sequence_number < task.file->file_sequence_number;
  });
}

std::set<FilePtr> LooseDeletesOf(const Files& files) {
  absl::flat_hash_set<FilePtr> loose;
  for (const FileTask& task : files) {
    for (FilePtr& deletes : task.LooseDeletes()) loose.insert(std::move(deletes));
  }
  return {loose.begin(), loose.end()};
}

class Planner {
 public:
  Planner(const TableMetadata& table, const Policy& policy, const PlanOptions& planning)
      : table_(table),
        policy_(policy),
        planning_(planning),
        matches_(table::MayHoldMatches(table, FilterOf(table, policy))),
        order_(planning.order ? planning.order : ConfiguredOrder(table, policy)) {}

  std::vector<PartitionPlan> PlanAll(Files all) {
    absl::flat_hash_set<std::string_view> paths(all.size());
    for (const FileTask& task : all) {
      if (!paths.insert(task.file->path).second) listed_twice_.insert(task.file->path);
    }
    const std::map<Partition, Files> partitions = ByPartition(std::move(all));
    std::map<Partition, PartitionPlan> plans;
    std::set<FilePtr> to_clear;
    for (const auto& [partition, files] : partitions) {
      if (planning_.finished.contains(partition)) continue;
      if (!planning_.purged_files.empty()) {
        plans[partition] = PlanPurge(partition, files, to_clear);
        continue;
      }
      const Files own = Where(files, [&](const FileTask& task) { return matches_(*task.file); });
      std::optional<PartitionPlan> plan;
      if (planning_.mode == Mode::kFull || planning_.full_is_due) plan = PlanFull(partition, own);
      if (!plan && planning_.mode != Mode::kFull)
        plan = PlanByTriggers(partition, Where(own, [&](const FileTask& task) { return !IsListedTwice(task); }));
      if (!plan) continue;
      plans[partition] = *std::move(plan);
      to_clear.merge(LooseDeletesOf(own));
    }
    // A delete file goes only once every file that it applies to is dealt with, in whichever partition.
    std::vector<PartitionPlan> result;
    for (const auto& [partition, files] : partitions) {
      PartitionPlan& plan =
          plans.try_emplace(partition, partition, Mode::kMinor, "shares delete files with other planned files")
              .first->second;
      AddConversions(files, to_clear, plan);
      for (Task& task : plan.tasks) Complete(task, plan.mode);
      if (!plan.tasks.empty()) result.push_back(std::move(plan));
    }
    return result;
  }

 private:
  // A part makes at least two files, as its last may be small. The shuffle writes up to parts * parts files.
  void Complete(Task& task, Mode mode) const {
    constexpr int64_t kPartsMax = 64;
    task.file_bytes = policy_.target_bytes;
    task.takes_current_spec = mode == Mode::kFull && !task.sorting;
    if (!task.sorting || !planning_.divides_sorts) return;
    const int64_t part_bytes = std::max(policy_.task_bytes_max, 2 * std::min(policy_.target_bytes, INT64_MAX / 2));
    task.parts = std::min(table::FilesFor(task.inputs, part_bytes), kPartsMax);
  }

  // A faulty writer may commit one file twice. The copies can only go together, which is left to a full pass.
  bool IsListedTwice(const FileTask& task) const { return listed_twice_.contains(task.file->path); }
  bool IsFragment(const FileTask& task) const { return task.file->size_bytes <= policy_.fragment_bytes; }
  // Merging files that were sorted once would lose more than it gains, unless this pass keeps their order.
  bool IsUndersized(const FileTask& task) const {
    return task.file->size_bytes < policy_.undersized_bytes &&
           (order_ || IsFragment(task) || !table::IsSettled(*task.file));
  }
  bool HasManyDead(const FileTask& task) const { return task.DeadShare() > policy_.dead_ratio; }

  bool IsWorthRewritingAlone(const FileTask& task) const {
    return HasManyDead(task) || (planning_.is_asked_for && IsFragment(task) && task.has_deletes());
  }

  std::optional<Clustering> ClusteringOf(const Files& files) const {
    return order_.transform([&](const table::RowOrder& order) { return Clustering(table_, order, files); });
  }

  std::string ToSort(size_t files) const {
    return Counted(static_cast<int64_t>(files), "file") + " to put in " +
           (order_ ? order_->Describe(table_.schema().row) : "");
  }

  // Each file is rewritten by itself. Adds the delete files to be purged to `to_clear`.
  PartitionPlan PlanPurge(const Partition& partition, const Files& files, std::set<FilePtr>& to_clear) const {
    const auto is_purged = [&](const FilePtr& file) { return planning_.purged_files.contains(file->path); };
    PartitionPlan plan{partition, Mode::kMajor, "rows are erased"};
    for (const FileTask& task : files) {
      if (is_purged(task.file)) plan.tasks.push_back({Task::Kind::kRewrite, {task}});
      to_clear.insert_range(task.LooseDeletes() | std::views::filter(is_purged));
    }
    return plan;
  }

  std::optional<PartitionPlan> PlanFull(const Partition& partition, const Files& files) const {
    const int64_t with_deletes = std::ranges::count_if(files, &FileTask::has_deletes);
    const Files undersized = Where(files, [&](const FileTask& task) { return IsUndersized(task); });
    const bool is_outdated = partition.spec_id != table_.default_spec_id;
    // Rows that change their spec are sorted afterwards, in their new partitions.
    const std::optional<Clustering> clustering = is_outdated ? std::nullopt : ClusteringOf(files);
    const auto is_unsettled = [&](const FileTask& task) {
      return clustering && clustering->SortStateOf(task) != SortState::kSettled;
    };
    const Files chosen = Where(files, [&](const FileTask& task) {
      return policy_.full_rewrites_all || is_outdated || task.has_deletes() || IsUndersized(task) ||
             IsListedTwice(task) || is_unsettled(task);
    });
    PartitionPlan plan{partition, Mode::kFull};
    if (is_outdated && !files.empty()) {
      plan.reason = "it is of an older partition spec";
    } else if (const size_t unsettled = Where(files, is_unsettled).size(); unsettled > 0) {
      plan.reason = ToSort(unsettled);
    } else if (with_deletes > 0) {
      plan.reason = Counted(with_deletes, "file") + " with deletes";
    } else if (table_.properties.contains("schema.name-mapping.default") && !IsOneRewrite(chosen)) {
      // Such a table has had files added as they were, and their statistics may be wrong.
      plan.reason = Counted(std::ssize(chosen), "file") + " that may have been imported";
    } else if (undersized.size() > 1 && !IsOneRewrite(chosen)) {
      plan.reason = Counted(std::ssize(undersized), "undersized file");
    } else {
      return std::nullopt;
    }
    if (clustering) {
      plan.tasks =
          clustering->Gather(chosen, {kBoundless, policy_.target_bytes, true}, [](const Files&) { return true; });
      return plan;
    }
    for (Files& inputs : Pack(chosen, policy_.task_bytes_max))
      plan.tasks.push_back({Task::Kind::kRewrite, std::move(inputs)});
    return plan;
  }

  // A fragment that outweighs all smaller ones twice over waits for them to catch up. So a row is copied a logarithmic
  // number of times on its way into a large file, and not by every pass.
  Files WithoutOutsized(const Files& fragments) const {
    std::vector<int64_t> sizes(std::from_range, fragments | std::views::transform(&FileTask::LiveBytes));
    std::ranges::sort(sizes);
    int64_t rest = LiveBytesOf(fragments);
    for (; sizes.size() > 1 && sizes.back() > kOutsizedRatio * (rest - sizes.back()); sizes.pop_back())
      rest -= sizes.back();
    return Where(fragments,
                 [&](const FileTask& task) { return task.LiveBytes() <= sizes.back() || HasManyDead(task); });
  }

  // What a pass leaves is new, so this is the time since the last one. A file whose snapshot has expired counts as old.
  bool MinorIntervalHasPassed(const Files& fragments, std::set<FilePtr> files) const {
    if (planning_.mode) return true;
    if (!policy_.minor_interval) return false;
    files.insert_range(fragments | std::views::transform(&FileTask::file));
    return planning_.is_asked_for || std::ranges::any_of(files, [&](const FilePtr& file) {
             const Snapshot* added = table_.FindSnapshot(file->snapshot_id);
             return added == nullptr || Millis(planning_.now_ms - added->timestamp_ms) >= *policy_.minor_interval;
           });
  }

  std::optional<PartitionPlan> PlanByTriggers(const Partition& partition, const Files& files) const {
    const auto larger = [&](auto condition) {
      return Where(files, [&](const FileTask& task) { return !IsFragment(task) && (this->*condition)(task); });
    };
    const std::set<FilePtr> loose = LooseDeletesOf(files);
    Files fragments = Where(files, [&](const FileTask& task) { return IsFragment(task); });
    const bool has_waited = MinorIntervalHasPassed(fragments, loose);
    if (!has_waited) fragments = WithoutOutsized(fragments);
    const Files decayed = planning_.mode == Mode::kMinor ? Files() : larger(&Planner::HasManyDead);
    Files undersized = larger(&Planner::IsUndersized);
    // Unless told to, it waits until they make a whole file, or each would be copied again for every newcomer.
    const int64_t group_bytes = order_ ? policy_.target_bytes : policy_.task_bytes_max;
    const bool fill_a_file =
        LiveBytesOf(undersized) >= policy_.target_bytes && Pack(undersized, group_bytes).size() < undersized.size();
    if (planning_.mode ? planning_.mode != Mode::kMajor : !fill_a_file) undersized.clear();
    const bool are_many = std::cmp_greater_equal(fragments.size() + loose.size(), policy_.minor_file_count);
    const std::optional<Clustering> clustering = ClusteringOf(files);
    const auto wants_sorting = [&](const FileTask& task) {
      const SortState state = clustering ? clustering->SortStateOf(task) : SortState::kSettled;
      return state == SortState::kUnsorted || (state == SortState::kProvisional && planning_.order);
    };
    // Fragments wait for their own trigger, and a minor pass rewrites nothing else.
    const Files unsorted = Where(files, [&](const FileTask& task) {
      return wants_sorting(task) && (planning_.order || (!IsFragment(task) && planning_.mode != Mode::kMinor));
    });
    if (!has_waited && !are_many && decayed.empty() && undersized.empty() && unsorted.empty()) return std::nullopt;

    absl::flat_hash_set<FilePtr> chosen;
    for (const Files* some : {&std::as_const(fragments), &decayed, &std::as_const(undersized), &unsorted}) {
      for (const FileTask& task : *some) chosen.insert(task.file);
    }
    PartitionPlan plan{partition, planning_.mode.value_or(Mode::kMinor)};
    const Files inputs = Where(files, [&](const FileTask& task) { return chosen.contains(task.file); });
    if (clustering) {
      const auto is_worth_it = [&](const Files& group) {
        return (group.size() > 1 && LiveBytesOf(group) <= policy_.target_bytes) ||
               std::ranges::any_of(
                   group, [&](const FileTask& task) { return wants_sorting(task) || IsWorthRewritingAlone(task); });
      };
      const double reach = planning_.order ? kBoundless : planning_.mode == Mode::kMinor ? 0 : kOutsizedRatio;
      plan.tasks = clustering->Gather(inputs, {reach, policy_.target_bytes}, is_worth_it);
    } else {
      for (Files& group : Pack(inputs, policy_.task_bytes_max)) {
        if (group.size() > 1 || IsWorthRewritingAlone(group[0]))
          plan.tasks.push_back({Task::Kind::kRewrite, std::move(group)});
      }
    }

    std::vector<std::string> causes;
    const auto note = [&](size_t count, std::string_view noun, std::string_view more = "") {
      if (count > 0) causes.push_back(Counted(static_cast<int64_t>(count), noun) + std::string(more));
    };
    note(decayed.size(), "file", fmt::format(" with over {:g}% of the rows deleted", 100 * policy_.dead_ratio));
    note(undersized.size(), "undersized file");
    if (!unsorted.empty()) causes.push_back(ToSort(unsorted.size()));
    const auto is_large = [&](const FilePtr& file) { return !IsFragment({file}); };
    if (!causes.empty() || std::ranges::any_of(plan.Inputs(Task::Kind::kRewrite), is_large)) plan.mode = Mode::kMajor;
    note(fragments.size(), "fragment");
    note(loose.size(), "delete file", " to convert");
    plan.reason = fmt::to_string(fmt::join(causes, ", "));
    if (plan.mode == Mode::kMinor && are_many) {
      plan.reason += fmt::format("; the trigger is {}", Counted(policy_.minor_file_count, "file"));
    } else if (plan.mode == Mode::kMinor && !planning_.is_asked_for) {
      plan.reason += "; the minor interval has passed";
    }
    return plan;
  }

  void AddConversions(const Files& files, const std::set<FilePtr>& to_clear, PartitionPlan& plan) const {
    const std::set<FilePtr> rewritten(std::from_range, plan.Inputs(Task::Kind::kRewrite));
    const Files converted = Where(files, [&](const FileTask& task) {
      return !rewritten.contains(task.file) && !IsListedTwice(task) &&
             std::ranges::any_of(task.LooseDeletes(),
                                 [&](const FilePtr& deletes) { return to_clear.contains(deletes); });
    });
    for (Files& inputs : Pack(converted, policy_.task_bytes_max))
      plan.tasks.push_back({Task::Kind::kConvert, std::move(inputs)});
  }

  const TableMetadata& table_;
  const Policy& policy_;
  const PlanOptions& planning_;
  std::function<bool(const DataFile&)> matches_;
  std::optional<table::RowOrder> order_;
  std::set<std::string> listed_twice_;
};

}  // namespace

const char* ToString(Mode mode) { return std::array{"minor", "major", "full"}.at(static_cast<size_t>(mode)); }

std::vector<FilePtr> PartitionPlan::Inputs(Task::Kind kind) const {
  std::vector<FilePtr> files;
  for (const Task& task : tasks) {
    if (task.kind == kind) files.append_range(task.inputs | std::views::transform(&FileTask::file));
  }
  return files;
}

std::vector<PartitionPlan> Plan(const TableMetadata& table, Files files, const Policy& policy,
                                const PlanOptions& planning) {
  return Planner(table, policy, planning).PlanAll(std::move(files));
}

Predicate FilterOf(const TableMetadata& table, const Policy& policy) try {
  return policy.filter.empty() ? Predicate() : ParsePredicate(policy.filter, table.schema().row);
} catch (const Error& error) {
  throw error.As(ErrorKind::kFailed).At(kFilterProperty);  // A bad property is not a usage error.
}

std::optional<table::RowOrder> ConfiguredOrder(const TableMetadata& table, const Policy& policy,
                                               const std::function<void(const Error&)>& complain) {
  const Type& row = table.schema().row;
  if (policy.zorder.empty()) {
    table::RowOrder order{SortOrders(table)[DefaultSortOrderId(table)]};
    return order.Fits(row) ? std::optional(std::move(order)) : std::nullopt;
  }
  // A column may have been renamed since.
  std::vector<const Schema*> schemas = {&table.schema()};
  for (const Schema& schema : table.schemas | std::views::reverse) schemas.push_back(&schema);
  std::optional<Error> failure;
  for (const Schema* schema : schemas) {
    try {
      if (table::RowOrder order = table::RowOrder::Z(policy.zorder, schema->row); order.Fits(row)) return order;
    } catch (const Error& error) {
      if (!failure) failure = error.At(kZOrderProperty);
    }
  }
  if (failure && complain) complain(*failure);
  return std::nullopt;
}

// Each file joins the oldest group with room, so that columns which grow with time still prune well.
std::vector<Files> Pack(const Files& files, int64_t bytes_max) {
  constexpr size_t kOpenGroupsMax = 16;
  std::vector<Files> groups;
  std::vector<int64_t> room;
  for (const FileTask& task : files) {
    size_t group = groups.size() - std::min(groups.size(), kOpenGroupsMax);
    while (group < groups.size() && room[group] < task.LiveBytes()) ++group;
    if (group == groups.size()) {
      groups.emplace_back();
      room.push_back(bytes_max);
    }
    groups[group].push_back(task);
    room[group] -= task.LiveBytes();
  }
  return groups;
}

}  // namespace meltrun::optimize
