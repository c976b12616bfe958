#include "decode/change_origins.h"

#include "base/text.h"

namespace meltrun::ingest {

ChangeOrigins::ChangeOrigins(const Layout& layout, const Block& block)
    : layout_(layout),
      block_(block),
      rows_(layout.metadata_columns),
      old_keys_(layout.metadata_columns),
      stream_(rows_.empty() ? "" : AsUtf8(block.location.empty() ? block.topic_or_stream() : block.location)),
      unframer_(*layout.schemas, /*may_fetch=*/false, block.topic) {}

const EventFacts& ChangeOrigins::facts() {
  if (!std::exchange(has_facts_, true)) facts_ = FactsOf(block_, *record_, layout_.with_keys, unframer_);
  return facts_;
}

std::optional<int64_t> ChangeOrigins::time_us() {
  int64_t time_ms = record_->timestamp_ms;
  if (layout_.dialect.has_changes()) time_ms = event_time_ms_ > 0 ? event_time_ms_ : facts().change_time_ms;
  return time_ms > 0 && time_ms < INT64_MAX / 2000 ? std::optional(time_ms * 1000) : std::nullopt;
}

void ChangeOrigins::FillTo(int64_t rows, int64_t old_keys) {
  if (wants_time_) origin_.time_us = time_us();
  if (wants_position_)
    origin_.position = block_.has_messages() ? fmt::format("{}:{}:{}", stream_, block_.partition, record_->offset)
                                             : fmt::format("{}:{}", stream_, record_->offset);
  if (wants_table_) {
    const bool names_table = layout_.dialect.has_changes() && !facts().name.table.empty();
    origin_.table = names_table ? AsUtf8(facts_.name.ToString()) : stream_;
  }
  rows_.FillTo(rows, origin_);
  old_keys_.FillTo(old_keys, origin_);
}

void ChangeOrigins::AddColumnsTo(table::ChangeBatch& changes) {
  changes.rows = rows_.AddTo(changes.rows);
  if (changes.old_keys) changes.old_keys = old_keys_.AddTo(changes.old_keys);
}

}  // namespace meltrun::ingest
