#include "table/write/erased_rows.h"

#include <absl/strings/escaping.h>

#include "base/bytes.h"
#include "base/flags.h"
#include "base/hash.h"
#include "base/random.h"
#include "base/signature.h"
#include "base/text.h"
#include "iceberg/arrow_types.h"
#include "iceberg/projection.h"
#include "table/verify.h"
#include "table/write/table_writer.h"

namespace meltrun::table {
namespace {

constexpr const char* kSaltProperty = "meltrun.erased.salt";

const iceberg::Type& ErasedRow() {
  static const iceberg::Type kRow = iceberg::ParseType("struct<columns: string, hint: int, hash: string>");
  return kRow;
}

std::string_view KeyBytes(const Key& key) { return BytesOf<Key>({&key, 1}); }

int32_t HintOf(const Key& key, uint64_t seed) {
  constexpr unsigned kBits = 20;
  return static_cast<int32_t>(XXH3_64bits_withSeed(&key, sizeof key, seed) >> (64 - kBits));
}

std::string SlowHashOf(const Key& key, Signer& signer) { return signer.Sign(KeyBytes(key)).substr(0, 32); }

std::vector<std::string> KeyOfAllVersions(const iceberg::TableMetadata& table) {
  std::vector<std::string> key = KeyColumns(table);
  if (key.size() > 1) std::erase(key, kValidToColumn);
  return key;
}

std::string GroupNameFor(const iceberg::TableMetadata& table) {
  if (!KeyOfAllVersions(table).empty()) return "";
  const iceberg::Type columns = ErasedRows::IdentifyingColumns(table);
  return fmt::to_string(fmt::join(columns.fields | std::views::transform(&iceberg::Field::id), ","));
}

// A struct without fields if one of the columns is gone.
iceberg::Type ColumnsOfGroup(const iceberg::TableMetadata& table, const std::string& group) {
  if (group.empty()) return KeyNamed(table, KeyOfAllVersions(table));
  iceberg::Type columns = iceberg::Type::Struct({});
  for (const std::string& id : SplitList(group)) {
    const iceberg::Field* column = table.schema().row.Child(static_cast<int>(ParseInteger(id)));
    if (column == nullptr) return iceberg::Type::Struct({});
    columns.fields.push_back(*column);
  }
  return columns;
}

}  // namespace

// Metadata columns may have other values in a replay.
iceberg::Type ErasedRows::IdentifyingColumns(const iceberg::TableMetadata& table) {
  if (const std::vector<std::string> key = KeyOfAllVersions(table); !key.empty()) return KeyNamed(table, key);
  iceberg::Type columns = table.schema().row;
  std::erase_if(columns.fields, [](const iceberg::Field& field) {
    return field.type.id == iceberg::TypeId::kOpaque || field.name == "_ingested_at" ||
           field.name.starts_with("_source_");
  });
  return columns;
}

ErasedRows::ErasedRows(const Environment& environment, const iceberg::TableMetadata& table)
    : property_(table.Property(kErasedProperty)), row_(table.schema().row) {
  if (property_.empty()) return;
  const auto name =
      catalog::TableName::Parse(VersionedProperty(table.properties, kErasedProperty).at("table").get<std::string>());
  const Table erased(environment, name, environment.catalog.Load(name, std::nullopt));
  if (!erased.exists()) {
    throw Error(fmt::format("{} is gone, so rows that were erased could come back", name.ToString()),
                fmt::format("Restore it. To let those rows come back, unset the property {}.", kErasedProperty),
                ErrorKind::kUnsafe);
  }
  salt_ = erased.metadata().Property(kSaltProperty);
  CurrentRows(erased, KeyNamed(erased.metadata(), ErasedRow().ChildNames()))([&](const BatchPtr& rows) {
    for (int64_t row = 0; row < rows->num_rows(); ++row) {
      Group& group = groups_[std::string(BytesAt(*rows->column(0), row))];
      group.hints.insert(As<arrow::Int32Array>(*rows->column(1)).Value(row));
      group.hashes.emplace(BytesAt(*rows->column(2), row));
    }
  });
  for (auto& [ids, group] : groups_) group.columns = ColumnsOfGroup(table, ids);
  std::erase_if(groups_, [](const auto& one) { return one.second.columns.fields.empty(); });
}

std::string ErasedRows::Add(const Table& table, std::span<const Key> keys) {
  const Environment& environment = table.environment();
  const Properties& properties = table.metadata().properties;
  const bool is_first = !properties.contains(kErasedProperty);
  const auto name = catalog::TableName::Parse(
      is_first ? table.name().ToString() + "_erased"
               : VersionedProperty(properties, kErasedProperty).at("table").get<std::string>());
  Table erased(environment, name, environment.catalog.Load(name, std::nullopt));
  TableWriter writer(erased, {.new_table = {.properties = {{kSaltProperty, absl::BytesToHexString(RandomBytes(16))},
                                                           {"meltrun.erased.from", table.metadata().uuid}}}});
  writer.Reshape(ErasedRow(), {}, nullptr);
  writer.CreateEmpty();
  if (erased.metadata().Property("meltrun.erased.from") != table.metadata().uuid) {
    throw Error(fmt::format("{} belongs to no table or to another, and erasing needs that name", name.ToString()),
                "Rename it or drop it.");
  }
  const std::string salt = erased.metadata().Property(kSaltProperty);
  const std::string group = GroupNameFor(table.metadata());
  const SchemaPtr schema = ToArrow(ErasedRow());
  const std::unique_ptr<arrow::ArrayBuilder> rows = MakeBatchBuilder(schema);
  Signer signer(salt);
  for (const Key& key : keys) {
    Check(As<arrow::StructBuilder>(*rows).Append());
    PushBytes(*rows->child(0), group);
    Push<arrow::Int32Builder>(*rows->child(1), HintOf(key, Hash64(salt)));
    PushBytes(*rows->child(2), SlowHashOf(key, signer));
  }
  writer.Add({.rows = FinishBatch(schema, *rows)});
  writer.Commit({});
  return JsonText({{"version", 1}, {"table", name.ToString()}, {"erasure", RandomUuid()}});
}

bool ErasedRows::IsFor(const iceberg::TableMetadata& table) const {
  return property_ == table.Property(kErasedProperty) && (property_.empty() || row_ == table.schema().row);
}

std::vector<uint8_t> ErasedRows::KeptAmong(const arrow::RecordBatch& rows) const {
  std::vector<uint8_t> kept(rows.num_rows(), 1);
  if (kept.empty() || empty()) return kept;
  const uint64_t seed = Hash64(salt_);
  Signer signer(salt_);
  for (const Group& group : groups_ | std::views::values) {
    const iceberg::Projection identify(iceberg::FromArrow(*rows.schema()), group.columns,
                                       iceberg::Projection::Match::kByName);
    for (size_t row = 0; const Key& key : KeysOf(identify(rows)->columns())) {
      if (group.hints.contains(HintOf(key, seed)) && group.hashes.contains(SlowHashOf(key, signer))) kept[row] = 0;
      ++row;
    }
  }
  return kept;
}

BatchPtr ErasedRows::Without(const BatchPtr& rows) const {
  if (empty() || !rows) return rows;
  const std::vector<int32_t> kept = FlaggedRows(KeptAmong(*rows));
  return std::ssize(kept) == rows->num_rows() ? rows : TakeRows(rows, kept);
}

// A row that moves away from an erased key is left out too.
ChangeBatch ErasedRows::Without(ChangeBatch batch) const {
  if (batch.steps.empty()) {
    batch.rows = Without(batch.rows);
    batch.old_keys = Without(batch.old_keys);
    return batch;
  }
  const std::vector<uint8_t> rows = KeptAmong(*batch.rows);
  const std::vector<uint8_t> old_keys = KeptAmong(*batch.old_keys);
  for (ChangeBatch::Step step : std::exchange(batch.steps, {})) {
    if (step.old_key != ChangeBatch::kNone && old_keys[step.old_key] == 0) continue;
    if (step.row != ChangeBatch::kNone && rows[step.row] == 0) step.row = ChangeBatch::kNone;
    if (step.old_key != ChangeBatch::kNone || step.row != ChangeBatch::kNone) batch.steps.push_back(step);
  }
  if (batch.steps.empty()) return {batch.truncates, batch.rows->Slice(0, 0), batch.old_keys->Slice(0, 0)};
  return batch;
}

std::optional<PendingChanges> ErasedRows::Without(const PendingChanges& changes) const {
  const auto has_erased = [&](const BatchPtr& rows) {
    return rows && CountFlagged(KeptAmong(*rows)) < rows->num_rows();
  };
  const auto is_affected = [&](const ChangesPtr& batch) {
    return has_erased(batch->rows) || has_erased(batch->old_keys);
  };
  if (empty() || std::ranges::none_of(changes.batches(), is_affected)) return std::nullopt;
  PendingChanges kept;
  for (const ChangesPtr& batch : changes.batches()) {
    if (ChangeBatch rest = Without(*batch); rest.truncates || rest.size() > 0) kept.Add(std::move(rest));
  }
  return kept;
}

}  // namespace meltrun::table
