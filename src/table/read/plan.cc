#include "table/read/plan.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/datetime.h"
#include "base/error.h"
#include "base/text.h"
#include "iceberg/pruning.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

// Spark's add_files copies a Parquet file's bounds into the manifest in the file's own unit, so milliseconds and
// nanoseconds can stand where microseconds should. Tables that have had files added have a name mapping. There, bounds
// that are implausible as microseconds are widened to hold for the other unit too.
Range RangeIn(const TableMetadata& table, const Field& field, const DataFile& file) {
  Range range = Range::Of(field, file);
  if (!field.type.is_timestamp() || field.type.time_unit() != kMicrosecond ||
      !table.properties.contains("schema.name-mapping.default"))
    return range;
  constexpr int64_t kMillisMax = 300'000'000'000'000;     // The year 11476 in milliseconds, and 1979 in microseconds.
  constexpr int64_t kNanosMin = 300'000'000'000'000'000;  // 1979 in nanoseconds, and 11476 in microseconds.
  const auto is_within = [](int64_t value, int64_t limit) { return value > -limit && value < limit; };
  const auto converted = [&](int64_t bound) {
    return is_within(bound, kMillisMax) ? bound * 1000 : is_within(bound, kNanosMin) ? bound : bound / 1000;
  };
  if (auto* lower = std::get_if<int64_t>(&range.lower)) *lower = std::min(*lower, converted(*lower));
  if (auto* upper = std::get_if<int64_t>(&range.upper)) *upper = std::max(*upper, converted(*upper));
  return range;
}

class Pruner {
 public:
  Pruner(const TableMetadata& table, const Predicate& filter, const Type& row) : table_(table), filter_(filter) {
    for (const PartitionSpec& spec : table.specs)
      specs_[spec.id] = {OnPartitions(filter, spec, row), table.PartitionType(spec.id)};
    for (const int id : filter.FieldIds()) columns_[id] = PathOf(row, id).field;
  }

  bool MayMatch(const Manifest& manifest) const {
    if (manifest.added.files == 0 && manifest.existing.files == 0) return false;
    const auto spec = manifest.spec_id ? specs_.find(*manifest.spec_id) : specs_.end();
    if (spec == specs_.end() || manifest.partitions.size() != spec->second.type.fields.size()) return true;
    return spec->second.MayMatch([&](size_t i, const Type& type) { return Range::Of(type, manifest.partitions[i]); });
  }

  bool MayMatch(const DataFile& file) const {
    const auto value_range = [&](size_t i, const Type&) { return Range::Of(file.partition.values[i]); };
    if (!specs_.at(file.partition.spec_id).MayMatch(value_range)) return false;
    return file.content == Content::kPositionDeletes || iceberg::MayMatch(filter_, [&](int id) {
             // An equality delete's other columns say nothing about the rows it deletes.
             const bool known = file.content == Content::kData || std::ranges::contains(file.equality_ids, id);
             return known ? RangeIn(table_, *columns_.at(id), file) : Range();
           });
  }

 private:
  struct Spec {
    Predicate filter;
    Type type;

    bool MayMatch(const std::function<Range(size_t, const Type&)>& range_at) const {
      return iceberg::MayMatch(
          filter, [&](int id) { return range_at(type.Child(id) - type.fields.data(), type.Child(id)->type); });
    }
  };

  const TableMetadata& table_;
  Predicate filter_;
  std::map<int, Spec> specs_;
  std::map<int, const Field*> columns_;
};

class DeleteIndex {
 public:
  DeleteIndex(const std::vector<FilePtr>& deletes, const TableMetadata& table, const storage::Relocation& relocation)
      : table_(table), relocation_(relocation) {
    for (const FilePtr& file : deletes) {
      if (file->content == Content::kEqualityDeletes) {
        const bool global = table.SpecById(file->partition.spec_id).is_unpartitioned();
        (global ? global_equality_ : equality_[file->partition]).push_back(WithKeyRanges(file, table));
      } else if (const auto target = file->only_target()) {
        by_target_[relocation_(std::string(*target))].push_back(file);
      } else {
        positions_[file->partition].push_back(file);
      }
    }
  }

