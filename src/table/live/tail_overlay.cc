#include "table/live/tail_overlay.h"

#include "iceberg/arrow_types.h"
#include "table/live/memory_file.h"
#include "table/read/scan.h"
#include "table/write/key_columns.h"

namespace meltrun::table {
namespace {

using iceberg::Predicate;

constexpr uint32_t kRankOfFirstRow = 2;
constexpr uint32_t kRankWithoutRow = 1;

// Leaves only the tails' own tasks, and those with some of `rows`, and has little else of them read.
void NarrowTo(const ReplacedRows& rows, std::vector<FileTask>& tasks) {
  std::erase_if(tasks,
                [&](const FileTask& task) { return !task.contents && !rows.positions.contains(task.file->path); });
  for (FileTask& task : tasks) {
    if (task.contents) continue;
    task.candidates.clear();
    for (const uint64_t position : rows.positions.at(task.file->path))
      task.AddCandidate(static_cast<int64_t>(position));
  }
}

bool HasOnlyIntegers(const iceberg::Type& key) {
  return std::ranges::all_of(key.fields, [](const iceberg::Field& field) {
    return field.type.id == iceberg::TypeId::kInt || field.type.id == iceberg::TypeId::kLong;
  });
}

// A lookup of integer keys in an array. Nothing if there are none, or they are too far apart for that.
std::optional<DeletedKeys> DenseLookupOf(const std::vector<BatchPtr>& keys) {
  if (keys.empty()) return std::nullopt;
  std::vector bounds(keys[0]->num_columns(), KeyGrid::Bounds{INT64_MAX, INT64_MIN});
  int64_t count = 0;
  for (const BatchPtr& batch : keys) {
    count += batch->num_rows();
    for (auto&& [column, own] : std::views::zip(batch->columns(), bounds)) own.Cover(*column);
  }
  DeletedKeys::Sizing sizing = DeletedKeys::Sizing::Within(std::move(bounds), count);
  if (sizing.grid.cells() == 0) return std::nullopt;
  DeletedKeys lookup(std::move(sizing));
  for (const BatchPtr& batch : keys) lookup.Add(batch->columns(), /*rank=*/1);
  return lookup;
}

}  // namespace

void TailOverlay::Apply(const Table& table, const WriterSchema& schema, const PendingChanges& changes,
                        const ReplacedRows* replaced) {
  if (changes.empty()) return;
  replaced_.clear();
  if (changes.batches()[0]->truncates) {
    hides_snapshot_ = true;
    std::ranges::fill(is_live_, 0);
  }
  if (!schema.key.empty()) return Upsert(table, schema, changes, replaced);
  const FoldedChanges folded = changes.Fold(table.metadata().schema().row, iceberg::Type::Struct({}));
  AddRows(folded);
  if (folded.key_values && folded.key_values->num_rows() > 0) DeleteOneEach(table, *folded.key_values);
}

void TailOverlay::AddRows(const FoldedChanges& folded) {
  const size_t first = is_live_.size();
  is_live_.resize(first + folded.rows.size());
  for (const int32_t row : folded.surviving_rows) is_live_[first + row] = 1;
  rows_.append_range(folded.rows.batches);
}

void TailOverlay::Upsert(const Table& table, const WriterSchema& schema, const PendingChanges& changes,
                         const ReplacedRows* replaced) {
  FillContext context{table.metadata().schema().row, KeyNamed(table.metadata(), schema.key)};
  if (!key_.fields.empty() && key_ != context.key) throw Error("another writer of the table has another key");
  key_ = context.key;
  if (schema.is_partial) context.foreign = ColumnsLackedBy(schema.row, context.row);
  FoldedChanges folded = changes.Fold(context.row, key_);
  if (context.IsNeededFor(folded)) {
    context.read = [&](std::span<const Key> keys, const iceberg::Type& columns) {
      std::vector<int32_t> values;
      for (const Key& key : keys)
        values.push_back(folded.value_of_key[std::ranges::lower_bound(folded.keys, key) - folded.keys.begin()]);
      return Read(table, {key_, keys, *TakeRows(*folded.key_values->column(0), values), replaced}, columns);
    };
    folded = FillIn(folded, context);
  }

  const auto first_rank = static_cast<uint32_t>(kRankOfFirstRow + is_live_.size());
  AddRows(folded);
  may_replace_ |= !folded.replacing_values.empty();
  if (HasOnlyIntegers(key_) && !folded.keys.empty())
    changed_key_values_.push_back(TakeRows(folded.key_values, folded.value_of_key));
  dense_keys_.Release();
  changed_keys_.Reserve(std::ssize(folded.keys));
  for (const auto& [key, row] : std::views::zip(folded.keys, folded.row_of_key)) {
    if (const uint32_t rank = changed_keys_.RankOf(key); rank >= kRankOfFirstRow) is_live_[rank - kRankOfFirstRow] = 0;
    changed_keys_.Add(key, row == ChangeBatch::kNone ? kRankWithoutRow : first_rank + row);
  }
}

void TailOverlay::DeleteOneEach(const Table& table, const arrow::RecordBatch& rows) {
  std::map<Key, int64_t> counts;
  for (const Key& key : KeysOf(rows.columns())) ++counts[key];
  const std::vector keys(std::from_range, counts | std::views::keys);
  std::vector wanted(std::from_range, counts | std::views::values);
  std::vector<int64_t> own_rows;
  std::map<std::string, iceberg::Bitmap> stored_rows;
  const iceberg::Type& row = table.metadata().schema().row;
  Find(table, {row, keys, *rows.column(0)}, row,
       [&](const FileTask& task, const FileRows& found, int32_t number, size_t key) {
         if (wanted[key] == 0) return;
         --wanted[key];
         if (task.contents) return own_rows.push_back(found.first_position + number);
         stored_rows[task.file->path].add(static_cast<uint64_t>(found.first_position + number));
       });
  if (std::ranges::count(wanted, 0) < std::ssize(wanted)) throw Error("a row that was deleted is not in the table");
  for (const int64_t number : own_rows) is_live_[number] = 0;
  for (const auto& [path, positions] : stored_rows) deleted_[path] |= positions;
}

StoredRows TailOverlay::Read(const Table& table, const Sought& sought, const iceberg::Type& columns) const {
  StoredRows stored{.row_of_key = std::vector(sought.keys.size(), ChangeBatch::kNone)};
  const SchemaPtr schema = ToArrow(columns);
  std::vector<BatchPtr> batches;
  BatchPtr batch;  // The one that `picks` are in.
  std::vector<int32_t> picks;
  const auto take_picks = [&] {
    if (picks.empty()) return;
    arrow::ArrayVector arrays;
    for (const FieldPtr& field : schema->fields())
      arrays.push_back(TakeRows(*batch->GetColumnByName(field->name()), picks));
    batches.push_back(arrow::RecordBatch::Make(schema, std::ssize(picks), std::move(arrays)));
    picks.clear();
  };
  int32_t count = 0;
  Find(table, sought, columns, [&](const FileTask&, const FileRows& found, int32_t row, size_t key) {
    if (found.batch != batch) take_picks();
    batch = found.batch;
    picks.push_back(row);
    stored.row_of_key[key] = count++;
  });
  take_picks();
  stored.rows = Concatenate(schema, batches);
  return stored;
}

// The batches that `visit` gets have the key's columns, and then the other `columns`.
void TailOverlay::Find(const Table& table, const Sought& sought, const iceberg::Type& columns,
                       const Visit& visit) const {
  if (sought.keys.empty()) return;
  const Predicate filter = CoveringAll(sought.key.fields[0], sought.firsts);
  std::vector<FileTask> tasks = Plan(table, filter).tasks;
  if (sought.within != nullptr) NarrowTo(*sought.within, tasks);
  // The other columns may be large, and are decoded only where this filter leaves a row.
  const auto keep_sought = [&](const arrow::RecordBatch& batch, int64_t, std::span<uint8_t> live) {
    for (size_t row = 0; const Key& key : KeysOf(batch.columns())) {
      if (live[row] != 0 && !std::ranges::binary_search(sought.keys, key)) live[row] = 0;
      ++row;
    }
  };
  for (FileTask& task : tasks) task.more_deletes.push_back({sought.key, keep_sought});
  iceberg::Type read = sought.key;
  std::ranges::copy_if(columns.fields, std::back_inserter(read.fields),
                       [&](const iceberg::Field& field) { return sought.key.Child(field.id) == nullptr; });

  Scan scan(table, tasks, {read, Filter::On(table.metadata().schema().row, filter)});
  for (Scan::Cursor cursor(scan); const std::optional<FileRows> rows = cursor.Next();) {
    arrow::ArrayVector key_columns = rows->batch->columns();
    key_columns.resize(sought.key.fields.size());
    for (int32_t row = 0; const Key& key : KeysOf(key_columns)) {
      if (rows->live.empty() || rows->live[row] != 0)
        visit(tasks[cursor.task()], *rows, row, std::ranges::lower_bound(sought.keys, key) - sought.keys.begin());
      ++row;
    }
  }
}

ScanPlan TailOverlay::Plan(const Table& table, const Predicate& filter) const {
  const iceberg::Snapshot* snapshot = hides_snapshot_ ? nullptr : table.current_snapshot();
  ScanPlan plan = ScanPlan::Of(table, snapshot, filter, table.metadata().schema().row);
  for (FileTask& task : plan.tasks) task.more_deletes = DeletesFor(task.file->path);
  plan.tasks.append_range(OwnTasks(table));
  return plan;
}

std::vector<DeleteFilter> TailOverlay::DeletesFor(const std::string& path) const {
  std::vector<DeleteFilter> deletes;
  const auto add_positions = [&](const std::map<std::string, iceberg::Bitmap>& by_file) {
    if (const auto found = by_file.find(path); found != by_file.end())
      deletes.push_back(PositionDeleteFilter([&dead = found->second]() -> const iceberg::Bitmap& { return dead; }));
  };
  add_positions(deleted_);
  for (const auto& replaced : replaced_) add_positions(replaced->positions);
  if (may_replace_ && replaced_.empty()) {
    deletes.push_back({key_, [this](const arrow::RecordBatch& keys, int64_t, std::span<uint8_t> live) {
                         const auto& dense = dense_keys_.Get([&] { return DenseLookupOf(changed_key_values_); });
                         (dense ? *dense : changed_keys_).ClearDeleted(keys.columns(), /*rank=*/0, live);
                       }});
  }
  return deletes;
}

// The tails' rows, cut into several tasks so that several threads can read them.
std::vector<FileTask> TailOverlay::OwnTasks(const Table& table) const {
  constexpr int64_t kTaskRows = 128 * kKiB;
  const auto keep_live = [this](const arrow::RecordBatch&, int64_t first, std::span<uint8_t> live) {
    std::ranges::transform(live, std::span(is_live_).subspan(first, live.size()), live.begin(), std::bit_and());
  };
  std::vector<FileTask> tasks;
  int64_t first_row = 0;
  for (auto next = rows_.begin(); next != rows_.end();) {
    iceberg::DataFile file{.path = "uncommitted rows", .partition = {table.metadata().default_spec_id}};
    std::vector<BatchPtr> batches;
    for (; next != rows_.end() && file.record_count < kTaskRows; ++next)
      file.record_count += batches.emplace_back(*next)->num_rows();
    tasks.push_back({.file = std::make_shared<const iceberg::DataFile>(file),
                     .contents = std::make_shared<const MemoryFile>(std::move(batches), first_row),
                     .more_deletes = {{iceberg::Type::Struct({}), keep_live}}});
    first_row += file.record_count;
  }
  return tasks;
}

}  // namespace meltrun::table
