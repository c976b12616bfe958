#include "connectors/mirror/replay.h"

#include "transform/metadata_columns.h"

namespace meltrun::ingest::mirror {
namespace {

// The old keys of a feed's changes have the metadata columns too.
table::ChangeBatch UpsertsOf(const BatchPtr& rows, std::vector<std::string> key) {
  for (const std::string_view name : kMetadataColumns) {
    if (rows->GetColumnByName(std::string(name)) && !std::ranges::contains(key, name)) key.emplace_back(name);
  }
  return table::ChangeBatch::Upserts(rows, key);
}

}  // namespace

// An update of a row that has been read again and found may use that row, unless it changes the key. Otherwise a row
// that is updated all the time would be read again for ever.
bool Replay::IsUncertain(const PartialUpdate& update, Offset ranges_end) const {
  if (update.commit < ranges_end || wanted_.contains(update.old_key)) return true;
  const auto found = reread_.find(update.old_key);
  return found != reread_.end() && update.commit < found->second.end &&
         (!found->second.exists || update.key != update.old_key);
}

void Replay::Add(const ChangeQueue::Chunk& chunk, Offset ranges_end) {
  if (chunk.end) added_until_ = chunk.end->offset;
  if (!chunk.changes) return;
  table::ChangeBatch batch = *chunk.changes->Read().batches().at(0);
  std::set<int32_t> uncertain_rows;
  for (const PartialUpdate& update : chunk.partial_updates) {
    if (!IsUncertain(update, ranges_end)) continue;
    uncertain_rows.insert(update.row);
    wanted_.insert(update.key);
  }
  for (table::ChangeBatch::Unchanged& one : batch.unchanged | std::views::values | std::views::join)
    one.needs_old_row &= !uncertain_rows.contains(one.row);
  Keep(std::move(batch));
}

// A row that is not found keeps its wrong values, until the change that has removed it from the source is applied.
Offset Replay::ReadWantedRows(SourceTable& source, const std::vector<std::string>& key) {
  constexpr size_t kLotKeys = 1000;
  std::erase_if(reread_, [&](const auto& one) { return one.second.end <= added_until_; });
  while (!wanted_.empty()) {
    const std::vector keys(std::from_range, wanted_ | std::views::take(kLotKeys));
    const std::vector<bool> exists =
        source.ReadRows(keys, [&](const SourceSnapshot& snapshot, const table::BatchStream& rows) {
          reread_until_ = std::max(reread_until_, snapshot.end);
          while (const BatchPtr batch = rows()) Keep(UpsertsOf(batch, key));
        });
    for (size_t i = 0; i < keys.size(); ++i) {
      reread_[keys[i]] = {reread_until_, exists[i]};
      wanted_.erase(keys[i]);
    }
  }
  return reread_until_;
}

void Replay::Keep(table::ChangeBatch batch) {
  try {
    filtered_ += transforms_.Apply(batch);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInternal) throw;
    throw CopyAgain(error.what());  // That fails only if the source still has the bad row.
  }
  if (!batch.truncates && batch.size() == 0) return;
  table::PendingChanges changes;
  changes.Add(std::move(batch));
  ready_.emplace_back(spill_, changes);
  bytes_ += changes.bytes();
}

void Replay::MoveTo(table::TableWriter& writer, int64_t bytes_max) {
  Invariant(wanted_.empty());
  for (; !ready_.empty(); ready_.pop_front()) {
    writer.Add(*ready_.front().Read().batches().at(0));
    if (writer.pending_bytes() >= bytes_max) writer.Spill();
  }
  bytes_ = 0;
}

}  // namespace meltrun::ingest::mirror
