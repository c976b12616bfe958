#include "table/verify.h"

#include <absl/hash/hash.h>
#include <fmt/format.h>

#include "base/buckets.h"
#include "iceberg/arrow_types.h"
#include "iceberg/json_value.h"
#include "iceberg/metrics.h"
#include "iceberg/pruning.h"
#include "table/read/scan.h"

namespace meltrun::table {
namespace {

// How some values of a column contradict what their file's manifest entry says.
std::optional<std::string> Contradiction(const iceberg::Field& column, const arrow::Array& values,
                                         const iceberg::DataFile& file) {
  using iceberg::Range;
  const Range stated = Range::Of(column, file);
  const Range found = Range::Of(column.type, iceberg::Measure(column.type, values));
  if (found.may_be_null && !stated.may_be_null) return "has a null, and its manifest says that it has none";
  if (found.may_have_value && !stated.may_have_value) return "has a value, and its manifest says that it has none";
  if (iceberg::Below(found.lower, stated.lower)) return "has a value below the lower bound in its manifest";
  if (iceberg::Below(stated.upper, found.upper)) return "has a value above the upper bound in its manifest";
  return std::nullopt;
}

// Empty if they are right.
std::string FaultInStatistics(const Table& table, const iceberg::FilePtr& file) {
  const iceberg::Type& row = table.metadata().schema().row;
  std::vector<int> ids;
  for (const iceberg::FieldPath& path : PrimitivePaths(row)) {
    const bool is_readable = path.field->type.id != iceberg::TypeId::kOpaque && path.field->type.is_comparable();
    if (is_readable && file->metrics.Of(path.field->id) != iceberg::ColumnMetrics()) ids.push_back(path.field->id);
  }
  if (ids.empty()) return "";
  const iceberg::Type columns = Select(row, ids);
  const std::vector<iceberg::FieldPath> paths = PrimitivePaths(columns);
  Scan scan(table, {FileTask{file}}, {.columns = columns});
  int64_t count = 0;
  for (Scan::Cursor cursor(scan); const auto rows = cursor.Next();) {
    const BatchPtr batch = rows->LiveRows();
    count += batch->num_rows();
    for (const iceberg::FieldPath& path : paths) {
      if (const auto fault = Contradiction(*path.field, *ColumnAt(*batch, path), *file))
        return fmt::format("column {} of {} {}", path.name, file->path, *fault);
    }
  }
  if (count == file->record_count) return "";
  return fmt::format("{} has {}, and its manifest says {}", file->path, Counted(count, "row"),
                     FormatCount(file->record_count));
}

}  // namespace

std::vector<std::string> FindWrongStatistics(const Table& table) {
  const std::vector<iceberg::FilePtr> files = ListFiles(table, table.current_snapshot()).data;
  std::vector<std::string> faults(files.size());
  table.environment().pool.ForEach(files.size(), [&](size_t i) { faults[i] = FaultInStatistics(table, files[i]); });
  std::erase(faults, "");
  return faults;
}

std::vector<std::string> FindAbsentFiles(const Table& table) {
  const LiveFiles live = ListFiles(table, table.current_snapshot());
  std::map<std::string, int64_t> sizes;
  for (const iceberg::FilePtr& file : std::array{live.data, live.deletes} | std::views::join)
    sizes[file->path] = file->size_bytes;
  const std::vector files(sizes.begin(), sizes.end());
  std::vector<std::string> faults(files.size());
  table.environment().pool.ForEach(files.size(), [&](size_t i) {
    const auto& [path, size] = files[i];
    try {
      const int64_t found = table.environment().store.ReadTail(path, 1).file_size;
      if (found != size)
        faults[i] = fmt::format("{} has {}, and its manifest says {}", path, Counted(found, "byte"), FormatCount(size));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kNotFound) throw;
      faults[i] = path + " is missing";
    }
  });
  std::erase(faults, "");
  return faults;
}

RowSupply RowsOf(const Table& table, std::vector<FileTask> tasks, Scan::Options options) {
  options.decodes_ahead = true;
  return [&table, tasks = std::move(tasks), options](const std::function<void(const BatchPtr&)>& consume) {
    Scan(table, tasks, options).ForEach([&](const FileRows& rows) { consume(rows.LiveRows()); });
  };
}

RowSupply CurrentRows(const Table& table, const iceberg::Type& columns, const Filter& filter) {
  return [&table, columns, filter](const std::function<void(const BatchPtr&)>& consume) {
    RowsOf(table, CurrentTasks(table), {columns, filter})(consume);
  };
}

