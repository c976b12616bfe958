#include "connectors/files/table_source.h"

#include <arrow/array/builder_primitive.h>

#include "decode/raw.h"
#include "table/read/scan.h"
#include "table/sort/sorter.h"
#include "table/write/table_writer.h"

namespace meltrun::ingest {
namespace {

bool IsRaw(const iceberg::Type& row) {
  return std::ranges::all_of(RawRow().fields, [&](const iceberg::Field& wanted) {
    const iceberg::Field* field = row.Child(wanted.name);
    return field != nullptr && field->name == wanted.name && ToString(field->type) == ToString(wanted.type);
  });
}

// This JSON member marks a position that counts messages in time order. Version 1 counted them partition by partition.
constexpr const char* kByTimeMember = "by_time";

// Moves messages from `by_offset`, which sorts by topic, partition and offset, to `by_time`. A message's time counts as
// no earlier than that of the one before it, so that each partition keeps its order.
void MergePartitions(const iceberg::Type& row, table::Sorter& by_offset, table::Sorter& by_time) {
  const iceberg::SortOrder order = iceberg::ParseSortOrder("topic, timestamp", row);
  std::pair<std::string, int> current;
  int64_t latest = INT64_MIN;
  uint64_t count = 0;
  by_offset.Drain([&](const BatchPtr& rows, const arrow::BinaryArray&) {
    const ArrayPtr topics = rows->GetColumnByName("topic");
    const ArrayPtr partitions = rows->GetColumnByName("partition");
    const ArrayPtr timestamps = rows->GetColumnByName("timestamp");
    arrow::TimestampBuilder times(timestamps->type(), arrow::default_memory_pool());
    for (int64_t i = 0; i < rows->num_rows(); ++i) {
      const int partition = As<arrow::Int32Array>(*partitions).Value(i);
      if (partition != current.second || BytesAt(*topics, i) != current.first) {
        current = {std::string(BytesAt(*topics, i)), partition};
        latest = INT64_MIN;
      }
      if (timestamps->IsValid(i)) latest = std::max(latest, As<arrow::TimestampArray>(*timestamps).Value(i));
      Check(times.Append(latest));
    }
    const int column = rows->schema()->GetFieldIndex("timestamp");
    const BatchPtr keys = Unwrap(rows->SetColumn(column, rows->schema()->field(column), Unwrap(times.Finish())));
    by_time.Add(rows, table::SortKeysOf(*keys, row, order, std::exchange(count, count + rows->num_rows())));
  });
}

// Makes `options` replay a raw table's messages. They have to be sorted, since optimizing does not preserve row order.
void SortIntoMessages(const table::Table& table, table::Scan& scan, bool merges, BatchReader::Options& options) {
  const iceberg::Type& row = table.metadata().schema().row;
  const iceberg::SortOrder order = iceberg::ParseSortOrder("topic, partition, offset", row);
  Spill& spill = *table.environment().spill;
  table::Sorter by_offset(spill, table.environment().memory_bytes / 8);
  table::Sorter by_time(spill, table.environment().memory_bytes / 8);
  uint64_t count = 0;
  scan.ForEach([&](const table::FileRows& scanned) {
    const BatchPtr rows = scanned.LiveRows();
    by_offset.Add(rows, table::SortKeysOf(*rows, row, order, std::exchange(count, count + rows->num_rows())));
  });
  if (merges) {
    MergePartitions(row, by_offset, by_time);
    options.label.members[kByTimeMember] = true;
  }
  std::deque<Spill::Piece> pieces;
  SchemaPtr schema;
  (merges ? by_time : by_offset).Drain([&](const BatchPtr& rows, const arrow::BinaryArray&) {
    const ArrayPtr topics = rows->GetColumnByName("topic");
    const ArrayPtr partitions = rows->GetColumnByName("partition");
    schema = rows->schema();
    for (int64_t first = 0, end = 1; end <= rows->num_rows(); ++end) {
      options.has_sibling_partitions |= As<arrow::Int32Array>(*partitions).Value(end - 1) > 0;
      if (end < rows->num_rows() && BytesAt(*topics, end) == BytesAt(*topics, first)) continue;
      pieces.push_back(spill.Keep(Serialized(*rows->Slice(first, end - first))));
      first = end;
    }
  });
  options.holds_messages = true;
  options.next = [pieces = std::move(pieces), schema]() mutable -> BatchPtr {
    if (pieces.empty()) return nullptr;
    BatchPtr rows = Deserialized(schema, pieces.front().Read());
    pieces.pop_front();
    return rows;
  };
}

}  // namespace

table::Positions TableSource::PositionsFor(const table::Positions& known, bool may_begin) {
  const auto begun = known.find(stream());
  if (begun != known.end()) {
    merges_partitions_ = begun->second.contains(kByTimeMember);
    snapshot_ = table_.metadata().FindSnapshot(ParseInteger(begun->second.at("hash").get<std::string>()));
    if (snapshot_ == nullptr && may_begin) {
      throw Error(fmt::format("the snapshot of {} that the backfill began with has expired", table_.name().ToString()),
                  "Drop the table that was being filled, tag the current snapshot so that it stays, and start again.");
    }
  } else if (may_begin) {
    snapshot_ = table_.current_snapshot();
  }
  return snapshot_ ? table::PositionsAt(table_, *snapshot_) : table::Positions();
}

std::vector<std::string> TableSource::key() const { return table::KeyColumns(table_.metadata()); }

void TableSource::Open(RecordSink& sink) {
  if (snapshot_ == nullptr) return;
  const iceberg::TableMetadata& metadata = table_.metadata();
  BatchReader::Options options{.label = {.stream = stream(), .name = table_.name().ToString()},
                               .hash = std::to_string(snapshot_->id),
                               .table = &metadata};
  // The order must be the same in every run, since a position counts rows.
  std::vector<table::FileTask> tasks = PairWithDeletes(table_, ListFiles(table_, snapshot_));
  auto scan = std::make_unique<table::Scan>(table_, tasks, table::Scan::Options{metadata.schema().row});
  if (replays_ && IsRaw(metadata.schema().row)) {
    SortIntoMessages(table_, *scan, merges_partitions_, options);
  } else {
    auto cursor = std::make_unique<table::Scan::Cursor>(*scan);
    options.next = [scan = std::move(scan), cursor = std::move(cursor)] {
      const std::optional<table::FileRows> rows = cursor->Next();
      return rows ? rows->LiveRows() : nullptr;
    };
  }
  reader_.emplace(std::move(options)).Resume(sink.Resume(stream(), ""));
}

}  // namespace meltrun::ingest
