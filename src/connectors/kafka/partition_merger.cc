#include "connectors/kafka/partition_merger.h"

#include <absl/strings/ascii.h>

#include <charconv>

#include "base/hash.h"

namespace meltrun::ingest {
namespace {

// Returns the database log position that a JSON change event names, or 0.
int64_t LogPositionOf(const rd_kafka_message_t& message) {
  const std::string_view value = ViewOf(message.payload, message.len);
  // Searching from the end skips the row and its schema.
  for (const std::string_view member : {R"("lsn":)", R"("pos":)"}) {
    const size_t found = value.rfind(member);
    if (found == std::string_view::npos) continue;
    const std::string_view rest = absl::StripLeadingAsciiWhitespace(value.substr(found + member.size()));
    if (!value.substr(0, found).contains(R"("source":)")) return 0;
    int64_t position = 0;
    std::from_chars(rest.begin(), rest.end(), position);
    return position;
  }
  return 0;
}

}  // namespace

// Partitions are added at the end, so the topic had them all when the last one got its first message. Other producers
// may have noticed later: by default, they refresh their metadata every five minutes. Partitions that began together
// are taken to have been there from the start.
int64_t PartitionMerger::HorizonOf(const std::map<int, int64_t>& first_ms, int count, int64_t now_ms) {
  constexpr int64_t kProducerDelayMs = 10 * 60'000;
  constexpr int64_t kTogetherMs = 60'000;
  if (first_ms.empty()) return 0;
  if (!first_ms.contains(count - 1)) return now_ms + kProducerDelayMs;
  const int64_t last_ms = std::min(first_ms.at(count - 1), INT64_MAX - kProducerDelayMs);
  const bool began_together = last_ms - std::ranges::min(first_ms | std::views::values) <= kTogetherMs;
  return began_together ? last_ms : last_ms + kProducerDelayMs;
}

PartitionMerger::PartitionMerger(SideReader& side_reader, Clock& clock, Options options,
                                 const std::map<TopicPartition, PartitionReader*>& readers)
    : side_reader_(side_reader), clock_(clock), options_(std::move(options)) {
  for (const auto& [partition, reader] : readers) {
    cursors_.push_back({partition, reader, reader->start().end});
    round_began_ms_ = std::min(round_began_ms_, reader->start().time_ms);
    if (reader->has_more()) side_reader_.Start(partition, reader->next());
  }
}

PartitionMerger::~PartitionMerger() {
  for (Cursor& cursor : cursors_) {
    cursor.head.reset();
    side_reader_.Stop(cursor.partition);
  }
}

std::vector<TopicPartition> PartitionMerger::partitions() const {
  return {std::from_range, cursors_ | std::views::transform(&Cursor::partition)};
}

// Fetches the cursor's head. Returns false if the partition's next message of this round has not arrived yet.
bool PartitionMerger::Fill(Cursor& cursor) {
  while (!cursor.head && cursor.reader->next() < cursor.end) {
    MessagePtr message = side_reader_.Next(cursor.partition, Millis(0));
    if (!message) return false;
    if (IsFailure(*message)) {
      options_.on_error(*message, cursor.partition);
    } else if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF || message->offset >= cursor.reader->end()) {
      cursor.reader->Take(*message);
    } else {
      // A message that is dated in the future would hold back all those behind it.
      const int64_t time_ms = rd_kafka_message_timestamp(message.get(), nullptr);
      if (time_ms <= future_ms_) cursor.head_ms = time_ms;
      cursor.head_log_position.reset();
      cursor.head = std::move(message);
    }
  }
  return true;
}

bool PartitionMerger::ComesBefore(Cursor& a, Cursor& b) {
  if (a.head_ms != b.head_ms) return a.head_ms < b.head_ms;
  for (Cursor* cursor : {&a, &b}) {
    if (!cursor->head_log_position) cursor->head_log_position = LogPositionOf(*cursor->head);
  }
  // Keys move to higher partitions more often than to lower ones.
  return std::tie(a.head_log_position, a.partition.number) < std::tie(b.head_log_position, b.partition.number);
}

Millis PartitionMerger::Step() {
  constexpr Millis kFetchTime(2);
  constexpr int64_t kClockSkewMs = 60'000;
  constexpr size_t kStepBytes = 4 * kUsualBlockBytes;
  const auto is_later = [](Cursor* a, Cursor* b) { return ComesBefore(*b, *a); };
  const auto is_in_round = [](const Cursor& cursor) { return cursor.head && cursor.head->offset < cursor.end; };
  future_ms_ = clock_.NowMs() + kClockSkewMs;
  std::vector<Cursor*> heap;
  for (Cursor& cursor : cursors_) {
    if (!Fill(cursor)) return kFetchTime;
    if (is_in_round(cursor)) heap.push_back(&cursor);
  }
  std::ranges::make_heap(heap, is_later);
  const bool was_done = is_done_;
  for (size_t bytes = 0; !heap.empty();) {
    std::ranges::pop_heap(heap, is_later);
    Cursor& first = *heap.back();
    has_passed_horizon_ |= first.head_ms > options_.horizon_ms;
    if (has_passed_horizon_ && !options_.finishes_round && !was_done) {
      Finish(/*is_past_horizon=*/true);
      return Millis(0);
    }
    bytes += first.head->len + first.head->key_len + sizeof(Record);
    TakeHead(first);
    if (bytes >= kStepBytes || !Fill(first)) {
      Flush();
      return Millis(0);
    }
    if (is_in_round(first)) {
      std::ranges::push_heap(heap, is_later);
    } else {
      heap.pop_back();
    }
  }
  Flush();
  return EndRound();
}

void PartitionMerger::TakeHead(Cursor& cursor) {
  const MessagePtr message = std::move(cursor.head);
  if (message->key != nullptr || options_.orders_keyless) {
    const uint64_t key = Hash64(ViewOf(message->key, message->key_len));
    if (partition_of_key_.try_emplace(key, cursor.partition.number).first->second != cursor.partition.number) {
      Flush();
      partition_of_key_[key] = cursor.partition.number;
    }
  }
  cursor.reader->Take(*message);
}

Millis PartitionMerger::EndRound() {
  const bool is_past_horizon = has_passed_horizon_ || round_began_ms_ > options_.horizon_ms;
  const bool is_last = options_.round_interval == Millis(0);
  if (!is_done_ && (is_past_horizon || is_last)) {
    Finish(is_past_horizon);
    return Millis(0);
  }
  const int64_t now_ms = clock_.NowMs();
  if (const Millis rest = Millis(round_began_ms_ - now_ms) + options_.round_interval; rest > Millis(0)) return rest;
  round_began_ms_ = now_ms;
  const Offsets ends = options_.ends();
  for (Cursor& cursor : cursors_) cursor.end = ends.at(cursor.partition);
  return Millis(0);
}

void PartitionMerger::Finish(bool is_past_horizon) {
  // No position may say that merging is over until every merged record has come before it.
  Flush();
  for (const Cursor& cursor : cursors_) {
    if (is_past_horizon) cursor.reader->SetMerging(false);
  }
  Flush();
  is_done_ = true;
}

void PartitionMerger::Flush() {
  for (const Cursor& cursor : cursors_) cursor.reader->Flush();
  partition_of_key_.clear();
}

}  // namespace meltrun::ingest