  FileTask For(const FilePtr& file) {
    FileTask task{file};
    for (const auto* candidates : {&by_target_[relocation_(file->path)], &positions_[file->partition]}) {
      for (const FilePtr& deletes : *candidates) {
        if (deletes->sequence_number >= file->sequence_number && MayName(*deletes, file->path)) {
          task.position_deletes.push_back(deletes);
        }
      }
    }
    // A vector holds all that came before it.
    if (std::ranges::any_of(task.position_deletes, &DataFile::is_vector)) {
      std::erase_if(task.position_deletes, std::not_fn(&DataFile::is_vector));
    }
    std::map<int, Range> ranges;
    const auto may_share_values = [&](const std::pair<const Field*, Range>& key) {
      const auto [range, is_new] = ranges.try_emplace(key.first->id);
      if (is_new) range->second = RangeIn(table_, *key.first, *file);
      return range->second.MayOverlap(key.second);
    };
    for (const auto* candidates : {&global_equality_, &equality_[file->partition]}) {
      for (const auto& [deletes, keys] : *candidates) {
        if (deletes->sequence_number > file->sequence_number && std::ranges::all_of(keys, may_share_values)) {
          task.equality_deletes.push_back(deletes);
        }
      }
    }
    return task;
  }

 private:
  struct EqualityFile {
    FilePtr file;
    std::vector<std::pair<const Field*, Range>> keys;
  };

  static EqualityFile WithKeyRanges(const FilePtr& file, const TableMetadata& table) {
    if (file->equality_ids.empty()) throw Error(fmt::format("the equality deletes in {} name no columns", file->path));
    EqualityFile result{file};
    for (const int64_t id : file->equality_ids) {
      const Schema* schema = table.SchemaWithField(static_cast<int>(id));
      const Field* field = PathOf((schema ? *schema : table.schema()).row, static_cast<int>(id)).field;
      if (field->type.is_nested())
        throw Error(fmt::format("the equality deletes in {} go by {}, which is nested", file->path, field->name));
      result.keys.emplace_back(field, Range::Of(*field, *file));
    }
    return result;
  }

  bool MayName(const DataFile& deletes, const std::string& path) const {
    if (!relocation_.new_by_old.empty()) return true;  // The bounds may be of another spelling of the path.
    return deletes.referenced_data_file || Range::Of(path_column_, deletes).MayOverlap(Range::Of(path));
  }

  const TableMetadata& table_;
  const storage::Relocation& relocation_;
  const Field path_column_ = PositionDeleteRow().fields[0];
  absl::flat_hash_map<std::string, std::vector<FilePtr>> by_target_;
  std::map<Partition, std::vector<FilePtr>> positions_;
  std::map<Partition, std::vector<EqualityFile>> equality_;
  std::vector<EqualityFile> global_equality_;
};

}  // namespace

std::set<std::string> FileTask::PositionDeleteIdentities() const {
  return {std::from_range, position_deletes | std::views::transform(&DataFile::identity)};
}

double FileTask::DeadShare() const {
  int64_t dead_rows = 0;
  for (const FilePtr& deletes : position_deletes) dead_rows += deletes->only_target() ? deletes->record_count : 0;
  return std::min(1.0, static_cast<double>(dead_rows) / static_cast<double>(std::max<int64_t>(1, file->record_count)));
}

int64_t LiveBytesOf(const std::vector<FileTask>& tasks) {
  return std::ranges::fold_left(tasks | std::views::transform(&FileTask::LiveBytes), int64_t{0}, std::plus());
}

