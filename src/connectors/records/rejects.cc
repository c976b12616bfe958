#include "connectors/records/rejects.h"

#include "base/redaction.h"
#include "connectors/records/reject_table.h"
#include "iceberg/arrow_types.h"
#include "iceberg/json_value.h"
#include "pipeline/stored_route.h"

namespace meltrun::ingest {
namespace {

// A bad record cannot be taken apart, so a route that leaves columns out must not keep any of it.
bool LeavesColumnsOut(const RecordRoute& route) {
  return !route.transforms.select.empty() || !route.transforms.privacy.empty() ||
         route.decode.schema_changes == SchemaChanges::kIgnore;
}

}  // namespace

std::unique_ptr<Rejects> Rejects::Open(DestinationSet& destinations, Destination& main, const RecordRoute& route) {
  const table::Table& table = main.table();
  const catalog::TableName name = RejectsNameOf(main.name());
  if (!route.rejects) {
    if (table.exists() && StoredRoute::AllIn(table.metadata().properties).empty()) return nullptr;
    const table::Environment& environment = table.environment();
    if (!IsRejectTable({environment, name, environment.catalog.Load(name, std::nullopt)})) return nullptr;
  }
  return std::make_unique<Rejects>(destinations.OpenSideTable(main, name), route);
}

Rejects::Rejects(Destination& destination, const RecordRoute& route)
    : route_(route), destination_(destination), rows_(MakeBatchBuilder(ToArrow(RejectRow()))) {
  destination_.SetSchema(TransformChain({}, {RejectRow()}), nullptr);
  if (!route.transforms.privacy.empty()) RemoveStoredValues();
}

void Rejects::RemoveStoredValues() {
  ScanRejects(destination_.table(), R"("key" IS NOT NULL OR "value" IS NOT NULL)", [&](const BatchPtr& rows) {
    for (int64_t row = 0; row < rows->num_rows(); ++row) {
      const Reject whole = Reject::At(*rows, row);
      const std::string reason = WithoutValues(whole.reason);
      Reject{.id = whole.id, .reason = reason, .place = whole.place, .timestamp_ms = whole.timestamp_ms}.AppendTo(
          *rows_);
    }
    destination_.Add({.rows = rows->Slice(0, 0), .old_keys = rows});
    Flush();
  });
}

int64_t Rejects::ReachIn(const Block& block) const {
  const Json& stored = destination_.StoredPosition(route_.PositionKey(block.stream));
  return stored.is_null() ? 0 : block.ReachOf(stored);
}

void Rejects::Add(const Block& block, uint32_t record, std::string_view reason) {
  const bool keeps_values = !LeavesColumnsOut(route_);
  const Record& bad = block.records[record];
  destination_.positions().Advance(route_.PositionKey(block.stream), block.PositionAfter(record + 1));
  // No two get the same time, since a replay takes the order of arrival from it.
  last_rejected_us_ = std::max(last_rejected_us_ + 1, destination_.table().environment().clock.NowMs() * 1000);
  const std::string why = keeps_values ? std::string(reason) : WithoutValues(reason);
  const std::string place = block.PlaceOf(record);
  Reject reject{.id = {StreamLabel::Of(block), bad.offset, last_rejected_us_},
                .reason = why,
                .place = place,
                .timestamp_ms = bad.timestamp_ms};
  std::string row;
  if (keeps_values) {
    if (block.rows)
      AppendAsJson(row, iceberg::FromArrow(*block.rows->schema()), *Unwrap(block.rows->ToStructArray()), record);
    reject.key = bad.key;
    reject.value = row.empty() ? bad.value : row;
    reject.headers.assign_range(bad.headers);
  }
  reject.AppendTo(*rows_);
}

void Rejects::Retract(const Block& block, const std::vector<int64_t>& offsets) {
  const StreamLabel stream = StreamLabel::Of(block);
  const auto is_taken = [&](const Reject& reject) {
    return reject.id.stream == stream && std::ranges::binary_search(offsets, reject.id.offset);
  };
  const std::string condition = fmt::format(R"("offset" >= {} AND "offset" <= {})", offsets.front(), offsets.back());
  ScanRejects(destination_.table(), condition, [&](const BatchPtr& rows) {
    const BatchPtr taken = ChosenRejects(rows, is_taken);
    if (taken->num_rows() > 0) destination_.Add({.rows = taken->Slice(0, 0), .old_keys = taken});
  });
}

void Rejects::Flush() {
  if (rows_->length() > 0) destination_.Add({.rows = FinishBatch(ToArrow(RejectRow()), *rows_)});
}

}  // namespace meltrun::ingest
