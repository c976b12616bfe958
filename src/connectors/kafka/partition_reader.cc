#include "connectors/kafka/partition_reader.h"

#include "base/datetime.h"
#include "base/hash.h"
#include "connectors/records/messages.h"

namespace meltrun::ingest {

// A block of one partition's records, all of which have the same leader epoch.
struct PartitionReader::PartitionBlock final : Messages {
  Json PositionAfter(size_t count) const override {
    if (count == records.size()) return after.ToPosition({topic, partition});
    PartitionPosition within = before;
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

  PartitionStart start;
  PartitionPosition before;
  PartitionPosition after;
};

PartitionReader::PartitionReader(Shared& shared, TopicPartition partition, PartitionStart start, int64_t end)
    : shared_(shared),
      partition_(std::move(partition)),
      start_(std::move(start)),
      end_(end),
      position_(start_.position),
      flushed_(position_),
      intact_until_(start_.first_resumed_offset) {}

void PartitionReader::Take(const rd_kafka_message_t& message) {
  if (message.offset < next()) return;
  // The end of a partition lies past any transaction markers, which are not records.
  const bool is_record = message.err == RD_KAFKA_RESP_ERR_NO_ERROR && message.offset < end_;
  if (message.offset > next()) SkipHole(std::min(message.offset, end_));
  if (is_record) AddRecord(message);
  if (!has_more()) {
    position_.as_of_ms = std::max(position_.as_of_ms, start_.time_ms);
  } else if (!is_record) {
    position_.as_of_ms = shared_.clock.NowMs();
  }
}

// Advances over offsets that have no record, and checks that no tombstone was among them. Compaction keeps a tombstone
// only for delete.retention.ms, so a reader that is later than that finds just a hole.
void PartitionReader::SkipHole(int64_t until) {
  const int64_t now_ms = shared_.clock.NowMs();
  const int64_t as_of_ms = std::max(position_.as_of_ms, std::min(latest_ms_, now_ms));
  if (until > std::max(next(), intact_until_) && shared_.starts.MayHaveLostTombstones(partition_.topic, as_of_ms)) {
    intact_until_ =
        shared_.starts.FirstRemoved(partition_, std::max(next(), intact_until_), std::max(until, start_.end));
    if (intact_until_ < until) {
      shared_.starts.ReportGap(fmt::format(
          "{}: compaction has removed offset {} unread, and it may have been a delete, as the table is behind by more "
          "than the topic's delete.retention.ms (since {})",
          partition_.ToString(), intact_until_, FormatInstant(as_of_ms)));
      position_.as_of_ms = now_ms;
      intact_until_ = std::max(until, start_.end);
    }
  }
  has_moved_ |= until > next();
  position_.offset = until;
}

void PartitionReader::ReadHeaders(const rd_kafka_message_t& message) {
  shared_.headers.clear();
  rd_kafka_headers_t* list = nullptr;
  if (!shared_.reads_headers || rd_kafka_message_headers(&message, &list) != RD_KAFKA_RESP_ERR_NO_ERROR) return;
  const char* name = nullptr;
  const void* value = nullptr;
  for (size_t i = 0, size = 0; rd_kafka_header_get_all(list, i, &name, &value, &size) == RD_KAFKA_RESP_ERR_NO_ERROR;
       ++i)
    shared_.headers.push_back({name, ViewOf(value, size)});
}

// A tombstone that lacks the routing headers gets those of the previous record if that has the same key, as Debezium's
// delete event does. Otherwise this throws, since the row to delete may be in any table.
void PartitionReader::RouteTombstone(const rd_kafka_message_t& message) {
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

void PartitionReader::AddRecord(const rd_kafka_message_t& message) {
  const int epoch = rd_kafka_message_leader_epoch(&message);
  if (epoch != position_.epoch && block_) Flush();
  ReadHeaders(message);
  if (shared_.tables.lacks_headers) RouteTombstone(message);
  const int64_t timestamp_ms = rd_kafka_message_timestamp(&message, nullptr);
  position_.offset = position_.epoch_end = message.offset + 1;
  position_.epoch = epoch;
  latest_ms_ = std::max(latest_ms_, timestamp_ms);
  has_moved_ = true;
  uncommitted_bytes_ += static_cast<int64_t>(message.len + message.key_len);
  if (!uncommitted_since_ms_) uncommitted_since_ms_ = timestamp_ms > 0 ? timestamp_ms : shared_.clock.NowMs();
  // Prefetches the next messages, which follow this one in a buffer that is larger than the processor's caches.
  constexpr size_t kAhead = 4 * kKiB;
  constexpr size_t kCacheLine = 64;
  const auto ahead = reinterpret_cast<uintptr_t>(message.payload) + kAhead;
  for (size_t at = 0; at < std::min(message.len + kCacheLine, kAhead); at += kCacheLine)
    __builtin_prefetch(
        reinterpret_cast<const void*>(ahead + at));  // NOLINT(performance-no-int-to-ptr): it may be past the end.
  if (!block_) block_ = std::make_shared<PartitionBlock>();
  if (!shared_.sink.Wants(shared_.headers))
    return block_->records.push_back({.offset = message.offset, .is_wanted = false});
  block_->Add({ViewOf(message.payload, message.len), message.offset, ViewOf(message.key, message.key_len),
               shared_.headers, timestamp_ms});
}

void PartitionReader::NoteCommitted(int64_t offset) {
  committed_ = offset;
  uncommitted_bytes_ = 0;
  uncommitted_since_ms_ = offset < next() ? std::optional(std::min(latest_ms_, shared_.clock.NowMs())) : std::nullopt;
}

bool PartitionReader::IsNear(const TopicRetention& retention) const {
  if (!uncommitted_since_ms_) return false;
  const Millis age(shared_.clock.NowMs() - *uncommitted_since_ms_);
  return age >= retention.time.value_or(Millis::max()) / 2 ||
         age >= retention.tombstone_time.value_or(Millis::max()) / 2 ||
         uncommitted_bytes_ >= retention.bytes.value_or(INT64_MAX) / 2;
}

void PartitionReader::SetMerging(bool is_merging) {
  has_moved_ |= std::exchange(position_.is_merging, is_merging) != is_merging;
}

void PartitionReader::Flush() {
  if (!std::exchange(has_moved_, false)) return;
  const auto block = block_ ? std::exchange(block_, nullptr) : std::make_shared<PartitionBlock>();
  position_.as_of_ms = std::max(position_.as_of_ms, std::min(latest_ms_, shared_.clock.NowMs()));
  if (shared_.tables.lacks_headers && !block->records.empty()) {
    last_headers_.clear();
    for (const auto& [name, value] : block->records.back().headers) last_headers_.emplace_back(name, value);
  }
  block->stream = start_.stream;
  block->topic = partition_.topic;
  block->partition = partition_.number;
  block->has_sibling_partitions = position_.partitions > 1;
  block->start = start_;
  block->before = std::exchange(flushed_, position_);
  block->after = position_;
  shared_.blocks.push_back(block);
}

}  // namespace meltrun::ingest
