#include "table/write/pending.h"

#include <absl/strings/match.h>

#include <numeric>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/units.h"
#include "iceberg/arrow_types.h"
#include "iceberg/projection.h"
#include "table/write/key_sort.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

// What folding, resolving and indexing need for each step.
constexpr int64_t kBytesPerStep = 64;

struct Touch {
  Key key;
  int32_t value;  // A row of the key values, where new rows come before old keys.
};

int64_t MemoryOf(const ChangeBatch& batch) {
  // Even an array of one row has its headers and its least buffers.
  return BytesOf(*batch.rows) + (batch.old_keys ? BytesOf(*batch.old_keys) : 0) +
         kBytesPerStep * std::ssize(batch.steps) + 512L * batch.rows->num_columns();
}

// Whether the batches can be one, whose changes keep their numbers. A batch that both appends and deletes whole rows
// cannot say in what order, and one batch names only one stream for its unchanged values.
bool CanMerge(std::span<const ChangesPtr> batches) {
  const ChangeBatch& first = *batches[0];
  const auto are_alike = [](const BatchPtr& one, const BatchPtr& other) {
    return one->schema()->Equals(*other->schema(), /*check_metadata=*/true);
  };
  std::set<std::string_view> streams;
  for (const ChangesPtr& batch : batches) {
    if (!are_alike(batch->rows, first.rows) || batch->steps.empty() != first.steps.empty()) return false;
    if (batch->steps.empty() ? batch->old_keys != nullptr : !are_alike(batch->old_keys, first.old_keys)) return false;
    if (!batch->unchanged.empty()) streams.insert(batch->stream);
  }
  return streams.size() <= 1;
}

ChangeBatch Merged(std::span<const ChangesPtr> batches) {
  ChangeBatch merged{.truncates = batches[0]->truncates, .stream = batches[0]->stream};
  std::vector<BatchPtr> rows;
  std::vector<BatchPtr> old_keys;
  int32_t first_row = 0;
  int32_t first_old_key = 0;
  const auto shifted = [](int32_t index, int32_t by) { return index == ChangeBatch::kNone ? index : index + by; };
  for (const ChangesPtr& batch : batches) {
    for (const auto [old_key, row] : batch->steps)
      merged.steps.push_back({shifted(old_key, first_old_key), shifted(row, first_row)});
    for (const int32_t row : batch->new_rows) merged.new_rows.push_back(first_row + row);
    for (const auto& [column, marks] : batch->unchanged) {
      merged.stream = batch->stream;
      for (const ChangeBatch::Unchanged& mark : marks) merged.unchanged[column].emplace_back(mark).row += first_row;
    }
    first_row += static_cast<int32_t>(rows.emplace_back(batch->rows)->num_rows());
    if (batch->old_keys) first_old_key += static_cast<int32_t>(old_keys.emplace_back(batch->old_keys)->num_rows());
  }
  // The batches' own schemas are kept, since they are compared by address.
  const auto joined = [](const std::vector<BatchPtr>& parts) {
    const BatchPtr whole = Concatenate(parts[0]->schema(), parts);
    return arrow::RecordBatch::Make(parts[0]->schema(), whole->num_rows(), whole->column_data());
  };
  merged.rows = joined(rows);
  if (!old_keys.empty()) merged.old_keys = joined(old_keys);
  return merged;
}

ChangeBatch WithoutFirst(ChangeBatch batch, int64_t count) {
  batch.truncates = false;
  if (batch.steps.empty()) {
    batch.rows = batch.rows->Slice(count);
  } else {
    batch.steps.erase(batch.steps.begin(), batch.steps.begin() + count);
  }
  return batch;
}

}  // namespace

ChangeBatch ChangeBatch::Upserts(const BatchPtr& rows, const std::vector<std::string>& key) {
  std::vector<int> columns;
  for (const std::string& name : key) columns.push_back(rows->schema()->GetFieldIndex(name));
  ChangeBatch batch{.rows = rows, .old_keys = Unwrap(rows->SelectColumns(columns))->Slice(0, 0)};
  for (int32_t row = 0; row < rows->num_rows(); ++row) batch.steps.push_back({.row = row});
  return batch;
}

void PendingChanges::Add(ChangeBatch batch) {
  Append(std::make_shared<const ChangeBatch>(std::move(batch)));
  MergeSmallBatches();
}

void PendingChanges::Append(ChangesPtr batch) {
  if (batch->truncates) {
    *this = {};
    truncates_ = true;
  }
  bytes_ += MemoryOf(*batch);
  size_ += batch->size();
  batches_.push_back(std::move(batch));
}

