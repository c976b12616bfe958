#include "connectors/records/newer_changes.h"

namespace meltrun::ingest {

void NewerChanges::Watch(const Block& block, const std::vector<table::ChangeBatch>& changes) {
  const std::set keys(std::from_range, KeysIn(changes));
  Watched& watched = watched_.try_emplace(&block, Watched{&block, keys.size()}).first->second;
  for (const table::Key& key : keys) by_key_[key].push_back(&watched);
}

std::vector<table::Key> NewerChanges::KeysIn(const std::vector<table::ChangeBatch>& changes) const {
  std::vector<table::Key> keys;
  const auto add = [&](const table::ChangeBatch& batch, const BatchPtr& rows,
                       int32_t table::ChangeBatch::Step::* part) {
    if (!rows || rows->num_rows() == 0) return;
    arrow::ArrayVector columns;
    for (const std::string& name : key_) columns.push_back(rows->GetColumnByName(name));
    Invariant(!std::ranges::contains(columns, nullptr));
    const std::vector<table::Key> all = table::KeysOf(columns);
    for (const table::ChangeBatch::Step& step : batch.steps) {
      if (step.*part != table::ChangeBatch::kNone) keys.push_back(all[step.*part]);
    }
  };
  for (const table::ChangeBatch& batch : changes) {
    add(batch, batch.rows, &table::ChangeBatch::Step::row);
    add(batch, batch.old_keys, &table::ChangeBatch::Step::old_key);
  }
  return keys;
}

NewerChanges::Order NewerChanges::OrderOf(const Block& block, const Record& record, const Watched& reject) const {
  const Record& rejected = reject.block->records[0];
  if (block.stream == reject.block->stream) return record.offset > rejected.offset ? Order::kNewer : Order::kOlder;
  if (block.has_messages() && reject.block->has_messages()) {
    if (record.timestamp_ms == rejected.timestamp_ms || std::min(record.timestamp_ms, rejected.timestamp_ms) < 0)
      return Order::kUnknown;
    return record.timestamp_ms > rejected.timestamp_ms ? Order::kNewer : Order::kOlder;
  }
  const StreamTurns own = StreamTurns::In(positions_.at(block.stream));
  const StreamTurns of_reject = StreamTurns::In(positions_.at(reject.block->stream));
  if (own.last < of_reject.first) return Order::kOlder;
  return own.first > of_reject.last ? Order::kNewer : Order::kUnknown;
}

// Changes do not say which records they come from, so a batch that concerns a reject is halved down to single records.
void NewerChanges::Examine(Rereader& rereader, const Block& block, std::span<const uint32_t> records) {
  if (records.empty()) return;
  const auto changes = rereader.Decode(block, records);
  const bool concerns_all = !changes || std::ranges::any_of(*changes, &table::ChangeBatch::truncates);
  std::vector<Watched*> concerned;
  for (const table::Key& key : concerns_all ? std::vector<table::Key>() : KeysIn(*changes)) {
    if (const auto found = by_key_.find(key); found != by_key_.end()) concerned.append_range(found->second);
  }
  if (!concerns_all && concerned.empty()) return;
  if (records.size() > 1) {
    Examine(rereader, block, records.first(records.size() / 2));
    Examine(rereader, block, records.subspan(records.size() / 2));
    return;
  }
  if (concerns_all) {
    for (Watched& one : watched_ | std::views::values) concerned.push_back(&one);
  }
  const auto leaves_values = [](const table::ChangeBatch& batch) {
    return std::ranges::any_of(batch.unchanged, [](const auto& column) { return !column.second.empty(); });
  };
  for (Watched* reject : concerned) {
    const Order order = OrderOf(block, block.records[records[0]], *reject);
    if (order == Order::kOlder) continue;
    Verdict verdict = Verdict::kSuperseded;
    if (!changes) {
      verdict = Verdict::kUndecodable;
    } else if (order == Order::kUnknown) {
      verdict = Verdict::kUnordered;
    } else if (!concerns_all && (reject->key_count > 1 || std::ranges::any_of(*changes, leaves_values))) {
      verdict = Verdict::kPartial;
    }
    reject->verdict = std::max(reject->verdict, verdict);
  }
}

void NewerChanges::Search(Rereader& rereader) {
  if (watched_.empty()) return;
  positions_ = rereader.positions();
  int64_t from_ms = INT64_MAX;
  int64_t first_turn = INT64_MAX;
  for (auto& [block, reject] : watched_) {
    // The pipeline may have forgotten a file since it was read again.
    positions_.try_emplace(block->stream, Json{{"offset", INT64_MAX}});
    from_ms = std::min(from_ms, block->records[0].timestamp_ms);
    first_turn = std::min(first_turn, StreamTurns::In(positions_.at(block->stream)).first);
  }
  std::set<StreamLabel> wanted;
  for (const auto& [stream, position] : positions_) {
    const bool is_searched = searched_.contains(stream) && OffsetOf(searched_.at(stream)) == OffsetOf(position);
    if (!is_searched && StreamTurns::In(position).last >= first_turn) wanted.insert(StreamLabel::Of(stream, position));
  }
  const auto visit = [&](const Block& block, std::span<const uint32_t> records) {
    const auto is_applied = [&](uint32_t record) { return !is_rejected_(block, block.records[record]); };
    Examine(rereader, block, std::vector(std::from_range, records | std::views::filter(is_applied)));
    return true;
  };
  const auto wants = [&](const StreamLabel& stream) { return wanted.contains(stream); };
  for (const std::string& stream : rereader.Read({from_ms, wants, searched_, visit}))
    searched_[stream] = positions_.at(stream);
  NoteMissingStreams();
}

// A stream that the table has forgotten shows as a turn that no other stream has.
void NewerChanges::NoteMissingStreams() {
  std::vector<StreamTurns> all;
  int64_t last_missing = -1;
  for (const auto& [stream, position] : positions_) {
    all.push_back(StreamTurns::In(position));
    const int64_t searched = searched_.contains(stream) ? OffsetOf(searched_.at(stream)) : 0;
    if (searched < OffsetOf(position)) last_missing = std::max(last_missing, all.back().last);
  }
  std::ranges::sort(all, {}, &StreamTurns::first);
  for (int64_t next = 0; const StreamTurns& turns : all) {
    if (turns.first > next) last_missing = std::max(last_missing, turns.first - 1);
    next = std::max(next, turns.last + 1);
  }
  for (auto& [block, reject] : watched_) {
    if (last_missing >= StreamTurns::In(positions_.at(block->stream)).first)
      reject.verdict = std::max(reject.verdict, Verdict::kSourceIsGone);
  }
}

}  // namespace meltrun::ingest
