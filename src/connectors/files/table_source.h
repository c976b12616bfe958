#pragma once

#include <optional>

#include "connectors/files/batch_reader.h"
#include "table/table.h"

namespace meltrun::ingest {

// Reads the rows of one snapshot of an Iceberg table, as a backfill does. That is the current snapshot, unless an
// earlier run has begun with another.
class TableSource final : public Source {
 public:
  // With `replays`, the rows of a raw table are returned as the Kafka messages that they were, with the partitions
  // merged by time.
  TableSource(const table::Environment& environment, const catalog::TableName& name, bool replays)
      : table_(environment, name), replays_(replays) {}

  // Chooses the snapshot, and must be called before Open. `known` has the positions of the tables being filled. Returns
  // how far the snapshot had read its own sources.
  //
  // If `known` names no snapshot, the current one is chosen, and if it names an expired one, this throws. Without
  // `may_begin`, no snapshot is chosen in either case, and the source is empty.
  table::Positions PositionsFor(const table::Positions& known, bool may_begin);
  // The names of the table's key columns.
  std::vector<std::string> key() const;

  void Open(RecordSink& sink) override;
  std::shared_ptr<const Block> Next(Millis patience) override { return reader_ ? reader_->Next(patience) : nullptr; }
  bool ended() const override { return !reader_ || reader_->ended(); }

 private:
  std::string stream() const { return "table:" + table_.metadata().uuid; }

  table::Table table_;
  bool replays_;
  bool merges_partitions_ = true;  // False when resuming a position that counts messages partition by partition.
  const iceberg::Snapshot* snapshot_ = nullptr;
  std::optional<BatchReader> reader_;
};

}  // namespace meltrun::ingest
