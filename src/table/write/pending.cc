#include "table/write/pending.h"

#include <absl/strings/match.h>

#include <numeric>
#include <ranges>

#include "base/error.h"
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

}  // namespace

void PendingChanges::Add(ChangeBatch batch) {
  if (batch.truncates) {
    *this = {};
    truncates_ = true;
  }
  bytes_ +=
      BytesOf(*batch.rows) + (batch.old_keys ? BytesOf(*batch.old_keys) : 0) + kBytesPerStep * std::ssize(batch.steps);
  // Even an array of one row has its headers and its least buffers.
  bytes_ += 512L * batch.rows->num_columns();
  batches_.push_back(std::move(batch));
}

std::vector<BatchPtr> PendingChanges::Projected(BatchPtr ChangeBatch::* part, const Type& type) const {
  std::vector<BatchPtr> projected;
  std::vector given(std::from_range, batches_ | std::views::transform(part));
  std::erase(given, nullptr);
  for (const auto& alike :
       given | std::views::chunk_by([](const BatchPtr& a, const BatchPtr& b) { return a->schema() == b->schema(); })) {
    const Projection projection(FromArrow(*alike.front()->schema()), type, Projection::Match::kByName);
    for (const BatchPtr& batch : alike) projected.push_back(projection(*batch));
  }
  return projected;
}

void PendingChanges::Convert(const Type& row) {
  for (size_t i = 0; BatchPtr& converted : Projected(&ChangeBatch::rows, row))
    batches_[i++].rows = std::move(converted);
}

void PendingChanges::DropColumn(const std::string& name) {
  for (ChangeBatch& batch : batches_) {
    const int index = batch.rows->schema()->GetFieldIndex(name);
    if (index >= 0) batch.rows = Unwrap(batch.rows->RemoveColumn(index));
    batch.unchanged.erase(name);
  }
}

FoldedChanges PendingChanges::Fold(const Type& row, const Type& key) const {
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
  for (const ChangeBatch& batch : batches_) {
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

  for (const ChangeBatch& batch : batches_) {
    for (const std::string& column : batch.unchanged | std::views::keys) {
      if (const Field* kept = row.Child(column)) folded.origins[kept->name];
    }
  }
  if (folded.origins.empty()) return folded;
  std::vector<int32_t> key_of_value(is_new.size(), ChangeBatch::kNone);
  for (int32_t index = 0; const auto& [touched, value] : touches)
    key_of_value[value] = folded.keys[index] == touched ? index : ++index;
  for (auto& [column, origins] : folded.origins) origins = Trace(column, folded, key_of_value);
  return folded;
}

// Every step counts, in order: the last may leave the column as an earlier one set it.
std::vector<FoldedChanges::Origin> PendingChanges::Trace(const std::string& column, const FoldedChanges& folded,
                                                         std::span<const int32_t> key_of_value) const {
  constexpr int32_t kNone = ChangeBatch::kNone;
  std::vector<FoldedChanges::Origin> origins(folded.keys.size());
  for (int32_t key = 0; key < std::ssize(origins) && !truncates_; ++key) origins[key].stored_key = key;
  int64_t first_row = 0;
  int64_t first_old_key = folded.rows.size();
  for (const ChangeBatch& batch : batches_) {
    std::vector<const ChangeBatch::Unchanged*> unchanged(batch.rows->num_rows());
    for (const auto& [name, rows] : batch.unchanged) {
      if (!absl::EqualsIgnoreCase(name, column)) continue;
      for (const ChangeBatch::Unchanged& one : rows) unchanged[one.row] = &one;
    }
    for (const auto [old_key, row] : batch.steps) {
      const int32_t from = old_key == kNone ? kNone : key_of_value[first_old_key + old_key];
      const int32_t to = row == kNone ? kNone : key_of_value[first_row + row];
      const FoldedChanges::Origin before = std::exchange(origins[from == kNone ? to : from], {});
      if (to == kNone) continue;
      origins[to] = unchanged[row] ? before : FoldedChanges::Origin{static_cast<int32_t>(first_row + row)};
      if (!unchanged[row] || !unchanged[row]->needs_old_row || origins[to].batch != nullptr) continue;
      origins[to].batch = &batch;
      origins[to].change = unchanged[row];
    }
    first_row += batch.rows->num_rows();
    first_old_key += batch.old_keys->num_rows();
  }
  return origins;
}

}  // namespace meltrun::table
