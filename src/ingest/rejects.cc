#include "ingest/rejects.h"

#include "base/redaction.h"
#include "base/text.h"
#include "iceberg/arrow_types.h"
#include "iceberg/json_value.h"
#include "ingest/source/raw.h"

namespace meltrun::ingest {
namespace {

const iceberg::Type& RejectRow() {
  static const iceberg::Type kRow = [] {
    iceberg::Type row = iceberg::ParseType("struct<rejected_at: timestamptz, reason: string, position: string>");
    row.fields.append_range(RawRow().fields);
    return row;
  }();
  return kRow;
}

catalog::TableName NameOfRejects(const catalog::TableName& of) { return {of.space, of.table + "_rejects"}; }

// A bad record cannot be taken apart, so such a route must not keep any of it.
bool LeavesColumnsOut(const Route& route) {
  return !route.decode.selection.columns.empty() || route.tiles ||
         route.decode.schema_changes == SchemaChanges::kIgnore;
}

void AppendBytesTo(arrow::ArrayBuilder& builder, std::string_view bytes) {
  Check(IsAbsent(bytes) ? builder.AppendNull() : As<arrow::BinaryBuilder>(builder).Append(bytes));
}

}  // namespace

Rejects::Rejects(const table::Environment& environment, const catalog::TableName& of, const Route& route)
    : route_(route),
      table_(environment, NameOfRejects(of), environment.catalog.Load(NameOfRejects(of), std::nullopt)),
      writer_(table_, {.new_table = {route.write.new_table.format_version}, .summary = route.write.summary}),
      rows_(MakeBatchBuilder(ToArrow(RejectRow()))) {}

bool Rejects::Has(const Block& block, uint32_t record) const {
  const Json& stored = bookmarks_.Stored(route_.PositionKey(block.stream));
  return !stored.is_null() && block.records[record].offset < block.ReachOf(stored);
}

void Rejects::Add(const Block& block, uint32_t record, const std::string& reason) {
  const bool keeps_values = !LeavesColumnsOut(route_);
  const Record& whole = block.records[record];
  const Record bad = keeps_values ? whole : Record{.offset = whole.offset, .timestamp_ms = whole.timestamp_ms};
  bookmarks_.Reach(route_.PositionKey(block.stream), block.PositionAfter(record + 1));
  std::string row;
  if (block.rows && keeps_values)
    AppendAsJson(row, iceberg::FromArrow(*block.rows->schema()), *Unwrap(block.rows->ToStructArray()), record);

  Check(As<arrow::StructBuilder>(*rows_).Append());
  int column = 0;
  const auto add_number = [&](std::optional<int64_t> value) {
    AppendLiteral(RejectRow().fields[column].type, value ? iceberg::Literal(*value) : iceberg::Literal(),
                  *rows_->child(column));
    ++column;
  };
  const auto add_bytes = [&](std::string_view bytes) { AppendBytesTo(*rows_->child(column++), bytes); };
  add_number(table_.environment().clock.NowMs() * 1000);
  add_bytes(AsUtf8(keeps_values ? reason : WithoutValues(reason)));
  add_bytes(AsUtf8(block.PlaceOf(record)));
  add_bytes(AsUtf8(block.topic_or_stream()));
  add_number(block.partition);
  add_number(bad.offset);
  add_number(bad.timestamp_ms < 0 || bad.timestamp_ms > INT64_MAX / 1000 ? std::nullopt
                                                                         : std::optional(bad.timestamp_ms * 1000));
  add_bytes(bad.key);
  add_bytes(row.empty() ? bad.value : row);
  auto& headers = As<arrow::ListBuilder>(*rows_->child(column));
  Check(headers.Append());
  for (const auto& [name, value] : bad.headers) {
    Check(As<arrow::StructBuilder>(*headers.value_builder()).Append());
    AppendBytesTo(*headers.value_builder()->child(0), AsUtf8(name));
    AppendBytesTo(*headers.value_builder()->child(1), value);
  }
  bytes_ += 256 + std::ssize(reason) + std::ssize(row) + std::ssize(bad.key) + std::ssize(bad.value);
}

bool Rejects::Commit() {
  if (std::exchange(bytes_, 0) == 0) return false;
  writer_.Reshape(RejectRow(), {}, nullptr);
  writer_.Add({.rows = FinishBatch(ToArrow(RejectRow()), *rows_)});
  writer_.Commit(bookmarks_.Advances());
  bookmarks_.NoteCommitted();
  return true;
}

}  // namespace meltrun::ingest
