#include "table/write/tombstones.h"

#include "iceberg/arrow_types.h"
#include "table/write/table_writer.h"

namespace meltrun::table {
namespace {

// Names the version column of the main table.
constexpr const char* kVersionColumnProperty = "meltrun.tombstones.version-column";

// `key` is a Key's own bytes, which KeysOf turns into the same Key.
const iceberg::Type& TombstoneRow() {
  static const iceberg::Type kRow =
      iceberg::ParseType("struct<key: fixed[16], version: string, deleted_at: timestamptz, stored_at: timestamptz>");
  return kRow;
}

}  // namespace

Tombstones::Tombstones(const Table& main)
    : main_(main),
      table_(main.environment(), {main.name().space, main.name().table + kTombstonesSuffix}, std::nullopt) {}

TableWriter& Tombstones::writer() {
  if (writer_) return *writer_;
  const NewTable new_table{
      .partition_by = "day(stored_at)",
      .properties = {
          {"data-expire.enabled", "true"}, {"data-expire.field", "stored_at"}, {"data-expire.retention-time", "7d"}}};
  writer_ = std::make_unique<TableWriter>(table_, TableWriter::Options{.new_table = new_table});
  return *writer_;
}

Tombstones::~Tombstones() = default;

// They may be left from a table of the same name that was dropped, or be by another column.
bool Tombstones::AreOfAnotherTable(const iceberg::Field& version) const {
  if (table_.current_snapshot() == nullptr) return false;
  const std::string column = table_.metadata().Property(kVersionColumnProperty);
  if (column.empty()) {
    throw Error(fmt::format("{} holds other rows, and --version-column needs that name for the deletes of {}",
                            table_.name().ToString(), main_.name().ToString()),
                "Rename one of the two tables.", ErrorKind::kUnsafe);
  }
  return column != version.name || (main_.current_snapshot() == nullptr && !has_committed_);
}

std::vector<Tombstone> Tombstones::Read(std::span<const Key> keys, const iceberg::Field& version) {
  table_.Refresh();
  std::vector<Tombstone> tombstones(keys.size());
  if (table_.current_snapshot() == nullptr || AreOfAnotherTable(version)) return tombstones;
  const StoredRows stored = writer().ReadStored(keys, KeyNamed(table_.metadata(), {"version", "deleted_at"}));
  for (auto&& [tombstone, row] : std::views::zip(tombstones, stored.row_of_key)) {
    if (row == ChangeBatch::kNone) continue;
    tombstone = {FromText(version.type, BytesAt(*stored.rows->column(0), row)).value_or(iceberg::Literal()),
                 As<arrow::TimestampArray>(*stored.rows->column(1)).Value(row)};
  }
  return tombstones;
}

void Tombstones::Commit(const TombstoneMap& tombstones, const iceberg::Field& version) {
  const bool are_stale = AreOfAnotherTable(version);
  if (tombstones.empty() && !are_stale) return;
  const SchemaPtr schema = ToArrow(TombstoneRow());
  const std::unique_ptr<arrow::ArrayBuilder> rows = MakeBatchBuilder(schema);
  const int64_t now_us = main_.environment().clock.NowMs() * 1000;
  for (const auto& [key, tombstone] : tombstones) {
    const std::array<iceberg::Literal, 4> values = {std::string(BytesOf<uint64_t>(std::array{key.low, key.high})),
                                                    ToText(version.type, tombstone.version), tombstone.time_us, now_us};
    Check(As<arrow::StructBuilder>(*rows).Append());
    for (int i = 0; i < std::ssize(values); ++i)
      AppendLiteral(TombstoneRow().fields[i].type, values[i], *rows->child(i));
  }
  writer().Reshape(TombstoneRow(), {"key"},
                   [name = version.name](Properties& properties) { properties[kVersionColumnProperty] = name; });
  if (are_stale) writer_->Truncate();
  writer_->Add(ChangeBatch::Upserts(FinishBatch(schema, *rows), {"key"}));
  writer_->Commit({});
  has_committed_ = true;
}

}  // namespace meltrun::table