bool IsMisplacedVector(const DataFile& deletes) {
  constexpr std::string_view kOldSuffix = "-deletes.puffin";  // After a UUID. Other engines' names have more parts.
  constexpr int64_t kFirstOffset = 4;
  if (deletes.content_offset.value_or(0) <= kFirstOffset || !deletes.path.ends_with(kOldSuffix)) return false;
  const std::string_view name = std::string_view(deletes.path).substr(deletes.path.rfind('/') + 1);
  return ParseUuid(name.substr(0, name.size() - kOldSuffix.size())).has_value();
}

std::vector<FilePtr> FileTask::LooseDeletes() const {
  std::vector<FilePtr> loose = position_deletes;
  const auto own = std::ranges::find_if(
      loose, [](const FilePtr& deletes) { return deletes->only_target().has_value() && !IsMisplacedVector(*deletes); });
  if (own != loose.end()) loose.erase(own);
  loose.append_range(equality_deletes);
  return loose;
}

std::function<bool(const DataFile&)> MayHoldMatches(const TableMetadata& table, const Predicate& filter) {
  return [pruner = Pruner(table, filter, table.schema().row)](const DataFile& file) { return pruner.MayMatch(file); };
}

Predicate CoveringAll(const iceberg::Field& column, const arrow::Array& values) {
  constexpr int64_t kListedMax = 256;
  if (!column.type.is_comparable() || column.type.is_floating() || values.null_count() > 0) return {};
  std::vector<iceberg::Literal> literals;
  for (int64_t row = 0; row < values.length(); ++row) literals.push_back(LiteralAt(column.type, values, row));
  if (values.length() <= kListedMax) return {Predicate::Op::kIn, column.id, std::move(literals)};
  const auto [least, most] = std::ranges::minmax(literals, iceberg::Below);
  return Predicate::Join(Predicate::Op::kAnd, {{Predicate::Op::kGreaterOrEqual, column.id, {least}},
                                               {Predicate::Op::kLessOrEqual, column.id, {most}}});
}

LiveFiles ListFiles(const Table& table, const Snapshot* snapshot, const Predicate& filter, const Type& row) {
  LiveFiles files;
  if (snapshot == nullptr) return files;
  const Pruner pruner(table.metadata(), filter, row);
  std::vector<Manifest> manifests;
  for (Manifest& manifest : table.Manifests(snapshot)) {
    if (pruner.MayMatch(manifest)) {
      manifests.push_back(std::move(manifest));
    } else if (!manifest.holds_deletes) {
      files.data_files_total += manifest.added.files.value_or(0) + manifest.existing.files.value_or(0);
    }
  }
  for (const Table::Entries& entries : table.EntriesOf(manifests)) {
    for (const auto& [status, file] : *entries) {
      if (status == EntryStatus::kDeleted) continue;
      if (file->content == Content::kData) ++files.data_files_total;
      if (pruner.MayMatch(*file)) (file->content == Content::kData ? files.data : files.deletes).push_back(file);
    }
  }
  std::ranges::stable_sort(files.data, {}, &DataFile::sequence_number);
  return files;
}

std::vector<FileTask> PairWithDeletes(const Table& table, const LiveFiles& files) {
  DeleteIndex index(files.deletes, table.metadata(), table.environment().relocation);
  std::vector<FileTask> tasks;
  tasks.reserve(files.data.size());
  for (const FilePtr& file : files.data) tasks.push_back(files.deletes.empty() ? FileTask{file} : index.For(file));
  return tasks;
}

std::vector<FileTask> CurrentTasks(const Table& table) {
  if (!table.exists()) return {};
  return PairWithDeletes(table, ListFiles(table, table.current_snapshot()));
}

std::map<Partition, std::vector<FileTask>> ByPartition(std::vector<FileTask> tasks) {
  std::map<Partition, std::vector<FileTask>> grouped;
  for (FileTask& task : tasks) grouped[task.file->partition].push_back(std::move(task));
  return grouped;
}

}  // namespace meltrun::table