Comparison::Comparison(const Table& table, std::vector<std::string> key, const RowSupply& ours, const RowSupply& theirs,
                       bool is_subset)
    : key_(std::move(key)) {
  const Environment& environment = table.environment();
  const int64_t memory_bytes = environment.memory_bytes / 8;
  const size_t bucket_count = std::clamp<int64_t>(memory_bytes / (16 * kKiB), 16, 4096);
  Buckets<Entry> buckets(bucket_count, memory_bytes, environment.spill_folder);
  const auto add = [&](bool is_ours, const BatchPtr& batch) {
    int64_t& count = is_ours ? our_rows_ : their_rows_;
    const uint64_t first = std::exchange(count, count + batch->num_rows());
    if (key_.empty() && !theirs) return;
    const std::vector<Key> keys = KeysOf(KeyColumnsOf(batch)->columns());
    const std::vector<Key> rows = theirs && !key_.empty() ? KeysOf(batch->columns()) : keys;
    for (size_t i = 0; i < keys.size(); ++i)
      buckets.Add(absl::HashOf(keys[i]) % bucket_count, {keys[i], rows[i], is_ours, first + i});
  };
  if (theirs) theirs(std::bind_front(add, false));
  ours(std::bind_front(add, true));
  for (size_t bucket = 0; bucket < bucket_count; ++bucket) {
    std::vector<Entry> entries;
    buckets.Drain(bucket, [&](const Entry& entry) { entries.push_back(entry); });
    std::ranges::sort(entries);
    for (const auto& same :
         entries | std::views::chunk_by([](const Entry& a, const Entry& b) { return a.key == b.key; }))
      Judge(same, theirs != nullptr, is_subset);
  }
}

BatchPtr Comparison::KeyColumnsOf(const BatchPtr& batch) const {
  std::vector<int> columns;
  for (const std::string& name : key_) columns.push_back(batch->schema()->GetFieldIndex(name));
  return key_.empty() ? batch : Unwrap(batch->SelectColumns(columns));
}

void Comparison::Judge(std::span<const Entry> same_key, bool has_theirs, bool is_subset) {
  Fault fault{.key = same_key[0].key};
  for (const Entry& entry : same_key) (entry.is_ours ? fault.ours : fault.theirs) = entry.row;
  const auto note = [&](Kind kind, int64_t times) {
    fault.kind = kind;
    for (; times > 0; --times, ++counts_[kind]) {
      if (faults_.size() < kFaultsMax) faults_.insert(fault);
    }
  };
  const int64_t ours = std::ranges::count_if(same_key, [](const Entry& entry) { return entry.is_ours; });
  const int64_t theirs = std::ssize(same_key) - ours;
  for (const Entry& entry : same_key) {
    if (key_.empty() || !has_theirs) break;
    if (entry.is_ours && theirs == 0) our_extra_rows_.add(uint64_t{entry.number});
    if (!entry.is_ours && (ours == 0 || fault.ours != fault.theirs)) their_new_rows_.add(uint64_t{entry.number});
  }
  if (!key_.empty() && ours > 1) return note(kDuplicated, 1);
  if (!has_theirs) return;
  if (!is_subset) note(kMissing, theirs - ours);
  note(kExtra, ours - theirs);
  if (ours == theirs && fault.ours != fault.theirs) note(kDifferent, 1);
}

int64_t Comparison::KeepThoseOf(const Comparison& earlier) {
  if (earlier.faults_.size() == kFaultsMax) return 0;
  return static_cast<int64_t>(std::erase_if(faults_, [&](const Fault& fault) {
    if (fault.kind == kDuplicated || earlier.faults_.contains(fault)) return false;
    if (--counts_[fault.kind] == 0) counts_.erase(fault.kind);
    return true;
  }));
}

std::vector<std::string> Comparison::Examples(Kind kind, const RowSupply& rows) const {
  constexpr size_t kExamplesMax = 3;
  std::set<Key> sought;
  for (auto fault = faults_.lower_bound({kind});
       fault != faults_.end() && fault->kind == kind && sought.size() < kExamplesMax; ++fault)
    sought.insert(fault->key);
  std::vector<std::string> examples;
  rows([&](const BatchPtr& batch) {
    const BatchPtr keys = KeyColumnsOf(batch);
    for (int64_t row = -1; const Key& key : KeysOf(keys->columns())) {
      ++row;
      if (sought.erase(key) == 0) continue;
      AppendAsJson(examples.emplace_back(), iceberg::FromArrow(*keys->schema()), *Unwrap(keys->ToStructArray()), row);
    }
  });
  return examples;
}

}  // namespace meltrun::table
