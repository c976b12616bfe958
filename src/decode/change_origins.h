#pragma once

#include "decode/layout.h"
#include "decode/schemas.h"
#include "decode/source_table.h"
#include "transform/metadata_columns.h"

namespace meltrun::ingest {

// Finds where and when the records of one block come from, and builds the metadata columns of their changes.
class ChangeOrigins {
 public:
  ChangeOrigins(const Layout& layout, const Block& block);

  bool has_columns() const { return !rows_.empty(); }
  bool wants_time() const { return wants_time_; }

  void StartRecord(const Record& record) {
    record_ = &record;
    has_facts_ = false;
    event_time_ms_ = 0;
  }
  // Gives the time of the change, where a reader has come across it. That saves reading the record again.
  void SetEventTime(int64_t time_ms) { event_time_ms_ = time_ms; }
  // What the present record says about its change.
  const EventFacts& facts();
  std::optional<int64_t> time_us();

  // Says that the present record has brought the rows and the old keys up to those numbers.
  void FillTo(int64_t rows, int64_t old_keys);
  void AddColumnsTo(table::ChangeBatch& changes);

 private:
  const Layout& layout_;
  const Block& block_;
  MetadataColumnBuilder rows_;
  MetadataColumnBuilder old_keys_;
  const bool wants_time_ = rows_.has(kSourceTimeColumn);
  const bool wants_position_ = rows_.has(kSourcePositionColumn);
  const bool wants_table_ = rows_.has(kSourceTableColumn);
  const std::string stream_;  // The topic or the file.
  Unframer unframer_;

  const Record* record_ = nullptr;
  int64_t event_time_ms_ = 0;
  bool has_facts_ = false;
  EventFacts facts_;
  ChangeOrigin origin_;
};

}  // namespace meltrun::ingest
