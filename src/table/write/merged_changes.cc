#include "table/write/merged_changes.h"

#include "iceberg/arrow_types.h"
#include "table/write/key_columns.h"

namespace meltrun::table {

MergedChanges::MergedChanges(const Table& table, const iceberg::TableMetadata& next, std::vector<std::string> key,
                             const MergeRule& rule, Tombstones& tombstones)
    : next_(table.environment(), table.name(),
            catalog::TableVersion{table.metadata_location(), std::make_shared<const iceberg::TableMetadata>(next)}),
      key_(std::move(key)),
      rule_(rule),
      stored_tombstones_(tombstones) {}

bool MergedChanges::IsFor(const Table& table, const iceberg::TableMetadata& next) const {
  const auto id_of = [](const iceberg::Snapshot* snapshot) { return snapshot != nullptr ? snapshot->id : 0; };
  return id_of(table.current_snapshot()) == id_of(next_.current_snapshot()) && next.schema().row == row();
}

std::vector<Tombstone> MergedChanges::ReadTombstones(std::span<const Key> keys) {
  std::vector<Tombstone> found = stored_tombstones_.Read(keys, *row().Child(rule_.version_column));
  for (const auto& [key, tombstone] : tombstones_) {
    if (const auto sought = std::ranges::lower_bound(keys, key); sought != keys.end() && *sought == key)
      found[sought - keys.begin()] = tombstone;
  }
  return found;
}

void MergedChanges::CatchUp(const PendingChanges& pending, RowDeleter* stored) {
  if (merged_count_ == pending.size() && changes_.empty() == pending.empty()) return;
  const std::vector<std::string> row_key = rule_.RowKey(key_);
  const bool is_first = changes_.empty();
  if (!is_first) overlay_.Apply(next_, {row(), row_key}, changes_.From(overlaid_count_), nullptr);
  overlaid_count_ = changes_.size();

  MergeContext context{next_, row(), KeyNamed(next_.metadata(), key_), rule_};
  context.read = [&](std::span<const Key> keys, const iceberg::Type& columns) {
    if (is_first) return stored != nullptr ? stored->Read(keys, columns) : StoredRows::None(keys.size(), columns);
    ReplacedRows places;
    if (stored != nullptr) stored->AddPositionsOf(keys, places.positions);
    return overlay_.ReadAt(next_, KeyNamed(next_.metadata(), row_key), keys, places, columns);
  };
  context.tasks = [&](const iceberg::Predicate& filter) {
    if (!is_first) return overlay_.Plan(next_, filter).tasks;
    return stored != nullptr ? stored->TasksThat(MayHoldMatches(next_.metadata(), filter)) : std::vector<FileTask>();
  };
  context.read_tombstones = std::bind_front(&MergedChanges::ReadTombstones, this);

  MergeResult result = Merge(is_first ? pending : pending.From(merged_count_), context);
  result.changes.truncates &= is_first;
  changes_.Add(std::move(result.changes));
  for (auto& [key, tombstone] : result.tombstones) tombstones_[key] = std::move(tombstone);
  merged_count_ = pending.size();
}

void MergedChanges::CommitTombstones() {
  if (const iceberg::Field* version = rule_.version_column.empty() ? nullptr : row().Child(rule_.version_column))
    stored_tombstones_.Commit(std::exchange(tombstones_, {}), *version);
}

}  // namespace meltrun::table