void PendingChanges::MergeSmallBatches() {
  constexpr size_t kRunLength = 16;
  constexpr int64_t kMergedChangesMax = 2048;
  if (batches_.size() < kRunLength) return;
  const std::span run = std::span(batches_).last(kRunLength);
  int64_t changes = 0;
  for (const ChangesPtr& batch : run) changes += batch->size();
  if (changes > kMergedChangesMax || !CanMerge(run)) return;
  int64_t bytes = 0;
  for (const ChangesPtr& batch : run) bytes += MemoryOf(*batch);
  if (bytes > 2 * kMiB) return;
  const auto merged = std::make_shared<const ChangeBatch>(Merged(run));
  bytes_ += MemoryOf(*merged) - bytes;
  batches_.resize(batches_.size() - kRunLength);
  batches_.push_back(merged);
}

PendingChanges PendingChanges::From(int64_t first, int64_t bytes_max) const {
  PendingChanges rest;
  for (const ChangesPtr& batch : batches_) {
    if (first <= 0) {
      rest.Append(batch);
    } else if (first < batch->size()) {
      rest.Append(std::make_shared<const ChangeBatch>(WithoutFirst(*batch, first)));
    }
    first -= batch->size();
    if (rest.size_ > 0 && rest.bytes() >= bytes_max) break;
  }
  return rest;
}

std::vector<BatchPtr> PendingChanges::Projected(BatchPtr ChangeBatch::* part, const Type& type) const {
  std::vector<BatchPtr> projected;
  std::vector<BatchPtr> given;
  for (const ChangesPtr& batch : batches_) {
    if ((*batch).*part) given.push_back((*batch).*part);
  }
  for (const auto& alike :
       given | std::views::chunk_by([](const BatchPtr& a, const BatchPtr& b) { return a->schema() == b->schema(); })) {
    const Projection projection(FromArrow(*alike.front()->schema()), type, Projection::Match::kByName);
    for (const BatchPtr& batch : alike) projected.push_back(projection(*batch));
  }
  return projected;
}

void PendingChanges::Convert(const Type& row) {
  for (size_t i = 0; BatchPtr& converted : Projected(&ChangeBatch::rows, row)) {
    const auto batch = std::make_shared<ChangeBatch>(*batches_[i]);
    batch->rows = std::move(converted);
    batches_[i++] = batch;
  }
}

void PendingChanges::DropColumn(const std::string& name) {
  for (ChangesPtr& shared : batches_) {
    ChangeBatch batch = *shared;
    const int index = batch.rows->schema()->GetFieldIndex(name);
    if (index >= 0) batch.rows = Unwrap(batch.rows->RemoveColumn(index));
    batch.unchanged.erase(name);
    shared = std::make_shared<const ChangeBatch>(std::move(batch));
  }
}

void PendingChanges::RenameColumns(const Renames& renames) {
  const auto renamed = [&](const arrow::RecordBatch& rows) {
    arrow::FieldVector fields;
    arrow::ArrayVector columns;
    for (const auto& [field, column] : std::views::zip(rows.schema()->fields(), rows.columns())) {
      if (IsDisplaced(renames, field->name())) continue;
      fields.push_back(field->WithName(NameAfter(renames, field->name())));
      columns.push_back(column);
    }
    return arrow::RecordBatch::Make(arrow::schema(fields), rows.num_rows(), columns);
  };
  for (ChangesPtr& shared : batches_) {
    ChangeBatch batch = *shared;
    batch.rows = renamed(*batch.rows);
    if (batch.old_keys) batch.old_keys = renamed(*batch.old_keys);
    batch.unchanged = WithNewNames(std::move(batch.unchanged), renames);
    shared = std::make_shared<const ChangeBatch>(std::move(batch));
  }
}

ArrayPtr PendingChanges::OldValuesOf(const Field& column) const {
  const Type only = Type::Struct({column});
  return Concatenate(ToArrow(only), Projected(&ChangeBatch::old_keys, only))->column(0);
}

