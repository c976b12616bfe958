#pragma once

#include <deque>
#include <optional>

#include "base/spill.h"
#include "table/write/pending.h"

namespace meltrun::table {

class SpilledBatch {
 public:
  SpilledBatch(Spill& spill, const arrow::RecordBatch& batch)
      : schema_(batch.schema()), piece_(spill.Keep(Serialized(batch))) {}
  BatchPtr Read() const { return Deserialized(schema_, piece_.Read()); }

 private:
  SchemaPtr schema_;
  Spill::Piece piece_;
};

// Pending changes that have been put out of memory.
class SpilledChanges {
 public:
  SpilledChanges(Spill& spill, const PendingChanges& changes);
  PendingChanges Read() const;
  void DropColumn(const std::string& name) { dropped_columns_.push_back(name); }

 private:
  struct Part {
    ChangeBatch rest;
    SpilledBatch rows;
    std::optional<SpilledBatch> old_keys;
    Spill::Piece steps;
    std::map<std::string, Spill::Piece> unchanged;
  };

  std::deque<Part> parts_;
  std::vector<std::string> dropped_columns_;
};

}  // namespace meltrun::table
