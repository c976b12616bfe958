#include "table/write/spilled.h"

#include "base/bytes.h"

namespace meltrun::table {
namespace {

template <class T>
Spill::Piece KeepValues(Spill& spill, const std::vector<T>& values) {
  return spill.Keep(arrow::Buffer::FromString(std::string(BytesOf<T>(values))));
}

}  // namespace

SpilledChanges::SpilledChanges(Spill& spill, const PendingChanges& changes) {
  for (const ChangesPtr& shared : changes.batches()) {
    const ChangeBatch& batch = *shared;
    Part& part = parts_.emplace_back(
        ChangeBatch{.truncates = batch.truncates, .stream = batch.stream, .truncated_at_us = batch.truncated_at_us},
        SpilledBatch(spill, *batch.rows), std::nullopt, KeepValues(spill, batch.steps));
    if (batch.old_keys) part.old_keys.emplace(spill, *batch.old_keys);
    for (const auto& [column, rows] : batch.unchanged) part.unchanged.emplace(column, KeepValues(spill, rows));
  }
}

PendingChanges SpilledChanges::Read() const {
  PendingChanges changes;
  for (const Part& part : parts_) {
    ChangeBatch batch = part.rest;
    batch.rows = part.rows.Read();
    if (part.old_keys) batch.old_keys = part.old_keys->Read();
    batch.steps = LoadAll<ChangeBatch::Step>(std::string_view(*part.steps.Read()));
    for (const auto& [column, rows] : part.unchanged)
      batch.unchanged[column] = LoadAll<ChangeBatch::Unchanged>(std::string_view(*rows.Read()));
    changes.Add(std::move(batch));
  }
  for (const auto& edit : edits_) edit(changes);
  return changes;
}

}  // namespace meltrun::table
