#include "cost/ledger.h"

#include <fmt/format.h>

#include "base/text.h"
#include "iceberg/arrow_types.h"
#include "table/index/lookup.h"
#include "table/read/scan.h"
#include "table/write/table_writer.h"

namespace meltrun::cost {
namespace {

using iceberg::Literal;
using iceberg::TypeId;

constexpr const char* kFormatProperty = "meltrun.ledger";

// Each column's name and type, with the member of `entry` that it holds.
void ForEachColumn(auto& entry, auto visit) {
  visit("start_at", TypeId::kTimestampTz, entry.start_ms);
  visit("end_at", TypeId::kTimestampTz, entry.end_ms);
  visit("kind", TypeId::kString, entry.account.kind);
  visit("name", TypeId::kString, entry.account.name);
  visit("table_name", TypeId::kString, entry.account.table);
  visit("owner", TypeId::kString, entry.owner);
  visit("settings", TypeId::kString, entry.settings);
  visit("running_ms", TypeId::kLong, entry.running_ms);
  for (size_t i = 0; i < kCounterNames.size(); ++i) visit(kCounterNames[i], TypeId::kLong, entry.usage.counts[i]);
  for (const auto& [name, part] : table::kFootprintParts) visit(name, TypeId::kLong, entry.footprint.*part);
}

Literal Stored(TypeId type, int64_t value) { return type == TypeId::kTimestampTz ? value * 1000 : value; }
Literal Stored(TypeId, const std::string& text) { return text.empty() ? Literal() : AsUtf8(text); }
Literal Stored(TypeId, const Settings& settings) {
  if (settings == Settings()) return {};
  return JsonText(Json{{"follows", settings.follows},
                       {"freshness_ms", settings.freshness_ms},
                       {"brokers", settings.brokers},
                       {"topics", settings.topics},
                       {"rack", settings.rack},
                       {"process", settings.process},
                       {"digest", settings.digest}});
}

void Load(TypeId type, const Literal& stored, int64_t& value) {
  value = std::get<int64_t>(stored) / (type == TypeId::kTimestampTz ? 1000 : 1);
}
void Load(TypeId, const Literal& stored, std::string& text) { text = std::get<std::string>(stored); }
void Load(TypeId, const Literal& stored, Settings& settings) {
  const Json json = ParseJson(std::get<std::string>(stored));
  settings = {json.at("follows"), json.at("freshness_ms"), json.at("brokers"), json.at("topics"),
              json.at("rack"),    json.at("process"),      json.at("digest")};
}

void RequireLedger(const table::Table& ledger) {
  if (!ledger.exists()) return;
  if (!ledger.metadata().properties.contains(kFormatProperty))
    throw Error(fmt::format("{} is a table of yours, and not meltrun's ledger", ledger.name().ToString()),
                "Give it another name, or run with --ledger off.");
  VersionedProperty(ledger.metadata().properties, kFormatProperty);
}

LedgerEntry EntryAt(const iceberg::Type& row, const arrow::RecordBatch& batch, int64_t index) {
  LedgerEntry entry{.account = {"", ""}};
  ForEachColumn(entry, [&](std::string_view name, TypeId type, auto& member) {
    const auto field = std::ranges::find(row.fields, name, &iceberg::Field::name);
    if (field == row.fields.end()) return;  // No process that counts this has written yet.
    const Literal stored = LiteralAt(field->type, *batch.column(static_cast<int>(field - row.fields.begin())), index);
    if (!iceberg::IsNull(stored)) Load(type, stored, member);
  });
  return entry;
}

void ForEachEntry(const table::Table& ledger, const iceberg::Predicate& filter, const iceberg::Type& columns,
                  const std::function<void(const LedgerEntry&)>& visit) {
  const iceberg::Type& row = ledger.metadata().schema().row;
  table::Scan scan(ledger, table::ScanPlan::Of(ledger, ledger.current_snapshot(), filter, row).tasks,
                   {.columns = columns, .filter = table::Filter::On(row, filter)});
  scan.ForEach([&](const table::FileRows& rows) {
    const BatchPtr batch = rows.LiveRows();
    for (int64_t i = 0; i < batch->num_rows(); ++i)
      visit(At(ledger.name().ToString(), [&] { return EntryAt(columns, *batch, i); }));
  });
}

// Each table's last one.
std::vector<LedgerEntry> FootprintsUntil(const table::Table& ledger, int64_t time_ms) {
  using enum iceberg::Predicate::Op;
  const iceberg::Type& row = ledger.metadata().schema().row;
  const auto id = [&](std::string_view name) { return PathNamed(row, name).field->id; };
  std::vector ids = {id("end_at"), id("kind"), id("table_name")};
  for (const auto& [name, part] : table::kFootprintParts) ids.push_back(id(name));
  const auto earlier = iceberg::Predicate::Join(
      kAnd, {{kLessOrEqual, id("end_at"), {time_ms * 1000}}, {kIn, id("kind"), {std::string(kStorage)}}});
  std::map<std::string, LedgerEntry> last;
  ForEachEntry(ledger, earlier, Select(row, ids), [&](const LedgerEntry& entry) {
    if (LedgerEntry& known = last[entry.account.table]; entry.end_ms > known.end_ms) known = entry;
  });
  return {std::from_range, last | std::views::values};
}

void Merge(const LedgerEntry& entry, LedgerEntry& into) {
  if (entry.end_ms > into.end_ms) into.footprint = entry.footprint;
  into.start_ms = std::min(into.start_ms, entry.start_ms);
  into.end_ms = std::max(into.end_ms, entry.end_ms);
  into.running_ms += entry.running_ms;
  into.usage += entry.usage;
}

void EndDroppedTables(catalog::Catalog& catalog, std::vector<LedgerEntry>& entries) {
  std::set known(std::from_range,
                 catalog.VisibleTables([](const Error&) {}) | std::views::transform(&catalog::TableName::ToString));
  for (LedgerEntry& entry : entries | std::views::reverse) {
    if (entry.account.kind == kStorage && known.insert(entry.account.table).second) entry.footprint = {};
  }
}

}  // namespace

catalog::TableVersion AppendToLedger(const table::Environment& environment, const std::vector<LedgerEntry>& entries) {
  table::Table ledger(environment, catalog::LedgerName(),
                      environment.catalog.Load(catalog::LedgerName(), std::nullopt));
  RequireLedger(ledger);
  iceberg::Type row = iceberg::Type::Struct({});
  ForEachColumn(entries.at(0), [&](std::string_view name, TypeId type, const auto&) {
    row.fields.push_back({.name = std::string(name), .type = {type}});
  });
  const SchemaPtr schema = ToArrow(row);
  const auto builder = MakeBatchBuilder(schema);
  for (const LedgerEntry& entry : entries) {
    Check(As<arrow::StructBuilder>(*builder).Append());
    int column = 0;
    ForEachColumn(entry, [&](std::string_view, TypeId type, const auto& member) {
      iceberg::AppendLiteral({type}, Stored(type, member), *builder->child(column++));
    });
  }
  // Version 2 is the one that every engine reads. Few statistics and a short log keep a commit cheap.
  table::TableWriter writer(ledger, {.new_table = {2,
                                                   "month(end_at)",
                                                   {{kFormatProperty, R"({"version":1})"},
                                                    {"write.metadata.metrics.default", "none"},
                                                    {"write.metadata.metrics.column.end_at", "full"},
                                                    {"write.metadata.previous-versions-max", "10"},
                                                    {"history.expire.max-snapshot-age-ms", "600000"}}}});
  writer.Reshape(row, {}, nullptr);
  writer.Add({.rows = FinishBatch(schema, *builder)});
  writer.Commit({});
  return ledger.version().value_or(catalog::TableVersion());
}

std::vector<LedgerEntry> EntriesFrom(std::vector<LedgerEntry> entries, int64_t from_ms) {
  const auto first = std::ranges::upper_bound(entries, from_ms, {}, &LedgerEntry::end_ms);
  std::map<Account, table::Footprint> footprints;
  for (const LedgerEntry& entry : std::span(entries.begin(), first)) {
    if (entry.account.kind == kStorage) footprints[entry.account] = entry.footprint;
  }
  std::vector<LedgerEntry> held;
  for (const auto& [account, footprint] : footprints) {
    if (footprint != table::Footprint()) held.emplace_back(from_ms, from_ms, account).footprint = footprint;
  }
  entries.insert_range(entries.erase(entries.begin(), first), held);
  return entries;
}

std::vector<LedgerEntry> ReadLedger(const table::Table& ledger, int64_t from_ms, int64_t until_ms) {
  if (!ledger.exists()) return {};
  RequireLedger(ledger);
  const iceberg::Type& row = ledger.metadata().schema().row;
  const iceberg::Predicate recent{
      iceberg::Predicate::Op::kGreater, PathNamed(row, "end_at").field->id, {from_ms * 1000}};
  std::map<std::tuple<int64_t, Account, std::string, Settings>, LedgerEntry> merged;
  ForEachEntry(ledger, recent, row, [&](const LedgerEntry& entry) {
    if (entry.start_ms >= until_ms) return;
    const int64_t step_ms = entry.end_ms < until_ms - 2 * kDayMs ? kDayMs : kHourMs;
    const auto [known, is_new] =
        merged.try_emplace({entry.end_ms / step_ms * step_ms, entry.account, entry.owner, entry.settings}, entry);
    if (!is_new) Merge(entry, known->second);
  });
  std::vector<LedgerEntry> entries = FootprintsUntil(ledger, from_ms);
  entries.append_range(merged | std::views::values);
  std::ranges::stable_sort(entries, {}, &LedgerEntry::end_ms);
  EndDroppedTables(ledger.environment().catalog, entries);
  return EntriesFrom(std::move(entries), from_ms);
}

}  // namespace meltrun::cost