FoldedChanges PendingChanges::Fold(const Type& row, const Type& key, bool numbers_keys) const {
  FoldedChanges folded{{ToArrow(row), Projected(&ChangeBatch::rows, row)}};
  const auto row_count = static_cast<int32_t>(folded.rows.size());
  if (key.fields.empty()) {
    folded.surviving_rows.resize(row_count);
    std::ranges::iota(folded.surviving_rows, 0);
    const std::vector<BatchPtr> removed = Projected(&ChangeBatch::old_keys, row);
    if (!removed.empty()) folded.key_values = Concatenate(ToArrow(row), removed);
    return folded;
  }

  std::vector<BatchPtr> key_parts;
  const Projection to_key(row, key, Projection::Match::kByName);
  for (const BatchPtr& batch : folded.rows.batches) key_parts.push_back(to_key(*batch));
  key_parts.append_range(Projected(&ChangeBatch::old_keys, key));
  folded.key_values = Concatenate(ToArrow(key), key_parts);
  std::vector<Key> keys = KeysOf(folded.key_values->columns());

  std::vector<Touch> touches;
  touches.reserve(keys.size());
  int32_t first_row = 0;
  int32_t first_old_key = row_count;
  std::vector<bool> is_new(keys.size());
  for (const ChangesPtr& shared : batches_) {
    const ChangeBatch& batch = *shared;
    for (const int32_t new_row : batch.new_rows) is_new[first_row + new_row] = true;
    for (const auto [old_key, new_row] : batch.steps) {
      const bool has_row = new_row != ChangeBatch::kNone;
      if (old_key != ChangeBatch::kNone && !(has_row && keys[first_old_key + old_key] == keys[first_row + new_row])) {
        touches.push_back({keys[first_old_key + old_key], first_old_key + old_key});
      }
      if (has_row) touches.push_back({keys[first_row + new_row], first_row + new_row});
    }
    first_row += static_cast<int32_t>(batch.rows->num_rows());
    first_old_key += static_cast<int32_t>(batch.old_keys->num_rows());
  }
  keys = std::vector<Key>();
  SortByKey(std::span(touches), &Touch::key);

  folded.keys.reserve(touches.size());
  std::vector<bool> survives(row_count);
  for (size_t i = 0, first = 0; i < touches.size(); ++i) {
    const auto& [touched, value] = touches[i];
    if (i + 1 < touches.size() && touches[i + 1].key == touched) continue;
    if (!is_new[touches[std::exchange(first, i + 1)].value]) folded.replacing_values.push_back(value);
    folded.keys.push_back(touched);
    folded.value_of_key.push_back(value);
    folded.row_of_key.push_back(value < row_count ? value : ChangeBatch::kNone);
    if (value < row_count) survives[value] = true;
  }
  for (int32_t i = 0; i < row_count; ++i) {
    if (survives[i]) folded.surviving_rows.push_back(i);
  }

  for (const ChangesPtr& batch : batches_) {
    for (const std::string& column : batch->unchanged | std::views::keys) {
      if (const Field* kept = row.Child(column)) folded.origins[kept->name];
    }
  }
  if (folded.origins.empty() && !numbers_keys) return folded;
  folded.key_of_value.assign(is_new.size(), ChangeBatch::kNone);
  for (int32_t index = 0; const auto& [touched, value] : touches)
    folded.key_of_value[value] = folded.keys[index] == touched ? index : ++index;
  for (auto& [column, origins] : folded.origins) origins = Trace(column, folded);
  return folded;
}

// Every step counts, in order: the last may leave the column as an earlier one set it.
std::vector<FoldedChanges::Origin> PendingChanges::Trace(const std::string& column, const FoldedChanges& folded) const {
  constexpr int32_t kNone = ChangeBatch::kNone;
  std::vector<FoldedChanges::Origin> origins(folded.keys.size());
  for (int32_t key = 0; key < std::ssize(origins) && !truncates_; ++key) origins[key].stored_key = key;
  int64_t first_row = 0;
  int64_t first_old_key = folded.rows.size();
  for (const ChangesPtr& shared : batches_) {
    const ChangeBatch& batch = *shared;
    std::vector<const ChangeBatch::Unchanged*> unchanged(batch.rows->num_rows());
    for (const auto& [name, rows] : batch.unchanged) {
      if (!absl::EqualsIgnoreCase(name, column)) continue;
      for (const ChangeBatch::Unchanged& one : rows) unchanged[one.row] = &one;
    }
    for (const auto [old_key, row] : batch.steps) {
      const int32_t from = old_key == kNone ? kNone : folded.key_of_value[first_old_key + old_key];
      const int32_t to = row == kNone ? kNone : folded.key_of_value[first_row + row];
      const FoldedChanges::Origin before = std::exchange(origins[from == kNone ? to : from], {});
      if (to == kNone) continue;
      origins[to] = unchanged[row] ? before : FoldedChanges::Origin{static_cast<int32_t>(first_row + row)};
      if (!unchanged[row] || !unchanged[row]->needs_old_row || origins[to].batch != nullptr) continue;
      origins[to].batch = &shared;
      origins[to].change = unchanged[row];
    }
    first_row += batch.rows->num_rows();
    first_old_key += batch.old_keys->num_rows();
  }
  return origins;
}

}  // namespace meltrun::table
