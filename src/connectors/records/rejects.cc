#include "connectors/records/rejects.h"

#include "base/redaction.h"
#include "base/text.h"
#include "decode/raw.h"
#include "iceberg/arrow_types.h"
#include "iceberg/json_value.h"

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

// A bad record cannot be taken apart, so a route that leaves columns out must not keep any of it.
bool LeavesColumnsOut(const RecordRoute& route) {
  return !route.transforms.select.empty() || !route.transforms.privacy.empty() ||
         route.decode.schema_changes == SchemaChanges::kIgnore;
}

void AppendBytesTo(arrow::ArrayBuilder& builder, std::string_view bytes) {
  Check(IsAbsent(bytes) ? builder.AppendNull() : As<arrow::BinaryBuilder>(builder).Append(bytes));
}

}  // namespace

Rejects::Rejects(DestinationSet& destinations, const Destination& main, const RecordRoute& route)
    : route_(route),
      destination_(destinations.OpenSideTable(main, {main.name().space, main.name().table + kRejectsSuffix})),
      rows_(MakeBatchBuilder(ToArrow(RejectRow()))) {}

bool Rejects::Has(const Block& block, uint32_t record) const {
  const Json& stored = destination_.StoredPosition(route_.PositionKey(block.stream));
  return !stored.is_null() && block.records[record].offset < block.ReachOf(stored);
}

void Rejects::Add(const Block& block, uint32_t record, std::string_view reason) {
  const bool keeps_values = !LeavesColumnsOut(route_);
  const Record& whole = block.records[record];
  const Record bad = keeps_values ? whole : Record{.offset = whole.offset, .timestamp_ms = whole.timestamp_ms};
  destination_.positions().Advance(route_.PositionKey(block.stream), block.PositionAfter(record + 1));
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
  add_number(destination_.table().environment().clock.NowMs() * 1000);
  add_bytes(AsUtf8(keeps_values ? std::string(reason) : WithoutValues(reason)));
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
}

void Rejects::Flush() {
  if (rows_->length() == 0) return;
  if (destination_.row().fields.empty()) destination_.SetSchema(TransformChain({}, {RejectRow()}), nullptr);
  destination_.Add({.rows = FinishBatch(ToArrow(RejectRow()), *rows_)});
}

}  // namespace meltrun::ingest
