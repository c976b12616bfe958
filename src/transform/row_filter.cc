#include "transform/row_filter.h"

#include "base/flags.h"

namespace meltrun::ingest {

std::vector<int32_t> RowFilter::KeptRows(const arrow::RecordBatch& rows,
                                         std::span<const uint64_t> position_hashes) const {
  std::vector<uint8_t> kept(rows.num_rows(), 1);
  if (!kept.empty()) Choose(rows, position_hashes, kept);
  return FlaggedRows(kept);
}

int64_t RowFilter::Apply(table::ChangeBatch& changes) {
  // Without a key, the rows to remove are whole. The table has only those that passed the filter.
  if (!has_key_ && changes.old_keys) {
    const std::vector<int32_t> removed = KeptRows(*changes.old_keys, {});
    changes.old_keys = removed.empty() ? nullptr : TakeRows(changes.old_keys, removed);
  }
  const BatchPtr all = changes.rows;
  const std::vector<int32_t> kept = KeptRows(*all, std::exchange(changes.position_hashes, {}));
  if (std::ssize(kept) == all->num_rows()) return 0;
  changes.rows = TakeRows(all, kept);
  if (!changes.steps.empty()) RewriteSteps(changes, *all, kept);
  return all->num_rows() - std::ssize(kept);
}

// Renumbers every reference to a row, and replaces each upsert of a row that was left out by a delete of its key.
void RowFilter::RewriteSteps(table::ChangeBatch& changes, const arrow::RecordBatch& all,
                             std::span<const int32_t> kept) const {
  constexpr int32_t kNone = table::ChangeBatch::kNone;
  std::vector<int32_t> renumbered(all.num_rows(), kNone);
  for (int32_t next = 0; const int32_t row : kept) renumbered[row] = next++;
  std::vector<bool> is_new(all.num_rows());
  for (const int32_t row : changes.new_rows) is_new[row] = true;
  std::vector<int32_t> deleted;
  for (const auto [old_key, row] : std::exchange(changes.steps, {})) {
    const int32_t new_row = row == kNone ? kNone : renumbered[row];
    if (old_key != kNone || new_row != kNone) changes.steps.push_back({old_key, new_row});
    if (row == kNone || new_row != kNone || is_new[row]) continue;
    changes.steps.push_back({static_cast<int32_t>(changes.old_keys->num_rows() + deleted.size())});
    deleted.push_back(row);
  }
  for (int32_t& row : changes.new_rows) row = renumbered[row];
  std::erase(changes.new_rows, kNone);
  for (auto& [column, rows] : changes.unchanged) {
    for (table::ChangeBatch::Unchanged& one : rows) one.row = renumbered[one.row];
    std::erase_if(rows, [](const auto& one) { return one.row == kNone; });
  }
  arrow::ArrayVector keys;
  const SchemaPtr schema = changes.old_keys->schema();
  for (const std::string& name : schema->field_names()) keys.push_back(TakeRows(*all.GetColumnByName(name), deleted));
  changes.old_keys =
      Concatenate(schema, {changes.old_keys, arrow::RecordBatch::Make(schema, std::ssize(deleted), keys)});
}

}  // namespace meltrun::ingest
