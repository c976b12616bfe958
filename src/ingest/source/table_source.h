#pragma once

#include <optional>

#include "ingest/source/batch_reader.h"
#include "table/table.h"

namespace meltrun::ingest {

// The rows of one snapshot of a table: the current one, unless another has been read in part.
class TableSource final : public Source {
 public:
  // With `replays`, the rows of a raw table come as messages, with the partitions merged by time.
  TableSource(const table::Environment& environment, const catalog::TableName& name, bool replays)
      : table_(environment, name), replays_(replays) {}

  // Comes first, and chooses the snapshot by what its destinations know. Gives how far that had read its own sources.
  // Unless it `may_begin`, it is none if they have read no snapshot, or one that has expired.
  table::Positions PositionsFor(const table::Positions& known, bool may_begin);
  std::vector<std::string> key() const;

  void Open(Destinations& destinations) override;
  std::shared_ptr<const Block> Next(Millis patience) override { return reader_ ? reader_->Next(patience) : nullptr; }
  bool ended() const override { return !reader_ || reader_->ended(); }

 private:
  std::string stream() const { return "table:" + table_.metadata().uuid; }

  table::Table table_;
  bool replays_;
  bool merges_partitions_ = true;
  const iceberg::Snapshot* snapshot_ = nullptr;
  std::optional<BatchReader> reader_;
};

}  // namespace meltrun::ingest
