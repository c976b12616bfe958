#include "connectors/records/reject_table.h"

#include "base/text.h"
#include "decode/raw.h"
#include "iceberg/arrow_types.h"
#include "pipeline/route.h"
#include "table/read/scan.h"

namespace meltrun::ingest {
namespace {

// The columns of RejectRow.
enum RejectColumn { kRejectedAt, kReason, kPlace, kTopic, kPartition, kOffset, kTimestamp, kKey, kValue, kHeaders };

std::string_view BytesOrAbsent(const arrow::Array& column, int64_t row) {
  if (column.IsNull(row)) return {};
  const std::string_view bytes = BytesAt(column, row);
  return bytes.empty() ? "" : bytes;
}

void AppendBytesTo(arrow::ArrayBuilder& builder, std::string_view bytes) {
  Check(IsAbsent(bytes) ? builder.AppendNull() : As<arrow::BinaryBuilder>(builder).Append(bytes));
}

}  // namespace

StreamLabel StreamLabel::Of(const std::string& stream, const Json& position) {
  return {position.value("topic", stream), position.value("partition", int64_t{0})};
}

Reject Reject::At(const arrow::RecordBatch& rows, int64_t row) {
  const auto bytes = [&](int column) { return BytesOrAbsent(*rows.column(column), row); };
  const auto number = [&](int column, int64_t for_null) {
    const iceberg::Literal value = LiteralAt(RejectRow().fields[column].type, *rows.column(column), row);
    return iceberg::IsNull(value) ? for_null : std::get<int64_t>(value);
  };
  Reject reject{.id = {{std::string(bytes(kTopic)), number(kPartition, 0)}, number(kOffset, 0), number(kRejectedAt, 0)},
                .reason = bytes(kReason),
                .place = bytes(kPlace),
                .key = bytes(kKey),
                .value = bytes(kValue),
                .timestamp_ms = number(kTimestamp, -1000) / 1000};
  const auto& lists = As<arrow::ListArray>(*rows.column(kHeaders));
  const auto& headers = As<arrow::StructArray>(*lists.values());
  for (int64_t i = lists.value_offset(row); i < lists.value_offset(row + 1); ++i)
    reject.headers.push_back({BytesOrAbsent(*headers.field(0), i), BytesOrAbsent(*headers.field(1), i)});
  return reject;
}

void Reject::AppendTo(arrow::ArrayBuilder& rows) const {
  Check(As<arrow::StructBuilder>(rows).Append());
  const auto add_number = [&](int column, const iceberg::Literal& number) {
    AppendLiteral(RejectRow().fields[column].type, number, *rows.child(column));
  };
  const bool has_time = timestamp_ms >= 0 && timestamp_ms <= INT64_MAX / 1000;
  add_number(kRejectedAt, id.rejected_us);
  AppendBytesTo(*rows.child(kReason), AsUtf8(reason));
  AppendBytesTo(*rows.child(kPlace), AsUtf8(place));
  AppendBytesTo(*rows.child(kTopic), AsUtf8(id.stream.name));
  add_number(kPartition, id.stream.partition);
  add_number(kOffset, id.offset);
  add_number(kTimestamp, has_time ? iceberg::Literal(timestamp_ms * 1000) : iceberg::Literal());
  AppendBytesTo(*rows.child(kKey), key);
  AppendBytesTo(*rows.child(kValue), value);
  auto& list = As<arrow::ListBuilder>(*rows.child(kHeaders));
  Check(list.Append());
  for (const Header& header : headers) {
    Check(As<arrow::StructBuilder>(*list.value_builder()).Append());
    AppendBytesTo(*list.value_builder()->child(0), AsUtf8(header.name));
    AppendBytesTo(*list.value_builder()->child(1), header.value);
  }
}

const iceberg::Type& RejectRow() {
  static const iceberg::Type kRow = [] {
    iceberg::Type row = iceberg::ParseType("struct<rejected_at: timestamptz, reason: string, position: string>");
    row.fields.append_range(RawRow().fields);
    return row;
  }();
  return kRow;
}

catalog::TableName RejectsNameOf(const catalog::TableName& table) {
  return {table.space, table.table + kRejectsSuffix};
}

bool IsRejectTable(const table::Table& table) {
  return table.exists() && std::ranges::all_of(RejectRow().fields, [&](const iceberg::Field& field) {
           const iceberg::Field* stored = table.metadata().schema().row.Child(field.name);
           return stored != nullptr && stored->type.id == field.type.id;
         });
}

void ScanRejects(const table::Table& rejects, const std::string& condition,
                 const std::function<void(const BatchPtr&)>& consume) {
  if (!IsRejectTable(rejects)) return;
  const iceberg::Type& row = rejects.metadata().schema().row;
  iceberg::Type columns = iceberg::Type::Struct({});
  for (const iceberg::Field& field : RejectRow().fields) columns.fields.push_back(*row.Child(field.name));
  const iceberg::Predicate filter = condition.empty() ? iceberg::Predicate() : ParsePredicate(condition, row);
  std::vector<table::FileTask> tasks = CurrentTasks(rejects);
  const auto may_match = table::MayHoldMatches(rejects.metadata(), filter);
  std::erase_if(tasks, [&](const table::FileTask& task) { return !may_match(*task.file); });
  table::Scan(rejects, tasks, {.columns = columns, .filter = table::Filter::On(row, filter)})
      .ForEach([&](const table::FileRows& rows) { consume(rows.LiveRows()); });
}

BatchPtr ChosenRejects(const BatchPtr& rows, const std::function<bool(const Reject&)>& is_chosen) {
  std::vector<int32_t> chosen;
  for (int32_t row = 0; row < rows->num_rows(); ++row) {
    if (is_chosen(Reject::At(*rows, row))) chosen.push_back(row);
  }
  return TakeRows(rows, chosen);
}

int64_t RemoveRejects(table::Table& rejects, const std::function<bool(const RejectId&)>& is_chosen) {
  if (!IsRejectTable(rejects)) return 0;
  const table::Table before(rejects.environment(), rejects.name(), rejects.version());
  table::TableWriter writer(rejects, {});
  writer.Reshape(RejectRow(), {}, nullptr);
  int64_t count = 0;
  ScanRejects(before, "", [&](BatchPtr rows) {
    if (is_chosen) rows = ChosenRejects(rows, [&](const Reject& reject) { return is_chosen(reject.id); });
    count += rows->num_rows();
    if (is_chosen && rows->num_rows() > 0) writer.AddOrSpill({.rows = rows->Slice(0, 0), .old_keys = rows});
  });
  if (!is_chosen) writer.Truncate();
  if (count > 0) writer.Commit({});
  return count;
}

}  // namespace meltrun::ingest
