#include "connectors/mirror/stored_rows.h"

#include "iceberg/evolution.h"
#include "table/claims.h"
#include "table/read/scan.h"

namespace meltrun::ingest::mirror {
namespace {

class StoredRowsSource final : public SourceTable {
 public:
  StoredRowsSource(const table::Table& table, iceberg::Type columns)
      : table_(table.environment(), table.name(), table.version()), columns_(std::move(columns)) {}

  bool HaveWritersEnded() override { return true; }
  // The copy gets the changes after the table's position, and the rows have none of those.
  SourceSnapshot Snapshot() override {
    return {.sees = [](const Transaction&) { return false; }};
  }
  int64_t Measure() override { return LiveBytesOf(CurrentTasks(table_)); }
  std::vector<KeyRange> Split(const KeyRange& range, int64_t /*count*/) override { return {range}; }
  std::vector<ComparableRange> SplitForAudit(int64_t /*bytes*/) override { return {}; }
  std::vector<bool> ReadRows(std::span<const KeyText> /*keys*/, const Consume& /*consume*/) override {
    FailInvariant(std::source_location::current());
  }

  void ReadRange(const KeyRange& /*range*/, const Consume& consume) override {
    table::Scan scan(table_, CurrentTasks(table_), {columns_});
    table::Scan::Cursor cursor(scan);
    consume(Snapshot(), [&] { return cursor.Next().transform(&table::FileRows::LiveRows).value_or(nullptr); });
  }

 private:
  const table::Table table_;
  const iceberg::Type columns_;
  const table::Claim claim_{table_, table::Claim::Kind::kSnapshot, table_.current_snapshot()->id};
};

}  // namespace

std::shared_ptr<SourceTable> SourceOfStoredRows(const table::Table& table, const iceberg::Type& row,
                                                const table::Renames& renames) {
  iceberg::TableMetadata next = table.metadata();
  ConformSchema(next, row, {}, table::NewNamesById(next.schema().row, renames));
  return std::make_shared<StoredRowsSource>(table, next.schema().row);
}

}  // namespace meltrun::ingest::mirror
