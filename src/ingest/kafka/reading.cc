#include "ingest/kafka/reading.h"

#include <fmt/format.h>

#include "base/datetime.h"
#include "base/hash.h"
#include "ingest/source/messages.h"

namespace meltrun::ingest {

// Its records have one leader epoch.
struct Reading::PartitionBlock final : Messages {
  Json PositionAfter(size_t count) const override {
    if (count == records.size()) return after.ToPosition({topic, partition});
    Progress within = before;
    within.offset = records[count].offset;
    if (count > 0) {
      within.epoch = after.epoch;
      within.epoch_end = records[count - 1].offset + 1;
    }
    return within.ToPosition({topic, partition});
  }
  int64_t ReachOf(const Json& position) const override { return start.ReachOf(position); }
  std::string PlaceOf(size_t record) const override {
    return fmt::format("{}[{}] offset {}", topic, partition, records[record].offset);
  }

  Start start;
  Progress before;
  Progress after;
};

Reading::Reading(Shared& shared, Partition partition, Start start, int64_t end)
    : shared_(shared),
      partition_(std::move(partition)),
      start_(std::move(start)),
      end_(end),
      progress_(start_.progress),
      flushed_(progress_),
      intact_until_(start_.first_read_on) {}

void Reading::Take(const rd_kafka_message_t& message) {
  if (message.offset < next()) return;
  // The end of a partition lies past the markers of its transactions, which are no records.
  const bool is_record = message.err == RD_KAFKA_RESP_ERR_NO_ERROR && message.offset < end_;
  if (message.offset > next()) PassOverHole(std::min(message.offset, end_));
  if (is_record) AddRecord(message);
  if (!has_more()) {
    progress_.as_of_ms = std::max(progress_.as_of_ms, start_.time_ms);
  } else if (!is_record) {
    progress_.as_of_ms = shared_.clock.NowMs();
  }
}

// Compaction keeps a tombstone for delete.retention.ms. A reader that is later than that finds only a hole.
void Reading::PassOverHole(int64_t until) {
  const int64_t now_ms = shared_.clock.NowMs();
  const int64_t as_of_ms = std::max(progress_.as_of_ms, std::min(latest_ms_, now_ms));
  if (until > std::max(next(), intact_until_) && shared_.starts.MayHaveLostTombstones(partition_.topic, as_of_ms)) {
    intact_until_ =
        shared_.starts.FirstRemoved(partition_, std::max(next(), intact_until_), std::max(until, start_.end));
    if (intact_until_ < until) {
      shared_.starts.ReportGap(fmt::format(
          "{}: compaction has removed offset {} unread, and it may have been a delete, as the table is behind by more "
          "than the topic's delete.retention.ms (since {})",
          partition_.ToString(), intact_until_, FormatInstant(as_of_ms)));
      progress_.as_of_ms = now_ms;
      intact_until_ = std::max(until, start_.end);
    }
  }
  has_moved_ |= until > next();
  progress_.offset = until;
}

void Reading::ReadHeaders(const rd_kafka_message_t& message) {
  shared_.headers.clear();
  rd_kafka_headers_t* list = nullptr;
  if (!shared_.reads_headers || rd_kafka_message_headers(&message, &list) != RD_KAFKA_RESP_ERR_NO_ERROR) return;
  const char* name = nullptr;
  const void* value = nullptr;
  for (size_t i = 0, size = 0; rd_kafka_header_get_all(list, i, &name, &value, &size) == RD_KAFKA_RESP_ERR_NO_ERROR;
       ++i)
    shared_.headers.push_back({name, ViewOf(value, size)});
}

// A tombstone without the headers that choose its table goes where the record before it went, if that has its key, as
// Debezium's delete has. Otherwise the row that it deletes may be in any table.
void Reading::RouteTombstone(const rd_kafka_message_t& message) {
  const uint64_t key_hash = Hash64(ViewOf(message.key, message.key_len));
  const bool has_last_key = std::exchange(last_key_hash_, key_hash) == key_hash;
  if (message.payload != nullptr || message.key == nullptr ||
      !shared_.tables.lacks_headers(partition_.topic, shared_.headers))
    return;
  if (!has_last_key || shared_.tables.stores_headers) {
    throw Error(
        fmt::format("{} offset {}: this tombstone lacks the headers that routes choose by, so it does not say which "
                    "table its row is in",
                    partition_.ToString(), message.offset),
        fmt::format("Have the producer give tombstones those headers, or choose rows with --where. To skip this one: "
                    "meltrun pipeline seek '{}' --topic {} --partition {} --to {} --forward-only",
                    shared_.tables.pipeline, partition_.topic, partition_.number, message.offset + 1),
        ErrorKind::kUnsafe);
  }
  if (block_) {
    shared_.headers.append_range(block_->records.back().headers);
  } else {
    for (const auto& [name, value] : last_headers_) shared_.headers.push_back({name, value});
  }
}

void Reading::AddRecord(const rd_kafka_message_t& message) {
  const int epoch = rd_kafka_message_leader_epoch(&message);
  if (epoch != progress_.epoch && block_) Flush();
  ReadHeaders(message);
  if (shared_.tables.lacks_headers) RouteTombstone(message);
  const int64_t timestamp_ms = rd_kafka_message_timestamp(&message, nullptr);
  progress_.offset = progress_.epoch_end = message.offset + 1;
  progress_.epoch = epoch;
  latest_ms_ = std::max(latest_ms_, timestamp_ms);
  has_moved_ = true;
  // The next messages lie behind this one, in a fetch that is larger than the processor's caches.
  constexpr size_t kAhead = 4 * kKiB;
  constexpr size_t kCacheLine = 64;
  const auto ahead = reinterpret_cast<uintptr_t>(message.payload) + kAhead;
  for (size_t at = 0; at < std::min(message.len + kCacheLine, kAhead); at += kCacheLine)
    __builtin_prefetch(
        reinterpret_cast<const void*>(ahead + at));  // NOLINT(performance-no-int-to-ptr): it may be past the end.
  if (!block_) block_ = std::make_shared<PartitionBlock>();
  if (!shared_.destinations.Wants(shared_.headers))
    return block_->records.push_back({.offset = message.offset, .is_wanted = false});
  block_->Add({ViewOf(message.payload, message.len), message.offset, ViewOf(message.key, message.key_len),
               shared_.headers, timestamp_ms});
}

void Reading::SetMerging(bool is_merging) {
  has_moved_ |= std::exchange(progress_.is_merging, is_merging) != is_merging;
}

void Reading::Flush() {
  if (!std::exchange(has_moved_, false)) return;
  const auto block = block_ ? std::exchange(block_, nullptr) : std::make_shared<PartitionBlock>();
  progress_.as_of_ms = std::max(progress_.as_of_ms, std::min(latest_ms_, shared_.clock.NowMs()));
  if (shared_.tables.lacks_headers && !block->records.empty()) {
    last_headers_.clear();
    for (const auto& [name, value] : block->records.back().headers) last_headers_.emplace_back(name, value);
  }
  block->stream = start_.stream;
  block->topic = partition_.topic;
  block->partition = partition_.number;
  block->has_sibling_partitions = progress_.partitions > 1;
  block->start = start_;
  block->before = std::exchange(flushed_, progress_);
  block->after = progress_;
  shared_.blocks.push_back(block);
}

}  // namespace meltrun::ingest
