#pragma once

#include <deque>
#include <optional>

#include "base/spill.h"
#include "table/write/pending.h"

namespace meltrun::table {

// A record batch that has been moved to a Spill, and can be read back any number of times.
class SpilledBatch {
 public:
  SpilledBatch(Spill& spill, const arrow::RecordBatch& batch)
      : schema_(batch.schema()), piece_(spill.Keep(Serialized(batch))) {}
  BatchPtr Read() const { return Deserialized(schema_, piece_.Read()); }

 private:
  SchemaPtr schema_;
  Spill::Piece piece_;
};

// PendingChanges that have been moved to a Spill, to free memory until the commit.
class SpilledChanges {
 public:
  SpilledChanges(Spill& spill, const PendingChanges& changes);
  PendingChanges Read() const;
  // Makes Read apply `edit` to the changes, after any earlier edits.
  void Edit(std::function<void(PendingChanges&)> edit) { edits_.push_back(std::move(edit)); }

 private:
  // One ChangeBatch.
  struct Part {
    ChangeBatch rest;  // The small members, which stay in memory.
    SpilledBatch rows;
    std::optional<SpilledBatch> old_keys;
    Spill::Piece steps;
    std::map<std::string, Spill::Piece> unchanged;
  };

  std::deque<Part> parts_;
  std::vector<std::function<void(PendingChanges&)>> edits_;
};

}  // namespace meltrun::table
